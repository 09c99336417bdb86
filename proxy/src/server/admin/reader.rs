//! How the report routes reach the store, and how their errors become HTTP answers.

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::request::Parts;
use longhaul_engine::BudgetStatus;
use longhaul_providers::Seconds;
use longhaul_reports::dates::Days;
use longhaul_reports::notices::{self, Warning};
use longhaul_reports::quota::Subscriptions;
use longhaul_reports::{ReportError, Result};
use longhaul_store::reports::Period;
use longhaul_store::{ConversationId, Tenant};

use crate::host::blocking;
use crate::server::access::Identity;
use crate::traffic::app::App;

/// Reads reports from the caller's tenant.
pub struct Reader {
    pub app: Arc<App>,
    pub tenant: String,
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

    pub fn subscriptions<'a>(&'a self, tenant: &'a Tenant) -> Result<Subscriptions<'a>> {
        Subscriptions::of(tenant, self.app.report_inputs())
    }

    pub fn period(&self, days: Days) -> Result<Period> {
        days.period(self.app.clock.now())
    }

    pub fn budget_statuses(&self, conversation: Option<ConversationId>) -> Vec<BudgetStatus> {
        self.app
            .engine
            .budget_statuses(&self.tenant, conversation, self.app.clock.now())
    }

    pub fn notices(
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
        let body = serde_json::json!({"error": self.0.to_string()});
        (status, Json(body)).into_response()
    }
}
