//! Counts tokens where a provider reported none. The tokeniser is slow to load, so no request waits for this.

use std::sync::LazyLock;

use longhaul_providers::{Kind, Prompt};
use longhaul_strategies::words::head;
use moka::sync::Cache;

/// The tokeniser's time grows steeply with the length of a run of one character.
const CHUNK_BYTES: usize = 4096;
/// What providers add around each part.
const FRAMING_TOKENS: u64 = 4;

static COUNTS: LazyLock<Cache<u64, u64>> = LazyLock::new(|| Cache::new(50_000));

pub fn in_text(mut text: &str) -> u64 {
    let mut count = 0;
    while !text.is_empty() {
        let chunk = head(text, CHUNK_BYTES);
        count += tiktoken_rs::o200k_base_singleton()
            .encode_ordinary(chunk)
            .len() as u64;
        text = &text[chunk.len()..];
    }
    count
}

pub fn in_prompt(prompt: &Prompt) -> u64 {
    let counts = prompt
        .items()
        .filter(|item| item.part.weight > 0)
        .map(|item| match item.part.kind {
            Kind::Image { .. } => item.part.weight as u64 / 3,
            _ => COUNTS.get_with(item.part.hash, || in_text(&item.text()) + FRAMING_TOKENS),
        });
    counts.sum()
}
