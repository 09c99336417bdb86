//! Filler that stands in for summaries, of which a replay can know only the size.

use longhaul_strategies::summary::SummarySection;
use longhaul_strategies::words::head;

/// The size of a summary that the log does not show, whether longhaul or the harness asks for it.
pub const SUMMARY_TOKENS: u64 = 2200;
/// The length of a line of filler, with its bullet and its line break.
const LINE_BYTES: usize = 200;

/// A summary of the harness's. It starts with the event's index, so that no two are equal.
pub fn by_harness(event: usize, tokens: f64, bytes_per_token: f64) -> String {
    format!("{event}{}", filler(tokens, bytes_per_token))
}

/// A summary with the sections that the engine asks for.
pub fn in_sections(bytes_per_token: f64) -> String {
    let filler = filler(SUMMARY_TOKENS as f64, bytes_per_token);
    let mut summary = String::new();
    for section in SummarySection::ALL {
        summary += &format!("## {}\n", section.heading());
        if section == SummarySection::Progress {
            for start in (0..filler.len()).step_by(LINE_BYTES) {
                summary += &format!("- {}\n", head(&filler[start..], LINE_BYTES - 3));
            }
        } else {
            summary += "- none\n";
        }
    }
    summary
}

fn filler(tokens: f64, bytes_per_token: f64) -> String {
    "x".repeat((tokens * bytes_per_token) as usize)
}
