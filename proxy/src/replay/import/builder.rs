//! Puts a transcript together from the pieces in which harnesses log it.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use longhaul_providers::{Seconds, Usage};
use longhaul_strategies::Harness;

use crate::replay::{Event, ToolCall, Transcript};

/// Up to the year 2286. Any other time counts as missing.
const PLAUSIBLE_TIMES: Range<Seconds> = 1.0..1e10;

/// What the model said in one call, or a piece of that.
#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub thinking: String,
    pub calls: Vec<ToolCall>,
    pub usage: Option<Usage>,
}

#[derive(Default)]
pub struct Builder {
    events: Vec<(Seconds, Event)>,
    now: Seconds,
    unanswered_calls: HashSet<String>,
    replies_by_model: BTreeMap<String, usize>,
}

impl Builder {
    /// Sets the time of the events that follow. Without one, they have that of the event before.
    pub fn at(&mut self, time: Option<Seconds>) -> &mut Builder {
        self.now = time.filter(|time| PLAUSIBLE_TIMES.contains(time)).unwrap_or(self.now);
        self
    }

    pub fn at_timestamp(&mut self, timestamp: Option<&str>) -> &mut Builder {
        let time = timestamp.and_then(|text| text.parse::<jiff::Timestamp>().ok());
        self.at(time.map(|time| time.as_duration().as_secs_f64()))
    }

    pub fn user(&mut self, text: String) {
        if !text.is_empty() {
            self.events.push((self.now, Event::User(text)));
        }
    }

    /// Leaves out an output whose call was lost or abandoned, as the harnesses do.
    pub fn output(&mut self, id: String, text: String, is_error: bool) {
        if self.unanswered_calls.remove(&id) {
            self.events.push((self.now, Event::Output { id, text, is_error }));
        }
    }

    pub fn reply(&mut self, model: &str, reply: Reply) {
        *self.replies_by_model.entry(model.to_owned()).or_default() += 1;
        let empty = Event::Assistant { text: String::new(), thinking: String::new(), calls: Vec::new(), usage: None };
        self.events.push((self.now, empty));
        self.continue_reply(reply);
    }

    /// Adds to the newest reply, even if some of its calls have been answered since.
    pub fn continue_reply(&mut self, more: Reply) {
        let newest = self.events.iter_mut().rfind(|(_, event)| matches!(event, Event::Assistant { .. }));
        if let Some((_, Event::Assistant { text, thinking, calls, usage })) = newest {
            self.unanswered_calls.extend(more.calls.iter().map(|call| call.id.clone()));
            text.push_str(&more.text);
            thinking.push_str(&more.thinking);
            calls.extend(more.calls);
            // Copied and interrupted replies are logged with zeros.
            *usage = more.usage.filter(|usage| usage.prompt() > 0).or(*usage);
        }
    }

    pub fn finish(self, harness: Harness, damaged_lines: usize) -> Transcript {
        let named = self.replies_by_model.into_iter().filter(|(model, _)| !model.is_empty());
        let model = named.max_by_key(|(_, replies)| *replies).map(|(model, _)| model).unwrap_or_default();
        Transcript { harness, model, events: self.events, damaged_lines, ..Transcript::default() }
    }
}
