//! Copying one store into another. What the target has already stays, unless the source's is newer. What either has
//! forgotten leaves the target and stays out of it. What retention removed from one is kept if the other has it.

mod filter;
mod tables;

use filter::CopyFilter;
use tables::{FACTS, MERGED_FACTS, TABLES, TableCopy};

use crate::files::COPIED_IN;
use crate::ledger::{self, CALL_COLUMNS, StoreColumns};
use crate::scan::{Fields, Table};
use crate::sql::{Db, Intent, Row, Value};
use crate::{Call, CallId, Result, Store, Tenant};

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
            to.forget_same_as(&from)?;
            let transfer = Transfer {
                filter: CopyFilter::between(&from, &to)?,
                from,
                to,
            };
            let facts = if transfer.from.secret == transfer.to.secret {
                &FACTS
            } else {
                &MERGED_FACTS
            };
            for copy in TABLES.iter().chain([facts]) {
                let rows = transfer.copy_table(copy)?;
                copied.rows += rows;
                if copy.table.name == Table::CONVERSATIONS.name {
                    copied.conversations += rows;
                }
            }
            transfer.copy_calls(&mut copied)?;
            transfer.finish()?;
        }
        Ok(copied)
    }
}

/// One tenant's share of a copy.
struct Transfer {
    from: Tenant,
    to: Tenant,
    filter: CopyFilter,
}

impl Transfer {
    fn copy_table(&self, copy: &TableCopy) -> Result<u64> {
        let insert = copy.insert();
        let mut copied = 0;
        self.each_page(copy.table, &copy.columns(), |db, rows| {
            for row in &rows {
                copied += db.execute(&insert, row)?;
            }
            Ok(())
        })?;
        Ok(copied)
    }

    /// The target's sums count only the calls that are new to it.
    fn copy_calls(&self, copied: &mut Copied) -> Result<()> {
        let columns = format!("tenant, id, project, request, serial, {CALL_COLUMNS}");
        let read = |values: Vec<Value<'static>>| {
            let mut row = Row::new(values.into_iter().skip(2).collect());
            Ok((
                row.take::<String>()?,
                row.take()?,
                row.take()?,
                ledger::read(&mut row)?,
            ))
        };
        self.each_page(
            Table::CALLS,
            &Vec::from_iter(columns.split(',').map(str::trim)),
            |db, rows| {
                let rows = rows.into_iter().map(read).collect::<Result<Vec<_>>>()?;
                let calls: Vec<_> = rows
                    .iter()
                    .map(|&(ref project, request, serial, ref call)| {
                        (
                            call,
                            StoreColumns {
                                project,
                                request,
                                serial,
                            },
                        )
                    })
                    .collect();
                let added = ledger::add(db, self.to.name(), Vec::new(), &calls)?;
                copied.calls += added;
                copied.rows += added + self.restore_requests(db, &calls)?;
                Ok(())
            },
        )
    }

    /// Gives calls back what retention took from them.
    fn restore_requests(&self, db: &mut Db, calls: &[(&Call, StoreColumns)]) -> Result<u64> {
        let select = format!(
            "SELECT id FROM calls WHERE tenant = $1 AND request IS NULL AND id {}",
            self.to.dialect().in_list("$2")
        );
        let update =
            "UPDATE calls SET request = $3, view = $4, extras = $5, break_diff = $6, error = $7
                      WHERE tenant = $1 AND id = $2";
        let archived = calls
            .iter()
            .filter(|(_, columns)| columns.request.is_some());
        let ids: Vec<u64> = archived.clone().map(|(call, _)| call.id.0).collect();
        let bare: Vec<CallId> = db.column(&select, params![self.to.name(), ids])?;
        for (call, columns) in archived.filter(|(call, _)| bare.contains(&call.id)) {
            let diff = call.cache_break.as_ref().map(|found| &found.diff);
            db.execute(
                update,
                params![
                    self.to.name(),
                    call.id,
                    columns.request,
                    call.view,
                    call.extras,
                    diff,
                    call.error
                ],
            )?;
        }
        Ok(bare.len() as u64)
    }

    /// Gives `write` the rows that the filter lets through, in a transaction of the target.
    /// `names` start with the tenant and the key.
    fn each_page(
        &self,
        table: Table,
        names: &[&str],
        mut write: impl FnMut(&mut Db, Vec<Vec<Value<'static>>>) -> Result<()>,
    ) -> Result<()> {
        let others = &names[table.key.len() + 1..];
        let selected = if others.is_empty() {
            "1".into()
        } else {
            others.join(", ")
        };
        self.from.scan(table, &selected, |page| {
            let mut rows = Vec::new();
            for (mut values, mut row) in page {
                values.extend(row.values().take(others.len()));
                rows.extend(self.filter.apply(table, Fields { names, values })?);
            }
            self.to.transaction(Intent::Background, |db| {
                self.filter.check(&*self.to.forgotten_in(db)?)?;
                write(db, rows)
            })
        })
    }

    /// Marks the target so that new messages are indexed, files are written, and a running proxy drops its caches.
    fn finish(&self) -> Result<()> {
        self.to.set_fact(COPIED_IN, "yes")?;
        self.to.transaction(Intent::Exclusive, |db| {
            db.execute(
                "UPDATE conversations SET searchable = 0 WHERE tenant = $1",
                params![self.to.name()],
            )?;
            self.to.next_generation(db).map(drop)
        })
    }
}
