//! What the engine has found in the store for the user's new message. [`crate::passages`] chooses from it.

use std::sync::Arc;

use longhaul_providers::Seconds;

/// What the store has found for a query. If it is empty, only the newest dialogue is searched.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SearchResults {
    /// For each of the question's terms, how many messages hold it.
    pub counts: Vec<usize>,
    /// The content hashes of the items that match best, on any branch.
    pub said: Vec<u64>,
    /// The content hashes of matching calls and outputs, each with the index of a rare term that it
    /// holds.
    pub outputs: Vec<(u64, usize)>,
    /// This branch's dialogue before the harness compacted, in order.
    pub earlier: Vec<EarlierMessage>,
}

/// One message from before the harness compacted.
#[derive(Clone, Debug, PartialEq)]
pub struct EarlierMessage {
    pub item: u64,
    pub by_user: bool,
    pub at: Seconds,
    /// The text is given for all of the user's messages, and for the assistant's that are near a
    /// match.
    pub text: Option<Arc<str>>,
}
