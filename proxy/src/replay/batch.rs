//! Plays many logs on all cores. Each is read twice, so that memory holds only those that are being played.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Add;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Context, ensure};
use indicatif::ProgressBar;
use longhaul_config::{Config, Entry, KEYS, Policy, Scope, Source as Origin};
use longhaul_providers::catalogue::Model;
use longhaul_providers::{Api, Seconds, Usage, hash};
use longhaul_strategies::Harness;
use parking_lot::Mutex;

use super::calibration::Calibration;
use super::check::Check;
use super::import::{Log, Skipped, Source, Sources};
use super::play::Terms;
use super::report::{About, PRESETS, Played, Report, Run};
use super::{Event, Recording, Setup, Transcript};
use crate::host::clock::Clock;
use crate::upstream::models::Models;

const NO_LOG: &str = "it is not a log of Claude Code, Codex, Gemini CLI, opencode or pi, nor in the neutral format";
const MAKERS: [&str; 3] = ["anthropic", "openai", "gemini"];
/// Codex's default until its logs began to name the model.
const OLD_CODEX_MODEL: &str = "gpt-5";

pub struct Batch {
    pub config: Arc<Config>,
    /// In place of each log's own.
    pub model: Option<String>,
    pub long_cache: bool,
    /// Plan and report in quota.
    pub subscription: bool,
}

/// What the first reading keeps of a log.
struct Outline<'a> {
    source: &'a Source,
    /// Each reply's place among the events, and a fingerprint by which its copy in a fork is known.
    replies: Vec<(usize, u64)>,
    times: (Seconds, Seconds),
    inherited: usize,
    /// Only for a source that cannot be read again.
    kept: Option<Log>,
}

impl Outline<'_> {
    fn of(source: &Source) -> anyhow::Result<Option<Outline<'_>>> {
        let Some(log) = source.read_log()? else {
            ensure!(!source.is_named, NO_LOG);
            return Ok(None);
        };
        let transcript = &log.transcript;
        if transcript.steps().next().is_none() {
            ensure!(log.flaws.is_empty(), "no reply from a model could be read: {}", log.flaws.join("; "));
            ensure!(!source.is_named, "it holds no reply from a model");
            return Ok(None);
        }
        let fingerprint = |(place, (at, event)): (usize, &(Seconds, Event))| {
            let Event::Assistant { text, calls, .. } = event else { return None };
            Some((place, hash(format!("{at} {text} {calls:?}"))))
        };
        let replies = transcript.events.iter().enumerate().filter_map(fingerprint).collect();
        let time = |event: Option<&(Seconds, Event)>| event.map_or(0.0, |(at, _)| *at);
        let times = (time(transcript.events.first()), time(transcript.events.last()));
        let kept = (!source.can_be_read_again()).then_some(log);
        Ok(Some(Outline { source, replies, times, inherited: 0, kept }))
    }

    fn steps(&self) -> u64 {
        self.replies.iter().filter(|(place, _)| *place > self.inherited).count() as u64
    }
}

impl Batch {
    pub fn play(&self, Sources { found, mut skipped }: Sources, progress: &ProgressBar) -> Report {
        let models = match Models::new(self.config.clone()) {
            Ok(models) => models,
            Err(error) => {
                let skipped = vec![Skipped { name: "every log".into(), why: format!("{error:#}") }];
                return Report::new(Vec::new(), skipped, self.subscription, Vec::new());
            }
        };
        let mut skip = |source: &Source, error: anyhow::Error| {
            skipped.push(Skipped { name: source.name(), why: format!("{error:#}") });
        };
        progress.set_message("Reading logs");
        progress.set_length(found.len() as u64);
        let mut outlines = Vec::new();
        let read = in_parallel(&found, |source| (source, Outline::of(source), progress.inc(1)));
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
        let outcomes = in_parallel(&outlines, |outline| (outline.source, self.play_one(outline, &models, progress)));
        let played = outcomes.into_iter().filter_map(|(source, played)| played.map_err(|e| skip(source, e)).ok());
        let played = played.collect();
        progress.finish_and_clear();
        Report::new(played, skipped, self.subscription, self.settings())
    }

    fn play_one(&self, outline: &Outline, models: &Models, progress: &ProgressBar) -> anyhow::Result<Played> {
        let mut log = match &outline.kept {
            Some(log) => log.clone(),
            None => outline.source.read_log()?.context(NO_LOG)?,
        };
        log.transcript.inherited = outline.inherited;
        let mut setup = self.setup(&log.transcript, models);
        let mut recording = Recording::new(log.transcript.clone());
        // Another model counts tokens and keeps its cache differently.
        if self.model.is_none() || setup.name == log.transcript.model || log.transcript.model.is_empty() {
            let prices = |reply| self.model(log.models.get(&reply).filter(|_| self.model.is_none())?, models).1.prices;
            recording.calibration = Calibration::of(&mut recording.transcript, &mut setup, prices);
        }
        let terms = Terms { subscription: self.subscription, weights: self.config.quota };
        let run = |policy: Option<&Policy>| {
            let (outcome, bill) = recording.run(&setup, policy, terms)?;
            anyhow::Ok(Run { outcome, quota: bill.quota })
        };
        let policy = self.policy(&setup);
        let direct = run(None)?;
        let mut proxied = [direct; PRESETS.len()];
        for (outcome, preset) in proxied.iter_mut().zip(PRESETS) {
            *outcome = run(Some(&Policy { preset, ..policy.clone() }))?;
        }
        let (mut warming, mut summarising) = (policy.clone(), policy.clone());
        (warming.cache.keep_warm, summarising.compact.on_subscription) = (true, true);
        let may_call = !self.subscription || policy.compact.on_subscription;
        let kept_warm = (may_call && !policy.cache.keep_warm).then(|| run(Some(&warming))).transpose()?;
        let summarised = (!may_call).then(|| run(Some(&summarising))).transpose()?;
        progress.inc(outline.steps());

        let check = Check { log: &log, setup: &setup, calibration: &recording.calibration };
        let started_at = log.transcript.events.iter().skip(outline.inherited).map(|(at, _)| *at).find(|at| *at > 0.0);
        Ok(Played {
            about: About {
                name: log.transcript.name.clone(),
                title: log.title.clone(),
                project: log.project.clone(),
                started_at,
                harness: log.transcript.harness.name(),
                model: setup.name.clone(),
                long_cache: setup.long_cache,
                preset: policy.preset,
                calibrated: !recording.calibration.calls.is_empty(),
                mismatch: check.mismatch(&direct.outcome),
                doubts: check.doubts(),
            },
            steps: outline.steps(),
            damaged_lines: log.transcript.damaged_lines as u64,
            is_priced: setup.model.prices.is_some(),
            keeps_warm: may_call && policy.cache.keep_warm,
            recorded: check.recorded(),
            direct,
            proxied,
            kept_warm,
            summarised,
        })
    }

    fn setup(&self, transcript: &Transcript, models: &Models) -> Setup {
        let named = self.model.as_deref().or(Some(&*transcript.model).filter(|name| !name.is_empty()));
        let name = named.unwrap_or(if transcript.harness == Harness::Codex { OLD_CODEX_MODEL } else { "unknown" });
        let total = transcript.steps().flatten().fold(Usage::default(), Usage::add);
        let (mut api, model) = self.model(name, models);
        if api == Api::Chat && transcript.harness == Harness::Codex {
            api = Api::Responses;
        }
        let long_cache = self.long_cache || total.cache_write_long > total.cache_write;
        Setup { name: name.to_owned(), api, model, long_cache }
    }

    fn model(&self, name: &str, models: &Models) -> (Api, Model) {
        let known_as = self.config.model(name).alias.as_deref().unwrap_or(name).to_lowercase();
        let makers =
            [("claude", Api::Anthropic), ("gemini", Api::Gemini), ("gpt-oss", Api::Chat), ("gpt-", Api::Responses)];
        let api = makers.into_iter().find(|(maker, _)| known_as.contains(maker)).map_or(Api::Chat, |(_, api)| api);
        (api, models.find(name, api, Clock::System.now()))
    }

    /// A log does not say where its calls went, so they are taken to have gone to the API's maker.
    fn policy(&self, setup: &Setup) -> Policy {
        let upstream = match setup.api {
            Api::Anthropic => "anthropic",
            Api::Gemini => "gemini",
            Api::Chat | Api::Responses => "openai",
        };
        self.config.policy(upstream, &setup.name)
    }

    /// The user's own settings that bear on a replay.
    fn settings(&self) -> Vec<String> {
        let bears = |entry: &&Entry| {
            let name = entry.name();
            let is_elsewhere = name.starts_with("upstreams.")
                && !MAKERS.iter().any(|maker| name.starts_with(&format!("upstreams.{maker}.")));
            let is_policy = KEYS.iter().any(|key| key.scope == Scope::Policy && name.ends_with(key.name));
            is_policy && !is_elsewhere || name.starts_with("models.") || self.subscription && name.starts_with("quota.")
        };
        let own = self.config.entries().into_iter().filter(|entry| entry.source != Origin::Default).filter(bears);
        own.map(|entry| format!("{} = {} ({})", entry.name(), entry.shown(), entry.source)).collect()
    }
}

/// Gives each call that several logs share to the oldest of them, and drops logs that have none of their own.
fn share_out_copies(outlines: &mut Vec<Outline>) {
    outlines.sort_by(|a, b| a.times.0.total_cmp(&b.times.0).then(a.times.1.total_cmp(&b.times.1)));
    let mut seen = HashSet::new();
    outlines.retain_mut(|outline| {
        let copied = outline.replies.iter().take_while(|(_, fingerprint)| seen.contains(fingerprint));
        outline.inherited = copied.last().map_or(0, |(place, _)| *place);
        seen.extend(outline.replies.iter().map(|(_, fingerprint)| *fingerprint));
        outline.steps() > 0
    });
}

/// Takes the items in order, and keeps that order in the results.
fn in_parallel<'a, T: Sync, R: Send>(items: &'a [T], work: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
    let (next, done) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let places = || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|at| *at < items.len());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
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
