//! The holdout's two arms side by side. Unlike the direct run's estimate, this sees what the agent did differently.

mod ratio;
mod verdict;

use std::collections::{BTreeMap, HashMap};

use longhaul_store::reports::{Participant, Trial};
use longhaul_store::{ConversationId, Tenant};
use serde::Serialize;

use ratio::{Change, Finding, Sample, per_turn};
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
    /// For each human turn.
    pub cost: Option<Change>,
    pub calls: Option<Change>,
    /// On cost.
    pub finding: Finding,
    /// The last three in words.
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
struct Family {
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
    pub fn of(tenant: &Tenant, inputs: ReportInputs) -> Result<Option<Holdout>> {
        let Some(trial) = tenant.trial()? else {
            return Ok(None);
        };
        let participants = tenant.participants(&trial)?;
        let mut quota = quota_used(tenant, inputs, &trial, &participants)?;
        let mut families = BTreeMap::<ConversationId, Family>::new();
        for one in participants {
            let family = families.entry(one.parent.unwrap_or(one.id)).or_default();
            family.turns = family.turns.or(one.parent.is_none().then_some(one.turns));
            family.steps += one.steps;
            family.usd += one.usd;
            family.quota += quota.remove(&one.id).unwrap_or(0.0);
            family.is_unpriced |= one.unpriced_calls > 0 && one.usd == 0.0;
            family.subscription |= one.subscription_calls > 0;
        }
        families.retain(|_, family| family.turns.is_some() && !family.is_unpriced);
        let compare = |subscription: bool| {
            let members = families
                .iter()
                .filter(|(_, family)| family.subscription == subscription);
            let arm = |is_held| {
                members
                    .clone()
                    .filter(|(id, _)| trial.draws(**id) == is_held)
                    .map(|(_, it)| it)
                    .collect()
            };
            members
                .clone()
                .next()
                .map(|_| Comparison::of([arm(true), arm(false)], subscription))
        };
        Ok(Some(Holdout {
            trial,
            comparisons: [false, true].into_iter().filter_map(compare).collect(),
        }))
    }
}

fn quota_used(
    tenant: &Tenant,
    inputs: ReportInputs,
    trial: &Trial,
    participants: &[Participant],
) -> Result<HashMap<ConversationId, f64>> {
    let ids: Vec<ConversationId> = participants
        .iter()
        .filter(|one| one.subscription_calls > 0)
        .map(|one| one.id)
        .collect();
    let mut used = HashMap::new();
    for call in tenant.subscription_calls_of(&ids)? {
        if let Some(id) = call
            .conversation
            .filter(|_| trial.until.is_none_or(|until| call.at < until))
        {
            *used.entry(id).or_default() += inputs
                .weigh(&call.model, call.api, &[call.usage])
                .unwrap_or_default()
                .likely;
        }
    }
    Ok(used)
}

impl Comparison {
    fn of(arms: [Vec<&Family>; 2], subscription: bool) -> Comparison {
        let samples = |amount: fn(&Family) -> f64| {
            let sample = |family: &&Family| Sample {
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
            usd_per_turn: per_turn(&costs[arm]).filter(|_| !subscription),
            calls_per_turn: per_turn(&calls[arm]),
        });
        let (cost, calls) = (
            Change::between(&costs[0], &costs[1]),
            Change::between(&calls[0], &calls[1]),
        );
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
