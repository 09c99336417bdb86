//! The harness in a replay: it keeps the history, writes it as a request, and compacts it when it grows too large.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use longhaul_harnesses::logs::{LogEvent, LogTranscript};
use longhaul_providers::{Api, Endpoint, Memo, MemoKey, Parsed, Prompt, Unreadable};
use longhaul_strategies::FLATTENED_ITEM_BYTES;
use serde_json::{Value, json};

use super::setup::Setup;

/// Logs lack the system prompt and the tools. This is a usual size for both together.
const SYSTEM_TOKENS: f64 = 12_500.0;

pub struct Client {
    endpoint: Endpoint,
    /// The request up to its first message.
    opening: String,
    messages: Vec<ClientMessage>,
    parsed: RefCell<HashMap<MemoKey, Arc<Parsed>>>,
}

struct ClientMessage {
    json: String,
    entries: usize,
    is_assistant: bool,
    /// Its index in the calibration's sizes, which for an event of the log is that event's index.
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
    pub fn new(transcript: &LogTranscript, setup: &Setup, system_tokens: Option<f64>) -> Client {
        let endpoint = Endpoint::generate(setup.api, &setup.name);
        let mut names = BTreeSet::from(["read"]);
        for (_, event) in &transcript.events {
            if let LogEvent::Assistant { calls, .. } = event {
                names.extend(calls.iter().map(|call| call.name.as_str()));
            }
        }
        let system_tokens = system_tokens.unwrap_or(SYSTEM_TOKENS).max(1.0);
        let system_bytes = (system_tokens * setup.model.bytes_per_token) as usize;
        let tools = Value::from_iter(names.into_iter().map(|name| json!({"name": name})));
        let system = Value::from("x".repeat(system_bytes));
        let ttl = if setup.long_cache { "1h" } else { "5m" };
        let marker = json!({"type": "ephemeral", "ttl": ttl});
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
        let message_bytes: usize = self
            .messages
            .iter()
            .map(|message| message.json.len() + 1)
            .sum();
        let mut body = String::with_capacity(self.opening.len() + message_bytes + 2);
        body.push_str(&self.opening);
        for message in &self.messages {
            body.push_str(&message.json);
            body.push(',');
        }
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

    /// The origin of each entry of the history.
    pub fn origins(&self) -> Vec<Option<usize>> {
        self.messages
            .iter()
            .flat_map(|message| std::iter::repeat_n(message.origin, message.entries))
            .collect()
    }

    /// Adds a message. A reply that follows no request gets one made up, so that the history is valid.
    pub fn add(&mut self, event: &LogEvent, origin: Option<usize>) {
        let is_assistant = matches!(event, LogEvent::Assistant { .. });
        if is_assistant && self.messages.last().is_none_or(|last| last.is_assistant) {
            self.add(&LogEvent::User("Go on.".to_owned()), None);
        }
        let (json, entries) = event.to_json(self.endpoint.api);
        self.messages.push(ClientMessage {
            json,
            entries,
            is_assistant,
            origin,
        });
    }

    /// The index of the message for this event.
    pub fn index_of(&self, event: usize) -> Option<usize> {
        self.messages
            .iter()
            .position(|message| message.origin == Some(event))
    }

    /// The index of the newest reply from which on the history has at least this many bytes.
    pub fn tail_start(&self, bytes: usize) -> Option<usize> {
        let mut kept = 0;
        for (index, message) in self.messages.iter().enumerate().rev() {
            kept += message.json.len();
            if message.is_assistant && kept >= bytes {
                return Some(index);
            }
        }
        None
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
