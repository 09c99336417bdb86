//! A held request whose body is left to the archive. Most are never needed, since their conversation goes on in time.

use std::sync::Arc;

use longhaul_config::Policy;
use longhaul_providers::{Endpoint, Prompt, mix};

use super::Held;
use crate::request::{Envelope, Request};

pub enum Kept {
    Whole(Arc<Request>),
    Shelved(Box<Shelved>),
}

/// All of a request but its body.
pub struct Shelved {
    envelope: Envelope,
    policy: Policy,
    observe: bool,
    model: String,
    has_long_window_header: bool,
    digest: u64,
}

impl Kept {
    pub fn body_bytes(&self) -> Option<usize> {
        if let Kept::Whole(request) = self { Some(request.prompt.body.len()) } else { None }
    }
}

impl Held {
    pub fn kept(self) -> Held<Kept> {
        let request = Kept::Whole(self.request.clone());
        self.with_request(request)
    }
}

impl Held<Kept> {
    pub fn shelved(mut self) -> Held<Kept> {
        if let Kept::Whole(request) = &self.request {
            let Request { envelope, prompt, policy, observe, .. } = &**request;
            self.request = Kept::Shelved(Box::new(Shelved {
                envelope: envelope.clone(),
                policy: policy.clone(),
                observe: *observe,
                model: prompt.model.clone(),
                has_long_window_header: prompt.has_long_window_header,
                digest: digest(prompt),
            }));
            if self.position.view_id.is_some() {
                self.position.view = Arc::default();
            }
        }
        self
    }

    /// `None` if the archive lacks the body, or has it without a purged secret: no cache holds that one.
    pub fn restored(mut self) -> Option<Held> {
        let records = &self.cx.records;
        let request = match &self.request {
            Kept::Whole(request) => request.clone(),
            Kept::Shelved(shelved) => {
                let Shelved { envelope, policy, observe, model, has_long_window_header, .. } = &**shelved;
                let endpoint = Endpoint::generate(envelope.api, model);
                let prompt = records.last_prompt(&endpoint, &self.position.state.planner);
                let mut prompt = prompt.ok()?.filter(|prompt| digest(prompt) == shelved.digest)?;
                (prompt.model, prompt.has_long_window_header) = (model.clone(), *has_long_window_header);
                if self.position.view_id.is_some() {
                    self.position.view = records.view(self.position.view_id).ok().filter(|view| !view.is_empty())?;
                }
                Request::new(envelope.clone(), prompt, policy.clone(), *observe).into()
            }
        };
        Some(self.with_request(request))
    }
}

fn digest(prompt: &Prompt) -> u64 {
    prompt.entries.iter().fold(prompt.body.len() as u64, |digest, entry| mix(digest, entry.hash as u64))
}
