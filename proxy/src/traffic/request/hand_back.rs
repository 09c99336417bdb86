//! Living with the harness's own compaction: asking for it, letting it through, and going on after it.

use bytes::Bytes;
use longhaul_providers::{Kind, own};
use longhaul_store::{Controls, Purpose};
use longhaul_strategies::words::{head, tail};
use longhaul_strategies::{Cut, History, Plan};

use super::Exchange;
use super::recognise::Position;
use crate::upstream::failure::Failure;

/// Stands in for a window that nobody has told us.
const USUAL_WINDOW: u64 = 200_000;
/// Few enough for any tokeniser.
const BYTES_PER_TOKEN: usize = 2;
/// How many of the newest conversations a flattened history is compared with.
const RECENT_CONVERSATIONS: usize = 50;

impl Exchange {
    /// The harness sees small usage, so its uploads grow without end. An overflow error makes it compact.
    pub(super) fn hand_back_if_due(&self, history: &History, position: &Position) -> Result<(), Failure> {
        let (app, controls) = (self.app(), &position.controls);
        // A harness whose compaction is turned off would otherwise fail at every other call.
        let (bytes, told_at) = (self.prompt.body.len(), controls.handed_back_bytes);
        let is_too_large =
            bytes.saturating_sub(told_at) > self.policy.compact.hand_back_bytes && !position.view.is_empty();
        let has_shrunk = position.state.as_ref().is_none_or(|state| state.planner.has_shrunk());
        let is_ordered = controls.release && told_at == 0 && !has_shrunk;
        let is_due = (is_ordered || is_too_large && !app.config.observe) && !controls.harness_compacting;
        if !is_due || !self.arrival.caller.harness(history).recovers_from_overflow() {
            return Ok(());
        }
        // Without the note, we could refuse its retry as well.
        let note = |controls: &mut Controls| (controls.harness_compacting, controls.handed_back_bytes) = (true, bytes);
        if self.memory().control(position.conversation.id, note).is_none() {
            return Ok(());
        }
        let window =
            app.models.find(&self.prompt.model, self.prompt.api, self.arrival.at).window.unwrap_or(USUAL_WINDOW);
        let text = format!("the harness was told to compact its own history, of {bytes} bytes");
        app.warn(&self.memory().name, Some(position.conversation.id), "handed_back", text);
        Err(Failure::HandBack { tokens: window + 1, window })
    }

    /// Clears the orders that this request has carried out, and notes that the harness is compacting.
    pub(super) fn update_controls(&self, history: &History, position: &Position, plan: &Plan, purpose: Purpose) {
        let has_shrunk = position.state.as_ref().is_none_or(|state| state.planner.has_shrunk());
        let update = |controls: &mut Controls| {
            if purpose != Purpose::Step {
                controls.harness_compacting |= !position.conversation.side && history.is_harness_compaction();
                return;
            }
            controls.compact &= plan.cut != Some(Cut::Compacted);
            (controls.restore_all, controls.harness_compacting) = (false, false);
            if has_shrunk {
                (controls.release, controls.handed_back_bytes) = (false, 0);
                controls.pins.clear();
            }
        };
        let mut updated = position.controls.clone();
        update(&mut updated);
        if updated != position.controls && position.is_certain {
            self.app().recorder.catch_up();
            self.memory().control(position.conversation.id, update);
        }
    }

    /// A harness that flattens a history of many windows into one message gets an overflow error, and is stuck. So
    /// the middle of that message gives way to our checkpoint of the same conversation.
    pub(super) fn fit_flattened_history(&self, window: Option<u64>) -> Option<Bytes> {
        let history = History::new(&self.prompt);
        let texts = history.items.iter().enumerate().filter(|(_, item)| item.part.kind == Kind::User);
        let (index, item) = texts.max_by_key(|(_, item)| item.part.weight).filter(|_| history.steps.len() == 1)?;
        let (text, room) = (item.text(), window? as usize * BYTES_PER_TOKEN);
        let checkpoint = self.checkpoint_of_flattened(&text)?;
        let room = room.checked_sub(checkpoint.len()).filter(|_| room < text.len())?;
        let fitted = format!("{}\n\n{checkpoint}\n\n{}", head(&text, room / 8), tail(&text, room * 7 / 8));
        own::with_text(&self.prompt, index, &fitted).map(Bytes::from)
    }

    /// The conversation is one that the harness is compacting, and whose first words the text holds.
    fn checkpoint_of_flattened(&self, text: &str) -> Option<String> {
        let memory = self.memory();
        let opening = head(text, 1 << 20).split_whitespace().collect::<Vec<_>>().join(" ");
        let recent =
            memory.ask(|tenant| tenant.conversations(RECENT_CONVERSATIONS))?.into_iter().filter(|row| !row.side);
        let heads = recent
            .filter_map(|row| memory.ask(|tenant| tenant.find_head(row.id))?)
            .filter(|head| head.controls.harness_compacting);
        let heads: Vec<_> = heads.collect();
        let is_named = |title: &str| opening.contains(title.trim_end_matches('…'));
        let named = heads.iter().find(|head| is_named(&head.conversation.title));
        let checkpoint = named.and_then(|head| memory.view(head.step.view)?.checkpoint.clone());
        (!heads.is_empty()).then(|| {
            checkpoint
                .map_or("[longhaul: the middle of this history did not fit]".to_owned(), |found| found.text.clone())
        })
    }
}
