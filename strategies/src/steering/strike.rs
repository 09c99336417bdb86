//! Takes the lines that the user has retired out of a view's summaries.

use std::collections::HashSet;
use std::sync::Arc;

use super::{DirectionKind, Steering};
use crate::View;
use crate::draft::Draft;
use crate::frames::as_data;
use crate::summary::{Section, Sections};

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SummaryLine<'a> {
    pub section: Section,
    pub text: &'a str,
}

impl View {
    /// All that models have written in it.
    pub fn summary_lines(&self) -> impl Iterator<Item = SummaryLine<'_>> {
        let present = self.checkpoint.iter().flat_map(|checkpoint| &checkpoint.sections);
        let present = self.past.iter().map(|past| &past.present).chain(present);
        let chapters = self.checkpoint.iter().flat_map(|checkpoint| &checkpoint.chapters);
        let chapters = self.past.iter().flat_map(|past| &past.chapters).chain(chapters);
        let sections = chapters.map(|chapter| &chapter.sections).chain(present).flat_map(|sections| &sections.0);
        sections.flat_map(|(section, lines)| lines.iter().map(|text| SummaryLine { section: *section, text }))
    }
}

impl Steering {
    /// Whether `text` holds a statement that the user has retired.
    pub(crate) fn retires(&self, text: &str) -> bool {
        unwanted(self).iter().any(|statement| letters(text).contains(statement))
    }
}

impl Draft<'_> {
    /// Returns whether there was anything to strike.
    pub(super) fn strike(&mut self, steering: &Steering) -> bool {
        let unwanted = unwanted(steering);
        if unwanted.is_empty() {
            return false;
        }
        let lines = self.view.summary_lines().filter(|line| states_any(line.text, &unwanted));
        let struck: HashSet<String> = lines.flat_map(|line| [line.text.to_owned(), as_data(line.text)]).collect();
        if struck.is_empty() {
            return false;
        }
        let from_sections = |sections: &mut Sections| {
            sections.0.values_mut().for_each(|lines| lines.retain(|line| !struck.contains(line)))
        };
        let from_text = |text: &mut String| {
            *text = text.split_inclusive('\n').filter(|line| !struck.contains(line.trim_end_matches('\n'))).collect()
        };
        let view = self.view.to_mut();
        if let Some(checkpoint) = view.checkpoint.as_mut().map(Arc::make_mut) {
            let chapters = checkpoint.chapters.iter_mut().map(|chapter| &mut chapter.sections);
            chapters.chain(&mut checkpoint.sections).for_each(from_sections);
            from_text(&mut checkpoint.text);
            // The provider's own summary cannot be changed.
            checkpoint.native = None;
        }
        if let Some(past) = view.past.as_mut().map(Arc::make_mut) {
            past.chapters.iter_mut().for_each(|chapter| from_sections(&mut chapter.sections));
            from_sections(&mut past.present);
            from_text(&mut past.closing);
        }
        true
    }
}

/// A withdrawn note is among them, since a summary may have quoted it.
fn unwanted(steering: &Steering) -> HashSet<String> {
    let is_noted = |text: &str| steering.in_force().any(|it| it.kind == DirectionKind::Note && it.text == text);
    let unwanted = steering.all().iter().filter(|direction| match direction.kind {
        DirectionKind::Retired | DirectionKind::Struck => direction.withdrawn_at.is_none(),
        DirectionKind::Note => !is_noted(&direction.text),
        DirectionKind::Guidance => false,
    });
    unwanted.map(|direction| letters(&direction.text)).filter(|letters| !letters.is_empty()).collect()
}

/// Whole, or in quotes. A line that only holds the words may well deny or correct them.
fn states_any(line: &str, statements: &HashSet<String>) -> bool {
    let quotes = line.split(['"', '“', '”']).skip(1).step_by(2);
    quotes.chain([line]).any(|text| statements.contains(&letters(text)))
}

fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_struck_for_the_statement_and_not_for_its_correction() {
        let retired = HashSet::from([letters("Use tabs.")]);
        let lines = ["- use tabs", "- The user said “Use tabs”", "- \"Never use tabs\"", "- Do not use tabs."];
        assert_eq!(lines.map(|line| states_any(line, &retired)), [true, true, false, false]);
    }
}
