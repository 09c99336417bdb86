//! A client's request, without its credential.

use longhaul_config::Policy;
use longhaul_providers::own::COMPACTION_BETA;
use longhaul_providers::{Api, DROP_BLOCK_BETA, Extras, Prompt, Seconds, Seller};
use longhaul_store::ConversationId;
use longhaul_strategies::{Habits, History, State, View};

/// Who is calling, as far as the headers tell. Ids are hints: content decides which conversation a request is in.
#[derive(Clone, Default)]
pub struct Caller {
    pub harness: &'static Habits,
    /// Where the headers do not tell, the prompt may show that it is one of these.
    pub candidates: Vec<&'static Habits>,
    /// The harness and its version, as it names itself.
    pub user_agent: String,
    pub session: Option<String>,
    /// Of a sub-agent.
    pub agent: Option<String>,
    /// The id of the `longhaul run` that started it.
    pub run: Option<String>,
    /// What that run started, and in which folder.
    pub program: Option<String>,
    pub folder: Option<String>,
    /// The conversation that the run is to carry on.
    pub from: Option<ConversationId>,
}

impl Caller {
    /// Its name in the ledger, where it is known to be `harness`.
    pub(crate) fn name_as(&self, harness: &Habits) -> String {
        match &self.program {
            Some(program) if !harness.is_known() => program.clone(),
            _ => harness.name.to_owned(),
        }
    }
}

/// All that is known of a request before its body is read.
#[derive(Clone)]
pub struct Envelope {
    pub tenant: String,
    pub caller: Caller,
    pub api: Api,
    pub upstream: String,
    /// The upstream is the API's maker, so it accepts markers and betas.
    pub first_party: bool,
    pub subscription: bool,
    pub seller: Seller,
    pub at: Seconds,
}

impl Envelope {
    /// A call that keeps a cache warm needs an output limit.
    pub(crate) fn can_keep_warm(&self) -> bool {
        self.seller != Seller::ChatGpt
    }
}

pub struct Request {
    pub envelope: Envelope,
    pub prompt: Prompt,
    pub policy: Policy,
    /// Replay the edits in force, and make no new edit and no call of our own.
    pub observe: bool,
    /// The upstream and the model, which together have one cache.
    pub route: String,
}

impl Request {
    pub fn new(envelope: Envelope, prompt: Prompt, mut policy: Policy, observe: bool) -> Request {
        policy.cache.keep_warm &= envelope.can_keep_warm();
        let route = State::route(&envelope.upstream, prompt.api, &prompt.model);
        Request {
            envelope,
            prompt,
            policy,
            observe,
            route,
        }
    }

    pub(crate) fn harness(&self, history: &History) -> &'static Habits {
        let caller = &self.envelope.caller;
        caller
            .candidates
            .iter()
            .copied()
            .find(|habits| habits.shows_in(history))
            .unwrap_or(caller.harness)
    }

    /// The betas that it needs when it is sent with this view.
    pub(crate) fn betas(&self, view: &View, extras: &Extras) -> Vec<&'static str> {
        let is_native = view
            .checkpoint
            .as_ref()
            .is_some_and(|checkpoint| checkpoint.text_for(&self.route).1.is_some());
        let needs = [
            (extras.drop_block, DROP_BLOCK_BETA),
            (
                is_native && self.prompt.api == Api::Anthropic,
                COMPACTION_BETA,
            ),
        ];
        needs
            .into_iter()
            .filter_map(|(is_needed, beta)| is_needed.then_some(beta))
            .collect()
    }
}

/// A client's text, such as a model's name, made safe for a log line or a ledger row.
pub fn label(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(200).collect()
}
