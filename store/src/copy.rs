//! Copying one store into another. What the target has already stays, unless the source's is newer.

use crate::ledger::{self, Filing, call_columns};
use crate::scan::Table;
use crate::sql::{Intent, Row, places};
use crate::{Result, Store, Tenant};

/// Each table, its other columns, and when a stored row is replaced. What a row refers to comes before it.
const TABLES: [(Table, &str, Option<&str>); 13] = [
    (
        Table::TOKENS,
        "role, label, created_at, revoked_at",
        Some("tokens.revoked_at IS NULL AND excluded.revoked_at > 0"),
    ),
    (Table::CONTENTS, "data", None),
    (Table::HOLDS, "", None),
    (Table::FILES, "content", None),
    (Table::PIECES, "kind, data", None),
    (Table::REVISIONS, "parent, conversation, edits", None),
    (
        Table::CONVERSATIONS,
        "parent, title, harness, project, session, agent, run, side, head, started_at, active_at, erased",
        Some("conversations.active_at < excluded.active_at"),
    ),
    (Table::CONTROLS, "controls, steering", None),
    (Table::STEPS, "loose, anchor, conversation, view, at, state, packed_state", Some("steps.at < excluded.at")),
    (Table::SUMMARIES, "at, reason, method, verdict, findings, usd, tokens_before, tokens_after, text, summary", None),
    (Table::NOTICES, "conversation, at, kind, text", None),
    (Table::SECOND_CAUSES, "cause", None),
    (Table::FACTS, "value", None),
];

/// What a copy added or updated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Copied {
    pub conversations: u64,
    pub calls: u64,
    /// Of all kinds.
    pub rows: u64,
}

impl Store {
    /// Safe to run again, also after an interruption. Several stores can be copied into one.
    pub fn copy_to(&self, target: &Store) -> Result<Copied> {
        let mut copied = Copied::default();
        for name in self.tenant_names()? {
            let from = self.tenant(&name)?;
            let to = target.tenant_with_secret(&name, from.secret)?;
            for (table, columns, replace_if) in TABLES {
                let rows = from.copy_table(&to, table, columns, replace_if)?;
                copied.rows += rows;
                copied.conversations += if table.name == Table::CONVERSATIONS.name { rows } else { 0 };
            }
            let calls = from.copy_calls(&to)?;
            copied.calls += calls;
            copied.rows += calls;
            to.settle_copy(from.read(|db| from.generation(db))?)?;
        }
        Ok(copied)
    }
}

impl Tenant {
    fn copy_table(&self, to: &Tenant, table: Table, columns: &str, replace_if: Option<&str>) -> Result<u64> {
        let others: Vec<&str> = columns.split_terminator(", ").collect();
        let all = [&["tenant"], table.key, &others].concat();
        let conflict = replace_if.map_or("DO NOTHING".into(), |condition| {
            let tenant = if table.name == Table::TOKENS.name { "" } else { "tenant, " };
            let set: Vec<String> = others.iter().map(|column| format!("{column} = excluded.{column}")).collect();
            format!("({tenant}{}) DO UPDATE SET {} WHERE {condition}", table.key.join(", "), set.join(", "))
        });
        let (names, places) = (all.join(", "), places(all.len()));
        let insert = format!("INSERT INTO {} ({names}) VALUES ({places}) ON CONFLICT {conflict}", table.name);
        let mut copied = 0;
        self.scan(table, if others.is_empty() { "1" } else { columns }, |page| {
            to.transaction(Intent::Background, |db| {
                for (mut values, mut row) in page {
                    values.extend(row.values().take(others.len()));
                    copied += db.execute(&insert, &values)?;
                }
                Ok(())
            })
        })?;
        Ok(copied)
    }

    /// The target's sums count only the calls that are new to it.
    fn copy_calls(&self, to: &Tenant) -> Result<u64> {
        let mut copied = 0;
        self.scan(Table::CALLS, concat!("project, request, serial, ", call_columns!()), |page| {
            let read = |mut row: Row| Ok((row.take::<String>()?, row.take()?, row.take()?, ledger::read(&mut row)?));
            let rows = page.into_iter().map(|(_, row)| read(row)).collect::<Result<Vec<_>>>()?;
            let calls: Vec<_> = rows
                .iter()
                .map(|&(ref project, request, serial, ref call)| (call, Filing { project, request, serial }))
                .collect();
            copied += to.transaction(Intent::Background, |db| ledger::add(db, to.name(), Vec::new(), &calls))?;
            Ok(())
        })?;
        Ok(copied)
    }

    /// Has new messages indexed, and removes again what the copy brought back of forgotten conversations.
    fn settle_copy(&self, source_generation: u64) -> Result<()> {
        // The copied facts say up to which generation each machine has tidied its files.
        let catch_up = "UPDATE tenants SET generation = ?2 WHERE name = ?1 AND generation < ?2";
        let reindex = "UPDATE conversations SET searchable = 0 WHERE tenant = ?1";
        let forget_again = "UPDATE conversations SET erased = 1 WHERE tenant = ?1 AND erased = 2 AND (
                                EXISTS (SELECT 1 FROM pieces WHERE tenant = ?1 AND conversation = conversations.id) OR
                                EXISTS (SELECT 1 FROM steps WHERE tenant = ?1 AND conversation = conversations.id))";
        self.transaction(Intent::Exclusive, |db| {
            db.execute(catch_up, params![self.name(), source_generation])?;
            db.execute(reindex, params![self.name()])?;
            db.execute(forget_again, params![self.name()])?;
            self.next_generation(db)
        })?;
        self.expire(f64::MIN).map(drop)
    }
}
