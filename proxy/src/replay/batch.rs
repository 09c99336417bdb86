//! Plays many logs on all cores. Each is read twice, so that memory holds only those that are being played.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Context, ensure};
use indicatif::ProgressBar;
use longhaul_config::{Config, Policy};
use longhaul_providers::{Api, Seconds, Usage, hash};
use parking_lot::Mutex;

use super::import::{Skipped, Source, Sources};
use super::report::{PRESETS, Played, Recorded, Report};
use super::{Event, Recording, Setup, Transcript};
use crate::host::clock::Clock;
use crate::upstream::models::{Models, usd};

const NO_LOG: &str = "it is not a log of pi, Claude Code, Codex or opencode, nor in the neutral format (JSON in UTF-8)";

pub struct Batch {
    pub config: Arc<Config>,
    /// In place of each log's own.
    pub model: Option<String>,
    pub long_cache: bool,
}

/// What the first reading keeps of a log.
struct Outline<'a> {
    source: &'a Source,
    /// Each reply's place among the events, and a fingerprint by which its copy in a fork is known.
    replies: Vec<(usize, u64)>,
    times: (Seconds, Seconds),
    inherited: usize,
    /// Only for a source that cannot be read again.
    kept: Option<Transcript>,
}

impl Outline<'_> {
    fn of(source: &Source) -> anyhow::Result<Option<Outline<'_>>> {
        let transcript = source.read()?;
        let Some(transcript) = transcript.filter(|transcript| transcript.steps().next().is_some()) else {
            ensure!(!source.is_named, "{NO_LOG}, or it holds no reply from a model");
            return Ok(None);
        };
        let fingerprint = |(place, (at, event)): (usize, &(Seconds, Event))| {
            let Event::Assistant { text, calls, .. } = event else { return None };
            Some((place, hash(format!("{at} {text} {calls:?}"))))
        };
        let replies = transcript.events.iter().enumerate().filter_map(fingerprint).collect();
        let time = |event: Option<&(Seconds, Event)>| event.map_or(0.0, |(at, _)| *at);
        let times = (time(transcript.events.first()), time(transcript.events.last()));
        let kept = (!source.can_be_read_again()).then_some(transcript);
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
                return Report::new(Vec::new(), vec![Skipped { name: "every log".into(), why: format!("{error:#}") }]);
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
        Report::new(played, skipped)
    }

    fn play_one(&self, outline: &Outline, models: &Models, progress: &ProgressBar) -> anyhow::Result<Played> {
        let transcript = match &outline.kept {
            Some(transcript) => transcript.clone(),
            None => outline.source.read()?.context(NO_LOG)?,
        };
        let recording = Recording::new(Transcript { inherited: outline.inherited, ..transcript });
        let transcript = &recording.transcript;
        let usages: Vec<Usage> = transcript.steps().flatten().collect();
        let setup = self.setup(transcript, &usages, models)?;
        let policy = self.config.policy("", &setup.name);

        let direct = recording.play(&setup, None)?;
        let mut proxied = [direct; PRESETS.len()];
        for (outcome, preset) in proxied.iter_mut().zip(PRESETS) {
            *outcome = recording.play(&setup, Some(&Policy { preset, ..policy.clone() }))?;
        }
        let mut warming = policy.clone();
        warming.cache.keep_warm = true;
        let kept_warm = (!policy.cache.keep_warm).then(|| recording.play(&setup, Some(&warming))).transpose()?;
        progress.inc(outline.steps());

        let steps = transcript.steps().count();
        // Another model counts tokens differently, and a log that lacks many calls' usage is no yardstick.
        let recorded = (setup.name == transcript.model && usages.len() * 10 >= steps * 9).then(|| Recorded {
            usd: usd(&setup.model, &usages, None),
            prompt_tokens: usages.iter().map(Usage::prompt).sum(),
        });
        Ok(Played {
            name: transcript.name.clone(),
            harness: transcript.harness.name(),
            steps: steps as u64,
            damaged_lines: transcript.damaged_lines as u64,
            is_priced: setup.model.prices.is_some(),
            long_cache: setup.long_cache,
            model: setup.name,
            recorded,
            direct,
            proxied,
            kept_warm: kept_warm.map(|outcome| (policy.preset, outcome)),
        })
    }

    fn setup(&self, transcript: &Transcript, usages: &[Usage], models: &Models) -> anyhow::Result<Setup> {
        let name = self.model.clone().unwrap_or_else(|| transcript.model.clone());
        ensure!(!name.is_empty(), "it names no model; give one with --model");
        let known_as = self.config.model(&name).alias.unwrap_or_else(|| name.clone()).to_lowercase();
        let makers = [("claude", Api::Anthropic), ("gemini", Api::Gemini)];
        let api = makers.into_iter().find(|(maker, _)| known_as.contains(maker)).map_or(Api::Chat, |(_, api)| api);
        let total = usages.iter().fold(Usage::default(), |sum, usage| sum + *usage);
        let long_cache = self.long_cache || total.cache_write_long > total.cache_write;
        Ok(Setup { model: models.find(&name, api, Clock::System.now()), name, api, long_cache })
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
