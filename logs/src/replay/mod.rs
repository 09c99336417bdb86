//! Plays recorded conversations offline, directly and through the engine, and compares the cost.
//!
//! [`batch`] reads the logs and makes a [`report`]. Each log becomes a [`Recording`], which is played
//! once for each policy. A run is driven by `player`, which puts the real engine between a simulated
//! harness (`client`) and a simulated provider (`provider`). `calibration` fits both to the usage
//! that the log holds.

mod advice;
pub mod batch;
mod cache;
mod calibration;
mod check;
mod client;
mod extra_read;
mod log_index;
mod look_ups;
mod marks;
mod outcome;
mod parallel;
mod played;
mod player;
mod pricing;
mod provider;
mod quotes;
mod recording;
pub mod report;
mod sandbox;
mod setup;
mod skipping;
mod summary;
mod totals;

pub use outcome::Outcome;
pub use recording::Recording;
pub use setup::Setup;
