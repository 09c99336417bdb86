//! Answers questions about each item of a call's prompt: who said it, how large it is, and what became of it.

use bytes::Bytes;
use longhaul_engine::{Rebuilt, splice};
use longhaul_providers::{Fate, Kind, Part, Role, Voice};
use longhaul_store::Call;
use longhaul_strategies::passages::are_passages;
use longhaul_strategies::{EditKind, History, Layout};
use serde::Serialize;

use crate::{ReportError, Result};

pub const PASSAGES: &str = "passages from the past";
/// For a call that no provider counted.
const USUAL_TOKENS_PER_BYTE: f64 = 1.0 / 3.2;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    System,
    Definition,
    User,
    Harness,
    Assistant,
    Thinking,
    Call,
    Output,
    Longhaul,
    Other,
}

/// A message that longhaul put into the view.
#[derive(Serialize)]
pub struct AddedMessage {
    pub speaker: Speaker,
    pub name: &'static str,
    /// It holds what was said before, and matches the user's new message.
    pub is_passages: bool,
    pub tokens: u64,
    pub text: String,
}

/// What longhaul did to an item.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Spilled,
    Pruned,
    /// We answered a failed read of one of our files.
    Answered,
    /// A long message among the steps that the checkpoint stands for.
    Shortened,
    Summarised,
    /// Thinking that an earlier edit made invalid.
    Dropped,
}

#[derive(Serialize)]
pub struct Texts {
    pub sent: String,
    /// `None` for an item that the model did not see.
    pub forwarded: Option<String>,
}

/// A call's view, laid over its history.
pub struct CallView<'a> {
    pub history: History<'a>,
    pub layout: Layout<'a>,
    pub rebuilt: &'a Rebuilt,
    tokens_per_byte: f64,
    /// The ledger's estimate of the whole history, where it rests on a count.
    history_tokens: Option<u64>,
}

impl<'a> CallView<'a> {
    pub fn new(call: &Call, rebuilt: &'a Rebuilt) -> CallView<'a> {
        let history = History::new(&rebuilt.original);
        let layout = Layout::new(&history, &rebuilt.view, &rebuilt.route);
        // The provider's count for a delta includes the history that it holds.
        let counted = call
            .usage
            .map(|usage| usage.prompt())
            .filter(|tokens| *tokens > 0 && !rebuilt.original.is_delta);
        let tokens_per_byte = counted.map_or(USUAL_TOKENS_PER_BYTE, |all| {
            all as f64 / layout.weight().max(1) as f64
        });
        let history_tokens = (counted.is_some() && !call.estimated).then_some(call.history_tokens);
        CallView {
            history,
            layout,
            rebuilt,
            tokens_per_byte,
            history_tokens,
        }
    }

    pub fn tokens(&self, weight: usize) -> u64 {
        (weight as f64 * self.tokens_per_byte).round() as u64
    }

    /// The size of the whole history, as the harness sent it.
    pub(super) fn history_tokens(&self) -> u64 {
        let weight = self.history.items.iter().map(|item| item.part.weight).sum();
        self.history_tokens.unwrap_or(self.tokens(weight))
    }

    /// What an item weighs in the view, without the notes before it.
    pub fn weight_of(&self, index: usize) -> usize {
        let own = match self.layout.fates[index] {
            Fate::Replace(text) => Part::weight_of(text),
            _ => self.history.items[index].part.weight,
        };
        own.min(self.layout.weight_of(index))
    }

    /// The request as it was forwarded.
    pub fn body(&self) -> Bytes {
        splice(
            &self.history,
            &self.rebuilt.view,
            &self.rebuilt.extras,
            &self.rebuilt.route,
        )
    }

    pub fn texts(&self, index: usize) -> Option<Texts> {
        let item = self.history.items.get(index)?;
        let sent = match item.part.kind {
            Kind::Image { .. } => "(an image)".into(),
            _ if item.part.has_text() => item.text(),
            _ => item.json(),
        };
        let forwarded = match self.layout.fates[index] {
            Fate::Keep => Some(sent.to_string()),
            Fate::Replace(text) => Some(text.to_owned()),
            Fate::Remove | Fate::Void => None,
        };
        Some(Texts {
            sent: sent.into_owned(),
            forwarded,
        })
    }

    /// The index of the output that the user knows by this number.
    pub fn index_of(&self, item: usize) -> Result<usize> {
        let outputs = &self.history.outputs;
        if let Some(output) = outputs.get(item) {
            return Ok(output.item);
        }
        let known = match outputs.len() {
            0 => "no outputs".to_owned(),
            count => format!("items 0 to {}", count - 1),
        };
        Err(ReportError::NotFound(format!(
            "there is no item {item}; this conversation has {known}"
        )))
    }

    /// The number of the output at this index, if the item is one.
    pub(crate) fn output_at(&self, index: usize) -> Option<usize> {
        self.history
            .outputs
            .binary_search_by_key(&index, |output| output.item)
            .ok()
    }

    pub fn name(&self, index: usize) -> String {
        match &self.history.items[index].part.kind {
            Kind::Tool(name) => format!("definition of {name}"),
            Kind::Output(_) => {
                let tool = self
                    .output_at(index)
                    .and_then(|output| self.history.tool_of(output));
                format!("output of {}", tool.unwrap_or("a tool"))
            }
            Kind::System => "system".into(),
            Kind::User if self.speaker(index) == Speaker::User => "user".into(),
            Kind::User if self.speaker(index) == Speaker::Output => "output of a tool".into(),
            Kind::User | Kind::Context => "harness notes".into(),
            Kind::Assistant => "assistant".into(),
            Kind::Thinking => "thinking".into(),
            Kind::Call(_) => "tool calls".into(),
            Kind::Image { .. } => "images".into(),
            Kind::Compaction => "provider's summary".into(),
            _ => "other".into(),
        }
    }

    /// The number of an item's step, as the model's notes and files give it.
    pub(crate) fn step_number(&self, index: usize) -> usize {
        self.rebuilt.view.first_number() + self.history.step_of(index)
    }

    /// The item's name, with the tool for a call.
    pub fn title(&self, index: usize) -> String {
        match &self.history.items[index].part.kind {
            Kind::Call(call) => format!("call of {}", call.name),
            _ => self.name(index),
        }
    }

    pub fn speaker(&self, index: usize) -> Speaker {
        match self.history.items[index].part.kind {
            Kind::Tool(_) => Speaker::Definition,
            Kind::System => Speaker::System,
            Kind::User => match self.history.voice(index) {
                Some(Voice::Person) => Speaker::User,
                Some(Voice::Result | Voice::ResultHeading) => Speaker::Output,
                _ => Speaker::Harness,
            },
            Kind::Context => Speaker::Harness,
            Kind::Assistant => Speaker::Assistant,
            Kind::Thinking => Speaker::Thinking,
            Kind::Call(_) => Speaker::Call,
            Kind::Output(_) | Kind::Image { nested: true } => Speaker::Output,
            _ => Speaker::Other,
        }
    }

    pub(crate) fn change(&self, index: usize) -> Option<Change> {
        let view = &self.rebuilt.view;
        let is_thinking = self.history.items[index].part.kind == Kind::Thinking;
        match self.layout.fates[index] {
            Fate::Keep => None,
            Fate::Replace(_) => {
                let edit = self
                    .output_at(index)
                    .and_then(|output| view.edit(&self.history, output));
                Some(edit.map_or(Change::Shortened, |edit| match edit.kind {
                    EditKind::Spill => Change::Spilled,
                    EditKind::Prune => Change::Pruned,
                    EditKind::Answer => Change::Answered,
                }))
            }
            _ if is_thinking && !view.hides(self.history.step_of(index)) => Some(Change::Dropped),
            Fate::Remove | Fate::Void => Some(Change::Summarised),
        }
    }

    /// In the order of [`Layout::notes`].
    pub(crate) fn notes(&self) -> impl Iterator<Item = AddedMessage> {
        self.layout.notes().iter().map(|note| {
            let is_passages = note.role != Role::Assistant && are_passages(note.text);
            let (speaker, name) = match note.role {
                Role::Assistant => (Speaker::Assistant, "assistant, recalled"),
                _ if is_passages => (Speaker::Longhaul, PASSAGES),
                _ if note.text.starts_with("[longhaul") => (Speaker::Longhaul, "longhaul"),
                _ => (Speaker::User, "user, recalled"),
            };
            AddedMessage {
                speaker,
                name,
                is_passages,
                tokens: self.tokens(Part::weight_of(note.text)),
                text: note.text.into(),
            }
        })
    }
}
