//! What longhaul knows of each agent harness. Each has one module in [`known`], which describes it as a [`Harness`].
//!
//! [`launch`] and [`logs`] hold what those modules share.

mod environment;
mod harness;
pub mod known;
pub mod launch;
pub mod logs;

pub use environment::{Environment, Variables, read_json};
pub use harness::Harness;
