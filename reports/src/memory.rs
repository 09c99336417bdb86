//! All that the model saw at one call, in order.

use longhaul_providers::{Kind, Part, Prompt, Seconds, Voice};
use longhaul_store::{Call, CallId, Tenant};
use longhaul_strategies::steering::Direction;
use serde::Serialize;

use super::Result;
use super::context::{CallView, Change, rebuild};
use super::steering::steering;

#[derive(Serialize)]
pub struct Memory {
    pub call: CallId,
    pub at: Seconds,
    pub tokens: u64,
    pub passages: Vec<MemoryText>,
    /// What the model said in answer.
    pub reply: Option<String>,
    /// What is in force now, which may be newer than the call.
    pub steering: Vec<Direction>,
}

#[derive(Serialize)]
pub struct MemoryText {
    pub speaker: Speaker,
    pub name: String,
    /// `None` for the system prompt and the tools.
    pub step: Option<usize>,
    /// Its place among all the parts of the request. `None` for a text of ours.
    pub index: Option<usize>,
    /// The number by which an output is pinned or restored.
    pub item: Option<usize>,
    pub tokens: u64,
    pub change: Option<Change>,
    pub text: String,
}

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

impl Memory {
    pub fn at(tenant: &Tenant, call: &Call) -> Result<Memory> {
        let rebuilt = rebuild(tenant, call)?;
        Memory::of(tenant, call, &CallView::new(call, &rebuilt))
    }

    pub fn of(tenant: &Tenant, call: &Call, call_view: &CallView) -> Result<Memory> {
        let reply = reply_to(tenant, call)?
            .map(|reply| reply.items().map(|item| item.text().into_owned()).collect());
        let tokens = call_view.tokens(call_view.layout.weight());
        let steering = call
            .conversation
            .map(|id| steering(tenant, id))
            .transpose()?
            .unwrap_or_default();
        let steering = steering.in_force().cloned().collect();
        Ok(Memory {
            call: call.id,
            at: call.at,
            tokens,
            passages: call_view.passages(),
            reply,
            steering,
        })
    }
}

/// A prompt that holds only the stored answer to a call.
pub fn reply_to(tenant: &Tenant, call: &Call) -> Result<Option<Prompt>> {
    Ok(tenant
        .reply(call)?
        .and_then(|message| Prompt::of_message(call.api, &message).ok()))
}

impl CallView<'_> {
    fn passages(&self) -> Vec<MemoryText> {
        let (mut passages, mut checkpoint) = (Vec::new(), self.layout.insertion);
        let mut notes = self
            .layout
            .notes()
            .iter()
            .map(|note| note.before)
            .zip(self.notes())
            .peekable();
        for (index, item) in self.history.items.iter().enumerate() {
            while let Some((_, note)) = notes.next_if(|(before, _)| *before <= item.entry) {
                passages.push(self.ours(index, note.speaker, note.name, &note.text));
            }
            if let Some(checkpoint) =
                checkpoint.take_if(|checkpoint| checkpoint.before <= item.entry)
            {
                passages.push(self.ours(index, Speaker::Longhaul, "checkpoint", checkpoint.text));
            }
            // The provider reads nothing before its own summary.
            if !(self.history.head..self.history.base).contains(&index) {
                passages.extend(self.passage(index));
            }
        }
        passages
    }

    /// A text that we put before the item at `index`.
    fn ours(&self, index: usize, speaker: Speaker, name: &str, text: &str) -> MemoryText {
        let (step, tokens) = (
            Some(self.number_at(index)),
            self.tokens(Part::weight_of(text)),
        );
        MemoryText {
            speaker,
            name: name.into(),
            step,
            index: None,
            item: None,
            tokens,
            change: None,
            text: text.into(),
        }
    }

    /// The number of an item's step, as the model's notes and files give it.
    fn number_at(&self, index: usize) -> usize {
        self.rebuilt.view.first_number() + self.history.step_of(index)
    }

    /// Its name, with the tool for a call.
    pub fn title(&self, index: usize) -> String {
        match &self.history.items[index].part.kind {
            Kind::Call(call) => format!("call of {}", call.name),
            _ => self.name(index),
        }
    }

    fn passage(&self, index: usize) -> Option<MemoryText> {
        Some(MemoryText {
            text: self.texts(index)?.forwarded?,
            speaker: self.speaker(index),
            name: self.title(index),
            step: (index >= self.history.head).then(|| self.number_at(index)),
            index: Some(index),
            item: self.output_at(index),
            tokens: self.tokens(self.weight_of(index)),
            change: self.change(index),
        })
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
}
