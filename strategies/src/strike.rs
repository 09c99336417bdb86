//! Takes the lines that the user has retired out of a view's summaries.

use std::collections::HashSet;
use std::sync::Arc;

use crate::draft::Draft;
use crate::frames::as_data;
use crate::sections::SummarySections;
use crate::steering::{Steering, letters};
use crate::words::quotations;

/// Returns whether there was anything to strike.
pub(crate) fn strike(draft: &mut Draft, steering: &Steering) -> bool {
    let unwanted = steering.unwanted_statements();
    if unwanted.is_empty() {
        return false;
    }
    let lines = draft
        .view
        .summary_lines()
        .filter(|line| states_any(line.text, &unwanted));
    let struck: HashSet<String> = lines
        .flat_map(|line| [line.text.to_owned(), as_data(line.text)])
        .collect();
    if struck.is_empty() {
        return false;
    }
    let from_sections =
        |sections: &mut SummarySections| sections.retain_lines(|line| !struck.contains(line));
    let from_text = |text: &mut String| {
        *text = text
            .split_inclusive('\n')
            .filter(|line| !struck.contains(line.trim_end_matches('\n')))
            .collect()
    };
    let view = draft.view.to_mut();
    if let Some(checkpoint) = view.checkpoint.as_mut().map(Arc::make_mut) {
        let chapters = checkpoint
            .chapters
            .iter_mut()
            .map(|chapter| &mut chapter.sections);
        for sections in chapters.chain(&mut checkpoint.sections) {
            from_sections(sections);
        }
        from_text(&mut checkpoint.text);
        // The provider's own summary cannot be changed.
        checkpoint.native = None;
    }
    if let Some(past) = view.past.as_mut().map(Arc::make_mut) {
        for chapter in &mut past.chapters {
            from_sections(&mut chapter.sections);
        }
        from_sections(&mut past.present);
        from_text(&mut past.closing);
    }
    true
}

/// Whether a line is one of the statements, or has one in quotation marks. A line that merely
/// contains the words may well deny or correct them.
fn states_any(line: &str, statements: &HashSet<String>) -> bool {
    let quotes = quotations(line);
    quotes
        .chain([line])
        .any(|text| statements.contains(&letters(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_struck_for_the_statement_and_not_for_its_correction() {
        let retired = HashSet::from([letters("Use tabs.")]);
        let lines = [
            "- use tabs",
            "- The user said “Use tabs”",
            "- \"Never use tabs\"",
            "- Do not use tabs.",
        ];
        assert_eq!(
            lines.map(|line| states_any(line, &retired)),
            [true, true, false, false]
        );
    }
}
