//! Puts a transcript together from the pieces in which harnesses log it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use longhaul_providers::{Seconds, Usage};
use longhaul_strategies::Harness;
use longhaul_strategies::words::opening;

use super::{Flaws, Log};
use crate::replay::{Event, ToolCall, Transcript};

/// Up to the year 2286. Any other time counts as missing.
const PLAUSIBLE_TIMES: Range<Seconds> = 1.0..1e10;

const TITLE_BYTES: usize = 80;
/// How the texts start that harnesses log as the user's.
const HARNESS_OPENINGS: [&str; 6] =
    ["<", "[", "# AGENTS.md", "Caveat:", "This is the Gemini CLI", "Base directory for"];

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
    pub title: Option<String>,
    pub project: Option<String>,
    pub flaws: Flaws,
    events: Vec<(Seconds, Event)>,
    now: Seconds,
    unanswered_calls: HashSet<String>,
    models: HashMap<usize, String>,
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
        if self.events.is_empty() {
            self.user("[The log starts here.]".to_owned());
        }
        self.models.extend((!model.is_empty()).then(|| (self.events.len(), model.to_owned())));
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

    pub fn finish(self, harness: Harness) -> Log {
        let Builder { title, project, flaws, events, models, .. } = self;
        let mut replies = BTreeMap::<&String, usize>::new();
        models.values().for_each(|model| *replies.entry(model).or_default() += 1);
        let model = replies.into_iter().max_by_key(|(_, replies)| *replies).map(|(model, _)| model.clone());
        let title = title.filter(|title| !title.trim().is_empty()).or_else(|| first_words(&events));
        let (model, damaged_lines) = (model.unwrap_or_default(), flaws.records);
        let transcript = Transcript { harness, model, events, damaged_lines, ..Transcript::default() };
        Log { transcript, title, project, models, flaws: flaws.named }
    }
}

fn first_words(events: &[(Seconds, Event)]) -> Option<String> {
    let mut said = events.iter().filter_map(|(_, event)| if let Event::User(text) = event { Some(text) } else { None });
    let typed = said.find(|text| !HARNESS_OPENINGS.iter().any(|start| text.trim_start().starts_with(start)))?;
    Some(opening(typed, TITLE_BYTES))
}
