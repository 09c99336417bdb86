//! Plays many logs on all cores. Each is read twice, so that memory holds only those that are being played.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Add;
use std::sync::Arc;

use indicatif::ProgressBar;
use longhaul_config::{Config, KEYS, Policy, Scope, Source};
use longhaul_engine::Models;
use longhaul_harnesses::logs::{Log, LogSources, LogTranscript, PaidCall, Skipped, maker};
use longhaul_providers::{Seconds, Usage};

use super::calibration::{Calibration, CallPricing};
use super::check::LogCheck;
use super::log_index::{LogIndex, assign_shared_calls};
use super::outcome::RunResult;
use super::parallel::in_parallel;
use super::played::{LogDescription, PRESETS, PlayedLog};
use super::pricing::LogPricer;
use super::recording::Recording;
use super::report::Report;
use super::setup::{RunOptions, Setup};

/// The upstreams on which logs are played.
const MAKERS: [&str; 3] = ["anthropic", "openai", "gemini"];

pub struct Batch {
    pub config: Arc<Config>,
    /// The model to play on, in place of each log's own.
    pub model: Option<String>,
    pub long_cache: bool,
    /// Plan and report in quota.
    pub subscription: bool,
    /// Every log is priced as of this time.
    pub now: Seconds,
}

impl Batch {
    pub fn play(&self, sources: LogSources, progress: &ProgressBar) -> Report {
        let LogSources { found, mut skipped } = sources;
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

        progress.set_message("Reading logs");
        progress.set_length(found.len() as u64);
        let results = in_parallel(&found, |source| {
            let index = LogIndex::of(source);
            progress.inc(1);
            index
        });
        let mut indexes = Vec::new();
        for (source, result) in found.iter().zip(results) {
            match result {
                Ok(index) => indexes.extend(index),
                Err(error) => skipped.push(Skipped {
                    name: source.name(),
                    why: format!("{error:#}"),
                }),
            }
        }
        assign_shared_calls(&mut indexes);
        // The longest go first, so that none is left to run alone at the end.
        indexes.sort_by_key(|index| Reverse(index.steps()));

        progress.reset();
        progress.set_message("Playing steps");
        progress.set_length(indexes.iter().map(LogIndex::steps).sum());
        let results = in_parallel(&indexes, |index| self.play_log(index, &models, progress));
        let mut played = Vec::new();
        for (index, result) in indexes.iter().zip(results) {
            match result {
                Ok(log) => played.push(log),
                Err(error) => skipped.push(Skipped {
                    name: index.source.name(),
                    why: format!("{error:#}"),
                }),
            }
        }
        progress.finish_and_clear();
        Report::new(played, skipped, self.subscription, self.settings())
    }

    fn play_log(
        &self,
        index: &LogIndex,
        models: &Models,
        progress: &ProgressBar,
    ) -> anyhow::Result<PlayedLog> {
        let (log, transcript) = index.read()?;
        let mut setup = self.setup(&log, &transcript, models);
        let pricer = LogPricer {
            log: &log,
            models,
            api: setup.api,
            default_model: setup.name.clone(),
            now: self.now,
        };
        let mut recording = Recording::new(transcript);
        let logged_model = &recording.transcript.model;
        // Another model counts tokens and keeps its cache differently.
        if self.model.is_none() || setup.name == *logged_model || logged_model.is_empty() {
            calibrate(&mut recording, &mut setup, &pricer);
        }

        let policy = self.config.policy(maker(setup.api), &setup.name);
        let allows_own_calls = !self.subscription || policy.compact.on_subscription;
        let options = RunOptions {
            subscription: self.subscription,
            weights: self.config.quota,
            may_skip: true,
        };
        let policies = policies_to_compare(&policy, allows_own_calls);
        let runs = in_parallel(&policies, |policy| {
            recording.run(&setup, policy.as_ref(), options)
        });
        let mut runs = runs.into_iter().collect::<Result<Vec<RunResult>, _>>()?;
        let direct = runs.pop().unwrap_or_default();
        let variant = runs.get(PRESETS.len()).copied();
        progress.inc(index.steps());

        let left_out = pricer.left_out(&index.copied);
        let transcript = &recording.transcript;
        let check = LogCheck {
            log: &log,
            transcript,
            setup: &setup,
            calibration: &recording.calibration,
        };
        let own_events = transcript.events.iter().skip(transcript.inherited);
        let about = LogDescription {
            name: transcript.name.clone(),
            title: log.heading.as_deref().map(Log::title_of),
            project: log.project.clone(),
            started_at: own_events.map(|(at, _)| *at).find(|at| *at > 0.0),
            harness: transcript.harness.name(),
            model: setup.name.clone(),
            long_cache: setup.long_cache,
            preset: policy.preset,
            calibrated: !recording.calibration.calls.is_empty(),
            mismatch: check.mismatch(&direct.outcome),
            doubts: check.doubts(left_out),
        };
        Ok(PlayedLog {
            about,
            steps: index.steps(),
            damaged_lines: transcript.damaged_lines as u64,
            is_priced: setup.model.prices.is_some(),
            keeps_warm: allows_own_calls && policy.cache.keep_warm,
            left_out,
            recorded: check.recorded(),
            direct,
            proxied: std::array::from_fn(|preset| runs[preset]),
            kept_warm: if allows_own_calls { variant } else { None },
            summarised: if allows_own_calls { None } else { variant },
        })
    }

    fn setup(&self, log: &Log, transcript: &LogTranscript, models: &Models) -> Setup {
        let name = match &self.model {
            Some(name) => name.as_str(),
            None if transcript.model.is_empty() => log.unnamed_model(),
            None => transcript.model.as_str(),
        };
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

    /// The user's own settings that affect a replay, in words.
    fn settings(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for setting in self.config.settings() {
            let name = setting.name();
            if setting.source != Source::Default && self.is_affected_by(&name) {
                lines.push(format!("{name} = {} ({})", setting.shown(), setting.source));
            }
        }
        lines
    }

    fn is_affected_by(&self, setting: &str) -> bool {
        if setting.starts_with("models.") || self.subscription && setting.starts_with("quota.") {
            return true;
        }
        let is_under = |maker: &&str| setting.starts_with(&format!("upstreams.{maker}."));
        if setting.starts_with("upstreams.") && !MAKERS.iter().any(is_under) {
            return false;
        }
        KEYS.iter()
            .any(|key| key.scope == Scope::Policy && setting.ends_with(key.name))
    }
}

/// Fits the recording and the setup to the usage in the log.
fn calibrate(recording: &mut Recording, setup: &mut Setup, pricer: &LogPricer) {
    let calls = pricer.log.calls.iter();
    let by_step: HashMap<usize, &PaidCall> =
        calls.filter_map(|call| Some((call.step?, call))).collect();
    let pricing = |step| match by_step.get(&step) {
        Some(call) => pricer.pricing(call),
        None => CallPricing::default(),
    };
    recording.calibration = Calibration::of(&mut recording.transcript, setup, pricing);
}

/// Each preset in order, then the user's policy with summaries or else keep-warm turned on if one is off, and last
/// `None` for the direct run.
fn policies_to_compare(policy: &Policy, allows_own_calls: bool) -> Vec<Option<Policy>> {
    let mut policies = Vec::new();
    for preset in PRESETS {
        policies.push(Some(Policy {
            preset,
            ..policy.clone()
        }));
    }
    let mut variant = policy.clone();
    if !allows_own_calls {
        variant.compact.on_subscription = true;
        policies.push(Some(variant));
    } else if !policy.cache.keep_warm {
        variant.cache.keep_warm = true;
        policies.push(Some(variant));
    }
    policies.push(None);
    policies
}
