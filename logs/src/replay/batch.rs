//! Plays many logs on all cores. Each is read twice, so that memory holds only those that are being played.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ops::Add;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::Context;
use indicatif::ProgressBar;
use longhaul_config::{Config, KEYS, Policy, Scope, Setting, Source as Origin};
use longhaul_harnesses::logs::{
    Log, LogSource, LogSources, LogTranscript, PaidCall, Skipped, maker,
};
use longhaul_providers::{Seconds, Usage, Usd};
use parking_lot::Mutex;

use super::calibration::{Calibration, Tariff};
use super::check::{Check, LeftOut};
use super::play::Terms;
use super::report::{About, PRESETS, Played, Report, Run};
use super::{Recording, Setup};
use longhaul_engine::Models;

const MAKERS: [&str; 3] = ["anthropic", "openai", "gemini"];

pub struct Batch {
    pub config: Arc<Config>,
    /// In place of each log's own.
    pub model: Option<String>,
    pub long_cache: bool,
    /// Plan and report in quota.
    pub subscription: bool,
    /// Every log is priced as of this time.
    pub now: Seconds,
}

/// What the first reading keeps of a log.
struct Outline<'a> {
    source: &'a LogSource,
    /// The key of each paid call, and its reply's place in the transcript if it has one.
    calls: Vec<(u64, Option<usize>)>,
    times: (Seconds, Seconds),
    inherited: usize,
    /// The keys of the calls that an older log has too.
    copied: HashSet<u64>,
    /// Only for a source that cannot be read again.
    kept: Option<(Log, LogTranscript)>,
}

impl Outline<'_> {
    fn of(source: &LogSource) -> anyhow::Result<Option<Outline<'_>>> {
        let Some((log, transcript)) = source.read_whole()? else {
            return Ok(None);
        };
        let calls = log.calls.iter().map(|call| (call.key, call.step)).collect();
        let time = |event: Option<&(Seconds, _)>| event.map_or(0.0, |(at, _)| *at);
        let times = (
            time(transcript.events.first()),
            time(transcript.events.last()),
        );
        let kept = (!source.can_be_read_again()).then_some((log, transcript));
        Ok(Some(Outline {
            source,
            calls,
            times,
            inherited: 0,
            copied: HashSet::new(),
            kept,
        }))
    }

    fn steps(&self) -> u64 {
        self.calls
            .iter()
            .filter(|(_, step)| *step > Some(self.inherited))
            .count() as u64
    }
}

impl Batch {
    pub fn play(
        &self,
        LogSources { found, mut skipped }: LogSources,
        progress: &ProgressBar,
    ) -> Report {
        let models = match Models::new(self.config.clone()) {
            Ok(models) => models,
            Err(error) => {
                let skipped = vec![Skipped {
                    name: "every log".into(),
                    why: format!("{error:#}"),
                }];
                return Report::new(Vec::new(), skipped, self.subscription, Vec::new());
            }
        };
        let mut skip = |source: &LogSource, error: anyhow::Error| {
            skipped.push(Skipped {
                name: source.name(),
                why: format!("{error:#}"),
            });
        };
        progress.set_message("Reading logs");
        progress.set_length(found.len() as u64);
        let mut outlines = Vec::new();
        let read = in_parallel(&found, |source| {
            (source, Outline::of(source), progress.inc(1))
        });
        for (source, outline, ()) in read {
            outlines.extend(outline.unwrap_or_else(|error| {
                skip(source, error);
                None
            }));
        }
        share_out_copies(&mut outlines);
        // The longest go first, so that none is left to run alone at the end.
        outlines.sort_by_key(|outline| Reverse(outline.steps()));

        progress.reset();
        progress.set_message("Playing steps");
        progress.set_length(outlines.iter().map(Outline::steps).sum());
        let outcomes = in_parallel(&outlines, |outline| {
            (outline.source, self.play_one(outline, &models, progress))
        });
        let played = outcomes
            .into_iter()
            .filter_map(|(source, played)| played.map_err(|e| skip(source, e)).ok());
        let played = played.collect();
        progress.finish_and_clear();
        Report::new(played, skipped, self.subscription, self.settings())
    }

    fn play_one(
        &self,
        outline: &Outline,
        models: &Models,
        progress: &ProgressBar,
    ) -> anyhow::Result<Played> {
        let (log, mut transcript) = match &outline.kept {
            Some(kept) => kept.clone(),
            None => outline
                .source
                .read_whole()?
                .context("it is no longer a log")?,
        };
        transcript.inherited = outline.inherited;
        let mut setup = self.setup(&log, &transcript, models);
        let mut recording = Recording::new(transcript);
        let logged_model = &recording.transcript.model;
        // Another model counts tokens and keeps its cache differently.
        if self.model.is_none() || setup.name == *logged_model || logged_model.is_empty() {
            let steps: HashMap<usize, &PaidCall> = log
                .calls
                .iter()
                .filter_map(|call| Some((call.step?, call)))
                .collect();
            let played_on = setup.clone();
            let tariff = |step| {
                steps
                    .get(&step)
                    .map(|call| tariff(&log, call, &played_on, models, self.now))
                    .unwrap_or_default()
            };
            recording.calibration = Calibration::of(&mut recording.transcript, &mut setup, tariff);
        }
        let terms = Terms {
            subscription: self.subscription,
            weights: self.config.quota,
            may_stride: true,
        };
        let policy = self.config.policy(maker(setup.api), &setup.name);
        let may_call = !self.subscription || policy.compact.on_subscription;
        let mut variant = policy.clone();
        if may_call {
            variant.cache.keep_warm = true;
        } else {
            variant.compact.on_subscription = true;
        }
        let mut policies = Vec::from(PRESETS.map(|preset| {
            Some(Policy {
                preset,
                ..policy.clone()
            })
        }));
        if !may_call || !policy.cache.keep_warm {
            policies.push(Some(variant));
        }
        policies.push(None);
        let runs = in_parallel(&policies, |policy| {
            recording
                .run(&setup, policy.as_ref(), terms)
                .map(|(outcome, bill)| Run {
                    outcome,
                    quota: bill.quota,
                })
        });
        let mut runs = runs.into_iter().collect::<Result<Vec<Run>, _>>()?;
        let direct = runs.pop().unwrap_or_default();
        let variant = runs.get(PRESETS.len()).copied();
        let (kept_warm, summarised) = if may_call {
            (variant, None)
        } else {
            (None, variant)
        };
        progress.inc(outline.steps());

        let mut left_out = LeftOut::default();
        for call in log
            .calls
            .iter()
            .filter(|call| call.step.is_none() && !outline.copied.contains(&call.key))
        {
            left_out.calls += 1;
            left_out.usd += usd_of(&log, call, &setup, models, self.now).map_or(0.0, Usd::dollars);
        }
        let transcript = &recording.transcript;
        let check = Check {
            log: &log,
            transcript,
            setup: &setup,
            calibration: &recording.calibration,
        };
        let started_at = transcript
            .events
            .iter()
            .skip(outline.inherited)
            .map(|(at, _)| *at)
            .find(|at| *at > 0.0);
        Ok(Played {
            about: About {
                name: transcript.name.clone(),
                title: log.heading.as_deref().map(Log::title_of),
                project: log.project.clone(),
                started_at,
                harness: transcript.harness.name(),
                model: setup.name.clone(),
                long_cache: setup.long_cache,
                preset: policy.preset,
                calibrated: !recording.calibration.calls.is_empty(),
                mismatch: check.mismatch(&direct.outcome),
                doubts: check.doubts(left_out),
            },
            steps: outline.steps(),
            damaged_lines: transcript.damaged_lines as u64,
            is_priced: setup.model.prices.is_some(),
            keeps_warm: may_call && policy.cache.keep_warm,
            left_out,
            recorded: check.recorded(),
            direct,
            proxied: std::array::from_fn(|preset| runs[preset]),
            kept_warm,
            summarised,
        })
    }

    fn setup(&self, log: &Log, transcript: &LogTranscript, models: &Models) -> Setup {
        let named = self
            .model
            .as_deref()
            .or(Some(&*transcript.model).filter(|name| !name.is_empty()));
        let name = named.unwrap_or(log.unnamed_model());
        let total = transcript
            .steps()
            .flatten()
            .fold(Usage::default(), Usage::add);
        let api = log.api(self.config.model(name).alias.as_deref().unwrap_or(name));
        let model = models.find(name, api, self.now);
        let long_cache = self.long_cache || total.cache_write_long > total.cache_write;
        Setup {
            name: name.to_owned(),
            api,
            model,
            long_cache,
        }
    }

    /// The user's own settings that bear on a replay.
    fn settings(&self) -> Vec<String> {
        let bears = |entry: &&Setting| {
            let name = entry.name();
            let is_elsewhere = name.starts_with("upstreams.")
                && !MAKERS
                    .iter()
                    .any(|maker| name.starts_with(&format!("upstreams.{maker}.")));
            let is_policy = KEYS
                .iter()
                .any(|key| key.scope == Scope::Policy && name.ends_with(key.name));
            is_policy && !is_elsewhere
                || name.starts_with("models.")
                || self.subscription && name.starts_with("quota.")
        };
        let own = self
            .config
            .settings()
            .into_iter()
            .filter(|entry| entry.source != Origin::Default)
            .filter(bears);
        own.map(|entry| format!("{} = {} ({})", entry.name(), entry.shown(), entry.source))
            .collect()
    }
}

/// The model that made a call, or the one that it is played on if the log names none.
fn model_of<'a>(call: &'a PaidCall, setup: &'a Setup) -> &'a str {
    if call.model.is_empty() {
        &setup.name
    } else {
        &call.model
    }
}

/// As the ledger prices it.
fn usd_of(log: &Log, call: &PaidCall, setup: &Setup, models: &Models, now: Seconds) -> Option<Usd> {
    let mut row = log.row(call, setup.api);
    row.model = model_of(call, setup).to_owned();
    longhaul_engine::price(&mut row, |name| models.find(name, setup.api, now));
    row.usd
}

fn tariff(log: &Log, call: &PaidCall, setup: &Setup, models: &Models, now: Seconds) -> Tariff {
    let prices = models.find(model_of(call, setup), setup.api, now).prices;
    let service_tier = call.billed.service_tier.clone();
    let answer = prices
        .zip(call.billed.answer)
        .map(|(prices, usage)| prices.usd(&usage, service_tier.as_deref()));
    let whole = usd_of(log, call, setup, models, now);
    let surcharge = whole
        .zip(answer)
        .map(|(whole, answer)| whole - Usd::from(answer));
    Tariff {
        prices,
        service_tier,
        surcharge_usd: surcharge.map_or(0.0, Usd::dollars),
    }
}

/// Gives each call that several logs share to the oldest of them, and drops logs that have none of their own.
fn share_out_copies(outlines: &mut Vec<Outline>) {
    outlines.sort_by(|a, b| {
        a.times
            .0
            .total_cmp(&b.times.0)
            .then(a.times.1.total_cmp(&b.times.1))
    });
    let mut seen = HashSet::new();
    outlines.retain_mut(|outline| {
        outline.copied = outline
            .calls
            .iter()
            .map(|(key, _)| *key)
            .filter(|key| !seen.insert(*key))
            .collect();
        let steps = outline
            .calls
            .iter()
            .filter_map(|(key, step)| Some((key, (*step)?)));
        let inherited = steps
            .take_while(|(key, _)| outline.copied.contains(key))
            .last();
        outline.inherited = inherited.map_or(0, |(_, step)| step);
        outline.copied.len() < outline.calls.len()
    });
}

/// Takes the items in order, and keeps that order in the results.
fn in_parallel<'a, T: Sync, R: Send>(items: &'a [T], work: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
    let (next, done) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let places = || {
        std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|at| *at < items.len())
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism()
            .map_or(1, usize::from)
            .min(items.len())
        {
            scope.spawn(|| {
                for at in places() {
                    let result = work(&items[at]);
                    done.lock().push((at, result));
                }
            });
        }
    });
    let mut done = done.into_inner();
    done.sort_by_key(|(at, _)| *at);
    done.into_iter().map(|(_, result)| result).collect()
}
