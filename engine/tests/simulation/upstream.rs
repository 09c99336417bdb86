//! The simulated provider, behind a server with faults of its own.

use std::sync::Arc;

use longhaul_engine::Answer;
use longhaul_providers::{Api, DROP_BLOCK_BETA, Tap};
use longhaul_sim::{SeenCall, SimReply, SimRequest, Simulator};
use serde_json::json;

use crate::machine::SPILL_ROOT;

/// What the server refuses, always in words that longhaul does not know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quirk {
    Markers,
    StreamOptions,
    DropBlock,
    /// Any text that names a spill file.
    Edits,
    BytesAbove(usize),
    /// Only what the provider refuses.
    Rewords,
}

/// The next so many calls fail, whatever they hold.
#[derive(Clone, Debug)]
pub struct Storm {
    pub status: u16,
    pub words: String,
    pub calls: usize,
}

#[derive(Default)]
pub struct Upstream {
    pub provider: Simulator,
    pub quirk: Option<Quirk>,
    pub storm: Option<Storm>,
}

#[derive(Clone)]
pub struct Served {
    pub request: SimRequest,
    pub reply: SimReply,
    /// `None` unless a model has answered.
    pub record: Option<Arc<SeenCall>>,
    pub met_storm: bool,
}

impl Upstream {
    pub fn brew(&mut self, status: u16, words: &str, calls: usize) {
        self.storm = Some(Storm {
            status,
            words: words.to_owned(),
            calls,
        });
    }

    pub fn serve(&mut self, request: SimRequest) -> Served {
        if let Some(storm) = self.storm.as_mut().filter(|storm| storm.calls > 0) {
            storm.calls -= 1;
            return Served {
                request,
                reply: error(storm.status, &storm.words),
                record: None,
                met_storm: true,
            };
        }
        if let Some(status) = self.quirk.and_then(|quirk| quirk.refuses(&request)) {
            return Served {
                request,
                reply: error(status, "That will not do."),
                record: None,
                met_storm: false,
            };
        }
        self.provider.call(&self.asking_for_usage(&request));
        let record = self.provider.take_records().remove(0);
        let is_reworded = record.refusal.is_some() && self.quirk == Some(Quirk::Rewords);
        let reply = if is_reworded {
            error(400, "That will not do.")
        } else {
            record.reply.clone()
        };
        Served {
            request,
            reply,
            record: record.refusal.is_none().then_some(record),
            met_storm: false,
        }
    }

    /// A server that has no `stream_options` reports usage unasked.
    fn asking_for_usage(&self, request: &SimRequest) -> SimRequest {
        let asks =
            |body: &mut serde_json::Value| body["stream_options"] = json!({"include_usage": true});
        let is_chat = request.path.ends_with("/chat/completions");
        let is_unasked =
            is_chat && holds(request, "\"stream\":true") && !holds(request, "\"stream_options\"");
        if is_unasked {
            request.clone().edited(asks).unwrap()
        } else {
            request.clone()
        }
    }
}

impl Quirk {
    fn refuses(self, request: &SimRequest) -> Option<u16> {
        match self {
            Quirk::Markers => has_markers(request).then_some(400),
            Quirk::StreamOptions => holds(request, "\"stream_options\"").then_some(422),
            Quirk::DropBlock => request.has_beta(DROP_BLOCK_BETA).then_some(400),
            Quirk::Edits => holds(request, SPILL_ROOT).then_some(400),
            Quirk::BytesAbove(most) => (request.body.len() > most).then_some(413),
            Quirk::Rewords => None,
        }
    }
}

impl Served {
    /// As the proxy would read it.
    pub fn answer(&self, api: Api) -> Answer {
        let is_stream = self
            .reply
            .header("content-type")
            .is_some_and(|kind| kind.starts_with("text/event-stream"));
        let mut tap = Tap::new(api, is_stream);
        tap.feed(&self.reply.body());
        let reply = tap.finish();
        let error_text = reply
            .error
            .as_deref()
            .map(longhaul_providers::error_message)
            .unwrap_or_default();
        Answer {
            status: Some(self.reply.status),
            reply,
            error_text,
            ..Answer::default()
        }
    }
}

pub fn holds(request: &SimRequest, text: &str) -> bool {
    memchr::memmem::find(&request.body, text.as_bytes()).is_some()
}

pub fn has_markers(request: &SimRequest) -> bool {
    holds(request, "\"cache_control\"") || holds(request, "\"prompt_cache_breakpoint\"")
}

fn error(status: u16, message: &str) -> SimReply {
    SimReply::json(
        status,
        &json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}}),
    )
}
