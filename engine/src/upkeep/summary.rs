//! Puts a summary's requests together, and validates their answers.

use std::collections::VecDeque;

use longhaul_config::SummaryMethod;
use longhaul_providers::own::{self, COMPACTION_BETA};
use longhaul_providers::{Api, Prompt, Reply, Seconds, Seller, Stop};
use longhaul_store::Purpose;
use longhaul_strategies::summary::{
    CheckedSummary, FLATTENED_SYSTEM, Flattened, NativeSummary, SummaryBounds, SummaryRejection,
    SummarySections, SummarySource, instruction, validate, word_limit,
};
use longhaul_strategies::{History, Layout, ViewLimits};

use super::held::Held;
use super::own_call::OwnCall;

/// What the instruction and the answer need of the window.
const ROOM_TOKENS: u64 = 4000;
/// Stands in for an unknown window.
const SMALL_WINDOW: u64 = 32_000;
/// A chunk is half a window, of at most this size.
const LARGEST_CHUNK_WINDOW: u64 = 200_000;

/// What a summary is written from, and checked against.
pub struct SummaryInput {
    forwarded: Prompt,
    source: SummarySource,
    limits: Option<ViewLimits>,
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
pub struct SummaryDraft {
    rejected: Option<SummaryRejection>,
    warm_body: Option<Vec<u8>>,
    pub is_warm: bool,
    chunks: VecDeque<String>,
    earlier: Option<SummarySections>,
    mends: Vec<String>,
}

impl SummaryInput {
    pub fn of(held: &Held, now: Seconds) -> Option<SummaryInput> {
        let request = &held.request;
        let inputs = held.inputs(now);
        let view = &held.position.view;
        let history = History::new(&request.prompt);
        let context = inputs.context(request, &history);
        let policy = &request.policy.compact;
        let tokens = held.state().sent.as_ref().map(|sent| sent.tokens);
        let writer = policy
            .model
            .as_ref()
            .map(|name| held.cx.host.model(name, request.prompt.api, now));
        let window = writer
            .and_then(|model| model.window)
            .or(context.model.window)
            .unwrap_or(SMALL_WINDOW);
        let view_bytes = Layout::new(&history, view, &request.route).weight();
        let bytes_per_token = tokens.map_or(context.model.bytes_per_token, |tokens| {
            view_bytes as f64 / tokens.max(1) as f64
        });

        let gap = view.first_unsummarised()..view.boundary();
        let unseen = Flattened::new(&history, view, gap, held.reply.as_deref(), usize::MAX)
            .chunks
            .pop();
        let unseen_tokens =
            (unseen.as_ref().map_or(0, String::len) as f64 / bytes_per_token) as u64;
        let has_room = tokens.is_some_and(|tokens| {
            context
                .model
                .window
                .is_none_or(|window| tokens + unseen_tokens + ROOM_TOKENS.min(window / 8) < window)
        });
        let is_wanted_warm = match policy.method {
            SummaryMethod::Flattened => false,
            SummaryMethod::Warm => true,
            SummaryMethod::Auto | SummaryMethod::Native => {
                policy.model.is_none() && held.state().is_warm(&context)
            }
        };
        let limits = context.limits_for(&request.prompt);
        let rules = SummaryBounds::new(view_bytes, limits, None);
        Some(SummaryInput {
            forwarded: held.forwarded()?,
            source: SummarySource::of(&history)
                .with_files_of(view)
                .with_reply(held.reply.as_deref().unwrap_or_default()),
            limits,
            window,
            view_bytes,
            bytes_per_token,
            can_be_warm: has_room
                && is_wanted_warm
                && unseen_tokens < window.min(LARGEST_CHUNK_WINDOW) / 2,
            unseen,
            words: word_limit(
                &history,
                view,
                bytes_per_token,
                &request.policy.numbers(),
                &rules,
            ),
        })
    }

    /// `rejected` is what was wrong with the try before.
    pub fn begin(
        &self,
        held: &Held,
        is_warm: bool,
        rejected: Option<&SummaryRejection>,
    ) -> SummaryDraft {
        let view = &held.position.view;
        let earlier = view
            .checkpoint
            .as_ref()
            .and_then(|checkpoint| checkpoint.sections.clone());
        let rejected = rejected.cloned();
        let mut draft = SummaryDraft {
            rejected,
            is_warm: false,
            warm_body: None,
            chunks: VecDeque::new(),
            earlier,
            mends: Vec::new(),
        };
        if is_warm {
            let instruction = self.instruction(held, &draft);
            let supplemented = self
                .unseen
                .as_ref()
                .map(|unseen| Flattened::supplement(unseen, &instruction));
            draft.warm_body =
                own::with_instruction(&self.forwarded, &supplemented.unwrap_or(instruction));
            draft.is_warm = draft.warm_body.is_some();
        }
        if !draft.is_warm {
            let history = History::new(&held.request.prompt);
            let steps = view.first_unsummarised()..history.steps.len();
            let chunk_bytes =
                self.window.min(LARGEST_CHUNK_WINDOW) as f64 * self.bytes_per_token.min(3.0) / 2.0;
            draft.chunks = Flattened::new(
                &history,
                view,
                steps,
                held.reply.as_deref(),
                chunk_bytes as usize,
            )
            .chunks
            .into();
        }
        draft
    }

    fn instruction(&self, held: &Held, draft: &SummaryDraft) -> String {
        let asked = instruction(self.words, draft.earlier.is_some(), draft.rejected.as_ref());
        held.position.snapshot.steering.for_summaries() + &asked
    }

    pub fn next_call(&self, held: &Held, draft: &mut SummaryDraft) -> Option<OwnCall> {
        if let Some(body) = draft.warm_body.take() {
            return Some(held.own_call(Purpose::Summary, body));
        }
        let model = held
            .request
            .policy
            .compact
            .model
            .as_ref()
            .unwrap_or(&held.request.prompt.model)
            .clone();
        let chunk = draft.chunks.pop_front()?;
        let message = Flattened::message(
            &chunk,
            draft.earlier.as_ref(),
            &self.instruction(held, draft),
        );
        let call = held.own_call(
            Purpose::Summary,
            own::flattened(&self.forwarded, &model, FLATTENED_SYSTEM, &message),
        );
        Some(OwnCall {
            model,
            betas: Vec::new(),
            repeats_prompt: false,
            ..call
        })
    }

    /// Returns the summary once it is whole.
    pub fn check(
        &self,
        draft: &mut SummaryDraft,
        reply: &Reply,
    ) -> Result<Option<CheckedSummary>, SummaryRejection> {
        let rules = SummaryBounds::new(self.view_bytes, self.limits, draft.earlier.as_ref());
        let mut checked = validate(reply, &self.source, &rules)?;
        draft.mends.append(&mut checked.mends);
        draft.earlier = Some(checked.sections.clone());
        checked.mends = draft.mends.clone();
        Ok(draft.chunks.is_empty().then_some(checked))
    }

    /// The call for the provider's own summary, if that is wanted beside the portable one.
    pub fn native_call(&self, held: &Held) -> Option<OwnCall> {
        let is_wanted = held.request.policy.compact.method == SummaryMethod::Native
            && held.state().sent.is_some();
        let (body, path_suffix) = match held.request.envelope.seller {
            _ if !is_wanted => return None,
            Seller::Bedrock => return None,
            Seller::ChatGpt => (own::compaction_trigger(&self.forwarded)?, ""),
            _ => own::native_compaction(&self.forwarded)?,
        };
        let mut call = OwnCall {
            path_suffix,
            ..held.own_call(Purpose::Summary, body)
        };
        call.betas
            .extend((self.forwarded.api == Api::Anthropic).then_some(COMPACTION_BETA));
        Some(call)
    }

    pub fn check_native(
        &self,
        held: &Held,
        reply: &Reply,
    ) -> Result<NativeSummary, SummaryRejection> {
        if reply.stop != Some(Stop::Compaction) {
            return Err(SummaryRejection::Blank);
        }
        let compaction = reply.compaction.as_ref();
        let json = compaction
            .and_then(|json| own::native_summary(self.forwarded.api, json))
            .ok_or(SummaryRejection::Blank)?;
        Ok(NativeSummary {
            route: held.request.route.clone(),
            json,
        })
    }
}
