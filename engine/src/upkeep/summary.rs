//! Puts a summary's requests together, and validates their answers.

use std::collections::VecDeque;

use longhaul_config::SummaryMethod;
use longhaul_providers::own::{self, COMPACTION_BETA};
use longhaul_providers::{Api, Prompt, Reply, Seconds, Seller, Stop};
use longhaul_store::Purpose;
use longhaul_strategies::summary::{
    Checked, FLATTENED_SYSTEM, Flattened, Native, Rejection, Rules, Sections, Source, instruction, validate, word_limit,
};
use longhaul_strategies::{History, Layout, Limits};

use super::{Held, OwnCall};

/// What the instruction and the answer need of the window.
const ROOM_TOKENS: u64 = 4000;
/// Stands in for an unknown window.
const SMALL_WINDOW: u64 = 32_000;
/// A chunk is half a window, of at most this size.
const LARGEST_CHUNK_WINDOW: u64 = 200_000;

/// What a summary is written from, and checked against.
pub struct Material {
    forwarded: Prompt,
    source: Source,
    limits: Option<Limits>,
    window: u64,
    pub view_bytes: usize,
    pub bytes_per_token: f64,
    pub can_be_warm: bool,
    /// What a warm request must be shown besides: steps that left with no summary, and the reply that ended the turn.
    unseen: Option<String>,
    words: usize,
}

/// One try at a summary. A warm one is a single call. A flattened one has a call for each chunk of the history, and
/// each builds on the one before.
pub struct Writing {
    rejected: Option<Rejection>,
    warm_body: Option<Vec<u8>>,
    pub is_warm: bool,
    chunks: VecDeque<String>,
    earlier: Option<Sections>,
    mends: Vec<String>,
}

impl Material {
    pub fn of(held: &Held, now: Seconds) -> Option<Material> {
        let (request, circumstances, view) = (&held.request, held.circumstances(now), &held.position.view);
        let history = History::new(&request.prompt);
        let situation = circumstances.situation(request, &history);
        let (policy, tokens) = (&request.policy.compact, held.state().sent.as_ref().map(|sent| sent.tokens));
        let writer = policy.model.as_ref().map(|name| held.cx.host.model(name, request.prompt.api, now));
        let window = writer.and_then(|model| model.window).or(situation.model.window).unwrap_or(SMALL_WINDOW);
        let view_bytes = Layout::new(&history, view, &request.route).weight();
        let bytes_per_token =
            tokens.map_or(situation.model.bytes_per_token, |tokens| view_bytes as f64 / tokens.max(1) as f64);

        let gap = view.first_unsummarised()..view.boundary();
        let unseen = Flattened::new(&history, view, gap, held.reply.as_deref(), usize::MAX).chunks.pop();
        let unseen_tokens = (unseen.as_ref().map_or(0, String::len) as f64 / bytes_per_token) as u64;
        let has_room = tokens.is_some_and(|tokens| {
            situation.model.window.is_none_or(|window| tokens + unseen_tokens + ROOM_TOKENS.min(window / 8) < window)
        });
        let is_wanted_warm = match policy.method {
            SummaryMethod::Flattened => false,
            SummaryMethod::Warm => true,
            SummaryMethod::Auto | SummaryMethod::Native => policy.model.is_none() && held.state().is_warm(&situation),
        };
        let limits = situation.limits_for(&request.prompt);
        let rules = Rules::new(view_bytes, limits, None);
        Some(Material {
            forwarded: held.forwarded()?,
            source: Source::of(&history).with_files_of(view).with_reply(held.reply.as_deref().unwrap_or_default()),
            limits,
            window,
            view_bytes,
            bytes_per_token,
            can_be_warm: has_room && is_wanted_warm && unseen_tokens < window.min(LARGEST_CHUNK_WINDOW) / 2,
            unseen,
            words: word_limit(&history, view, bytes_per_token, &request.policy.numbers(), &rules),
        })
    }

    /// `rejected` is what was wrong with the try before.
    pub fn begin(&self, held: &Held, is_warm: bool, rejected: Option<&Rejection>) -> Writing {
        let view = &held.position.view;
        let earlier = view.checkpoint.as_ref().and_then(|checkpoint| checkpoint.sections.clone());
        let rejected = rejected.cloned();
        let mut writing =
            Writing { rejected, is_warm: false, warm_body: None, chunks: VecDeque::new(), earlier, mends: Vec::new() };
        if is_warm {
            let instruction = self.instruction(held, &writing);
            let supplemented = self.unseen.as_ref().map(|unseen| Flattened::supplement(unseen, &instruction));
            writing.warm_body = own::with_instruction(&self.forwarded, &supplemented.unwrap_or(instruction));
            writing.is_warm = writing.warm_body.is_some();
        }
        if !writing.is_warm {
            let history = History::new(&held.request.prompt);
            let steps = view.first_unsummarised()..history.steps.len();
            let chunk_bytes = self.window.min(LARGEST_CHUNK_WINDOW) as f64 * self.bytes_per_token.min(3.0) / 2.0;
            writing.chunks =
                Flattened::new(&history, view, steps, held.reply.as_deref(), chunk_bytes as usize).chunks.into();
        }
        writing
    }

    fn instruction(&self, held: &Held, writing: &Writing) -> String {
        let asked = instruction(self.words, writing.earlier.is_some(), writing.rejected.as_ref());
        held.position.standing.steering.for_summaries() + &asked
    }

    pub fn next_call(&self, held: &Held, writing: &mut Writing) -> Option<OwnCall> {
        if let Some(body) = writing.warm_body.take() {
            return Some(held.own_call(Purpose::Summary, body));
        }
        let model = held.request.policy.compact.model.as_ref().unwrap_or(&held.request.prompt.model).clone();
        let chunk = writing.chunks.pop_front()?;
        let message = Flattened::message(&chunk, writing.earlier.as_ref(), &self.instruction(held, writing));
        let call = held.own_call(Purpose::Summary, own::flattened(&self.forwarded, &model, FLATTENED_SYSTEM, &message));
        Some(OwnCall { model, betas: Vec::new(), repeats_prompt: false, ..call })
    }

    /// Returns the summary once it is whole.
    pub fn check(&self, writing: &mut Writing, reply: &Reply) -> Result<Option<Checked>, Rejection> {
        let rules = Rules::new(self.view_bytes, self.limits, writing.earlier.as_ref());
        let mut checked = validate(reply, &self.source, &rules)?;
        writing.mends.append(&mut checked.mends);
        (writing.earlier, checked.mends) = (Some(checked.sections.clone()), writing.mends.clone());
        Ok(writing.chunks.is_empty().then_some(checked))
    }

    /// The call for the provider's own summary, if that is wanted beside the portable one.
    pub fn native_call(&self, held: &Held) -> Option<OwnCall> {
        let is_wanted = held.request.policy.compact.method == SummaryMethod::Native && held.state().sent.is_some();
        let (body, path_suffix) = match held.request.envelope.seller {
            _ if !is_wanted => return None,
            Seller::Bedrock => return None,
            Seller::ChatGpt => (own::compaction_trigger(&self.forwarded)?, ""),
            _ => own::native_compaction(&self.forwarded)?,
        };
        let mut call = OwnCall { path_suffix, ..held.own_call(Purpose::Summary, body) };
        call.betas.extend((self.forwarded.api == Api::Anthropic).then_some(COMPACTION_BETA));
        Some(call)
    }

    pub fn check_native(&self, held: &Held, reply: &Reply) -> Result<Native, Rejection> {
        let compaction = reply.compaction.as_ref().filter(|_| reply.stop == Some(Stop::Compaction));
        let json = compaction.and_then(|json| own::native_summary(self.forwarded.api, json)).ok_or(Rejection::Blank)?;
        Ok(Native { route: held.request.route.clone(), json })
    }
}
