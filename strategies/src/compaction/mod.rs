//! Takes the older tool steps out of a view. What was said stays in place, and a checkpoint stands for the rest.

mod budget;
mod candidates;
mod carried;
mod chapters;
mod files;
mod gap_notes;
mod index;
mod lasting;
mod recall;
mod record;
mod shorten;
mod steps;
mod tasks;
mod text;

use std::collections::BTreeSet;
use std::sync::Arc;

use longhaul_providers::Voice;

pub(crate) use budget::RetentionBudget;

pub use carried::{move_past_to, past_as_text, whole_past};
pub(crate) use lasting::{lasting_steps, stays_whole};
pub use recall::{EndedHistory, carry_on, prepend_past, recall};

use crate::PlanWarning;
use crate::checkpoint::{Checkpoint, Dialogue, Priority, Seal, StepSide};
use crate::days::StepDates;
use crate::draft::Draft;

use crate::words::abridged;
use candidates::KeepCandidate;
use chapters::chapters_and_present;
use steps::bound_steps;
use text::CheckpointContents;

/// Takes out the steps before `boundary`, but for those that last. Where no summary covers them all, the checkpoint
/// says so.
pub(crate) fn compact(draft: &mut Draft, boundary: usize) {
    let history = draft.history;
    let summary = draft.summary();
    let earlier = draft.view.checkpoint.clone();
    let days = draft.days();
    let written = draft.files.len();

    let (mut chapters, present) = chapters_and_present(draft, &days);
    let earlier_summarised = earlier.as_deref().map_or(0, Checkpoint::summarised);
    let summarised = summary
        .map_or(0, |summary| summary.seal.steps)
        .max(earlier_summarised);
    let new_chapter = if summarised > earlier_summarised {
        chapters.last()
    } else {
        None
    };
    let mut files = earlier
        .as_ref()
        .map(|earlier| earlier.files.clone())
        .unwrap_or_default();
    let index = files::write_history(draft, boundary, boundary, &days, new_chapter, &mut files);
    let budget = RetentionBudget::of(draft);
    chapters::condense(&mut chapters, budget.chapter_bytes);

    let rule_bytes =
        budget.choose_rules(&mut candidates::of_steps(draft, boundary, &BTreeSet::new()));
    let lasting = lasting_steps(
        draft,
        boundary,
        budget.lasting_bytes.saturating_sub(rule_bytes),
    );
    let kept_steps = bound_steps(history, boundary, lasting.kept.into_iter());
    let mut dialogue = dialogue(
        draft,
        boundary,
        &kept_steps,
        budget.beside(lasting.bytes, &chapters),
        &days,
    );
    dialogue.filed.extend(lasting.filed.difference(&kept_steps));
    warn_of_filed(draft, &mut dialogue);
    let is_covered = summarised >= boundary;
    let spot = if is_covered {
        spot_after(draft, summarised)
    } else {
        None
    };
    if let Some(spot) = spot {
        (dialogue.checkpoint_at, dialogue.checkpoint_side) = spot;
    }
    steps::flag_stale_reads(draft, boundary, &kept_steps);
    files::add_new(&mut files, &draft.files[written..]);

    let contents = CheckpointContents {
        first_number: draft.view.first_number(),
        index: &index,
        files: &files,
        chapters: &chapters,
        present: present.as_ref(),
        is_current: spot.is_some() || is_covered && history.turn_start() <= summarised,
        unsummarised: (!is_covered).then(|| (summarised + 1).min(boundary - 1)..boundary),
        filed: &dialogue.filed,
        record: &record::record(draft, boundary, &kept_steps, budget),
    };
    let native = summary
        .filter(|summary| summary.seal.steps >= boundary)
        .and_then(|summary| summary.native.clone());
    let checkpoint = Checkpoint {
        text: contents.text(),
        native: native.map(|native| (native, contents.without_summary().text())),
        seal: Seal::of(history, boundary),
        kept_steps,
        sections: present,
        files,
        dialogue: Some(dialogue),
        chapters,
        summarised: Some(summarised),
        days,
    };
    draft.view.to_mut().checkpoint = Some(Arc::new(checkpoint));
    draft.state.days.keep_newest();
}

/// Where to put a summary that was written after `step`, so that it is true there. That is right
/// after the step, or after the reply that ended its turn, but never at the end of the prompt.
/// `None` if the server takes no message there.
fn spot_after(draft: &Draft, step: usize) -> Option<(usize, StepSide)> {
    let history = draft.history;
    let next = (step + 1).min(history.steps.len() - 1);
    if !history.has_call(next) {
        return Some((next, StepSide::User));
    }
    (draft.capabilities.takes_text_after_result || !history.has_call(next - 1))
        .then_some((next, StepSide::Assistant))
}

/// Warns the user of the steps that have newly lost something for lack of room, and adds those of
/// earlier compactions.
fn warn_of_filed(draft: &mut Draft, dialogue: &mut Dialogue) {
    let earlier = draft.view.dialogue();
    let earlier = earlier
        .map(|earlier| earlier.filed.clone())
        .unwrap_or_default();
    let count = dialogue.filed.difference(&earlier).count();
    if count > 0 {
        draft.warnings.push(PlanWarning::LastingFiled(count as u64));
    }
    dialogue.filed.extend(earlier);
}

/// Puts steps that have left back in their places.
pub(crate) fn bring_back(draft: &mut Draft, steps: Vec<usize>) {
    let Some(mut checkpoint) = draft.view.checkpoint.clone().map(Arc::unwrap_or_clone) else {
        return;
    };
    let boundary = checkpoint.seal.steps;
    let written = draft.files.len();
    checkpoint.kept_steps = bound_steps(
        draft.history,
        boundary,
        checkpoint.kept_steps.iter().copied().chain(steps),
    );
    if let Some(earlier) = checkpoint.dialogue.take() {
        let budget = RetentionBudget::of(draft).beside(0, &checkpoint.chapters);
        let mut dialogue = dialogue(
            draft,
            boundary,
            &checkpoint.kept_steps,
            budget,
            &checkpoint.days,
        );
        if (earlier.checkpoint_at, earlier.checkpoint_side) > (boundary, StepSide::Assistant) {
            dialogue.checkpoint_at = earlier.checkpoint_at;
            dialogue.checkpoint_side = earlier.checkpoint_side;
        }
        checkpoint.dialogue = Some(Dialogue {
            filed: earlier.filed,
            ..dialogue
        });
        files::add_new(&mut checkpoint.files, &draft.files[written..]);
    }
    draft.view.to_mut().checkpoint = Some(Arc::new(checkpoint));
}

/// Chooses what stays of the dialogue. It starts from the whole history each time, so that nothing
/// wears away over many compactions.
fn dialogue(
    draft: &mut Draft,
    boundary: usize,
    kept: &BTreeSet<usize>,
    budget: RetentionBudget,
    days: &StepDates,
) -> Dialogue {
    let past = draft.view.past.clone();
    let mut candidates = candidates::of_past(past.as_deref());
    candidates.extend(candidates::of_steps(draft, boundary, kept));
    budget.choose(&mut candidates);
    candidates::file_originals(draft, &mut candidates);
    if let Some(past) = past {
        draft.view.to_mut().past = Some(Arc::new(
            past.with_said(candidates::said_in_past(&candidates)),
        ));
    }
    let is_filed = |candidate: &&KeepCandidate| {
        !candidate.stays
            && matches!(
                candidate.rank,
                Priority::Found | Priority::Rule | Priority::Report | Priority::Finding
            )
    };
    let filed = candidates
        .iter()
        .filter(is_filed)
        .map(|candidate| candidate.step)
        .collect();
    Dialogue {
        first_request: first_request(draft, budget),
        filed,
        ..gap_notes::arrange(draft, boundary, kept, &candidates, days)
    }
}

fn first_request(draft: &Draft, budget: RetentionBudget) -> Option<String> {
    let history = draft.history;
    let requests = history.steps[0]
        .items
        .clone()
        .filter(|&item| history.is_request(item));
    let words: Vec<_> = requests
        .map(|item| Voice::without_preamble(&history.items[item].text()).to_owned())
        .collect();
    let stored = || draft.view.dialogue()?.first_request.clone();
    let words = abridged(words.join("\n\n").trim(), budget.dialogue_bytes() / 6).to_string();
    Some(words)
        .filter(|words| !words.is_empty())
        .or_else(stored)
}
