//! A conversation's controls: asking for the harness's own compaction, following it, and clearing what has been carried out.

use longhaul_providers::Reply;
use longhaul_store::{Compaction, Controls, Purpose};
use longhaul_strategies::{Command, Cut, History, Mode, telling_phrases};

use super::planning::Try;
use super::{Exchange, Halt};
use crate::recognise::Position;

/// Stands in for a window that nobody has told us.
const USUAL_WINDOW: u64 = 200_000;
/// How many of the harness's own compactions a conversation keeps in mind.
const MOST_COMPACTIONS: usize = 8;

impl Exchange {
    /// The harness sees small usage, so its uploads grow without end. An overflow error makes it compact.
    pub(super) fn hand_back_if_due(&self, history: &History, position: &Position) -> Result<(), Halt> {
        let (request, controls) = (&self.request, &position.standing.controls);
        // A harness whose compaction is turned off would otherwise fail at every other call.
        let (bytes, told_at) = (request.prompt.body.len(), controls.handed_back_bytes);
        let is_too_large =
            bytes.saturating_sub(told_at) > request.policy.compact.hand_back_bytes && !position.view.is_empty();
        let is_ordered = controls.release && told_at == 0 && !position.has_shrunk();
        let is_due = (is_ordered || is_too_large && !position.is_observed) && !controls.harness_compacting;
        if !is_due || !request.harness(history).recovers_from_overflow {
            return Ok(());
        }
        // Without the note, we could refuse its retry as well.
        let note = |controls: &mut Controls| (controls.harness_compacting, controls.handed_back_bytes) = (true, bytes);
        if self.cx.records.control(position.id(), note).is_err() {
            return Ok(());
        }
        let (prompt, at) = (&request.prompt, request.envelope.at);
        let text = format!("the harness was told to compact its own history, of {bytes} bytes");
        self.cx.warn(Some(position.id()), "handed_back", text, at);
        Err(Halt::HandBack { window: self.cx.host.model(&prompt.model, prompt.api, at).window.unwrap_or(USUAL_WINDOW) })
    }

    /// Notes that the harness is compacting, or has ceased to.
    pub(super) fn note_arrival(&self, history: &History, purpose: Purpose) {
        let start = self.start();
        let (is_side, has_shrunk) = (start.standing.conversation.side, start.has_shrunk());
        if start.has_unstored_controls && start.is_certain && !start.standing.steering.all().is_empty() {
            // The health route tells of a failure, and the view keeps the notes meanwhile.
            let _ = self.cx.records.inherit_steering(start.id(), &start.standing.steering);
        }
        if purpose == Purpose::Step && has_shrunk && start.standing.controls.release {
            let text = "released: the harness has compacted its own history, and can go on without longhaul";
            self.cx.warn(Some(start.id()), "released", text.to_owned(), self.request.envelope.at);
        }
        self.update_controls(start.has_unstored_controls, |controls| {
            if purpose != Purpose::Step {
                if !is_side && history.is_harness_compaction() {
                    controls.harness_compacting = true;
                    add(controls, Compaction { step: start.extends, is_open: true, ..Compaction::default() });
                }
                return;
            }
            controls.harness_compacting = false;
            close_compactions(controls, start, history);
            if has_shrunk {
                controls.released |= controls.release;
                (controls.release, controls.handed_back_bytes) = (false, 0);
            }
            if start.has_unstored_controls {
                controls.pins = start.standing.controls.pins.clone();
                controls.paused |= start.standing.controls.paused;
                controls.carried_from = start.standing.controls.carried_from;
            }
        });
    }

    /// Keeps what the model's answer to the harness's request for a summary will be known by.
    pub(super) fn note_summary(&self, history: &History, reply: &Reply) {
        if history.is_harness_compaction() {
            let phrases = Some(telling_phrases(reply.compaction.as_ref().unwrap_or(&reply.text)));
            let answered = Compaction { step: self.start().extends, phrases, is_open: true, summary: None };
            self.update_controls(false, |controls| add(controls, answered.clone()));
        }
    }

    /// Clears the user's orders that an answered request has carried out.
    pub(super) fn note_carried_out(&self, Try { circumstances, plan, .. }: &Try) {
        let is_restored = circumstances.orders.command == Some(Command::RestoreAll) && plan.mode != Mode::Replay;
        self.update_controls(false, |controls| {
            controls.compact &= !plan.obeys_compact();
            controls.restore_all &= !is_restored;
            controls.released &= plan.spilled == 0 && matches!(plan.cut, None | Some(Cut::Restored));
        });
    }

    /// Goes to the store only if `change` changes anything, or `is_unstored` says that the store differs anyway.
    fn update_controls(&self, is_unstored: bool, change: impl Fn(&mut Controls)) {
        let start = self.start();
        let mut changed = start.standing.controls.clone();
        change(&mut changed);
        if (is_unstored || changed != start.standing.controls) && start.is_certain {
            // The health route tells of a failure, and the next request tries again.
            let _ = self.cx.records.control(start.id(), change);
        }
    }
}

/// It takes the place of an open one of the same step, as a retry does.
fn add(controls: &mut Controls, compaction: Compaction) {
    let all = &mut controls.compactions;
    all.retain(|earlier| !earlier.is_open || earlier.step != compaction.step);
    all.push(compaction);
    all.drain(..all.len().saturating_sub(MOST_COMPACTIONS));
}

/// A step has come. It may have taken a summary up, or have gone on from a compacted history without one.
fn close_compactions(controls: &mut Controls, position: &Position, history: &History) {
    for compaction in &mut controls.compactions {
        compaction.is_open &= !position.is_sequel && compaction.step != position.extends;
    }
    if position.is_sequel
        && let Some(summary) = history.own_summary()
    {
        let step = position.state.before_compaction;
        let asked = controls.compactions.iter().rposition(|compaction| compaction.step == step);
        let asked = asked.map(|at| controls.compactions.remove(at)).unwrap_or_default();
        add(controls, Compaction { step, summary: Some(summary.id), ..asked });
    }
}
