//! Buffers for request bodies, mapped apart from the heap and used again.
//!
//! Each body is a little larger than the last, so an allocator can seldom reuse the hole that one leaves, and a fresh
//! one costs a page fault for every 4 KiB.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::MmapMut;
use parking_lot::Mutex;

const MOST_SPARE_BYTES: usize = 24 << 20;
const LEAST_BYTES: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct BufferPool(Arc<Mutex<Vec<MmapMut>>>);

/// Goes back to its [`BufferPool`] when dropped.
pub struct Buffer {
    /// `None` until the first byte.
    room: Option<MmapMut>,
    length: usize,
    expected: usize,
    pool: BufferPool,
}

impl BufferPool {
    pub fn empty(&self, expected: usize) -> Buffer {
        Buffer {
            room: None,
            length: 0,
            expected,
            pool: self.clone(),
        }
    }

    /// Room that is never written takes no memory, but counts against a limit on address space. So a buffer that is
    /// too large to be used again gets none to spare, unless its body `may_grow`.
    fn take(&self, bytes: usize, may_grow: bool) -> io::Result<MmapMut> {
        let size = match bytes + bytes / 4 {
            ample if bytes <= MOST_SPARE_BYTES => ample
                .next_power_of_two()
                .clamp(LEAST_BYTES, MOST_SPARE_BYTES),
            ample if may_grow => ample,
            _ => bytes,
        };
        let mut spare = self.0.lock();
        let fitting = spare
            .iter()
            .rposition(|room| (bytes..=size).contains(&room.len()));
        fitting.map_or_else(|| MmapMut::map_anon(size), |at| Ok(spare.remove(at)))
    }

    fn keep(&self, room: MmapMut) {
        if room.len() <= MOST_SPARE_BYTES {
            let mut spare = self.0.lock();
            spare.push(room);
            while spare.iter().map(|room| room.len()).sum::<usize>() > MOST_SPARE_BYTES {
                spare.remove(0);
            }
        }
    }
}

impl Buffer {
    pub fn extend(&mut self, bytes: &[u8]) -> io::Result<()> {
        let start = self.length;
        let end = start + bytes.len();
        if self.room.as_ref().is_none_or(|room| room.len() < end) {
            let mut larger = self
                .pool
                .take(end.max(self.expected), end > self.expected)?;
            larger[..start].copy_from_slice(self.as_ref());
            self.room = Some(larger);
        }
        if let Some(room) = &mut self.room {
            room[start..end].copy_from_slice(bytes);
        }
        self.length = end;
        Ok(())
    }

    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self.room.as_ref().map_or(&[], |room| &room[..self.length])
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(room) = self.room.take() {
            self.pool.keep(room);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{BufferPool, MOST_SPARE_BYTES};

    #[test]
    fn a_growing_body_of_any_size_that_can_be_spared_gets_its_buffer_again() {
        for bytes in [100, 1 << 20, 18 << 20, MOST_SPARE_BYTES - 100] {
            let buffers = BufferPool::default();
            let mut room = buffers.take(bytes, false).unwrap();
            room[0] = 7;
            buffers.keep(room);
            assert_eq!(
                buffers.take(bytes + 100, false).unwrap()[0],
                7,
                "{bytes} bytes"
            );
        }
    }
}
