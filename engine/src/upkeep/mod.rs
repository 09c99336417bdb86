//! Work between requests: summaries and keep-warm calls.

mod failures;
mod held;
mod job;
mod keep_warm;
mod lease;
mod round;
mod schedule;
mod shelf;
mod summary;

pub use held::Held;
pub use job::{Job, OwnCall, Progress};
pub use schedule::Schedule;
