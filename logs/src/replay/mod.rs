//! Plays a recorded conversation offline, directly and through the planner, against a model of the provider's cache.

mod advice;
pub mod batch;
mod cache;
mod calibration;
mod check;
mod client;
mod look_ups;
mod outcome;
mod play;
mod provider;
mod quotes;
pub mod report;
mod sandbox;
mod stride;

pub use outcome::Outcome;
pub use play::{Recording, Setup};
