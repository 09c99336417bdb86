//! Finding and keeping steps.

use std::collections::HashMap;
use std::sync::Arc;

use longhaul_store::{Commit, Conversation, NamedFile, Result, Revision, Tenant, ViewId};
use longhaul_strategies::View;

use super::conversations::Conversations;
use super::journal::MOST_WAITING;
use super::step::{KnownStep, StepMatch};
use super::tenant::Records;
use crate::health::Part;

/// How many of a history's newest ends the store is asked for at first, and how many at most at once.
const NEAR_ENDS: usize = 4;
const MOST_ENDS: usize = 1024;

/// A step's new view, with all that must be stored before it is sent.
pub struct NewView {
    pub view: Arc<View>,
    pub revision: Option<Revision>,
    pub files: Vec<NamedFile>,
    /// The view that the stored step must have, if there is one.
    pub expected: Option<ViewId>,
    /// There must be none.
    pub is_first: bool,
}

pub struct Steps<'a>(pub &'a Records);

impl Steps<'_> {
    /// The deepest step among the fingerprints of a history's ends.
    pub fn deepest(&self, fingerprints: &[u64]) -> Result<Option<StepMatch>> {
        let remembered = self.deepest_in_memory(fingerprints);
        if let Some((end, step)) = remembered.clone().filter(|(_, step)| step.is_new)
            && let Some(snapshot) = Conversations(self.0).unchanged(step.conversation)
            && snapshot.conversation.head == step.fingerprint
        {
            return Ok(Some(StepMatch {
                end,
                step,
                snapshot,
            }));
        }
        let ahead = remembered
            .clone()
            .filter(|(_, step)| self.is_ahead_of_store(step));
        let stored =
            self.deepest_in_store(fingerprints, ahead.as_ref().map_or(0, |(end, _)| *end))?;
        // Another process may have gone further, or edited the step.
        let prevails = |(end, ours): &(usize, Arc<KnownStep>)| {
            stored.as_ref().is_none_or(|(at, theirs)| {
                at == end && (theirs.view == ours.view || theirs.epoch != ours.epoch)
            })
        };
        if let Some((end, step)) = ahead.filter(prevails) {
            let Some(snapshot) = Conversations(self.0).snapshot(step.conversation)? else {
                self.discard(step.fingerprint);
                return self.deepest(fingerprints);
            };
            return Ok(Some(StepMatch {
                end,
                step,
                snapshot,
            }));
        }
        if let Some((_, outdated)) =
            remembered.filter(|(end, _)| stored.as_ref().is_none_or(|(at, _)| at <= end))
        {
            self.discard(outdated.fingerprint);
        }
        let Some((end, step)) = stored else {
            return Ok(None);
        };
        self.0
            .caches
            .steps
            .insert((self.0.key, step.fingerprint), step.clone());
        Ok(Conversations(self.0)
            .snapshot(step.conversation)?
            .map(|snapshot| StepMatch {
                end,
                step,
                snapshot,
            }))
    }

    pub fn head(&self, conversation: &Conversation) -> Result<Option<StepMatch>> {
        self.deepest(&[conversation.head])
    }

    /// The same as [`Steps::deepest`] from memory alone, for when the store is away.
    pub fn deepest_remembered(&self, fingerprints: &[u64]) -> Option<StepMatch> {
        let (end, step) = self.deepest_in_memory(fingerprints)?;
        Some(StepMatch {
            end,
            snapshot: Conversations(self.0).cached(step.conversation)?,
            step,
        })
    }

    pub fn remembered(&self, fingerprint: u64) -> Option<Arc<KnownStep>> {
        let waiting = self.0.journal.lock().steps.get(&fingerprint).cloned();
        waiting.or_else(|| self.0.caches.steps.get(&(self.0.key, fingerprint)))
    }

    fn deepest_in_memory(&self, fingerprints: &[u64]) -> Option<(usize, Arc<KnownStep>)> {
        fingerprints
            .iter()
            .enumerate()
            .rev()
            .find_map(|(end, fingerprint)| Some((end, self.remembered(*fingerprint)?)))
    }

    fn is_ahead_of_store(&self, step: &KnownStep) -> bool {
        step.is_unconfirmed
            || step.epoch != self.0.host.store_epoch()
            || self.0.journal.lock().steps.contains_key(&step.fingerprint)
    }

    /// Among the ends from `from` on, newest first and a part at a time.
    fn deepest_in_store(
        &self,
        fingerprints: &[u64],
        from: usize,
    ) -> Result<Option<(usize, Arc<KnownStep>)>> {
        let mut to = fingerprints.len();
        let mut count = NEAR_ENDS;
        let epoch = self.0.host.store_epoch();
        while to > from {
            let start = to.saturating_sub(count).max(from);
            let steps = self
                .0
                .ask(|tenant| tenant.steps(&fingerprints[start..to]))?;
            let mut steps: HashMap<_, _> = steps
                .into_iter()
                .map(|step| (step.fingerprint, step))
                .collect();
            if let Some((end, step)) = (start..to)
                .rev()
                .find_map(|end| Some((end, steps.remove(&fingerprints[end])?)))
            {
                return Ok(Some((end, KnownStep::decode(step, epoch).into())));
            }
            to = start;
            count = MOST_ENDS.min(count * 16);
        }
        Ok(None)
    }

    fn discard(&self, fingerprint: u64) {
        self.0.journal.lock().steps.remove(&fingerprint);
        self.0.caches.steps.invalidate(&(self.0.key, fingerprint));
    }

    /// The newest few steps with any of these loose keys or anchors.
    pub fn similar(&self, loose: &[u64], anchors: &[u64]) -> Result<Vec<Arc<KnownStep>>> {
        let is_similar = |step: &&Arc<KnownStep>| {
            loose.contains(&step.loose)
                || step.anchor.is_some_and(|anchor| anchors.contains(&anchor))
        };
        let mut steps: HashMap<_, _> = self
            .0
            .journal
            .lock()
            .steps
            .values()
            .filter(is_similar)
            .map(|step| (step.fingerprint, step.clone()))
            .collect();
        let epoch = self.0.host.store_epoch();
        for stored in self.0.ask(|tenant| tenant.similar_steps(loose, anchors))? {
            if steps
                .get(&stored.fingerprint)
                .is_none_or(|ours| ours.view != stored.view)
            {
                steps.insert(stored.fingerprint, KnownStep::decode(stored, epoch).into());
            }
        }
        Ok(steps.into_values().collect())
    }

    /// Keeps a step without waiting for the store. Only a commit changes a view, so a step with another one stays.
    pub fn keep(&self, step: KnownStep) {
        let key = (self.0.key, step.fingerprint);
        let step = Arc::new(step);
        self.0.defer(|journal| {
            let present = journal
                .steps
                .get(&step.fingerprint)
                .cloned()
                .or_else(|| self.0.caches.steps.get(&key));
            if present
                .is_none_or(|present| present.view == step.view || present.epoch != step.epoch)
            {
                if !step.is_unconfirmed && journal.steps.len() < MOST_WAITING {
                    journal.steps.insert(step.fingerprint, step.clone());
                }
                self.0.caches.steps.insert(key, step);
            }
        });
    }

    /// Stores a step with its view now. False if another request has stored other edits for it, which win.
    pub fn commit(
        &self,
        conversation: &Conversation,
        step: KnownStep,
        new: NewView,
    ) -> Result<bool> {
        let NewView {
            view,
            revision,
            files,
            expected,
            is_first,
        } = new;
        let commit = Commit {
            conversation: conversation.clone(),
            step: step.encode(),
            revision,
            files,
            expected,
            is_first,
        };
        // Whoever finds the step must find its view.
        if let Some(id) = step.view {
            self.0.caches.views.insert((self.0.text_key(), id), view);
        }
        let is_only_a_step = is_first && commit.revision.is_none() && commit.files.is_empty();
        let store = |tenant: &Tenant| {
            if is_only_a_step && tenant.add_step(&commit.step)? {
                return Ok(None);
            }
            tenant.commit(&commit)
        };
        let winner = self.0.reach(Part::Edits, store)?;
        let has_won = winner.is_none();
        let stored = winner.map_or(step.clone(), |winner| KnownStep::decode(winner, step.epoch));
        if has_won {
            Conversations(self.0).keep(conversation.clone());
        }
        let mut journal = self.0.journal.lock();
        if has_won
            || journal
                .steps
                .get(&stored.fingerprint)
                .is_none_or(|waiting| waiting.view != stored.view)
        {
            journal.steps.remove(&stored.fingerprint);
            self.0
                .caches
                .steps
                .insert((self.0.key, stored.fingerprint), stored.into());
        }
        Ok(has_won)
    }
}
