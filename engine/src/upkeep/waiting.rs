//! A held request while it waits in the schedule. Its body may be left to the archive, since most
//! are never needed: their conversation goes on in time.

use std::sync::Arc;

use longhaul_config::Policy;
use longhaul_providers::{Endpoint, Prompt, mix};

use super::held::Held;
use crate::request::{Envelope, Request};

pub struct Waiting(pub Held<Body>);

pub enum Body {
    InMemory(Arc<Request>),
    InArchive(Box<Archived>),
}

/// All of a request but its body.
pub struct Archived {
    envelope: Envelope,
    policy: Policy,
    observe: bool,
    model: String,
    has_long_window_header: bool,
    digest: u64,
}

impl Waiting {
    pub fn new(held: Held) -> Waiting {
        let body = Body::InMemory(held.request.clone());
        Waiting(held.with_request(body))
    }

    /// `None` for a body that is left to the archive.
    pub fn body_bytes(&self) -> Option<usize> {
        match &self.0.request {
            Body::InMemory(request) => Some(request.prompt.body.len()),
            Body::InArchive(_) => None,
        }
    }

    pub fn leave_body_to_archive(&mut self) {
        let Body::InMemory(request) = &self.0.request else {
            return;
        };
        let archived = Archived {
            envelope: request.envelope.clone(),
            policy: request.policy.clone(),
            observe: request.observe,
            model: request.prompt.model.clone(),
            has_long_window_header: request.prompt.has_long_window_header,
            digest: digest(&request.prompt),
        };
        self.0.request = Body::InArchive(archived.into());
        if self.0.position.view_id.is_some() {
            self.0.position.view = Arc::default();
        }
    }

    /// `None` if the archive lacks the body, or has it without a purged secret, since no cache
    /// holds that one.
    pub fn into_held(self) -> Option<Held> {
        let mut held = self.0;
        let archived = match &held.request {
            Body::InArchive(archived) => archived,
            Body::InMemory(request) => {
                let request = request.clone();
                return Some(held.with_request(request));
            }
        };
        let endpoint = Endpoint::generate(archived.envelope.api, &archived.model);
        let mut prompt = held
            .cx
            .conversations()
            .last_prompt(&endpoint, &held.position.state.planner)
            .ok()??;
        if digest(&prompt) != archived.digest {
            return None;
        }
        prompt.model = archived.model.clone();
        prompt.has_long_window_header = archived.has_long_window_header;
        if held.position.view_id.is_some() {
            let view = held.cx.records.view(held.position.view_id).ok();
            held.position.view = view.filter(|view| !view.is_empty())?;
        }
        let request = Request::new(
            archived.envelope.clone(),
            prompt,
            archived.policy.clone(),
            archived.observe,
        );
        Some(held.with_request(request.into()))
    }
}

fn digest(prompt: &Prompt) -> u64 {
    prompt
        .entries
        .iter()
        .fold(prompt.body.len() as u64, |digest, entry| {
            mix(digest, entry.hash as u64)
        })
}
