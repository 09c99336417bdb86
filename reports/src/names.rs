//! The names by which a person knows conversations and other things.

use std::collections::HashSet;

use longhaul_store::{Conversation, ConversationId, Tenant};

use crate::{ReportError, Result};

/// The conversation that a person means by `last`, or by the start of our id or of the harness's own.
pub fn find(tenant: &Tenant, name: &str) -> Result<Conversation> {
    if name == "last" {
        let last = tenant.last_conversation()?;
        return last.ok_or(ReportError::NotFound("there is no conversation yet".into()));
    }
    let mut found = candidates(tenant, name)?;
    if found.len() > 1 {
        let ids: Vec<String> = found
            .iter()
            .map(|conversation| conversation.id.to_string())
            .collect();
        return Err(ReportError::Invalid(format!(
            "several conversations start with {name}: {}",
            ids.join(", ")
        )));
    }
    if let Some(conversation) = found.pop() {
        return Ok(conversation);
    }
    let erased = tenant.erased_among(name.parse().ok().as_slice())?;
    let why = if erased.is_empty() {
        format!("no conversation's id starts with {name:?}; `longhaul ls` lists them")
    } else {
        "no conversation has this id any more: it was forgotten or has expired, and only its cost is kept".into()
    };
    Err(ReportError::NotFound(why))
}

/// The conversations whose id starts with `name`, or else those whose harness's id does.
fn candidates(tenant: &Tenant, name: &str) -> Result<Vec<Conversation>> {
    if name.is_empty() {
        return Ok(Vec::new());
    }
    let found = tenant.conversations_starting(name)?;
    if !found.is_empty() {
        return Ok(found);
    }
    let mut found = tenant.conversations_known_as(name)?;
    // A session that was rewound or forked has several, and the newest is the one that goes on.
    let mut sessions = HashSet::new();
    found.retain(|known| sessions.insert(harness_id(known).map(String::from)));
    if let Some(exact) = found
        .iter()
        .position(|known| harness_id(known) == Some(name))
    {
        return Ok(vec![found.swap_remove(exact)]);
    }
    Ok(found)
}

fn harness_id(conversation: &Conversation) -> Option<&str> {
    conversation
        .agent
        .as_deref()
        .or(conversation.session.as_deref())
}

/// An enum's variant, as JSON names it.
pub fn word(variant: impl serde::Serialize) -> String {
    serde_json::to_value(variant)
        .ok()
        .and_then(|name| name.as_str().map(String::from))
        .unwrap_or_default()
}

/// As much of an id as a person needs to name it.
pub fn short(id: ConversationId) -> String {
    id.to_string()[..8].to_owned()
}
