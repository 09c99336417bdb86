//! Finds the user's later words that may have overruled a quote. A quote comes back with them, or
//! not at all.

use longhaul_providers::{hash, terms};
use rustc_hash::{FxHashMap, FxHashSet};

use super::dialogue::{DialogueQuote, SearchedDialogue};
use crate::vocabulary::{is_filler, stem};

/// Words that turn against something. The `t` is that of "don't".
const OBJECTIONS: [&str; 19] = [
    "no",
    "not",
    "t",
    "never",
    "stop",
    "instead",
    "actually",
    "anymore",
    "cancel",
    "forget",
    "ignore",
    "disregard",
    "scratch",
    "undo",
    "revert",
    "wait",
    "changed",
    "correction",
    "rather",
];
/// Words that take something back, perhaps without naming it.
const RETRACTIONS: [&str; 5] = ["revok", "withdraw", "withdrawn", "rescind", "retract"];
/// An objection within this many of the user's messages may be to the quote, whatever else it says.
const SOON: usize = 3;
/// A word tells of a topic if no more of the user's paragraphs have it than this, or than one in twenty.
const TELLING: usize = 5;
/// Of a long paste only this many paragraphs at either end are the user's own words.
const END_QUOTES: usize = 4;

struct UserParagraph {
    quote: DialogueQuote,
    /// How many of the user's messages come before it.
    turn: usize,
    distinct_words: usize,
    stance: Stance,
}

#[derive(Default)]
struct Stance {
    objects: bool,
    retracts: bool,
}

pub(super) struct LaterWords<'a> {
    dialogue: &'a SearchedDialogue<'a>,
    /// The user's paragraphs, in order.
    said: Vec<UserParagraph>,
    /// Which of those have each word.
    holders: FxHashMap<u64, Vec<usize>>,
}

impl<'a> LaterWords<'a> {
    /// Reads the user's words that follow any of `quotes`.
    pub fn after(quotes: &[DialogueQuote], dialogue: &'a SearchedDialogue<'a>) -> LaterWords<'a> {
        let first = quotes
            .iter()
            .map(|quote| quote.message)
            .min()
            .unwrap_or(dialogue.count());
        let users =
            Vec::from_iter((first..dialogue.count()).filter(|&message| dialogue.is_users(message)));
        let is_needed = users
            .iter()
            .any(|&message| !dialogue.is_whole_in_view(message));
        let mut later = LaterWords {
            dialogue,
            said: Vec::new(),
            holders: FxHashMap::default(),
        };
        if !is_needed {
            return later;
        }
        for (turn, message) in users.into_iter().enumerate() {
            let is_near_an_end = |quote: &DialogueQuote| {
                quote.place < END_QUOTES || quote.place + END_QUOTES >= quote.count
            };
            for quote in dialogue.quotes(message).into_iter().filter(is_near_an_end) {
                later.add(quote, turn);
            }
        }
        later
    }

    fn add(&mut self, quote: DialogueQuote, turn: usize) {
        let place = self.said.len();
        let mut distinct_words = 0;
        let stance = read(&quote.text, |word| {
            let holders = self.holders.entry(word).or_default();
            if holders.last() != Some(&place) {
                holders.push(place);
                distinct_words += 1;
            }
        });
        self.said.push(UserParagraph {
            quote,
            turn,
            distinct_words,
            stance,
        });
    }

    /// All that must come with `quote`. `None` if that is more than `most` paragraphs.
    pub fn needed_by(&self, quote: &DialogueQuote, most: usize) -> Option<Vec<DialogueQuote>> {
        let next = self
            .said
            .partition_point(|said| said.quote.message <= quote.message);
        let is_users = self.dialogue.is_users(quote.message);
        let mut needed = self.overruling(quote);
        // The answer to it may be a bare "no", in any language.
        if self
            .said
            .get(next)
            .is_some_and(|said| is_users || said.is_lost_answer())
            && !needed.contains(&next)
        {
            needed.push(next);
        }
        // Those words may have been overruled in their turn.
        let mut done = 0;
        while let Some(&place) = needed.get(done) {
            if needed.len() > most {
                return None;
            }
            let mut further = self.overruling(&self.said[place].quote);
            further.retain(|further| !needed.contains(further));
            needed.extend(further);
            done += 1;
        }
        Some(
            needed
                .into_iter()
                .map(|place| self.said[place].quote.clone())
                .collect(),
        )
    }

    fn overruling(&self, quote: &DialogueQuote) -> Vec<usize> {
        let first = self
            .said
            .partition_point(|said| said.quote.spot() <= quote.spot());
        let Some(next_turn) = self.said.get(first).map(|said| said.turn) else {
            return Vec::new();
        };
        let is_users = self.dialogue.is_users(quote.message);
        let mut words = FxHashSet::default();
        read(&quote.text, |word| {
            words.insert(word);
        });
        let mut shared = vec![(0, 0); self.said.len()];
        for holders in words.iter().filter_map(|word| self.holders.get(word)) {
            let is_telling = holders.len() <= TELLING.max(self.said.len() / 20);
            for &place in holders {
                let (any, telling) = &mut shared[place];
                *any += 1;
                *telling += usize::from(is_telling);
            }
        }
        let overrules = |&place: &usize| {
            let later = &self.said[place];
            let Stance { objects, retracts } = later.stance;
            let (any, telling) = shared[place];
            let is_mostly_the_same = any > 0 && 2 * any >= words.len().min(later.distinct_words);
            let objects_to_it = objects && (is_mostly_the_same || telling > usize::from(!is_users));
            if !is_users {
                return later.is_lost_answer() && (objects_to_it || retracts && any > 0);
            }
            let returns_to_it =
                !later.quote.is_in_view && (telling > 1 || telling == 1 && is_mostly_the_same);
            objects_to_it || returns_to_it || retracts || objects && later.turn < next_turn + SOON
        };
        (first..self.said.len()).filter(overrules).collect()
    }
}

impl UserParagraph {
    /// Whether it has left the view and is short enough to be an answer. A pasted log does not
    /// count, since any log has a "not" and shares words with many a reply.
    fn is_lost_answer(&self) -> bool {
        !self.quote.is_in_view && self.quote.count <= END_QUOTES
    }
}

/// Visits the hash of each word's stem, apart from fillers.
fn read(text: &str, mut visit: impl FnMut(u64)) -> Stance {
    let mut stance = Stance::default();
    let mut takes = false;
    terms::each_in(text, |_, term| {
        let stem = stem(term);
        stance.objects |= OBJECTIONS.contains(&term);
        stance.retracts |= RETRACTIONS.contains(&stem) || takes && term == "back";
        takes |= term == "take";
        if !is_filler(term) {
            visit(hash(stem));
        }
    });
    stance
}
