//! What `longhaul run` prints when the harness exits.

use std::fmt;

use longhaul_reports::conversation::newest_state;
use longhaul_reports::quota::Subscriptions;
use longhaul_reports::{ReportInputs, Result, short, steering};
use longhaul_store::reports::Changes;
use longhaul_store::{ConversationId, RunTotals, Sums, Tenant};
use longhaul_strategies::words::{counted, dollars, percent};
use serde::{Deserialize, Serialize};

/// A run with sub-agents may have changed dozens.
const MAX_LISTED_CONVERSATIONS: usize = 3;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RunReport {
    pub calls: u64,
    unpriced_calls: u64,
    spend: Option<RunCost>,
    subscription: Option<RunCost>,
    hit_rate: Option<f64>,
    spilled: u64,
    cuts: u64,
    #[serde(default)]
    harness_compactions: u64,
    #[serde(default)]
    hand_backs: u64,
    /// The ids of conversations that no longer fit the window without longhaul.
    pub outgrown: Vec<String>,
    /// For a subscription, in words: what the run used and saved, and each meter.
    #[serde(default)]
    pub quota: Vec<String>,
    #[serde(default)]
    changes: Vec<Changes>,
    /// The steering that is in force, in words.
    #[serde(default)]
    steered: Vec<String>,
    /// The conversations that began in this run with another's past, each with that other.
    #[serde(default)]
    pub carried: Vec<(ConversationId, ConversationId)>,
    /// Those whose harness has compacted on `longhaul release`.
    #[serde(default)]
    released: Vec<ConversationId>,
}

#[derive(Debug, Serialize, Deserialize)]
struct RunCost {
    usd: f64,
    direct_usd: f64,
    #[serde(default)]
    doubt_usd: f64,
}

impl RunReport {
    pub fn of(tenant: &Tenant, inputs: ReportInputs, run: &str) -> Result<RunReport> {
        let mut report = RunReport::from(tenant.run_totals(run)?);
        report.quota = quota_lines(tenant, inputs, run)?;
        report.changes = tenant.changes_in_run(run)?;
        report.steered = steering_lines(tenant, run)?;
        for conversation in tenant.answered_in_run(run)? {
            let controls = tenant.conversation_state(conversation.id)?.controls;
            let is_new = tenant
                .nth_call(conversation.id, 1)?
                .is_some_and(|first| first.run.as_deref() == Some(run));
            if let Some(from) = controls.carried_from
                && conversation.parent == Some(from)
                && is_new
                && !newest_state(tenant, conversation.id)?.awaits_past
            {
                report.carried.push((conversation.id, from));
            }
            if controls.released {
                report.released.push(conversation.id);
            }
        }
        Ok(report)
    }

    /// `origin` is the proxy's.
    pub fn lines(&self, origin: &str) -> Vec<String> {
        let mut lines = vec![self.to_string()];
        lines.extend_from_slice(&self.quota);
        if self.spilled + self.cuts + self.harness_compactions + self.hand_backs == 0 {
            lines.push("this run took nothing out of the agent's memory".into());
        }
        if self.hand_backs > 0 {
            lines.push(format!(
                "longhaul handed the history back to the harness {}, to compact it",
                times(self.hand_backs)
            ));
        }
        if self.harness_compactions > 0 {
            lines.push(format!(
                "the harness compacted its own history {}",
                times(self.harness_compactions)
            ));
        }
        for changes in self.changes.iter().take(MAX_LISTED_CONVERSATIONS) {
            lines.extend(in_words(changes));
        }
        let unlisted = self.changes.len().saturating_sub(MAX_LISTED_CONVERSATIONS) as u64;
        if unlisted > 0 {
            let others = counted(unlisted, "other conversation");
            lines.push(format!("and {others}; `longhaul ls` lists them"));
        }
        for (id, from) in &self.carried {
            lines.push(format!(
                "conversation {} carries on from {}",
                short(*id),
                short(*from)
            ));
        }
        lines.extend(self.steered.iter().cloned());
        for id in &self.released {
            lines.push(format!(
                "conversation {} is released: it can now go on without longhaul",
                short(*id)
            ));
        }
        lines.push(format!("details at {origin}/_longhaul/"));
        for id in &self.outgrown {
            lines.push(format!(
                "conversation {id} no longer fits the model without longhaul; to leave, run `longhaul release {id}`"
            ));
        }
        lines
    }
}

fn quota_lines(tenant: &Tenant, inputs: ReportInputs, run: &str) -> Result<Vec<String>> {
    let subscriptions = Subscriptions::of(tenant, inputs)?;
    let mut lines = Vec::new();
    for estimate in subscriptions.in_run(run)? {
        lines.push(format!("estimated quota: {}", estimate.in_words()));
        if let Some(account) = subscriptions.account(&estimate.upstream, estimate.login.as_deref())
        {
            lines.extend(account.lines(inputs.now));
        }
    }
    Ok(lines)
}

fn steering_lines(tenant: &Tenant, run: &str) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for (id, json) in tenant.steering_in_run(run)? {
        let steering = steering::parse(Some(json))?;
        for direction in steering.in_force() {
            let action = steering::announcement(direction);
            lines.push(format!("in conversation {}, you {action}", short(id)));
        }
    }
    Ok(lines)
}

fn times(count: u64) -> String {
    match count {
        1 => "once".to_owned(),
        2 => "twice".to_owned(),
        _ => counted(count, "time"),
    }
}

fn in_words(changes: &Changes) -> [String; 2] {
    let mut actions = Vec::new();
    if changes.spilled > 0 {
        let outputs = counted(changes.spilled, "long output");
        actions.push(format!("shortened {outputs}"));
    }
    if changes.pruned > 0 {
        let often = times(changes.pruned);
        actions.push(format!("moved old outputs to files {often}"));
    }
    if changes.compacted > 0 {
        let often = times(changes.compacted);
        actions.push(format!("summarised the older steps {often}"));
    }
    if changes.restored > 0 {
        let often = times(changes.restored);
        actions.push(format!("made the changes that you asked for {often}"));
    }
    let id = short(changes.conversation);
    [
        format!("in conversation {id}, {}", actions.join(", ")),
        format!(
            "  `longhaul memory {id}` shows what the agent has now, and `longhaul context {id} --diff` what changed"
        ),
    ]
}

impl From<RunTotals> for RunReport {
    fn from(totals: RunTotals) -> RunReport {
        let bill = |sums: Sums| {
            let is_priced = sums.calls as i64 > sums.unpriced_calls || sums.usd.dollars() > 0.0;
            is_priced.then_some(RunCost {
                usd: sums.usd.dollars(),
                direct_usd: sums.direct_usd.dollars(),
                doubt_usd: sums.doubt_usd.dollars(),
            })
        };
        let mut all = totals.spend;
        all += totals.subscription;
        RunReport {
            calls: all.calls,
            unpriced_calls: all.unpriced_calls.max(0) as u64,
            spend: bill(totals.spend),
            subscription: bill(totals.subscription),
            hit_rate: all.hit_rate(),
            spilled: all.spilled,
            cuts: all.cuts,
            harness_compactions: totals.harness_compactions,
            hand_backs: totals.hand_backs,
            outgrown: totals.outgrown.iter().map(ToString::to_string).collect(),
            quota: Vec::new(),
            changes: Vec::new(),
            steered: Vec::new(),
            carried: Vec::new(),
            released: Vec::new(),
        }
    }
}

impl RunCost {
    fn describe(&self) -> String {
        let saving = self.direct_usd - self.usd;
        let share = if self.direct_usd > 0.0 {
            (100.0 * saving / self.direct_usd).round() as i64
        } else {
            0
        };
        let most = dollars(saving + self.doubt_usd);
        let doubt = if most == dollars(saving) {
            String::new()
        } else {
            format!("; at most {most}")
        };
        format!(
            "{}, estimated net saving {} ({share}%{doubt})",
            dollars(self.usd),
            dollars(saving)
        )
    }
}

impl fmt::Display for RunReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut parts = vec![counted(self.calls, "call")];
        parts.extend(self.spend.as_ref().map(RunCost::describe));
        let equivalent =
            |bill: &RunCost| format!("{} API-equivalent on a subscription", dollars(bill.usd));
        parts.extend(self.subscription.as_ref().map(equivalent));
        if self.unpriced_calls > 0 {
            parts.push(format!("{} of unknown cost", self.unpriced_calls));
        }
        parts.push(match self.hit_rate {
            Some(rate) => format!("{} cache hits", percent(rate)),
            None => "cache hits unknown".into(),
        });
        f.write_str(&parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_is_negative_and_a_subscription_is_not_spend() {
        let spend = Sums {
            calls: 3,
            usd: 1.5.into(),
            direct_usd: 1.2.into(),
            cache_read: 9,
            cache_reported: 10,
            cuts: 1,
            ..Sums::default()
        };
        let subscription = Sums {
            calls: 1,
            usd: 0.01.into(),
            direct_usd: 0.04.into(),
            ..Sums::default()
        };
        assert_eq!(
            RunReport::from(RunTotals {
                spend,
                subscription,
                ..RunTotals::default()
            })
            .to_string(),
            "4 calls, $1.50, estimated net saving -$0.30 (-25%), \
             $0.0100 API-equivalent on a subscription, \
             90% cache hits"
        );
    }

    #[test]
    fn an_unknown_cost_is_not_zero() {
        let spend = Sums {
            calls: 2,
            unpriced_calls: 2,
            ..Sums::default()
        };
        let line = RunReport::from(RunTotals {
            spend,
            ..RunTotals::default()
        })
        .to_string();
        assert_eq!(line, "2 calls, 2 of unknown cost, cache hits unknown");
    }
}
