//! The slow parts of a ledger row, which are worked out when it is written.

use std::sync::Arc;

use longhaul_providers::{Extras, Prompt, Reply, Stop};
use longhaul_store::{Break, Call, CallId, Tenant};
use longhaul_strategies::View;
use longhaul_strategies::breaks::{Occasion, Shortfall};

use super::{log_call, price, tokens};
use crate::answer::Answer;
use crate::host::Host;
use crate::rebuild::{Rebuilt, forwarded};
use crate::records::Completion;
use crate::request::Request;

/// A request as it went to the provider.
pub struct Forwarded {
    pub request: Arc<Request>,
    pub view: Arc<View>,
    pub extras: Extras,
    pub host: Arc<dyn Host>,
}

impl Forwarded {
    fn prompt(&self) -> Option<Prompt> {
        forwarded(
            &self.request.prompt,
            &self.view,
            &self.extras,
            &self.request.route,
        )
    }
}

/// The slow part of a row, if it has one: a count of tokens, or a diagnosis.
pub fn completion(
    forwarded: impl FnOnce() -> Forwarded,
    call: &Call,
    answer: &Answer,
    shortfall: Option<(Option<Occasion>, Shortfall)>,
) -> Option<Completion> {
    let lacks_prompt = answer.reply.usage.is_none();
    let Reply {
        text, other_output, ..
    } = &answer.reply;
    let reported_output = answer.reply.output_tokens();
    let lacks_output = reported_output == 0 && !(text.is_empty() && other_output.is_empty());
    let output = (lacks_prompt || lacks_output || call.stop == Some(Stop::Aborted))
        .then(|| format!("{other_output}{text}"));
    let forwarded = (output.is_some() || shortfall.is_some()).then(forwarded)?;
    Some(Box::new(move |call, tenant| {
        if let Some(output) = output {
            let prompt = if lacks_prompt {
                forwarded.prompt()
            } else {
                None
            };
            let prompt = prompt.as_ref().map(tokens::in_prompt);
            let is_reported = reported_output > 0 && call.stop != Some(Stop::Aborted);
            let output = if is_reported {
                reported_output
            } else {
                tokens::in_text(&output)
            };
            count(call, prompt, output);
        }
        call.cache_break = shortfall
            .map(|(occasion, shortfall)| diagnose(&shortfall, occasion, tenant, &forwarded));
        let api = call.api;
        let at = call.at;
        price(call, |name| forwarded.host.model(name, api, at));
        log_call(call);
    }))
}

/// Puts our own counts in place of what the provider left out, in the real call and in its direct twin alike.
fn count(call: &mut Call, prompt: Option<u64>, output: u64) {
    let correction = prompt
        .zip(call.usage)
        .map_or(0, |(counted, guess)| counted as i64 - guess.prompt() as i64);
    for usage in call
        .usage
        .iter_mut()
        .chain(call.direct.last_mut())
        .chain(call.basis.direct_at_most.last_mut())
    {
        let fresh = usage.input as i64 + correction;
        usage.input = fresh.max(0) as u64;
        usage.output = usage.output.max(output);
        usage.cache_read = usage
            .cache_read
            .map(|read| read.saturating_add_signed(fresh.min(0)));
    }
    call.estimated = true;
    call.basis.passes.clear();
}

fn diagnose(
    shortfall: &Shortfall,
    occasion: Option<Occasion>,
    tenant: Option<&Tenant>,
    forwarded: &Forwarded,
) -> Break {
    let has_a_place = shortfall.also.unwrap_or(shortfall.cause).has_a_place();
    let tenant = if has_a_place { tenant } else { None };
    let occasion = if shortfall.also.is_none() {
        occasion
    } else {
        None
    };
    let earlier = tenant.and_then(|tenant| {
        let call = tenant.call(CallId(shortfall.earlier_call)).ok()??;
        Rebuilt::of(tenant, &call).ok()??.forwarded()
    });
    let prompts = earlier.and_then(|earlier| Some((earlier, forwarded.prompt()?)));
    let prompts = prompts.as_ref().map(|(earlier, later)| (earlier, later));
    let diagnosis = shortfall.diagnose(prompts);
    // A diff cuts its lines, and the store knows a forgotten secret only whole.
    let secret = tenant.and_then(|tenant| {
        tenant
            .forgotten()
            .ok()?
            .secrets_in(&forwarded.request.prompt.body)
    });
    let cleaned = secret.and_then(|secret| secret.remove_from(diagnosis.diff.as_bytes()));
    Break {
        cause: shortfall.cause.name().to_owned(),
        also: shortfall.also.map(|cause| cause.name().to_owned()),
        by: occasion
            .map_or(shortfall.cause.by(), Occasion::by)
            .to_owned(),
        place: diagnosis.place,
        diff: cleaned.map_or(diagnosis.diff, |diff| {
            String::from_utf8_lossy(&diff).into_owned()
        }),
        advice: occasion.map_or(diagnosis.advice, |occasion| occasion.advice().to_owned()),
        tokens: shortfall.tokens,
        usd: None,
    }
}
