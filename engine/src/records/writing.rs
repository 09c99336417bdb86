//! Brings the journal into the store. What cannot be written stays for the next try.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use longhaul_store::{Conversation, Purpose, Record, Result, Tenant};

use super::Records;
use super::journal::body_bytes;
use crate::health::{Part, contain};
use crate::host::Event;

/// While the store is away, the oldest rows go once this many wait.
pub(super) const MOST_WAITING: usize = 100_000;
/// A backlog is written in parts, so that commits get in between.
const LARGEST_BATCH: usize = 500;

impl Records {
    pub fn write(&self) {
        self.host.waiting(|| self.write_now());
    }

    fn write_now(&self) {
        let mut complete = self.complete_rows.lock();
        let rows = std::mem::take(&mut self.journal.lock().rows);
        for (mut record, completion) in rows {
            if let Record::Call(call, _) = &mut record {
                if let Some(completion) = completion {
                    let is_written = !self.health.has(Part::Ledger) && self.write_rows(&mut complete).is_ok();
                    let tenant = self.host.tenant(&self.tenant).ok().filter(|_| is_written);
                    contain("completing a ledger row", || completion(call, tenant.as_ref()));
                }
                self.host.notify(Event::Recorded(call));
            }
            complete.push(record);
        }
        // The health route tells of a failure.
        let _ = self.write_rows(&mut complete).and_then(|()| self.write_the_rest());
    }

    /// The steps and conversations go first, and in the same transaction as the first rows.
    fn write_rows(&self, rows: &mut Vec<Record>) -> Result<()> {
        let (steps, conversations) = {
            let journal = self.journal.lock();
            (journal.steps.clone(), journal.conversations.clone())
        };
        let state =
            (conversations.values().map(|conversation| Record::Conversation(Conversation::clone(conversation))))
                .chain(steps.values().map(|step| Record::Step(step.encode())));
        rows.splice(0..0, state);
        let (state_records, mut written) = (steps.len() + conversations.len(), 0);
        let outcome =
            rows.chunks(LARGEST_BATCH).try_for_each(|batch| self.write_batch(batch).map(|()| written += batch.len()));
        let gone = written.max(state_records).max(rows.len().saturating_sub(MOST_WAITING));
        let gone: Vec<Record> = rows.drain(..gone).skip(state_records).collect();
        self.memory.waiting_rows.fetch_sub(gone.len(), Ordering::Relaxed);
        self.memory.waiting_bytes.fetch_sub(gone.iter().map(body_bytes).sum(), Ordering::Relaxed);
        let mut journal = self.journal.lock();
        for record in &gone {
            if let Record::Call(call, _) = record {
                journal.charges.remove(&call.id);
                let shortens = call.cut.is_some() || call.purpose == Purpose::Compaction || call.follows_compaction;
                if shortens && let Some(conversation) = call.conversation {
                    self.host.notify(Event::Shortened { tenant: &self.tenant, conversation });
                }
                let reply_bytes = journal.replies.remove(&call.id).map_or(0, |text| text.len());
                self.memory.waiting_bytes.fetch_sub(reply_bytes, Ordering::Relaxed);
            }
        }
        if written >= state_records {
            remove_unchanged(&mut journal.steps, &steps);
            remove_unchanged(&mut journal.conversations, &conversations);
        }
        outcome
    }

    /// After a panic each record is tried alone, and a call without its request, so that a bug costs the least.
    fn write_batch(&self, batch: &[Record]) -> Result<()> {
        let replies = self.journal.lock().replies.clone();
        let write =
            |records: &[Record]| self.reach(Part::Ledger, |tenant| tenant.write_with_replies(records, &replies));
        let alone = |record: &Record| match record {
            Record::Call(call, _) => write(&[Record::Call(call.clone(), None)]),
            other => write(std::slice::from_ref(other)),
        };
        contain("writing the ledger", || write(batch)).unwrap_or_else(|| {
            batch.iter().try_for_each(|record| contain("writing one row", || alone(record)).unwrap_or(Ok(())))
        })
    }

    fn write_the_rest(&self) -> Result<()> {
        let write = |work: &dyn Fn(&Tenant) -> Result<()>| self.reach(Part::Ledger, work);
        let (summaries, files, facts) = {
            let journal = self.journal.lock();
            (journal.summaries.clone(), journal.files.clone(), journal.facts.clone())
        };
        for attempt in summaries {
            write(&|tenant| tenant.add_summary(&attempt))?;
            self.journal.lock().summaries.remove(0);
        }
        for (holder, files) in files {
            write(&|tenant| tenant.hold_files(holder, &files))?;
            self.journal.lock().files.remove(0);
        }
        facts.iter().try_for_each(|(key, value)| write(&|tenant| tenant.set_fact(key, value)))?;
        remove_unchanged(&mut self.journal.lock().facts, &facts);
        Ok(())
    }
}

fn remove_unchanged<K: Hash + Eq, V: ?Sized>(waiting: &mut HashMap<K, Arc<V>>, written: &HashMap<K, Arc<V>>) {
    waiting.retain(|key, value| written.get(key).is_none_or(|written| !Arc::ptr_eq(value, written)));
}
