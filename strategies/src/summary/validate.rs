//! Accepts, mends or rejects what the model wrote.

use std::cmp::Reverse;
use std::collections::HashSet;

use longhaul_providers::{Reply, Stop};

use super::claims::{claims, proposes, stems};
use super::source::{SummarySource, Support};
use crate::ViewLimits;
use crate::sections::{
    LEFT_OUT, SummarySection, SummarySections, is_none, unlisted, without_reasoning,
};
use crate::words::opening;

/// Opens the mark at the end of a line that is kept in doubt.
const DOUBT: &str = " (unverified: ";
const OLDER_LEFT_OUT: &str = "older ones, for lack of room; the history files have them)";
/// Few old problems are ever closed once the work has moved on, so they get a third of the room that rules get.
const RULE_BYTES_PER_PROBLEM_BYTE: usize = 3;
const REFUSAL_OPENINGS: [&str; 6] = [
    "i can't",
    "i cannot",
    "i'm sorry",
    "i am sorry",
    "i won't",
    "i'm unable",
];

/// Each reads as the end of "it was refused, because".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SummaryRejection {
    #[error("it was cut off before its end")]
    CutOff,
    #[error("it was blank")]
    Blank,
    #[error("it was a refusal")]
    Refusal,
    #[error("it called a tool")]
    ToolCall,
    #[error("it lacked the section \"{0}\"")]
    MissingSection(&'static str),
    #[error("it was no smaller than what it summarises")]
    NotSmaller,
    #[error("most of its claims name things that the conversation lacks, such as {0}")]
    Invented(String),
}

#[derive(Clone, Copy, Debug)]
pub struct SummaryBounds<'a> {
    /// The weight of what the summary would replace.
    pub source_bytes: usize,
    /// The bound on what the model writes, and again on the constraints with those that are carried over.
    pub most_bytes: usize,
    /// The summary that this one builds on.
    pub earlier: Option<&'a SummarySections>,
}

impl<'a> SummaryBounds<'a> {
    pub fn new(
        source_bytes: usize,
        limits: Option<ViewLimits>,
        earlier: Option<&'a SummarySections>,
    ) -> SummaryBounds<'a> {
        SummaryBounds {
            source_bytes,
            most_bytes: limits
                .map_or(usize::MAX, |limits| limits.limit as usize / 4)
                .clamp(1500, 12_000),
            earlier,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct CheckedSummary {
    pub sections: SummarySections,
    /// What was struck out, marked or carried over. Empty if the summary stands as written.
    pub mends: Vec<String>,
}

pub fn validate(
    reply: &Reply,
    source: &SummarySource,
    rules: &SummaryBounds,
) -> Result<CheckedSummary, SummaryRejection> {
    let mut checked = CheckedSummary {
        sections: well_formed(reply, rules)?,
        mends: Vec::new(),
    };
    checked.strike_inventions(source)?;
    let written = checked.sections.clone();
    checked.sections.retain_lines(|line| !is_closed(line));
    checked.trim(rules.most_bytes);
    if let Some(earlier) = rules.earlier {
        let problem_bytes = rules.most_bytes / RULE_BYTES_PER_PROBLEM_BYTE;
        for (section, room) in [
            (SummarySection::Constraints, rules.most_bytes),
            (SummarySection::OpenProblems, problem_bytes),
        ] {
            checked.carry_over(section, &unmentioned(section, earlier, &written), room);
        }
        checked.continue_chapter(earlier);
    }
    Ok(checked)
}

fn well_formed(reply: &Reply, rules: &SummaryBounds) -> Result<SummarySections, SummaryRejection> {
    let text = without_reasoning(&reply.text);
    let sections = SummarySections::parse(text);
    let start = opening(text, 40).to_lowercase().replace('’', "'");
    let missing = SummarySection::ALL
        .into_iter()
        .find(|section| !sections.0.contains_key(section));
    match (reply.stop, missing) {
        (Some(Stop::ToolCall | Stop::LengthInToolCall), _) => Err(SummaryRejection::ToolCall),
        (Some(Stop::Refusal), _) => Err(SummaryRejection::Refusal),
        (stop, _) if stop != Some(Stop::EndTurn) => Err(SummaryRejection::CutOff),
        (_, Some(_))
            if REFUSAL_OPENINGS
                .iter()
                .any(|refusal| start.starts_with(refusal)) =>
        {
            Err(SummaryRejection::Refusal)
        }
        (_, Some(section)) if !start.is_empty() => {
            Err(SummaryRejection::MissingSection(section.heading()))
        }
        _ if sections.bytes() == 0 => Err(SummaryRejection::Blank),
        _ if text.len() >= rules.source_bytes => Err(SummaryRejection::NotSmaller),
        _ => Ok(sections),
    }
}

impl CheckedSummary {
    /// Strikes what is clearly invented, and marks what is only in doubt.
    fn strike_inventions(&mut self, source: &SummarySource) -> Result<(), SummaryRejection> {
        let checkable = self
            .sections
            .0
            .values()
            .flatten()
            .filter(|line| !claims(line).is_empty())
            .count();
        let mut inventions = Vec::new();
        for (&section, lines) in &mut self.sections.0 {
            lines.retain_mut(|line| {
                line.truncate(line.find(DOUBT).unwrap_or(line.len()));
                if section == SummarySection::NextSteps && proposes(line) {
                    return true;
                }
                let claim = source
                    .flaw(line)
                    .map(|(support, token)| (support, format!("`{token}`")));
                if let Some((Support::Lacking, token)) = &claim {
                    inventions.push(token.clone());
                }
                let is_rule = section == SummarySection::Constraints && !is_closed(line);
                let rule = is_rule.then(|| {
                    (
                        source.support_for_rule(line),
                        "that the user gave this rule".to_owned(),
                    )
                });
                let Some((support, what)) = claim
                    .into_iter()
                    .chain(rule)
                    .min()
                    .filter(|(support, _)| *support != Support::Found)
                else {
                    return true;
                };
                // What is yet to be done may name what does not exist yet, and must not be lost.
                let looks_ahead = matches!(
                    section,
                    SummarySection::Goal | SummarySection::OpenProblems | SummarySection::NextSteps
                );
                let is_struck = support == Support::Lacking && !looks_ahead;
                let verb = if is_struck { "struck out" } else { "marked" };
                let mend = format!(
                    "{verb} \"{}\": the history does not show {what}",
                    opening(line, 120)
                );
                if !self.mends.contains(&mend) {
                    self.mends.push(mend);
                }
                *line = format!("{line}{DOUBT}{what})");
                !is_struck
            });
        }
        let is_mostly_invented = inventions.len() >= 4 && inventions.len() * 2 > checkable;
        if is_mostly_invented {
            Err(SummaryRejection::Invented(inventions[..3].join(", ")))
        } else {
            Ok(())
        }
    }

    /// Adds earlier lines to a section, newest first, while it stays within `room`. They displace nothing new.
    fn carry_over(&mut self, section: SummarySection, earlier: &[&String], room: usize) {
        let lines = self.sections.0.entry(section).or_default();
        let mut bytes: usize = lines.iter().map(String::len).sum();
        for &line in earlier {
            lines.retain(|line| !is_none(line));
            bytes += line.len();
            if bytes > room || line.starts_with(LEFT_OUT) {
                lines.push(format!("{LEFT_OUT}{OLDER_LEFT_OUT}"));
                return;
            }
            lines.push(line.clone());
            self.mends
                .push(format!("carried over \"{}\"", opening(line, 120)));
        }
    }

    /// Where one stretch is summarised in several requests, each adds to the chapter.
    fn continue_chapter(&mut self, earlier: &SummarySections) {
        for (section, old) in earlier
            .0
            .iter()
            .filter(|(section, _)| section.is_of_chapter())
        {
            let lines = self.sections.0.entry(*section).or_default();
            lines.retain(|line| !(old.contains(line) || is_none(line) && !old.is_empty()));
            lines.splice(..0, old.iter().filter(|line| !is_closed(line)).cloned());
        }
    }

    /// Drops the last lines of the sections that matter least, until the summary is within its bound, and says so in it.
    /// The model is asked to put first what matters most.
    fn trim(&mut self, most_bytes: usize) {
        for section in [
            SummarySection::Progress,
            SummarySection::Decisions,
            SummarySection::NextSteps,
            SummarySection::Goal,
            SummarySection::OpenProblems,
            SummarySection::Constraints,
        ] {
            let mut dropped = 0;
            while self.sections.bytes() > most_bytes && self.sections.lines(section).len() > 1 {
                self.sections.0.entry(section).or_default().pop();
                dropped += 1;
            }
            if dropped > 0 {
                self.mends.push(format!(
                    "dropped {dropped} lines of {} to stay within {most_bytes} bytes",
                    section.heading()
                ));
                self.sections
                    .0
                    .entry(section)
                    .or_default()
                    .push(format!("{LEFT_OUT}{dropped} more, for lack of room)"));
            }
        }
    }
}

/// The earlier lines of a section that the new summary neither repeats nor closes. A mark that some were left out
/// stays if it is the last.
fn unmentioned<'a>(
    section: SummarySection,
    earlier: &'a SummarySections,
    written: &SummarySections,
) -> Vec<&'a String> {
    let earlier = earlier.lines(section);
    let is_mark = |line: &&String| line.starts_with(LEFT_OUT);
    let mut lasting: Vec<&String> = earlier
        .iter()
        .filter(|line| !is_closed(line) && !is_mark(line) && !stems(line).is_empty())
        .collect();
    let closed = written.0.values().flatten().filter(|line| is_closed(line));
    let mentions = written.lines(section).iter().chain(closed);
    let repeated: HashSet<&String> = mentions
        .flat_map(|line| repeated_by(line, &lasting))
        .collect();
    lasting.retain(|line| !repeated.contains(line));
    lasting.extend(earlier.last().filter(is_mark));
    lasting
}

/// The earlier lines that `line` restates. Each of its words counts once, so that it cannot pass for a similar line too.
fn repeated_by<'a>(line: &str, earlier: &[&'a String]) -> Vec<&'a String> {
    let mut words = stems(line);
    let percent = |old: &str, words: &HashSet<String>| {
        let wanted = stems(old);
        wanted.intersection(words).count() * 100 / wanted.len()
    };
    let mut by_likeness = earlier.to_vec();
    by_likeness.sort_by_cached_key(|old| Reverse((*old == line, percent(old, &words))));
    by_likeness.retain(|old| {
        let is_repeated = *old == line || percent(old, &words) > 50;
        if is_repeated {
            words = &words - &stems(old);
        }
        is_repeated
    });
    by_likeness
}

fn is_closed(line: &str) -> bool {
    unlisted(line)
        .to_lowercase()
        .strip_prefix("closed")
        .is_some_and(|rest| {
            rest.trim_start_matches(['*', ' '])
                .starts_with([':', '(', '-', '—'])
        })
}
