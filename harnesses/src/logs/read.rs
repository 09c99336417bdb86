//! Tells a log's format by its content, and passes its records to that format's reader.

use std::io::{self, Read};

use super::builder::LogBuilder;
use super::records::{self, LogLines};
use super::{EventSink, FormatHints, Log, LogReader, LogRecord, LogTranscript, corpus};
use crate::known::log_formats;

/// Of a log that is one JSON document, and of the start of any other in which the format must show.
const MOST_HELD_BYTES: usize = 64 << 20;

/// The harnesses whose logs can be read, as "A, B or C".
pub fn titles() -> String {
    let mut titles: Vec<_> = log_formats().map(|(harness, _)| harness.title).collect();
    let last = titles.pop().unwrap_or_default();
    format!("{} or {last}", titles.join(", "))
}

fn reader_of(record: LogRecord) -> Option<Box<dyn LogReader>> {
    let told = FormatHints::of(record)?;
    log_formats()
        .find_map(|(_, logs)| (logs.reader)(&told))
        .or_else(|| corpus::reader(&told))
}

/// Reads a log of any known format, which its content tells.
pub fn parse(bytes: &[u8]) -> Option<LogTranscript> {
    let mut events = Vec::new();
    let mut log = read(bytes, &mut |event, _| events.push(event)).ok()??;
    Some(log.transcript(events))
}

pub(super) fn read(bytes: impl Read, sink: EventSink) -> io::Result<Option<Log>> {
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
