//! The usage, text and stop reason of a reply, gathered from its events.

use std::collections::BTreeMap;

use crate::counts::{self, Counts};

use crate::json::Node;
use crate::{Api, Fees, Stop, Usage};

/// Past this size an event goes unread, and text is no longer collected.
pub(crate) const MAX_BYTES: usize = 32 << 20;

/// What a reply has said so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// The id by which a delta request can continue it.
    pub id: Option<String>,
    pub usage: Option<Usage>,
    /// The parts of `usage` where the provider made several passes, each with its model if that is another.
    pub passes: Vec<(Option<String>, Usage)>,
    pub fees: Fees,
    /// A subscription's meters where the stream gave them, by the names of the headers that usually do.
    pub quota: BTreeMap<String, String>,
    /// `None` until the reply is complete.
    pub stop: Option<Stop>,
    /// A price modifier, such as `priority`, or several joined by `+`.
    pub service_tier: Option<String>,
    pub text: String,
    /// Reasoning and call arguments: billed, but not said.
    pub other_output: String,
    /// The provider's error object.
    pub error: Option<String>,
    /// The provider's own summary: Anthropic's block, or OpenAI's array of items.
    pub compaction: Option<String>,
    /// What the upstream says that the call cost, in US dollars. It comes before any price of ours.
    pub charge: Option<f64>,
    /// The reported counts did not agree, so `usage` rests on a judgement of ours.
    pub is_estimated: bool,
    /// How many reasoning blocks of the prompt the provider dropped after a change to what came before them.
    /// `None` where it does not say.
    pub dropped_reasoning: Option<u32>,
    /// It ended because the window was full.
    pub has_filled_window: bool,
    counts: Counts,
    /// For each model that refused and was replaced by another, whether a refusal of that kind is billed.
    pub(crate) fallbacks: Vec<bool>,
    pub(crate) context_tokens: Option<u64>,
    pub(crate) called: bool,
    in_call: bool,
    pub(crate) is_prelude: bool,
}

impl Reply {
    /// The size of the prompt that the model read, which is less than the bill where the provider made several passes.
    pub fn context_tokens(&self) -> Option<u64> {
        self.context_tokens
            .or(self.usage.map(|usage| usage.prompt()))
            .filter(|&tokens| tokens > 0)
    }

    /// The reported output, which a reply may have even where it lacks the rest of its usage.
    pub fn output_tokens(&self) -> u64 {
        self.usage
            .map_or(self.counts.output(), |usage| usage.output)
    }

    /// Settles whether the reported prompt includes its cached part, where our estimate of its size leaves no doubt.
    pub fn check_against(&mut self, expected_tokens: u64) {
        // A usage that was set from outside, as in a replay, has no counts to read again.
        if self.passes.is_empty() && self.context_tokens.is_some() {
            self.read_counts(Some(expected_tokens));
        }
    }

    pub(crate) fn count(&mut self, api: Api, usage: Node, read_elsewhere: Option<u64>) {
        self.counts.merge(api, usage);
        self.counts.or_read(read_elsewhere);
        self.fees.read_usage(usage);
        self.charge = counts::charge(usage).or(self.charge);
        self.read_counts(None);
    }

    fn read_counts(&mut self, expected_tokens: Option<u64>) {
        let counted = self.counts.read(expected_tokens);
        self.is_estimated = counted.as_ref().is_some_and(|counted| counted.is_estimated);
        self.usage = counted.map(|counted| counted.usage);
        self.context_tokens = self
            .usage
            .map(|usage| usage.prompt() - self.counts.tool_prompt());
    }

    /// Reads `input_transformations`, in Anthropic's words or OpenAI's.
    pub(crate) fn note_transformations(&mut self, message: Node) {
        let is_drop = |change: &Node| {
            (change.word("type") == "thinking_dropped" || change.word("action") == "removed")
                && change.word("reason").starts_with("prefix_")
        };
        let dropped = message
            .get("input_transformations")
            .map(|all| all.elements().filter(is_drop).count() as u32);
        self.dropped_reasoning = self.dropped_reasoning.max(dropped);
    }

    pub(crate) fn say(&mut self, text: &str) {
        self.in_call &= text.is_empty();
        collect(&mut self.text, text);
    }

    pub(crate) fn think(&mut self, text: &str) {
        collect(&mut self.other_output, text);
    }

    pub(crate) fn call(&mut self, arguments: Option<Node>) {
        self.called = true;
        self.in_call = true;
        self.think(&arguments.map(Node::text_or_raw).unwrap_or_default());
    }

    /// The first reason stands, since a refusal or an error may be followed by an ordinary ending.
    pub(crate) fn end(&mut self, stop: Stop) {
        self.stop = self.stop.or(Some(match stop {
            Stop::EndTurn if self.called => Stop::ToolCall,
            Stop::Length if self.in_call => Stop::LengthInToolCall,
            other => other,
        }));
    }

    /// Where the window had no room for any output, the reply is an overflow error in all but its status.
    pub(crate) fn fill_window(&mut self) {
        self.has_filled_window = true;
        if self.text.is_empty() && self.other_output.is_empty() && !self.called {
            self.fail(Node::root(
                br#"{"message":"the prompt exceeds the context window"}"#,
            ));
        }
        self.end(Stop::Length);
    }

    pub(crate) fn fail(&mut self, error: Node) {
        self.error = Some(error.text_or_raw().into_owned());
        self.stop = Some(Stop::Error);
    }
}

fn collect(whole: &mut String, piece: &str) {
    if whole.len() < MAX_BYTES {
        whole.push_str(piece);
    }
}
