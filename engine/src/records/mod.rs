//! The one way to a tenant's state. It reads its own writes, and a read that fails says so.
//!
//! Edits and controls are stored at once. All else waits in the journal for [`flush`], and is read
//! from there meanwhile. The caches answer in the store's place while the store's stamp shows that
//! nothing else has changed it.

mod caches;
mod conversations;
mod facts;
mod flush;
mod journal;
mod learned;
mod past_search;
mod spending;
mod step;
mod steps;
mod tenant;

pub use caches::{Backlog, Caches, EmergencyView};
pub use conversations::Conversations;
pub use facts::Facts;
pub use flush::flush;
pub use journal::Completion;
pub use learned::{Feature, Learned};
pub use past_search::search_past;
pub use spending::Spending;
pub use step::{Ending, KnownStep, Snapshot, StepMatch, StepState};
pub use steps::{NewView, Steps};
pub use tenant::Records;
