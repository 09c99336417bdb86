//! The sections of a summary, and how they are read from what a model wrote.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Opens our line in place of those that did not fit.
pub(crate) const LEFT_OUT: &str = "- (left out: ";
const REASONING_TAGS: [&str; 5] = ["think", "thinking", "thought", "reasoning", "seed:think"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SummarySection {
    Goal,
    Constraints,
    Decisions,
    Progress,
    OpenProblems,
    NextSteps,
}

impl SummarySection {
    pub const ALL: [SummarySection; 6] = [
        SummarySection::Goal,
        SummarySection::Constraints,
        SummarySection::Decisions,
        SummarySection::Progress,
        SummarySection::OpenProblems,
        SummarySection::NextSteps,
    ];

    /// These tell of one stretch of the work, and so are kept as a chapter. The other sections say
    /// where the work stands, and each summary replaces them.
    pub(crate) const OF_CHAPTER: [SummarySection; 2] =
        [SummarySection::Decisions, SummarySection::Progress];

    pub fn heading(self) -> &'static str {
        match self {
            SummarySection::Goal => "Goal",
            SummarySection::Constraints => "Constraints",
            SummarySection::Decisions => "Decisions",
            SummarySection::Progress => "Progress",
            SummarySection::OpenProblems => "Open problems",
            SummarySection::NextSteps => "Next steps",
        }
    }

    pub(crate) fn is_of_chapter(self) -> bool {
        SummarySection::OF_CHAPTER.contains(&self)
    }

    /// The section that a line opens, and what follows on that line. Models vary the level, the case, the numbering and
    /// the emphasis of a heading.
    fn of_line(line: &str) -> Option<(SummarySection, &str)> {
        let is_decoration = |c: char| "#*. ".contains(c) || c.is_ascii_digit();
        let is_marked = line.starts_with('#') || line.starts_with("**");
        let (name, rest) = line.split_once(':').unwrap_or((line, ""));
        let name = if is_marked {
            name.trim_matches(is_decoration)
        } else {
            name
        };
        let section = SummarySection::ALL
            .into_iter()
            .find(|section| name.eq_ignore_ascii_case(section.heading()))?;
        Some((section, rest.trim_start_matches(['*', ' '])))
    }
}

/// A summary's lines, by section.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SummarySections(pub BTreeMap<SummarySection, Vec<String>>);

impl SummarySections {
    /// Text before the first heading is dropped, and a heading that we did not ask for stays as a line.
    pub fn parse(text: &str) -> SummarySections {
        let mut sections = SummarySections::default();
        let mut current = None;
        for line in text
            .lines()
            .map(str::trim_end)
            .filter(|line| !matches!(*line, "```" | "---"))
        {
            let heading = SummarySection::of_line(line.trim_start());
            current = heading.map(|(section, _)| section).or(current);
            let line = heading.map_or(line.trim_start_matches('#'), |(_, rest)| rest);
            if let Some(section) = current {
                let lines = sections.0.entry(section).or_default();
                if !line.is_empty() {
                    lines.push(line.to_owned());
                }
            }
        }
        sections
    }

    pub fn lines(&self, section: SummarySection) -> &[String] {
        self.0.get(&section).map_or(&[], Vec::as_slice)
    }

    /// The lines that say something by themselves, unlike one that only leads into a list. None is indented.
    pub(crate) fn statements(&self, section: SummarySection) -> impl Iterator<Item = &str> {
        self.lines(section)
            .iter()
            .map(|line| line.trim_start())
            .filter(|line| !line.ends_with(':') && !line.starts_with(LEFT_OUT) && !is_none(line))
    }

    /// Without the sections that say nothing.
    pub(crate) fn filled(mut self) -> SummarySections {
        self.0
            .retain(|_, lines| !lines.iter().all(|line| is_none(line)));
        self
    }

    pub fn bytes(&self) -> usize {
        self.0.values().flatten().map(|line| line.len() + 1).sum()
    }

    pub(crate) fn retain_lines(&mut self, stays: impl Fn(&str) -> bool) {
        for lines in self.0.values_mut() {
            lines.retain(|line| stays(line));
        }
    }
}

/// Some models put their reasoning between tags, of which a chat template may have written the first. A tag in the
/// middle of a line is only spoken of.
pub(crate) fn without_reasoning(mut text: &str) -> &str {
    let is_goal = |line: &str| {
        matches!(
            SummarySection::of_line(line.trim()),
            Some((SummarySection::Goal, _))
        )
    };
    for tag in REASONING_TAGS {
        let closing = format!("</{tag}>");
        let mut answers = text
            .rmatch_indices(&closing)
            .map(|(at, _)| &text[at + closing.len()..]);
        let is_answer =
            |rest: &&str| rest.starts_with(['\r', '\n', '#', '*']) && rest.lines().any(is_goal);
        match answers.find(is_answer) {
            Some(answer) => text = answer,
            None if text.trim_start().starts_with(&format!("<{tag}>")) => {
                text = text.split_once(&closing).map_or("", |(_, answer)| answer)
            }
            None => {}
        }
    }
    text
}

impl fmt::Display for SummarySections {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (section, lines) in &self.0 {
            writeln!(f, "### {}", section.heading())?;
            lines.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        }
        Ok(())
    }
}

/// A line without its bullet, number or emphasis.
pub(crate) fn unlisted(line: &str) -> &str {
    let line = line.trim_start_matches(['-', '*', '•', ' ']);
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
    rest.strip_prefix(". ")
        .or(rest.strip_prefix(") "))
        .unwrap_or(line)
        .trim_start_matches(['*', ' '])
}

pub(crate) fn is_none(line: &str) -> bool {
    unlisted(line)
        .trim_end_matches('.')
        .eq_ignore_ascii_case("none")
}
