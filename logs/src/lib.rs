//! Works with the logs that harnesses keep of their own conversations.
//!
//! - [`replay`] plays a log offline, with and without longhaul, to estimate what longhaul would save.
//! - [`import`] stores a log's calls and messages, so that reports and searches cover them.
//!
//! Each harness's log format is read by its module in `longhaul_harnesses`.

mod compaction;
pub mod import;
pub mod replay;
