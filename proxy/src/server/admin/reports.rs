//! The reports as JSON, under `/_longhaul/api/`, and the metrics.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query, State};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get};
use axum::{Extension, Json, Router};
use http::request::Parts;
use http::{StatusCode, header};
use longhaul_config::Budget;
use longhaul_engine::{BudgetStatus, Rebuilt};
use longhaul_providers::Seconds;
use longhaul_store::reports::{Advice, BreakOrder, Grouping, Period, Pulse};
use longhaul_store::{Call, CallId, ConversationId, Notice, Spend, StoreError, Tenant};
use serde::{Deserialize, Serialize};

use crate::host::blocking;
use crate::server::access::{Identity, Rank};
use crate::storage::handle::STORE_REPLACED;
use crate::traffic::app::App;
use crate::traffic::scrape;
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
use longhaul_reports::quota::Subscriptions;
use longhaul_reports::tenants::{TenantCost, by_tenant};
use longhaul_reports::{ReportError, Result, find, notices};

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
        .route("/conversations/{id}", get(story))
        .route("/conversations/{id}/memory", get(newest_memory))
        .route("/calls/{id}/memory", get(memory))
        .route("/conversations/{id}/checkpoints", get(checkpoints))
        .route("/calls/{id}", get(inspection))
        .route("/calls/{id}/raw", get(raw))
        .route("/calls/{id}/parts/{index}", get(texts))
        .route("/calls/{id}/parts/{index}/image", get(image))
        .layer(map_response(unstored));
    Router::new()
        .nest("/_longhaul/api", api)
        .route("/metrics", get(scrape))
}

/// What is forgotten must not live on in a browser's cache.
async fn unstored(response: Response) -> impl IntoResponse {
    ([(header::CACHE_CONTROL, "no-store")], response)
}

/// Who is asking.
pub struct Reader {
    app: Arc<App>,
    tenant: String,
}

impl FromRequestParts<Arc<App>> for Reader {
    type Rejection = StatusCode;

    async fn from_request_parts(
        request: &mut Parts,
        app: &Arc<App>,
    ) -> std::result::Result<Reader, StatusCode> {
        let who = request
            .extensions
            .get::<Identity>()
            .ok_or(StatusCode::UNAUTHORIZED)?;
        Ok(Reader {
            app: app.clone(),
            tenant: who.tenant.clone(),
        })
    }
}

impl Reader {
    /// Answers from the store, with every call so far in it.
    pub fn ask<T>(&self, question: impl FnOnce(&Tenant) -> Result<T>) -> ApiResult<T> {
        blocking(|| {
            self.app.recorder.flush();
            question(&self.app.storage.tenant(&self.tenant)?)
        })
        .map_err(ApiError)
    }

    pub fn json<T>(&self, question: impl FnOnce(&Tenant) -> Result<T>) -> ApiResult<Json<T>> {
        self.ask(question).map(Json)
    }

    fn subscriptions<'a>(&'a self, tenant: &'a Tenant) -> Result<Subscriptions<'a>> {
        Subscriptions::of(tenant, self.app.report_inputs())
    }

    fn period(&self, days: Days) -> Result<Period> {
        days.period(self.app.clock.now())
    }

    fn breaks<'a>(
        &'a self,
        tenant: &'a Tenant,
        days: Days,
        options: &Options,
    ) -> Result<Breaks<'a>> {
        Breaks::of(
            tenant,
            self.app.report_inputs(),
            options.conversation(tenant)?,
            self.period(days)?,
        )
    }

    fn budget_statuses(&self, conversation: Option<ConversationId>) -> Vec<BudgetStatus> {
        self.app
            .engine
            .budget_statuses(&self.tenant, conversation, self.app.clock.now())
    }

    fn notices(
        &self,
        tenant: &Tenant,
        of: Option<ConversationId>,
        since: Seconds,
        limit: u32,
    ) -> Result<Vec<Warning>> {
        notices::in_force(
            tenant,
            self.app.report_inputs(),
            |id| self.budget_statuses(id),
            of,
            since,
            limit as usize,
        )
    }
}

/// A report's error as an HTTP answer.
pub struct ApiError(ReportError);

pub type ApiResult<T> = std::result::Result<T, ApiError>;

impl From<ReportError> for ApiError {
    fn from(error: ReportError) -> ApiError {
        ApiError(error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = match self.0 {
            ReportError::NotFound(_) => StatusCode::NOT_FOUND,
            ReportError::Invalid(_) => StatusCode::BAD_REQUEST,
            ReportError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        (
            status,
            Json(serde_json::json!({"error": self.0.to_string()})),
        )
            .into_response()
    }
}

/// Each route reads the parameters that apply to it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    by: Grouping,
    order: BreakOrder,
    conversation: Option<String>,
    limit: Option<u32>,
}

impl Options {
    fn conversation(&self, tenant: &Tenant) -> Result<Option<ConversationId>> {
        self.conversation
            .as_ref()
            .map(|name| Ok(find(tenant, name)?.id))
            .transpose()
    }
}

/// Who is looking, and at what time of the proxy's.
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
        sees_tenants: who.rank == Rank::Operator,
        logged_in: who.has_token,
        observe: app.config.observe,
        simulated: app.config.is_simulated,
        now,
        today: local(now).date().to_string(),
        zone: zone_name(now),
    })
}

/// What an open page asks for again and again.
#[derive(Serialize)]
struct News {
    #[serde(flatten)]
    pulse: Pulse,
    /// What stands at the top of every page until it is dismissed.
    announcements: Vec<Notice>,
}

async fn pulse(reader: Reader) -> ApiResult<Json<News>> {
    reader.json(|tenant| {
        Ok(News {
            pulse: tenant.pulse()?,
            announcements: tenant.announcements(STORE_REPLACED)?,
        })
    })
}

#[derive(Deserialize)]
struct Dismissed {
    text: String,
}

async fn dismiss(
    reader: Reader,
    Query(Dismissed { text }): Query<Dismissed>,
) -> ApiResult<Json<()>> {
    reader.json(|tenant| Ok(tenant.withdraw_notice(&text)?))
}

async fn cost(
    reader: Reader,
    Query(days): Query<Days>,
    Query(options): Query<Options>,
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

async fn budgets(reader: Reader, Query(options): Query<Options>) -> ApiResult<Json<Budgets>> {
    let (limits, today) = (
        blocking(|| reader.app.engine.budget(&reader.tenant)),
        local(reader.app.clock.now()).date(),
    );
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
        by_tenant(
            &app.storage.store().ok_or(StoreError::Busy)?,
            days,
            app.clock.now(),
            app.config.budget.daily_usd,
        )
    })
}

async fn breaks(
    reader: Reader,
    Query(days): Query<Days>,
    Query(options): Query<Options>,
) -> ApiResult<Json<Vec<ListedBreak>>> {
    let limit = options.limit.unwrap_or(10_000) as usize;
    reader.json(|tenant| {
        reader
            .breaks(tenant, days, &options)?
            .rows(options.order, limit)
    })
}

async fn advice(
    reader: Reader,
    Query(days): Query<Days>,
    Query(options): Query<Options>,
) -> ApiResult<Json<Vec<Advice>>> {
    reader.json(|tenant| reader.breaks(tenant, days, &options)?.advice())
}

async fn notices(
    reader: Reader,
    Query(days): Query<Days>,
    Query(options): Query<Options>,
) -> ApiResult<Json<Vec<Warning>>> {
    let (since, limit) = (reader.period(days)?.from, options.limit.unwrap_or(100));
    reader.json(|tenant| reader.notices(tenant, options.conversation(tenant)?, since, limit))
}

async fn conversations(
    reader: Reader,
    Query(wanted): Query<ListQuery>,
) -> ApiResult<Json<Vec<ListedConversation>>> {
    reader.json(|tenant| wanted.page(tenant, &reader.subscriptions(tenant)?))
}

async fn story(reader: Reader, Path(name): Path<String>) -> ApiResult<Json<ConversationDetails>> {
    reader.json(|tenant| {
        let conversation = find(tenant, &name)?;
        let notices = reader.notices(tenant, Some(conversation.id), 0.0, 20)?;
        let allowances = reader.budget_statuses(Some(conversation.id));
        ConversationDetails::of(
            tenant,
            &reader.subscriptions(tenant)?,
            conversation,
            notices,
            allowances,
        )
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
        Inspection::of(
            tenant,
            reader.app.report_inputs(),
            &call,
            Rebuilt::of(tenant, &call)?.as_ref(),
        )
    })
}

async fn memory(reader: Reader, Path(id): Path<CallId>) -> ApiResult<Json<Memory>> {
    reader.json(|tenant| Memory::at(tenant, &call(tenant, id)?))
}

async fn newest_memory(reader: Reader, Path(name): Path<String>) -> ApiResult<Json<Memory>> {
    reader.json(|tenant| Memory::at(tenant, &call_at(tenant, find(tenant, &name)?.id, None)?))
}

fn with_layout<T>(reader: &Reader, id: CallId, read: impl FnOnce(&CallView) -> T) -> ApiResult<T> {
    reader.ask(|tenant| {
        let call = call(tenant, id)?;
        Ok(read(&CallView::new(&call, &rebuild(tenant, &call)?)))
    })
}

async fn raw(reader: Reader, Path(id): Path<CallId>) -> ApiResult<Response> {
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    with_layout(&reader, id, |call_view| {
        (headers, call_view.body()).into_response()
    })
}

async fn texts(reader: Reader, Path((id, index)): Path<(CallId, usize)>) -> ApiResult<Json<Texts>> {
    let texts = with_layout(&reader, id, |call_view| call_view.texts(index))?;
    let texts =
        texts.ok_or_else(|| ReportError::NotFound(format!("the request has no part {index}")))?;
    Ok(Json(texts))
}

async fn image(reader: Reader, Path((id, index)): Path<(CallId, usize)>) -> ApiResult<Response> {
    let image = with_layout(&reader, id, |call_view| {
        call_view.history.items.get(index)?.image()
    })?;
    let (bytes, kind) =
        image.ok_or_else(|| ReportError::NotFound(format!("part {index} holds no image")))?;
    let headers = [
        (
            header::CONTENT_TYPE,
            format!("image/{}", kind.replace("jpg", "jpeg")),
        ),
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
