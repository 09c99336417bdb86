//! What this process has lately seen in the archive, so that a request costs no look at the past that it repeats.

use hashlink::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{ConversationId, Forgotten, Tenant};

/// A conversation that goes on keeps about thirty in use.
const MOST_KEYS: usize = 50_000;

pub(crate) struct RecentlyArchived(Mutex<LruCache<Key, (), FxBuildHasher>>);

/// A conversation's piece, or its hold on a content.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key(u64);

/// Makes the keys of one tenant. They change when anything is removed, and with each new connection, which may be to a
/// database that was restored.
#[derive(Clone, Copy)]
pub(super) struct Keys(u64);

impl Keys {
    pub fn of(tenant: &Tenant, forgotten: &Forgotten) -> Keys {
        let seed = forgotten.generation ^ tenant.database.connections_made().rotate_left(32);
        Keys(xxh3_64_with_seed(tenant.name().as_bytes(), seed))
    }

    pub fn key(self, holder: ConversationId, name: &[u8]) -> Key {
        Key(xxh3_64_with_seed(name, xxh3_64_with_seed(&holder.0.to_le_bytes(), self.0)))
    }
}

impl Default for RecentlyArchived {
    fn default() -> RecentlyArchived {
        RecentlyArchived(Mutex::new(LruCache::with_hasher(MOST_KEYS, FxBuildHasher)))
    }
}

impl RecentlyArchived {
    pub(super) fn has(&self, key: Key) -> bool {
        self.0.lock().get(&key).is_some()
    }

    pub(super) fn extend(&self, keys: impl Iterator<Item = Key>) {
        self.0.lock().extend(keys.map(|key| (key, ())));
    }
}
