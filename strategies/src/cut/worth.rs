//! How likely the agent is to need an output again.
//!
//! The shape and the ratios were fitted to the calls that quote an earlier output in real transcripts. Use in thought
//! leaves no trace there, so searches, logs and answers are rated above what was counted.

use std::collections::{HashMap, HashSet};

use longhaul_providers::{Action, Fate, Gist, Item, Kind};

use crate::preset::k;
use crate::state::Pace;
use crate::{History, Layout};

/// A read of this size and age is needed this often, for each call.
const USUAL_BYTES: f64 = 3000.0;
const USUAL_AGE: f64 = 75.0;
const USUAL_NEED: f64 = 0.0003;
/// An edit this many steps ago means that the file is still being worked on.
const STILL_EDITING_STEPS: usize = 30;
/// An edit that quotes a read older than this was made from memory.
const FROM_MEMORY_STEPS: usize = 20;
const MOST_READS_SEARCHED: usize = 300;
const PROSE_AND_DATA: [&str; 7] = [".md", ".txt", ".log", ".json", ".jsonl", ".yaml", ".yml"];

/// Whether the newest step edits a file by an old read of it. Some agents do so all the time; others read again first.
pub(crate) fn edits_from_memory(history: &History) -> bool {
    let is_read = |output: &usize| history.call_of(*output).is_some_and(|call| call.gist().action == Action::Read);
    let calls =
        history.items[history.newest().items.clone()].iter().filter(|item| matches!(item.part.kind, Kind::Call(_)));
    calls.map(Item::gist).filter(|call| call.action == Action::Edit).any(|edit| {
        let shared = |read: &Gist| edit.lines.iter().filter(|line| read.lines.binary_search(line).is_ok()).count();
        let reads = (0..history.newest().outputs.start).rev().filter(is_read).take(MOST_READS_SEARCHED);
        let source = reads.map(|output| (shared(history.output(output).gist()), output)).max();
        source.is_some_and(|(lines, output)| {
            lines > 0 && history.steps.len() - history.outputs[output].step > FROM_MEMORY_STEPS
        })
    })
}

/// The chance, for each call to come, that the agent needs each item of the view. Zero for all but calls and outputs.
pub(super) fn needs(history: &History, layout: &Layout, pace: Pace) -> Vec<f64> {
    let from_memory = f64::from(pace.edits_from_memory) + k("rb", 2.0) * f64::from(pace.read_backs);
    let habit = ((from_memory + k("h0", 1.0)) / (f64::from(pace.calls) / 100.0 + k("h1", 0.5))).powf(k("hpow", 0.8));
    let mut needs = vec![0.0; history.items.len()];
    let mut later = Later::default();
    let mut outputs = history.outputs.iter().rev().peekable();
    for (step, items) in history.steps.iter().map(|step| step.items.clone()).enumerate().rev() {
        let age = history.steps.len() - step;
        let by_age = USUAL_NEED * habit * ((USUAL_AGE + 15.0) / (age as f64 + 15.0)).powf(k("agepow", 0.8));
        for index in items.rev() {
            let call = outputs.next_if(|output| output.item == index).and_then(|output| output.call);
            let (item, is_removed) = (history.items[index], layout.fates[index] == Fate::Remove);
            let weight = if is_removed { 0 } else { layout.weight_of(index) };
            let rate = match &item.part.kind {
                _ if weight * 4 < item.part.weight => continue,
                Kind::Call(_) => later.rate_call(item.gist(), age),
                Kind::Output(_) => later.rate_output(item, call.map(|call| history.items[call])),
                Kind::Image { .. } => 0.3,
                _ => continue,
            };
            needs[index] = by_age * rate * (weight as f64 / USUAL_BYTES).powf(k("sizepow", 0.7));
        }
    }
    needs
}

/// What the part of the view after some item holds. Rates are relative to a read of source code.
#[derive(Default)]
struct Later<'a> {
    read_lines: HashSet<u32>,
    quoted_lines: HashSet<u32>,
    /// The age of the newest edit of each file.
    edited: HashMap<&'a str, usize>,
    calls: HashSet<u64>,
}

impl<'a> Later<'a> {
    /// What an edit wrote is the newest copy of those lines.
    fn rate_call(&mut self, call: &'a Gist, age: usize) -> f64 {
        let novelty = self.novelty(call);
        self.quoted_lines.extend(&call.lines);
        if call.action != Action::Edit {
            return 0.0;
        }
        for file in &call.files {
            self.edited.entry(short_name(file)).or_insert(age);
        }
        k("editcall", 0.15) * novelty
    }

    fn rate_output(&mut self, output: Item, call: Option<Item<'a>>) -> f64 {
        let (gist, asked) = (output.gist(), call.map(|call| call.gist()));
        let is_repeated = call.is_some_and(|call| !self.calls.insert(call.part.hash));
        let rate = match asked.map(|asked| (asked.action, asked)) {
            Some((Action::Read, asked)) => self.rate_read(asked),
            Some((Action::Search, _)) => k("search", 0.1),
            // A later run of the same command has the news, whether it passed or failed.
            Some((Action::Run, _)) if is_repeated => k("rerun", 0.005),
            Some((Action::Run | Action::Edit | Action::Plan, _)) => k("run", 0.03),
            Some((Action::Ask, _)) => k("ask", 1.0),
            Some((Action::Other, _)) | None => k("other", 0.3),
        };
        let is_quoted = gist.lines.iter().any(|line| self.quoted_lines.contains(line));
        let novelty = self.novelty(gist);
        if asked.is_some_and(|asked| asked.action == Action::Read) {
            self.read_lines.extend(&gist.lines);
        }
        novelty * if is_quoted { rate.max(k("qmin", 0.3)) * k("quoted", 1.8) } else { rate }
    }

    fn rate_read(&self, call: &Gist) -> f64 {
        let is_being_edited =
            |file: &String| self.edited.get(short_name(file)).is_some_and(|age| *age <= STILL_EDITING_STEPS);
        let is_prose = |file: &String| PROSE_AND_DATA.iter().any(|ending| file.ends_with(ending));
        match call.files.iter().any(is_being_edited) {
            true => k("editing", 1.0),
            false if call.files.iter().any(is_prose) => k("doc", 0.4),
            false => 1.0,
        }
    }

    /// Near 1 if nothing later repeats its lines, and near 0 if it has been superseded.
    fn novelty(&self, gist: &Gist) -> f64 {
        let is_repeated = |line: &&u32| self.read_lines.contains(line) || self.quoted_lines.contains(line);
        let repeated = gist.lines.iter().filter(is_repeated).count() as f64 / gist.lines.len().max(1) as f64;
        (1.05 - repeated).powf(k("suppow", 1.5))
    }
}

/// The last two components, which a relative and an absolute spelling of a path share.
fn short_name(path: &str) -> &str {
    path.rmatch_indices('/').nth(1).map_or(path, |(at, _)| &path[at + 1..])
}
