//! What the engine answers when it has prepared a request.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use longhaul_providers::Extras;
use longhaul_store::ConversationId;
use longhaul_strategies::{Cut, View};

use crate::budget::Overspent;
use crate::request::Request;
use crate::upkeep::Job;

/// What to do next for a request.
pub enum Next {
    Send(Outgoing),
    /// Another replica is about to record how the step before went. Ask again after this long.
    Wait(Duration),
    /// It cannot fit without a summary. Run the job, and ask again when that ends or after
    /// `compact.wait_seconds`.
    Summarise(Box<Job>),
    /// Nothing is left to try, so the client gets the last refusal.
    GiveUp,
}

pub struct Outgoing {
    pub body: Bytes,
    pub betas: Vec<&'static str>,
}

impl Outgoing {
    pub(crate) fn unedited(request: &Request) -> Outgoing {
        Outgoing {
            body: request.prompt.body.clone(),
            betas: Vec::new(),
        }
    }
}

/// Why a request is not sent at all.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    Overspent(Overspent),
    /// The harness is to get an overflow error, which makes it compact its own history.
    HandBack {
        window: u64,
    },
}

/// What the newest attempt showed the provider.
pub struct Shown<'a> {
    pub conversation: ConversationId,
    pub view: &'a Arc<View>,
    pub extras: &'a Extras,
    pub cut: Option<Cut>,
}
