//! Brings the journal into the store. What cannot be written stays for the next try.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use longhaul_store::{Conversation, Purpose, Record, Result, Tenant};

use super::journal::{MOST_WAITING, body_bytes};
use super::tenant::Records;
use crate::health::{Part, catch_panic};
use crate::host::Event;

/// A backlog is written in parts, so that commits get in between.
const LARGEST_BATCH: usize = 500;

pub fn flush(records: &Records) {
    records.host.waiting(|| flush_now(records));
}

fn flush_now(records: &Records) {
    let mut complete = records.complete_rows.lock();
    let rows = std::mem::take(&mut records.journal.lock().rows);
    for (mut record, completion) in rows {
        if let Record::Call(call, _) = &mut record {
            if let Some(completion) = completion {
                let is_written =
                    !records.health.has(Part::Ledger) && write_rows(records, &mut complete).is_ok();
                let tenant = if is_written {
                    records.host.tenant(&records.tenant).ok()
                } else {
                    None
                };
                catch_panic("completing a ledger row", || {
                    completion(call, tenant.as_ref())
                });
            }
            records.host.notify(Event::Recorded(call));
        }
        complete.push(record);
    }
    // The health route tells of a failure.
    let _ = write_rows(records, &mut complete).and_then(|()| write_the_rest(records));
}

/// The steps and conversations go first, and in the same transaction as the first rows.
fn write_rows(records: &Records, rows: &mut Vec<Record>) -> Result<()> {
    let journal = records.journal.lock();
    let steps = journal.steps.clone();
    let conversations = journal.conversations.clone();
    drop(journal);
    let conversation_rows = conversations
        .values()
        .map(|it| Record::Conversation(Conversation::clone(it)));
    let step_rows = steps.values().map(|step| Record::Step(step.encode()));
    rows.splice(0..0, conversation_rows.chain(step_rows));
    let state_records = steps.len() + conversations.len();
    let mut written = 0;
    let outcome = rows
        .chunks(LARGEST_BATCH)
        .try_for_each(|batch| write_batch(records, batch).map(|()| written += batch.len()));
    let gone = written
        .max(state_records)
        .max(rows.len().saturating_sub(MOST_WAITING));
    let gone: Vec<Record> = rows.drain(..gone).skip(state_records).collect();
    records
        .caches
        .waiting_rows
        .fetch_sub(gone.len(), Ordering::Relaxed);
    records
        .caches
        .waiting_bytes
        .fetch_sub(gone.iter().map(body_bytes).sum(), Ordering::Relaxed);
    let mut journal = records.journal.lock();
    for record in &gone {
        if let Record::Call(call, _) = record {
            journal.charges.remove(&call.id);
            let shortens = call.cut.is_some()
                || call.purpose == Purpose::Compaction
                || call.follows_compaction;
            if shortens && let Some(conversation) = call.conversation {
                records.host.notify(Event::Shortened {
                    tenant: &records.tenant,
                    conversation,
                });
            }
        }
    }
    if written >= state_records {
        remove_unchanged(&mut journal.steps, &steps);
        remove_unchanged(&mut journal.conversations, &conversations);
    }
    outcome
}

/// After a panic each record is tried alone, and a call without its request, so that a bug costs the least.
fn write_batch(records: &Records, batch: &[Record]) -> Result<()> {
    let write = |rows: &[Record]| records.reach(Part::Ledger, |tenant| tenant.write(rows));
    let alone = |record: &Record| match record {
        Record::Call(call, _) => write(&[Record::Call(call.clone(), None)]),
        other => write(std::slice::from_ref(other)),
    };
    catch_panic("writing the ledger", || write(batch)).unwrap_or_else(|| {
        batch.iter().try_for_each(|record| {
            catch_panic("writing one row", || alone(record)).unwrap_or(Ok(()))
        })
    })
}

fn write_the_rest(records: &Records) -> Result<()> {
    let write = |work: &dyn Fn(&Tenant) -> Result<()>| records.reach(Part::Ledger, work);
    let journal = records.journal.lock();
    let summaries = journal.summaries.clone();
    let files = journal.files.clone();
    let facts = journal.facts.clone();
    drop(journal);
    for attempt in summaries {
        write(&|tenant| tenant.add_summary(&attempt))?;
        records.journal.lock().summaries.remove(0);
    }
    for (holder, files) in files {
        write(&|tenant| tenant.hold_files(holder, &files))?;
        records.journal.lock().files.remove(0);
    }
    facts
        .iter()
        .try_for_each(|(key, value)| write(&|tenant| tenant.set_fact(key, value)))?;
    remove_unchanged(&mut records.journal.lock().facts, &facts);
    Ok(())
}

fn remove_unchanged<K: Hash + Eq, V: ?Sized>(
    waiting: &mut HashMap<K, Arc<V>>,
    written: &HashMap<K, Arc<V>>,
) {
    waiting.retain(|key, value| {
        written
            .get(key)
            .is_none_or(|written| !Arc::ptr_eq(value, written))
    });
}
