//! The store of longhaul: edits, contents and the ledger. Every call blocks.
//!
//! [`Store`] is the database, and [`Tenant`] the handle for all that is in it. One set of queries serves each backend
//! in `sql`.

#[macro_use]
mod sql;

mod archive;
mod branch;

mod contents;
mod conversation_state;
mod conversations;
mod copy;
mod error;
mod facts;
mod files;
mod forgotten;
mod ids;
mod leases;
mod ledger;
mod logged;
mod packing;
mod piece;
mod purge;
mod random;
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

pub use branch::BranchCall;
pub use conversation_state::ConversationState;
pub use copy::Copied;
pub use error::{Result, StoreError};
pub use forgotten::{Forgotten, Secret};
pub use ids::{BadId, CallId, ConversationId, ViewId};
pub use logged::{LedgerStatus, ProxiedCall};
pub use piece::excerpt::{Excerpt, LoggedHistory};
pub use purge::Purged;
pub use records::*;
pub use retention::Sweep;
pub use rollups::{Money, Spend, Sums, Totals};
pub use run_totals::RunTotals;
pub use search::{DatedPassage, DialoguePassage, Finding, Match, Query, Speaker, TermMatches};
pub use sql::{Access, Leftover, Stamp};
pub use store::{Store, Tenant};
pub use tokens::{TOKEN_PREFIX, Token, TokenHash, TokenRole};
