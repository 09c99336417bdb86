//! The harm meter's part of `longhaul context`.

use longhaul_strategies::harm::{Harm, Redone};
use longhaul_strategies::words::grouped;

use crate::cli::output::{counted, percent, table};

/// `None` while nothing has been removed.
pub fn describe(harm: &Harm) -> Option<String> {
    let row =
        |name: &str, figure: fn(&Redone) -> String| [name.to_owned(), figure(&harm.removed), figure(&harm.in_view)];
    let rows = [
        row("Outputs", |it| grouped(it.outputs.into())),
        row("Reads and searches", |it| grouped((it.read_backs + it.reads).into())),
        row("Repeated calls", |it| grouped(it.calls.into())),
        row("Failed edits", |it| format!("{} of {}", it.failed_edits, it.edits)),
        row("All, for each output", |it| {
            percent((it.outputs > 0).then(|| f64::from(it.total()) / f64::from(it.outputs)))
        }),
    ];
    let lines = [
        Some(table(["DONE AGAIN SO FAR", ">REMOVED", ">IN VIEW"], rows)),
        (harm.dropped_reasoning > 0)
            .then(|| format!("{} dropped the model's reasoning.", counted(harm.dropped_reasoning, "cut"))),
    ];
    (harm.removed.outputs > 0).then(|| lines.into_iter().flatten().collect::<Vec<_>>().join("\n"))
}
