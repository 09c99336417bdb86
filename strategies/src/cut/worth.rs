//! How likely the agent is to need an output again.
//!
//! The shape and the ratios were fitted to the calls that quote an earlier output in real transcripts. Use in thought
//! leaves no trace there, so answers are rated above what was counted.

use longhaul_providers::{Action, Fate, Gist, Item, Kind};
use rustc_hash::FxHashMap;

use crate::state::Pace;
use crate::{History, Layout};

/// A read of this size and age, of a file that was last touched this many steps ago, is needed this often for each call.
const USUAL_BYTES: f64 = 3000.0;
const USUAL_AGE: f64 = 75.0;
const USUAL_IDLENESS: f64 = 45.0;
const USUAL_NEED: f64 = 0.00028;
/// Need grows with these powers of the agent's habit, an output's size and its novelty. It falls with that of its age,
/// and in proportion to the steps since a call last touched its file.
const HABIT_POWER: f64 = 0.5;
const SIZE_POWER: f64 = 0.6;
const NOVELTY_POWER: f64 = 2.0;
const AGE_POWER: f64 = 0.5;
/// A cut lasts, so need is judged this many steps ahead.
const STEPS_AHEAD: f64 = 15.0;
/// Need by kind, where a read of source code has 1.
const SEARCH: f64 = 0.8;
const OTHER: f64 = 0.6;
const PROSE: f64 = 0.4;
const LOG: f64 = 0.15;
/// An edit's call, much of which is the text that it replaced.
const EDIT: f64 = 0.3;
const QUOTED_FACTOR: f64 = 1.8;
/// A read of one of our files counts as this many edits from memory.
const READ_BACK_WEIGHT: f64 = 2.0;
/// An edit that quotes a read older than this was made from memory.
const FROM_MEMORY_STEPS: usize = 20;
/// About how much of a view holds one distinctive line.
const LINE_BYTES: usize = 100;
const MOST_READS_SEARCHED: usize = 300;
/// Programs and subcommands that change something, or fetch what may change.
const ONE_OFF_COMMANDS: [&str; 20] = [
    "commit",
    "push",
    "merge",
    "rebase",
    "cherry-pick",
    "reset",
    "stash",
    "create",
    "delete",
    "apply",
    "deploy",
    "publish",
    "migrate",
    "install",
    "rm",
    "mv",
    "curl",
    "wget",
    "ssh",
    "psql",
];
const PROSE_AND_DATA: [&str; 7] = [".md", ".txt", ".log", ".json", ".jsonl", ".yaml", ".yml"];

#[derive(Clone, Copy, Default)]
pub(super) struct Need {
    /// For each call to come.
    pub chance: f64,
    /// The same call would give it again, and change nothing.
    pub can_be_had_again: bool,
}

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

/// The agent's need of each item of the view. Zero for all but calls and outputs.
pub(super) fn needs(history: &History, layout: &Layout, pace: Pace) -> Vec<Need> {
    let from_memory = f64::from(pace.edits_from_memory) + READ_BACK_WEIGHT * f64::from(pace.read_backs);
    let habit = ((from_memory + 1.0) / (f64::from(pace.calls) / 100.0 + 0.5)).powf(HABIT_POWER);
    let mut needs = vec![Need::default(); history.items.len()];
    let mut later =
        Later { lines: FxHashMap::with_capacity_and_hasher(layout.weight() / LINE_BYTES, Default::default()) };
    let mut touched = FxHashMap::default();
    let mut outputs = history.outputs.iter().rev().peekable();
    for (step, items) in history.steps.iter().map(|step| step.items.clone()).enumerate().rev() {
        let ahead = (history.steps.len() as f64 + STEPS_AHEAD) - step as f64;
        let by_age = USUAL_NEED * habit * ((USUAL_AGE + 15.0) / (ahead + 15.0)).powf(AGE_POWER);
        for index in items.rev() {
            let output = outputs.next_if(|output| output.item == index);
            let call = output.and_then(|output| output.call);
            let (item, is_removed) = (history.items[index], layout.fates[index] == Fate::Remove);
            let weight = if is_removed { 0 } else { layout.weight_of(index) };
            let files = || history.items[call.unwrap_or(index)].gist().files.iter().map(|path| file_name(path));
            if matches!(item.part.kind, Kind::Call(_)) {
                for file in files() {
                    touched.entry(file).or_insert(step);
                }
            }
            let rate = match &item.part.kind {
                _ if weight * 4 < item.part.weight => continue,
                Kind::Call(_) => later.rate_call(item.gist()),
                Kind::Output(_) | Kind::User if output.is_some() => {
                    later.rate_output(item, call.map(|call| history.items[call]))
                }
                Kind::Image { .. } => OTHER,
                _ => continue,
            };
            let since_touched = files().filter_map(|file| touched.get(file)).max().map_or(0, |newest| newest - step);
            let by_idleness = (USUAL_IDLENESS + 5.0) / (ahead - since_touched as f64 + 5.0);
            let chance = by_age * by_idleness * rate * (weight as f64 / USUAL_BYTES).powf(SIZE_POWER);
            let can_be_had_again = output.is_none() || call.is_some_and(|call| can_be_repeated(history.items[call]));
            needs[index] = Need { chance, can_be_had_again };
        }
    }
    needs
}

/// One call may give a whole path, and another only its end.
fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Not so an answer from a person or a sub-agent, a fetched page, or a command that changed something.
fn can_be_repeated(call: Item) -> bool {
    let names_the_web = |name: &str| name.as_bytes().windows(3).any(|letters| letters.eq_ignore_ascii_case(b"web"));
    let (gist, is_remote) = (call.gist(), matches!(&call.part.kind, Kind::Call(call) if names_the_web(&call.name)));
    match gist.action {
        Action::Read | Action::Search | Action::Edit | Action::Plan => !is_remote,
        Action::Run => !gist.subject.split(['&', ';', '|']).any(|command| {
            let mut words = command.split_whitespace().filter(|word| !word.starts_with('-')).take(4);
            words.any(|word| ONE_OFF_COMMANDS.contains(&word))
        }),
        Action::Ask | Action::Other => false,
    }
}

/// What the part of the view after some item holds. Rates are relative to a read of source code.
struct Later {
    /// The lines that are read or quoted there, and whether a call quotes each.
    lines: FxHashMap<u32, bool>,
}

impl Later {
    /// What an edit wrote is the newest copy of those lines.
    fn rate_call(&mut self, call: &Gist) -> f64 {
        let repeated = call.lines.iter().filter(|&&line| self.lines.insert(line, true).is_some()).count();
        if call.action == Action::Edit { EDIT * novelty(repeated, call) } else { 0.0 }
    }

    fn rate_output(&mut self, output: Item, call: Option<Item>) -> f64 {
        let (gist, asked) = (output.gist(), call.map(|call| call.gist()));
        let is_prose = |file: &String| PROSE_AND_DATA.iter().any(|ending| file.ends_with(ending));
        let rate = match asked.map(|asked| (asked.action, &asked.files)) {
            Some((Action::Read, files)) if files.iter().any(is_prose) => PROSE,
            Some((Action::Read | Action::Ask, _)) => 1.0,
            Some((Action::Search, _)) => SEARCH,
            Some((Action::Run | Action::Edit | Action::Plan, _)) => LOG,
            Some((Action::Other, _)) | None => OTHER,
        };
        let is_read = asked.is_some_and(|asked| asked.action == Action::Read);
        let (mut repeated, mut is_quoted) = (0, false);
        for &line in &gist.lines {
            match self.lines.get(&line) {
                Some(quoted) => (repeated, is_quoted) = (repeated + 1, is_quoted | quoted),
                None if is_read => drop(self.lines.insert(line, false)),
                None => {}
            }
        }
        novelty(repeated, gist) * if is_quoted { rate.max(OTHER) * QUOTED_FACTOR } else { rate }
    }
}

/// Near 1 if nothing later repeats its lines, and near 0 if it has been superseded.
fn novelty(repeated_lines: usize, gist: &Gist) -> f64 {
    (1.05 - repeated_lines as f64 / gist.lines.len().max(1) as f64).powf(NOVELTY_POWER)
}
