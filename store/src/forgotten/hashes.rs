//! Finding a secret in a text when only keyed hashes of its forms are known.
//!
//! A form is stored as `START/LENGTH/HASH`, a long one as `START/LENGTH/HASH/END`. `@KEY` follows where the key is not
//! the tenant's own.

use std::collections::{BTreeSet, HashMap, HashSet};

use blake3::Hash;

pub(crate) type HashKey = [u8; 32];

/// To hash this much wherever its start stands could be slow, so its end is compared first.
const LONG_FORM: usize = 256;

pub(crate) struct Hashes {
    key: HashKey,
    /// By [`sample`]: whether any form starts so.
    is_start: Vec<bool>,
    /// The length of each form with this start, and the sample of a long one's end.
    shapes: HashMap<u16, BTreeSet<(usize, Option<u16>)>>,
    hashes: HashSet<Hash>,
}

impl Hashes {
    pub fn new(key: HashKey) -> Hashes {
        Hashes {
            key,
            is_start: vec![false; 1 << 16],
            shapes: HashMap::new(),
            hashes: HashSet::new(),
        }
    }

    /// Takes what [`describe`] gave.
    pub fn add(&mut self, form: &str) -> Option<()> {
        let mut fields = form.split('/');
        let start: u16 = fields.next()?.parse().ok()?;
        let length = fields.next()?.parse().ok()?;
        self.hashes.insert(fields.next()?.parse().ok()?);
        let end = fields.next().and_then(|end| end.parse().ok());
        self.shapes.entry(start).or_default().insert((length, end));
        self.is_start[usize::from(start)] = true;
        Some(())
    }

    pub fn forms_in<'a>(&self, text: &'a [u8]) -> Vec<&'a [u8]> {
        let mut found = Vec::new();
        // Where the form of each shape that was last found ends. One that repeats itself is not hashed at every byte.
        let mut found_until = HashMap::new();
        for (at, first) in text.array_windows().enumerate() {
            let start = sample(&self.key, first);
            if !self.is_start[usize::from(start)] {
                continue;
            }
            for &(length, end) in self.shapes.get(&start).into_iter().flatten() {
                let Some(candidate) = text[at..].get(..length) else {
                    break;
                };
                let is_new = found_until
                    .get(&(start, length))
                    .is_none_or(|until| *until <= at);
                if is_new && self.is_form(candidate, end) {
                    found.push(candidate);
                    found_until.insert((start, length), at + length);
                }
            }
        }
        found
    }

    fn is_form(&self, candidate: &[u8], end: Option<u16>) -> bool {
        let ends_alike =
            end.is_none() || end == candidate.last_chunk().map(|last| sample(&self.key, last));
        ends_alike
            && self
                .hashes
                .contains(&blake3::keyed_hash(&self.key, candidate))
    }
}

/// Sixteen keyed bits of eight bytes: enough to pass over most places, too few to guess them by.
fn sample(key: &HashKey, bytes: &[u8; 8]) -> u16 {
    let factor = u64::from_le_bytes(key.as_chunks().0[0]) | 1;
    (u64::from_le_bytes(*bytes).wrapping_mul(factor) >> 48) as u16
}

/// What is stored of a form.
pub(crate) fn describe(key: &HashKey, form: &[u8]) -> Option<String> {
    let short = format!(
        "{}/{}/{}",
        sample(key, form.first_chunk()?),
        form.len(),
        blake3::keyed_hash(key, form)
    );
    Some(if form.len() < LONG_FORM {
        short
    } else {
        format!("{short}/{}", sample(key, form.last_chunk()?))
    })
}

/// A stored form without its key, and that key.
pub(crate) fn split_key<'a>(form: &'a str, own_key: &HashKey) -> (&'a str, HashKey) {
    let foreign = form
        .split_once('@')
        .and_then(|(form, key)| Some((form, key.parse::<Hash>().ok()?.into())));
    foreign.unwrap_or((form, *own_key))
}

/// A form that one tenant has stored, as another must store it.
pub(crate) fn moved(form: &str, from: &HashKey, to: &HashKey) -> String {
    let (form, key) = split_key(form, from);
    if key == *to {
        form.to_owned()
    } else {
        format!("{form}@{}", Hash::from_bytes(key))
    }
}
