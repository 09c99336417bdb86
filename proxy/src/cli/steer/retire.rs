//! `longhaul retire`: finds the rule or the line that the user means.

use anyhow::ensure;
use longhaul_strategies::steering::DirectionKind;
use longhaul_strategies::summary::SummarySection;
use longhaul_strategies::words::opening;

use super::Target;
use super::notes::require_human;
use super::preview::Preview;
use longhaul_reports::memory::{Memory, Speaker};

/// A rule may be in a message, a chapter and the constraints. More matches than that are hardly one statement.
const MOST_MATCHES: usize = 4;
const LISTED_MATCHES: usize = 10;

impl Target {
    pub(super) fn retire(&self, words: &str) -> anyhow::Result<()> {
        require_human()?;
        let wanted = normalised(words);
        let is_match = |text: &str| normalised(text).contains(&wanted);
        let steering = self.steering()?;
        let notes: Vec<_> = steering
            .in_force()
            .filter(|it| it.kind == DirectionKind::Note && is_match(&it.text))
            .collect();
        let lines = self.preview(|preview| self.matching_lines(preview, is_match))?;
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
            for note in &notes {
                steering.withdraw(note.number, now);
            }
            for (kind, text) in &lines {
                steering.add(*kind, text, now);
            }
        })
    }

    /// The matching sentences of the first speaker who has any, starting with the user, and the matching summary lines.
    fn matching_lines(
        &self,
        preview: &Preview,
        is_match: impl Fn(&str) -> bool,
    ) -> anyhow::Result<Vec<(DirectionKind, String)>> {
        let memory = Memory::of(&self.tenant, preview.call, preview.call_view)?;
        let said_by = |speaker| -> Vec<&str> {
            let passages = memory
                .passages
                .iter()
                .filter(|passage| passage.speaker == speaker);
            let reply = match speaker {
                Speaker::Assistant => memory.reply.as_ref(),
                _ => None,
            };
            let texts = passages.map(|passage| &passage.text).chain(reply);
            texts
                .flat_map(|text| text.lines())
                .filter(|line| is_match(line))
                .flat_map(|line| matching_sentences(line, &is_match))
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
            .filter(|line| is_match(line.text))
            .map(|line| {
                // A rule was given somewhere, though in other words, so the model must hear of its end.
                let needs_telling = line.section == SummarySection::Constraints && said.is_empty();
                let kind = if needs_telling {
                    DirectionKind::Retired
                } else {
                    DirectionKind::Struck
                };
                (kind, line.text)
            });
        let mut lines: Vec<(DirectionKind, String)> = Vec::new();
        let retired = said.iter().map(|text| (DirectionKind::Retired, *text));
        for (kind, text) in retired.chain(summarised) {
            match lines.iter_mut().find(|(_, known)| known == text) {
                Some((known, _)) if kind == DirectionKind::Retired => *known = kind,
                Some(_) => {}
                None => lines.push((kind, text.to_owned())),
            }
        }
        Ok(lines)
    }
}

/// The whole line is returned if the match spans several sentences.
fn matching_sentences(line: &str, is_match: impl Fn(&str) -> bool) -> Vec<&str> {
    let ends = line
        .match_indices(['.', '!', '?'])
        .map(|(at, _)| at + 1)
        .filter(|&end| line[end..].starts_with(' '));
    let mut start = 0;
    let mut sentences = Vec::new();
    for end in ends.chain([line.len()]) {
        let sentence = line[start..end].trim();
        if is_match(sentence) {
            sentences.push(sentence);
        }
        start = end;
    }
    if sentences.is_empty() {
        vec![line.trim()]
    } else {
        sentences
    }
}

fn normalised(text: &str) -> String {
    opening(text, usize::MAX).to_lowercase()
}
