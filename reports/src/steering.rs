//! What the user has asked of a conversation's memory, in words.

use longhaul_providers::Seconds;
use longhaul_store::{ConversationId, StoreError, Tenant};
use longhaul_strategies::steering::{Direction, DirectionKind, Steering};
use longhaul_strategies::words::opening;

const OPENING_BYTES: usize = 100;

pub fn steering(tenant: &Tenant, id: ConversationId) -> Result<Steering, StoreError> {
    parse(tenant.conversation_state(id)?.steering)
}

pub fn parse(json: Option<String>) -> Result<Steering, StoreError> {
    match json {
        Some(json) => Ok(serde_json::from_str(&json)?),
        None => Ok(Steering::default()),
    }
}

pub fn noun(kind: DirectionKind) -> &'static str {
    match kind {
        DirectionKind::Note => "note",
        DirectionKind::Guidance => "summary guide",
        _ => "retired line",
    }
}

/// What the user last did with this direction, such as `added a note`, and when.
pub fn last_action(direction: &Direction) -> (String, Seconds) {
    let noun = noun(direction.kind);
    let at = direction.withdrawn_at.unwrap_or(direction.at);
    match direction.kind {
        _ if direction.withdrawn_at.is_some() => (format!("removed a {noun}"), at),
        DirectionKind::Note | DirectionKind::Guidance => (format!("added a {noun}"), at),
        _ => ("retired a line".to_owned(), at),
    }
}

pub fn announcement(direction: &Direction) -> String {
    format!(
        "{}: {}",
        last_action(direction).0,
        opening(&direction.text, OPENING_BYTES)
    )
}
