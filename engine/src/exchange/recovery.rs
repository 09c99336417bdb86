//! What to try after a refusal. It gives up one thing of ours at a time, the cheapest first.

use std::collections::VecDeque;

use longhaul_providers::{Api, Fate, Kind, Refusal, hash};
use longhaul_strategies::{EditKind, History, Layout, Mode, ReportedOverflow};

use super::attempt::{Attempt, Concessions};
use super::outcome::Outgoing;
use crate::recognise::Position;
use crate::records::Feature;

/// The first estimate of how much must go may fall short.
const MOST_OVERFLOWS: usize = 3;
/// No provider refuses a smaller prompt for its size.
const LEAST_OVERSIZE_TOKENS: u64 = 2000;

/// For a refusal whose wording we do not know. Each step is passed over where it would change nothing.
const FALLBACKS: [Remedy; 8] = [
    Remedy::Without(Feature::Markers),
    Remedy::Without(Feature::IncludeUsage),
    Remedy::LoseThinking { was_named: false },
    Remedy::Without(Feature::DropBlock),
    Remedy::Without(Feature::Edits),
    Remedy::Smaller,
    Remedy::LoseThinking { was_named: false },
    Remedy::Unedited,
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
    Without(Feature),
    /// Gives up the thinking that a cut may have invalidated. `was_named` says that the provider complained of it.
    LoseThinking {
        was_named: bool,
    },
    /// Fits the view to a ceiling after an overflow, at the provider's count if that is believed.
    Fit {
        ceiling: u64,
        counted: Option<u64>,
    },
    /// The limit may be on images or bytes, or in words that we do not know.
    Smaller,
    /// Gives up the edits in force too, where the whole history fits.
    Unedited,
}

/// The view that a attempt is planned from.
#[derive(Clone, Copy, PartialEq)]
pub enum Base {
    /// That of the attempt before.
    Current,
    Start,
    Unedited,
}

pub struct Proposal {
    /// `None` for the first attempt.
    remedy: Option<Remedy>,
    pub base: Base,
    pub concessions: Concessions,
}

#[derive(Default)]
pub struct Recovery {
    /// Of the newest attempt.
    pub concessions: Concessions,
    /// The one thing in which the newest attempt differs from the one before.
    pub remedy: Option<Remedy>,
    remedies: VecDeque<Remedy>,
    /// Hashes of the bodies that were refused.
    refused: Vec<u64>,
    /// The size of the smallest.
    least_tokens: Option<u64>,
    pub overflows: usize,
    uses_fallbacks: bool,
    has_repeated: bool,
}

impl Recovery {
    /// Notes that `sent` was refused. `fit` is the remedy for an overflow. Returns whether there may be another attempt.
    pub fn note(
        &mut self,
        refusal: Refusal,
        fit: Option<Remedy>,
        sent: &Attempt,
        body: &[u8],
    ) -> bool {
        self.refused.push(hash(body));
        self.least_tokens = self
            .least_tokens
            .into_iter()
            .chain([sent.plan.tokens])
            .min();
        let observes = sent.inputs.orders.mode == Mode::Observe;
        match refusal {
            Refusal::ThinkingBound if !self.concessions.loses_thinking => self
                .remedies
                .push_front(Remedy::LoseThinking { was_named: true }),
            _ if observes => return false,
            Refusal::Overflow(_)
                if self.overflows == MOST_OVERFLOWS || self.remedy == Some(Remedy::Unedited) =>
            {
                return false;
            }
            Refusal::Overflow(_) => {
                self.overflows += 1;
                if let Some(fit) = fit {
                    self.remedies.push_front(fit);
                }
            }
            _ if !self.uses_fallbacks => {
                self.uses_fallbacks = true;
                self.remedies.extend(FALLBACKS);
            }
            _ => {}
        }
        !self.remedies.is_empty()
    }

    /// `None` if nothing is left to try.
    pub fn propose(
        &mut self,
        sent: Option<&Attempt>,
        start: &Position,
        history: &History,
    ) -> Option<Proposal> {
        let Some(sent) = sent else {
            return Some(Proposal {
                remedy: None,
                base: Base::Current,
                concessions: Concessions::default(),
            });
        };
        while !self.applies(*self.remedies.front()?, sent, start, history) {
            self.pass_over();
        }
        let remedy = *self.remedies.front()?;
        let mut concessions = self.concessions.clone();
        // The attempt before has been fitted already.
        concessions.overflowed = None;
        let base = match remedy {
            Remedy::Without(Feature::Edits) | Remedy::Smaller => Base::Start,
            Remedy::Unedited => Base::Unedited,
            _ => Base::Current,
        };
        if base != Base::Current {
            concessions.loses_thinking = false;
            concessions
                .without
                .retain(|feature| matches!(feature, Feature::Markers | Feature::IncludeUsage));
        }
        match remedy {
            Remedy::Without(feature) => {
                concessions.without.push(feature);
                concessions.loses_thinking |= feature == Feature::DropBlock;
            }
            Remedy::LoseThinking { .. } => concessions.loses_thinking = true,
            Remedy::Fit { ceiling, counted } => {
                concessions.ceiling = Some(ceiling);
                concessions.overflowed = Some(ReportedOverflow { tokens: counted });
            }
            Remedy::Smaller => {
                concessions.ceiling = self.least_tokens.map(|tokens| tokens * 9 / 10);
                concessions.overflowed = Some(ReportedOverflow { tokens: None });
            }
            Remedy::Unedited => {
                concessions.without.push(Feature::Edits);
                concessions.ceiling = None;
            }
        }
        Some(Proposal {
            remedy: Some(remedy),
            base,
            concessions,
        })
    }

    fn applies(&self, remedy: Remedy, sent: &Attempt, start: &Position, history: &History) -> bool {
        let may_have_edited =
            !sent.view.is_empty() || !start.has_past && sent.inputs.orders.mode != Mode::Observe;
        match remedy {
            Remedy::Without(Feature::Edits) => sent.view != start.view && self.overflows == 0,
            Remedy::Without(feature) => sent.has(feature, start),
            Remedy::LoseThinking { was_named: true } => may_have_edited,
            Remedy::LoseThinking { was_named: false } => {
                (has_cut(sent) || !start.has_past) && shows_thinking(sent, history)
            }
            Remedy::Fit { .. } => true,
            Remedy::Smaller => self.least_tokens >= Some(LEAST_OVERSIZE_TOKENS),
            Remedy::Unedited => !start.view.is_empty() && self.overflows == 0,
        }
    }

    pub fn is_worth_sending(
        &self,
        proposal: &Proposal,
        attempt: &Attempt,
        outgoing: &Outgoing,
    ) -> bool {
        let Attempt {
            plan, view, inputs, ..
        } = attempt;
        let serves = match proposal.remedy {
            None => return true,
            Some(Remedy::Smaller) => plan.cut.is_some() && Some(plan.tokens) < self.least_tokens,
            Some(Remedy::Unedited) => {
                view.is_empty()
                    && inputs
                        .model
                        .window
                        .is_some_and(|window| plan.tokens < window * 9 / 10)
            }
            Some(_) => true,
        };
        serves && !self.refused.contains(&hash(&outgoing.body))
    }

    pub fn pass_over(&mut self) {
        self.remedies.pop_front();
    }

    /// A refusal may be a passing one. So before the first guess that would cost the cache or the model's reasoning,
    /// the same bytes are sent once more. True when that is due.
    pub fn repeats_first(&mut self, proposal: &Proposal) -> bool {
        use Remedy::*;
        let is_costly_guess = matches!(
            proposal.remedy,
            Some(
                LoseThinking { was_named: false }
                    | Without(Feature::DropBlock)
                    | Smaller
                    | Unedited
            )
        );
        let is_due = is_costly_guess && !self.has_repeated;
        if is_due {
            self.has_repeated = true;
            self.remedy = None;
        }
        is_due
    }

    /// The proposal is being sent.
    pub fn adopt(
        &mut self,
        Proposal {
            remedy,
            concessions,
            ..
        }: Proposal,
    ) {
        self.pass_over();
        self.remedy = remedy;
        self.concessions = concessions;
    }
}

fn has_cut(Attempt { view, plan, .. }: &Attempt) -> bool {
    plan.cut.is_some()
        || view.checkpoint.is_some()
        || view.edits.values().any(|edit| edit.kind == EditKind::Prune)
}

fn shows_thinking(sent: &Attempt, history: &History) -> bool {
    let fates = Layout::new(history, &sent.view, "").fates;
    let mut items = history.items.iter().zip(fates);
    history.prompt.api == Api::Anthropic
        && items.any(|(item, fate)| item.part.kind == Kind::Thinking && fate == Fate::Keep)
}
