//! Prometheus metrics. Every label takes its values from an enum, the tenants or the upstreams, never from a request.

use longhaul_engine::Part;
use longhaul_providers::Stop;
use longhaul_store::{Call, Spend, Sums, Verdict};
use longhaul_strategies::harm::Harm;
use prometheus::core::Collector;
use prometheus::{
    CounterVec, GaugeVec, HistogramOpts, HistogramVec, IntCounter, Opts, Registry, Result,
    TextEncoder, exponential_buckets,
};

use crate::traffic::app::App;
use longhaul_reports::dates::{local, midnight};
use longhaul_reports::quota::Subscriptions;
use longhaul_reports::{ReportInputs, word};

/// Counts from the start of this process.
pub struct Metrics {
    registry: Registry,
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
        let (api, purpose, sums) = (call.api.name(), &*word(call.purpose), Sums::of(call));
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

impl App {
    pub fn report_inputs(&self) -> ReportInputs<'_> {
        ReportInputs {
            config: &self.config,
            models: &self.models,
            now: self.clock.now(),
        }
    }
}

/// The counters, and what is read at each scrape. It blocks.
pub fn render(app: &App) -> Result<String> {
    let now = Registry::new();
    let faults = IntCounter::new(
        "longhaul_store_faults_total",
        "Failures of the store or the spill folder.",
    );
    registered(&now, faults)?.inc_by(app.health.faults());
    let gauge = |name: &str, help: &str, label: &str| {
        registered(
            &now,
            GaugeVec::new(Opts::new(format!("longhaul_{name}"), help), &[label]),
        )
    };
    let degraded = gauge(
        "degraded",
        "1 while a part fails. The health route says why.",
        "part",
    )?;
    for (part, name) in Part::ALL {
        degraded
            .with_label_values(&[name])
            .set(app.health.has(part).into());
    }
    let ledger = gauge(
        "ledger_usd",
        "The whole store's total, which outlasts restarts.",
        "billing",
    )?;
    let names = app
        .storage
        .store()
        .and_then(|store| store.tenant_names().ok())
        .unwrap_or_default();
    let totals: Option<Vec<_>> = names
        .iter()
        .map(|name| app.storage.tenant(name).ok()?.totals().ok())
        .collect();
    for totals in totals.unwrap_or_default() {
        ledger
            .with_label_values(&[billing(false)])
            .add(totals.total_usd);
        ledger
            .with_label_values(&[billing(true)])
            .add(totals.subscription.total_usd);
    }
    let spent = gauge(
        "tenant_spent_today_usd",
        "A tenant's spend since midnight, on all replicas.",
        "tenant",
    )?;
    let budget = gauge(
        "tenant_daily_budget_usd",
        "The daily budget of a tenant that has one.",
        "tenant",
    )?;
    let today = Spend::Since(midnight(local(app.clock.now()).date()));
    for tenant in names
        .iter()
        .filter_map(|name| app.storage.tenant(name).ok())
    {
        let limit = tenant
            .daily_budget()
            .ok()
            .and_then(|own| own.or(app.config.budget.daily_usd));
        for (gauge, usd) in [
            (&spent, tenant.spent(today).ok().map(f64::from)),
            (&budget, limit),
        ] {
            usd.into_iter()
                .for_each(|usd| gauge.with_label_values(&[tenant.name()]).set(usd));
        }
    }
    let meter = |name: &str, help: &str| {
        let labels = ["tenant", "upstream", "login", "window_minutes"];
        registered(
            &now,
            GaugeVec::new(Opts::new(format!("longhaul_quota_{name}"), help), &labels),
        )
    };
    let used = meter(
        "used_ratio",
        "A subscription's meter, as the provider last gave it.",
    )?;
    let resets = meter("reset_timestamp_seconds", "When that meter resets.")?;
    let limit = meter(
        "limit_timestamp_seconds",
        "When it will be full at the present pace, if before it resets.",
    )?;
    for tenant in names
        .iter()
        .filter_map(|name| app.storage.tenant(name).ok())
    {
        let accounts = Subscriptions::of(&tenant, app.report_inputs())
            .map(|found| found.accounts)
            .unwrap_or_default();
        for (account, meter) in accounts
            .iter()
            .flat_map(|account| account.current().map(move |meter| (account, meter)))
        {
            let login = account.login.as_deref().unwrap_or_default();
            let labels = [
                tenant.name(),
                &account.upstream,
                login,
                &format!("{:.0}", meter.window_seconds / 60.0),
            ];
            for (gauge, value) in [
                (&used, Some(meter.used)),
                (&resets, meter.resets_at),
                (&limit, meter.limit_at),
            ] {
                value
                    .into_iter()
                    .for_each(|value| gauge.with_label_values(&labels).set(value));
            }
        }
    }
    TextEncoder::new().encode_to_string(&[app.metrics.registry.gather(), now.gather()].concat())
}

fn billing(subscription: bool) -> &'static str {
    if subscription { "subscription" } else { "api" }
}

fn registered<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: Result<C>,
) -> Result<C> {
    let collector = collector?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
