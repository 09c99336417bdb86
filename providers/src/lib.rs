//! The four wire formats. No I/O.
//!
//! A body is read into a [`Prompt`] of byte spans, and a [`Rewrite`] is spliced back into the same bytes, so that
//! whatever no edit touches reaches the provider as it was sent. A [`Tap`] reads usage from the reply as it passes.

mod api;
pub mod catalogue;
pub mod compose;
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
mod message;
mod model_name;
mod money;
pub mod own;
mod paid;
pub mod phrases;
mod prompt;
mod reply;
mod rewrite;
mod tap;
pub mod terms;
mod unreadable;
mod usage;
mod voice;

pub use api::Api;
pub use endpoint::{Endpoint, Operation, Seller};
pub use entries::{Entry, MOST_VALUES, Memo, MemoKey, NoMemo, Parsed};
pub use errors::{Overflow, Refusal, error_message};
pub use fees::{Fee, Fees};
pub use gist::{Action, Gist, is_same_file};
pub use message::{CallInfo, Kind, Marker, Message, OutputInfo, Part, Role, Section};
pub use money::Usd;
pub use paid::{Payment, model_named_in};
pub use prompt::{Item, LONG_WINDOW_BETA, Prompt};
pub use reply::Reply;
pub use rewrite::{DROP_BLOCK_BETA, Extras, Fate, Insertion, Note, Place, Rewrite};
pub use tap::{Tap, UsageChunkFilter};
pub use unreadable::Unreadable;
pub use usage::{Stop, Usage};
pub use voice::Voice;

/// Unix time, or a duration, in seconds.
pub type Seconds = f64;

/// Order-dependent mixing of hashes. Stored fingerprints depend on it, so it must never change.
#[inline]
pub fn mix(chain: u64, next: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(&next.to_le_bytes(), chain)
}

/// A hash that is stable across processes and releases.
pub fn hash(bytes: impl AsRef<[u8]>) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes.as_ref())
}
