//! Every dollar in a ledger row, worked out from the rest of the row.

use longhaul_providers::catalogue::{Model, Prices};
use longhaul_providers::{Fee, Usage, Usd};
use longhaul_store::{Call, Purpose, Split};
use longhaul_strategies::breaks::Cause;

/// Prices a call, its direct twin and its break, and splits its price by cause. `find` describes a model by its name.
/// It may be called again, once more is known of the call or a price has been corrected.
pub fn price(call: &mut Call, find: impl Fn(&str) -> Model) {
    let prices = find(&call.model).prices;
    let tier = call.service_tier.clone();
    let listed = |usage: &Usage| prices.map(|prices| Usd::from(prices.usd(usage, tier.as_deref())));
    let plain = call.usage.as_ref().and_then(listed);
    let pass = |(name, usage): &(Option<String>, Usage)| match name {
        Some(name) => find(name)
            .prices
            .map(|prices| Usd::from(prices.usd(usage, tier.as_deref()))),
        None => listed(usage),
    };
    let tokens = if call.basis.passes.is_empty() {
        plain
    } else {
        call.basis.passes.iter().map(pass).sum()
    };
    let ours = tokens.map(|tokens| tokens + fees(call, prices, |_| true));
    let charge = call.basis.charge;
    call.usd = charge.or(ours);
    let is_unknown =
        |(fee, count)| prices.is_some_and(|prices| prices.fees.usd(fee, count).is_none());
    call.has_unpriced_fee = charge.is_none() && call.basis.fees.counts().any(is_unknown);

    // Where the upstream has named the price, our own prices only give the proportions.
    let scale = charge
        .zip(ours)
        .and_then(|(charge, ours)| charge.share_of(ours))
        .unwrap_or(1.0);
    // A fee, or a pass on another model, would have cost the harness the same.
    let direct = |calls: &[Usage]| {
        let paid = call.usd?;
        let theirs: Option<Usd> = calls.iter().map(listed).sum();
        Some(match theirs.zip(plain) {
            _ if call.purpose.is_own() => Usd::ZERO,
            Some((theirs, plain)) if !calls.is_empty() => paid + (theirs - plain).times(scale),
            _ => paid,
        })
    };
    let least = direct(&call.direct);
    let most = if call.basis.direct_at_most.is_empty() {
        least
    } else {
        direct(&call.basis.direct_at_most)
    };
    call.direct_usd = least;
    call.doubt_usd = most.unwrap_or_default() - least.unwrap_or_default();

    let scaled = |usage: Usage| listed(&usage).map(|usd| usd.times(scale));
    if let (Some(found), Some(usage)) = (&mut call.cache_break, call.usage) {
        let unbroken = scaled(usage.with_more_read(found.tokens));
        found.usd = scaled(usage)
            .zip(unbroken)
            .map(|(paid, unbroken)| paid - unbroken);
    }
    call.split = match call.usd {
        Some(paid) if matches!(call.purpose, Purpose::Step | Purpose::Side) => {
            let whole = Split {
                fees: paid,
                ..Split::default()
            };
            prices
                .and_then(|prices| split(call, prices, scale))
                .unwrap_or(whole)
        }
        _ => Split::default(),
    };
}

/// The same for a stored call whose model may have another price by now. One that has lost its price keeps the old one.
pub fn reprice(call: &mut Call, find: impl Fn(&str) -> Model) {
    let before = call.clone();
    price(call, &find);
    if call.usd.is_none() {
        *call = before;
    } else if let Some(factor) = call
        .usd
        .zip(before.usd)
        .and_then(|(now, then)| now.share_of(then))
    {
        call.keep_warm_saved_usd = before.keep_warm_saved_usd.times(factor);
        call.keep_warm_forgone_usd = before.keep_warm_forgone_usd.times(factor);
    }
}

/// Those of the chosen fees that have a price.
fn fees(call: &Call, prices: Option<Prices>, is_chosen: fn(Fee) -> bool) -> Usd {
    let chosen = call.basis.fees.counts().filter(|(fee, _)| is_chosen(*fee));
    chosen
        .filter_map(|(fee, count)| prices?.fees.usd(fee, count))
        .map(Usd::from)
        .sum()
}

fn split(call: &Call, prices: Prices, scale: f64) -> Option<Split> {
    let paid = call.usd?;
    let usage = call.usage?;
    // The whole prompt decides the rates, also for a part of it.
    let prices = Prices {
        rates: prices.rates_at(usage.prompt()),
        long_context: None,
        ..prices
    };
    let part =
        |usage: Usage| Usd::from(prices.usd(&usage, call.service_tier.as_deref())).times(scale);
    let fees = |is_chosen| fees(call, Some(prices), is_chosen).times(scale);
    let unbroken = usage.with_more_read(call.cache_break.as_ref().map_or(0, |found| found.tokens));
    let read = Usage {
        cache_read: unbroken.cache_read,
        ..Usage::default()
    };
    // Without a cache, or below its minimum, what is carried is paid in full.
    let uncached = call
        .carried_tokens
        .saturating_sub(read.read())
        .min(unbroken.input);
    let mut split = Split {
        output: part(Usage {
            output: usage.output,
            ..Usage::default()
        }) + fees(Fee::is_output),
        carried: part(Usage {
            input: uncached,
            ..read
        }),
        fees: fees(Fee::is_tool),
        ..Split::default()
    };
    match &call.cache_break {
        _ if call.follows_compaction => {
            split.compaction = paid - split.output - split.carried - split.fees
        }
        Some(found) if found.cause == Cause::Expired.name() => split.pause = found.usd?,
        Some(found) => split.other_break = found.usd?,
        None => {}
    }
    Some(split)
}
