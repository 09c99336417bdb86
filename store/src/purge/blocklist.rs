//! Reading and extending the stored list of what must not be written again.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use crate::forgotten::{CONVERSATION, TEXT, hashes};
use crate::sql::{Db, Erased, Insert, Intent};
use crate::{ConversationId, Forgotten, Result, Secret, Tenant};

impl Tenant {
    pub fn forgotten(&self) -> Result<Arc<Forgotten>> {
        self.read_urgently(|db| self.forgotten_in(db))
    }

    /// As this process last read it.
    pub(crate) fn last_forgotten(&self) -> Result<Arc<Forgotten>> {
        let known = self.caches.forgotten.lock().get(self.name()).cloned();
        match known {
            Some(known) => Ok(known),
            None => self.read(|db| self.forgotten_in(db)),
        }
    }

    pub(crate) fn forgotten_in(&self, db: &mut Db) -> Result<Arc<Forgotten>> {
        let generation = self.generation(db)?;
        let cache = &self.caches.forgotten;
        if let Some(known) = cache
            .lock()
            .get(self.name())
            .filter(|known| known.generation == generation)
        {
            return Ok(known.clone());
        }
        let forgotten = Arc::new(Forgotten::read(
            &self.forgotten_facts(db, 0)?,
            &self.secret,
            generation,
        ));
        cache
            .lock()
            .insert(self.name().to_owned(), forgotten.clone());
        Ok(forgotten)
    }

    fn forgotten_facts(&self, db: &mut Db, least_version: i64) -> Result<Vec<String>> {
        let select =
            "SELECT key FROM facts WHERE tenant = $1 AND key LIKE 'forgotten/%' AND version >= $2";
        db.column(select, params![self.name(), least_version])
    }

    /// Forgets all that `other` has forgotten. The facts come last, so that a second run ends what a first has left.
    pub(crate) fn forget_same_as(&self, other: &Tenant) -> Result<()> {
        // Up to format 2 a copy brought the facts and left the texts, so those count as new.
        let known: HashSet<String> = self
            .read(|db| self.forgotten_facts(db, 1))?
            .into_iter()
            .collect();
        let as_ours = |fact: String| match fact.strip_prefix(TEXT) {
            Some(form) => format!("{TEXT}{}", hashes::moved(form, &other.secret, &self.secret)),
            None => fact,
        };
        let theirs = other
            .read(|db| other.forgotten_facts(db, 0))?
            .into_iter()
            .map(as_ours);
        let facts: BTreeSet<String> = theirs.filter(|fact| !known.contains(fact)).collect();
        let facts = Vec::from_iter(facts);
        if facts.is_empty() {
            return Ok(());
        }
        let added = Forgotten::read(&facts, &self.secret, 0);
        self.forget_all(&Vec::from_iter(added.conversations.iter().copied()))?;
        if let Some(secret) = self.stored_secrets(&added)? {
            self.purge(&secret)?;
        } else if added.has_secrets() {
            self.database.scrub(Erased::Text)?;
        }
        self.transaction(Intent::Exclusive, |db| self.block(db, facts.into_iter()))
    }

    pub(crate) fn block_conversation(&self, db: &mut Db, id: ConversationId) -> Result<()> {
        self.block(db, [format!("{CONVERSATION}{id}")].into_iter())
    }

    pub(super) fn block_secret(&self, db: &mut Db, secret: &Secret) -> Result<()> {
        let forms = secret
            .forms
            .iter()
            .filter_map(|form| hashes::describe(&self.secret, form));
        self.block(db, forms.map(|form| format!("{TEXT}{form}")))
    }

    fn block(&self, db: &mut Db, facts: impl Iterator<Item = String>) -> Result<()> {
        let ending = "ON CONFLICT (tenant, key) DO UPDATE SET version = 1";
        let mut upsert = Insert::new("facts (tenant, key, value, version)", ending);
        for fact in facts {
            upsert.add(params![self.name(), fact, *"", 1]);
        }
        db.insert(&[upsert])?;
        self.next_generation(db).map(drop)
    }
}
