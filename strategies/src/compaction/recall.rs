//! Brings back what was said before a history began: before the harness's own compaction, or in another session.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use longhaul_providers::{Kind, Voice};

use super::budget::RetentionBudget;
use super::candidates::{CandidateSource, KeepCandidate};
use super::chapters::{chapters_and_present, condense};
use super::text::CheckpointContents;
use super::{candidates, files, gap_notes, index, record};
use crate::capabilities::Capabilities;
use crate::checkpoint::{Dialogue, Past, PastMessage, Priority, StepSide};
use crate::days::UtcDay;
use crate::draft::Draft;
use crate::frames::as_data;
use crate::sections::SummarySection;
use crate::steer::retract;
use crate::steering::Steering;
use crate::view::UserNote;
use crate::{History, PlanContext, SpillFile, State, View, ViewLimits};

/// The last request of a history that has ended.
#[derive(Clone, Copy)]
pub struct EndedHistory<'a> {
    pub history: &'a History<'a>,
    pub view: &'a View,
    pub state: &'a State,
}

/// Why a history has ended.
#[derive(Clone, Copy, PartialEq)]
enum EndReason {
    /// The harness's own summary follows, and states the present.
    Compacted,
    /// Nothing else tells the next session where the work stands.
    HandedOver,
}

/// For the first request after the harness has compacted its own history. Returns a view with nothing but the past,
/// for [`prepend_past`], and the files to write before it is sent.
pub fn recall(
    context: &PlanContext,
    earlier: EndedHistory,
    history: &History,
) -> (View, Vec<SpillFile>) {
    let mut draft = Draft::new(
        context,
        earlier.history,
        earlier.view,
        earlier.state.clone(),
    );
    turn_into_past(
        &mut draft,
        first_kept_step(earlier.history, history),
        EndReason::Compacted,
    );
    (draft.view.into_owned(), draft.files)
}

/// The same for a new session with these limits. What was said from step `end` on is only in the files.
pub fn carry_on(
    context: &PlanContext,
    earlier: EndedHistory,
    end: usize,
    limits: Option<ViewLimits>,
    steering: &Steering,
) -> (View, Vec<SpillFile>) {
    let mut draft = Draft::new(
        context,
        earlier.history,
        earlier.view,
        earlier.state.clone(),
    );
    draft.limits = limits;
    turn_into_past(&mut draft, end, EndReason::HandedOver);
    retract(&mut draft, steering);
    (draft.view.into_owned(), draft.files)
}

/// This view of `history`, after the past that `earlier` holds.
pub fn prepend_past(view: &View, earlier: &View, context: &PlanContext, history: &History) -> View {
    let mut joined = View {
        folder: earlier.folder.clone(),
        past: earlier.past.clone(),
        ..view.clone()
    };
    joined.drop_notes_in_past();
    if context.model.binds_thinking && history.steps.len() > 1 {
        let can_drop = Capabilities::of(context, history.prompt).drops_thinking;
        joined.lose_thinking(0..history.steps.len(), history.is_human_turn() || !can_drop);
    }
    joined
}

/// Writes all steps to files, and leaves a view with only what was said before step `end`.
fn turn_into_past(draft: &mut Draft, end: usize, ending: EndReason) {
    let before = draft.history;
    let view = View::clone(&draft.view);
    let checkpoint = view.checkpoint.as_deref();
    let past = view.past.as_deref();
    let days = draft.days();
    let budget = RetentionBudget::of(draft);
    let (newer, present) = chapters_and_present(draft, &days);
    let summarised = draft
        .summary()
        .map_or(view.first_unsummarised(), |summary| summary.seal.steps);
    let new_chapter = draft.summary().and(newer.last());
    let mut named = checkpoint
        .map(|checkpoint| checkpoint.files.clone())
        .unwrap_or_default();
    let listed = if ending == EndReason::Compacted {
        end
    } else {
        before.steps.len()
    };
    let index = files::write_history(
        draft,
        before.steps.len(),
        listed,
        &days,
        new_chapter,
        &mut named,
    );

    let mut candidates = candidates::of_past(past);
    let own = candidates::of_steps(draft, end, &BTreeSet::new());
    candidates.extend(
        own.into_iter()
            .filter_map(|candidate| as_past(before, candidate, ending)),
    );
    budget.choose(&mut candidates);
    candidates::file_originals(draft, &mut candidates);
    let mut said = candidates::said_in_past(&candidates);
    if let Some(day) = past.and(days.of(0)) {
        said.push(PastMessage {
            rank: Priority::Reply,
            by_assistant: false,
            text: format!("[longhaul: Now it is {day}.]"),
        });
    }
    // A resumed Gemini CLI has dropped its first request, so only the checkpoint holds it.
    if !before.has_request(0)
        && let Some(text) = view
            .dialogue()
            .and_then(|dialogue| dialogue.first_request.clone())
    {
        said.push(PastMessage {
            rank: Priority::Request,
            by_assistant: false,
            text,
        });
    }
    let notes = view.user_notes().iter().filter(|note| note.step < end);
    said.extend(spoken(
        before,
        &candidates,
        &gap_notes::arrange(draft, end, &BTreeSet::new(), &candidates, &days),
        notes,
    ));

    let mut chapters: Vec<_> = past
        .iter()
        .flat_map(|past| past.chapters.clone())
        .chain(newer)
        .collect();
    condense(&mut chapters, budget.chapter_bytes);
    let is_current = present.is_some() && before.turn_start() <= summarised;
    let mut present = present
        .or_else(|| Some(past?.present.clone()))
        .unwrap_or_default();
    if ending == EndReason::Compacted {
        present
            .0
            .retain(|section, _| *section == SummarySection::Constraints);
    }
    let mut files = past.map(|past| past.files.clone()).unwrap_or_default();
    // The new index repeats the older ones, or else names them.
    let text = draft
        .files
        .iter()
        .find(|file| file.path == index)
        .map(|file| String::from_utf8_lossy(&file.content));
    if !text.is_some_and(|text| index::points_back(&text)) {
        files.retain(|path| !index::is_index(path));
    }
    files.extend(
        named
            .into_iter()
            .chain(view.edits.values().filter_map(|edit| edit.file.clone())),
    );
    files::add_new(&mut files, &draft.files);
    let record = if ending == EndReason::HandedOver {
        record::record(draft, end, &BTreeSet::new(), budget)
    } else {
        String::new()
    };
    let contents = CheckpointContents {
        first_number: view.first_number(),
        index: &index,
        files: &files,
        chapters: &chapters,
        present: Some(&present),
        is_current,
        unsummarised: (ending == EndReason::HandedOver && summarised + 1 < end)
            .then_some(summarised + 1..end),
        filed: &BTreeSet::new(),
        record: &record,
    };
    let began = past.map_or(days.of(0), |past| past.began);
    let opening = ending.opening(began);
    let closing = ending.closing(UtcDay::at(draft.context.now), &contents.data());
    let steps = view.first_number() + before.steps.len();
    let had_reasoning = before
        .prompt
        .replies_have_reasoning()
        .or(past.map(|past| past.had_reasoning));
    let had_reasoning =
        had_reasoning == Some(true) && draft.context.route.ends_with(&before.prompt.model);
    let past = Past {
        opening,
        said,
        closing,
        chapters,
        present,
        index,
        files,
        steps,
        began,
        has_fields: true,
        had_reasoning,
        last_step: None,
    };
    *draft.view.to_mut() = View {
        folder: view.folder,
        past: Some(Arc::new(past)),
        ..View::default()
    };
}

impl EndReason {
    fn opening(self, began: Option<UtcDay>) -> String {
        let why = match self {
            EndReason::Compacted => {
                "the harness has compacted this conversation. What was said before that"
            }
            EndReason::HandedOver => {
                "you carry on from an earlier session, whose tools may have been others. What was said there"
            }
        };
        let began = began
            .map(|day| format!(" It began on {day}."))
            .unwrap_or_default();
        format!(
            "[longhaul: {why} comes first, without its tool calls, and notes like this one mark where they were. The \
             oldest replies may be only in the files.{began}]"
        )
    }

    fn closing(self, today: UtcDay, data: &str) -> String {
        match self {
            EndReason::Compacted => format!(
                "[longhaul: that is the end of what was said before the harness compacted. The user's rules in it still \
                 bind. Its requests are past, unless what follows takes one up.\n{data}]"
            ),
            EndReason::HandedOver => format!(
                "[longhaul: what you have read so far is from the earlier session. The user's rules in it still bind. Do \
                 not do its finished requests again. Now it is {today}.]\n<checkpoint>\n{data}</checkpoint>"
            ),
        }
    }
}

/// The first of the old steps that the harness has kept in the new history. Those need not be
/// brought back.
fn first_kept_step(before: &History, history: &History) -> usize {
    let acts = |history: &History, step: usize, with_answer: bool| {
        let items = history.items[history.steps[step].items.clone()].iter();
        // Many steps may have the same reply, so the user's next words count too.
        let answer = items
            .clone()
            .find(|item| with_answer && item.part.kind == Kind::User);
        let acts = items
            .filter(|item| matches!(item.part.kind, Kind::Assistant | Kind::Call(_)))
            .chain(answer);
        acts.map(|item| item.part.hash)
            .reduce(longhaul_providers::mix)
    };
    let mut kept: HashSet<_> = (0..history.steps.len())
        .map(|step| acts(history, step, true))
        .collect();
    // The user may have answered the last reply only after the compaction.
    let last = acts(before, before.steps.len() - 1, true);
    if (0..history.steps.len()).any(|step| acts(history, step, false) == last) {
        kept.insert(last);
    }
    (1..before.steps.len())
        .rfind(|&step| !kept.contains(&acts(before, step, true)))
        .map_or(1, |step| step + 1)
}

/// A candidate as a part of the past. Only text is kept, and none that the harness sends anew.
fn as_past(
    before: &History,
    mut candidate: KeepCandidate,
    ending: EndReason,
) -> Option<KeepCandidate> {
    candidate.rank = match candidate.rank {
        Priority::Opening | Priority::Rule => return None,
        Priority::Current => Priority::Request,
        Priority::CurrentRemark if ending == EndReason::Compacted => Priority::Remark,
        rank => rank,
    };
    let CandidateSource::Item(item) = candidate.origin else {
        return Some(candidate);
    };
    let text = candidate
        .text
        .get_or_insert_with(|| before.items[item].text().into_owned());
    match before.voice(item)? {
        Voice::Summary if ending == EndReason::Compacted => return None,
        Voice::Summary => {
            *text = format!(
                "[longhaul: the harness summed up the work so far:\n<summary>\n{}\n</summary>]",
                as_data(text)
            );
            candidate.rank = Priority::Report;
            candidate.shortened = None;
        }
        Voice::Briefing => candidate.rank = Priority::Report,
        _ => {}
    }
    Some(candidate)
}

/// The texts that stay and the notes between them, in order.
fn spoken<'a>(
    before: &History,
    candidates: &[KeepCandidate],
    dialogue: &Dialogue,
    user_notes: impl Iterator<Item = &'a UserNote>,
) -> Vec<PastMessage> {
    let notes = dialogue.notes.iter().skip(1).map(|(step, side, text)| {
        let holds = |candidate: &KeepCandidate| {
            candidate.origin == CandidateSource::Quote
                && candidate.shown().is_some_and(|quote| text.contains(quote))
        };
        let rank = if candidates.iter().any(holds) {
            Priority::Request
        } else {
            Priority::Reply
        };
        (
            (*step, *side),
            PastMessage {
                rank,
                by_assistant: false,
                text: text.clone(),
            },
        )
    });
    let said = |candidate: &KeepCandidate| {
        let (side, text) = match candidate.origin {
            CandidateSource::Words if candidate.rank == Priority::Gist => return None,
            CandidateSource::Words => {
                let items = before.items[before.steps[candidate.step].items.clone()].iter();
                let texts = items
                    .filter(|item| item.part.kind == Kind::Assistant)
                    .map(|item| item.text());
                (
                    StepSide::Assistant,
                    texts.collect::<Vec<_>>().join("\n\n").trim().to_owned(),
                )
            }
            CandidateSource::Item(_) => (
                StepSide::User,
                candidate
                    .shown()
                    .filter(|text| !text.trim().is_empty())?
                    .to_owned(),
            ),
            CandidateSource::Quote | CandidateSource::Past { .. } => return None,
        };
        Some((
            (candidate.step, side),
            PastMessage {
                rank: candidate.rank,
                by_assistant: side == StepSide::Assistant,
                text,
            },
        ))
    };
    let notes = notes.chain(user_notes.map(|note| ((note.step, note.side), note.as_said())));
    let mut all: Vec<_> = notes
        .chain(
            candidates
                .iter()
                .filter(|candidate| candidate.stays)
                .filter_map(said),
        )
        .collect();
    all.sort_by_key(|(spot, _)| *spot);
    all.into_iter().map(|(_, said)| said).collect()
}
