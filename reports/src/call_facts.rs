//! One call, as the reports show it.

use longhaul_providers::{Seconds, Stop, Usage};
use longhaul_store::{Break, Call, CallId, ConversationId, CutKind, Purpose};
use serde::Serialize;

/// A ledger row, without what only the proxy can read.
#[derive(Serialize)]
pub struct CallFacts {
    pub id: CallId,
    pub conversation: Option<ConversationId>,
    pub at: Seconds,
    pub purpose: Purpose,
    pub harness: String,
    pub model: String,
    pub status: Option<u16>,
    pub stop: Option<Stop>,
    /// How it failed, and the provider's words for that.
    pub failed: Option<String>,
    pub error: Option<String>,
    /// It came from a harness's log, and never passed through the proxy.
    pub imported: bool,
    pub usage: Option<Usage>,
    pub estimated: bool,
    pub subscription: bool,
    pub usd: Option<f64>,
    pub direct_estimate_usd: Option<f64>,
    pub window: Option<u64>,
    pub first_byte_ms: Option<f64>,
    pub duration_ms: f64,
    pub spilled: u32,
    pub cut: Option<CutKind>,
    pub decision: Option<String>,
    #[serde(rename = "break")]
    pub cache_break: Option<Break>,
}

impl From<&Call> for CallFacts {
    fn from(call: &Call) -> CallFacts {
        CallFacts {
            id: call.id,
            conversation: call.conversation,
            at: call.at,
            purpose: call.purpose,
            harness: call.harness.clone(),
            model: call.model.clone(),
            status: call.status,
            stop: call.stop,
            failed: call.failure(),
            error: call.error.clone(),
            imported: call.is_imported(),
            usage: call.usage,
            estimated: call.estimated,
            subscription: call.subscription,
            usd: call.usd.map(f64::from),
            direct_estimate_usd: call.direct_usd.map(f64::from),
            window: call.window,
            first_byte_ms: call.first_byte_ms,
            duration_ms: call.duration_ms,
            spilled: call.spilled,
            cut: call.cut,
            decision: call.decision.clone(),
            cache_break: call.cache_break.clone(),
        }
    }
}
