//! The reports as JSON, under `/_longhaul/api/`, and the metrics.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use http::request::Parts;
use http::{StatusCode, header};
use longhaul_config::Budget;
use longhaul_engine::Rebuilt;
use longhaul_providers::Seconds;
use longhaul_store::reports::{Advice, BreakOrder, BreakRow, Grouping, Period};
use longhaul_store::{Call, CallId, ConversationId, ConversationRow, Notice, Spend, StoreError, Tenant};
use serde::{Deserialize, Serialize};

use crate::host::blocking;
use crate::reports::context::{Inspection, Laid, Texts, call_at, rebuild};
use crate::reports::conversation::Story;
use crate::reports::cost::Statement;
use crate::reports::dates::{Days, local, midnight};
use crate::reports::memory::Memory;
use crate::reports::quota::{Estimate, Portion, Subscriptions, WithQuota};
use crate::reports::tenants::{TenantCost, by_tenant};
use crate::reports::{ReportError, Result, find};
use crate::server::access::{Identity, Rank};
use crate::traffic::app::App;
use crate::traffic::metrics;

pub fn routes() -> Router<Arc<App>> {
    let api = Router::new()
        .route("/viewer", get(viewer))
        .route("/cost", get(cost))
        .route("/budget", get(budgets))
        .route("/tenants", get(tenants))
        .route("/breaks", get(breaks))
        .route("/advice", get(advice))
        .route("/notices", get(notices))
        .route("/pulse", get(async |reader: Reader| reader.json(|tenant| Ok(tenant.pulse()?))))
        .route("/conversations", get(conversations))
        .route("/conversations/{id}", get(story))
        .route("/conversations/{id}/memory", get(newest_memory))
        .route("/calls/{id}/memory", get(memory))
        .route("/calls/{id}", get(inspection))
        .route("/calls/{id}/raw", get(raw))
        .route("/calls/{id}/parts/{index}", get(texts));
    Router::new().nest("/_longhaul/api", api).route("/metrics", get(scrape))
}

/// Who is asking.
pub struct Reader {
    app: Arc<App>,
    tenant: String,
}

impl FromRequestParts<Arc<App>> for Reader {
    type Rejection = StatusCode;

    async fn from_request_parts(request: &mut Parts, app: &Arc<App>) -> std::result::Result<Reader, StatusCode> {
        let who = request.extensions.get::<Identity>().ok_or(StatusCode::UNAUTHORIZED)?;
        Ok(Reader { app: app.clone(), tenant: who.tenant.clone() })
    }
}

impl Reader {
    /// Answers from the store, with every call so far in it.
    pub fn ask<T>(&self, question: impl FnOnce(&Tenant) -> Result<T>) -> Result<T> {
        blocking(|| {
            self.app.recorder.flush();
            question(&self.app.storage.tenant(&self.tenant)?)
        })
    }

    pub fn json<T>(&self, question: impl FnOnce(&Tenant) -> Result<T>) -> Result<Json<T>> {
        self.ask(question).map(Json)
    }

    fn subscriptions<'a>(&'a self, tenant: &'a Tenant) -> Result<Subscriptions<'a>> {
        Subscriptions::of(tenant, self.app.viewpoint())
    }

    fn period(&self, days: Days) -> Result<Period> {
        days.period(self.app.clock.now())
    }
}

impl IntoResponse for ReportError {
    fn into_response(self) -> Response {
        let status = match self {
            ReportError::NotFound(_) => StatusCode::NOT_FOUND,
            ReportError::Invalid(_) => StatusCode::BAD_REQUEST,
            ReportError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, Json(serde_json::json!({"error": self.to_string()}))).into_response()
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
    all: bool,
}

impl Options {
    fn conversation(&self, tenant: &Tenant) -> Result<Option<ConversationId>> {
        self.conversation.as_ref().map(|name| Ok(find(tenant, name)?.id)).transpose()
    }
}

/// Who is looking, and at what time of the proxy's.
#[derive(Serialize)]
struct Viewer {
    tenant: String,
    sees_tenants: bool,
    logged_in: bool,
    observe: bool,
    now: Seconds,
    today: String,
}

async fn viewer(State(app): State<Arc<App>>, Extension(who): Extension<Identity>) -> Json<Viewer> {
    let now = app.clock.now();
    Json(Viewer {
        tenant: who.tenant,
        sees_tenants: who.rank == Rank::Operator,
        logged_in: who.has_token,
        observe: app.config.observe,
        now,
        today: local(now).date().to_string(),
    })
}

async fn cost(reader: Reader, Query(days): Query<Days>, Query(options): Query<Options>) -> Result<Json<Statement>> {
    reader.json(|tenant| Statement::of(tenant, reader.app.viewpoint(), options.by, reader.period(days)?))
}

#[derive(Serialize)]
struct Budgets {
    daily_usd: Option<f64>,
    conversation_usd: Option<f64>,
    warn_at: f64,
    spent_today_usd: f64,
}

async fn budgets(reader: Reader) -> Result<Json<Budgets>> {
    let (limits, today) = (blocking(|| reader.app.engine.budget(&reader.tenant)), local(reader.app.clock.now()).date());
    let spent_today_usd = reader.ask(|tenant| Ok(tenant.spent(Spend::Since(midnight(today)))?))?;
    let Budget { daily_usd, conversation_usd, warn_at, .. } = limits;
    Ok(Json(Budgets { daily_usd, conversation_usd, warn_at, spent_today_usd }))
}

/// The gate lets only the operator ask for this.
async fn tenants(reader: Reader, Query(days): Query<Days>) -> Result<Json<Vec<TenantCost>>> {
    let app = &reader.app;
    reader.json(|_| {
        by_tenant(&app.storage.store().ok_or(StoreError::Busy)?, days, app.clock.now(), app.config.budget.daily_usd)
    })
}

async fn breaks(
    reader: Reader,
    Query(days): Query<Days>,
    Query(options): Query<Options>,
) -> Result<Json<Vec<WithQuota<BreakRow, Portion>>>> {
    let (period, limit) = (reader.period(days)?, options.limit.unwrap_or(10_000) as usize);
    reader.json(|tenant| {
        let rows = tenant.breaks(options.conversation(tenant)?, period, options.order, limit)?;
        reader.subscriptions(tenant)?.beside_breaks(rows)
    })
}

async fn advice(reader: Reader, Query(days): Query<Days>, Query(options): Query<Options>) -> Result<Json<Vec<Advice>>> {
    reader.json(|tenant| Ok(tenant.advice(options.conversation(tenant)?, reader.period(days)?)?))
}

async fn notices(
    reader: Reader,
    Query(days): Query<Days>,
    Query(options): Query<Options>,
) -> Result<Json<Vec<Notice>>> {
    let (since, limit) = (reader.period(days)?.from, options.limit.unwrap_or(100));
    reader.json(|tenant| Ok(tenant.notices(options.conversation(tenant)?, since, limit)?))
}

async fn conversations(
    reader: Reader,
    Query(options): Query<Options>,
) -> Result<Json<Vec<WithQuota<ConversationRow, Estimate>>>> {
    let limit = options.limit.unwrap_or(1000) as usize;
    reader.json(|tenant| reader.subscriptions(tenant)?.beside(tenant.listed(limit, options.all)?))
}

async fn story(reader: Reader, Path(name): Path<String>) -> Result<Json<Story>> {
    reader.json(|tenant| Story::of(tenant, &reader.subscriptions(tenant)?, find(tenant, &name)?))
}

fn call(tenant: &Tenant, id: CallId) -> Result<Call> {
    tenant.call(id)?.ok_or_else(|| ReportError::NotFound(format!("there is no call {id}")))
}

async fn inspection(reader: Reader, Path(id): Path<CallId>) -> Result<Json<Inspection>> {
    reader.json(|tenant| {
        let call = call(tenant, id)?;
        Inspection::of(tenant, &call, Rebuilt::of(tenant, &call)?.as_ref())
    })
}

async fn memory(reader: Reader, Path(id): Path<CallId>) -> Result<Json<Memory>> {
    reader.json(|tenant| Memory::at(tenant, &call(tenant, id)?))
}

async fn newest_memory(reader: Reader, Path(name): Path<String>) -> Result<Json<Memory>> {
    reader.json(|tenant| Memory::at(tenant, &call_at(tenant, find(tenant, &name)?.id, None)?))
}

fn with_layout<T>(reader: &Reader, id: CallId, read: impl FnOnce(&Laid) -> T) -> Result<T> {
    reader.ask(|tenant| {
        let call = call(tenant, id)?;
        Ok(read(&Laid::out(&call, &rebuild(tenant, &call)?)))
    })
}

async fn raw(reader: Reader, Path(id): Path<CallId>) -> Result<Response> {
    let headers = [(header::CONTENT_TYPE, "application/json"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    with_layout(&reader, id, |laid| (headers, laid.body()).into_response())
}

async fn texts(reader: Reader, Path((id, index)): Path<(CallId, usize)>) -> Result<Json<Texts>> {
    let texts = with_layout(&reader, id, |laid| laid.texts(index))?;
    texts.map(Json).ok_or_else(|| ReportError::NotFound(format!("the request has no part {index}")))
}

async fn scrape(State(app): State<Arc<App>>) -> Response {
    let text = blocking(|| {
        app.recorder.flush();
        metrics::render(&app)
    });
    match text {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
