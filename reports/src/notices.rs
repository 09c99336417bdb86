//! The notices that still hold.

use std::collections::{HashMap, HashSet};

use longhaul_engine::{BudgetStatus, unpriced_model};
use longhaul_providers::{Api, Seconds};
use longhaul_store::{ConversationId, Notice, Tenant};
use serde::Serialize;

use super::{ReportInputs, Result};

/// How many of the newest notices are looked at.
const MOST_READ: u32 = 2000;

#[derive(Serialize)]
pub struct Warning {
    #[serde(flatten)]
    notice: Notice,
    /// The title of its conversation.
    title: Option<String>,
}

/// Newest first. A notice about a state is listed once, and only while that state lasts. One about an event stays.
pub fn in_force(
    tenant: &Tenant,
    inputs: ReportInputs,
    allowances: impl Fn(Option<ConversationId>) -> Vec<BudgetStatus>,
    conversation: Option<ConversationId>,
    since: Seconds,
    limit: usize,
) -> Result<Vec<Warning>> {
    let is_unpriced = |model: &str| {
        inputs
            .models
            .find(model, Api::Chat, inputs.now)
            .prices
            .is_none()
    };
    let mut seen = HashSet::new();
    let mut budgets = HashMap::new();
    let holds = |notice: &Notice| match notice.kind.as_str() {
        "quiz" => true,
        // Each new process repeats the notices, so only the newest of each is kept.
        _ if !seen.insert((notice.conversation, notice.text.clone())) => false,
        "unpriced_model" => unpriced_model(&notice.text).is_none_or(is_unpriced),
        "budget_warning" | "budget_spent" => {
            let budgets = budgets
                .entry(notice.conversation)
                .or_insert_with(|| allowances(notice.conversation));
            budgets
                .iter()
                .flat_map(|budget| &budget.notices)
                .any(|(_, text)| *text == notice.text)
        }
        _ => true,
    };
    let notices: Vec<Notice> = tenant
        .notices(conversation, since, MOST_READ)?
        .into_iter()
        .filter(holds)
        .take(limit)
        .collect();
    let titles = tenant.titles(&Vec::from_iter(
        notices.iter().filter_map(|notice| notice.conversation),
    ))?;
    let named = |notice: Notice| Warning {
        title: notice.conversation.and_then(|id| titles.get(&id).cloned()),
        notice,
    };
    Ok(notices.into_iter().map(named).collect())
}
