//! Which of the calls in a harness's log the ledger has already.

use std::collections::HashMap;
use std::ops::Range;

use longhaul_providers::{Seconds, Usage};
use xxhash_rust::xxh3::xxh3_64;

use crate::ledger::read_usage;
use crate::sql::{Intent, Row};
use crate::{CallId, ConversationId, Forgotten, Result, Tenant};

const BATCH: usize = 500;

/// Where a logged call stands in the ledger.
#[derive(Clone, Copy, Debug)]
pub struct LedgerStatus {
    pub conversation: Option<ConversationId>,
    pub is_forgotten: bool,
    pub is_proxied: bool,
}

/// A client's call that went through the proxy, and that no log has been found to have yet.
#[derive(Clone, Debug)]
pub struct ProxiedCall {
    pub id: CallId,
    pub counted: LedgerStatus,
    pub session: Option<String>,
    pub during: Range<Seconds>,
    pub usage: Usage,
    pub estimated: bool,
}

impl LedgerStatus {
    fn new(conversation: Option<ConversationId>, is_proxied: bool, forgotten: &Forgotten) -> LedgerStatus {
        LedgerStatus { conversation, is_forgotten: conversation.is_some_and(|id| forgotten.has(id)), is_proxied }
    }
}

impl ConversationId {
    /// That of a session's log. It is the same in every import, so that what was forgotten stays so.
    pub fn of_logged(session: &str, agent: Option<&str>) -> ConversationId {
        ConversationId(xxh3_64(format!("{session}\n{}", agent.unwrap_or_default()).as_bytes()))
    }
}

impl Tenant {
    /// Those of these keys that a call has as its [`crate::Call::logged_as`].
    pub fn ledger_statuses(&self, keys: &[u64]) -> Result<HashMap<u64, LedgerStatus>> {
        let select = "SELECT logged_as, id, conversation FROM calls
                      WHERE tenant = ?1 AND logged_as IN (SELECT value FROM list(?2))";
        let forgotten = self.read(|db| self.forgotten_in(db))?;
        let read = |row: &mut Row| {
            let (key, id): (u64, u64) = (row.take()?, row.take()?);
            Ok((key, LedgerStatus::new(row.take()?, id != key, &forgotten)))
        };
        let mut found = HashMap::new();
        for keys in keys.chunks(BATCH) {
            found.extend(self.read(|db| db.rows(select, params![self.name(), keys.to_vec()], read))?);
        }
        Ok(found)
    }

    /// Those that began in this period, and those of this session.
    pub fn proxied_calls(&self, period: Range<Seconds>, session: Option<&str>) -> Result<Vec<ProxiedCall>> {
        macro_rules! select {
            ($tables:literal, $condition:literal) => {
                concat!(
                    "SELECT c.id, c.conversation, v.session, c.at, c.duration_ms, c.estimated,
                            c.input, c.cache_read, c.cache_write, c.cache_write_long, c.output FROM ",
                    $tables,
                    " WHERE c.tenant = ?1 AND c.logged_as IS NULL AND c.purpose IN ('step', 'side', 'compaction') AND ",
                    $condition
                )
            };
        }
        let select = concat!(
            select!(
                "calls c LEFT JOIN conversations v ON v.tenant = ?1 AND v.id = c.conversation",
                "c.at >= ?2 AND c.at <= ?3"
            ),
            " UNION ",
            select!("conversations v CROSS JOIN calls c", "v.tenant = ?1 AND v.session = ?4 AND c.conversation = v.id"),
        );
        let forgotten = self.read(|db| self.forgotten_in(db))?;
        let read = |row: &mut Row| {
            let (id, conversation, session) = (row.take()?, row.take()?, row.take()?);
            let (at, duration_ms, estimated): (Seconds, f64, _) = (row.take()?, row.take()?, row.take()?);
            let (counted, usage) =
                (LedgerStatus::new(conversation, true, &forgotten), read_usage(row)?.unwrap_or_default());
            Ok(ProxiedCall { id, counted, session, during: at..at + duration_ms / 1e3, usage, estimated })
        };
        let session = session.map(str::to_owned);
        self.read(|db| db.rows(select, params![self.name(), period.start, period.end, session], read))
    }

    /// Gives calls that went through the proxy the keys that they have in a log.
    pub fn note_logged(&self, keys: &[(CallId, u64)]) -> Result<()> {
        let update = "UPDATE calls SET logged_as = ?3 WHERE tenant = ?1 AND id = ?2";
        keys.chunks(BATCH).try_for_each(|keys| {
            self.transaction(Intent::Background, |db| {
                keys.iter().try_for_each(|(id, key)| db.execute(update, params![self.name(), id, key]).map(drop))
            })
        })
    }
}
