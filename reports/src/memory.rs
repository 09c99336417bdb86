//! All that the model saw at one call, in order.

use longhaul_providers::{Part, Prompt, Seconds};
use longhaul_store::{Call, CallId, Tenant};
use longhaul_strategies::steering::Direction;
use serde::Serialize;

use super::Result;
pub use super::context::Speaker;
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

impl Memory {
    pub fn at(tenant: &Tenant, call: &Call) -> Result<Memory> {
        let rebuilt = rebuild(tenant, call)?;
        Memory::of(tenant, call, &CallView::new(call, &rebuilt))
    }

    pub fn of(tenant: &Tenant, call: &Call, call_view: &CallView) -> Result<Memory> {
        let steering = match call.conversation {
            Some(id) => steering(tenant, id)?.in_force().cloned().collect(),
            None => Vec::new(),
        };
        Ok(Memory {
            call: call.id,
            at: call.at,
            tokens: call_view.tokens(call_view.layout.weight()),
            passages: texts_in_order(call_view),
            reply: reply_text(tenant, call)?,
            steering,
        })
    }
}

impl MemoryText {
    /// The item at `index`, unless the model did not see it.
    fn of_item(view: &CallView, index: usize) -> Option<MemoryText> {
        Some(MemoryText {
            text: view.texts(index)?.forwarded?,
            speaker: view.speaker(index),
            name: view.title(index),
            step: (index >= view.history.head).then(|| view.step_number(index)),
            index: Some(index),
            item: view.output_at(index),
            tokens: view.tokens(view.weight_of(index)),
            change: view.change(index),
        })
    }

    /// A text that longhaul put before the item at `index`.
    fn added(
        view: &CallView,
        index: usize,
        speaker: Speaker,
        name: &str,
        text: &str,
    ) -> MemoryText {
        MemoryText {
            speaker,
            name: name.into(),
            step: Some(view.step_number(index)),
            index: None,
            item: None,
            tokens: view.tokens(Part::weight_of(text)),
            change: None,
            text: text.into(),
        }
    }
}

/// The stored answer to a call.
fn reply_text(tenant: &Tenant, call: &Call) -> Result<Option<String>> {
    let message = tenant.reply(call)?;
    let reply = message.and_then(|message| Prompt::of_message(call.api, &message).ok());
    Ok(reply.map(|reply| reply.items().map(|item| item.text().into_owned()).collect()))
}

fn texts_in_order(view: &CallView) -> Vec<MemoryText> {
    let mut texts = Vec::new();
    let mut checkpoint = view.layout.insertion;
    let note_entries = view.layout.notes().iter().map(|note| note.before);
    let mut notes = note_entries.zip(view.notes()).peekable();
    for (index, item) in view.history.items.iter().enumerate() {
        while let Some((_, note)) = notes.next_if(|(before, _)| *before <= item.entry) {
            texts.push(MemoryText::added(
                view,
                index,
                note.speaker,
                note.name,
                &note.text,
            ));
        }
        if let Some(checkpoint) = checkpoint.take_if(|checkpoint| checkpoint.before <= item.entry) {
            texts.push(MemoryText::added(
                view,
                index,
                Speaker::Longhaul,
                "checkpoint",
                checkpoint.text,
            ));
        }
        // The provider reads nothing before its own summary.
        if !(view.history.head..view.history.base).contains(&index) {
            texts.extend(MemoryText::of_item(view, index));
        }
    }
    texts
}
