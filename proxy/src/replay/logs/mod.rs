//! Reads the harnesses' logs, for `replay` and for `import`. Each format has a file here.
//!
//! A log is read a line at a time, and its texts go to a [`Sink`], so memory need not hold it. What is damaged or not
//! understood is skipped, counted and named.

mod builder;
mod claude;
mod codex;
mod content;
mod corpus;
mod gemini;
mod log;
mod opencode;
mod pi;
mod records;
mod sources;
mod tree;

use std::io::{self, Read};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Event, Transcript};
use builder::Builder;
pub(crate) use log::{Billed, Log, PaidCall, Standing, maker};
pub(crate) use records::Flaws;
use records::{Lines, Record};
pub use sources::{Skipped, Source, Sources};

/// Takes each of a log's events in turn, with the log as far as it has been read.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(Event, &Log);

/// Of a log that is one JSON document, and of the start of any other in which the format must show.
const MOST_HELD_BYTES: usize = 64 << 20;

/// Reads one format.
trait Reader {
    fn read(&mut self, record: Record, builder: &mut Builder);

    fn finish(&mut self, _: &mut Builder) {}
}

/// The fields that tell the formats apart.
#[derive(Deserialize)]
struct Telltale {
    #[serde(rename = "type")]
    kind: Option<String>,
    role: Option<IgnoredAny>,
    message: Option<IgnoredAny>,
    payload: Option<IgnoredAny>,
    parts: Option<IgnoredAny>,
    info: Option<IgnoredAny>,
    time: Option<IgnoredAny>,
    #[serde(rename = "$set")]
    update: Option<IgnoredAny>,
}

fn reader_of(record: Record) -> Option<Box<dyn Reader>> {
    let told: Telltale = serde_json::from_str(record.json).ok()?;
    Some(match told.kind.as_deref() {
        None if told.parts.is_some() && told.info.is_some() => Box::new(opencode::Export),
        None if told.parts.is_some() || told.update.is_some() => Box::<gemini::Chat>::default(),
        None if told.role.is_some() => Box::<corpus::Neutral>::default(),
        Some("gemini") => Box::<gemini::Chat>::default(),
        Some("user" | "assistant") if told.message.is_some() => Box::<claude::Session>::default(),
        Some("user" | "assistant") if told.time.is_some() => Box::new(opencode::Export),
        Some("session_meta" | "response_item") if told.payload.is_some() => Box::<codex::Rollout>::default(),
        Some("message") if told.message.is_some() => Box::new(pi::Session),
        Some("message") if told.role.is_some() => Box::<codex::Rollout>::default(),
        Some("function_call" | "local_shell_call") => Box::<codex::Rollout>::default(),
        _ => return None,
    })
}

/// Reads a log of any known format, which its content tells.
pub fn parse(bytes: &[u8]) -> Option<Transcript> {
    let mut events = Vec::new();
    let mut log = read(bytes, &mut |event, _| events.push(event)).ok()??;
    Some(log.transcript(events))
}

fn read(bytes: impl Read, sink: Sink) -> io::Result<Option<Log>> {
    let mut lines = Lines::new(bytes);
    let (mut start, mut reader) = (String::new(), None);
    let (mut seen, mut is_document) = (0, false);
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
            return Err(io::Error::other(format!("its first {megabytes} MB are neither a log nor a whole document")));
        }
    }
    let records = if reader.is_some() { records::lines(&start) } else { records::document(&start) };
    let Some(mut reader) = reader.or_else(|| records.iter().copied().find_map(reader_of)) else { return Ok(None) };
    let mut builder = Builder::new(sink);
    records.into_iter().for_each(|record| reader.read(record, &mut builder));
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
