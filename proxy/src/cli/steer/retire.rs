//! `longhaul retire`: finds the rule or the line that the user means.

use anyhow::ensure;
use longhaul_strategies::steering::DirectionKind;
use longhaul_strategies::summary::SummarySection;
use longhaul_strategies::words::opening;

use super::Subject;
use super::directions::require_a_person;
use super::preview::Preview;
use longhaul_reports::memory::{Memory, Speaker};

/// A rule may be in a message, a chapter and the constraints. More matches than that are hardly one statement.
const MOST_MATCHES: usize = 4;
const LISTED_MATCHES: usize = 10;

impl Subject {
    pub(super) fn retire(&self, words: &str) -> anyhow::Result<()> {
        require_a_person()?;
        let wanted = normal(words);
        let is_meant = |text: &str| normal(text).contains(&wanted);
        let steering = self.steering()?;
        let notes: Vec<_> = steering
            .in_force()
            .filter(|it| it.kind == DirectionKind::Note && is_meant(&it.text))
            .collect();
        let lines = self.preview(|preview| self.lines(preview, is_meant))?;
        let all: Vec<&String> = notes
            .iter()
            .map(|note| &note.text)
            .chain(lines.iter().map(|(_, text)| text))
            .collect();
        ensure!(
            !all.is_empty(),
            "no line of the agent's memory has those words; `longhaul memory {}` prints it",
            self.id()
        );
        let listed = all
            .iter()
            .take(LISTED_MATCHES)
            .map(|text| format!("\n  {}", opening(text, 150)));
        ensure!(
            all.len() <= MOST_MATCHES,
            "{} lines have those words, so give more of the one that you mean:{}",
            all.len(),
            listed.collect::<String>()
        );
        self.steer(|steering, now| {
            notes
                .iter()
                .for_each(|note| steering.withdraw(note.number, now));
            lines
                .iter()
                .for_each(|(kind, text)| steering.add(*kind, text, now));
        })
    }

    /// The sentences that were said, the user's before anyone's, and the lines of summaries.
    fn lines(
        &self,
        preview: &Preview,
        is_meant: impl Fn(&str) -> bool,
    ) -> anyhow::Result<Vec<(DirectionKind, String)>> {
        let memory = Memory::of(&self.tenant, preview.call, preview.call_view)?;
        let said_by = |speaker| -> Vec<&str> {
            let passages = memory
                .passages
                .iter()
                .filter(|passage| passage.speaker == speaker);
            let reply = memory
                .reply
                .iter()
                .filter(|_| speaker == Speaker::Assistant);
            let texts = passages.map(|passage| &passage.text).chain(reply);
            texts
                .flat_map(|text| text.lines())
                .filter(|line| is_meant(line))
                .flat_map(|line| narrowed(line, &is_meant))
                .collect()
        };
        let speakers = [Speaker::User, Speaker::Harness, Speaker::Assistant];
        let said = speakers
            .into_iter()
            .map(said_by)
            .find(|said| !said.is_empty())
            .unwrap_or_default();
        let summarised = preview
            .call_view
            .rebuilt
            .view
            .summary_lines()
            .filter(|line| is_meant(line.text))
            .map(|line| {
                // A rule was given somewhere, though in other words, so the model must hear of its end.
                let needs_telling = line.section == SummarySection::Constraints && said.is_empty();
                (
                    if needs_telling {
                        DirectionKind::Retired
                    } else {
                        DirectionKind::Struck
                    },
                    line.text,
                )
            });
        let mut lines: Vec<(DirectionKind, String)> = Vec::new();
        for (kind, text) in said
            .iter()
            .map(|text| (DirectionKind::Retired, *text))
            .chain(summarised)
        {
            match lines.iter_mut().find(|(_, known)| known == text) {
                Some((known, _)) if kind == DirectionKind::Retired => *known = kind,
                Some(_) => {}
                None => lines.push((kind, text.to_owned())),
            }
        }
        Ok(lines)
    }
}

/// The sentences of a line that are meant, or all of it if the words span several.
fn narrowed(line: &str, is_meant: impl Fn(&str) -> bool) -> Vec<&str> {
    let ends = line
        .match_indices(['.', '!', '?'])
        .map(|(at, _)| at + 1)
        .filter(|&end| line[end..].starts_with(' '));
    let (mut start, mut sentences) = (0, Vec::new());
    for end in ends.chain([line.len()]) {
        sentences.extend(Some(line[start..end].trim()).filter(|sentence| is_meant(sentence)));
        start = end;
    }
    if sentences.is_empty() {
        vec![line.trim()]
    } else {
        sentences
    }
}

fn normal(text: &str) -> String {
    opening(text, usize::MAX).to_lowercase()
}
