//! Reads refusals, and learns about the upstream from the attempt that gets through.

use longhaul_providers::{Overflow, Seconds};
use longhaul_strategies::words::{duration, grouped};

use super::attempt::Attempt;
use super::recovery::{Recovery, Remedy};
use crate::answer::Answer;
use crate::context::Incoming;
use crate::recognise::Position;
use crate::records::{Feature, Learned};
use crate::sizing::{CountCheck, Measured, Sizing, is_opaque};

const FEATURES: [Feature; 4] = [
    Feature::Markers,
    Feature::IncludeUsage,
    Feature::DropBlock,
    Feature::Edits,
];

/// What the refusals of one request have said.
#[derive(Default)]
pub(super) struct Refusals {
    first_error: Option<String>,
    /// The window that the last overflow stated.
    stated_window: Option<u64>,
    /// The route's window, if a view that fits it is accepted.
    likely_window: Option<u64>,
}

impl Refusals {
    pub fn note(&mut self, answer: &Answer) {
        self.first_error
            .get_or_insert_with(|| answer.error_text.clone());
    }

    /// An error's figures are believed only where they agree with our estimate and with what has
    /// been accepted.
    pub fn read_overflow(
        &mut self,
        incoming: Incoming,
        sent: &Attempt,
        overflow: Overflow,
        earlier_ceiling: Option<u64>,
        now: Seconds,
    ) -> Remedy {
        let Incoming { cx, request, .. } = incoming;
        let estimate = sent.plan.tokens;
        let is_measurable =
            !request.prompt.is_delta && !request.prompt.items().any(|item| is_opaque(&item));
        let is_credible =
            |count: &u64| !is_measurable || (estimate / 3..estimate * 4).contains(count);
        let counted = overflow.prompt_tokens.filter(is_credible);
        let size = counted.unwrap_or(estimate);
        let learned = cx.facts().learned(&request.route, now).unwrap_or_default();
        let accepted = learned
            .largest_accepted(now)
            .max(sent.position.state.sizing.believed());
        let agrees = |window: u64| window >= accepted * 19 / 20;
        let is_repeated = self.stated_window == overflow.window;
        self.stated_window = overflow.window;
        let stated = overflow
            .window
            .filter(|&window| agrees(window) || is_repeated);
        // A prompt may be refused below the window, for the room that the reply needs.
        let ceiling = stated
            .filter(|&window| window < size)
            .unwrap_or(size * 9 / 10);
        let ceiling = earlier_ceiling.map_or(ceiling, |earlier| ceiling.min(earlier * 3 / 4));
        match overflow.window {
            Some(window) if agrees(window) && size * 2 > window => {
                learn_window(incoming, sent, window, now)
            }
            None if (is_measurable || counted.is_some()) && size > accepted => {
                self.likely_window = Some(ceiling)
            }
            _ => {}
        }
        Remedy::Fit { ceiling, counted }
    }
}

fn learn_window(Incoming { cx, request, .. }: Incoming, sent: &Attempt, window: u64, now: Seconds) {
    let route = &request.route;
    let is_smaller = sent.inputs.model.window.is_none_or(|known| window < known);
    if is_smaller
        && cx
            .facts()
            .learn(route, now, |learned| learned.note_window(window, now))
            .is_ok()
    {
        tracing::info!("{route} overflowed; its window is taken to be {window} tokens");
    }
}

/// An attempt that a model has answered, with the refusals before it.
pub(super) struct Learning<'a> {
    pub incoming: Incoming<'a>,
    pub start: &'a Position,
    pub sent: &'a Attempt,
    pub recovery: &'a Recovery,
    pub refusals: &'a Refusals,
}

impl Learning<'_> {
    /// Returns the size of the prompt that the model read.
    pub fn learn_from_answer(&self, answer: &Answer, sizing: &mut Sizing) -> u64 {
        let Incoming { cx, request, .. } = self.incoming;
        let now = request.envelope.at;
        let believed = answer
            .reply
            .context_tokens()
            .filter(|&counted| self.believes(counted, sizing));
        let suspension = cx.facts().learn(&request.route, now, |learned| {
            if let Some(tokens) = believed {
                learned.note_accepted(tokens, now);
            }
            learned.binds_thinking |= answer.reply.dropped_reasoning > Some(0);
            self.learn_from_remedy(learned, now)
        });
        if let Ok(Some((feature, term))) = suspension {
            self.warn_of_suspension(feature, term);
        }
        if let Some(window) = self.refusals.likely_window {
            learn_window(self.incoming, self.sent, window, now);
        }
        if let Some(ceiling) = self.recovery.concessions.ceiling {
            let learned = cx.facts().learned(&request.route, now).unwrap_or_default();
            if learned.window(now).is_none_or(|window| ceiling < window) {
                sizing.set_ceiling(ceiling, now);
            }
        }
        believed.unwrap_or(self.sent.plan.tokens)
    }

    /// Returns the feature that is now left out, and for how long.
    fn learn_from_remedy(&self, learned: &mut Learned, now: Seconds) -> Option<(Feature, Seconds)> {
        for feature in FEATURES {
            if self.sent.has(feature, self.start) {
                learned.note_taken(feature);
            }
        }
        let has_cut = self.sent.plan.cut.is_some();
        let feature = match self.recovery.remedy? {
            Remedy::LoseThinking { was_named } => {
                learned.binds_thinking |= was_named || has_cut;
                return None;
            }
            Remedy::Without(feature) => feature,
            Remedy::Unedited => Feature::Edits,
            Remedy::Fit { .. } | Remedy::Smaller => return None,
        };
        learned.binds_thinking |= feature == Feature::DropBlock && has_cut;
        Some((feature, learned.note_refused(feature, now)?))
    }

    fn warn_of_suspension(&self, feature: Feature, term: Seconds) {
        let Incoming { cx, request, .. } = self.incoming;
        let (kind, what, but) = match feature {
            Feature::Markers => ("addition_refused", "cache markers", ""),
            Feature::IncludeUsage => ("addition_refused", "stream_options", ""),
            Feature::DropBlock => ("addition_refused", "drop_block", ""),
            Feature::Edits => (
                "edits_withdrawn",
                "edits",
                ", unless a view cannot fit otherwise",
            ),
        };
        let text = format!(
            "{} has more than once refused a request with our {what} and accepted it without, so \
             it gets no new {what} for {}{but}. It said: {}",
            request.route,
            duration(term),
            self.refusals.first_error.as_deref().unwrap_or_default(),
        );
        let text = cx.without_secrets(text, &request.prompt.body);
        cx.warn(
            Some(self.sent.position.id()),
            kind,
            text,
            request.envelope.at,
        );
    }

    /// Whether the provider's count is that of the whole prompt. It warns of silent truncation.
    fn believes(&self, counted: u64, sizing: &mut Sizing) -> bool {
        let Incoming {
            cx,
            request,
            history,
        } = self.incoming;
        let Attempt {
            plan,
            view,
            position,
            ..
        } = self.sent;
        let before = match &plan.state.sent {
            Some(before) if plan.cut.is_none() => Some(before.tokens),
            _ => None,
        };
        let unedited_bytes = if view.is_empty() {
            request.prompt.body.len()
        } else {
            0
        };
        let check = sizing.check(&Measured {
            history,
            counted,
            estimate: plan.tokens,
            before,
            unedited_bytes,
        });
        let CountCheck::Truncated(window) = check else {
            return check == CountCheck::Believed;
        };
        let remedy = match window {
            Some(window) if !position.is_observed => {
                sizing.set_ceiling(window, request.envelope.at);
                format!(
                    "longhaul keeps this conversation under {} tokens for now. Raise",
                    grouped(window)
                )
            }
            _ => "Raise".to_owned(),
        };
        let text = format!(
            "{} seems to drop part of the prompt without an error: its count has stopped growing \
             with the conversation. {remedy} the server's context length, or set the model's \
             `window` to it",
            request.route
        );
        cx.warn(
            Some(position.id()),
            "silent_truncation",
            text,
            request.envelope.at,
        );
        window.is_none()
    }
}
