//! What must not be written again: forgotten conversations, and purged secrets, of which only keyed hashes are kept.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use memchr::memmem;
use parking_lot::Mutex;

use super::hashes::{self, Hashes, Key};
use super::{Secret, clean_bytes};
use crate::archive::skeleton::string_values;
use crate::sql::{Db, Erased, Insert, Intent};
use crate::{Call, ConversationId, Record, Result, Tenant};

/// What the key of each fact in here starts with.
pub(crate) const FORGOTTEN: &str = "forgotten/";
const CONVERSATION: &str = "forgotten/conversation/";
const TEXT: &str = "forgotten/text/";

/// The newest [`Forgotten`] of each tenant.
#[derive(Default)]
pub(crate) struct ForgottenCache(Mutex<HashMap<String, Arc<Forgotten>>>);

pub struct Forgotten {
    pub(crate) generation: u64,
    /// How many facts it was read from. None is ever removed.
    pub(crate) facts: usize,
    pub(crate) conversations: HashSet<ConversationId>,
    /// A secret that was forgotten in another store, and came with a copy, has that store's key.
    secrets: HashMap<Key, Hashes>,
}

impl Forgotten {
    fn read(facts: &[String], own_key: &Key, generation: u64) -> Forgotten {
        let ids = facts.iter().filter_map(|fact| fact.strip_prefix(CONVERSATION)?.parse().ok());
        let mut secrets: HashMap<Key, Hashes> = HashMap::new();
        for form in facts.iter().filter_map(|fact| fact.strip_prefix(TEXT)) {
            let (form, key) = hashes::split_key(form, own_key);
            secrets.entry(key).or_insert_with(|| Hashes::new(key)).add(form);
        }
        Forgotten { generation, facts: facts.len(), conversations: ids.collect(), secrets }
    }

    pub fn has(&self, conversation: ConversationId) -> bool {
        self.conversations.contains(&conversation)
    }

    pub fn has_secrets(&self) -> bool {
        !self.secrets.is_empty()
    }

    /// The secrets that stand whole in `source`. With them, even their ends can be removed from what is cut from it.
    pub fn secrets_in(&self, source: &[u8]) -> Option<Secret> {
        Secret::spelled(self.forms_in(source))
    }

    pub(super) fn forms_in(&self, source: &[u8]) -> BTreeSet<Vec<u8>> {
        let mut found = BTreeSet::new();
        let mut search = |text: &[u8]| {
            found.extend(self.secrets.values().flat_map(|hashes| hashes.forms_in(text)).map(<[u8]>::to_vec));
        };
        search(source);
        // A JSON writer may spell any character by its code, and only the usual choices have hashes.
        let has_codes = |text: &[u8]| memmem::find(text, b"\\u").is_some();
        if self.has_secrets() && has_codes(source) {
            let strings = string_values(source).map(|(_, span)| &source[span]).filter(|string| has_codes(string));
            for text in strings.filter_map(|string| serde_json::from_slice::<String>(string).ok()) {
                search(text.as_bytes());
            }
        }
        found
    }

    /// Text or JSON without the secrets.
    pub(crate) fn clean<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.secrets_in(bytes).and_then(|secret| clean_bytes(bytes, &secret)).map_or(bytes.into(), Cow::Owned)
    }

    pub(crate) fn clean_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.clean(text.as_bytes())).into_owned()
    }

    /// What may be written of some records. Titles are cleaned later, and so are requests, a new piece at a time.
    pub(crate) fn strain<'a>(&self, records: &'a [Record]) -> Cow<'a, [Record]> {
        let is_forgotten = |record: &Record| record.conversation().is_some_and(|id| self.has(id));
        if !self.has_secrets() && !records.iter().any(is_forgotten) {
            return records.into();
        }
        let keep = |record: &Record| match record {
            _ if !is_forgotten(record) => Some(self.clean_record(record.clone())),
            Record::Call(call, _) => {
                let mut call = Call { view: None, extras: None, error: None, ..Call::clone(call) };
                call.cache_break.iter_mut().for_each(|found| found.diff.clear());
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
                let of_break = found.flat_map(|found| [&mut found.place, &mut found.diff, &mut found.advice]);
                of_break.chain(&mut call.decision).chain(&mut call.extras).chain(&mut call.error).collect()
            }
        };
        texts.into_iter().for_each(|text| *text = self.clean_text(text));
        record
    }
}

impl Tenant {
    pub fn forgotten(&self) -> Result<Arc<Forgotten>> {
        self.database.read_urgently(|db| self.forgotten_in(db))
    }

    /// As this process last read it.
    pub(crate) fn last_forgotten(&self) -> Result<Arc<Forgotten>> {
        let known = self.database.forgotten.0.lock().get(self.name()).cloned();
        known.map_or_else(|| self.read(|db| self.forgotten_in(db)), Ok)
    }

    pub(crate) fn forgotten_in(&self, db: &mut Db) -> Result<Arc<Forgotten>> {
        let (generation, cache) = (self.generation(db)?, &self.database.forgotten.0);
        if let Some(known) = cache.lock().get(self.name()).filter(|known| known.generation == generation) {
            return Ok(known.clone());
        }
        let forgotten = Arc::new(Forgotten::read(&self.forgotten_facts(db, 0)?, &self.secret, generation));
        cache.lock().insert(self.name().to_owned(), forgotten.clone());
        Ok(forgotten)
    }

    fn forgotten_facts(&self, db: &mut Db, least_version: i64) -> Result<Vec<String>> {
        let select = "SELECT key FROM facts WHERE tenant = ?1 AND key LIKE 'forgotten/%' AND version >= ?2";
        db.column(select, params![self.name(), least_version])
    }

    /// Forgets all that `other` has forgotten. The facts come last, so that a second run ends what a first has left.
    pub(crate) fn forget_like(&self, other: &Tenant) -> Result<()> {
        // Up to format 2 a copy brought the facts and left the texts, so those count as news.
        let known: HashSet<String> = self.read(|db| self.forgotten_facts(db, 1))?.into_iter().collect();
        let as_ours = |fact: String| match fact.strip_prefix(TEXT) {
            Some(form) => format!("{TEXT}{}", hashes::moved(form, &other.secret, &self.secret)),
            None => fact,
        };
        let theirs = other.read(|db| other.forgotten_facts(db, 0))?.into_iter().map(as_ours);
        let facts: BTreeSet<String> = theirs.filter(|fact| !known.contains(fact)).collect();
        let facts = Vec::from_iter(facts);
        if facts.is_empty() {
            return Ok(());
        }
        let news = Forgotten::read(&facts, &self.secret, 0);
        self.forget_all(&Vec::from_iter(news.conversations.iter().copied()))?;
        if let Some(secret) = self.stored_secrets(&news)? {
            self.purge(&secret)?;
        } else if news.has_secrets() {
            self.database.scrub(Erased::Text)?;
        }
        self.transaction(Intent::Exclusive, |db| self.keep_out(db, facts.into_iter()))
    }

    pub(crate) fn keep_conversation_out(&self, db: &mut Db, id: ConversationId) -> Result<()> {
        self.keep_out(db, [format!("{CONVERSATION}{id}")].into_iter())
    }

    pub(super) fn keep_secret_out(&self, db: &mut Db, secret: &Secret) -> Result<()> {
        let forms = secret.forms.iter().filter_map(|form| hashes::describe(&self.secret, form));
        self.keep_out(db, forms.map(|form| format!("{TEXT}{form}")))
    }

    fn keep_out(&self, db: &mut Db, facts: impl Iterator<Item = String>) -> Result<()> {
        let ending = "ON CONFLICT (tenant, key) DO UPDATE SET version = 1";
        let mut upsert = Insert::new("facts (tenant, key, value, version)", ending);
        facts.for_each(|fact| upsert.add(params![self.name(), fact, *"", 1]));
        db.insert(&[upsert])?;
        self.next_generation(db).map(drop)
    }
}
