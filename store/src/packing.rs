//! Bytes as they are stored: a tag, then the bytes, compressed if that helps.

use std::io::{self, Read};

use parking_lot::Mutex;
use zstd::bulk::Compressor;
use zstd::zstd_safe::DCtx;

use crate::{Result, StoreError};

const PLAIN: u8 = 0;
const WORTH_COMPRESSING: usize = 256;
/// A context of zstd is slow to make and keeps up to a megabyte. A burst has a hundred threads, so they share a few.
const MOST_SPARE: usize = 2;
/// The words of a usual step's state, which are most of its size. It is part of the format, so it never changes.
const STATE_DICTIONARY: &[u8] = include_bytes!("state.dictionary");

static TEXT: Codec = Codec::new(1, b"");
static STATE: Codec = Codec::new(2, STATE_DICTIONARY);

pub(crate) fn pack(bytes: &[u8]) -> Vec<u8> {
    TEXT.pack(bytes)
}

pub(crate) fn pack_state(json: &[u8]) -> Vec<u8> {
    STATE.pack(json)
}

pub(crate) fn unpack(packed: &[u8]) -> Result<Vec<u8>> {
    let bytes = packed.split_first().and_then(|(&tag, bytes)| match tag {
        PLAIN => Some(bytes.to_vec()),
        _ => [&TEXT, &STATE]
            .into_iter()
            .find(|codec| codec.tag == tag)?
            .decompress(bytes)
            .ok(),
    });
    bytes.ok_or_else(|| StoreError::Corrupt("a stored text cannot be decompressed".into()))
}

struct Codec {
    tag: u8,
    dictionary: &'static [u8],
    compressors: Spares<Compressor<'static>>,
    decompressors: Spares<DCtx<'static>>,
}

struct Spares<T>(Mutex<Vec<T>>);

impl<T> Spares<T> {
    fn take(&self) -> Option<T> {
        self.0.lock().pop()
    }

    fn put_back(&self, spare: T) {
        let mut spares = self.0.lock();
        if spares.len() < MOST_SPARE {
            spares.push(spare);
        }
    }
}

impl Codec {
    const fn new(tag: u8, dictionary: &'static [u8]) -> Codec {
        Codec {
            tag,
            dictionary,
            compressors: Spares(Mutex::new(Vec::new())),
            decompressors: Spares(Mutex::new(Vec::new())),
        }
    }

    fn pack(&self, bytes: &[u8]) -> Vec<u8> {
        if bytes.len() >= WORTH_COMPRESSING
            && let Ok(compressed) = self.compress(bytes)
            && compressed.len() < bytes.len()
        {
            return [&[self.tag], &compressed[..]].concat();
        }
        [&[PLAIN], bytes].concat()
    }

    fn compress(&self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let spare = self.compressors.take();
        let mut compressor =
            spare.map_or_else(|| Compressor::with_dictionary(1, self.dictionary), Ok)?;
        let compressed = compressor.compress(bytes)?;
        self.compressors.put_back(compressor);
        Ok(compressed)
    }

    fn new_decompressor(&self) -> io::Result<DCtx<'static>> {
        let mut context = DCtx::create();
        context
            .load_dictionary(self.dictionary)
            .map_err(|_| io::ErrorKind::OutOfMemory)?;
        Ok(context)
    }

    fn decompress(&self, compressed: &[u8]) -> io::Result<Vec<u8>> {
        let spare = self.decompressors.take();
        let mut context = spare.map_or_else(|| self.new_decompressor(), Ok)?;
        let mut bytes = Vec::new();
        zstd::Decoder::with_context(compressed, &mut context).read_to_end(&mut bytes)?;
        self.decompressors.put_back(context);
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dictionary_is_the_one_that_states_were_stored_with() {
        assert_eq!(
            xxhash_rust::xxh3::xxh3_64(STATE_DICTIONARY),
            2_143_289_004_747_367_652
        );
    }

    #[test]
    fn a_damaged_text_is_refused_and_spoils_no_later_one() {
        let text = "one two three ".repeat(100);
        let packed = pack(text.as_bytes());
        assert!(unpack(&packed[..packed.len() - 3]).is_err());
        for _ in 0..3 {
            assert_eq!(unpack(&packed).unwrap(), text.as_bytes());
        }
    }

    #[test]
    fn a_state_comes_back_from_a_third_of_its_size() {
        let state = String::from_utf8_lossy(STATE_DICTIONARY).replace(":0,", ":17,");
        let packed = pack_state(state.as_bytes());
        assert!(
            packed.len() < state.len() / 3,
            "{} of {}",
            packed.len(),
            state.len()
        );
        // The later rounds reuse a decompressor, which must still have the dictionary.
        for _ in 0..3 {
            assert_eq!(unpack(&packed).unwrap(), state.as_bytes());
        }
    }
}
