//! Reads refusals, and learns from the try that gets through.

use longhaul_providers::{Overflow, Refusal, Seconds};
use longhaul_strategies::History;
use longhaul_strategies::words::{duration, grouped};

use super::Exchange;
use super::planning::Try;
use super::recovery::Remedy;
use crate::answer::Answer;
use crate::records::{Feature, Learned};
use crate::sizing::{Measured, Reading, Sizing, is_opaque};

const FEATURES: [Feature; 4] = [Feature::Markers, Feature::IncludeUsage, Feature::DropBlock, Feature::Edits];

/// What the refusals of one request have said.
#[derive(Default)]
pub(super) struct Complaints {
    first: Option<String>,
    /// The window that the last overflow stated.
    stated_window: Option<u64>,
    /// One that is to be believed of the route, if a view that fits it is accepted.
    window: Option<u64>,
}

impl Exchange {
    /// Returns whether another try may get past the answer.
    pub(crate) fn on_refusal(&mut self, answer: &Answer, now: Seconds) -> bool {
        let (request, Some(sent)) = (self.request.clone(), self.sent.clone()) else { return false };
        let Some(refusal) = answer.refusal(&request.prompt.body) else { return false };
        let fit = if let Refusal::Overflow(overflow) = refusal {
            Some(self.read_overflow(&sent, overflow, now))
        } else {
            None
        };
        self.complaints.first.get_or_insert_with(|| answer.complaint.clone());
        let body = sent.outgoing(&request, &History::new(&request.prompt)).body;
        let goes_on = self.recovery.note(refusal, fit, &sent, &body);
        self.refusal = goes_on.then(|| answer.clone());
        goes_on
    }

    /// An overflow that comes once the reply is on its way is too late for this request, so the next is made smaller.
    pub(super) fn learn_from_late_overflow(&mut self, sent: &mut Try, answer: &Answer) {
        let is_late = answer.status == Some(200) && self.recovery.overflows == 0;
        if !is_late || !matches!(answer.refusal(&self.request.prompt.body), Some(Refusal::Overflow(_))) {
            return;
        }
        let size = answer.reply.context_tokens().unwrap_or(sent.plan.tokens) + answer.reply.output_tokens();
        let start = self.places.as_mut().map(|places| &mut places.start);
        for position in start.into_iter().chain([&mut sent.position]) {
            position.state.sizing.set_ceiling(size * 9 / 10, self.request.envelope.at);
        }
    }

    /// An error's figures are believed only where they agree with our estimate and with what has been accepted.
    fn read_overflow(&mut self, sent: &Try, overflow: Overflow, now: Seconds) -> Remedy {
        let (prompt, estimate) = (&self.request.prompt, sent.plan.tokens);
        let is_measurable = !prompt.is_delta && !prompt.items().any(|item| is_opaque(&item));
        let counted =
            overflow.prompt_tokens.filter(|count| !is_measurable || (estimate / 3..estimate * 4).contains(count));
        let size = counted.unwrap_or(estimate);
        let learned = self.cx.records.learned(&self.request.route, now).unwrap_or_default();
        let accepted = learned.largest_accepted(now).max(sent.position.state.sizing.believed());
        let agrees = |window: &u64| *window >= accepted * 19 / 20;
        let is_repeated = std::mem::replace(&mut self.complaints.stated_window, overflow.window) == overflow.window;
        let stated = overflow.window.filter(|window| agrees(window) || is_repeated);
        // A prompt may be refused below the window, for the room that the reply needs.
        let ceiling = stated.filter(|window| *window < size).unwrap_or(size * 9 / 10);
        let ceiling = self.recovery.terms.ceiling.map_or(ceiling, |earlier| ceiling.min(earlier * 3 / 4));
        match overflow.window {
            Some(window) if agrees(&window) && size * 2 > window => self.learn_window(sent, window, now),
            None if (is_measurable || counted.is_some()) && size > accepted => self.complaints.window = Some(ceiling),
            _ => {}
        }
        Remedy::Fit { ceiling, counted }
    }

    fn learn_window(&self, sent: &Try, window: u64, now: Seconds) {
        let (route, is_news) =
            (&self.request.route, sent.circumstances.model.window.is_none_or(|known| window < known));
        if is_news && self.cx.records.learn(route, now, |learned| learned.note_window(window, now)).is_ok() {
            tracing::info!("{route} overflowed; its window is taken to be {window} tokens");
        }
    }

    /// Returns the size of the prompt that the model read.
    pub(super) fn learn_from_answer(&self, history: &History, sent: &Try, answer: &Answer, sizing: &mut Sizing) -> u64 {
        let (route, now) = (&self.request.route, self.request.envelope.at);
        let believed = answer.reply.context_tokens().filter(|counted| self.believes(history, sent, *counted, sizing));
        let suspension = self.cx.records.learn(route, now, |learned| {
            believed.into_iter().for_each(|tokens| learned.note_accepted(tokens, now));
            learned.binds_thinking |= answer.reply.dropped_reasoning > Some(0);
            self.learn_from_remedy(learned, sent, now)
        });
        if let Ok(Some((feature, term))) = suspension {
            self.warn_of_suspension(sent, feature, term);
        }
        self.complaints.window.into_iter().for_each(|window| self.learn_window(sent, window, now));
        if let Some(ceiling) = self.recovery.terms.ceiling {
            let of_route = self.cx.records.learned(route, now).ok().and_then(|learned| learned.window(now));
            if of_route.is_none_or(|window| ceiling < window) {
                sizing.set_ceiling(ceiling, now);
            }
        }
        believed.unwrap_or(sent.plan.tokens)
    }

    /// Returns the feature that is now left out, and for how long.
    fn learn_from_remedy(&self, learned: &mut Learned, sent: &Try, now: Seconds) -> Option<(Feature, Seconds)> {
        FEATURES.into_iter().filter(|feature| sent.has(*feature, self.start())).for_each(|it| learned.note_taken(it));
        let feature = match self.recovery.remedy? {
            Remedy::LoseThinking { was_named } => {
                learned.binds_thinking |= was_named || sent.plan.cut.is_some();
                return None;
            }
            Remedy::Without(feature) => feature,
            Remedy::Unedited => Feature::Edits,
            Remedy::Fit { .. } | Remedy::Smaller => return None,
        };
        learned.binds_thinking |= feature == Feature::DropBlock && sent.plan.cut.is_some();
        Some((feature, learned.note_refused(feature, now)?))
    }

    fn warn_of_suspension(&self, sent: &Try, feature: Feature, term: Seconds) {
        let (kind, what, but) = match feature {
            Feature::Markers => ("addition_refused", "cache markers", ""),
            Feature::IncludeUsage => ("addition_refused", "stream_options", ""),
            Feature::DropBlock => ("addition_refused", "drop_block", ""),
            Feature::Edits => ("edits_withdrawn", "edits", ", unless a view cannot fit otherwise"),
        };
        let text = format!(
            "{} has more than once refused a request with our {what} and accepted it without, so it gets no new {what} \
             for {}{but}. It said: {}",
            self.request.route,
            duration(term),
            self.complaints.first.as_deref().unwrap_or_default(),
        );
        let text = self.cx.without_secrets(text, &self.request.prompt.body);
        self.cx.warn(Some(sent.position.id()), kind, text, self.request.envelope.at);
    }

    fn believes(&self, history: &History, sent: &Try, counted: u64, sizing: &mut Sizing) -> bool {
        let (request, at) = (&self.request, self.request.envelope.at);
        let before = sent.plan.state.sent.as_ref().map(|before| before.tokens).filter(|_| sent.plan.cut.is_none());
        let unedited_bytes = if sent.view.is_empty() { request.prompt.body.len() } else { 0 };
        let reading = sizing.read(&Measured { history, counted, estimate: sent.plan.tokens, before, unedited_bytes });
        let Reading::Truncated(window) = reading else { return reading == Reading::Believed };
        let remedy = match window.filter(|_| !sent.position.is_observed) {
            Some(window) => {
                sizing.set_ceiling(window, at);
                format!("longhaul keeps this conversation under {} tokens for now. Raise", grouped(window))
            }
            None => "Raise".to_owned(),
        };
        let text = format!(
            "{} seems to drop part of the prompt without an error: its count has stopped growing with the \
             conversation. {remedy} the server's context length, or set the model's `window` to it",
            request.route
        );
        self.cx.warn(Some(sent.position.id()), "silent_truncation", text, at);
        window.is_none()
    }
}
