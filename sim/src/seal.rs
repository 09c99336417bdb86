//! Opaque tokens that only this provider accepts back. They are hexadecimal, and so also valid base64.

use crate::prompt::hash;

/// A token that carries `words` and vouches for `subject`.
pub fn seal(subject: &str, words: &[u64]) -> String {
    words
        .iter()
        .chain([&hash(&(subject, words))])
        .map(|word| format!("{word:016x}"))
        .collect()
}

/// The words of a token that [`seal`] made for `subject`.
pub fn open<const N: usize>(subject: &str, token: &str) -> Option<[u64; N]> {
    let mut words = [0; N];
    for (index, word) in words.iter_mut().enumerate() {
        *word = u64::from_str_radix(token.get(index * 16..index * 16 + 16)?, 16).ok()?;
    }
    (seal(subject, &words) == token).then_some(words)
}
