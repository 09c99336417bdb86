//! What the planner is told of a harness, and what it finds of any harness in a history.

use longhaul_providers::catalogue::Model;
use longhaul_providers::phrases::{DIRECTORY_LABELS, MASKS, QUESTION_TOOLS, TURNED_DOWN};
use longhaul_providers::{Api, Kind};

use crate::History;
use crate::words::{head, tail};

/// About how long the harnesses' own summaries are.
pub(crate) const SUMMARY_TOKENS: f64 = 2000.0;
/// How much of the newest history most harnesses keep word for word when they compact.
pub const USUAL_TAIL_TOKENS: f64 = 20_000.0;
/// How much of one output or call the harnesses show when they send their history as plain text to be summarised.
pub const FLATTENED_ITEM_BYTES: usize = 2000;
/// What a model spends on thinking again, after a cut has taken the reasoning of an open turn.
pub const RETHINKING_TOKENS: u64 = 1000;

/// How one harness manages its context.
#[derive(Debug)]
pub struct Habits {
    /// The harness's name in the ledger.
    pub name: &'static str,
    /// Words near the start of its system prompt, for one whose headers do not name it.
    pub system_words: Option<&'static str>,
    /// The reported prompt size above which it compacts by itself. It is given the model, the model's name, the API,
    /// and whether the request asks for a long window.
    pub threshold: fn(&Model, &str, Api, bool) -> Option<u64>,
    /// It adds the outputs that it is about to send to the size that was last reported.
    pub counts_new_outputs: bool,
    /// It asks for its summary with the whole history, which the cache serves.
    pub compacts_warm: bool,
    pub tail: KeptTail,
    /// An overflow error makes it compact and go on. For the others the turn would fail.
    pub recovers_from_overflow: bool,
    /// The tool with which it puts a question to the user.
    pub question_tool: Option<&'static str>,
    /// It gives the user's reason for turning a call down as that call's error.
    pub relays_refusals: bool,
}

/// What a harness keeps word for word when it compacts.
#[derive(Clone, Copy, Debug)]
pub enum KeptTail {
    Tokens(f64),
    /// This share of the prompt.
    Share(f64),
}

impl Habits {
    /// What most harnesses do.
    pub const UNKNOWN: Habits = Habits {
        name: "unknown",
        system_words: None,
        threshold: |model, _, api, _| usual_threshold(model, api),
        counts_new_outputs: false,
        compacts_warm: false,
        tail: KeptTail::Tokens(USUAL_TAIL_TOKENS),
        recovers_from_overflow: false,
        question_tool: None,
        relays_refusals: false,
    };

    pub fn is_known(&self) -> bool {
        self.name != Habits::UNKNOWN.name
    }

    pub fn shows_in(&self, history: &History) -> bool {
        let mut system = history.items[..history.head]
            .iter()
            .filter(|item| item.part.kind == Kind::System);
        self.system_words
            .is_some_and(|words| system.any(|item| item.opens_with_any(400, &[words])))
    }

    /// Whether an output holds the user's own words: an answer to a question, or their reason for
    /// turning a call down.
    pub(crate) fn relays_user(&self, history: &History, output: usize) -> bool {
        holds_user_words(
            history,
            output,
            self.question_tool.as_slice(),
            self.relays_refusals,
        )
    }
}

impl Default for &Habits {
    fn default() -> Self {
        &Habits::UNKNOWN
    }
}

/// Where a harness compacts if nothing more is known of it.
pub fn usual_threshold(model: &Model, api: Api) -> Option<u64> {
    let share = |window: u64| match window {
        _ if api == Api::Gemini => window / 2,
        ..500_000 => window * 85 / 100,
        _ => window * 95 / 100,
    };
    // The harnesses stop short of a price tier only where they take it for the window, as on OpenAI's models.
    let is_openai = matches!(api, Api::Chat | Api::Responses);
    let tier = if is_openai {
        model.prices.and_then(|prices| prices.long_context)
    } else {
        None
    };
    [
        model.window.map(share),
        tier.map(|tier| tier.above_tokens * 9 / 10),
    ]
    .into_iter()
    .flatten()
    .min()
}

/// A [`Habits::threshold`] for a harness of many providers, which does not stop at half of Gemini's window.
pub fn threshold_on_any_api(
    model: &Model,
    _name: &str,
    api: Api,
    _asks_long_window: bool,
) -> Option<u64> {
    usual_threshold(
        model,
        if api == Api::Gemini {
            Api::Anthropic
        } else {
            api
        },
    )
}

/// The same, or less where the harness's `own` threshold for the model's window is lower.
pub fn threshold_at_most(model: &Model, api: Api, own: fn(u64) -> u64) -> Option<u64> {
    threshold_on_any_api(model, "", api, false)
        .into_iter()
        .chain(model.window.map(own))
        .min()
}

/// Whether an output is only the text with which a harness has replaced an old one.
pub(crate) fn is_mask(output: &str) -> bool {
    MASKS
        .iter()
        .any(|mask| head(output, 200).contains(mask) || tail(output, 200).contains(mask))
}

/// The outputs that hold the user's words, on whichever harness.
pub(crate) fn outputs_from_user(history: &History) -> impl Iterator<Item = usize> {
    (0..history.outputs.len())
        .filter(|&output| holds_user_words(history, output, &QUESTION_TOOLS, true))
}

fn holds_user_words(
    history: &History,
    output: usize,
    question_tools: &[&str],
    relays_refusals: bool,
) -> bool {
    let Some(tool) = history.tool_of(output) else {
        return false;
    };
    let item = history.output(output);
    if !matches!(&item.part.kind, Kind::Output(output) if output.is_error) {
        return question_tools.contains(&tool);
    }
    // Its own tools word their errors themselves, so only an MCP server could forge this one.
    if !relays_refusals || tool.starts_with("mcp__") {
        return false;
    }
    let [opening, reason] = TURNED_DOWN;
    let text = item.text();
    text.starts_with(opening) && text.contains(reason)
}

/// The agent's working directory, where the opening of the prompt names it.
pub fn working_directory(history: &History) -> Option<String> {
    let notes = history.items[history.steps[0].items.clone()].iter();
    notes
        .filter(|item| matches!(item.part.kind, Kind::System | Kind::Context))
        .find_map(|item| {
            let text = item.text();
            let end_of = |label: &&str| {
                Some(memchr::memmem::find(text.as_bytes(), label.as_bytes())? + label.len())
            };
            let rest = &text[DIRECTORY_LABELS.iter().find_map(end_of)?..];
            let path = rest.trim_start().split(['\n', '<']).next()?.trim();
            path.starts_with('/').then(|| head(path, 300).to_owned())
        })
}
