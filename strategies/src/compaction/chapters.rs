//! Each summary adds a chapter. Older chapters shrink to a paragraph, and then neighbours share
//! one.

use std::ops::Range;

use crate::checkpoint::{Chapter, Checkpoint};
use crate::days::StepDates;
use crate::draft::Draft;
use crate::sections::{SummarySection, SummarySections};

/// A paragraph holds what matters most of a chapter, so paragraphs tell more than whole chapters in the same room.
const PARAGRAPHS_SHARE: f64 = 0.75;
/// Their room is cut into this many, unless they would then be too short.
const MOST_PARAGRAPHS: usize = 20;
const LEAST_PARAGRAPH_BYTES: usize = 700;

/// The chapters, and the description of where the work stands. A new summary adds a chapter and
/// replaces the description.
pub(super) fn chapters_and_present(
    draft: &Draft,
    days: &StepDates,
) -> (Vec<Chapter>, Option<SummarySections>) {
    let earlier = draft.view.checkpoint.as_deref();
    let mut chapters = earlier
        .map(|earlier| earlier.chapters.clone())
        .unwrap_or_default();
    let from = earlier.map_or(0, Checkpoint::summarised);
    let Some(summary) = draft.summary().filter(|summary| summary.seal.steps > from) else {
        return (
            chapters,
            earlier.and_then(|earlier| earlier.sections.clone()),
        );
    };
    let (told, present) = summary
        .sections
        .clone()
        .filled()
        .0
        .into_iter()
        .partition(|(section, _)| SummarySection::is_of_chapter(*section));
    // A checkpoint of the first format has no chapters, and its summary's lines were carried into this one.
    let steps = if chapters.is_empty() { 0 } else { from }..summary.seal.steps + 1;
    let title = title(draft, &steps, days);
    chapters.push(Chapter {
        title,
        sections: SummarySections(told),
        stretches: 0,
        last_title: None,
    });
    (chapters, Some(SummarySections(present)))
}

/// "Steps 12 to 40, 2026-03-01".
pub(super) fn title(draft: &Draft, steps: &Range<usize>, days: &StepDates) -> String {
    let first = draft.view.first_number();
    format!(
        "Steps {} to {}{}",
        first + steps.start,
        first + steps.end - 1,
        days.suffix_for(steps)
    )
}

pub(super) fn total_bytes(chapters: &[Chapter]) -> usize {
    chapters
        .iter()
        .map(|chapter| chapter.title.len() + chapter.sections.bytes())
        .sum()
}

/// Shrinks the chapters to `most_bytes`, except that the newest stays whole.
pub(super) fn condense(chapters: &mut Vec<Chapter>, most_bytes: usize) {
    let room = (most_bytes as f64 * PARAGRAPHS_SHARE) as usize;
    let paragraph_bytes = (room / MOST_PARAGRAPHS).max(LEAST_PARAGRAPH_BYTES);
    while total_bytes(chapters) > most_bytes {
        let paragraphs = chapters
            .iter()
            .take_while(|chapter| chapter.stretches > 0)
            .count();
        let has_older_whole = paragraphs + 1 < chapters.len();
        let may_grow = total_bytes(&chapters[..paragraphs]) < room || paragraphs < 2;
        if has_older_whole && may_grow {
            chapters[paragraphs] = paragraph(&chapters[paragraphs..=paragraphs], paragraph_bytes);
        } else if let Some(first) = closest_pair(&chapters[..paragraphs]) {
            let merged = paragraph(&chapters[first..first + 2], paragraph_bytes);
            chapters.splice(first..first + 2, [merged]);
        } else {
            return;
        }
    }
}

/// The oldest of the neighbours that together stand for the fewest stretches.
fn closest_pair(paragraphs: &[Chapter]) -> Option<usize> {
    let pairs = paragraphs.windows(2).enumerate();
    pairs
        .min_by_key(|(_, pair)| pair[0].stretches + pair[1].stretches)
        .map(|(first, _)| first)
}

/// Takes lines from each chapter and section in turn, since a summary puts first what matters most.
fn paragraph(chapters: &[Chapter], most_bytes: usize) -> Chapter {
    let mut lines = Vec::new();
    for section in SummarySection::OF_CHAPTER {
        for chapter in chapters {
            let ranked = chapter.sections.statements(section).enumerate();
            lines.extend(ranked.map(|(rank, line)| (rank, section, line.to_owned())));
        }
    }
    lines.sort_by_key(|(rank, ..)| *rank);
    let mut sections = SummarySections::default();
    for (_, section, line) in lines {
        if sections.bytes() + line.len() < most_bytes && !sections.lines(section).contains(&line) {
            sections.0.entry(section).or_default().push(line);
        }
    }
    let last = chapters[1..]
        .last()
        .map(|last| last.last_title.as_ref().unwrap_or(&last.title));
    Chapter {
        title: chapters[0].title.clone(),
        sections,
        stretches: chapters
            .iter()
            .map(|chapter| chapter.stretches.max(1))
            .sum(),
        last_title: last.cloned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chapter(number: usize, lines: Vec<String>) -> Chapter {
        Chapter {
            title: format!("Stretch {number}"),
            sections: SummarySections([(SummarySection::Progress, lines)].into()),
            stretches: 0,
            last_title: None,
        }
    }

    /// What is left of `count` chapters that came one by one, each with this many findings of about 50 bytes.
    fn condensed(count: usize, findings: usize, most_bytes: usize) -> Vec<Chapter> {
        let mut chapters = Vec::new();
        for number in 0..count {
            let lines = (0..findings).map(|line| {
                format!("- Finding {line} of stretch {number}, with some words on it.")
            });
            chapters.push(chapter(number, lines.collect()));
            condense(&mut chapters, most_bytes);
            assert!(total_bytes(&chapters) <= most_bytes);
        }
        chapters
    }

    #[test]
    fn any_number_of_chapters_fit_and_still_reach_back_to_the_first() {
        let chapters = condensed(300, 20, 10_000);
        let stretches = chapters.iter().map(|chapter| chapter.stretches.max(1));
        assert_eq!(stretches.sum::<u32>(), 300);
        let first = chapters[0].to_string();
        assert!(
            first.starts_with("# Stretch 0, through: Stretch "),
            "{first}"
        );
        assert!(first.contains("Finding 0 of stretch 0,"));
        let whole = chapters.iter().filter(|chapter| chapter.stretches == 0);
        assert_eq!(whole.count(), 3);
    }

    #[test]
    fn more_room_makes_the_paragraphs_longer_and_not_only_more() {
        let chapters = condensed(20, 60, 40_000);
        assert_eq!(chapters.len(), 20);
        assert_eq!(
            chapters[0].sections.lines(SummarySection::Progress).len(),
            30
        );
    }

    #[test]
    fn a_paragraph_has_no_line_that_leads_into_a_missing_list() {
        let lines = [
            "- Commits, oldest first:",
            "  - `a1` rounds once.",
            "- (left out: 4 more, for lack of room)",
        ];
        let whole = chapter(0, lines.map(String::from).into());
        assert_eq!(
            paragraph(&[whole], 700)
                .sections
                .lines(SummarySection::Progress),
            ["- `a1` rounds once."]
        );
    }
}
