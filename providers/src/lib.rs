//! The four wire formats. No I/O.

mod api;
mod usage;

pub use api::Api;
pub use usage::{Stop, Usage};

/// Unix time, or a duration, in seconds.
pub type Seconds = f64;
