//! The held requests, each with its caller's credential, and when each is due.

use std::collections::BTreeSet;

use hashlink::LinkedHashMap;
use longhaul_providers::Seconds;
use longhaul_store::ConversationId;
use parking_lot::Mutex;

use super::held::Held;
use super::waiting::Waiting;

/// One whose body is left to the archive takes about 3 KB.
const MOST_HELD: usize = 20_000;
/// Bodies that wait for their cache's expiry get this share of the memory for all.
const WAITING_SHARE: usize = 8;

type Key = (String, ConversationId);

pub struct Schedule<C> {
    slots: Mutex<Slots<C>>,
    most_bytes: usize,
}

/// The maps are queues in the order of arrival, so that the oldest request is the first to go.
struct Slots<C> {
    all: LinkedHashMap<Key, Slot<C>>,
    /// The size of each body that is in memory.
    bodies: LinkedHashMap<Key, usize>,
    /// The bits of a time that is not negative sort as it does.
    by_due: BTreeSet<(u64, Key)>,
}

struct Slot<C> {
    /// `None` while a job has it.
    held: Option<Waiting>,
    /// Tells the job's request from a later one.
    fingerprint: u64,
    credential: C,
}

/// A request that has been taken from its slot. It must be put back.
pub struct Ticket {
    key: Key,
    fingerprint: u64,
}

impl Ticket {
    pub fn of<R>(held: &Held<R>) -> Ticket {
        Ticket {
            key: (held.cx.records.tenant.clone(), held.position.id()),
            fingerprint: held.position.fingerprint,
        }
    }
}

impl<C: Clone> Schedule<C> {
    pub fn new(most_bytes: usize) -> Schedule<C> {
        let slots = Slots {
            all: LinkedHashMap::new(),
            bodies: LinkedHashMap::new(),
            by_due: BTreeSet::new(),
        };
        Schedule {
            slots: Mutex::new(slots),
            most_bytes,
        }
    }

    pub fn hold(&self, held: Held, credential: C) {
        let Ticket { key, fingerprint } = Ticket::of(&held);
        let mut slots = self.slots.lock();
        slots.remove(&key);
        if held.request.prompt.body.len() <= self.most_bytes {
            slots.all.insert(
                key.clone(),
                Slot {
                    held: None,
                    fingerprint,
                    credential,
                },
            );
            slots.put(key, Waiting::new(held));
            slots.make_room(self.most_bytes);
        }
    }

    /// The conversation has gone on.
    pub fn release(&self, tenant: &str, conversation: ConversationId) {
        self.slots.lock().remove(&(tenant.to_owned(), conversation));
    }

    /// Makes a held request due. False if it is not held.
    pub fn wake(&self, tenant: &str, conversation: ConversationId, now: Seconds) -> bool {
        let key = (tenant.to_owned(), conversation);
        let mut slots = self.slots.lock();
        let Some(mut held) = slots.take(&key) else {
            return false;
        };
        held.0.due = now;
        held.0.is_fresh = true;
        slots.put(key, held);
        true
    }

    pub fn next_due(&self) -> Option<Seconds> {
        self.slots
            .lock()
            .by_due
            .first()
            .map(|(due, _)| Seconds::from_bits(*due))
    }

    /// The one that has been due longest.
    pub fn take_due(&self, now: Seconds) -> Option<(Waiting, C)> {
        let mut slots = self.slots.lock();
        let (_, key) = slots
            .by_due
            .first()
            .filter(|(due, _)| Seconds::from_bits(*due) <= now)?
            .clone();
        Some((slots.take(&key)?, slots.all.get(&key)?.credential.clone()))
    }

    /// Holds it on, or frees its slot, unless a newer request has come meanwhile.
    pub fn put_back(&self, Ticket { key, fingerprint }: Ticket, held: Option<Held>) {
        let mut slots = self.slots.lock();
        if slots
            .all
            .get(&key)
            .is_some_and(|slot| slot.held.is_none() && slot.fingerprint == fingerprint)
        {
            match held {
                Some(held) => slots.put(key, Waiting::new(held)),
                None => slots.remove(&key),
            }
            slots.make_room(self.most_bytes);
        }
    }
}

impl<C> Slots<C> {
    fn put(&mut self, key: Key, held: Waiting) {
        let Some(slot) = self.all.get_mut(&key) else {
            return;
        };
        self.bodies
            .extend(held.body_bytes().map(|bytes| (key.clone(), bytes)));
        self.by_due.insert((order(held.0.due), key));
        slot.held = Some(held);
    }

    fn take(&mut self, key: &Key) -> Option<Waiting> {
        let held = self.all.get_mut(key)?.held.take()?;
        self.bodies.remove(key);
        self.by_due.remove(&(order(held.0.due), key.clone()));
        Some(held)
    }

    fn remove(&mut self, key: &Key) {
        self.take(key);
        self.all.remove(key);
    }

    /// Leaves the oldest bodies to the archive, but for those that are needed at once. If that is not enough, the
    /// oldest requests go.
    fn make_room(&mut self, most_bytes: usize) {
        let mut bytes: usize = self.bodies.values().sum();
        let all = &mut self.all;
        self.bodies.retain_with_order(|key, size| {
            let Some(slot) = all.get_mut(key) else {
                return false;
            };
            let Some(held) = &mut slot.held else {
                return true;
            };
            if bytes <= most_bytes / WAITING_SHARE || held.0.is_fresh {
                return true;
            }
            held.leave_body_to_archive();
            bytes -= *size;
            false
        });
        while bytes > most_bytes
            && let Some((oldest, size)) = self.bodies.pop_front()
        {
            self.remove(&oldest);
            bytes -= size;
        }
        if self.all.len() > MOST_HELD
            && let Some(oldest) = self.all.keys().next().cloned()
        {
            self.remove(&oldest);
        }
    }
}

fn order(time: Seconds) -> u64 {
    time.max(0.0).abs().to_bits()
}
