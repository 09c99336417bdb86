//! The provider in a replay: it counts a prompt, serves it from its cache and bills it, as the log shows that it did.

use longhaul_config::QuotaWeights;
use longhaul_providers::catalogue::Model;
use longhaul_providers::{Fate, Item, Kind, Place, Prompt, Seconds, Unreadable, Usage};
use longhaul_strategies::cache::{self, CacheMark};
use longhaul_strategies::quota::QuotaAmount;
use longhaul_strategies::{History, Layout};

use super::Setup;
use super::cache::Cache;
use super::calibration::{CacheOutcome, Calibration, LoggedCall, Size};

/// A request as the provider gets it.
pub struct SentPrompt<'a> {
    pub history: &'a History<'a>,
    pub layout: &'a Layout<'a>,
    /// For each entry of the history, its place in the calibration's sizes.
    pub origins: &'a [Option<usize>],
    pub marks: &'a [CacheMark],
    pub now: Seconds,
}

pub struct Provider<'a> {
    setup: &'a Setup,
    calibration: &'a Calibration,
    weights: QuotaWeights,
    sizes: Vec<Size>,
    cache: Cache,
    /// The sum of all the usage in the log.
    logged_total: Usage,
    /// What the log says of the step that is being played.
    step: Option<&'a LoggedCall>,
    /// The step's first request is still to come.
    is_step_new: bool,
    last: LastPrompt,
    extension: Option<Extension>,
    /// On a subscription, these dollars are API-equivalent.
    pub paid_usd: f64,
    pub paid_quota: QuotaAmount,
}

/// The last prompt that came through the engine.
#[derive(Default)]
struct LastPrompt {
    /// When any request last used the cache.
    at: Seconds,
    /// How many pieces the next request can read.
    pieces: usize,
    /// The hash of the whole prompt.
    chain: u64,
    entries: usize,
}

/// What the requests that skipped the engine have added to the last prompt.
#[derive(Clone, Copy)]
struct Extension {
    entries: usize,
    /// They were cached with the long lifetime.
    is_long: bool,
}

impl<'a> Provider<'a> {
    pub fn new(
        setup: &'a Setup,
        calibration: &'a Calibration,
        weights: QuotaWeights,
    ) -> Provider<'a> {
        let logged_calls = calibration.calls.values();
        Provider {
            setup,
            calibration,
            weights,
            sizes: calibration.sizes.clone(),
            cache: Cache::new(setup.model.cache),
            logged_total: logged_calls.fold(Usage::default(), |sum, call| sum + call.usage),
            step: None,
            is_step_new: false,
            last: LastPrompt::default(),
            extension: None,
            paid_usd: 0.0,
            paid_quota: QuotaAmount::default(),
        }
    }

    /// The requests that follow are for the reply at this event. Returns what the log says of it.
    pub fn start_step(&mut self, event: usize) -> Option<&'a LoggedCall> {
        self.step = self.calibration.calls.get(&event);
        self.is_step_new = true;
        if let Some(call) = self.step {
            self.resize(&call.resizing);
        }
        self.step
    }

    /// The harness has replaced its history, which gives the events that it kept these sizes.
    pub fn note_compaction(&mut self, resizing: &[(usize, Size)]) {
        self.resize(resizing);
        self.last.pieces = 0;
        self.extension = None;
    }

    fn resize(&mut self, resizing: &[(usize, Size)]) {
        for &(event, size) in resizing {
            self.sizes[event] = size;
        }
    }

    /// Serves a request of the agent's, and returns the usage of its prompt.
    pub fn serve(&mut self, sent: &SentPrompt) -> Usage {
        self.cache_extension(sent);
        // The log describes only the first request of a step.
        let logged = if self.is_step_new { self.step } else { None };
        self.is_step_new = false;
        let counts = self.count(sent);
        let is_held = logged.is_some_and(|call| call.cache != CacheOutcome::Expired);
        let alive_at = if is_held { self.last.at } else { sent.now };
        let usage = self
            .cache
            .serve(sent.layout, &counts, sent.marks, sent.now, alive_at);
        let earlier_tokens = counts.get(self.last.pieces);
        let is_whole_hit = earlier_tokens.is_some_and(|earlier| usage.read() >= *earlier);
        self.last = LastPrompt {
            at: sent.now,
            pieces: sent.layout.pieces.len(),
            chain: sent.layout.pieces.last().map_or(0, |piece| piece.chain),
            entries: sent.history.prompt.entries.len(),
        };
        logged.map_or(usage, |logged| self.as_logged(usage, logged, is_whole_hit))
    }

    /// Serves a request that only adds messages to the one before, whose `tokens_before` are still in the cache.
    pub fn serve_extension<'m>(
        &mut self,
        new_messages: impl Iterator<Item = (&'m str, Option<usize>)>,
        tokens_before: u64,
        is_long: bool,
        now: Seconds,
    ) -> Result<Usage, Unreadable> {
        let model = &self.setup.model;
        let mut added = 0.0;
        let mut entries = self.extension.map_or(0, |extension| extension.entries);
        for (json, origin) in new_messages {
            let message = Prompt::of_message(self.setup.api, json.as_bytes())?;
            let weight: usize = message.items().map(|item| item.part.weight).sum();
            added += match origin.and_then(|origin| self.sizes.get(origin)) {
                Some(size) => size.tokens(),
                None => weight as f64 / model.bytes_per_token,
            };
            entries += message.entries.len();
        }
        self.extension = Some(Extension { entries, is_long });
        self.last.at = now;
        let mut usage = Usage {
            cache_read: Some(tokens_before),
            ..Usage::default()
        };
        cache::add_unread(&mut usage, model.cache, is_long, added.round() as u64);
        Ok(self
            .step
            .map_or(usage, |logged| self.as_logged(usage, logged, true)))
    }

    /// Serves one of longhaul's own calls, which no log describes.
    pub fn serve_own(&mut self, sent: &SentPrompt) -> Usage {
        self.last.at = sent.now;
        let counts = self.count(sent);
        self.cache
            .serve(sent.layout, &counts, sent.marks, sent.now, sent.now)
    }

    /// Puts the extension in the cache, unless this prompt has changed what it extended.
    fn cache_extension(&mut self, sent: &SentPrompt) {
        let Some(extension) = self.extension.take() else {
            return;
        };
        let pieces = &sent.layout.pieces;
        let extended = &pieces[..self.last.pieces.min(pieces.len())];
        if extended
            .last()
            .is_some_and(|piece| piece.chain == self.last.chain)
        {
            let entries = self.last.entries + extension.entries;
            let end =
                pieces.partition_point(|piece| sent.history.items[piece.item].entry < entries);
            self.cache
                .hold(&pieces[..end], extension.is_long, self.last.at);
            self.last.pieces = end;
        }
    }

    /// Corrects what the cache's rules give by what the log shows of this step.
    fn as_logged(&self, usage: Usage, logged: &LoggedCall, is_whole_hit: bool) -> Usage {
        let real = &logged.usage;
        let prompt = usage.prompt() as f64;
        let read = usage.read() as f64;
        let real_read = real.read() as f64;
        // Other conversations keep the system prompt warm.
        let shared = real_read.min(self.calibration.system_tokens.unwrap_or(0.0));
        let read = match logged.cache {
            CacheOutcome::Unrelated => return usage,
            CacheOutcome::Expired => {
                let scale = (prompt / real.prompt() as f64).min(1.0);
                read.max(shared + (real_read - shared) * scale)
            }
            CacheOutcome::Held { short_by } if short_by > 0.0 || is_whole_hit => {
                (read - short_by).max(shared)
            }
            CacheOutcome::Held { .. } => read.max(shared),
        };
        self.with_read(usage, read.min(prompt).round() as u64, real)
    }

    /// The same prompt with `read` tokens from the cache. The rest is divided between plain input, short writes and
    /// long writes as on the `real` call.
    fn with_read(&self, usage: Usage, read: u64, real: &Usage) -> Usage {
        let written = |usage: &Usage| usage.cache_write + usage.cache_write_long;
        let rest = usage.prompt() - read;
        let input = if written(&self.logged_total) == 0 {
            rest
        } else {
            rest.min(real.input)
        };
        let is_lengthened = usage.cache_write_long > 0 && !self.setup.long_cache;
        let example = if is_lengthened {
            &usage
        } else if written(real) > 0 {
            real
        } else {
            &self.logged_total
        };
        let long = ((rest - input) as f64 * example.cache_write_long as f64
            / written(example).max(1) as f64) as u64;
        Usage {
            input,
            cache_read: Some(read),
            cache_write: rest - input - long,
            cache_write_long: long,
            output: 0,
        }
    }

    /// The tokens in each prefix of the layout, from the empty one on.
    fn count(&self, sent: &SentPrompt) -> Vec<u64> {
        let calibrated = self.calibrated_tokens(sent);
        let mut counts = vec![0];
        let mut sum = 0.0;
        let mut weight_before = 0;
        for piece in &sent.layout.pieces {
            let weight = piece.weight_through - weight_before;
            weight_before = piece.weight_through;
            let known = match piece.place {
                Place::Item(index) if sent.layout.fates[index] == Fate::Keep => calibrated[index],
                _ => None,
            };
            sum += known.unwrap_or(weight as f64 / self.setup.model.bytes_per_token);
            counts.push(sum.round() as u64);
        }
        counts
    }

    /// The tokens of each item of the history, where the calibration has them. An event's size is shared among its
    /// items by weight.
    fn calibrated_tokens(&self, sent: &SentPrompt) -> Vec<Option<f64>> {
        let history = sent.history;
        let first_message = history
            .items
            .get(history.head)
            .map_or(usize::MAX, |item| item.entry);
        let origin_of = |item: &Item| *sent.origins.get(item.entry.checked_sub(first_message)?)?;
        // For each origin, the weight of its text and that of its reasoning.
        let mut weights = vec![[0.0; 2]; self.sizes.len()];
        for item in &history.items {
            if let Some(weights) = origin_of(item).and_then(|origin| weights.get_mut(origin)) {
                weights[usize::from(item.part.kind == Kind::Thinking)] += item.part.weight as f64;
            }
        }
        let head = &history.items[..history.head];
        let head_weight: f64 = head.iter().map(|item| item.part.weight as f64).sum();
        let tokens_of = |(index, item): (usize, &Item)| {
            let weight = item.part.weight as f64;
            if index < history.head {
                return Some(self.calibration.system_tokens? * weight / head_weight);
            }
            let origin = origin_of(item)?;
            let size = self.sizes.get(origin)?;
            let [text, reasoning] = weights[origin];
            let has_both = text > 0.0 && reasoning > 0.0;
            Some(if !has_both {
                size.tokens() * weight / (text + reasoning)
            } else if item.part.kind == Kind::Thinking {
                size.reasoning * weight / reasoning
            } else {
                size.text * weight / text
            })
        };
        history.items.iter().enumerate().map(tokens_of).collect()
    }

    /// Bills the call that gives the step's recorded answer, and the step's surcharge.
    pub fn pay_for_answer(&mut self, usage: &Usage) {
        match self.step {
            Some(call) if call.cache == CacheOutcome::Unrelated => self.pay(&call.usage),
            _ => self.pay(usage),
        }
        self.paid_usd += self.step.map_or(0.0, |call| call.pricing.surcharge_usd);
    }

    /// Bills a call at the prices of the model that made this step.
    pub fn pay(&mut self, usage: &Usage) {
        let pricing = self.step.map(|call| &call.pricing);
        let prices = pricing
            .and_then(|pricing| pricing.prices)
            .or(self.setup.model.prices);
        let tier = pricing.and_then(|pricing| pricing.service_tier.as_deref());
        self.paid_usd += prices.map_or(0.0, |prices| prices.usd(usage, tier));
        let model = Model {
            prices,
            ..self.setup.model.clone()
        };
        self.paid_quota += QuotaAmount::of(usage, &model, &self.weights).unwrap_or_default();
    }
}
