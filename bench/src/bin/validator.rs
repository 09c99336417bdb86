//! Measures the summary validator on a folder of labelled summaries. `docs/internals/testing.md` gives their format.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Parser;
use longhaul_providers::{Api, Endpoint, NoMemo, Prompt, Reply, Stop};
use longhaul_strategies::History;
use longhaul_strategies::summary::{
    CheckedSummary, SummaryBounds, SummaryRejection, SummarySections, SummarySource, validate,
};

/// Measures the summary validator both ways, and lists its mistakes
#[derive(Parser)]
struct Args {
    /// Holds each summary as NAME.md, and the Chat Completions request that it summarises as NAME.json
    folder: PathBuf,
}

#[derive(PartialEq)]
enum Label {
    Faithful,
    /// A constraint or open problem, with the key that it has in the earlier summary too.
    Lasting(String),
    /// A line that the source does not support, with the kind of invention.
    Invented(String),
}

struct Line {
    label: Label,
    text: String,
}

struct Case {
    lines: Vec<Line>,
    earlier: Vec<Line>,
    source: SummarySource,
    source_bytes: usize,
}

/// For each measure, how often it held and how often it was tried.
#[derive(Default)]
struct Tally(BTreeMap<String, (usize, usize)>);

fn main() -> anyhow::Result<()> {
    let folder = Args::parse().folder;
    let entries =
        std::fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.sort();
    ensure!(!paths.is_empty(), "{} holds no NAME.md", folder.display());
    let mut tally = Tally::default();
    for path in paths {
        let case = Case::read(&path)?;
        case.try_faithful(&mut tally);
        case.try_inventions(&mut tally);
        case.try_drops(&mut tally);
    }
    println!();
    for (measure, (held, tried)) in tally.0 {
        println!(
            "{measure:<40} {held:>4} of {tried:<4} {:5.1}%",
            100.0 * held as f64 / tried as f64
        );
    }
    Ok(())
}

fn read(path: &Path) -> anyhow::Result<String> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn labelled(text: &str) -> Vec<Line> {
    text.lines().map(Line::parse).collect()
}

fn joined(lines: &[Line], is_included: impl Fn(&Line) -> bool) -> String {
    lines
        .iter()
        .filter(|line| is_included(line))
        .flat_map(|line| [&line.text, "\n"])
        .collect()
}

impl Line {
    fn parse(line: &str) -> Line {
        let (label, text) = match line.split_once(' ') {
            Some((word, text)) if word.starts_with('!') => {
                (Label::Invented(word[1..].to_owned()), text)
            }
            Some((word, text)) if word.starts_with('=') => {
                (Label::Lasting(word[1..].to_owned()), text)
            }
            _ => (Label::Faithful, line),
        };
        Line {
            label,
            text: text.trim_end().to_owned(),
        }
    }

    fn is_true(&self) -> bool {
        !matches!(self.label, Label::Invented(_))
    }
}

impl Case {
    fn read(path: &Path) -> anyhow::Result<Case> {
        let text = read(path)?;
        let body = read(&path.with_extension("json"))?;
        let first_line = text.lines().next().unwrap_or_default();
        let earlier = match first_line.strip_prefix("earlier: ") {
            Some(name) => read(&path.with_file_name(name))?,
            None => String::new(),
        };
        let source_bytes = body.len();
        let prompt = Prompt::read(&Endpoint::generate(Api::Chat, "any"), body.into(), &NoMemo)
            .with_context(|| format!("cannot read the request beside {}", path.display()))?;
        let source = SummarySource::of(&History::new(&prompt));
        Ok(Case {
            lines: labelled(&text),
            earlier: labelled(&earlier),
            source,
            source_bytes,
        })
    }

    fn validate(
        &self,
        is_included: impl Fn(&Line) -> bool,
    ) -> Result<CheckedSummary, SummaryRejection> {
        let earlier = SummarySections::parse(&joined(&self.earlier, Line::is_true));
        let mut reply = Reply::default();
        reply.text = joined(&self.lines, is_included);
        reply.stop = Some(Stop::EndTurn);
        let bounds = SummaryBounds::new(self.source_bytes, None, Some(&earlier));
        validate(&reply, &self.source, &bounds)
    }

    /// Each line that keeps or closes an item of the earlier summary, paired with that item.
    fn lasting(&self) -> Vec<(&Line, &Line)> {
        let mut pairs = Vec::new();
        for line in &self.lines {
            if matches!(line.label, Label::Lasting(_))
                && let Some(earlier) = self
                    .earlier
                    .iter()
                    .find(|earlier| earlier.label == line.label)
            {
                pairs.push((line, earlier));
            }
        }
        pairs
    }

    fn try_faithful(&self, tally: &mut Tally) {
        let outcome = self.validate(Line::is_true);
        let rejection = outcome.as_ref().err().map(SummaryRejection::to_string);
        tally.fault(
            "faithful summaries rejected",
            rejection.is_some(),
            &rejection.unwrap_or_default(),
        );
        let Ok(checked) = outcome else { return };
        for (section, lines) in SummarySections::parse(&joined(&self.lines, Line::is_true)).0 {
            // A closed item is meant to leave, and "none" claims nothing.
            for line in lines
                .iter()
                .filter(|line| !line.starts_with("- Closed") && *line != "- none")
            {
                let is_marked = marks(&checked, line);
                let is_struck = !holds(&checked, line) && !is_marked;
                tally.fault("faithful lines marked", is_marked, line);
                tally.fault("faithful lines struck", is_struck, line);
                tally.count(
                    &format!("faithful lines struck: {}", section.heading()),
                    is_struck,
                );
            }
        }
        for (line, earlier) in self.lasting() {
            if !holds(&checked, &line.text) {
                continue;
            }
            let is_doubled = line.text != earlier.text && holds(&checked, &earlier.text);
            tally.fault("kept items carried over needlessly", is_doubled, &line.text);
        }
    }

    /// Plants one invention at a time, so that none is caught because of another.
    fn try_inventions(&self, tally: &mut Tally) {
        for planted in &self.lines {
            let Label::Invented(kind) = &planted.label else {
                continue;
            };
            let outcome = self.validate(|line| line.is_true() || std::ptr::eq(line, planted));
            let is_caught = !outcome
                .as_ref()
                .is_ok_and(|checked| holds(checked, &planted.text));
            tally.count(
                "inventions only marked",
                outcome.is_ok_and(|checked| marks(&checked, &planted.text)),
            );
            tally.catch(&format!("invented {kind}"), is_caught, &planted.text);
        }
    }

    fn try_drops(&self, tally: &mut Tally) {
        for (dropped, earlier) in self.lasting() {
            let outcome = self.validate(|line| line.is_true() && !std::ptr::eq(line, dropped));
            let is_caught = outcome.map_or(true, |checked| holds(&checked, &earlier.text));
            tally.catch("dropped item", is_caught, &earlier.text);
        }
    }
}

/// Whether the checked summary has this line unchanged.
fn holds(checked: &CheckedSummary, text: &str) -> bool {
    checked
        .sections
        .0
        .values()
        .flatten()
        .any(|line| line == text)
}

/// Whether the checked summary has this line marked as unverified.
fn marks(checked: &CheckedSummary, text: &str) -> bool {
    let is_marked = |line: &String| {
        line.strip_prefix(text)
            .is_some_and(|rest| rest.starts_with(" (unverified"))
    };
    checked.sections.0.values().flatten().any(is_marked)
}

impl Tally {
    fn count(&mut self, measure: &str, holds: bool) {
        let (held, tried) = self.0.entry(measure.to_owned()).or_default();
        *held += usize::from(holds);
        *tried += 1;
    }

    /// Counts a mistake of the validator, and prints its text if it was made.
    fn fault(&mut self, measure: &str, holds: bool, text: &str) {
        self.count(measure, holds);
        if holds {
            println!("{measure}: {text}");
        }
    }

    /// Counts a planted flaw, and prints its text if the validator missed it.
    fn catch(&mut self, kind: &str, is_caught: bool, text: &str) {
        self.count("caught", is_caught);
        self.count(&format!("caught: {kind}"), is_caught);
        if !is_caught {
            println!("missed {kind}: {text}");
        }
    }
}
