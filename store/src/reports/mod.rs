//! The questions that reports ask. Each is answered from the running sums or an index, never from the whole ledger.

mod breaks;
mod calls;
mod changes;
mod conversations;
mod holdout;
mod listing;
mod prompts;
mod subscription;
mod sums;

use longhaul_providers::Seconds;

pub use breaks::{Advice, BreakOrder, BreakRow};
pub use calls::{CheckpointCall, Point, Pulse};
pub use changes::Changes;
pub use holdout::{Participant, Trial};
pub use listing::{Listing, Paid, Selection};
pub use prompts::PromptSizes;
pub use subscription::{MeteredCall, Quota};
pub use sums::{Group, Grouping};

/// From `from` up to `to`. Sums go by quarter hours, so each end must be on one, as every local midnight is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    pub from: Seconds,
    pub to: Seconds,
}

impl Period {
    /// From 1970 to about the year 9900.
    pub const ALL: Period = Period {
        from: 0.0,
        to: 250_200_000_000.0,
    };
}

/// The conversation that `conversations c` is reported under. For a title or routing call that is the one it served,
/// which may have started after it, or null where nothing tells.
const OWNER: &str = "CASE WHEN c.side = 0 THEN c.id ELSE COALESCE(c.parent, (
             SELECT main.id FROM conversations main
             WHERE main.tenant = c.tenant AND main.session = c.session AND main.side = 0 AND main.agent IS NULL
             ORDER BY main.started_at LIMIT 1)) END";
