//! The holdout's two arms side by side. Unlike the direct run's estimate, this sees what the agent did differently.

mod ratio;
mod verdict;

use std::collections::{BTreeMap, HashMap};

use longhaul_store::reports::{Participant, Trial};
use longhaul_store::{ConversationId, Tenant};
use serde::Serialize;

use ratio::{Finding, RelativeChange, Sample, per_turn};
use verdict::verdict;

use super::{ReportInputs, Result};

#[derive(Serialize)]
pub struct Holdout {
    #[serde(flatten)]
    pub trial: Trial,
    /// One for spend and one for subscriptions, where each has conversations.
    pub comparisons: Vec<Comparison>,
}

#[derive(Serialize)]
pub struct Comparison {
    /// Its cost is in quota, which has no unit to show.
    pub subscription: bool,
    pub held_out: Arm,
    pub edited: Arm,
    /// The changes in cost and in calls for each human turn.
    pub cost: Option<RelativeChange>,
    pub calls: Option<RelativeChange>,
    /// What the change in cost shows.
    pub finding: Finding,
    /// The changes and the finding in words.
    pub verdict: String,
}

#[derive(Serialize)]
pub struct Arm {
    pub conversations: usize,
    pub turns: u64,
    pub usd_per_turn: Option<f64>,
    pub calls_per_turn: Option<f64>,
}

/// A conversation with its sub-agents and forks.
#[derive(Default)]
struct FamilyUsage {
    /// `None` where the parent is not in the trial.
    turns: Option<u64>,
    steps: u64,
    usd: f64,
    quota: f64,
    is_unpriced: bool,
    subscription: bool,
}

impl Holdout {
    /// `None` if there has never been a trial.
    pub(crate) fn of(tenant: &Tenant, inputs: ReportInputs) -> Result<Option<Holdout>> {
        let Some(trial) = tenant.trial()? else {
            return Ok(None);
        };
        let participants = tenant.participants(&trial)?;
        let mut quota = quota_used(tenant, inputs, &trial, &participants)?;
        let mut families = BTreeMap::<ConversationId, FamilyUsage>::new();
        for participant in participants {
            let family = families
                .entry(participant.parent.unwrap_or(participant.id))
                .or_default();
            if participant.parent.is_none() {
                family.turns.get_or_insert(participant.turns);
            }
            family.steps += participant.steps;
            family.usd += participant.usd;
            family.quota += quota.remove(&participant.id).unwrap_or(0.0);
            family.is_unpriced |= participant.unpriced_calls > 0 && participant.usd == 0.0;
            family.subscription |= participant.subscription_calls > 0;
        }
        families.retain(|_, family| family.turns.is_some() && !family.is_unpriced);
        let mut comparisons = Vec::new();
        for subscription in [false, true] {
            let mut held_out = Vec::new();
            let mut edited = Vec::new();
            for (&id, family) in &families {
                if family.subscription != subscription {
                    continue;
                }
                if trial.draws(id) {
                    held_out.push(family);
                } else {
                    edited.push(family);
                }
            }
            if !held_out.is_empty() || !edited.is_empty() {
                comparisons.push(Comparison::of([held_out, edited], subscription));
            }
        }
        Ok(Some(Holdout { trial, comparisons }))
    }
}

/// The likely quota that each participant used during the trial.
fn quota_used(
    tenant: &Tenant,
    inputs: ReportInputs,
    trial: &Trial,
    participants: &[Participant],
) -> Result<HashMap<ConversationId, f64>> {
    let ids: Vec<ConversationId> = participants
        .iter()
        .filter(|participant| participant.subscription_calls > 0)
        .map(|participant| participant.id)
        .collect();
    let mut used = HashMap::new();
    for call in tenant.subscription_calls_of(&ids)? {
        if let Some(id) = call.conversation
            && trial.until.is_none_or(|until| call.at < until)
        {
            let quota = inputs.quota(&call.model, call.api, &[call.usage]);
            *used.entry(id).or_default() += quota.unwrap_or_default().likely;
        }
    }
    Ok(used)
}

impl Comparison {
    fn of(arms: [Vec<&FamilyUsage>; 2], subscription: bool) -> Comparison {
        let samples = |amount: fn(&FamilyUsage) -> f64| {
            let sample = |family: &&FamilyUsage| Sample {
                amount: amount(family),
                turns: family.turns.unwrap_or(0) as f64,
            };
            arms.each_ref()
                .map(|arm| arm.iter().map(sample).collect::<Vec<_>>())
        };
        let costs = if subscription {
            samples(|family| family.quota)
        } else {
            samples(|family| family.usd)
        };
        let calls = samples(|family| family.steps as f64);
        let [held_out, edited] = [0, 1].map(|arm| Arm {
            conversations: arms[arm].len(),
            turns: arms[arm].iter().filter_map(|family| family.turns).sum(),
            usd_per_turn: if subscription {
                None
            } else {
                per_turn(&costs[arm])
            },
            calls_per_turn: per_turn(&calls[arm]),
        });
        let cost = RelativeChange::between(&costs[0], &costs[1]);
        let calls = RelativeChange::between(&calls[0], &calls[1]);
        let finding = Finding::of(cost);
        Comparison {
            subscription,
            held_out,
            edited,
            cost,
            calls,
            finding,
            verdict: verdict(finding, subscription, cost, calls),
        }
    }
}
