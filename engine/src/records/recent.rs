//! A map that lets go of what was used longest ago.

use std::hash::Hash;

use hashlink::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

pub(crate) struct Recent<K, V> {
    contents: Mutex<Contents<K, V>>,
    most_weight: usize,
    weigh: fn(&V) -> usize,
}

struct Contents<K, V> {
    weighed: LruCache<K, (V, usize), FxBuildHasher>,
    weight: usize,
}

impl<K: Hash + Eq, V: Clone> Recent<K, V> {
    pub fn new(most_weight: usize, weigh: fn(&V) -> usize) -> Recent<K, V> {
        let contents = Contents { weighed: LruCache::with_hasher(usize::MAX, FxBuildHasher), weight: 0 };
        Recent { contents: contents.into(), most_weight, weigh }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.contents.lock().weighed.get(key).map(|(value, _)| value.clone())
    }

    /// True if the key is new. A value that alone is over the limit is not kept.
    pub fn insert(&self, key: K, value: V) -> bool {
        let weight = (self.weigh)(&value);
        let mut contents = self.contents.lock();
        let is_new = !contents.remove(&key);
        if weight <= self.most_weight {
            contents.weighed.insert(key, (value, weight));
            contents.weight += weight;
        }
        while contents.weight > self.most_weight
            && let Some((_, (_, weight))) = contents.weighed.remove_lru()
        {
            contents.weight -= weight;
        }
        is_new
    }

    pub fn remove(&self, key: &K) {
        self.contents.lock().remove(key);
    }
}

impl<K: Hash + Eq, V> Contents<K, V> {
    fn remove(&mut self, key: &K) -> bool {
        self.weighed.remove(key).map(|(_, weight)| self.weight -= weight).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::Recent;

    #[test]
    fn what_was_used_longest_ago_makes_room() {
        let recent = Recent::new(10, |weight: &usize| *weight);
        let news =
            [("a", 4), ("b", 9), ("b", 3), ("c", 3), ("huge", 11)].map(|(key, weight)| recent.insert(key, weight));
        assert_eq!(news, [true, true, false, true, true]);
        assert_eq!(["a", "huge", "c", "b"].map(|key| recent.get(&key)), [None, None, Some(3), Some(3)]);
        recent.insert("d", 5);
        assert_eq!(["b", "c", "d"].map(|key| recent.get(&key)), [Some(3), None, Some(5)]);
    }
}
