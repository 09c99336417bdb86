//! What must not be written again: forgotten conversations, and purged secrets, of which only keyed hashes are kept.

pub(crate) mod hashes;
mod secret;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use memchr::memmem;

use crate::piece::skeleton::string_values;
use crate::{Call, ConversationId, Record};
use hashes::{HashKey, Hashes};
pub use secret::Secret;

/// How the keys of the facts that list what is forgotten begin.
pub(crate) const FORGOTTEN: &str = "forgotten/";
pub(crate) const CONVERSATION: &str = "forgotten/conversation/";
pub(crate) const TEXT: &str = "forgotten/text/";

pub struct Forgotten {
    pub(crate) generation: u64,
    /// How many facts it was read from. None is ever removed.
    pub(crate) facts: usize,
    pub(crate) conversations: HashSet<ConversationId>,
    /// A secret that was forgotten in another store, and came with a copy, has that store's key.
    secrets: HashMap<HashKey, Hashes>,
}

impl Forgotten {
    pub(crate) fn read(facts: &[String], own_key: &HashKey, generation: u64) -> Forgotten {
        let ids = facts
            .iter()
            .filter_map(|fact| fact.strip_prefix(CONVERSATION)?.parse().ok());
        let mut secrets: HashMap<HashKey, Hashes> = HashMap::new();
        for form in facts.iter().filter_map(|fact| fact.strip_prefix(TEXT)) {
            let (form, key) = hashes::split_key(form, own_key);
            secrets
                .entry(key)
                .or_insert_with(|| Hashes::new(key))
                .add(form);
        }
        Forgotten {
            generation,
            facts: facts.len(),
            conversations: ids.collect(),
            secrets,
        }
    }

    pub fn has(&self, conversation: ConversationId) -> bool {
        self.conversations.contains(&conversation)
    }

    pub fn has_secrets(&self) -> bool {
        !self.secrets.is_empty()
    }

    /// The secrets that stand whole in `source`. With them, even their ends can be removed from what is cut from it.
    pub fn secrets_in(&self, source: &[u8]) -> Option<Secret> {
        Secret::of_json_forms(self.forms_in(source))
    }

    pub(crate) fn forms_in(&self, source: &[u8]) -> BTreeSet<Vec<u8>> {
        let mut found = BTreeSet::new();
        let mut search = |text: &[u8]| {
            found.extend(
                self.secrets
                    .values()
                    .flat_map(|hashes| hashes.forms_in(text))
                    .map(<[u8]>::to_vec),
            );
        };
        search(source);
        // A JSON writer may spell any character by its code, and only the usual choices have hashes.
        let has_codes = |text: &[u8]| memmem::find(text, b"\\u").is_some();
        if self.has_secrets() && has_codes(source) {
            let strings = string_values(source)
                .map(|(_, span)| &source[span])
                .filter(|string| has_codes(string));
            for text in strings.filter_map(|string| serde_json::from_slice::<String>(string).ok()) {
                search(text.as_bytes());
            }
        }
        found
    }

    /// Text or JSON without the secrets.
    pub(crate) fn clean<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.secrets_in(bytes)
            .and_then(|secret| secret.remove_from_any(bytes))
            .map_or(bytes.into(), Cow::Owned)
    }

    pub(crate) fn clean_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.clean(text.as_bytes())).into_owned()
    }

    /// What may be written of some records. Titles are cleaned later, and so are requests, a new piece at a time.
    pub(crate) fn filter_records<'a>(&self, records: &'a [Record]) -> Cow<'a, [Record]> {
        let is_forgotten = |record: &Record| record.conversation().is_some_and(|id| self.has(id));
        if !self.has_secrets() && !records.iter().any(is_forgotten) {
            return records.into();
        }
        let keep = |record: &Record| match record {
            _ if !is_forgotten(record) => Some(self.clean_record(record.clone())),
            // Its tokens and dollars stay in the ledger.
            Record::Call(call, _) => {
                let mut call = Call {
                    view: None,
                    extras: None,
                    error: None,
                    ..Call::clone(call)
                };
                if let Some(found) = &mut call.cache_break {
                    found.diff.clear();
                }
                Some(self.clean_record(Record::Call(call.into(), None)))
            }
            _ => None,
        };
        records.iter().filter_map(keep).collect()
    }

    fn clean_record(&self, mut record: Record) -> Record {
        let texts = match &mut record {
            Record::Conversation(_) | Record::Excerpt(_) => Vec::new(),
            Record::Step(step) => vec![&mut step.state],
            Record::Notice(notice) => vec![&mut notice.text],
            Record::Call(call, _) => {
                let found = call.cache_break.iter_mut();
                let of_break =
                    found.flat_map(|found| [&mut found.place, &mut found.diff, &mut found.advice]);
                of_break
                    .chain(&mut call.decision)
                    .chain(&mut call.extras)
                    .chain(&mut call.error)
                    .collect()
            }
        };
        for text in texts {
            *text = self.clean_text(text);
        }
        record
    }
}
