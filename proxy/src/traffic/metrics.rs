//! Prometheus metrics. Every label takes its values from an enum, the tenants or the upstreams, never from a request.

use longhaul_providers::Stop;
use longhaul_reports::word;
use longhaul_store::{Call, Sums, Verdict};
use longhaul_strategies::harm::Harm;
use prometheus::core::Collector;
use prometheus::{
    CounterVec, HistogramOpts, HistogramVec, Opts, Registry, Result, exponential_buckets,
};

/// Counts from the start of this process.
pub struct Metrics {
    pub registry: Registry,
    calls: CounterVec,
    unpriced: CounterVec,
    tokens: CounterVec,
    usd: CounterVec,
    direct_usd: CounterVec,
    breaks: CounterVec,
    break_usd: CounterVec,
    cuts: CounterVec,
    spills: CounterVec,
    summaries: CounterVec,
    truncated: CounterVec,
    outputs: CounterVec,
    redone: CounterVec,
    first_byte: HistogramVec,
    added: HistogramVec,
}

impl Metrics {
    pub fn new() -> Result<Metrics> {
        let registry = Registry::new();
        let counter = |name: &str, help: &str, labels: &[&str]| {
            registered(
                &registry,
                CounterVec::new(Opts::new(format!("longhaul_{name}_total"), help), labels),
            )
        };
        let seconds = |name: &str, help: &str, least: f64| {
            let options = HistogramOpts::new(format!("longhaul_{name}_seconds"), help);
            registered(
                &registry,
                HistogramVec::new(
                    options.buckets(exponential_buckets(least, 2.0, 13)?),
                    &["api"],
                ),
            )
        };
        Ok(Metrics {
            calls: counter(
                "calls",
                "Calls to providers.",
                &["api", "purpose", "outcome"],
            )?,
            unpriced: counter(
                "unpriced_calls",
                "Calls whose price is unknown.",
                &["billing"],
            )?,
            tokens: counter("tokens", "Tokens billed.", &["kind", "billing"])?,
            usd: counter(
                "cost_usd",
                "US dollars; API-equivalent on a subscription.",
                &["purpose", "billing"],
            )?,
            direct_usd: counter(
                "direct_estimate_usd",
                "What the harness alone would have paid.",
                &["billing"],
            )?,
            breaks: counter(
                "cache_breaks",
                "Calls that read less from the cache than they could have.",
                &["cause"],
            )?,
            break_usd: counter(
                "cache_break_usd",
                "What cache breaks cost.",
                &["cause", "billing"],
            )?,
            cuts: counter(
                "cuts",
                "Deliberate changes to what the provider had seen.",
                &["kind"],
            )?,
            spills: counter(
                "spilled_outputs",
                "Outputs shortened at first sight.",
                &["api"],
            )?,
            summaries: counter("summaries", "Tries at a summary.", &["verdict"])?,
            truncated: counter(
                "truncated_replies",
                "Replies that the output limit cut off.",
                &["inside"],
            )?,
            outputs: counter(
                "outputs",
                "Tool outputs that were shown whole, and that were removed.",
                &["source"],
            )?,
            redone: counter(
                "redone",
                "What agents did again, by where the earlier output was.",
                &["source", "kind"],
            )?,
            first_byte: seconds(
                "first_byte",
                "The time from sending a call to its reply's first byte.",
                0.05,
            )?,
            added: seconds(
                "added_latency",
                "The time that a request spent in longhaul before it was sent.",
                0.000_25,
            )?,
            registry: registry.clone(),
        })
    }

    pub fn count_call(&self, call: &Call) {
        let api = call.api.name();
        let purpose = &*word(call.purpose);
        let sums = Sums::of(call);
        let billing = billing(call.subscription);
        let add = |counter: &CounterVec, labels: &[&str], amount: f64| {
            counter.with_label_values(labels).inc_by(amount.max(0.0));
        };
        let outcome = match call.stop {
            Some(Stop::Error) => "error",
            Some(Stop::Aborted) => "aborted",
            _ => "ok",
        };
        add(&self.calls, &[api, purpose, outcome], 1.0);
        add(&self.unpriced, &[billing], sums.unpriced_calls as f64);
        let Sums {
            input,
            cache_read,
            cache_write,
            output,
            ..
        } = sums;
        for (kind, tokens) in [
            ("input", input),
            ("cache_read", cache_read),
            ("cache_write", cache_write),
            ("output", output),
        ] {
            add(&self.tokens, &[kind, billing], tokens as f64);
        }
        add(&self.usd, &[purpose, billing], sums.usd.dollars());
        add(&self.direct_usd, &[billing], sums.direct_usd.dollars());
        add(&self.spills, &[api], call.spilled.into());
        add(
            &self.truncated,
            &["text"],
            f64::from(call.stop == Some(Stop::Length)),
        );
        add(
            &self.truncated,
            &["tool_call"],
            f64::from(call.stop == Some(Stop::LengthInToolCall)),
        );
        if let Some(found) = &call.cache_break {
            add(&self.breaks, &[&found.cause], 1.0);
            add(
                &self.break_usd,
                &[&found.cause, billing],
                sums.break_usd.dollars(),
            );
        }
        if let Some(cut) = call.cut {
            add(&self.cuts, &[&word(cut)], 1.0);
        }
        if let Some(milliseconds) = call.first_byte_ms {
            self.first_byte
                .with_label_values(&[api])
                .observe(milliseconds / 1e3);
        }
        if !call.purpose.is_own() {
            self.added
                .with_label_values(&[api])
                .observe(call.added_ms / 1e3);
        }
    }

    pub fn count_harm(&self, harm: &Harm) {
        for (source, side) in [("removed", harm.removed), ("in_view", harm.in_view)] {
            self.outputs
                .with_label_values(&[source])
                .inc_by(side.outputs.into());
            for (kind, count) in [
                ("read", side.read_backs + side.reads),
                ("call", side.calls),
                ("failed_edit", side.failed_edits),
            ] {
                self.redone
                    .with_label_values(&[source, kind])
                    .inc_by(count.into());
            }
        }
        self.redone
            .with_label_values(&["removed", "reasoning"])
            .inc_by(harm.dropped_reasoning.into());
    }

    pub fn count_summary(&self, verdict: Verdict) {
        self.summaries.with_label_values(&[word(verdict)]).inc();
    }
}

pub fn billing(subscription: bool) -> &'static str {
    if subscription { "subscription" } else { "api" }
}

pub fn registered<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: Result<C>,
) -> Result<C> {
    let collector = collector?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
