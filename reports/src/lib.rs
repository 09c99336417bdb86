//! What the command line and the dashboard show. Both take it from here, so they cannot disagree.

pub mod breaks;
pub mod causes;
pub mod checkpoints;
pub mod context;
pub mod conversation;
pub mod cost;
pub mod dates;
pub mod holdout;
pub mod list;
pub mod memory;
pub mod notices;
pub mod prompts;
pub mod quota;
pub mod resume;
pub mod steering;
pub mod tenants;

use std::collections::HashSet;

use longhaul_config::Config;
use longhaul_providers::Seconds;
use longhaul_store::{Conversation, ConversationId, StoreError, Tenant};

use longhaul_engine::Models;

pub type Result<T> = std::result::Result<T, ReportError>;

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What a report needs besides the store.
#[derive(Clone, Copy)]
pub struct ReportInputs<'a> {
    pub config: &'a Config,
    pub models: &'a Models,
    pub now: Seconds,
}

/// The conversation that a person means by `last`, or by the start of our id or of the harness's own.
pub fn find(tenant: &Tenant, name: &str) -> Result<Conversation> {
    if name == "last" {
        return tenant
            .last_conversation()?
            .ok_or(ReportError::NotFound("there is no conversation yet".into()));
    }
    let mut found = if name.is_empty() {
        Vec::new()
    } else {
        tenant.conversations_starting(name)?
    };
    if found.is_empty() && !name.is_empty() {
        found = tenant.conversations_known_as(name)?;
        // A session that was rewound or forked has several, and the newest is the one that goes on.
        let mut sessions = HashSet::new();
        found.retain(|known| sessions.insert(known.agent.clone().or(known.session.clone())));
        if let Some(exact) = found.iter().position(|known| {
            known
                .agent
                .as_ref()
                .or(known.session.as_ref())
                .is_some_and(|id| id == name)
        }) {
            return Ok(found.swap_remove(exact));
        }
    }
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
    if found.is_empty()
        && !tenant
            .erased_among(name.parse().ok().as_slice())?
            .is_empty()
    {
        return Err(ReportError::NotFound(
            "no conversation has this id any more: it was forgotten or has expired, and only its cost is kept".into(),
        ));
    }
    let missing = || format!("no conversation's id starts with {name:?}; `longhaul ls` lists them");
    found.pop().ok_or_else(|| ReportError::NotFound(missing()))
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
