//! The totals of some calls, and what they were spent on.

use longhaul_providers::Usd;
use longhaul_store::reports::Group;
use longhaul_store::{Purpose, Sums};
use serde::Serialize;

/// Dollars are those of the priced calls.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Bill {
    pub calls: u64,
    pub unpriced_calls: i64,
    pub estimated_calls: u64,
    /// The agent's calls and all of longhaul's own together.
    pub total_usd: f64,
    pub agent_usd: f64,
    pub summary_calls: u64,
    pub summary_usd: f64,
    pub keep_warm_calls: u64,
    pub keep_warm_usd: f64,
    /// The calls of `quiz` and `doctor --live`.
    pub check_calls: u64,
    pub check_usd: f64,
    /// Those of the agent's calls that came from logs, and so saved nothing.
    pub imported_calls: u64,
    pub imported_usd: f64,
    pub causes: Causes,
    /// The misses that keep-warm calls avoided, less their cost.
    pub keep_warm_net_usd: f64,
    /// The same for the time when it was off, had it been on.
    pub keep_warm_forgone_usd: f64,
    /// What the harness alone would have paid, with its own caching and compaction. It is the low end of a
    /// range, and so is the saving.
    pub direct_estimate_usd: f64,
    pub net_saving_usd: f64,
    pub direct_estimate_at_most_usd: f64,
    pub net_saving_at_most_usd: f64,
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    /// `None` where no provider gave cache figures.
    pub hit_rate: Option<f64>,
    pub cuts: u64,
    pub breaks: u64,
    pub break_usd: f64,
}

/// The ledger's sums, from which a [`Bill`] is made.
#[derive(Clone, Copy, Default)]
pub struct SumsByPurpose {
    all: Sums,
    agent: Sums,
    summaries: Sums,
    keep_warm: Sums,
    compactions: Sums,
    checks: Sums,
}

impl SumsByPurpose {
    pub fn add(&mut self, group: &Group) {
        self.all += group.sums;
        let sums = match group.purpose {
            Purpose::Step | Purpose::Side => &mut self.agent,
            Purpose::Compaction => &mut self.compactions,
            Purpose::Check => &mut self.checks,
            Purpose::Summary => &mut self.summaries,
            Purpose::KeepWarm => &mut self.keep_warm,
        };
        *sums += group.sums;
    }

    pub fn bill(&self) -> Bill {
        let SumsByPurpose {
            all,
            agent,
            summaries,
            keep_warm,
            compactions,
            checks,
        } = self;
        Bill {
            calls: all.calls,
            unpriced_calls: all.unpriced_calls,
            estimated_calls: all.estimated_calls,
            total_usd: all.usd.dollars(),
            agent_usd: (agent.usd + compactions.usd).dollars(),
            summary_calls: summaries.calls,
            summary_usd: summaries.usd.dollars(),
            keep_warm_calls: keep_warm.calls,
            keep_warm_usd: keep_warm.usd.dollars(),
            keep_warm_net_usd: (all.keep_warm_saved_usd - keep_warm.usd).dollars(),
            keep_warm_forgone_usd: all.keep_warm_forgone_usd.dollars(),
            direct_estimate_usd: all.direct_usd.dollars(),
            net_saving_usd: (all.direct_usd - all.usd).dollars(),
            direct_estimate_at_most_usd: (all.direct_usd + all.doubt_usd).dollars(),
            net_saving_at_most_usd: (all.direct_usd + all.doubt_usd - all.usd).dollars(),
            check_calls: checks.calls,
            check_usd: checks.usd.dollars(),
            imported_calls: all.imported_calls,
            imported_usd: all.imported_usd.dollars(),
            causes: Causes::of(
                agent,
                compactions.usd,
                summaries.usd + keep_warm.usd + checks.usd,
            ),
            input_tokens: all.input,
            cache_read_tokens: all.cache_read,
            cache_write_tokens: all.cache_write,
            output_tokens: all.output,
            hit_rate: all.hit_rate(),
            cuts: all.cuts,
            breaks: all.breaks,
            break_usd: all.break_usd.dollars(),
        }
    }
}

/// The parts of a bill. They add up to its total.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Causes {
    pub output_usd: Usd,
    pub new_input_usd: Usd,
    pub carrying_usd: Usd,
    pub pauses_usd: Usd,
    pub other_breaks_usd: Usd,
    /// Their summaries, and the writing of the cache after each.
    pub harness_compactions_usd: Usd,
    pub own_calls_usd: Usd,
    /// The provider's own tools, and charges for models that have no price to split them by.
    pub fees_usd: Usd,
}

impl Causes {
    /// `agent` holds the steps and side calls, which alone are split.
    fn of(agent: &Sums, compactions: Usd, own_calls: Usd) -> Causes {
        let Sums {
            output_usd,
            carried_usd,
            pause_usd,
            other_break_usd,
            compaction_usd,
            fee_usd,
            ..
        } = *agent;
        let named =
            output_usd + carried_usd + pause_usd + other_break_usd + compaction_usd + fee_usd;
        Causes {
            output_usd,
            new_input_usd: agent.usd - named,
            carrying_usd: carried_usd,
            pauses_usd: pause_usd,
            other_breaks_usd: other_break_usd,
            harness_compactions_usd: compactions + compaction_usd,
            own_calls_usd: own_calls,
            fees_usd: fee_usd,
        }
    }

    pub fn named(&self) -> [(&'static str, Usd); 8] {
        [
            ("Output", self.output_usd),
            ("New input", self.new_input_usd),
            ("Carrying the context", self.carrying_usd),
            ("Pauses", self.pauses_usd),
            ("Other cache breaks", self.other_breaks_usd),
            ("The harness's compactions", self.harness_compactions_usd),
            ("longhaul's own calls", self.own_calls_usd),
            ("Tool fees and other charges", self.fees_usd),
        ]
    }
}
