//! Buffers for request bodies, used again.
//!
//! Each body is a little larger than the last, so an allocator can seldom reuse the hole that one leaves, and a fresh
//! one costs a page fault for every 4 KiB.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

const MOST_SPARE_BYTES: usize = 24 << 20;
/// Smaller bodies are no burden to the allocator.
const LEAST_BYTES: usize = 32 << 10;

#[derive(Clone, Default)]
pub struct Buffers(Arc<Mutex<Vec<Vec<u8>>>>);

/// Goes back to its [`Buffers`] when dropped.
pub struct Buffer {
    pub bytes: Vec<u8>,
    home: Buffers,
}

impl Buffers {
    /// An empty buffer with room for `bytes`. There are four sizes to each power of two.
    pub fn take(&self, bytes: usize) -> Buffer {
        let size = bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(1));
        let mut spare = self.0.lock();
        let fitting = spare.iter().rposition(|buffer| (size..=size * 3 / 2).contains(&buffer.capacity()));
        let bytes = fitting.map_or_else(|| Vec::with_capacity(size), |at| spare.remove(at));
        Buffer { bytes, home: self.clone() }
    }
}

impl Buffer {
    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if (LEAST_BYTES..=MOST_SPARE_BYTES / 2).contains(&self.bytes.capacity()) {
            self.bytes.clear();
            let mut spare = self.home.0.lock();
            spare.push(std::mem::take(&mut self.bytes));
            while spare.iter().map(Vec::capacity).sum::<usize>() > MOST_SPARE_BYTES {
                spare.remove(0);
            }
        }
    }
}
