//! The store of longhaul: edits, contents and the ledger. Every call blocks.
//!
//! [`Store`] is the database, and [`Tenant`] the handle for all that is in it. One set of queries serves each backend
//! in `sql`.

#[macro_use]
mod sql;

mod archive;
mod branch;
mod carried;
mod contents;
mod conversation_state;
mod conversations;
mod copy;
mod error;
mod facts;
mod files;
mod ids;
mod leases;
mod ledger;
mod logged;
mod migrations;
mod packing;
mod purge;
mod records;
pub mod reports;
mod retention;
mod rollups;
mod run_totals;
mod scan;
mod search;
mod steering;
mod steps;
mod store;
mod summaries;
mod tokens;
mod write;

pub use archive::{Excerpt, LoggedHistory};
pub use branch::BranchCall;
pub use conversation_state::{ConversationState, Stamp};
pub use copy::Copied;
pub use error::{Result, StoreError};
pub use ids::{BadId, CallId, ConversationId, ViewId};
pub use logged::{LedgerStatus, ProxiedCall};
pub use purge::{Forgotten, Leftover, Purged, Secret};
pub use records::*;
pub use retention::Sweep;
pub use rollups::{Money, Spend, Sums, Totals};
pub use run_totals::RunTotals;
pub use search::{Dated, Finding, Leads, Match, Query, Speaker, Spoken};
pub use store::{Access, Store, Tenant};
pub use tokens::{TOKEN_PREFIX, Token, TokenHash, TokenRole};
