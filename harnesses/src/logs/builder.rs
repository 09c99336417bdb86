//! Puts events and calls together from the pieces in which harnesses log them.

use std::collections::HashMap;
use std::ops::Range;

use longhaul_providers::{Seconds, Voice, hash, mix};
use longhaul_store::Purpose;

use super::log::LogEntry;
use super::tree::Tree;
use super::{Billed, BranchStatus, EventSink, Log, PaidCall};
use super::{LogEvent, ToolCall};

/// Up to the year 2286. Any other time counts as missing.
const PLAUSIBLE_TIMES: Range<Seconds> = 1.0..1e10;
/// A shorter id may be a counter, which another conversation has too.
const UNIQUE_ID_BYTES: usize = 16;

/// What the model said in one call, or a piece of that.
#[derive(Default)]
pub struct LoggedReply {
    /// An id that every copy of the reply keeps.
    pub id: Option<String>,
    pub text: String,
    pub thinking: String,
    pub calls: Vec<ToolCall>,
    pub billed: Billed,
}

/// The newest reply, which may still get more pieces.
struct OpenReply {
    reply: LoggedReply,
    model: String,
    entry: usize,
    /// The hash of the last text that was sent as the user's before it.
    question: u64,
}

pub struct LogBuilder<'a> {
    pub log: Log,
    /// The title that the harness gave the session.
    pub title: Option<String>,
    /// Events belong to its newest node, if it has any.
    pub tree: Tree,
    /// The node of the reply whose branch is kept.
    pub leaf: Option<usize>,
    /// Where a fork gives its copies new times: the session that all copies descend from.
    pub origin: Option<String>,
    sink: EventSink<'a>,
    now: Seconds,
    question: u64,
    open: Option<OpenReply>,
    /// The events since the open reply, or since the start.
    waiting: Vec<LogEvent>,
    /// The tree node of each entry.
    nodes: Vec<Option<usize>>,
    /// The calls that have no result yet, each with the tree node of its reply.
    unanswered_calls: HashMap<String, Option<usize>>,
    /// The index of each call in [`Log::calls`], by its key.
    places: HashMap<u64, usize>,
}

impl<'a> LogBuilder<'a> {
    pub fn new(sink: EventSink<'a>) -> LogBuilder<'a> {
        LogBuilder {
            log: Log::default(),
            title: None,
            tree: Tree::default(),
            leaf: None,
            origin: None,
            sink,
            now: 0.0,
            question: 0,
            open: None,
            waiting: Vec::new(),
            nodes: Vec::new(),
            unanswered_calls: HashMap::new(),
            places: HashMap::new(),
        }
    }

    /// Sets the time of the events that follow. Without one, they have that of the event before.
    pub fn at(&mut self, time: Option<Seconds>) -> &mut Self {
        self.now = time
            .filter(|time| PLAUSIBLE_TIMES.contains(time))
            .unwrap_or(self.now);
        self
    }

    pub fn at_timestamp(&mut self, timestamp: Option<&str>) -> &mut Self {
        self.at(timestamp.and_then(seconds_of))
    }

    pub fn user(&mut self, text: String) {
        if text.is_empty() {
            return;
        }
        self.question = hash(&text);
        if self.log.heading.is_none()
            && (Voice::of(&text) == Voice::Person || text.starts_with("<command-message>"))
        {
            self.log.heading = Some(Voice::as_typed(&text).into_owned());
        }
        self.add_entry(BranchStatus::Kept, self.tree.newest());
        self.waiting.push(LogEvent::User(text));
    }

    /// Leaves out an output whose call was lost, as the harnesses do.
    pub fn output(&mut self, id: String, text: String, is_error: bool) {
        // Parallel calls and their results hang off the branch, so an output stands with its reply.
        if let Some(node) = self.unanswered_calls.remove(&id) {
            self.add_entry(BranchStatus::Kept, node);
            self.waiting.push(LogEvent::Output { id, text, is_error });
        }
    }

    /// The harness has compacted its history. `text` is its summary, where the log has that.
    pub fn summary(&mut self, text: &str) {
        self.add_entry(BranchStatus::Summary, self.tree.newest());
        let is_marked = Voice::of(text) == Voice::Summary;
        self.waiting.push(LogEvent::User(if is_marked {
            text.to_owned()
        } else {
            as_reminder(text)
        }));
    }

    /// Text that the harness sent, and that the user did not type.
    pub fn reminder(&mut self, text: &str) {
        self.user(as_reminder(text));
    }

    pub fn reply(&mut self, model: &str, mut reply: LoggedReply) {
        self.close_reply();
        let start = LoggedReply {
            id: reply.id.take(),
            ..LoggedReply::default()
        };
        let entry = self.log.entries.len();
        self.open = Some(OpenReply {
            reply: start,
            model: model.to_owned(),
            entry,
            question: self.question,
        });
        self.add_entry(BranchStatus::Kept, self.tree.newest());
        self.continue_reply(reply);
    }

    /// Adds to the newest reply, even if some of its calls have been answered since.
    pub fn continue_reply(&mut self, more: LoggedReply) {
        let Some(OpenReply { reply, entry, .. }) = &mut self.open else {
            return;
        };
        self.unanswered_calls.extend(
            more.calls
                .iter()
                .map(|call| (call.id.clone(), self.nodes[*entry])),
        );
        reply.text.push_str(&more.text);
        reply.thinking.push_str(&more.thinking);
        reply.calls.extend(more.calls);
        if more.billed.usage.is_some() {
            reply.billed = more.billed;
        }
    }

    /// A call that left no reply in the history, such as one for a summary or one that failed. Where it names no
    /// model, it is taken to have used that of the newest reply.
    pub fn other_call(&mut self, purpose: Purpose, model: &str, billed: Billed) {
        let Some(usage) = billed.usage else {
            self.log.unbilled_compactions += u64::from(purpose == Purpose::Compaction);
            return;
        };
        let key = self.unused(mix(
            self.occasion(self.now),
            mix(usage.prompt(), usage.output),
        ));
        let model = match &self.open {
            Some(newest) if model.is_empty() => newest.model.clone(),
            _ => model.to_owned(),
        };
        let at = self.now;
        let entry = self.log.entries.len();
        self.add_call(PaidCall {
            key,
            at,
            model,
            purpose,
            entry,
            step: None,
            calls_tools: false,
            billed,
        });
    }

    pub fn finish(mut self) -> Log {
        self.close_reply();
        self.flush();
        let LogBuilder {
            mut log,
            title,
            tree,
            leaf,
            nodes,
            ..
        } = self;
        let branch = tree.branch(leaf);
        for (entry, node) in log.entries.iter_mut().zip(nodes) {
            if node.is_some_and(|node| !branch[node]) {
                entry.standing = BranchStatus::Abandoned;
            }
        }
        log.calls
            .sort_by_key(|call| (call.entry, call.purpose == Purpose::Step));
        log.heading = title
            .filter(|title| !title.trim().is_empty())
            .or(log.heading);
        log
    }

    fn add_entry(&mut self, standing: BranchStatus, node: Option<usize>) {
        self.log.entries.push(LogEntry {
            at: self.now,
            standing,
        });
        self.nodes.push(node);
    }

    /// The sink gets no event before the log has a call, by which it knows the model.
    fn close_reply(&mut self) {
        let Some(open) = self.open.take() else { return };
        let key = self.key_of(&open);
        let OpenReply {
            reply:
                LoggedReply {
                    text,
                    thinking,
                    calls,
                    billed,
                    ..
                },
            model,
            entry,
            ..
        } = open;
        let at = self.log.entries[entry].at;
        let calls_tools = !calls.is_empty();
        let place = self.waiting.len() + entry + 1 - self.log.entries.len();
        self.waiting.insert(
            place,
            LogEvent::Assistant {
                text,
                thinking,
                calls,
                usage: billed.answer,
            },
        );
        self.add_call(PaidCall {
            key,
            at,
            model,
            purpose: Purpose::Step,
            entry,
            step: None,
            calls_tools,
            billed,
        });
        self.flush();
    }

    fn flush(&mut self) {
        for event in self.waiting.drain(..) {
            (self.sink)(event, &self.log);
        }
    }

    /// A reply that a log has twice counts once, with the fuller usage.
    fn add_call(&mut self, call: PaidCall) {
        let place = *self.places.entry(call.key).or_insert(self.log.calls.len());
        let output = |call: &PaidCall| call.billed.usage.map(|usage| usage.output);
        match self.log.calls.get_mut(place) {
            Some(earlier) if output(&call) > output(earlier) => earlier.billed = call.billed,
            Some(_) => {}
            None => self.log.calls.push(call),
        }
    }

    /// Rests on nothing that a fork changes in its copies, and on nothing that is logged later. Stores keep it, so
    /// it must never change.
    fn key_of(
        &self,
        OpenReply {
            reply,
            entry,
            question,
            ..
        }: &OpenReply,
    ) -> u64 {
        let is_unique = |id: &&str| id.len() >= UNIQUE_ID_BYTES;
        if let Some(id) = reply.id.as_deref().filter(is_unique) {
            return hash(id);
        }
        let prompt = reply.billed.usage.map_or(0, |usage| usage.prompt());
        if let Some(id) = reply
            .calls
            .first()
            .map(|call| call.id.as_str())
            .filter(is_unique)
        {
            return self.unused(mix(hash(id), prompt));
        }
        let call = reply
            .calls
            .first()
            .map(|call| format!("{} {} {}", call.id, call.name, call.arguments));
        let said = hash(
            [reply.id.clone(), Some(reply.text.clone()), call]
                .map(Option::unwrap_or_default)
                .join("\n"),
        );
        self.unused(
            [
                self.occasion(self.log.entries[*entry].at),
                *question,
                prompt,
            ]
            .into_iter()
            .fold(said, mix),
        )
    }

    fn occasion(&self, at: Seconds) -> u64 {
        self.origin.as_ref().map_or(at.to_bits(), hash)
    }

    /// Calls of one log that look alike were still each paid for.
    fn unused(&self, key: u64) -> u64 {
        if self.places.contains_key(&key) {
            mix(key, self.log.calls.len() as u64)
        } else {
            key
        }
    }
}

fn as_reminder(text: &str) -> String {
    format!("<system-reminder>\n{text}\n</system-reminder>")
}

pub fn seconds_of(timestamp: &str) -> Option<Seconds> {
    Some(
        timestamp
            .parse::<jiff::Timestamp>()
            .ok()?
            .as_duration()
            .as_secs_f64(),
    )
}
