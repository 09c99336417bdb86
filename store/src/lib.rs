//! The store of longhaul: edits, contents and the ledger. Every call blocks.
//!
//! [`Store`] is the database, and [`Tenant`] the handle for all that is in it. One set of queries serves each backend
//! in `sql`.

#[macro_use]
mod sql;

mod archive;
mod contents;
mod conversations;
mod error;
mod facts;
mod ids;
mod ledger;
mod migrations;
mod records;
mod retention;
mod rollups;
mod steps;
mod store;
mod summaries;
mod write;

pub use conversations::ConversationRow;
pub use error::{Result, StoreError};
pub use ids::{BadId, CallId, ConversationId, ViewId};
pub use records::*;
pub use retention::Removed;
pub use rollups::{Money, Spend, Sums, Totals};
pub use store::{Access, Store, Tenant};
