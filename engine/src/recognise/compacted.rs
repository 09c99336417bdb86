//! Which history a harness has compacted. That is never taken to be the conversation's newest, since the user may have
//! rewound, or may work in two terminals. Where the evidence points to two histories, it is neither.

use std::collections::HashSet;

use longhaul_providers::{Endpoint, Kind, Prompt};
use longhaul_store::{Compaction, Result};
use longhaul_strategies::{
    History, HistoryKeys, action_hashes, opening_phrases, steps_copied_to, working_directory,
};

use super::position::Position;
use super::project::Project;
use super::search::Search;
use crate::records::{Snapshot, StepMatch};

/// How many of a project's newest conversations a history without a known session is compared with.
const RECENT_CONVERSATIONS: usize = 20;
/// How many steps may have gone by unseen since the compaction, as they do while the store is away.
const UNSEEN_STEPS: usize = 16;
/// With fewer of its phrases, a summary does not show by itself that it is one.
const LEAST_PHRASES: usize = 3;

/// The history has none of the steps that were compacted, of which `compacted` was the last. Where that is in
/// doubt, only the conversation's notes go on.
pub(super) fn go_on_from_summary(search: &Search, position: &mut Position, compacted: Option<u64>) {
    let cx = &search.cx;
    let last = compacted.unwrap_or(position.snapshot.conversation.head);
    if let Some(StepMatch { step, .. }) = position.ask(|| cx.steps().deepest(&[last])) {
        position.state.planner.continue_harm_of(&step.state.planner);
        position.view = position
            .ask(|| cx.records.view(step.view))
            .notes_alone()
            .into();
    }
    if !position.has_past {
        position.state.parent = compacted.unwrap_or_default();
    }
    position.follow_summary(compacted);
}

/// The conversations whose compaction this history may follow, newest first. `own` is the session's.
pub(super) fn candidates(search: &Search, own: Option<&Snapshot>) -> Result<Vec<Snapshot>> {
    let mut candidates = Vec::from_iter(own.cloned());
    if search.summary.is_some() {
        let recent = search
            .cx
            .conversations()
            .recent_in(search.folder.as_deref(), RECENT_CONVERSATIONS)?;
        candidates.extend(recent.into_iter().filter(
            |Snapshot {
                 conversation: it, ..
             }| match own {
                Some(own) => it.id != own.conversation.id && search.is_same_caller(it),
                None => it.agent.is_none(),
            },
        ));
    }
    Ok(candidates)
}

/// The step at which the turns that the harness has kept came to an end. This needs no call ids.
pub(super) fn end_of_kept_turns(
    search: &Search,
    candidates: &[Snapshot],
) -> Result<Option<StepMatch>> {
    let (acts, counts) = action_hashes(search.history);
    let newest = counts.len() - 1;
    // The user's new message may be like one of old by chance, and so may a few words before a long gap.
    let least_acts = |step: usize| [2, 1].get(newest - step).copied().unwrap_or(4);
    let steps = (newest.saturating_sub(UNSEEN_STEPS)..=newest)
        .filter(|&step| counts[step] >= least_acts(step));
    let steps = Vec::from_iter(steps);
    let mut matches = Vec::new();
    let sources = candidates
        .iter()
        .flat_map(|it| last_steps(search, it).map(move |fingerprint| (it, fingerprint)));
    for (snapshot, last) in sources.take_while(|_| !steps.is_empty()) {
        let Some(prompt) = prompt_at(search, last)? else {
            continue;
        };
        let earlier = History::new(&prompt);
        let (its_acts, its_counts) = action_hashes(&earlier);
        let ending_with = |step: usize| {
            let is_alike =
                |&its: &usize| its_acts[..its_counts[its]].ends_with(&acts[..counts[step]]);
            let alike = Vec::from_iter((0..its_counts.len()).rev().filter(is_alike).take(2));
            (!alike.is_empty()).then_some((step, alike))
        };
        let Some((step, alike)) = steps.iter().copied().rev().find_map(ending_with) else {
            continue;
        };
        for keys in alike.into_iter().map(|its| earlier.steps[its].keys) {
            let found = stored_step(search, &earlier, &[keys], snapshot)?;
            let is_newest = keys == earlier.keys();
            matches.extend(found.map(|known| {
                (
                    (step, is_newest),
                    StepMatch {
                        snapshot: snapshot.clone(),
                        ..known
                    },
                )
            }));
        }
    }
    Ok(
        sole_best(matches, |known| known.step.fingerprint).map(|((step, _), known)| {
            let fingerprint = search.history.steps[step].keys.fingerprint;
            StepMatch {
                end: search
                    .history
                    .ends
                    .iter()
                    .rposition(|end| end.fingerprint == fingerprint)
                    .unwrap_or(0),
                ..known
            }
        }),
    )
}

/// The conversation's newest step, and the one that this very summary has followed before, if it has.
fn last_steps(search: &Search, snapshot: &Snapshot) -> impl Iterator<Item = u64> {
    [snapshot.conversation.head]
        .into_iter()
        .chain(search.taken_up_in(snapshot).and_then(|it| it.step))
}

/// The compaction whose summary this history opens with, and its conversation.
pub(super) fn compaction_among<'s>(
    search: &Search,
    candidates: &'s [Snapshot],
) -> Option<(&'s Snapshot, &'s Compaction)> {
    if candidates
        .iter()
        .all(|snapshot| snapshot.controls.compactions.is_empty())
    {
        return None;
    }
    let phrases = opening_phrases(search.history);
    let mut matches = Vec::new();
    for snapshot in candidates {
        for compaction in snapshot.controls.compactions.iter().rev() {
            matches.extend(
                evidence(search, snapshot, compaction, &phrases)
                    .map(|it| (it, (snapshot, compaction))),
            );
        }
    }
    sole_best(matches, |(_, compaction)| compaction.step).map(|(_, found)| found)
}

/// Whether its summary is there, how many phrases of it, and whether it is open: the more the better. `None`
/// if this history does not follow that compaction.
fn evidence(
    search: &Search,
    snapshot: &Snapshot,
    compaction: &Compaction,
    opening: &HashSet<u32>,
) -> Option<(bool, usize, bool)> {
    let Compaction {
        phrases, summary, ..
    } = compaction;
    // A session that has been cleared since has given up what it had asked for.
    let newest = search.own_session.get().and_then(Option::as_ref);
    let is_open = compaction.is_open
        && newest.is_none_or(|own| own.conversation.id == snapshot.conversation.id);
    let found = phrases
        .iter()
        .flatten()
        .filter(|phrase| opening.contains(phrase))
        .count();
    // Summaries share headings and stock phrases, and a harness may strip the tags around one.
    let is_quoted = phrases
        .as_ref()
        .is_some_and(|all| 4 * found >= 3 * all.len() && (found > 0 || is_open));
    let is_own = search.is_same_caller(&snapshot.conversation);
    let is_told = is_quoted || is_own && search.summary.is_some_and(|own| Some(own.id) == *summary);
    // A session's open compaction needs no more proof than a summary, which may be sealed or reworded.
    let is_meant = match search.summary {
        Some(_) => is_told || is_own && is_open,
        None => is_quoted && found >= LEAST_PHRASES,
    };
    is_meant.then_some((is_told, found, is_open))
}

/// The last step of the conversation that this request is a flattened copy of.
pub(super) fn flattened_step(search: &Search, snapshot: &Snapshot) -> Result<Option<u64>> {
    let Some(prompt) = prompt_at(search, snapshot.conversation.head)? else {
        return Ok(None);
    };
    let texts = search
        .history
        .items
        .iter()
        .filter(|item| item.part.kind == Kind::User)
        .map(|item| item.text());
    let earlier = History::new(&prompt);
    let steps = steps_copied_to(&earlier, &texts.collect::<String>());
    let ends = &earlier.ends[..earlier.ends.partition_point(|end| end.steps <= steps)];
    Ok(stored_step(search, &earlier, ends, snapshot)?.map(|known| known.step.fingerprint))
}

fn prompt_at(search: &Search, fingerprint: u64) -> Result<Option<Prompt>> {
    let cx = &search.cx;
    let prompt = &search.request.prompt;
    let Some(known) = cx.steps().deepest(&[fingerprint])? else {
        return Ok(None);
    };
    cx.conversations().last_prompt(
        &Endpoint::generate(prompt.api, &prompt.model),
        &known.step.state.planner,
    )
}

/// The deepest among these ends of a history of that conversation.
fn stored_step(
    search: &Search,
    history: &History,
    ends: &[HistoryKeys],
    snapshot: &Snapshot,
) -> Result<Option<StepMatch>> {
    let folders = [
        None,
        working_directory(history),
        snapshot.conversation.project.clone(),
    ];
    let projects = folders.map(|folder| Project::of(folder.as_deref()));
    let fingerprints = ends
        .iter()
        .flat_map(|end| projects.map(|project| project.fingerprint(history, end)));
    search.cx.steps().deepest(&Vec::from_iter(fingerprints))
}

/// The first with the best evidence, unless another that is as good leads to another step.
fn sole_best<E: Ord + Copy, T, S: PartialEq>(
    found: Vec<(E, T)>,
    step: impl Fn(&T) -> S,
) -> Option<(E, T)> {
    let most = found.iter().map(|(evidence, _)| *evidence).max()?;
    let mut best = found.into_iter().filter(|(evidence, _)| *evidence == most);
    let first = best.next()?;
    best.all(|(_, other)| step(&other) == step(&first.1))
        .then_some(first)
}
