//! A prompt as steps, with the keys by which a later request finds this one.

use std::ops::Range;

use longhaul_providers::phrases::CLINE_TURN_ENDS;
use longhaul_providers::{Action, Gist, Item, Kind, Part, Prompt, Role, Voice, hash, mix};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::words::{opening, tail};

/// How Claude Code's tool for skills opens its result.
const SKILL_ANNOUNCEMENT: &str = "Launching skill:";
pub(crate) const SKILL_FILE: &str = "SKILL.md";

/// Results sent as text have their edits under keys from here on, so the others keep those that they were stored with.
const FIRST_TEXT_KEY: usize = 1 << 30;

/// Hashes of the history up to some point, by which a later request finds the stored step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HistoryKeys {
    /// The fingerprint of all that was said, called and returned. Markers, thinking, system text
    /// and reminders play no part.
    pub fingerprint: u64,
    /// A hash of the user's words after the opening, and of the calls without their ids. It
    /// survives a switch of API.
    pub loose: u64,
    /// A hash of the newest calls with their ids, and of what was said since. It survives a rewrite
    /// of older steps.
    pub anchor: Option<u64>,
    /// A hash of the outputs alone.
    pub outputs_fingerprint: u64,
    pub(crate) returned: OutputHashes,
    /// How many steps and outputs lie before this point.
    pub steps: usize,
    pub outputs: usize,
}

/// Hashes of what the tools returned, without the parts that differ from model to model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct OutputHashes {
    texts: u64,
    /// Zero if there are no images.
    pub images: u64,
}

impl OutputHashes {
    pub fn agrees_with(self, other: OutputHashes) -> bool {
        self.texts == other.texts && self.may_have_images(other.images)
    }

    /// Whether the images could be the same. A model that cannot see is sent none.
    pub fn may_have_images(self, images: u64) -> bool {
        self.images == images || self.images == 0 || images == 0
    }
}

/// An assistant turn and all that follows it before the next. Step 0 is the opening, before any assistant turn.
#[derive(Clone, Debug)]
pub struct HistoryStep {
    pub items: Range<usize>,
    pub outputs: Range<usize>,
    /// The keys at its end.
    pub keys: HistoryKeys,
}

/// Where an output is in the history. An output is what an edit can replace: a tool's result, also
/// one sent as the user's text, or an image.
#[derive(Clone, Copy, Debug)]
pub struct OutputPosition {
    pub item: usize,
    pub step: usize,
    /// The item of its call.
    pub call: Option<usize>,
}

pub struct History<'a> {
    pub prompt: &'a Prompt,
    pub items: Vec<Item<'a>>,
    /// Never empty.
    pub steps: Vec<HistoryStep>,
    pub outputs: Vec<OutputPosition>,
    /// The number of items that are tools and system prompt.
    pub head: usize,
    /// Items between the head and this one lie before the provider's newest compaction, which replaces them.
    pub base: usize,
    /// Every point at which an earlier request may have ended, oldest first. The last is this request's own.
    pub ends: Vec<HistoryKeys>,
    /// The outputs that were sent as text.
    text_results: Vec<usize>,
}

impl<'a> History<'a> {
    pub fn new(prompt: &'a Prompt) -> History<'a> {
        let mut items = Vec::with_capacity(prompt.entries.len() * 2);
        items.extend(prompt.items());
        let head = items
            .iter()
            .take_while(|item| item.role == Role::System)
            .count();
        let usual_steps = prompt.entries.len() / 2 + 1;
        let mut history = History {
            prompt,
            items,
            steps: Vec::with_capacity(usual_steps),
            outputs: Vec::with_capacity(usual_steps),
            head,
            base: head,
            ends: Vec::with_capacity(usual_steps),
            text_results: Vec::new(),
        };
        let mut parser = StepParser::default();
        parser.calls.reserve(usual_steps);
        for index in 0..history.items.len() {
            parser.read(&mut history, index);
        }
        let end = history.items.len();
        parser.close_step(&mut history, end);
        history
    }

    pub fn keys(&self) -> HistoryKeys {
        self.newest().keys
    }

    pub fn newest(&self) -> &HistoryStep {
        &self.steps[self.steps.len() - 1]
    }

    pub fn has_tools(&self) -> bool {
        self.items[..self.head]
            .iter()
            .any(|item| matches!(item.part.kind, Kind::Tool(_)))
    }

    /// Whether the agent has answered and the user now speaks, so that no tool round is open.
    pub fn is_human_turn(&self) -> bool {
        !self.items[self.newest().items.clone()]
            .iter()
            .any(|item| matches!(item.part.kind, Kind::Call(_)))
    }

    /// The first user text of the newest step that follows results or another such text. The next request may lack it.
    pub fn afterword(&self) -> Option<usize> {
        let kind = |item: &usize| &self.items[*item].part.kind;
        let mut told = self
            .newest()
            .items
            .clone()
            .filter(|item| matches!(kind(item), Kind::User | Kind::Output(_)));
        told.next()?;
        told.find(|item| *kind(item) == Kind::User)
    }

    pub fn step_of(&self, item: usize) -> usize {
        self.steps.partition_point(|step| step.items.end <= item)
    }

    pub fn output(&self, output: usize) -> Item<'a> {
        self.items[self.outputs[output].item]
    }

    /// The key of an output in [`crate::View::edits`].
    pub(crate) fn edit_key(&self, output: usize) -> usize {
        self.text_results
            .binary_search(&output)
            .map_or_else(|before| output - before, |nth| FIRST_TEXT_KEY + nth)
    }

    pub(crate) fn output_with_key(&self, key: usize) -> Option<usize> {
        if let Some(nth) = key.checked_sub(FIRST_TEXT_KEY) {
            return self.text_results.get(nth).copied();
        }
        let output = self
            .text_results
            .iter()
            .fold(key, |output, &text| output + usize::from(text <= output));
        (output < self.outputs.len()).then_some(output)
    }

    pub fn call_of(&self, output: usize) -> Option<Item<'a>> {
        self.outputs[output].call.map(|call| self.items[call])
    }

    /// The name of the tool that gave an output.
    pub fn tool_of(&self, output: usize) -> Option<&'a str> {
        self.call_of(output).and_then(|call| match &call.part.kind {
            Kind::Call(call) => Some(call.name.as_str()),
            _ => None,
        })
    }

    /// The user's first words.
    pub fn title(&self) -> String {
        let mut texts =
            (0..self.items.len()).filter(|&item| self.items[item].part.kind == Kind::User);
        let first = texts.clone().find(|&item| self.is_request(item));
        let first = first
            .or(texts
                .clone()
                .find(|&item| self.voice(item) == Some(Voice::Command)))
            .or(texts.next());
        first
            .map(|item| opening(&Voice::as_typed(&self.items[item].text()), 80))
            .unwrap_or_default()
    }

    /// How many of the newest steps in a row made the same calls and got the same results.
    pub fn repeats(&self) -> usize {
        let acts = |step: &HistoryStep| {
            let items = self.items[step.items.clone()].iter();
            let acts =
                items.filter(|item| matches!(item.part.kind, Kind::Call(_) | Kind::Output(_)));
            acts.map(|item| item.part.hash).reduce(mix)
        };
        let newest = acts(self.newest());
        self.steps
            .iter()
            .rev()
            .take_while(|step| newest.is_some() && acts(step) == newest)
            .count()
    }

    /// Whose text an item is, by its own words and by what precedes it. `None` if it was sent as neither the user's
    /// nor the system's.
    pub fn voice(&self, item: usize) -> Option<Voice> {
        let own = self.items[item];
        let before = item.checked_sub(1).map(|before| self.items[before]);
        let voice = own.voice()?;
        let heading = before.filter(|before| {
            before.entry == own.entry && before.voice() == Some(Voice::ResultHeading)
        });
        let opens = |item: Option<Item>, words: &[&str]| {
            item.is_some_and(|item| item.opens_with_any(40, words))
        };
        Some(match voice {
            _ if opens(heading, &CLINE_TURN_ENDS) => Voice::Person,
            _ if heading.is_some() => Voice::Result,
            Voice::Result if opens(Some(own), &CLINE_TURN_ENDS) => Voice::Person,
            Voice::MaybeResult if !self.has_tools() && before.is_some_and(ends_in_a_call) => {
                Voice::Result
            }
            Voice::Person
                if before.is_some_and(introduces_a_briefing) && own.role == Role::User =>
            {
                Voice::Briefing
            }
            Voice::MaybeResult => Voice::Person,
            voice => voice,
        })
    }

    /// Whether a person wrote in this step, or ran a skill.
    pub(crate) fn has_request(&self, step: usize) -> bool {
        self.steps[step]
            .items
            .clone()
            .any(|item| self.is_request(item))
    }

    pub(crate) fn is_request(&self, item: usize) -> bool {
        match self.voice(item) {
            Some(Voice::Command) => introduces_a_briefing(self.items[item]),
            voice => voice == Some(Voice::Person),
        }
    }

    pub(crate) fn has_call(&self, step: usize) -> bool {
        self.items[self.steps[step].items.clone()]
            .iter()
            .any(|item| matches!(item.part.kind, Kind::Call(_)))
    }

    /// The step in which the user made the request that is in progress. What they add in mid-turn belongs to it.
    pub(crate) fn turn_start(&self) -> usize {
        let breaks_off = |step: usize| {
            self.steps[step]
                .items
                .clone()
                .any(|at| self.voice(at) == Some(Voice::Interruption))
        };
        let starts_turn =
            |&step: &usize| self.has_request(step) && (!self.has_call(step) || breaks_off(step));
        (0..self.steps.len()).rfind(starts_turn).unwrap_or(0)
    }

    /// Whether an output is a skill's body: from a tool for skills, or a read of its file.
    pub(crate) fn is_skill(&self, output: usize) -> bool {
        let Some(call) = self.call_of(output).map(|call| call.gist()) else {
            return false;
        };
        let is_skill_file = |path: &String| path.rsplit(['/', '\\']).next() == Some(SKILL_FILE);
        let loads_one = call.action == Action::Skill
            || call.action == Action::Read && call.files.iter().any(is_skill_file);
        let is_error =
            matches!(&self.output(output).part.kind, Kind::Output(result) if result.is_error);
        // Claude Code's tool only announces the body, which follows as text.
        loads_one
            && !is_error
            && !self
                .output(output)
                .opens_with_any(24, &[SKILL_ANNOUNCEMENT])
    }

    /// The call behind an output, unless the output reports a failure.
    pub(crate) fn successful_call(&self, output: usize) -> Option<&'a Gist> {
        let call = self.call_of(output)?;
        if self.output(output).gist().failed {
            None
        } else {
            Some(call.gist())
        }
    }

    /// The total weight of these items.
    pub(crate) fn weight(&self, items: Range<usize>) -> usize {
        self.items[items].iter().map(|item| item.part.weight).sum()
    }
}

/// Whether this is one of the items after which Claude Code sends a skill's body.
fn introduces_a_briefing(item: Item) -> bool {
    item.voice() == Some(Voice::Command) && item.opens_with_any(24, &["command-message"])
        || matches!(item.part.kind, Kind::Output(_))
            && item.opens_with_any(24, &[SKILL_ANNOUNCEMENT])
}

/// Whether the assistant's text ends in a call. A client without tools has the model write calls as
/// tags, in a code block or after "Action".
fn ends_in_a_call(item: Item) -> bool {
    if item.part.kind != Kind::Assistant {
        return false;
    }
    let text = item.text();
    text.trim_end().ends_with(['>', '`', '}']) || tail(&text, 2000).contains("Action")
}

/// Groups items into steps, and computes the keys on the way.
#[derive(Default)]
struct StepParser {
    keys: HistoryKeys,
    step_start: usize,
    step_first_output: usize,
    in_assistant_turn: bool,
    step_has_anchor: bool,
    /// The item of each call that has an id.
    calls: FxHashMap<u64, usize>,
    /// This step's calls that no output has answered, for outputs without ids.
    unanswered: Vec<usize>,
}

impl StepParser {
    fn read(&mut self, history: &mut History, index: usize) {
        let Item { role, part, .. } = history.items[index];
        if role == Role::Assistant && !self.in_assistant_turn {
            self.close_step(history, index);
        }
        self.in_assistant_turn = role == Role::Assistant;
        if matches!(part.kind, Kind::Compaction) {
            history.base = index;
        }
        match &part.kind {
            Kind::User | Kind::Compaction => {
                // The user may have broken in after a request that got no answer.
                self.note_end(history);
                self.say(part.hash);
                if !history.steps.is_empty() && part.core_hash != 0 {
                    self.keys.loose = mix(self.keys.loose, part.hash);
                }
                if history.voice(index) == Some(Voice::Result) {
                    self.add_text_result(history, index);
                }
            }
            Kind::Assistant if part.hash != hash("") => self.say(part.hash),
            Kind::Call(call) => {
                self.keys.fingerprint =
                    mix(mix(self.keys.fingerprint, part.hash), call.id.unwrap_or(0));
                self.keys.loose = mix(self.keys.loose, part.hash);
                let chain = if self.step_has_anchor {
                    self.keys.anchor.unwrap_or(0)
                } else {
                    0
                };
                self.keys.anchor = call.id.map(|id| mix(mix(chain, id), part.hash));
                self.step_has_anchor = true;
                self.calls.extend(call.id.map(|id| (id, index)));
                self.unanswered.push(index);
            }
            Kind::Output(output) => {
                let by_order = || (!self.unanswered.is_empty()).then(|| self.unanswered.remove(0));
                let call = output
                    .call
                    .and_then(|id| self.calls.get(&id).copied())
                    .or_else(by_order);
                self.add_output(history, index, call);
            }
            Kind::Image { nested } => {
                let call = if *nested {
                    history.outputs.last().and_then(|output| output.call)
                } else {
                    None
                };
                self.add_output(history, index, call);
            }
            _ => {}
        }
    }

    fn say(&mut self, text: u64) {
        self.keys.fingerprint = mix(self.keys.fingerprint, text);
        self.keys.anchor = self.keys.anchor.map(|anchor| mix(anchor, text));
    }

    fn add_output(&mut self, history: &mut History, item: usize, call: Option<usize>) {
        self.keys.fingerprint = mix(self.keys.fingerprint, history.items[item].part.hash);
        self.note_returned(history.items[item].part);
        history.outputs.push(OutputPosition {
            item,
            step: history.steps.len(),
            call,
        });
    }

    /// Where a client has no tools, the assistant's text is the call.
    fn add_text_result(&mut self, history: &mut History, item: usize) {
        let is_assistants = |at: &usize| history.items[*at].part.kind == Kind::Assistant;
        let call = if history.has_tools() {
            None
        } else {
            (self.step_start..item).rfind(is_assistants)
        };
        self.note_returned(history.items[item].part);
        history.text_results.push(history.outputs.len());
        history.outputs.push(OutputPosition {
            item,
            step: history.steps.len(),
            call,
        });
    }

    fn note_returned(&mut self, part: &Part) {
        let OutputHashes { texts, images } = &mut self.keys.returned;
        let chain = if matches!(part.kind, Kind::Image { .. }) {
            images
        } else {
            texts
        };
        *chain = mix(*chain, part.core_hash);
        self.keys.outputs_fingerprint = mix(self.keys.outputs_fingerprint, part.hash);
    }

    fn note_end(&mut self, history: &mut History) {
        self.keys.steps = history.steps.len() + 1;
        self.keys.outputs = history.outputs.len();
        if self.keys.fingerprint != history.ends.last().map_or(0, |end| end.fingerprint) {
            history.ends.push(self.keys);
        }
    }

    fn close_step(&mut self, history: &mut History, end: usize) {
        self.note_end(history);
        let outputs = self.step_first_output..history.outputs.len();
        history.steps.push(HistoryStep {
            items: self.step_start..end,
            outputs,
            keys: self.keys,
        });
        self.step_start = end;
        self.step_first_output = history.outputs.len();
        self.step_has_anchor = false;
        self.unanswered.clear();
        self.keys.loose = mix(self.keys.loose, 0);
    }
}
