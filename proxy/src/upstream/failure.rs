//! Every answer that longhaul gives in place of the provider's, in the shape of the API that was called.

use axum::body::Body;
use http::{Response, StatusCode, header};
use longhaul_engine::{Halt, Overspent};
use longhaul_providers::{Api, compose};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(
        "longhaul does not know which upstream {path} is for. Put its name first in the path: {names}"
    )]
    NoRoute { path: String, names: String },
    #[error("longhaul does not forward a path with `.` or `..` in it")]
    DotSegment,
    #[error("longhaul does not carry WebSockets; use HTTP")]
    WebSocket,
    #[error(
        "longhaul takes request bodies of at most {0} bytes, also after decompression; see limits.body_bytes"
    )]
    TooLarge(usize),
    #[error(
        "longhaul holds as many request bodies as limits.buffered_bytes allows; try again shortly"
    )]
    Busy,
    #[error("longhaul could not read the request body: {0}")]
    Upload(String),
    #[error("longhaul could not reach upstream {upstream}: {cause}")]
    Unreachable {
        upstream: String,
        cause: String,
        was_sent: bool,
    },
    #[error(
        "longhaul signs for upstream {0} only under `longhaul run` on its own machine, or for a caller with a token"
    )]
    NotSigned(String),
    #[error(
        "longhaul has restarted, and waits for `longhaul run` to give it this run's credentials again"
    )]
    AwaitsRun,
    /// The message has no number, since harnesses retry an error whose text contains 429 or 500.
    #[error(
        "longhaul stopped this call: {setting} is spent (see `longhaul cost`). To go on, raise or remove {setting} in \
         longhaul's settings, then run `longhaul restart`"
    )]
    OverBudget { setting: &'static str },
    #[error(
        "longhaul stopped this call: the budget in {0} is spent (see `longhaul cost`). To go on, raise that variable \
         where longhaul is started, or run `{0}=USD longhaul restart`"
    )]
    OverVariableBudget(String),
    #[error(
        "longhaul stopped this call: the tenant's daily budget is spent. To go on today, have it raised with \
         `longhaul tenants budget`"
    )]
    OverTenantBudget,
    /// Makes the harness compact its own history.
    #[error(
        "longhaul asks the harness to compact its own history. Nothing is wrong, and the signal for that is: "
    )]
    HandBack { tokens: u64, window: u64 },
}

impl From<Halt> for Failure {
    fn from(halt: Halt) -> Failure {
        match halt {
            Halt::Overspent(Overspent::Setting(setting)) => Failure::OverBudget { setting },
            Halt::Overspent(Overspent::Variable(name)) => Failure::OverVariableBudget(name),
            Halt::Overspent(Overspent::Tenant) => Failure::OverTenantBudget,
            Halt::HandBack { window } => Failure::HandBack {
                tokens: window + 1,
                window,
            },
        }
    }
}

impl Failure {
    fn status_and_code(&self) -> (StatusCode, &'static str) {
        match self {
            Failure::NoRoute { .. } => (StatusCode::NOT_FOUND, "unknown_upstream"),
            Failure::DotSegment | Failure::Upload(_) | Failure::HandBack { .. } => {
                (StatusCode::BAD_REQUEST, "bad_request")
            }
            // The one status that no harness retries.
            Failure::OverBudget { .. }
            | Failure::OverVariableBudget(_)
            | Failure::OverTenantBudget => (StatusCode::BAD_REQUEST, "budget_spent"),
            Failure::WebSocket => (StatusCode::UPGRADE_REQUIRED, "websocket_not_supported"),
            Failure::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "request_too_large"),
            Failure::NotSigned(_) => (StatusCode::FORBIDDEN, "access"),
            Failure::Busy | Failure::AwaitsRun => (StatusCode::SERVICE_UNAVAILABLE, "busy"),
            Failure::Unreachable { .. } => (StatusCode::BAD_GATEWAY, "upstream_unreachable"),
        }
    }

    pub fn respond(&self, api: Api) -> Response<Body> {
        let (status, code) = self.status_and_code();
        let body = match self {
            Failure::HandBack { tokens, window } => {
                compose::overflow_body(api, &self.to_string(), *tokens, *window)
            }
            _ => compose::error_body(api, status.as_u16(), code, &self.to_string()),
        };
        let mut response = Response::new(Body::from(body));
        *response.status_mut() = status;
        response.headers_mut().insert(
            header::CONTENT_TYPE,
            header::HeaderValue::from_static("application/json"),
        );
        if matches!(self, Failure::Busy | Failure::AwaitsRun) {
            response.headers_mut().insert(header::RETRY_AFTER, 1.into());
        }
        response
    }
}
