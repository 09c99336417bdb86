//! Plays a recorded conversation offline, directly and through the planner, against a model of the provider's cache.

mod advice;
pub(crate) mod batch;
mod cache;
mod calibration;
mod check;
mod client;
pub mod import;
mod look_ups;
mod play;
mod provider;
mod quotes;
pub(crate) mod report;
mod sandbox;
mod transcript;

pub use play::{Outcome, Recording, Setup};
pub use transcript::{Event, ToolCall, Transcript};
