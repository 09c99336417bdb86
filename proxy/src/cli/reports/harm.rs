//! The harm meter's part of `longhaul context`.

use longhaul_strategies::harm::Harm;

use crate::cli::output::{counted, table};
use longhaul_reports::conversation::done_again;

/// `None` while nothing has been removed.
pub fn describe(harm: &Harm) -> Option<String> {
    let lines = [
        Some(table(
            ["DONE AGAIN SO FAR", ">REMOVED", ">IN VIEW"],
            done_again(harm),
        )),
        (harm.dropped_reasoning > 0).then(|| {
            format!(
                "{} dropped the model's reasoning.",
                counted(harm.dropped_reasoning, "cut")
            )
        }),
    ];
    (harm.removed.outputs > 0).then(|| lines.into_iter().flatten().collect::<Vec<_>>().join("\n"))
}
