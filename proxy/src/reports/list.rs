//! A page of conversations: the newest, or those that some words find.

use std::collections::HashMap;

use longhaul_store::reports::{Listing, Selection};
use longhaul_store::{Match, Query, Tenant};
use serde::Serialize;

use super::Result;
use super::quota::{Estimate, Subscriptions, WithQuota};

#[derive(Serialize)]
pub struct Found {
    #[serde(flatten)]
    listed: WithQuota<Listing, Estimate>,
    /// The message that has the words best.
    #[serde(skip_serializing_if = "Option::is_none")]
    said: Option<Match>,
}

pub fn page(
    tenant: &Tenant,
    subscriptions: &Subscriptions,
    mut selection: Selection,
    words: &str,
) -> Result<Vec<Found>> {
    selection.among = (!words.trim().is_empty()).then(|| tenant.conversations_matching(words)).transpose()?;
    let rows = subscriptions.beside(tenant.listings(&selection)?)?;
    let mut query = Query::new(words, rows.len());
    query.conversations = Some(rows.iter().map(|listed| listed.row.id).collect());
    let findings = selection.among.map(|_| tenant.find_words(&query)).transpose()?.unwrap_or_default();
    let mut best: HashMap<_, _> = findings
        .into_iter()
        .filter_map(|found| Some((found.hit.conversation, found.matches.into_iter().next()?)))
        .collect();
    Ok(rows.into_iter().map(|listed| Found { said: best.remove(&listed.row.id), listed }).collect())
}
