//! A conversation's controls: asking for the harness's own compaction, following it, and clearing what has been carried out.

use longhaul_providers::Reply;
use longhaul_store::{Compaction, Controls, Purpose};
use longhaul_strategies::{
    Cut, History, Mode, UserCommand, harness_summary, is_harness_compaction, telling_phrases,
};

use super::attempt::Attempt;
use super::outcome::Halt;
use crate::context::{Incoming, TenantContext};
use crate::recognise::Position;

/// Stands in for a window that nobody has told us.
const USUAL_WINDOW: u64 = 200_000;
/// How many of the harness's own compactions a conversation keeps in mind.
const MOST_COMPACTIONS: usize = 8;

/// The harness sees small usage, so its uploads grow without end. An overflow error makes it compact.
pub(super) fn hand_back_if_due(incoming: Incoming, position: &Position) -> Result<(), Halt> {
    let Incoming {
        cx,
        request,
        history,
    } = incoming;
    let controls = &position.snapshot.controls;
    let bytes = request.prompt.body.len();
    // A harness whose compaction is turned off would otherwise fail at every other call.
    let growth = bytes.saturating_sub(controls.handed_back_bytes);
    let is_too_large = growth > request.policy.compact.hand_back_bytes && !position.view.is_empty();
    let is_ordered = controls.release && controls.handed_back_bytes == 0 && !position.has_shrunk();
    let is_due =
        (is_ordered || is_too_large && !position.is_observed) && !controls.harness_compacting;
    if !is_due || !request.harness(history).recovers_from_overflow {
        return Ok(());
    }
    let noted = cx
        .conversations()
        .update_controls(position.id(), |controls| {
            controls.harness_compacting = true;
            controls.handed_back_bytes = bytes;
        });
    // Without the note, we could refuse its retry as well.
    if noted.is_err() {
        return Ok(());
    }
    let text = format!("the harness was told to compact its own history, of {bytes} bytes");
    cx.warn(
        Some(position.id()),
        "handed_back",
        text,
        request.envelope.at,
    );
    let model = cx.host.model(
        &request.prompt.model,
        request.prompt.api,
        request.envelope.at,
    );
    Err(Halt::HandBack {
        window: model.window.unwrap_or(USUAL_WINDOW),
    })
}

/// Notes that the harness is compacting, or has ceased to.
pub(super) fn note_arrival(incoming: Incoming, start: &Position, purpose: Purpose) {
    let Incoming {
        cx,
        request,
        history,
    } = incoming;
    let snapshot = &start.snapshot;
    if start.has_unstored_controls && start.is_confirmed && !snapshot.steering.all().is_empty() {
        // The health route tells of a failure, and the view keeps the notes meanwhile.
        let _ = cx
            .conversations()
            .inherit_steering(start.id(), &snapshot.steering);
    }
    if purpose == Purpose::Step && start.has_shrunk() && snapshot.controls.release {
        let text =
            "released: the harness has compacted its own history, and can go on without longhaul";
        cx.warn(
            Some(start.id()),
            "released",
            text.to_owned(),
            request.envelope.at,
        );
    }
    update_controls(cx, start, start.has_unstored_controls, |controls| {
        if purpose == Purpose::Step {
            note_step(controls, start, history);
        } else if !snapshot.conversation.side && is_harness_compaction(history) {
            controls.harness_compacting = true;
            add(
                controls,
                Compaction {
                    step: start.extends,
                    is_open: true,
                    ..Compaction::default()
                },
            );
        }
    });
}

fn note_step(controls: &mut Controls, start: &Position, history: &History) {
    controls.harness_compacting = false;
    close_compactions(controls, start, history);
    if start.has_shrunk() {
        controls.released |= controls.release;
        controls.release = false;
        controls.handed_back_bytes = 0;
    }
    if start.has_unstored_controls {
        let inherited = &start.snapshot.controls;
        controls.pins = inherited.pins.clone();
        controls.paused |= inherited.paused;
        controls.carried_from = inherited.carried_from;
    }
}

/// Keeps phrases of the harness's own summary, by which the history that follows it is recognised.
pub(super) fn note_summary(incoming: Incoming, start: &Position, reply: &Reply) {
    if is_harness_compaction(incoming.history) {
        let phrases = Some(telling_phrases(
            reply.compaction.as_ref().unwrap_or(&reply.text),
        ));
        let answered = Compaction {
            step: start.extends,
            phrases,
            is_open: true,
            summary: None,
        };
        update_controls(incoming.cx, start, false, |controls| {
            add(controls, answered.clone())
        });
    }
}

/// Clears the user's orders that an answered request has carried out.
pub(super) fn note_carried_out(
    cx: &TenantContext,
    start: &Position,
    Attempt { inputs, plan, .. }: &Attempt,
) {
    let is_restored =
        inputs.orders.command == Some(UserCommand::RestoreAll) && plan.mode != Mode::Replay;
    update_controls(cx, start, false, |controls| {
        controls.compact &= !plan.obeys_compact();
        controls.restore_all &= !is_restored;
        controls.released &= plan.spilled == 0 && matches!(plan.cut, None | Some(Cut::Restored));
    });
}

/// Goes to the store only if `change` changes anything, or `is_unstored` says that the store
/// differs anyway.
fn update_controls(
    cx: &TenantContext,
    start: &Position,
    is_unstored: bool,
    change: impl Fn(&mut Controls),
) {
    let mut changed = start.snapshot.controls.clone();
    change(&mut changed);
    if (is_unstored || changed != start.snapshot.controls) && start.is_confirmed {
        // The health route tells of a failure, and the next request tries again.
        let _ = cx.conversations().update_controls(start.id(), change);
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
        compaction.is_open &= !position.follows_summary && compaction.step != position.extends;
    }
    if position.follows_summary
        && let Some(summary) = harness_summary(history)
    {
        let step = position.state.before_compaction;
        let asked = controls
            .compactions
            .iter()
            .rposition(|compaction| compaction.step == step);
        let asked = asked
            .map(|at| controls.compactions.remove(at))
            .unwrap_or_default();
        add(
            controls,
            Compaction {
                step,
                summary: Some(summary.id),
                ..asked
            },
        );
    }
}
