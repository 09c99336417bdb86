//! Weighs the paragraphs around each match, and decides whether any is worth bringing back.
//!
//! A term weighs the more the fewer messages hold it. It counts in full for its own paragraph, and in part for the
//! messages nearby, since a question names its occasion as well as its subject.

use std::collections::BTreeMap;

use longhaul_providers::terms;
use rustc_hash::{FxHashMap, FxHashSet};

use super::dialogue::{DialogueQuote, SearchedDialogue};
use super::query::{QueryKind, SearchQuery};
use crate::search_results::SearchResults;
use crate::vocabulary::{spaced, stem};

/// How many messages before and after a match are read.
pub const NEAR: usize = 6;
/// The newest dialogue is always read. The store may not have indexed it yet, and it may be what the user means.
const NEWEST_BYTES: usize = 32 << 10;
const MOST_READ_BYTES: usize = 512 << 10;
/// A phrase in quotation marks is looked for in the user's messages up to this size.
const PHRASE_BYTES: usize = 600;
const MOST_PHRASE_MATCHES: usize = 8;

/// What a term counts for elsewhere in the same message, and what is left of that with each message between.
const CONTEXT_SHARE: f64 = 0.4;
const CONTEXT_DECAY: f64 = 0.8;
/// A term counts half in a paragraph of this size, and half as context in a message of that.
const LONG_QUOTE_BYTES: f64 = 2000.0;
const LONG_MESSAGE_BYTES: f64 = 3200.0;
/// A paragraph that scores this much less than the best is `e` times less likely to be the one.
const SCORE_SPREAD: f64 = 0.12;
/// Likelihoods below this are not passed on.
const NEGLIGIBLE: f64 = 0.002;

/// What a match must reach.
struct MatchThresholds {
    /// In units of the weight of a term that one message holds.
    score: f64,
    /// Of the weight of all the question's terms.
    share: f64,
    /// The most that the best match in the view may score beside it.
    rival: f64,
    /// The least likelihood, beside the best one's, for which a paragraph comes along.
    likelihood: f64,
}

fn thresholds(kind: QueryKind) -> MatchThresholds {
    match kind {
        QueryKind::AsksBack => MatchThresholds {
            score: 0.75,
            share: 0.22,
            rival: 1.1,
            likelihood: 0.01,
        },
        QueryKind::Asks => MatchThresholds {
            score: 1.3,
            share: 0.45,
            rival: 0.85,
            likelihood: 0.05,
        },
        QueryKind::Tells => MatchThresholds {
            score: 2.5,
            share: 0.45,
            rival: 0.85,
            likelihood: 0.15,
        },
    }
}

/// One message that has been read, with a mask of the question's terms for each of its quotes and for all of it.
struct ScannedMessage {
    quotes: Vec<(DialogueQuote, u32)>,
    terms: u32,
}

pub(super) struct Ranking {
    /// For each of the question's terms.
    pub weights: Vec<f64>,
    /// The weight of a term that only one message holds.
    unit: f64,
    /// In order.
    scored: Vec<(DialogueQuote, f64)>,
}

impl Ranking {
    pub fn of(query: &SearchQuery, dialogue: &SearchedDialogue, found: &SearchResults) -> Ranking {
        let phrases = phrase_matches(query, dialogue);
        let read = read(query, dialogue, found, &phrases);
        let weight = |count: usize| (1.0 + dialogue.count() as f64 / (count + 2) as f64).ln();
        let weight_of_term = |term: usize| {
            let seen = read
                .values()
                .filter(|read| read.terms >> term & 1 == 1)
                .count();
            weight(seen.max(found.counts.get(term).copied().unwrap_or(0)))
        };
        let weights = Vec::from_iter((0..query.terms.len()).map(weight_of_term));
        let unit = weight(1);

        let mut scored = Vec::new();
        for (&message, ScannedMessage { quotes, .. }) in &read {
            let mut context = vec![0.0; weights.len()];
            for (&other, near) in read.range(message.saturating_sub(NEAR)..=message + NEAR) {
                let share = CONTEXT_SHARE * CONTEXT_DECAY.powi(message.abs_diff(other) as i32);
                let share = share / (1.0 + dialogue.bytes(other) as f64 / LONG_MESSAGE_BYTES);
                for (_, best) in context
                    .iter_mut()
                    .enumerate()
                    .filter(|(term, _)| near.terms >> term & 1 == 1)
                {
                    *best = share.max(*best);
                }
            }
            let for_phrase = phrases
                .get(&message)
                .map_or(0.0, |share| 2.0 * unit * share.powf(0.25));
            for (quote, terms) in quotes {
                let own = 1.0 / (1.0 + quote.text.len() as f64 / LONG_QUOTE_BYTES);
                let of_term = |term: usize| {
                    weights[term]
                        * if terms >> term & 1 == 1 {
                            own
                        } else {
                            context[term]
                        }
                };
                scored.push((
                    quote.clone(),
                    (0..weights.len()).map(of_term).sum::<f64>() + for_phrase,
                ));
            }
        }
        Ranking {
            weights,
            unit,
            scored,
        }
    }

    /// The best score of what is in the view.
    pub fn best_in_view(&self) -> f64 {
        self.scored
            .iter()
            .filter(|(quote, _)| quote.is_in_view)
            .map(|(_, score)| *score)
            .fold(0.0, f64::max)
    }

    /// What has left the view and may answer the question, the most for its size first. None unless the match is good.
    pub fn worth_quoting(
        &self,
        query: &SearchQuery,
        dialogue: &SearchedDialogue,
    ) -> Vec<DialogueQuote> {
        let mut best = 0.0;
        let mut rival = 0.0;
        for (at, (_, score)) in self.scored.iter().enumerate() {
            let side = if self.leads_out_of_view(at, dialogue) {
                &mut best
            } else {
                &mut rival
            };
            *side = score.max(*side);
        }
        let thresholds = thresholds(query.kind);
        let is_strong = best >= thresholds.score * self.unit
            && best >= thresholds.share * self.weights.iter().sum::<f64>();
        if best == 0.0 || !is_strong || rival > thresholds.rival * best {
            return Vec::new();
        }
        let quotes = self
            .scored
            .iter()
            .map(|(quote, _)| quote)
            .zip(self.likelihoods(best, dialogue));
        let likely = quotes.filter(|(quote, likelihood)| {
            !quote.is_in_view && *likelihood >= thresholds.likelihood
        });
        let worth = |(quote, likelihood): &(&DialogueQuote, f64)| {
            likelihood / (quote.text.len() + 125) as f64
        };
        let mut likely = Vec::from_iter(likely);
        likely.sort_by(|one, other| worth(other).total_cmp(&worth(one)));
        likely.into_iter().map(|(quote, _)| quote.clone()).collect()
    }

    /// Whether a quote has left the view, or is the user's and a reply beside it has left.
    fn leads_out_of_view(&self, at: usize, dialogue: &SearchedDialogue) -> bool {
        let quote = &self.scored[at].0;
        let start = at - quote.place;
        let beside = [start.checked_sub(1), Some(start + quote.count)]
            .into_iter()
            .flatten();
        let mut beside = beside
            .filter_map(|at| self.scored.get(at))
            .map(|(other, _)| other);
        !quote.is_in_view
            || dialogue.is_users(quote.message)
                && beside.any(|it| !it.is_in_view && it.message.abs_diff(quote.message) == 1)
    }

    /// How likely each quote is to hold the answer. That often follows the words that match, or precedes them.
    fn likelihoods(&self, best: f64, dialogue: &SearchedDialogue) -> Vec<f64> {
        let mut likelihoods = vec![0.0; self.scored.len()];
        for (at, (source, score)) in self.scored.iter().enumerate() {
            let own = ((score / best - 1.0).min(0.0) / SCORE_SPREAD).exp();
            likelihoods[at] += own;
            let mut pass_on =
                |places: &mut dyn Iterator<Item = usize>, from_user: f64, to_next_message: f64| {
                    let mut share = own;
                    let mut message = source.message;
                    for place in places {
                        let next = self.scored[place].0.message;
                        if share < NEGLIGIBLE || next.abs_diff(message) > 1 {
                            break;
                        }
                        share *= match (dialogue.is_users(source.message), next == message) {
                            (true, _) => from_user,
                            (_, true) => 0.3,
                            _ => to_next_message,
                        };
                        message = next;
                        likelihoods[place] += share;
                    }
                };
            pass_on(&mut (at + 1..self.scored.len()), 0.8, 0.7);
            pass_on(&mut (0..at).rev(), 0.6, 0.5);
        }
        likelihoods
    }
}

/// The user's short messages that hold a phrase which the question quotes, with the share of each that it makes up.
fn phrase_matches(query: &SearchQuery, dialogue: &SearchedDialogue) -> BTreeMap<usize, f64> {
    if query.phrases.is_empty() {
        return BTreeMap::new();
    }
    let mut matches = Vec::new();
    for message in (0..dialogue.count())
        .filter(|&message| dialogue.is_users(message) && dialogue.bytes(message) <= PHRASE_BYTES)
    {
        let words = spaced(&dialogue.text(message));
        let longest = query
            .phrases
            .iter()
            .filter(|phrase| words.contains(*phrase))
            .map(String::len)
            .max();
        matches.extend(longest.map(|length| (message, length as f64 / words.len() as f64)));
    }
    matches.sort_by(|one, other| other.1.total_cmp(&one.1));
    matches.into_iter().take(MOST_PHRASE_MATCHES).collect()
}

/// Reads the newest messages, those that match, and those near them.
fn read(
    query: &SearchQuery,
    dialogue: &SearchedDialogue,
    found: &SearchResults,
    phrases: &BTreeMap<usize, f64>,
) -> BTreeMap<usize, ScannedMessage> {
    let mut newest_bytes = 0;
    let newest = (0..dialogue.count()).rev().take_while(|&message| {
        let has_room = newest_bytes < NEWEST_BYTES;
        newest_bytes += dialogue.bytes(message);
        has_room
    });
    let said = FxHashSet::from_iter(&found.said);
    let is_match = |message: &usize| said.contains(&dialogue.content_hash(*message));
    let places = FxHashMap::from_iter(
        (0..dialogue.count())
            .filter(is_match)
            .map(|it| (dialogue.content_hash(it), it)),
    );
    let matches = Vec::from_iter(
        phrases
            .keys()
            .chain(found.said.iter().filter_map(|item| places.get(item)))
            .copied(),
    );
    let near = matches
        .iter()
        .flat_map(|message| message.saturating_sub(NEAR)..dialogue.count().min(message + NEAR + 1));

    let bits = FxHashMap::from_iter(
        query
            .terms
            .iter()
            .enumerate()
            .map(|(place, term)| (stem(term), 1 << place)),
    );
    let with_terms = |quote: DialogueQuote| {
        let mut mask = 0;
        terms::each_in(&quote.text, |_, term| {
            mask |= bits.get(stem(term)).unwrap_or(&0)
        });
        (quote, mask)
    };
    let mut read = BTreeMap::new();
    let mut bytes = 0;
    for message in newest.chain(matches.iter().copied()).chain(near) {
        if bytes < MOST_READ_BYTES && !read.contains_key(&message) {
            bytes += dialogue.bytes(message);
            let quotes = Vec::from_iter(dialogue.quotes(message).into_iter().map(with_terms));
            read.insert(
                message,
                ScannedMessage {
                    terms: quotes.iter().fold(0, |all, (_, terms)| all | terms),
                    quotes,
                },
            );
        }
    }
    read
}
