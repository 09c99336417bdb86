//! Bytes as they are stored: a tag, then the bytes, compressed if that helps.

use std::cell::RefCell;
use std::io::Read;

use zstd::bulk::Compressor;

use crate::{Result, StoreError};

const PLAIN: u8 = 0;
const ZSTD: u8 = 1;
const ZSTD_STATE: u8 = 2;
const WORTH_COMPRESSING: usize = 256;
/// The words of a usual step's state, which are most of its size. It is part of the format, so it never changes.
const STATE_DICTIONARY: &[u8] = include_bytes!("state.dictionary");

thread_local! {
    static FOR_TEXT: RefCell<Option<Compressor<'static>>> = RefCell::new(Compressor::new(1).ok());
    static FOR_STATE: RefCell<Option<Compressor<'static>>> =
        RefCell::new(Compressor::with_dictionary(1, STATE_DICTIONARY).ok());
}

pub(crate) fn pack(bytes: &[u8]) -> Vec<u8> {
    FOR_TEXT.with_borrow_mut(|compressor| pack_with(compressor, ZSTD, bytes))
}

pub(crate) fn pack_state(json: &[u8]) -> Vec<u8> {
    FOR_STATE.with_borrow_mut(|compressor| pack_with(compressor, ZSTD_STATE, json))
}

fn pack_with(compressor: &mut Option<Compressor>, tag: u8, bytes: &[u8]) -> Vec<u8> {
    let compressor = compressor.as_mut().filter(|_| bytes.len() >= WORTH_COMPRESSING);
    match compressor.and_then(|compressor| compressor.compress(bytes).ok()) {
        Some(compressed) if compressed.len() < bytes.len() => [&[tag], &compressed[..]].concat(),
        _ => [&[PLAIN], bytes].concat(),
    }
}

pub(crate) fn unpack(packed: &[u8]) -> Result<Vec<u8>> {
    let bytes = match packed {
        [PLAIN, bytes @ ..] => Some(bytes.to_vec()),
        [ZSTD, compressed @ ..] => decompress(compressed, b"").ok(),
        [ZSTD_STATE, compressed @ ..] => decompress(compressed, STATE_DICTIONARY).ok(),
        _ => None,
    };
    bytes.ok_or_else(|| StoreError::Corrupt("a stored text cannot be decompressed".into()))
}

fn decompress(compressed: &[u8], dictionary: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    zstd::Decoder::with_dictionary(compressed, dictionary)?.read_to_end(&mut bytes).map(|_| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dictionary_is_the_one_that_states_were_stored_with() {
        assert_eq!(xxhash_rust::xxh3::xxh3_64(STATE_DICTIONARY), 2_143_289_004_747_367_652);
    }

    #[test]
    fn a_state_comes_back_from_a_third_of_its_size() {
        let state = String::from_utf8_lossy(STATE_DICTIONARY).replace(":0,", ":17,");
        let packed = pack_state(state.as_bytes());
        assert!(packed.len() < state.len() / 3, "{} of {}", packed.len(), state.len());
        assert_eq!(unpack(&packed).unwrap(), state.as_bytes());
    }
}
