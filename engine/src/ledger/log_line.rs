//! The one line that each call gets in the log.

use longhaul_providers::Stop;
use longhaul_store::{Call, Purpose};
use longhaul_strategies::words::{dollars, grouped};

use crate::request::label;

pub fn log_call(call: &Call) {
    let conversation = call
        .conversation
        .map_or("--------".to_owned(), |id| id.to_string()[..8].to_owned());
    let status = call
        .status
        .map_or("no answer".to_owned(), |status| status.to_string());
    let tokens = call.usage.map_or("tokens unknown".to_owned(), |usage| {
        let cached = usage.cache_read.map_or("cache unknown".to_owned(), |read| {
            format!("{}% cached", read * 100 / usage.prompt().max(1))
        });
        format!(
            "{} in ({cached}), {} out",
            grouped(usage.prompt()),
            grouped(usage.output)
        )
    });
    let notes = [
        (call.purpose != Purpose::Step).then(|| format!("{:?} call", call.purpose).to_lowercase()),
        call.has_unpriced_fee
            .then(|| "a fee of unknown price".to_owned()),
        call.estimated.then(|| "estimated".to_owned()),
        (call.stop == Some(Stop::Aborted)).then(|| "aborted".to_owned()),
        call.subscription
            .then(|| "subscription, API-equivalent".to_owned()),
        (call.spilled > 0).then(|| format!("spilled {}", call.spilled)),
        call.cache_break
            .as_ref()
            .map(|found| format!("cache break: {} ({})", found.cause, label(&found.place))),
        call.cut.and(call.decision.clone()),
    ];
    let notes: String = notes
        .into_iter()
        .flatten()
        .map(|note| format!("; {note}"))
        .collect();
    let usd = call
        .usd
        .map_or("unpriced".to_owned(), |usd| dollars(usd.dollars()));
    tracing::info!(
        "{conversation} {} {} {status}: {tokens}, {usd}, {:.1} s{notes}",
        call.upstream,
        call.model,
        call.duration_ms / 1e3
    );
}
