//! How likely the agent is to need an output again.
//!
//! The shape and the ratios come from counting, in real transcripts, the calls that quote an earlier output. Use in
//! thought leaves no trace there, so searches, logs and answers are rated above what was counted.

use std::collections::{HashMap, HashSet};

use longhaul_providers::{Action, Gist, Item, Kind};

use crate::preset::k;
use crate::{History, Layout};

/// The size of an output at which the rates below hold. A larger one is needed more often, but not in proportion.
const USUAL_BYTES: f64 = 3000.0;
/// An edit this many steps ago means that the file is still being worked on.
const STILL_EDITING_STEPS: usize = 30;

/// The chance, for each call to come, that the agent needs each item of the view. Zero for all but calls and outputs.
pub(super) fn needs(history: &History, layout: &Layout, horizon: f64) -> Vec<f64> {
    let mut needs = vec![0.0; history.items.len()];
    let mut later = Later::default();
    let calls: HashMap<usize, usize> =
        history.outputs.iter().filter_map(|output| Some((output.item, output.call?))).collect();
    let mut step = history.steps.len() - 1;
    for (index, item) in history.items.iter().enumerate().skip(history.base).rev() {
        while index < history.steps[step].items.start {
            step -= 1;
        }
        let age = history.steps.len() - step;
        let is_whole = || layout.weight_of(index) * 4 >= item.part.weight;
        let rate = match &item.part.kind {
            Kind::Call(_) if is_whole() => later.rate_call(item.gist(), age),
            Kind::Output(_) if is_whole() => {
                later.rate_output(*item, calls.get(&index).map(|&call| history.items[call]))
            }
            Kind::Image { .. } => k("image", 0.3),
            _ => continue,
        };
        let size = (layout.weight_of(index) as f64 / USUAL_BYTES).powf(k("sizepow", 0.7));
        needs[index] =
            k("base", 0.06) * rate * size / (age as f64 + k("hshare", 0.3) * horizon).powf(k("agepow", 1.05));
    }
    needs
}

/// What the part of the view after some item holds.
#[derive(Default)]
struct Later<'a> {
    read_lines: HashSet<u32>,
    quoted_lines: HashSet<u32>,
    /// The age of the newest edit of each file.
    edited: HashMap<&'a str, usize>,
    /// The calls that were made again.
    calls: HashSet<u64>,
}

impl<'a> Later<'a> {
    /// What an edit wrote is the newest copy of those lines.
    fn rate_call(&mut self, call: &'a Gist, age: usize) -> f64 {
        let unseen = self.unseen_share(call);
        self.quoted_lines.extend(&call.lines);
        if call.action != Action::Edit {
            return 0.0;
        }
        for file in &call.files {
            self.edited.entry(short_name(file)).or_insert(age);
        }
        k("editcall", 0.3) * unseen * self.editing_factor(call)
    }

    fn rate_output(&mut self, output: Item, call: Option<Item<'a>>) -> f64 {
        let (gist, asked) = (output.gist(), call.map(|call| call.gist()));
        let is_repeated = call.is_some_and(|call| !self.calls.insert(call.part.hash));
        let rate = match asked.map(|asked| (asked.action, asked)) {
            Some((Action::Read, asked)) => self.editing_factor(asked),
            Some((Action::Search, _)) => k("search", 0.15),
            // A later run of the same command has the news, whether it passed or failed.
            Some((Action::Run, _)) if is_repeated => k("rerun", 0.01),
            Some((Action::Run, _)) => k("run", 0.05),
            Some((Action::Edit | Action::Plan, _)) => k("editout", 0.05),
            Some((Action::Ask, _)) => k("ask", 1.0),
            Some((Action::Other, _)) | None => k("other", 0.3),
        };
        let is_quoted = gist.lines.iter().any(|line| self.quoted_lines.contains(line));
        let unseen = self.unseen_share(gist);
        if asked.is_some_and(|asked| asked.action == Action::Read) {
            self.read_lines.extend(&gist.lines);
        }
        let rate = if is_quoted { rate.max(k("qmin", 0.5)) * k("quoted", 1.0) } else { rate };
        rate * (k("supmin", 0.03) + unseen.powf(k("suppow", 1.5)))
    }

    /// The share of its lines that nothing later repeats.
    fn unseen_share(&self, gist: &Gist) -> f64 {
        let is_unseen = |line: &&u32| !self.read_lines.contains(line) && !self.quoted_lines.contains(line);
        if gist.lines.is_empty() {
            1.0
        } else {
            gist.lines.iter().filter(is_unseen).count() as f64 / gist.lines.len() as f64
        }
    }

    fn editing_factor(&self, call: &Gist) -> f64 {
        match call.files.iter().filter_map(|file| self.edited.get(short_name(file))).min() {
            Some(..=STILL_EDITING_STEPS) => k("editing", 2.0),
            Some(_) => k("edited", 1.0),
            None => k("read", 0.8),
        }
    }
}

/// The last two components, which a relative and an absolute spelling of a path share.
fn short_name(path: &str) -> &str {
    path.rmatch_indices('/').nth(1).map_or(path, |(at, _)| &path[at + 1..])
}
