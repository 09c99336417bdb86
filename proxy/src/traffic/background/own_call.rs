//! A call that longhaul makes itself. It is in the ledger like any other.

use std::time::{Duration, Instant};

use longhaul_providers::{Api, Stop, Usage};
use longhaul_store::{Call, Entry, Purpose};
use reqwest::Url;
use tokio::time::timeout_at;

use super::Held;
use crate::traffic::request::{Answer, ReplyReader, ledger_row, log_call};
use crate::traffic::tokens;
use crate::upstream::failure::Failure;
use crate::upstream::models;

/// A call that takes longer is given up.
const LONGEST: Duration = Duration::from_secs(600);

pub struct OwnCall {
    pub purpose: Purpose,
    pub model: String,
    pub url: Url,
    pub body: Vec<u8>,
    pub betas: Vec<&'static str>,
}

impl Held {
    /// A call like the held one: to the same place, and with the betas that its view needs.
    pub(super) fn own_call(&self, purpose: Purpose, body: Vec<u8>) -> OwnCall {
        let exchange = &self.exchange;
        let (model, url) = (exchange.prompt.model.clone(), exchange.arrival.route.url.clone());
        OwnCall { purpose, model, url, body, betas: exchange.betas(&self.position.view, &self.extras) }
    }

    /// Returns the answer, in which a failure is the reply's error, and the ledger row.
    pub(super) async fn make(&self, call: OwnCall) -> (Answer, Call) {
        let (arrival, api) = (&self.exchange.arrival, self.exchange.prompt.api);
        let (at, body, mut answer) = (arrival.app.clock.now(), bytes::Bytes::from(call.body), Answer::awaited());
        let deadline = tokio::time::Instant::now() + LONGEST;
        match timeout_at(deadline, arrival.send(call.url, body.clone(), &call.betas)).await {
            Ok(Ok(mut response)) => {
                (answer.status, answer.headers) = (Some(response.status().as_u16()), response.headers().clone());
                let mut reader = ReplyReader::new(api, response.headers());
                while let Ok(Ok(Some(chunk))) = timeout_at(deadline, response.chunk()).await {
                    answer.first_byte.get_or_insert_with(Instant::now);
                    reader.feed(&chunk);
                }
                answer.reply = reader.finish();
            }
            Ok(Err(failure @ Failure::Unreachable { was_sent: false, .. })) => {
                (answer.was_not_sent, answer.reply.error) = (true, Some(failure.to_string()));
            }
            // The provider may have done the work, so the row is an estimate and not zero.
            Ok(Err(_)) | Err(_) => {}
        }
        let model = arrival.app.models.find(&call.model, api, at);
        let mut row = ledger_row(arrival, call.purpose, &call.model, &model, at, &answer);
        (row.conversation, row.harness) =
            (Some(self.position.conversation.id), self.position.conversation.harness.clone());
        if row.usage.is_none() {
            let count = || Usage {
                input: tokens::in_text(&String::from_utf8_lossy(&body)),
                output: tokens::in_text(&answer.reply.text),
                ..Usage::default()
            };
            (row.usage, row.estimated) = (Some(tokio::task::block_in_place(count)), true);
            row.usd = models::usd(&model, row.usage.as_slice(), None);
        }
        // A keep-warm call asks for no output, so its reply is not one that the limit cut off.
        row.stop = row
            .stop
            .map(|stop| if call.purpose == Purpose::KeepWarm && stop != Stop::Error { Stop::EndTurn } else { stop });
        log_call(&row);
        arrival.app.recorder.write(&arrival.memory.name, vec![Entry::Call(Box::new(row.clone()), None)]);
        (answer, row)
    }

    /// Why a call failed, in words that are safe to store.
    pub(super) fn failure_words(&self, answer: &Answer) -> String {
        let status = answer.status.map(|status| format!("status {status}: ")).unwrap_or_default();
        let words = Api::error_message(answer.reply.error.as_deref().unwrap_or("no reply"));
        format!("{status}{}", self.exchange.arrival.without_credentials(&words))
    }
}
