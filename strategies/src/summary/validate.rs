//! Accepts, mends or rejects what the model wrote.

use std::cmp::Reverse;
use std::collections::HashSet;

use longhaul_providers::{Reply, Stop};

use super::claims::{claims, is_none, proposes, stems, unlisted};
use super::sections::without_reasoning;
use super::source::Support;
use super::{Section, Sections, Source};
use crate::Limits;
use crate::words::opening;

/// Opens the mark at the end of a line that is kept in doubt.
const DOUBT: &str = " (unverified: ";
const LEFT_OUT: &str = "- (left out: ";
const REFUSAL_OPENINGS: [&str; 6] = ["i can't", "i cannot", "i'm sorry", "i am sorry", "i won't", "i'm unable"];

/// Each reads as the end of "it was refused, because".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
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
pub struct Rules<'a> {
    /// The weight of what the summary would replace.
    pub source_bytes: usize,
    /// The bound on one chapter and the statement of the present.
    pub most_bytes: usize,
    /// The summary that this one builds on.
    pub earlier: Option<&'a Sections>,
}

impl<'a> Rules<'a> {
    pub fn new(source_bytes: usize, limits: Option<Limits>, earlier: Option<&'a Sections>) -> Rules<'a> {
        Rules {
            source_bytes,
            most_bytes: limits.map_or(usize::MAX, |limits| limits.limit as usize / 4).clamp(1500, 12_000),
            earlier,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Checked {
    pub sections: Sections,
    /// What was struck out, marked or carried over. Empty if the summary stands as written.
    pub mends: Vec<String>,
}

pub fn validate(reply: &Reply, source: &Source, rules: &Rules) -> Result<Checked, Rejection> {
    let mut checked = Checked { sections: well_formed(reply, rules)?, mends: Vec::new() };
    checked.strike_inventions(source)?;
    if let Some(earlier) = rules.earlier {
        checked.carry_over(earlier);
    }
    checked.sections.0.values_mut().for_each(|lines| lines.retain(|line| !is_closed(line)));
    checked.trim(rules.most_bytes);
    if let Some(earlier) = rules.earlier {
        checked.continue_chapter(earlier);
    }
    Ok(checked)
}

fn well_formed(reply: &Reply, rules: &Rules) -> Result<Sections, Rejection> {
    let text = without_reasoning(&reply.text);
    let sections = Sections::parse(text);
    let start = opening(text, 40).to_lowercase().replace('’', "'");
    let missing = Section::ALL.into_iter().find(|section| !sections.0.contains_key(section));
    match (reply.stop, missing) {
        (Some(Stop::ToolCall | Stop::LengthInToolCall), _) => Err(Rejection::ToolCall),
        (Some(Stop::Refusal), _) => Err(Rejection::Refusal),
        (stop, _) if stop != Some(Stop::EndTurn) => Err(Rejection::CutOff),
        (_, Some(_)) if REFUSAL_OPENINGS.iter().any(|refusal| start.starts_with(refusal)) => Err(Rejection::Refusal),
        (_, Some(section)) if !start.is_empty() => Err(Rejection::MissingSection(section.heading())),
        _ if sections.bytes() == 0 => Err(Rejection::Blank),
        _ if text.len() >= rules.source_bytes => Err(Rejection::NotSmaller),
        _ => Ok(sections),
    }
}

impl Checked {
    /// Strikes what is clearly invented, and marks what is only in doubt.
    fn strike_inventions(&mut self, source: &Source) -> Result<(), Rejection> {
        let checkable = self.sections.0.values().flatten().filter(|line| !claims(line).is_empty()).count();
        let mut inventions = Vec::new();
        for (&section, lines) in &mut self.sections.0 {
            lines.retain_mut(|line| {
                line.truncate(line.find(DOUBT).unwrap_or(line.len()));
                if section == Section::NextSteps && proposes(line) {
                    return true;
                }
                let claim = source.flaw(line).map(|(support, token)| (support, format!("`{token}`")));
                inventions
                    .extend(claim.clone().filter(|(support, _)| *support == Support::Lacking).map(|(_, token)| token));
                let is_rule = section == Section::Constraints && !is_closed(line);
                let rule = is_rule.then(|| (source.support_for_rule(line), "that the user gave this rule".to_owned()));
                let Some((support, what)) =
                    claim.into_iter().chain(rule).min().filter(|(support, _)| *support != Support::Found)
                else {
                    return true;
                };
                // What is yet to be done may name what does not exist yet, and must not be lost.
                let looks_ahead = matches!(section, Section::Goal | Section::OpenProblems | Section::NextSteps);
                let is_struck = support == Support::Lacking && !looks_ahead;
                let verb = if is_struck { "struck out" } else { "marked" };
                let mend = format!("{verb} \"{}\": the history does not show {what}", opening(line, 120));
                self.mends.extend((!self.mends.contains(&mend)).then_some(mend));
                *line = format!("{line}{DOUBT}{what})");
                !is_struck
            });
        }
        let is_mostly_invented = inventions.len() >= 4 && inventions.len() * 2 > checkable;
        if is_mostly_invented { Err(Rejection::Invented(inventions[..3].join(", "))) } else { Ok(()) }
    }

    /// Keeps each earlier constraint and open problem that the new summary neither repeats nor closes.
    fn carry_over(&mut self, earlier: &Sections) {
        for section in [Section::Constraints, Section::OpenProblems] {
            let lasting = earlier.lines(section).iter().filter(|line| !is_closed(line) && !line.starts_with(LEFT_OUT));
            let lasting: Vec<&String> = lasting.filter(|line| !stems(line).is_empty()).collect();
            let closed = self.sections.0.values().flatten().filter(|line| is_closed(line));
            let written = self.sections.lines(section).iter().chain(closed);
            let repeated: HashSet<&String> = written.flat_map(|line| repeated_by(line, &lasting)).collect();
            for line in lasting.iter().filter(|line| !repeated.contains(**line)) {
                let lines = self.sections.0.entry(section).or_default();
                lines.retain(|line| !is_none(line));
                lines.push((*line).clone());
                self.mends.push(format!("carried over \"{}\"", opening(line, 120)));
            }
        }
    }

    /// Where one stretch is summarised in several requests, each adds to the chapter.
    fn continue_chapter(&mut self, earlier: &Sections) {
        for (section, old) in earlier.0.iter().filter(|(section, _)| section.is_of_chapter()) {
            let lines = self.sections.0.entry(*section).or_default();
            lines.retain(|line| !(old.contains(line) || is_none(line) && !old.is_empty()));
            lines.splice(..0, old.iter().filter(|line| !is_closed(line)).cloned());
        }
    }

    /// Drops the oldest lines of the sections that matter least, until the summary is within its bound, and says so in it.
    fn trim(&mut self, most_bytes: usize) {
        for section in [
            Section::Progress,
            Section::Decisions,
            Section::NextSteps,
            Section::Goal,
            Section::Constraints,
            Section::OpenProblems,
        ] {
            let mut dropped = 0;
            while self.sections.bytes() > most_bytes && self.sections.lines(section).len() > 1 {
                self.sections.0.entry(section).or_default().remove(0);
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
                    .insert(0, format!("{LEFT_OUT}{dropped} more, for lack of room)"));
            }
        }
    }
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
        .is_some_and(|rest| rest.trim_start_matches(['*', ' ']).starts_with([':', '(', '-', '—']))
}
