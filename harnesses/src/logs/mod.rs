//! Reads the harnesses' logs, for `replay` and for `import`. Each format's reader is in its harness's module.
//!
//! A log is read a line at a time, and its texts go to a [`EventSink`], so memory need not hold it. What is damaged or not
//! understood is skipped, counted and named.

pub(crate) mod builder;
pub(crate) mod content;
mod corpus;
mod format;
mod log;
mod login;
mod records;
mod sources;
mod transcript;
mod tree;

use std::io::{self, Read};

use builder::LogBuilder;
pub use format::Logs;
pub(crate) use format::{FormatHints, ListedSession, LogReader, SessionStorage};
pub use log::{Billed, BranchStatus, Log, PaidCall, maker};
pub use login::Logins;
pub(crate) use login::Subscribed;
use records::LogLines;
pub(crate) use records::LogRecord;
pub use records::ReadErrors;
pub use sources::{LogSource, LogSources, Skipped};
pub use transcript::{LogEvent, LogTranscript, ToolCall};

use crate::Harness;
use crate::known::ALL;

/// Takes each of a log's events in turn, with the log as far as it has been read.
pub type EventSink<'a> = &'a mut dyn FnMut(LogEvent, &Log);

/// Of a log that is one JSON document, and of the start of any other in which the format must show.
const MOST_HELD_BYTES: usize = 64 << 20;

/// The harnesses whose logs can be read.
fn formats() -> impl Iterator<Item = (&'static Harness, &'static Logs)> {
    ALL.iter()
        .filter_map(|&harness| Some((harness, harness.logs?)))
}

/// The same in words, as "A, B or C".
pub fn titles() -> String {
    let mut titles: Vec<_> = formats().map(|(harness, _)| harness.title).collect();
    let last = titles.pop().unwrap_or_default();
    format!("{} or {last}", titles.join(", "))
}

fn reader_of(record: LogRecord) -> Option<Box<dyn LogReader>> {
    let told = FormatHints::of(record)?;
    formats()
        .find_map(|(_, logs)| (logs.reader)(&told))
        .or_else(|| corpus::reader(&told))
}

/// Reads a log of any known format, which its content tells.
pub fn parse(bytes: &[u8]) -> Option<LogTranscript> {
    let mut events = Vec::new();
    let mut log = read(bytes, &mut |event, _| events.push(event)).ok()??;
    Some(log.transcript(events))
}

fn read(bytes: impl Read, sink: EventSink) -> io::Result<Option<Log>> {
    let mut lines = LogLines::new(bytes);
    let mut start = String::new();
    let mut reader = None;
    let mut seen = 0;
    let mut is_document = false;
    while reader.is_none()
        && let Some(record) = lines.next()?
    {
        seen += usize::from(!record.is_blank());
        // A line of an indented document may look like a record by itself.
        is_document |= seen <= 2 && matches!(record.json.trim(), "{" | "[");
        if !is_document {
            reader = reader_of(record);
        }
        start.extend([record.json, "\n"]);
        if reader.is_none() && start.len() > MOST_HELD_BYTES {
            let megabytes = MOST_HELD_BYTES >> 20;
            return Err(io::Error::other(format!(
                "its first {megabytes} MB are neither a log nor a whole document"
            )));
        }
    }
    let records = if reader.is_some() {
        records::lines(&start)
    } else {
        records::document(&start)
    };
    let Some(mut reader) = reader.or_else(|| records.iter().copied().find_map(reader_of)) else {
        return Ok(None);
    };
    let mut builder = LogBuilder::new(sink);
    for record in records {
        reader.read(record, &mut builder);
    }
    drop(start);
    while let Some(record) = lines.next()? {
        if !record.is_blank() {
            reader.read(record, &mut builder);
        }
    }
    reader.finish(&mut builder);
    builder.log.flaws.add(lines.breaks_off);
    Ok(Some(builder.finish()))
}
