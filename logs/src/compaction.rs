//! Recognises a harness's own compaction from prompt sizes, since a log may not mention it.

/// A compacted prompt is smaller than this share of the one before.
pub const COMPACTED_SHARE: f64 = 0.6;
/// A compaction removes more tokens than this.
const LEAST_COMPACTED_TOKENS: u64 = 10_000;

/// Whether a harness has compacted between two prompts of these sizes in tokens.
pub fn looks_compacted(before: u64, after: u64) -> bool {
    (after as f64) < before as f64 * COMPACTED_SHARE && before - after > LEAST_COMPACTED_TOKENS
}
