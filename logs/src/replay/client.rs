//! The harness in a replay: it keeps the history, spells it as a request, and compacts it when it grows too large.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use longhaul_harnesses::logs::{LogEvent, LogTranscript};
use longhaul_providers::{Api, Endpoint, Memo, MemoKey, Parsed, Prompt, Unreadable};
use longhaul_strategies::FLATTENED_ITEM_BYTES;
use serde_json::{Value, json};

pub struct Client {
    endpoint: Endpoint,
    /// The request up to its first message.
    opening: String,
    messages: Vec<Spelled>,
    parsed: RefCell<HashMap<MemoKey, Arc<Parsed>>>,
}

struct Spelled {
    json: String,
    entries: usize,
    is_assistant: bool,
    /// The event that it spells, or another place in the calibration's sizes.
    origin: Option<usize>,
}

impl Memo for Client {
    fn get(&self, key: &MemoKey) -> Option<Arc<Parsed>> {
        self.parsed.borrow().get(key).cloned()
    }

    fn put(&self, key: MemoKey, parsed: Arc<Parsed>) {
        self.parsed.borrow_mut().insert(key, parsed);
    }
}

impl Client {
    pub fn new(
        transcript: &LogTranscript,
        endpoint: Endpoint,
        system_bytes: usize,
        long_cache: bool,
    ) -> Client {
        let calls = transcript.events.iter().flat_map(|(_, event)| {
            if let LogEvent::Assistant { calls, .. } = event {
                &calls[..]
            } else {
                &[]
            }
        });
        let names: BTreeSet<&str> = calls
            .map(|call| call.name.as_str())
            .chain(["read"])
            .collect();
        let tools = Value::from_iter(names.into_iter().map(|name| json!({"name": name})));
        let system = Value::from("x".repeat(system_bytes));
        let marker = json!({"type": "ephemeral", "ttl": if long_cache { "1h" } else { "5m" }});
        let opening = match endpoint.api {
            Api::Anthropic => {
                let system = json!([{"type": "text", "text": system, "cache_control": marker}]);
                format!(
                    r#"{{"tools":{tools},"system":{system},"cache_control":{marker},"thinking":{{"type":"adaptive"}},"messages":["#
                )
            }
            Api::Gemini => {
                format!(
                    r#"{{"tools":{tools},"systemInstruction":{{"parts":[{{"text":{system}}}]}},"contents":["#
                )
            }
            Api::Responses => {
                format!(r#"{{"tools":{tools},"store":false,"instructions":{system},"input":["#)
            }
            Api::Chat => {
                format!(r#"{{"tools":{tools},"messages":[{{"role":"system","content":{system}}},"#)
            }
        };
        Client {
            endpoint,
            opening,
            messages: Vec::new(),
            parsed: RefCell::default(),
        }
    }

    pub fn prompt(&self) -> Result<Prompt, Unreadable> {
        let mut body = String::with_capacity(
            self.opening.len()
                + self
                    .messages
                    .iter()
                    .map(|message| message.json.len() + 1)
                    .sum::<usize>()
                + 2,
        );
        body.push_str(&self.opening);
        self.messages
            .iter()
            .for_each(|message| body.extend([&message.json, ","]));
        body.truncate(body.trim_end_matches(',').len());
        Prompt::read(&self.endpoint, (body + "]}").into(), self)
    }

    pub fn len(&self) -> usize {
        self.messages.len()
    }

    /// The messages from this one on, each with its origin.
    pub fn since(&self, first: usize) -> impl Iterator<Item = (&str, Option<usize>)> {
        self.messages[first..]
            .iter()
            .map(|message| (message.json.as_str(), message.origin))
    }

    /// For each entry of the history.
    pub fn origins(&self) -> Vec<Option<usize>> {
        self.messages
            .iter()
            .flat_map(|message| std::iter::repeat_n(message.origin, message.entries))
            .collect()
    }

    pub fn add(&mut self, event: &LogEvent, origin: Option<usize>) {
        let is_assistant = matches!(event, LogEvent::Assistant { .. });
        if is_assistant && self.messages.last().is_none_or(|last| last.is_assistant) {
            self.add(&LogEvent::User("Go on.".to_owned()), None);
        }
        let (json, entries) = event.to_json(self.endpoint.api);
        self.messages.push(Spelled {
            json,
            entries,
            is_assistant,
            origin,
        });
    }

    pub fn place_of(&self, event: usize) -> Option<usize> {
        self.messages
            .iter()
            .position(|message| message.origin == Some(event))
    }

    /// Where a tail of this size starts.
    pub fn tail_of(&self, bytes: usize) -> Option<usize> {
        let mut kept = 0;
        let starts_tail = |message: &Spelled| {
            kept += message.json.len();
            message.is_assistant && kept >= bytes
        };
        self.messages.iter().rposition(starts_tail)
    }

    /// Replaces the messages before `tail` with a summary. Returns the size of the request for that summary, in bytes.
    pub fn compact(
        &mut self,
        tail: Option<usize>,
        summary: String,
        origin: Option<usize>,
    ) -> usize {
        let tail = self.messages.split_off(tail.unwrap_or(self.messages.len()));
        let flattened = self
            .messages
            .drain(..)
            .map(|message| message.json.len().min(FLATTENED_ITEM_BYTES))
            .sum();
        self.add(&LogEvent::User(summary), origin);
        self.messages.extend(tail);
        flattened
    }
}
