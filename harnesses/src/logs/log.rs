//! All that a log tells, apart from the texts of its events.

use std::collections::BTreeMap;

use longhaul_engine::label;
use longhaul_providers::{Api, Seconds, Stop, Usage, Usd, Voice};
use longhaul_store::{Basis, Call, CallId, Purpose, Split};
use longhaul_strategies::words::opening;

use super::records::ReadErrors;
use super::{LogAuthor, LogEvent, LogTranscript};

const TITLE_BYTES: usize = 80;

/// Takes each of a log's events in turn, with the log as far as it has been read.
pub type EventSink<'a> = &'a mut dyn FnMut(LogEvent, &Log);

#[derive(Clone, Debug, Default)]
pub struct Log {
    pub harness: LogAuthor,
    /// The harness's own title, or the user's first words, whole.
    pub heading: Option<String>,
    /// The working directory.
    pub project: Option<String>,
    /// As the harness names them in its requests. A sub-agent has its parent's session.
    pub session: Option<String>,
    pub agent: Option<String>,
    /// The harness's name for whoever served its calls, such as `anthropic`.
    pub provider: Option<String>,
    /// `None` where the log does not say how its calls were paid for.
    pub subscription: Option<bool>,
    /// One for each event, in the log's order.
    pub entries: Vec<LogEntry>,
    /// The paid calls in order. Each is here once, whether or not its reply was kept.
    pub calls: Vec<PaidCall>,
    /// The harness's own compactions of which the log gives no usage.
    pub unbilled_compactions: u64,
    pub flaws: ReadErrors,
}

#[derive(Clone, Copy, Debug)]
pub struct LogEntry {
    pub at: Seconds,
    pub standing: BranchStatus,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BranchStatus {
    /// It lies on the branch of the newest reply.
    Kept,
    Abandoned,
    /// The harness's own summary, which takes the place of what came before on that branch.
    Summary,
}

#[derive(Clone, Debug)]
pub struct PaidCall {
    /// The same in every log that has a copy of the call.
    pub key: u64,
    /// When its reply came. Zero if the log does not say.
    pub at: Seconds,
    /// Empty if the log does not say.
    pub model: String,
    pub purpose: Purpose,
    /// The entry of its reply. For a call that left none, the entry that follows it.
    pub entry: usize,
    /// Its reply's place in [`Log::transcript`], once that has been made.
    pub step: Option<usize>,
    pub calls_tools: bool,
    pub billed: Billed,
}

impl PaidCall {
    /// A copy that has lost its usage must not keep the original out of the ledger.
    pub fn ledger_key(&self) -> u64 {
        if self.billed.usage.is_some() {
            self.key
        } else {
            !self.key
        }
    }
}

/// What the provider reported of a call.
#[derive(Clone, Debug, Default)]
pub struct Billed {
    /// The usage of all the passes that the provider made.
    pub usage: Option<Usage>,
    /// The usage of the pass that gave the answer, whose prompt is the conversation's.
    pub answer: Option<Usage>,
    pub service_tier: Option<String>,
    pub basis: Basis,
    /// It was logged while the reply was coming, so its output may have grown since.
    pub is_partial: bool,
}

impl Billed {
    /// Copied and interrupted replies are logged with zeros, which say nothing.
    pub fn of(usage: Option<impl Into<Usage>>) -> Billed {
        let usage = usage
            .map(Into::into)
            .filter(|usage| usage.prompt() + usage.output > 0);
        Billed {
            usage,
            answer: usage.filter(|usage| usage.prompt() > 0),
            ..Billed::default()
        }
    }
}

/// Where a log does not say where its calls went, they are taken to have gone to the API's maker.
pub fn maker(api: Api) -> &'static str {
    match api {
        Api::Anthropic => "anthropic",
        Api::Gemini => "gemini",
        Api::Chat | Api::Responses => "openai",
    }
}

impl Log {
    pub fn title_of(heading: &str) -> String {
        opening(&Voice::as_typed(heading), TITLE_BYTES)
    }

    /// The model to assume if the log names none.
    pub fn unnamed_model(&self) -> &'static str {
        self.harness.unnamed_model
    }

    /// The API on which the harness would call a model that is known by this name.
    pub fn api(&self, model: &str) -> Api {
        let model = model.to_lowercase();
        match self.harness.api {
            _ if model.contains("claude") => Api::Anthropic,
            _ if model.contains("gemini") => Api::Gemini,
            Some(api) => api,
            _ if model.contains("gpt-") && !model.contains("gpt-oss") => Api::Responses,
            _ => Api::Chat,
        }
    }

    /// A call as the ledger would have it, as yet without its conversation and its dollars.
    pub fn row(&self, call: &PaidCall, api: Api) -> Call {
        let Billed {
            usage,
            answer,
            service_tier,
            basis,
            ..
        } = call.billed.clone();
        Call {
            id: CallId(call.ledger_key()),
            logged_as: Some(call.ledger_key()),
            conversation: None,
            at: call.at,
            purpose: call.purpose,
            api,
            upstream: self
                .provider
                .as_deref()
                .map_or(maker(api).to_owned(), label),
            model: if call.model.is_empty() {
                "unknown".to_owned()
            } else {
                label(&call.model)
            },
            service_tier: service_tier.as_deref().map(label),
            harness: self.harness.name().to_owned(),
            machine: String::new(),
            run: None,
            subscription: false,
            quota: BTreeMap::new(),
            login: None,
            answered_at: None,
            status: Some(200),
            stop: Some(if call.calls_tools {
                Stop::ToolCall
            } else {
                Stop::EndTurn
            }),
            usage,
            estimated: false,
            basis,
            carried_tokens: 0,
            follows_compaction: false,
            usd: None,
            has_unpriced_fee: false,
            split: Split::default(),
            direct: Vec::from_iter(usage),
            direct_usd: None,
            doubt_usd: Usd::ZERO,
            keep_warm_saved_usd: Usd::ZERO,
            keep_warm_forgone_usd: Usd::ZERO,
            history_tokens: answer.map_or(0, |usage| usage.prompt()),
            window: None,
            first_byte_ms: None,
            duration_ms: 0.0,
            added_ms: 0.0,
            view: None,
            extras: None,
            spilled: 0,
            cut: None,
            decision: None,
            cache_break: None,
            error: None,
            link: None,
        }
    }

    /// The branch of the newest reply, from all the events that the log gave.
    pub fn transcript(&mut self, all: Vec<LogEvent>) -> LogTranscript {
        let mut events = Vec::new();
        let mut places = Vec::new();
        for (event, entry) in all.into_iter().zip(&self.entries) {
            if entry.standing != BranchStatus::Kept {
                places.push(None);
                continue;
            }
            if events.is_empty() && !matches!(event, LogEvent::User(_)) {
                events.push((
                    entry.at,
                    LogEvent::User("[The log starts here.]".to_owned()),
                ));
            }
            places.push(Some(events.len()));
            events.push((entry.at, event));
        }
        let mut replies = BTreeMap::<&str, usize>::new();
        for call in self
            .calls
            .iter_mut()
            .filter(|call| call.purpose == Purpose::Step)
        {
            call.step = places[call.entry];
            if call.step.is_some() && !call.model.is_empty() {
                *replies.entry(&call.model).or_default() += 1;
            }
        }
        let model = replies
            .into_iter()
            .max_by_key(|(_, replies)| *replies)
            .map(|(model, _)| model.to_owned());
        LogTranscript {
            harness: self.harness,
            model: model.unwrap_or_default(),
            events,
            damaged_lines: self.flaws.records,
            ..LogTranscript::default()
        }
    }
}
