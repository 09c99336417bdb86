//! Finds a body's messages, and parses only those that are new.
//!
//! A history mostly repeats the one before it, so its messages are also remembered in runs. One hash tells that a
//! run is here again, and its bytes are then not even scanned.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_128;

use crate::json::{self, Node, Span};
use crate::message::{Message, Part, Section};
use crate::{Api, Unreadable, formats};

/// A value of two bytes can unfold into hundreds, so a body with more than this many is not read.
pub const MOST_VALUES: usize = 1_000_000;
const RUN_MESSAGES: usize = 16;
/// In memory, apart from what they hold.
const PARSED_BYTES: usize = 200;
const ENTRY_BYTES: usize = 110;

/// A message and its place in the body.
#[derive(Clone, Debug)]
pub struct Entry {
    pub section: Section,
    pub span: Span,
    /// Of its exact bytes.
    pub hash: u128,
    pub message: Arc<Message>,
}

impl Entry {
    fn moved_to(&self, start: usize) -> Entry {
        Entry {
            span: start..start + self.span.len(),
            ..self.clone()
        }
    }
}

/// Names a message by its bytes, or the run that last started with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoKey {
    api: Api,
    section: Section,
    hash: u128,
    is_run: bool,
}

impl MemoKey {
    pub fn is_run(&self) -> bool {
        self.is_run
    }
}

/// One message or a run of them. Spans count from its first byte.
#[derive(Debug)]
pub struct Parsed {
    entries: Vec<Entry>,
    length: usize,
    hash: u128,
    values: usize,
}

impl Parsed {
    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        let of_entry = |entry: &Entry| {
            ENTRY_BYTES + entry.message.parts.iter().map(Part::bytes).sum::<usize>()
        };
        PARSED_BYTES + self.entries.iter().map(of_entry).sum::<usize>()
    }
}

/// Remembers parsed messages, so that a request costs a parse only for what is new in it.
pub trait Memo {
    fn get(&self, key: &MemoKey) -> Option<Arc<Parsed>>;
    fn put(&self, key: MemoKey, parsed: Arc<Parsed>);
}

/// Parses everything afresh.
pub struct NoMemo;

impl Memo for NoMemo {
    fn get(&self, _: &MemoKey) -> Option<Arc<Parsed>> {
        None
    }

    fn put(&self, _: MemoKey, _: Arc<Parsed>) {}
}

pub(crate) struct Entries<'a> {
    api: Api,
    body: &'a [u8],
    memo: &'a dyn Memo,
    values: usize,
    /// The value of `values` at the start of the unfinished run.
    values_before_run: usize,
    pub found: Vec<Entry>,
}

impl<'a> Entries<'a> {
    pub fn new(api: Api, body: &'a [u8], memo: &'a dyn Memo) -> Entries<'a> {
        Entries {
            api,
            body,
            memo,
            values: 0,
            values_before_run: 0,
            found: Vec::new(),
        }
    }

    /// Takes the array that starts here as the history, and returns where it ends.
    pub fn read_history(&mut self, start: usize) -> Result<usize, Unreadable> {
        self.found.clear();
        json::scan_sequence(self.body, start, b']', |at| self.read_element(at))
    }

    pub fn read(&mut self, section: Section, span: Span) -> Result<(), Unreadable> {
        self.read_message(self.key(section, &span), span)
    }

    /// Returns where the message ends, or the known run that starts with it.
    fn read_element(&mut self, start: usize) -> Result<usize, Unreadable> {
        let span = start..json::skip_value(self.body, start).ok_or(Unreadable::Malformed)?;
        let key = self.key(Section::History, &span);
        let end = span.end;
        if self.found.len().is_multiple_of(RUN_MESSAGES) {
            let is_here = |run: &Arc<Parsed>| {
                self.body.get(start..start + run.length).map(xxh3_128) == Some(run.hash)
            };
            if let Some(run) = self
                .memo
                .get(&MemoKey {
                    is_run: true,
                    ..key
                })
                .filter(is_here)
            {
                self.add(&run, start)?;
                return Ok(start + run.length);
            }
            self.values_before_run = self.values;
        }
        self.read_message(key, span)?;
        // A number at the end of a run could go on in the next body.
        if self.found.len().is_multiple_of(RUN_MESSAGES) && self.body[..end].ends_with(b"}") {
            self.remember_run(end);
        }
        Ok(end)
    }

    fn read_message(&mut self, key: MemoKey, span: Span) -> Result<(), Unreadable> {
        let parsed = match self.memo.get(&key) {
            Some(parsed) => parsed,
            None => self.parse(key, &self.body[span.clone()])?,
        };
        self.add(&parsed, span.start)
    }

    fn parse(&self, key: MemoKey, bytes: &[u8]) -> Result<Arc<Parsed>, Unreadable> {
        let MemoKey { section, hash, .. } = key;
        let node = Node::root(bytes);
        let values = node.count_values();
        self.values_with(values)?;
        if !json::is_valid(bytes) {
            return Err(Unreadable::Malformed);
        }
        let mut message = formats::of(self.api).read(section, node);
        message.parts.shrink_to_fit();
        let entries = vec![Entry {
            section,
            span: 0..bytes.len(),
            hash,
            message: message.into(),
        }];
        let parsed = Arc::new(Parsed {
            entries,
            length: bytes.len(),
            hash,
            values,
        });
        self.memo.put(key, parsed.clone());
        Ok(parsed)
    }

    fn add(&mut self, parsed: &Parsed, start: usize) -> Result<(), Unreadable> {
        self.values = self.values_with(parsed.values)?;
        self.found.extend(
            parsed
                .entries
                .iter()
                .map(|entry| entry.moved_to(start + entry.span.start)),
        );
        Ok(())
    }

    fn remember_run(&self, end: usize) {
        let run = &self.found[self.found.len() - RUN_MESSAGES..];
        let Entry {
            section,
            span: Span { start, .. },
            hash,
            ..
        } = run[0];
        let parsed = Parsed {
            entries: run
                .iter()
                .map(|entry| entry.moved_to(entry.span.start - start))
                .collect(),
            length: end - start,
            hash: xxh3_128(&self.body[start..end]),
            values: self.values - self.values_before_run,
        };
        self.memo.put(
            MemoKey {
                api: self.api,
                section,
                hash,
                is_run: true,
            },
            Arc::new(parsed),
        );
    }

    fn key(&self, section: Section, span: &Span) -> MemoKey {
        MemoKey {
            api: self.api,
            section,
            hash: xxh3_128(&self.body[span.clone()]),
            is_run: false,
        }
    }

    fn values_with(&self, more: usize) -> Result<usize, Unreadable> {
        let values = self.values + more;
        if values <= MOST_VALUES {
            Ok(values)
        } else {
            Err(Unreadable::TooManyValues)
        }
    }
}
