//! Computes the figures that the command line and the dashboard show, so that the two cannot disagree.
//!
//! Each module makes one report from a tenant's store and the [`ReportInputs`], and changes nothing. Most reports are
//! serialised as they are, for `--json` and the admin API, so their field names are a public interface.

mod bill;
pub mod breaks;
mod call_facts;
pub mod causes;
pub mod checkpoints;
pub mod context;
pub mod conversation;
pub mod cost;
pub mod dates;
mod error;
pub mod holdout;
mod inputs;
pub mod list;
pub mod memory;
mod names;
pub mod notices;
pub mod prompts;
pub mod quota;
pub mod resume;
pub mod steering;
pub mod tenants;

pub use error::{ReportError, Result};
pub use inputs::ReportInputs;
pub use names::{find, short, word};
