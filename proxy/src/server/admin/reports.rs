//! The reports as JSON, under `/_longhaul/api/`, and the metrics.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get};
use axum::{Extension, Json, Router};
use http::{StatusCode, header};
use longhaul_config::Budget;
use longhaul_engine::{BudgetStatus, Rebuilt};
use longhaul_providers::Seconds;
use longhaul_reports::breaks::{Breaks, ListedBreak};
use longhaul_reports::checkpoints::{ListedCompaction, compactions};
use longhaul_reports::context::{CallView, Inspection, Texts, call_at, rebuild};
use longhaul_reports::conversation::ConversationDetails;
use longhaul_reports::cost::CostReport;
use longhaul_reports::dates::{Days, local, midnight, zone_name};
use longhaul_reports::list::{ListQuery, ListedConversation};
use longhaul_reports::memory::Memory;
use longhaul_reports::notices::Warning;
use longhaul_reports::prompts::Prompts;
use longhaul_reports::tenants::{TenantCost, by_tenant};
use longhaul_reports::{ReportError, Result, find};
use longhaul_store::reports::{Advice, BreakOrder, Grouping, Pulse};
use longhaul_store::{Call, CallId, ConversationId, Notice, Spend, StoreError, Tenant};
use serde::{Deserialize, Serialize};

use super::reader::{ApiResult, Reader};
use crate::host::blocking;
use crate::server::access::{AccessLevel, Identity};
use crate::storage::handle::STORE_REPLACED;
use crate::traffic::app::App;
use crate::traffic::scrape;

pub fn routes() -> Router<Arc<App>> {
    let api = Router::new()
        .route("/viewer", get(viewer))
        .route("/cost", get(cost))
        .route("/prompts", get(prompts))
        .route("/budget", get(budgets))
        .route("/tenants", get(tenants))
        .route("/breaks", get(breaks))
        .route("/advice", get(advice))
        .route("/notices", get(notices))
        .route("/pulse", get(pulse))
        .route("/announcements", delete(dismiss))
        .route("/conversations", get(conversations))
        .route("/conversations/{id}", get(conversation_details))
        .route("/conversations/{id}/memory", get(newest_memory))
        .route("/calls/{id}/memory", get(memory))
        .route("/conversations/{id}/checkpoints", get(checkpoints))
        .route("/calls/{id}", get(inspection))
        .route("/calls/{id}/raw", get(raw))
        .route("/calls/{id}/parts/{index}", get(texts))
        .route("/calls/{id}/parts/{index}/image", get(image))
        .layer(map_response(no_store));
    Router::new()
        .nest("/_longhaul/api", api)
        .route("/metrics", get(scrape))
}

/// What is forgotten must not live on in a browser's cache.
async fn no_store(response: Response) -> impl IntoResponse {
    ([(header::CACHE_CONTROL, "no-store")], response)
}

/// Each route reads the parameters that apply to it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ReportQuery {
    by: Grouping,
    order: BreakOrder,
    conversation: Option<String>,
    limit: Option<u32>,
}

impl ReportQuery {
    fn conversation(&self, tenant: &Tenant) -> Result<Option<ConversationId>> {
        self.conversation
            .as_ref()
            .map(|name| Ok(find(tenant, name)?.id))
            .transpose()
    }
}

/// The caller's identity, and the proxy's mode and time.
#[derive(Serialize)]
struct Viewer {
    tenant: String,
    sees_tenants: bool,
    logged_in: bool,
    observe: bool,
    simulated: bool,
    now: Seconds,
    today: String,
    /// The time zone that days go by.
    zone: String,
}

async fn viewer(State(app): State<Arc<App>>, Extension(who): Extension<Identity>) -> Json<Viewer> {
    let now = app.clock.now();
    Json(Viewer {
        tenant: who.tenant,
        sees_tenants: who.level == AccessLevel::Operator,
        logged_in: who.has_token,
        observe: app.config.observe,
        simulated: app.config.is_simulated,
        now,
        today: local(now).date().to_string(),
        zone: zone_name(now),
    })
}

/// What an open page polls for.
#[derive(Serialize)]
struct PulseReply {
    #[serde(flatten)]
    pulse: Pulse,
    /// What stands at the top of every page until it is dismissed.
    announcements: Vec<Notice>,
}

async fn pulse(reader: Reader) -> ApiResult<Json<PulseReply>> {
    reader.json(|tenant| {
        Ok(PulseReply {
            pulse: tenant.pulse()?,
            announcements: tenant.announcements(STORE_REPLACED)?,
        })
    })
}

#[derive(Deserialize)]
struct DismissQuery {
    text: String,
}

async fn dismiss(
    reader: Reader,
    Query(DismissQuery { text }): Query<DismissQuery>,
) -> ApiResult<Json<()>> {
    reader.json(|tenant| Ok(tenant.withdraw_notice(&text)?))
}

async fn cost(
    reader: Reader,
    Query(days): Query<Days>,
    Query(options): Query<ReportQuery>,
) -> ApiResult<Json<CostReport>> {
    reader.json(|tenant| {
        CostReport::of(
            tenant,
            reader.app.report_inputs(),
            options.by,
            reader.period(days)?,
        )
    })
}

async fn prompts(reader: Reader, Query(days): Query<Days>) -> ApiResult<Json<Prompts>> {
    reader.json(|tenant| Prompts::of(tenant, reader.period(days)?))
}

#[derive(Serialize)]
struct Budgets {
    daily_usd: Option<f64>,
    conversation_usd: Option<f64>,
    warn_at: f64,
    spent_today_usd: f64,
    allowances: Vec<BudgetStatus>,
}

async fn budgets(reader: Reader, Query(options): Query<ReportQuery>) -> ApiResult<Json<Budgets>> {
    let limits = blocking(|| reader.app.engine.budget(&reader.tenant));
    let today = local(reader.app.clock.now()).date();
    let Budget {
        daily_usd,
        conversation_usd,
        warn_at,
        ..
    } = limits;
    reader.json(|tenant| {
        let spent_today_usd = tenant.spent(Spend::Since(midnight(today)))?.dollars();
        let allowances = reader.budget_statuses(options.conversation(tenant)?);
        Ok(Budgets {
            daily_usd,
            conversation_usd,
            warn_at,
            spent_today_usd,
            allowances,
        })
    })
}

/// The gate lets only the operator ask for this.
async fn tenants(reader: Reader, Query(days): Query<Days>) -> ApiResult<Json<Vec<TenantCost>>> {
    let app = &reader.app;
    reader.json(|_| {
        let store = app.storage.store().ok_or(StoreError::Busy)?;
        by_tenant(&store, days, app.clock.now(), app.config.budget.daily_usd)
    })
}

fn find_breaks<'a>(
    reader: &'a Reader,
    tenant: &'a Tenant,
    days: Days,
    options: &ReportQuery,
) -> Result<Breaks<'a>> {
    let inputs = reader.app.report_inputs();
    let conversation = options.conversation(tenant)?;
    Breaks::of(tenant, inputs, conversation, reader.period(days)?)
}

async fn breaks(
    reader: Reader,
    Query(days): Query<Days>,
    Query(options): Query<ReportQuery>,
) -> ApiResult<Json<Vec<ListedBreak>>> {
    let limit = options.limit.unwrap_or(10_000) as usize;
    reader.json(|tenant| find_breaks(&reader, tenant, days, &options)?.rows(options.order, limit))
}

async fn advice(
    reader: Reader,
    Query(days): Query<Days>,
    Query(options): Query<ReportQuery>,
) -> ApiResult<Json<Vec<Advice>>> {
    reader.json(|tenant| find_breaks(&reader, tenant, days, &options)?.advice())
}

async fn notices(
    reader: Reader,
    Query(days): Query<Days>,
    Query(options): Query<ReportQuery>,
) -> ApiResult<Json<Vec<Warning>>> {
    let since = reader.period(days)?.from;
    let limit = options.limit.unwrap_or(100);
    reader.json(|tenant| reader.notices(tenant, options.conversation(tenant)?, since, limit))
}

async fn conversations(
    reader: Reader,
    Query(wanted): Query<ListQuery>,
) -> ApiResult<Json<Vec<ListedConversation>>> {
    reader.json(|tenant| wanted.page(tenant, &reader.subscriptions(tenant)?))
}

async fn conversation_details(
    reader: Reader,
    Path(name): Path<String>,
) -> ApiResult<Json<ConversationDetails>> {
    reader.json(|tenant| {
        let conversation = find(tenant, &name)?;
        let notices = reader.notices(tenant, Some(conversation.id), 0.0, 20)?;
        let allowances = reader.budget_statuses(Some(conversation.id));
        let subscriptions = reader.subscriptions(tenant)?;
        ConversationDetails::of(tenant, &subscriptions, conversation, notices, allowances)
    })
}

async fn checkpoints(
    reader: Reader,
    Path(name): Path<String>,
) -> ApiResult<Json<Vec<ListedCompaction>>> {
    reader.json(|tenant| compactions(tenant, find(tenant, &name)?.id))
}

fn call(tenant: &Tenant, id: CallId) -> Result<Call> {
    tenant
        .call(id)?
        .ok_or_else(|| ReportError::NotFound(format!("there is no call {id}")))
}

async fn inspection(reader: Reader, Path(id): Path<CallId>) -> ApiResult<Json<Inspection>> {
    reader.json(|tenant| {
        let call = call(tenant, id)?;
        let inputs = reader.app.report_inputs();
        let rebuilt = Rebuilt::of(tenant, &call)?;
        Inspection::of(tenant, inputs, &call, rebuilt.as_ref())
    })
}

async fn memory(reader: Reader, Path(id): Path<CallId>) -> ApiResult<Json<Memory>> {
    reader.json(|tenant| Memory::at(tenant, &call(tenant, id)?))
}

async fn newest_memory(reader: Reader, Path(name): Path<String>) -> ApiResult<Json<Memory>> {
    reader.json(|tenant| {
        let conversation = find(tenant, &name)?;
        let newest = call_at(tenant, conversation.id, None)?;
        Memory::at(tenant, &newest)
    })
}

fn with_call_view<T>(
    reader: &Reader,
    id: CallId,
    read: impl FnOnce(&CallView) -> T,
) -> ApiResult<T> {
    reader.ask(|tenant| {
        let call = call(tenant, id)?;
        let rebuilt = rebuild(tenant, &call)?;
        Ok(read(&CallView::new(&call, &rebuilt)))
    })
}

async fn raw(reader: Reader, Path(id): Path<CallId>) -> ApiResult<Response> {
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    with_call_view(&reader, id, |call_view| {
        (headers, call_view.body()).into_response()
    })
}

async fn texts(reader: Reader, Path((id, index)): Path<(CallId, usize)>) -> ApiResult<Json<Texts>> {
    let texts = with_call_view(&reader, id, |call_view| call_view.texts(index))?;
    let texts =
        texts.ok_or_else(|| ReportError::NotFound(format!("the request has no part {index}")))?;
    Ok(Json(texts))
}

async fn image(reader: Reader, Path((id, index)): Path<(CallId, usize)>) -> ApiResult<Response> {
    let image = with_call_view(&reader, id, |call_view| {
        call_view.history.items.get(index)?.image()
    })?;
    let (bytes, kind) =
        image.ok_or_else(|| ReportError::NotFound(format!("part {index} holds no image")))?;
    let content_type = format!("image/{}", kind.replace("jpg", "jpeg"));
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
        (header::CONTENT_SECURITY_POLICY, "sandbox".to_owned()),
    ];
    Ok((headers, bytes).into_response())
}

async fn scrape(State(app): State<Arc<App>>) -> Response {
    let text = blocking(|| {
        app.recorder.flush();
        scrape::render(&app)
    });
    match text {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
