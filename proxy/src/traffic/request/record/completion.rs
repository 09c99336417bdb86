//! The slow parts of a ledger row, which the recorder's thread works out.

use std::sync::Arc;

use longhaul_providers::catalogue::Model;
use longhaul_providers::{Prompt, Stop};
use longhaul_store::{Break, Call, CallId, Tenant};
use longhaul_strategies::Settled;
use longhaul_strategies::breaks::Shortfall;

use super::{Answer, log_call};
use crate::storage::inspect::{self, Rebuilt};
use crate::traffic::recorder::Completion;
use crate::traffic::request::{Exchange, Prepared};
use crate::traffic::tokens;
use crate::upstream::models;

impl Exchange {
    /// The slow part of a row, if it has one: a count of tokens, a diagnosis, or a change in the hit rate.
    pub(super) fn completion(
        self: &Arc<Self>,
        prepared: &Arc<Prepared>,
        call: &Call,
        answer: &Answer,
        settled: &Settled,
    ) -> Option<Completion> {
        let lacks_prompt = answer.reply.usage.is_none();
        let output = (lacks_prompt || call.stop == Some(Stop::Aborted))
            .then(|| format!("{}{}", answer.reply.other_output, answer.reply.text));
        let hit_rate = settled.hit_rate.filter(|rate| *rate < 1.0 || prepared.circumstances.hit_rate < 1.0);
        let shortfall = settled.shortfall.clone();
        if output.is_none() && shortfall.is_none() && hit_rate.is_none() {
            return None;
        }
        let (exchange, prepared) = (self.clone(), prepared.clone());
        Some(Box::new(move |call, tenant| {
            let forwarded = || {
                inspect::forwarded(&exchange.prompt, &prepared.position.view, &prepared.plan.extras, &exchange.route)
            };
            if let Some(output) = output {
                let prompt = lacks_prompt.then(forwarded).flatten().map(|prompt| tokens::in_prompt(&prompt));
                count(call, &prepared.circumstances.model, prompt, tokens::in_text(&output));
            }
            call.cache_break = shortfall.map(|shortfall| diagnose(&shortfall, tenant, forwarded));
            hit_rate.into_iter().for_each(|rate| exchange.memory().learn_hit_rate(&exchange.route, rate));
            log_call(call);
        }))
    }
}

/// Puts our own counts in place of what the provider left out, in the real call and in its direct twin alike.
fn count(call: &mut Call, model: &Model, prompt: Option<u64>, output: u64) {
    let correction = prompt.zip(call.usage).map_or(0, |(counted, guess)| counted as i64 - guess.prompt() as i64);
    for usage in call.usage.iter_mut().chain(call.direct.last_mut()) {
        let fresh = usage.input as i64 + correction;
        (usage.input, usage.output) = (fresh.max(0) as u64, usage.output.max(output));
        usage.cache_read = usage.cache_read.map(|read| read.saturating_add_signed(fresh.min(0)));
    }
    call.estimated = true;
    call.usd = models::usd(model, call.usage.as_slice(), call.service_tier.as_deref());
    call.direct_usd = models::usd(model, &call.direct, call.service_tier.as_deref());
}

fn diagnose(shortfall: &Shortfall, tenant: Option<&Tenant>, forwarded: impl FnOnce() -> Option<Prompt>) -> Break {
    let earlier = tenant.filter(|_| shortfall.cause.has_a_place()).and_then(|tenant| {
        let call = tenant.call(CallId(shortfall.earlier_call)).ok()??;
        Rebuilt::of(tenant, &call).ok()??.forwarded()
    });
    let prompts = earlier.and_then(|earlier| Some((earlier, forwarded()?)));
    let diagnosis = shortfall.diagnose(prompts.as_ref().map(|(earlier, later)| (earlier, later)));
    Break {
        cause: shortfall.cause.name().to_owned(),
        by: shortfall.cause.by().to_owned(),
        place: diagnosis.place,
        diff: diagnosis.diff,
        advice: diagnosis.advice,
        tokens: shortfall.tokens,
        usd: shortfall.usd,
    }
}
