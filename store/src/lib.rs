//! The store of longhaul: edits, contents and the ledger.

mod records;

pub use records::*;
