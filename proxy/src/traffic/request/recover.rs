//! Sends a request, and tries again where a different view can get past the provider's refusal. The client sees only
//! the last answer.

use std::sync::Arc;

use bytes::Bytes;
use longhaul_providers::{Api, Item, Kind, Overflow, Refusal};
use longhaul_store::Purpose;
use longhaul_strategies::History;
use tokio::task::block_in_place;

use super::Exchange;
use super::prepare::{Demands, Prepared};
use super::record::Recording;
use super::relay::Incoming;
use crate::upstream::failure::Failure;

/// The first estimate of how much must go may fall short.
const MOST_OVERFLOWS: usize = 3;

pub(super) async fn send(
    exchange: &Arc<Exchange>,
    (mut prepared, mut body): (Prepared, Bytes),
) -> Result<(Incoming, Recording), Failure> {
    let (arrival, mut demands, mut overflows) = (&exchange.arrival, Demands::default(), 0);
    let mut refused_because = String::new();
    loop {
        let prepared_now = Arc::new(prepared);
        let mut recording = Recording::start(arrival.clone(), Some((exchange.clone(), prepared_now.clone())));
        let betas = exchange.betas(&prepared_now.position.view, &prepared_now.plan.extras);
        let response = recording.sent(arrival.send(arrival.route.url.clone(), body.clone(), &betas).await)?;
        let (reply, error) = Incoming::peek(response, &mut recording, may_overflow(&prepared_now)).await;
        let Some((refusal, words)) = error.and_then(|(status, words)| Some((Refusal::of(status, &words)?, words)))
        else {
            if demands.way_back && reply.is_success() {
                block_in_place(|| exchange.withdraw(&prepared_now, &refused_because));
            }
            return Ok((reply, recording));
        };
        let (position, orders) = (&prepared_now.position, &prepared_now.circumstances.orders);
        let may_have_edited = !position.view.is_empty() || position.state.is_none() && !orders.observe;
        let mut fitted = None;
        match refusal {
            _ if demands.way_back => return Ok((reply, recording)),
            Refusal::Overflow(overflow) if overflows < MOST_OVERFLOWS => {
                overflows += 1;
                let window = block_in_place(|| exchange.learn_window(&prepared_now, overflow));
                demands.overflowed = Some(overflow.prompt_tokens);
                if prepared_now.purpose == Purpose::Side && !orders.observe {
                    fitted = block_in_place(|| exchange.fit_flattened_history(Some(window >> (overflows - 1))));
                }
            }
            Refusal::ThinkingBound if may_have_edited && !demands.thinking_refused => {
                block_in_place(|| exchange.memory().learn_binding(&exchange.route));
                demands.thinking_refused = true;
            }
            Refusal::Other if prepared_now.is_new() && !orders.observe && !reply.is_success() => {
                refused_because = Api::error_message(&words);
                demands = Demands { way_back: true, ..Demands::default() };
            }
            _ => return Ok((reply, recording)),
        }
        let Some((next, next_body)) = exchange.prepare_or_wait(demands.clone()).await? else {
            return Ok((reply, recording));
        };
        let next_body = fitted.unwrap_or(next_body);
        if next_body == body {
            return Ok((reply, recording));
        }
        recording.retried();
        demands.has_waited |= overflows > 0;
        (prepared, body) = (next, next_body);
    }
}

/// Whether it is worth holding a stream back for a moment, to see if an overflow error follows its first event.
fn may_overflow(prepared: &Prepared) -> bool {
    let orders = &prepared.circumstances.orders;
    !orders.observe && prepared.circumstances.model.window.is_none_or(|window| prepared.plan.tokens > window / 8)
}

impl Exchange {
    /// The window as the error states it, or else a little under the prompt that it refused.
    fn learn_window(&self, prepared: &Prepared, overflow: Overflow) -> u64 {
        let window = overflow.window.unwrap_or(overflow.prompt_tokens.unwrap_or(prepared.plan.tokens) * 9 / 10);
        let is_known = overflow.window.or(overflow.prompt_tokens).is_some() || self.shows_all_its_content();
        if is_known && prepared.circumstances.model.window.is_none_or(|known| window < known) {
            self.memory().learn_window(&self.route, window, self.arrival.at);
            tracing::info!("{} overflowed; its window is taken to be {window} tokens", self.route);
        }
        window
    }

    /// Our estimate says nothing of a past that the provider holds, or of an attachment.
    fn shows_all_its_content(&self) -> bool {
        let is_opaque = |item: Item| matches!(item.part.kind, Kind::Unknown | Kind::Reference | Kind::Compaction);
        !self.prompt.is_delta && !self.prompt.items().any(is_opaque)
    }

    /// The provider has accepted the request without our new edits, so they go, and no more are made.
    fn withdraw(&self, accepted: &Prepared, reason: &str) {
        let (history, id) = (History::new(&self.prompt), accepted.position.conversation.id);
        let circumstances = self.circumstances(self.arrival.at, accepted.circumstances.orders.clone(), None);
        let mut accepted =
            Prepared { position: accepted.position.clone(), plan: accepted.plan.clone(), circumstances, ..*accepted };
        self.app().recorder.catch_up();
        self.commit(&history, &mut accepted);
        self.memory().control(id, |controls| controls.withdrawn = true);
        let text = format!(
            "the provider refused our edits to a request from {} and accepted it without them, so they are withdrawn and \
             this conversation gets no more. It said: {}",
            self.arrival.caller.user_agent,
            self.arrival.without_credentials(reason),
        );
        self.app().warn(&self.memory().name, Some(id), "edits_withdrawn", text);
    }
}
