//! The habits of the harnesses that we know.

use longhaul_providers::catalogue::{Model, claude_version};
use longhaul_providers::{Api, Kind};

use crate::History;
use crate::words::{head, tail};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Harness {
    Pi,
    ClaudeCode,
    Codex,
    GeminiCli,
    Opencode,
    #[default]
    Unknown,
}

const NAMES: [(Harness, &str, &str); 5] = [
    (Harness::ClaudeCode, "claude-code", "claude-cli/"),
    (Harness::Codex, "codex", "codex"),
    (Harness::GeminiCli, "gemini-cli", "GeminiCLI"),
    (Harness::Opencode, "opencode", "opencode/"),
    (Harness::Pi, "pi", "pi "),
];

/// Codex takes their window to be 500,000 tokens, and so goes past their price tier.
const CODEX_LONG_MODELS: [&str; 3] = ["gpt-6.1-sol", "gpt-6.2-sol", "gpt-6.1-terra"];

/// What a harness leaves in place of an output that it has cleared.
const MASKS: [&str; 4] =
    ["[Tool output collapsed", "<tool_output_masked>", "[Old tool result content cleared]", "[Tool output truncated"];

/// From the instructions with which the harnesses ask for their own summaries.
const COMPACTION_WORDS: [&str; 7] = [
    "create a detailed summary of the conversation",
    "create a detailed summary of the RECENT portion",
    "CONTEXT CHECKPOINT COMPACTION",
    "<state_snapshot>",
    "context summarization assistant",
    "context summarization agent",
    "prompt for continuing our conversation",
];

/// The tools with which Claude Code, Codex, Gemini CLI and opencode put a question to the user.
const QUESTION_TOOLS: [(Harness, &str); 4] = [
    (Harness::ClaudeCode, "AskUserQuestion"),
    (Harness::Codex, "request_user_input"),
    (Harness::GeminiCli, "ask_user"),
    (Harness::Opencode, "question"),
];

/// How Claude Code reports a call that the user turned down, and how it then introduces their reason.
const TURNED_DOWN: [&str; 2] = ["The user doesn't want to proceed with this tool use.", "the user said:"];

/// The words before the working directory in the harnesses' prompts.
const DIRECTORY_LABELS: [&str; 4] = ["<cwd>", "orking directory:", "Workspace Directories:**\n  -", "\"live_cwd\":"];

impl Harness {
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|row| row.0 == self).map_or("unknown", |row| row.1)
    }

    pub fn named(name: &str) -> Harness {
        NAMES.iter().find(|row| row.1 == name).map(|row| row.0).unwrap_or_default()
    }

    pub fn of_user_agent(user_agent: &str) -> Harness {
        NAMES.iter().find(|row| user_agent.starts_with(row.2)).map(|row| row.0).unwrap_or_default()
    }

    /// pi sends its SDKs' user agents, so its system prompt has to tell.
    pub fn of_prompt(history: &History) -> Harness {
        let mut system = history.items[..history.head].iter().filter(|item| item.part.kind == Kind::System);
        if system.any(|item| item.opens_with_any(400, &["operating inside pi"])) {
            Harness::Pi
        } else {
            Harness::Unknown
        }
    }

    /// The reported prompt size above which it compacts by itself. Claude Code's were measured on version 2.1, and
    /// Codex's on 0.177.
    pub fn threshold(self, model: &Model, name: &str, api: Api, asks_long_window: bool) -> Option<u64> {
        let usual = Harness::compacts_at(model, api);
        let own = match self {
            Harness::ClaudeCode => match claude_version(name) {
                Some(version) if version > (4, 6) => 367_000,
                Some(_) if !asks_long_window => 167_000,
                _ => return usual,
            },
            Harness::Codex if CODEX_LONG_MODELS.iter().any(|known| name.contains(known)) => {
                return Some(model.window.map_or(450_000, |window| (window * 9 / 10).min(450_000)));
            }
            // Only Gemini CLI stops at half of Gemini's window.
            Harness::Pi | Harness::Opencode if api == Api::Gemini => {
                return Harness::compacts_at(model, Api::Anthropic);
            }
            _ => return usual,
        };
        Some(usual.map_or(own, |usual| usual.min(own)))
    }

    /// The same for a harness of which nothing more is known.
    pub fn compacts_at(model: &Model, api: Api) -> Option<u64> {
        let share = |window: u64| match window {
            _ if api == Api::Gemini => window / 2,
            ..500_000 => window * 85 / 100,
            _ => window * 95 / 100,
        };
        // The harnesses stop short of a price tier only where they take it for the window, as on OpenAI's models.
        let tier =
            model.prices.and_then(|prices| prices.long_context).filter(|_| matches!(api, Api::Chat | Api::Responses));
        [model.window.map(share), tier.map(|tier| tier.above_tokens * 9 / 10)].into_iter().flatten().min()
    }

    /// An overflow error makes it compact and go on. For the others the turn would fail.
    pub fn recovers_from_overflow(self) -> bool {
        matches!(self, Harness::Pi | Harness::ClaudeCode | Harness::Opencode)
    }

    /// The output holds the user's own words: an answer to a question, or their reason for turning a call down.
    pub(crate) fn relays_user(self, history: &History, output: usize) -> bool {
        let (item, Some(tool)) = (history.output(output), history.tool_of(output)) else { return false };
        let is_error = matches!(&item.part.kind, Kind::Output(output) if output.is_error);
        // Its own tools word their errors themselves, so only an MCP server could forge this one.
        let is_turned_down = || {
            let (text, [opening, reason]) = (item.text(), TURNED_DOWN);
            !tool.starts_with("mcp__") && text.starts_with(opening) && text.contains(reason)
        };
        if is_error { self == Harness::ClaudeCode && is_turned_down() } else { QUESTION_TOOLS.contains(&(self, tool)) }
    }

    /// It asks for its summary with the whole history, which the cache serves.
    pub(crate) fn compacts_warm(self) -> bool {
        matches!(self, Harness::ClaudeCode | Harness::Codex)
    }
}

pub(crate) fn is_mask(output: &str) -> bool {
    MASKS.iter().any(|mask| head(output, 200).contains(mask) || tail(output, 200).contains(mask))
}

impl History<'_> {
    /// The outputs that hold the user's words, on whichever harness.
    pub(crate) fn outputs_from_user(&self) -> impl Iterator<Item = usize> {
        let is_relayed = |output| NAMES.iter().any(|(harness, ..)| harness.relays_user(self, output));
        (0..self.outputs.len()).filter(move |&output| is_relayed(output))
    }

    /// The harness is asking for its own summary.
    pub fn is_harness_compaction(&self) -> bool {
        let last_text = self.items.last().filter(|item| item.part.kind == Kind::User);
        let system = self.items[..self.head].iter().filter(|item| item.part.kind == Kind::System && !self.has_tools());
        self.prompt.asks_compaction || system.chain(last_text).any(|item| item.opens_with_any(2000, &COMPACTION_WORDS))
    }

    /// The agent's working directory, where the opening of the prompt names it.
    pub fn project(&self) -> Option<String> {
        let notes = self.items[self.steps[0].items.clone()].iter();
        notes.filter(|item| matches!(item.part.kind, Kind::System | Kind::Context)).find_map(|item| {
            let text = item.text();
            let end_of = |label: &&str| Some(memchr::memmem::find(text.as_bytes(), label.as_bytes())? + label.len());
            let rest = &text[DIRECTORY_LABELS.iter().find_map(end_of)?..];
            let path = rest.trim_start().split(['\n', '<']).next()?.trim();
            path.starts_with('/').then(|| head(path, 300).to_owned())
        })
    }
}
