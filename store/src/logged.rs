//! Which of the calls in a harness's log the ledger has already.

use std::collections::HashMap;
use std::ops::Range;

use longhaul_providers::{Seconds, Usage};

use crate::ledger::read_usage;
use crate::sql::{Intent, Row};
use crate::{CallId, ConversationId, Forgotten, Result, Tenant};

const BATCH: usize = 500;

/// What the ledger knows of a logged call.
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
    fn new(
        conversation: Option<ConversationId>,
        is_proxied: bool,
        forgotten: &Forgotten,
    ) -> LedgerStatus {
        LedgerStatus {
            conversation,
            is_forgotten: conversation.is_some_and(|id| forgotten.has(id)),
            is_proxied,
        }
    }
}

impl Tenant {
    /// Those of these keys that a call has as its [`crate::Call::logged_as`].
    pub fn ledger_statuses(&self, keys: &[u64]) -> Result<HashMap<u64, LedgerStatus>> {
        let select = format!(
            "SELECT logged_as, id, conversation FROM {}",
            self.dialect()
                .rows_by_key("calls", "tenant = $1", "logged_as", "$2")
        );
        let forgotten = self.read(|db| self.forgotten_in(db))?;
        let read = |row: &mut Row| {
            let key: u64 = row.take()?;
            let id: u64 = row.take()?;
            Ok((key, LedgerStatus::new(row.take()?, id != key, &forgotten)))
        };
        let mut found = HashMap::new();
        for keys in keys.chunks(BATCH) {
            found.extend(
                self.read(|db| db.rows(&select, params![self.name(), keys.to_vec()], read))?,
            );
        }
        Ok(found)
    }

    /// Those that began in this period, and those of this session.
    pub fn proxied_calls(
        &self,
        period: Range<Seconds>,
        session: Option<&str>,
    ) -> Result<Vec<ProxiedCall>> {
        let columns = "c.id, c.conversation, v.session, c.at, c.duration_ms, c.estimated,
                       c.input, c.cache_read, c.cache_write, c.cache_write_long, c.output";
        let is_unlogged =
            "c.tenant = $1 AND c.logged_as IS NULL AND c.purpose IN ('step', 'side', 'compaction')";
        let select = format!(
            "SELECT {columns} FROM calls c LEFT JOIN conversations v ON v.tenant = $1 AND v.id = c.conversation
             WHERE {is_unlogged} AND c.at >= $2 AND c.at <= $3
             UNION SELECT {columns} FROM conversations v CROSS JOIN calls c
             WHERE {is_unlogged} AND v.tenant = $1 AND v.session = $4 AND c.conversation = v.id"
        );
        let forgotten = self.read(|db| self.forgotten_in(db))?;
        let read = |row: &mut Row| {
            let id = row.take()?;
            let conversation = row.take()?;
            let session = row.take()?;
            let at: Seconds = row.take()?;
            let duration_ms: f64 = row.take()?;
            let estimated = row.take()?;
            let counted = LedgerStatus::new(conversation, true, &forgotten);
            let usage = read_usage(row)?.unwrap_or_default();
            Ok(ProxiedCall {
                id,
                counted,
                session,
                during: at..at + duration_ms / 1e3,
                usage,
                estimated,
            })
        };
        let session = session.map(str::to_owned);
        self.read(|db| {
            db.rows(
                &select,
                params![self.name(), period.start, period.end, session],
                read,
            )
        })
    }

    /// Gives calls that went through the proxy the keys that they have in a log.
    pub fn note_logged(&self, keys: &[(CallId, u64)]) -> Result<()> {
        let update = "UPDATE calls SET logged_as = $3 WHERE tenant = $1 AND id = $2";
        for keys in keys.chunks(BATCH) {
            self.transaction(Intent::Background, |db| {
                keys.iter().try_for_each(|(id, key)| {
                    db.execute(update, params![self.name(), id, key]).map(drop)
                })
            })?;
        }
        Ok(())
    }
}
