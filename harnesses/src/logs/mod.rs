//! Reads the harnesses' logs, for `replay` and for `import`. Each format's reader is in its harness's module.
//!
//! A log is read a line at a time, and its texts go to an [`EventSink`], so memory need not hold it. What is damaged or not
//! understood is skipped, counted and named.

mod author;
pub(crate) mod builder;
pub(crate) mod content;
mod corpus;
mod format;
mod log;
mod login;
mod read;
mod records;
mod sources;
mod transcript;
mod tree;

pub use author::LogAuthor;
pub use format::Logs;
pub(crate) use format::{FormatHints, ListedSession, LogReader, SessionStorage, Subscribed};
pub use log::{Billed, BranchStatus, EventSink, Log, PaidCall, maker};
pub use login::Logins;
pub use read::{parse, titles};
pub(crate) use records::LogRecord;
pub use records::ReadErrors;
pub use sources::{LogSource, LogSources, Skipped};
pub use transcript::{LogEvent, LogTranscript, ToolCall};
