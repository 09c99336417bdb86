//! The harm meter's part of `longhaul context`.

use longhaul_strategies::harm::Harm;

use crate::cli::output::{counted, table};
use longhaul_reports::conversation::done_again;

/// `None` while nothing has been removed.
pub fn describe(harm: &Harm) -> Option<String> {
    if harm.removed.outputs == 0 {
        return None;
    }
    let headings = ["DONE AGAIN SO FAR", ">REMOVED", ">IN VIEW"];
    let mut text = table(headings, done_again(harm));
    if harm.dropped_reasoning > 0 {
        let cuts = counted(harm.dropped_reasoning, "cut");
        text += &format!("\n{cuts} dropped the model's reasoning.");
    }
    Some(text)
}
