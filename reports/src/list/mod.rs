//! A page of conversations: the newest, or those that some words find.

mod family;
mod search;

use std::collections::HashMap;

use longhaul_harnesses::Harness;
use longhaul_providers::catalogue::Model;
use longhaul_store::reports::{Listing, Selection};
use longhaul_store::{Call, ConversationId, Match, Tenant};
use longhaul_strategies::ViewLimits;
use serde::{Deserialize, Serialize};

use crate::quota::{Estimate, Subscriptions};
use crate::{ReportInputs, Result};
pub use family::families;
use search::{excerpts, ranks, search};

const DEFAULT_LIMIT: u32 = 1000;

/// A conversation as every report gives it.
#[derive(Serialize)]
pub struct ListedConversation {
    #[serde(flatten)]
    pub row: Listing,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<Estimate>,
    /// What its size is shown against: the limit that its view is kept under, or else the window.
    pub limit: Option<u64>,
    /// In a list of families, how many of its ancestors stand above it.
    #[serde(skip_serializing_if = "Option::is_none")]
    depth: Option<usize>,
    /// In a search, the message that has the words best.
    #[serde(skip_serializing_if = "Option::is_none")]
    said: Option<Match>,
}

impl ListedConversation {
    pub fn all(
        subscriptions: &Subscriptions,
        rows: Vec<Listing>,
    ) -> Result<Vec<ListedConversation>> {
        let estimates = subscriptions.by_conversation(&rows)?;
        let mut listed = Vec::new();
        for (row, quota) in rows.into_iter().zip(estimates) {
            let newest = row.newest.as_ref();
            let view_limit = newest.and_then(|call| view_limit(call, subscriptions.inputs));
            listed.push(ListedConversation {
                limit: view_limit.or(row.window),
                row,
                quota,
                depth: None,
                said: None,
            });
        }
        Ok(listed)
    }
}

/// The size that the planner keeps the view of this call under. `None` where it only observes.
fn view_limit(call: &Call, ReportInputs { config, models, .. }: ReportInputs) -> Option<u64> {
    if config.observe || call.is_imported() {
        return None;
    }
    let model = Model {
        window: call.window,
        ..models.find(&call.model, call.api, call.at)
    };
    let habits = &Harness::named(&call.harness).habits;
    let threshold = |is_long| (habits.threshold)(&model, &call.model, call.api, is_long);
    // The ledger has no headers, so only a prompt past the usual threshold shows that a long window was asked for.
    let is_long = call.usage.map(|usage| usage.prompt()) > threshold(false);
    let policy = config.policy(&call.upstream, &call.model);
    Some(ViewLimits::of(&model, &policy, threshold(is_long))?.limit)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ListQuery {
    /// Words to search for.
    q: String,
    order: Order,
    /// These two count families, unless the order is `Newest`.
    limit: Option<u32>,
    offset: u32,
    /// Whether to include side conversations, such as title and routing calls.
    all: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    #[default]
    Newest,
    /// Each family by its newest member.
    Family,
    /// Each family by its best match.
    Best,
}

impl ListQuery {
    pub fn page(
        &self,
        tenant: &Tenant,
        subscriptions: &Subscriptions,
    ) -> Result<Vec<ListedConversation>> {
        let mut members = tenant.parentage(self.all)?;
        let mut found = Vec::new();
        if !self.q.trim().is_empty() {
            found = search(tenant, &self.q)?;
            let ranks = ranks(&found, &members);
            members.retain(|(id, _)| ranks.contains_key(id));
            if self.order == Order::Best {
                members.sort_by_key(|(id, _)| ranks[id]);
            }
        }
        let groups = match self.order {
            Order::Newest => members.iter().map(|&(id, _)| vec![(id, 0)]).collect(),
            Order::Family | Order::Best => families(&members),
        };
        let page = groups
            .into_iter()
            .skip(self.offset as usize)
            .take(self.limit.unwrap_or(DEFAULT_LIMIT) as usize);
        let places: Vec<(ConversationId, usize)> = page.flatten().collect();
        let ids: Vec<ConversationId> = places.iter().map(|(id, _)| *id).collect();
        let mut said = excerpts(tenant, &found, &ids)?;
        let rows = tenant.listings(&Selection {
            limit: ids.len(),
            with_side: self.all,
            among: Some(ids),
        })?;
        let mut rows: HashMap<_, _> = ListedConversation::all(subscriptions, rows)?
            .into_iter()
            .map(|listed| (listed.row.id, listed))
            .collect();
        let mut listed = Vec::new();
        for (id, depth) in places {
            if let Some(mut row) = rows.remove(&id) {
                row.depth = (self.order != Order::Newest).then_some(depth);
                row.said = said.remove(&id);
                listed.push(row);
            }
        }
        Ok(listed)
    }
}
