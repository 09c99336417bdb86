//! Recognises a harness's own compaction, and the evidence of which history it compacted.

use std::collections::HashSet;

use longhaul_providers::phrases::{ACKNOWLEDGEMENT, COMPACTION_WORDS, LEFT_BRANCH, QUESTION};
use longhaul_providers::{
    Endpoint, Extras, Fate, Item, Kind, NoMemo, Prompt, Rewrite, Voice, hash, mix,
};

use crate::History;

/// A summary is recognised by this many phrases of so many words. They come from its last third,
/// since a harness may drop its start.
const PHRASES: usize = 16;
const PHRASE_WORDS: usize = 4;

/// The harness's summary, at the start of a history.
#[derive(Clone, Copy, Debug)]
pub struct HarnessSummary {
    /// A hash of it.
    pub id: u64,
    /// The index of the first of [`History::ends`] that includes the summary.
    pub end: usize,
    /// The item after it. What the harness has kept of the old history starts there.
    pub kept_from: usize,
}

/// `None` unless the history opens with the summary of a harness that we know.
pub fn harness_summary(history: &History) -> Option<HarnessSummary> {
    let is_summary = |item: &Item| match item.part.kind {
        Kind::Compaction => true,
        Kind::User if item.voice() == Some(Voice::Summary) => {
            !item.opens_with_any(60, &[LEFT_BRANCH])
        }
        Kind::User => history.steps.len() > 1 && item.part.hash == hash(QUESTION),
        _ => false,
    };
    let at = history.items[history.steps[0].items.clone()]
        .iter()
        .position(is_summary)?;
    let answer = (at + 1..history.items.len())
        .find(|&next| is_action(&history.items[next]))
        .filter(|&next| {
            let is_part = history.items[at].part.hash == hash(QUESTION)
                || history.items[next].opens_with_any(60, &[ACKNOWLEDGEMENT]);
            is_part && history.items[next].part.kind == Kind::Assistant
        });
    Some(HarnessSummary {
        id: mix(
            history.items[at].part.hash,
            answer.map_or(0, |answer| history.items[answer].part.hash),
        ),
        end: history.items[..at]
            .iter()
            .filter(|item| item.part.kind == Kind::User)
            .count(),
        kept_from: answer.unwrap_or(at) + 1,
    })
}

/// For the harness's request for a summary: the history alone, without that question.
pub fn without_summary_request(history: &History) -> Option<Prompt> {
    let prompt = history.prompt;
    let mut fates = vec![Fate::Keep; history.items.len()];
    let last = &history.items.last()?.part.kind;
    if *last == Kind::CompactionTrigger || *last == Kind::User && !prompt.asks_compaction {
        *fates.last_mut()? = Fate::Remove;
    }
    let body = Rewrite::new(&fates, &Extras::default()).apply(prompt);
    Prompt::read(
        &Endpoint::generate(prompt.api, &prompt.model),
        body,
        &NoMemo,
    )
    .ok()
}

/// A hash of each thing that was said or called after the harness's summary, and how many of those lie before the
/// end of each step. Outputs play no part, since a harness may shorten those that it keeps.
pub fn action_hashes(history: &History) -> (Vec<u64>, Vec<usize>) {
    let from = harness_summary(history).map_or(0, |summary| summary.kept_from);
    let mut actions = Vec::new();
    let mut counts = Vec::new();
    for step in &history.steps {
        let items =
            history.items[from.clamp(step.items.start, step.items.end)..step.items.end].iter();
        actions.extend(
            items
                .filter(|item| is_action(item))
                .map(|item| item.part.hash),
        );
        counts.push(actions.len());
    }
    (actions, counts)
}

/// How many of its steps `flattened` is a copy of: those whose dialogue is all there, in order.
pub fn steps_copied_to(history: &History, flattened: &str) -> usize {
    let from = harness_summary(history).map_or(0, |summary| summary.kept_from);
    let is_dialogue = |&at: &usize| {
        history.items[at].part.kind == Kind::Assistant || history.voice(at) == Some(Voice::Person)
    };
    let mut rest = flattened;
    for at in (from.max(history.head)..history.items.len()).filter(is_dialogue) {
        match rest.split_once(Voice::without_preamble(&history.items[at].text()).trim()) {
            Some((_, after)) => rest = after,
            None if rest.len() == flattened.len() => return 0,
            None => return history.step_of(at),
        }
    }
    history.steps.len()
}

/// Every phrase in the texts where a harness puts its summary. See [`telling_phrases`].
pub fn opening_phrases(history: &History) -> HashSet<u32> {
    let items = history.head..history.steps.get(1).unwrap_or(&history.steps[0]).items.end;
    let is_text = |item: &&Item| {
        matches!(
            item.part.kind,
            Kind::User | Kind::Assistant | Kind::Compaction
        )
    };
    let texts = history.items[items]
        .iter()
        .filter(is_text)
        .filter(|item| !item.opens_with_any(60, &[LEFT_BRANCH]));
    texts
        .flat_map(|item| Vec::from_iter(words(&item.text()).windows(PHRASE_WORDS).map(phrase)))
        .collect()
}

/// Whether the harness is asking for its own summary.
pub fn is_harness_compaction(history: &History) -> bool {
    let last_text = history
        .items
        .last()
        .filter(|item| item.part.kind == Kind::User);
    let system = history.items[..history.head]
        .iter()
        .filter(|item| item.part.kind == Kind::System && !history.has_tools());
    history.prompt.asks_compaction
        || system
            .chain(last_text)
            .any(|item| item.opens_with_any(2000, &COMPACTION_WORDS))
}

/// Hashes of a few phrases, by which a model's summary is found again in whatever the harness makes of it.
pub fn telling_phrases(summary: &str) -> Vec<u32> {
    let words = words(summary);
    let phrases = words.rchunks_exact(PHRASE_WORDS);
    let stride = (phrases.len() / 3 / PHRASES).max(1);
    phrases.step_by(stride).take(PHRASES).map(phrase).collect()
}

fn is_action(item: &Item) -> bool {
    match item.part.kind {
        Kind::User | Kind::Call(_) => true,
        Kind::Assistant => item.part.hash != hash(""),
        _ => false,
    }
}

fn words(text: &str) -> Vec<u64> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(hash)
        .collect()
}

fn phrase(words: &[u64]) -> u32 {
    words.iter().copied().fold(0, mix) as u32
}
