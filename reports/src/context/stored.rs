//! Finds a call and its request in the store.

use longhaul_engine::Rebuilt;
use longhaul_store::{Call, ConversationId, Purpose, Tenant};

use crate::{ReportError, Result};

/// The call with this number, or else the agent's newest.
pub fn call_at(tenant: &Tenant, conversation: ConversationId, number: Option<u32>) -> Result<Call> {
    let Some(number) = number else {
        let missing =
            || ReportError::NotFound("no request of this conversation is stored yet".into());
        return tenant.newest_request(conversation)?.ok_or_else(missing);
    };
    match tenant.nth_call(conversation, number)? {
        Some(call) => Ok(call),
        None => {
            let calls = tenant.timeline(conversation)?.len();
            Err(ReportError::NotFound(format!(
                "there is no call {number}; this conversation has calls 1 to {calls}"
            )))
        }
    }
}

/// The call's request, with the view under which it was forwarded.
pub fn rebuild(tenant: &Tenant, call: &Call) -> Result<Rebuilt> {
    let why = match call.purpose {
        Purpose::Summary | Purpose::KeepWarm => {
            "this is one of longhaul's own calls, whose requests are not stored"
        }
        Purpose::Step | Purpose::Side | Purpose::Compaction | Purpose::Check => {
            "this call's request is not stored"
        }
    };
    Rebuilt::of(tenant, call)?.ok_or(ReportError::NotFound(why.into()))
}
