//! Starting the proxy, and a harness in front of it. What each harness needs is in `harnesses/`.

pub mod bypass;
pub mod child;
pub mod consent;
pub mod control;
pub mod daemon;
mod invocation;
pub mod log;
mod preparation;
pub mod report;
pub mod service;
pub mod supervisor;

pub use invocation::Invocation;
pub use preparation::{Preparation, obstacle, users_url};
