//! What a log's usage tells that its text does not: real sizes, hidden reasoning, the cache's behaviour and the
//! harness's compactions. Every run of that log is played by these.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use longhaul_harnesses::logs::{LogEvent, LogTranscript};
use longhaul_providers::catalogue::{CacheStyle, Model, Prices};
use longhaul_providers::{Api, Seconds, Usage};
use longhaul_strategies::{USUAL_TAIL_TOKENS, cache};

use super::Setup;

/// A prompt that falls below this share of the one before has been compacted.
const COMPACTED_SHARE: f64 = 0.6;
/// A smaller fall is no compaction, whatever its share.
const LEAST_COMPACTED_TOKENS: f64 = 10_000.0;
/// A harness that compacts by itself does so near the largest prompt that it sends, and never below this size.
const AUTOMATIC_SHARE: f64 = 0.75;
const LEAST_AUTOMATIC_TOKENS: f64 = 100_000.0;
/// Only a step with this much output tells how many bytes make a token.
const TELLING_BYTES: f64 = 4000.0;
/// Output may be this much denser than usual. What a step adds beyond that is not in the log, and no prune removes it.
const MOST_DENSITY: f64 = 1.5;

/// An event's share of a prompt, in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub text: f64,
    pub reasoning: f64,
}

impl Size {
    pub fn tokens(self) -> f64 {
        self.text + self.reasoning
    }
}

/// New sizes for earlier events, where the harness or the provider has cleared some of them.
pub type Resizing = Vec<(usize, Size)>;

/// How a logged call was priced.
#[derive(Clone, Debug, Default)]
pub struct Tariff {
    /// Of the model that made it.
    pub prices: Option<Prices>,
    pub service_tier: Option<String>,
    /// What it cost besides its answer, such as for a fee or an advisor's pass. Every run pays that.
    pub surcharge_usd: f64,
}

#[derive(Clone, Debug)]
pub struct LoggedCall {
    pub usage: Usage,
    pub tariff: Tariff,
    pub cache: CacheOutcome,
    pub resizing: Resizing,
    pub compaction: Option<Compaction>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CacheOutcome {
    /// The entry was alive, whatever the pause, and served this many tokens fewer than it held. It may be negative.
    Held {
        short_by: f64,
    },
    Expired,
    /// Its prompt is not this conversation's, as on a call of several passes. It costs every run what it cost.
    Apart,
}

/// The harness compacted just before a call.
#[derive(Clone, Debug)]
pub struct Compaction {
    /// It would have done so at any size, since the user asked for it.
    pub by_user: bool,
    /// The size of the prompt before.
    pub tokens_before: f64,
    /// The first event that it kept.
    pub tail: usize,
    /// Its summary's place in [`Calibration::sizes`].
    pub summary: usize,
    pub resizing: Resizing,
}

/// The default knows nothing, and leaves a replay to its assumptions.
#[derive(Clone, Debug, Default)]
pub struct Calibration {
    /// The system prompt, the tools, and any history from before the log starts.
    pub system_tokens: Option<f64>,
    /// By event, followed by the harness's summaries.
    pub sizes: Vec<Size>,
    /// By the reply's event.
    pub calls: BTreeMap<usize, LoggedCall>,
    /// Where the log shows the harness compacting by itself: the largest prompt that it let pass.
    pub compacts_above: Option<u64>,
}

impl Calibration {
    /// Also corrects `setup` by the log, and gives the replies' reasoning the length that it really had.
    pub fn of(
        transcript: &mut LogTranscript,
        setup: &mut Setup,
        tariff: impl Fn(usize) -> Tariff,
    ) -> Calibration {
        let usage_of = |(index, (_, event)): (usize, &(Seconds, LogEvent))| match event {
            LogEvent::Assistant {
                usage: Some(usage), ..
            } if index > 0 => Some((index, *usage)),
            _ => None,
        };
        let logged: Vec<(usize, Usage)> = transcript
            .events
            .iter()
            .enumerate()
            .filter_map(usage_of)
            .collect();
        let apart: BTreeSet<usize> = logged
            .array_windows()
            .filter(|calls| stands_apart(calls))
            .map(|[_, call, _]| call.0)
            .collect();
        let in_line: Vec<(usize, Usage)> = logged
            .iter()
            .copied()
            .filter(|(index, _)| !apart.contains(index))
            .collect();
        let Some(largest) = in_line.iter().map(|(_, usage)| usage.prompt()).max() else {
            return Calibration::default();
        };

        let events = &transcript.events;
        setup.model.bytes_per_token =
            bytes_per_token(events, &in_line).unwrap_or(setup.model.bytes_per_token);
        setup.long_cache |= outlives_short_cache(events, &in_line, &setup.model);
        let mut fitter = Fitter::new(events, setup, largest as f64);
        let mut calls = BTreeMap::new();
        for (index, usage) in logged {
            let plain = LoggedCall {
                usage,
                tariff: tariff(index),
                cache: CacheOutcome::Apart,
                resizing: Vec::new(),
                compaction: None,
            };
            calls.insert(
                index,
                if apart.contains(&index) {
                    plain
                } else {
                    fitter.fit(index, plain)
                },
            );
        }
        let (system_tokens, sizes) = (Some(fitter.system), fitter.first_sizes);
        for ((_, event), size) in transcript.events.iter_mut().zip(&sizes) {
            if let (LogEvent::Assistant { thinking, .. }, Api::Anthropic | Api::Responses) =
                (event, setup.api)
            {
                let bytes = (size.reasoning * setup.model.bytes_per_token) as usize;
                thinking.extend(std::iter::repeat_n(
                    '.',
                    bytes.saturating_sub(thinking.len()),
                ));
            }
        }
        let is_automatic = calls
            .values()
            .any(|call| call.compaction.as_ref().is_some_and(|it| !it.by_user));
        Calibration {
            system_tokens,
            sizes,
            calls,
            compacts_above: is_automatic.then_some(largest),
        }
    }

    pub fn compactions(&self) -> usize {
        self.calls
            .values()
            .filter(|call| call.compaction.is_some())
            .count()
    }
}

/// The middle call's prompt is far from those of its neighbours, which follow on from each other.
fn stands_apart(calls: &[(usize, Usage); 3]) -> bool {
    let [before, this, after] = calls.map(|(_, usage)| usage.prompt() as f64);
    after >= before
        && (this < before * COMPACTED_SHARE
            || after < this * COMPACTED_SHARE && this > before * 1.5 && after < before * 1.5)
}

/// Without reasoning.
pub fn bytes(event: &LogEvent) -> f64 {
    match event {
        LogEvent::User(text) | LogEvent::Output { text, .. } => text.len() as f64,
        LogEvent::Assistant { text, calls, .. } => {
            let arguments = calls
                .iter()
                .map(|call| call.id.len() + call.name.len() + call.arguments.to_string().len());
            (text.len() + arguments.sum::<usize>()) as f64
        }
    }
}

/// The median over the steps that added much output to a short reply.
fn bytes_per_token(events: &[(Seconds, LogEvent)], calls: &[(usize, Usage)]) -> Option<f64> {
    let ratio = |&[(from, before), (to, after)]: &[(usize, Usage); 2]| {
        let (reply, added) = (
            bytes(&events[from].1),
            events[from + 1..to]
                .iter()
                .map(|(_, event)| bytes(event))
                .sum::<f64>(),
        );
        let tokens = after.prompt() as f64
            - before.prompt() as f64
            - (before.output as f64).max(reply / 3.0);
        Some(added / tokens)
            .filter(|ratio| added >= TELLING_BYTES.max(4.0 * reply) && (1.0..8.0).contains(ratio))
    };
    let mut ratios: Vec<f64> = calls.array_windows().filter_map(ratio).collect();
    ratios.sort_by(f64::total_cmp);
    (ratios.len() >= 3).then(|| ratios[ratios.len() / 2])
}

/// A call is sent when the event before its reply is there.
fn pause(events: &[(Seconds, LogEvent)], earlier: usize, later: usize) -> Seconds {
    events[later - 1].0 - events[earlier - 1].0
}

/// Whether most pauses that only the long cache lifetime bridges were bridged, in a log that may not say which it had.
fn outlives_short_cache(
    events: &[(Seconds, LogEvent)],
    calls: &[(usize, Usage)],
    model: &Model,
) -> bool {
    let telling = 2.0 * model.cache.lifetime..model.cache.long_lifetime;
    let vote = |&[(from, before), (to, after)]: &[(usize, Usage); 2]| match after.read() * 10
        >= before.prompt() * 9
    {
        _ if !telling.contains(&pause(events, from, to)) => 0,
        true => 1,
        false => -1,
    };
    model.cache.style == CacheStyle::Markers && calls.array_windows().map(vote).sum::<i32>() > 0
}

/// Walks the calls, and sizes the events so that each prompt adds up to what was logged.
struct Fitter<'a> {
    events: &'a [(Seconds, LogEvent)],
    lifetime: Seconds,
    largest: f64,
    system: f64,
    /// As each event entered the prompt, and as it stands now.
    first_sizes: Vec<Size>,
    sizes: Vec<Size>,
    /// The first event in the harness's history, and the summary before it.
    start: usize,
    summary: Option<usize>,
    last: Option<(usize, Usage)>,
}

impl<'a> Fitter<'a> {
    fn new(events: &'a [(Seconds, LogEvent)], setup: &Setup, largest: f64) -> Fitter<'a> {
        let guess = |(_, event): &(Seconds, LogEvent)| Size {
            text: bytes(event) / setup.model.bytes_per_token,
            reasoning: 0.0,
        };
        let (sizes, rules) = (
            events.iter().map(guess).collect::<Vec<_>>(),
            setup.model.cache,
        );
        let lifetime = cache::lifetime(rules, setup.long_cache);
        Fitter {
            events,
            lifetime,
            largest,
            system: 0.0,
            first_sizes: sizes.clone(),
            sizes,
            start: 0,
            summary: None,
            last: None,
        }
    }

    fn fit(&mut self, index: usize, mut call: LoggedCall) -> LoggedCall {
        let (prompt, read) = (call.usage.prompt() as f64, call.usage.read() as f64);
        let Some((from, earlier)) = self.last.replace((index, call.usage)) else {
            let said = self.tokens(0..index).min(prompt);
            self.spread(0..index, said, 0.0);
            self.system = prompt - said;
            return LoggedCall {
                cache: CacheOutcome::Held { short_by: -read },
                ..call
            };
        };
        let (before, guess) = (earlier.prompt() as f64, self.tokens(from..index));
        let held = if prompt < before * COMPACTED_SHARE && before - prompt > LEAST_COMPACTED_TOKENS
        {
            call.compaction = Some(self.compact(from..index, before, prompt));
            self.system.min(prompt)
        } else {
            // Far less growth than text means that the harness cut the new output short, or else cleared something older.
            let growth = prompt - before;
            let is_plain = growth >= guess / 2.0 || growth >= 0.0 && read >= before * 0.95;
            let added = if is_plain {
                growth
            } else {
                guess.min(prompt - read).max(growth)
            };
            self.spread(from..index, added, earlier.output as f64);
            call.resizing = self.shrink(self.start..from, added - growth);
            prompt - added
        };
        let has_expired = pause(self.events, from, index) > self.lifetime
            && held - read > (held - self.system) / 2.0;
        LoggedCall {
            cache: if has_expired {
                CacheOutcome::Expired
            } else {
                CacheOutcome::Held {
                    short_by: held - read,
                }
            },
            ..call
        }
    }

    fn tokens(&self, events: Range<usize>) -> f64 {
        self.sizes[events].iter().map(|size| size.tokens()).sum()
    }

    /// Shares `added` tokens out over new events, of which the first is a reply that was billed `output`.
    fn spread(&mut self, events: Range<usize>, added: f64, output: f64) {
        let (guess, first) = (self.tokens(events.clone()), events.start);
        let reasoning = (added - guess)
            .min(output - self.sizes[first].text)
            .max(0.0);
        let scale = ((added - reasoning) / guess.max(1.0)).min(MOST_DENSITY);
        self.sizes[events.clone()]
            .iter_mut()
            .for_each(|size| size.text *= scale);
        self.sizes[first] = Size {
            text: self.sizes[first].text + added - reasoning - guess * scale,
            reasoning,
        };
        self.first_sizes[events.clone()].copy_from_slice(&self.sizes[events]);
    }

    /// Takes tokens from the reasoning first, then from the oldest outputs, then from anything.
    fn shrink(&mut self, events: Range<usize>, mut tokens: f64) -> Resizing {
        let outputs = events
            .clone()
            .filter(|event| matches!(self.events[*event].1, LogEvent::Output { .. }));
        let texts = outputs
            .chain(events.clone())
            .chain(self.summary)
            .map(|event| (event, false));
        let mut resizing = Resizing::new();
        for (event, is_reasoning) in events.map(|event| (event, true)).chain(texts) {
            if tokens <= 0.0 {
                break;
            }
            let size = &mut self.sizes[event];
            let part = if is_reasoning {
                &mut size.reasoning
            } else {
                &mut size.text
            };
            let taken = part.min(tokens);
            (*part, tokens) = (*part - taken, tokens - taken);
            resizing.extend((taken > 0.0).then_some((event, *size)));
        }
        resizing
    }

    /// Keeps the newest step, and as many before it as fit in half of what is left. The summary is the rest.
    fn compact(&mut self, newest: Range<usize>, before: f64, after: f64) -> Compaction {
        let room = (after - self.system).max(0.0);
        let replies = (self.start..newest.start)
            .rev()
            .filter(|event| matches!(self.events[*event].1, LogEvent::Assistant { .. }));
        let fits =
            |event: &usize| self.tokens(*event..newest.end) <= USUAL_TAIL_TOKENS.min(room / 2.0);
        let tail = replies.take_while(fits).last().unwrap_or(newest.start);
        let resizing = self.shrink(tail..newest.end, self.tokens(tail..newest.end) - room);
        let summary = Size {
            text: (room - self.tokens(tail..newest.end)).max(0.0),
            reasoning: 0.0,
        };
        (self.start, self.summary) = (tail, Some(self.sizes.len()));
        self.sizes.push(summary);
        self.first_sizes.push(summary);
        let by_user = before < LEAST_AUTOMATIC_TOKENS.max(self.largest * AUTOMATIC_SHARE);
        Compaction {
            by_user,
            tokens_before: before,
            tail,
            summary: self.sizes.len() - 1,
            resizing,
        }
    }
}
