//! What must not be written again: forgotten conversations, and purged secrets, of which only keyed hashes are kept.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Secret, clean_bytes};
use crate::sql::Db;
use crate::{Call, ConversationId, Record, Result, Tenant};

const CONVERSATION: &str = "forgotten/conversation/";
const TEXT: &str = "forgotten/text/";

/// The newest [`Forgotten`] of each tenant.
#[derive(Default)]
pub(crate) struct ForgottenCache(Mutex<HashMap<String, Arc<Forgotten>>>);

pub struct Forgotten {
    pub(crate) generation: u64,
    conversations: HashSet<ConversationId>,
    key: [u8; 32],
    /// The length and hash of each form of each secret, listed under its [`start_of`]. Empty without secrets.
    forms: Vec<Vec<(usize, blake3::Hash)>>,
}

/// Sixteen keyed bits of a text's first eight bytes: enough to pass over most places, too few to guess it by.
fn start_of(key: &[u8; 32], first: &[u8; 8]) -> usize {
    let factor = u64::from_le_bytes(key.as_chunks().0[0]) | 1;
    (u64::from_le_bytes(*first).wrapping_mul(factor) >> 48) as usize
}

impl Forgotten {
    pub(crate) fn has(&self, conversation: ConversationId) -> bool {
        self.conversations.contains(&conversation)
    }

    pub fn has_secrets(&self) -> bool {
        !self.forms.is_empty()
    }

    /// The secrets that stand whole in `source`. With them, even their ends can be removed from what is cut from it.
    pub fn secrets_in(&self, source: &[u8]) -> Option<Secret> {
        let places = self.has_secrets().then(|| source.array_windows().enumerate())?;
        let found = places.flat_map(|(at, first)| {
            self.forms[start_of(&self.key, first)].iter().filter_map(move |(length, hash)| {
                source.get(at..at + length).filter(|text| blake3::keyed_hash(&self.key, text) == *hash)
            })
        });
        let found: BTreeSet<&[u8]> = found.collect();
        (!found.is_empty()).then(|| Secret::spelled(found))
    }

    /// Text or JSON without the secrets.
    pub(crate) fn clean<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.secrets_in(bytes).and_then(|secret| clean_bytes(bytes, &secret)).map_or(bytes.into(), Cow::Owned)
    }

    pub(crate) fn clean_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.clean(text.as_bytes())).into_owned()
    }

    /// What may be written of some records. Requests are cleaned later, a new piece at a time.
    pub(crate) fn strain<'a>(&self, records: &'a [Record]) -> Cow<'a, [Record]> {
        let is_forgotten = |record: &Record| record.conversation().is_some_and(|id| self.has(id));
        if !self.has_secrets() && !records.iter().any(is_forgotten) {
            return records.into();
        }
        let keep = |record: &Record| match record {
            _ if !is_forgotten(record) => Some(self.clean_record(record.clone())),
            Record::Call(call, _) => {
                let mut call = Call { view: None, extras: None, ..Call::clone(call) };
                call.cache_break.iter_mut().for_each(|found| found.diff.clear());
                Some(self.clean_record(Record::Call(call.into(), None)))
            }
            _ => None,
        };
        records.iter().filter_map(keep).collect()
    }

    fn clean_record(&self, mut record: Record) -> Record {
        let texts = match &mut record {
            Record::Conversation(conversation) => vec![&mut conversation.title],
            Record::Step(step) => vec![&mut step.state],
            Record::Notice(notice) => vec![&mut notice.text],
            Record::Call(call, _) => {
                let found = call.cache_break.iter_mut();
                let of_break = found.flat_map(|found| [&mut found.place, &mut found.diff, &mut found.advice]);
                of_break.chain(&mut call.decision).collect()
            }
        };
        texts.into_iter().for_each(|text| *text = self.clean_text(text));
        record
    }

    fn add_form(&mut self, fact: &str) -> Option<()> {
        let (start, rest) = fact.split_once('/')?;
        let (length, hash) = rest.split_once('/')?;
        self.forms.resize(1 << 16, Vec::new());
        self.forms[usize::from(start.parse::<u16>().ok()?)].push((length.parse().ok()?, hash.parse().ok()?));
        Some(())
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
        let mut forgotten =
            Forgotten { generation, conversations: HashSet::new(), key: self.secret, forms: Vec::new() };
        let select = "SELECT key FROM facts WHERE tenant = ?1 AND key LIKE 'forgotten/%'";
        for fact in db.column::<String>(select, params![self.name()])? {
            forgotten
                .conversations
                .extend(fact.strip_prefix(CONVERSATION).and_then(|id| id.parse::<ConversationId>().ok()));
            fact.strip_prefix(TEXT).and_then(|form| forgotten.add_form(form));
        }
        let forgotten = Arc::new(forgotten);
        cache.lock().insert(self.name().to_owned(), forgotten.clone());
        Ok(forgotten)
    }

    pub(crate) fn keep_conversation_out(&self, db: &mut Db, id: ConversationId) -> Result<()> {
        self.keep_out(db, [format!("{CONVERSATION}{id}")].into_iter())
    }

    pub(super) fn keep_secret_out(&self, db: &mut Db, secret: &Secret) -> Result<()> {
        let fact = |form: &Vec<u8>| {
            let (start, hash) = (start_of(&self.secret, form.first_chunk()?), blake3::keyed_hash(&self.secret, form));
            Some(format!("{TEXT}{start}/{}/{hash}", form.len()))
        };
        self.keep_out(db, secret.forms.iter().filter_map(fact))
    }

    fn keep_out(&self, db: &mut Db, mut facts: impl Iterator<Item = String>) -> Result<()> {
        let insert = "INSERT INTO facts (tenant, key, value) VALUES (?1, ?2, '') ON CONFLICT DO NOTHING";
        facts.try_for_each(|fact| db.execute(insert, params![self.name(), fact]).map(drop))?;
        self.next_generation(db).map(drop)
    }
}
