//! Which history a harness has compacted. That is never taken to be the conversation's newest, since the user may have
//! rewound, or may work in two terminals. Where the evidence points to two histories, it is neither.

use std::collections::HashSet;

use longhaul_providers::{Endpoint, Kind, Prompt};
use longhaul_store::{Compaction, Result};
use longhaul_strategies::{History, Keys};

use super::{Project, Search};
use crate::records::{Known, Standing};

/// How many of a project's newest conversations a history without a known session is compared with.
const RECENT_CONVERSATIONS: usize = 20;
/// How many steps may have gone by unseen since the compaction, as they do while the store is away.
const UNSEEN_STEPS: usize = 16;
/// With fewer of its phrases, a summary does not show by itself that it is one.
const LEAST_PHRASES: usize = 3;

impl Search<'_> {
    /// The conversations whose compaction this history may follow, newest first. `own` is the session's.
    pub(super) fn candidates(&self, own: Option<&Standing>) -> Result<Vec<Standing>> {
        let mut candidates = Vec::from_iter(own.cloned());
        if self.summary.is_some() {
            let recent = self.cx.records.recent_in(self.folder.as_deref(), RECENT_CONVERSATIONS)?;
            candidates.extend(recent.into_iter().filter(|Standing { conversation: it, .. }| match own {
                Some(own) => it.id != own.conversation.id && self.is_same_caller(it),
                None => it.agent.is_none(),
            }));
        }
        Ok(candidates)
    }

    /// The step at which the turns that the harness has kept came to an end. This needs no call ids.
    pub(super) fn end_of_kept_turns(&self, candidates: &[Standing]) -> Result<Option<Known>> {
        let (acts, counts) = self.history.acts();
        let newest = counts.len() - 1;
        // The user's new message may be like one of old by chance, and so may a few words before a long gap.
        let least_acts = |step: usize| [2, 1].get(newest - step).copied().unwrap_or(4);
        let steps = (newest.saturating_sub(UNSEEN_STEPS)..=newest).filter(|&step| counts[step] >= least_acts(step));
        let steps = Vec::from_iter(steps);
        let mut matches = Vec::new();
        let sources = candidates.iter().flat_map(|it| self.last_steps(it).map(move |print| (it, print)));
        for (standing, last) in sources.take_while(|_| !steps.is_empty()) {
            let Some(prompt) = self.prompt_at(last)? else { continue };
            let earlier = History::new(&prompt);
            let (its_acts, its_counts) = earlier.acts();
            let ending_with = |step: usize| {
                let is_alike = |&its: &usize| its_acts[..its_counts[its]].ends_with(&acts[..counts[step]]);
                let alike = Vec::from_iter((0..its_counts.len()).rev().filter(is_alike).take(2));
                (!alike.is_empty()).then_some((step, alike))
            };
            let Some((step, alike)) = steps.iter().copied().rev().find_map(ending_with) else { continue };
            for keys in alike.into_iter().map(|its| earlier.steps[its].keys) {
                let found = self.stored_step(&earlier, &[keys], standing)?;
                let is_newest = keys == earlier.keys();
                matches.extend(found.map(|known| ((step, is_newest), Known { standing: standing.clone(), ..known })));
            }
        }
        Ok(sole_best(matches, |known| known.step.print).map(|((step, _), known)| {
            let print = self.history.steps[step].keys.print;
            Known { end: self.history.ends.iter().rposition(|end| end.print == print).unwrap_or(0), ..known }
        }))
    }

    /// The conversation's newest step, and the one that this very summary has followed before, if it has.
    fn last_steps(&self, standing: &Standing) -> impl Iterator<Item = u64> {
        [standing.conversation.head].into_iter().chain(self.taken_up_in(standing).and_then(|it| it.step))
    }

    /// The conversation's compaction that the harness has gone on from with this history's summary.
    pub(super) fn taken_up_in<'s>(&self, standing: &'s Standing) -> Option<&'s Compaction> {
        let id = self.summary?.id;
        standing.controls.compactions.iter().rfind(|compaction| compaction.summary == Some(id))
    }

    /// The compaction whose summary this history opens with, and its conversation.
    pub(super) fn compaction_among<'s>(&self, candidates: &'s [Standing]) -> Option<(&'s Standing, &'s Compaction)> {
        if candidates.iter().all(|standing| standing.controls.compactions.is_empty()) {
            return None;
        }
        let phrases = self.history.opening_phrases();
        let mut matches = Vec::new();
        for standing in candidates {
            for compaction in standing.controls.compactions.iter().rev() {
                matches.extend(self.evidence(standing, compaction, &phrases).map(|it| (it, (standing, compaction))));
            }
        }
        sole_best(matches, |(_, compaction)| compaction.step).map(|(_, found)| found)
    }

    /// Whether its summary is there, how many phrases of it, and whether it is open: the more the better. `None`
    /// if this history does not follow that compaction.
    fn evidence(
        &self,
        standing: &Standing,
        compaction: &Compaction,
        opening: &HashSet<u32>,
    ) -> Option<(bool, usize, bool)> {
        let Compaction { phrases, summary, .. } = compaction;
        // A session that has been cleared since has given up what it had asked for.
        let newest = self.own_session.get().and_then(Option::as_ref);
        let is_open = compaction.is_open && newest.is_none_or(|own| own.conversation.id == standing.conversation.id);
        let found = phrases.iter().flatten().filter(|phrase| opening.contains(phrase)).count();
        // Summaries share headings and stock phrases, and a harness may strip the tags around one.
        let is_quoted = phrases.as_ref().is_some_and(|all| 4 * found >= 3 * all.len() && (found > 0 || is_open));
        let is_own = self.is_same_caller(&standing.conversation);
        let is_told = is_quoted || is_own && self.summary.is_some_and(|own| Some(own.id) == *summary);
        // A session's open compaction needs no more proof than a summary, which may be sealed or reworded.
        let is_meant = match self.summary {
            Some(_) => is_told || is_own && is_open,
            None => is_quoted && found >= LEAST_PHRASES,
        };
        is_meant.then_some((is_told, found, is_open))
    }

    /// The last step of the conversation that this request is a flattened copy of.
    pub(super) fn flattened_step(&self, standing: &Standing) -> Result<Option<u64>> {
        let Some(prompt) = self.prompt_at(standing.conversation.head)? else { return Ok(None) };
        let texts = self.history.items.iter().filter(|item| item.part.kind == Kind::User).map(|item| item.text());
        let earlier = History::new(&prompt);
        let steps = earlier.steps_copied_to(&texts.collect::<String>());
        let ends = &earlier.ends[..earlier.ends.partition_point(|end| end.steps <= steps)];
        Ok(self.stored_step(&earlier, ends, standing)?.map(|known| known.step.print))
    }

    fn prompt_at(&self, print: u64) -> Result<Option<Prompt>> {
        let (records, prompt) = (&self.cx.records, &self.request.prompt);
        let Some(known) = records.deepest(&[print])? else { return Ok(None) };
        records.last_prompt(&Endpoint::generate(prompt.api, &prompt.model), &known.step.state.planner)
    }

    /// The deepest among these ends of a history of that conversation.
    fn stored_step(&self, history: &History, ends: &[Keys], standing: &Standing) -> Result<Option<Known>> {
        let folders = [None, history.project(), standing.conversation.project.clone()];
        let projects = folders.map(|folder| Project::of(folder.as_deref()));
        let prints = ends.iter().flat_map(|end| projects.map(|project| project.print(history, end)));
        self.cx.records.deepest(&Vec::from_iter(prints))
    }
}

/// The first with the best evidence, unless another that is as good leads to another step.
fn sole_best<E: Ord + Copy, T, S: PartialEq>(found: Vec<(E, T)>, step: impl Fn(&T) -> S) -> Option<(E, T)> {
    let most = found.iter().map(|(evidence, _)| *evidence).max()?;
    let mut best = found.into_iter().filter(|(evidence, _)| *evidence == most);
    let first = best.next()?;
    best.all(|(_, other)| step(&other) == step(&first.1)).then_some(first)
}
