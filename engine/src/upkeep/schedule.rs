//! The held requests, each with its caller's credential, and when each is due.

use std::collections::HashMap;

use longhaul_providers::Seconds;
use longhaul_store::ConversationId;
use parking_lot::Mutex;

use super::Held;

type Key = (String, ConversationId);

pub struct Schedule<C> {
    slots: Mutex<HashMap<Key, Slot<C>>>,
    most_bytes: usize,
}

struct Slot<C> {
    /// `None` while a job has it.
    held: Option<Held>,
    /// Tells the job's request from a later one.
    print: u64,
    credential: C,
}

fn key(held: &Held) -> Key {
    (held.cx.records.tenant.clone(), held.position.id())
}

impl<C: Clone> Schedule<C> {
    pub fn new(most_bytes: usize) -> Schedule<C> {
        Schedule { slots: Mutex::default(), most_bytes }
    }

    /// Past the limit, the oldest go.
    pub fn hold(&self, held: Held, credential: C) {
        let mut slots = self.slots.lock();
        slots.insert(key(&held), Slot { print: held.position.print, held: Some(held), credential });
        while waiting(&slots).map(|held| held.request.prompt.body.len()).sum::<usize>() > self.most_bytes {
            let oldest = waiting(&slots).min_by(|a, b| a.request.envelope.at.total_cmp(&b.request.envelope.at));
            oldest.map(key).and_then(|key| slots.remove(&key));
        }
    }

    /// The conversation has gone on.
    pub fn release(&self, tenant: &str, conversation: ConversationId) {
        self.slots.lock().remove(&(tenant.to_owned(), conversation));
    }

    /// Makes a held request due. False if it is not held.
    pub fn wake(&self, tenant: &str, conversation: ConversationId, now: Seconds) -> bool {
        let mut slots = self.slots.lock();
        let held = slots.get_mut(&(tenant.to_owned(), conversation)).and_then(|slot| slot.held.as_mut());
        held.map(|held| (held.due, held.is_fresh) = (now, true)).is_some()
    }

    pub fn next_due(&self) -> Option<Seconds> {
        waiting(&self.slots.lock()).map(|held| held.due).min_by(f64::total_cmp)
    }

    /// The one that has been due longest. It must be put back.
    pub fn take_due(&self, now: Seconds) -> Option<(Held, C)> {
        let due = |slot: &Slot<C>| slot.held.as_ref().map_or(Seconds::INFINITY, |held| held.due);
        let mut slots = self.slots.lock();
        let slot = slots.values_mut().min_by(|a, b| due(a).total_cmp(&due(b)))?;
        Some((slot.held.take_if(|held| held.due <= now)?, slot.credential.clone()))
    }

    /// Holds it on if it `goes_on`, unless a newer request has come meanwhile.
    pub fn put_back(&self, held: Held, goes_on: bool, now: Seconds) {
        let (key, mut slots) = (key(&held), self.slots.lock());
        if let Some(slot) = slots.get_mut(&key).filter(|slot| slot.held.is_none() && slot.print == held.position.print)
        {
            slot.held = held.held_on(now).filter(|_| goes_on);
            if slot.held.is_none() {
                slots.remove(&key);
            }
        }
    }
}

fn waiting<C>(slots: &HashMap<Key, Slot<C>>) -> impl Iterator<Item = &Held> {
    slots.values().filter_map(|slot| slot.held.as_ref())
}
