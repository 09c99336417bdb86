//! The four wire formats. No I/O.
//!
//! A body is read into a [`Prompt`] of byte spans, and a [`Rewrite`] is spliced back into the same bytes, so that
//! whatever no edit touches reaches the provider as it was sent. A [`Tap`] reads usage from the reply as it passes.

mod api;
pub mod catalogue;
mod counts;
mod endpoint;
mod entries;
mod errors;
mod event_stream;
mod fees;
mod formats;
mod gist;
pub mod json;
pub mod login;
mod lone;
mod message;
mod money;
pub mod own;
mod paid;
pub mod phrases;
mod prompt;
mod reply;
mod rewrite;
pub mod terms;
mod usage;
mod voice;

pub use api::Api;
pub use endpoint::{Endpoint, Operation, Seller};
pub use entries::{Entry, MOST_VALUES, Memo, MemoKey, NoMemo, Parsed};
pub use errors::{Overflow, Refusal};
pub use fees::{Fee, Fees};
pub use gist::{Action, Gist};
pub use message::{Call, Kind, Marker, Message, Output, Part, Role, Section};
pub use money::Usd;
pub use paid::{Payment, model_named_in};
pub use prompt::{Item, LONG_WINDOW_BETA, Prompt, Unreadable};
pub use reply::{Reply, Tap, UsageChunkFilter};
pub use rewrite::{Annotated, DROP_BLOCK_BETA, Extras, Fate, Insertion, Note, Place, Rewrite};
pub use usage::{Stop, Usage};
pub use voice::Voice;

/// Unix time, or a duration, in seconds.
pub type Seconds = f64;

/// Order-dependent mixing of hashes. Stored prints depend on it, so it must never change.
#[inline]
pub fn mix(chain: u64, next: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(&next.to_le_bytes(), chain)
}

/// A hash that is stable across processes and releases.
pub fn hash(bytes: impl AsRef<[u8]>) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes.as_ref())
}
