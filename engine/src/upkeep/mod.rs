//! Work between requests: summaries and keep-warm calls.

mod failures;
mod held;
mod job;
mod keep_warm;
mod lease;
mod own_call;
mod round;
mod schedule;
mod summary;
mod waiting;

pub use held::Held;
pub use job::Job;
pub use own_call::{OwnCall, Progress};
pub use schedule::{Schedule, Ticket};
