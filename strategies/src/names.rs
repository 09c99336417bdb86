//! The identifiers, file names and hashes that leave a view, and which of them the agent is likeliest to use again.
//!
//! A model cannot guess a name, and with the name it can search for all the rest.

use std::borrow::Cow;

use longhaul_providers::{Action, Fate, Kind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{History, Layout};

const NAME_BYTES: std::ops::RangeInclusive<usize> = 6..=48;
/// Older steps are not searched.
const MOST_STEPS: usize = 600;
/// A name counts this many times as much in a call as in an output.
const USED_FACTOR: f64 = 3.0;
/// Each further time in one item counts this share of the first.
const REPEAT_SHARE: f64 = 0.2;
/// A placeholder takes no name that is less likely than one seen just now.
const LEAST_LIKELIHOOD: f64 = 1.0;
/// Added to a name's length, so that short ones are not favoured too much.
const OVERHEAD_BYTES: f64 = 10.0;
/// A name counts half at this age, in steps.
const HALF_AGE: f64 = 60.0;

/// The texts of the newest calls and outputs, each with its item.
pub(crate) struct Texts<'a>(Vec<(usize, Cow<'a, str>)>);

pub(crate) struct Names<'a> {
    /// Those that the view is losing, with the likelihood of each and the newest item that has it.
    leaving: FxHashMap<&'a str, (f64, usize)>,
}

impl<'a> Texts<'a> {
    pub fn of(history: &History<'a>) -> Texts<'a> {
        let first = history.steps[history.steps.len().saturating_sub(MOST_STEPS)].items.start.max(history.head);
        let has_names = |(_, item): &(usize, &longhaul_providers::Item)| {
            matches!(item.part.kind, Kind::Call(_) | Kind::Output(_) | Kind::User | Kind::Assistant)
        };
        Texts(
            history
                .items
                .iter()
                .enumerate()
                .skip(first)
                .filter(has_names)
                .map(|(at, item)| (at, item.text()))
                .collect(),
        )
    }
}

impl<'a> Names<'a> {
    /// `is_leaving` tells which of the items that `layout` shows are about to leave it.
    pub fn leaving(
        history: &History,
        texts: &'a Texts,
        layout: &Layout,
        is_leaving: impl Fn(usize) -> bool,
    ) -> Names<'a> {
        let (mut leaving, mut shown) = (FxHashMap::<&str, (f64, usize)>::default(), FxHashSet::default());
        for (item, text) in &texts.0 {
            let is_call = matches!(history.items[*item].part.kind, Kind::Call(_));
            let age = (history.steps.len() - history.step_of(*item)) as f64;
            let weight = if is_call { USED_FACTOR } else { 1.0 } / (1.0 + age / HALF_AGE);
            match layout.fates[*item] {
                Fate::Keep if !is_leaving(*item) => shown.extend(names_in(text, is_call)),
                fate => {
                    if let (Fate::Replace(placeholder), false) = (fate, is_leaving(*item)) {
                        shown.extend(names_in(placeholder, false));
                    }
                    for name in names_in(text, is_call) {
                        let (likelihood, newest) = leaving.entry(name).or_insert((0.0, usize::MAX));
                        *likelihood += if *newest == *item { weight * REPEAT_SHARE } else { weight };
                        *newest = *item;
                    }
                }
            }
        }
        shown.extend(layout.insertion.iter().flat_map(|checkpoint| names_in(checkpoint.text, false)));
        leaving.retain(|name, _| !shown.contains(name));
        Names { leaving }
    }

    /// The likeliest of those in one item, in about `bytes`. They then count as shown.
    pub fn take_from(&mut self, texts: &'a Texts, item: usize, bytes: usize) -> Vec<&'a str> {
        let text = texts.0.binary_search_by_key(&item, |(at, _)| *at).map_or("", |at| &texts.0[at].1);
        let names = names_in(text, false).filter_map(|name| Some((name, self.leaving.get(name)?.0)));
        let taken = likeliest(names.filter(|(_, likelihood)| *likelihood >= LEAST_LIKELIHOOD).collect(), bytes);
        for name in &taken {
            self.leaving.remove(name);
        }
        taken
    }

    /// The likeliest of all, in about `bytes`, by the file in which each was last seen.
    pub fn by_file(&self, history: &History, bytes: usize) -> Vec<(Option<String>, Vec<&'a str>)> {
        let file_of = |item: usize| {
            let output = history.outputs.binary_search_by_key(&item, |output| output.item).ok();
            let call = history.items[output.and_then(|output| history.outputs[output].call).unwrap_or(item)].gist();
            let [path] = &call.files[..] else { return None };
            path.rsplit('/').next().filter(|_| matches!(call.action, Action::Read | Action::Edit)).map(str::to_owned)
        };
        let mut files: Vec<(Option<String>, Vec<&str>)> = Vec::new();
        for name in likeliest(self.leaving.iter().map(|(name, (likelihood, _))| (*name, *likelihood)).collect(), bytes)
        {
            let file = file_of(self.leaving[name].1);
            match files.iter_mut().find(|(known, _)| *known == file) {
                Some((_, names)) => names.push(name),
                None => files.push((file, vec![name])),
            }
        }
        files
    }
}

fn likeliest(mut names: Vec<(&str, f64)>, mut bytes: usize) -> Vec<&str> {
    let per_byte = |(name, likelihood): &(&str, f64)| likelihood / (name.len() as f64 + OVERHEAD_BYTES);
    names.sort_by(|a, b| per_byte(b).total_cmp(&per_byte(a)).then(a.0.cmp(b.0)));
    names.dedup();
    let fits = |name: &&str| bytes.checked_sub(name.len() + 1).map(|left| bytes = left).is_some();
    names.into_iter().map(|(name, _)| name).take_while(fits).collect()
}

/// Words that no sentence would have. In JSON, the letter of an escape is not part of the word after it.
fn names_in(text: &str, is_json: bool) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !(c.is_ascii_alphanumeric() || "_.-\\".contains(c)));
    let words = words.flat_map(move |word| {
        word.split('\\')
            .enumerate()
            .map(move |(nth, part)| if is_json && nth > 0 { part.get(1..).unwrap_or("") } else { part })
    });
    words
        .map(|word| word.trim_matches(['.', '-']))
        .filter(|word| NAME_BYTES.contains(&word.len()) && is_name(word.as_bytes()))
}

fn is_name(word: &[u8]) -> bool {
    let is_joint = |pair: &[u8]| match (pair[0], pair[1]) {
        (b'.' | b'_', next) => next.is_ascii_alphabetic(),
        (last, next) => last.is_ascii_lowercase() && (next.is_ascii_uppercase() || next.is_ascii_digit()),
    };
    word.windows(2).any(is_joint) && !looks_random(word)
}

/// It may be a key or a piece of one, which must not outlast the output that it came in. A short hash passes.
fn looks_random(word: &[u8]) -> bool {
    let changes = |pair: &&[u8]| {
        pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()
            || pair[0].is_ascii_digit() && pair[1].is_ascii_alphabetic()
    };
    let is_short_hash = word.len() <= 12 && word.iter().all(u8::is_ascii_hexdigit);
    let changes = word.windows(2).filter(changes).count();
    !is_short_hash && changes >= 3 && changes * 6 >= word.len() && word.iter().any(u8::is_ascii_digit)
}

#[test]
fn names_are_told_from_words_and_keys() {
    let text = r"Call parse_line in src/cart.rs,\nroundCents at 4fe91a2 with sk-live-9f8e7d6c5b4a3928 and wJ4lrXU7nF2MI/K7MDENG.";
    assert_eq!(names_in(text, true).collect::<Vec<_>>(), ["parse_line", "cart.rs", "roundCents", "4fe91a2"]);
}
