//! The provider in a replay: it counts a prompt, serves it from its cache and bills it, as the log shows that it did.

use longhaul_config::QuotaWeights;
use longhaul_providers::catalogue::{CacheStyle, Model};
use longhaul_providers::{Fate, Item, Kind, Place, Prompt, Seconds, Unreadable, Usage};
use longhaul_strategies::cache::CacheMark;
use longhaul_strategies::quota::QuotaAmount;
use longhaul_strategies::{History, Layout};

use super::Setup;
use super::cache::Cache;
use super::calibration::{CacheOutcome, Calibration, LoggedCall, Size};

/// What calls came to: in dollars, which on a subscription are API-equivalent, and in quota.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bill {
    pub usd: f64,
    pub quota: QuotaAmount,
}

/// A request as the provider gets it.
pub struct Sent<'a> {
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
    /// All the log's usage.
    logged: Usage,
    /// The step that is being played, and whether its first request is still to come.
    step: Option<&'a LoggedCall>,
    is_step_new: bool,
    /// The time of the last request, and how many of its pieces the next can read.
    last: (Seconds, usize),
    /// The hash of the last prompt that came through the engine.
    last_chain: u64,
    /// What later requests have added to that: how many entries, and whether they were cached for long.
    extension: Option<(usize, bool)>,
    last_entries: usize,
    pub bill: Bill,
}

impl<'a> Provider<'a> {
    pub fn new(
        setup: &'a Setup,
        calibration: &'a Calibration,
        weights: QuotaWeights,
    ) -> Provider<'a> {
        Provider {
            setup,
            calibration,
            weights,
            sizes: calibration.sizes.clone(),
            cache: Cache::new(setup.model.cache),
            logged: calibration
                .calls
                .values()
                .fold(Usage::default(), |sum, call| sum + call.usage),
            step: None,
            is_step_new: false,
            last: (0.0, 0),
            last_chain: 0,
            extension: None,
            last_entries: 0,
            bill: Bill::default(),
        }
    }

    /// The requests that follow are for the reply at this event. Returns what the log says of it.
    pub fn start_step(&mut self, event: usize) -> Option<&'a LoggedCall> {
        (self.step, self.is_step_new) = (self.calibration.calls.get(&event), true);
        self.step.inspect(|call| self.resize(&call.resizing))
    }

    /// The harness has replaced its history, which gives the events that it kept these sizes.
    pub fn note_compaction(&mut self, resizing: &[(usize, Size)]) {
        self.resize(resizing);
        self.last.1 = 0;
        self.extension = None;
    }

    fn resize(&mut self, resizing: &[(usize, Size)]) {
        resizing
            .iter()
            .for_each(|&(event, size)| self.sizes[event] = size);
    }

    /// The prompt side of the usage of a request of the agent's.
    pub fn serve(&mut self, sent: &Sent) -> Usage {
        self.catch_up(sent);
        let logged = self.step.filter(|_| std::mem::take(&mut self.is_step_new));
        let (tokens, (last_at, last_pieces)) = (self.count(sent), self.last);
        let is_held = logged.is_some_and(|call| call.cache != CacheOutcome::Expired);
        let usage = self.cache.serve(
            sent.layout,
            &tokens,
            sent.marks,
            sent.now,
            if is_held { last_at } else { sent.now },
        );
        self.last = (sent.now, sent.layout.pieces.len());
        self.last_chain = sent.layout.pieces.last().map_or(0, |piece| piece.chain);
        self.last_entries = sent.history.prompt.entries.len();
        let is_whole_hit = tokens
            .get(last_pieces)
            .is_some_and(|earlier| usage.read() >= *earlier);
        logged.map_or(usage, |logged| self.as_logged(usage, logged, is_whole_hit))
    }

    /// The same for a request that adds `news` to the one before, of `tokens_before`, while that is in the cache.
    pub fn serve_extension<'n>(
        &mut self,
        news: impl Iterator<Item = (&'n str, Option<usize>)>,
        tokens_before: u64,
        is_long: bool,
        now: Seconds,
    ) -> Result<Usage, Unreadable> {
        let (mut added, (mut entries, _)) = (0.0, self.extension.unwrap_or_default());
        for (json, origin) in news {
            let message = Prompt::of_message(self.setup.api, json.as_bytes())?;
            let weight: usize = message.items().map(|item| item.part.weight).sum();
            let size = origin.and_then(|origin| self.sizes.get(origin));
            added += size.map_or(weight as f64 / self.setup.model.bytes_per_token, |size| {
                size.tokens()
            });
            entries += message.entries.len();
        }
        self.extension = Some((entries, is_long));
        self.last.0 = now;
        let mut usage = Usage {
            cache_read: Some(tokens_before),
            ..Usage::default()
        };
        *match self.setup.model.cache.style {
            CacheStyle::Prefix => &mut usage.input,
            _ if is_long => &mut usage.cache_write_long,
            _ => &mut usage.cache_write,
        } = added.round() as u64;
        Ok(self
            .step
            .map_or(usage, |logged| self.as_logged(usage, logged, true)))
    }

    /// Puts the extensions in the cache, unless this prompt has changed what they extended.
    fn catch_up(
        &mut self,
        Sent {
            history, layout, ..
        }: &Sent,
    ) {
        let Some((entries, is_long)) = self.extension.take() else {
            return;
        };
        let (at, pieces) = self.last;
        if layout.pieces[..pieces.min(layout.pieces.len())]
            .last()
            .is_some_and(|piece| piece.chain == self.last_chain)
        {
            let end = layout.pieces.partition_point(|piece| {
                history.items[piece.item].entry < self.last_entries + entries
            });
            self.cache.hold(&layout.pieces[..end], is_long, at);
            self.last.1 = end;
        }
    }

    /// Corrects what the cache's rules give by what the log shows of this step.
    fn as_logged(
        &self,
        usage: Usage,
        LoggedCall {
            usage: real, cache, ..
        }: &LoggedCall,
        is_whole_hit: bool,
    ) -> Usage {
        let (prompt, read, real_read) = (
            usage.prompt() as f64,
            usage.read() as f64,
            real.read() as f64,
        );
        // Other conversations keep the system prompt warm.
        let shared = real_read.min(self.calibration.system_tokens.unwrap_or(0.0));
        let read = match *cache {
            CacheOutcome::Apart => return usage,
            CacheOutcome::Expired => {
                read.max(shared + (real_read - shared) * (prompt / real.prompt() as f64).min(1.0))
            }
            CacheOutcome::Held { short_by } if short_by > 0.0 || is_whole_hit => {
                (read - short_by).max(shared)
            }
            CacheOutcome::Held { .. } => read.max(shared),
        };
        self.divide(usage, read.min(prompt).round() as u64, real)
    }

    /// The same for a call of longhaul's own, of which no log tells.
    pub fn serve_own(&mut self, sent: &Sent) -> Usage {
        self.last.0 = sent.now;
        self.cache.serve(
            sent.layout,
            &self.count(sent),
            sent.marks,
            sent.now,
            sent.now,
        )
    }

    /// What is not read is fresh or written, and for as long, as on the `real` call.
    fn divide(&self, usage: Usage, read: u64, real: &Usage) -> Usage {
        let written = |usage: &Usage| usage.cache_write + usage.cache_write_long;
        let rest = usage.prompt() - read;
        let input = if written(&self.logged) == 0 {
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
            &self.logged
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
    fn count(
        &self,
        Sent {
            history,
            layout,
            origins,
            ..
        }: &Sent,
    ) -> Vec<u64> {
        let first_message = history
            .items
            .get(history.head)
            .map_or(usize::MAX, |item| item.entry);
        let origin = |item: &Item| *origins.get(item.entry.checked_sub(first_message)?)?;
        // By origin: the weight of its text, and of its reasoning.
        let mut weights = vec![[0.0; 2]; self.sizes.len()];
        for item in &history.items {
            if let Some(weights) = origin(item).and_then(|origin| weights.get_mut(origin)) {
                weights[usize::from(item.part.kind == Kind::Thinking)] += item.part.weight as f64;
            }
        }
        let head: f64 = history.items[..history.head]
            .iter()
            .map(|item| item.part.weight as f64)
            .sum();
        let calibrated = |place: Place| {
            let Place::Item(index) = place else {
                return None;
            };
            if layout.fates[index] != Fate::Keep {
                return None;
            }
            let item = &history.items[index];
            let weight = item.part.weight as f64;
            if index < history.head {
                return Some(self.calibration.system_tokens? * weight / head);
            }
            let size = self.sizes.get(origin(item)?)?;
            let [text, reasoning] = weights[origin(item)?];
            Some(match (text > 0.0 && reasoning > 0.0, &item.part.kind) {
                (true, Kind::Thinking) => size.reasoning * weight / reasoning,
                (true, _) => size.text * weight / text,
                (false, _) => (size.text + size.reasoning) * weight / (text + reasoning),
            })
        };
        let (mut tokens, mut sum, mut weight_before) = (vec![0], 0.0, 0);
        for piece in &layout.pieces {
            let weight =
                piece.weight_through - std::mem::replace(&mut weight_before, piece.weight_through);
            sum +=
                calibrated(piece.place).unwrap_or(weight as f64 / self.setup.model.bytes_per_token);
            tokens.push(sum.round() as u64);
        }
        tokens
    }

    /// Once for each step.
    pub fn pay_surcharge(&mut self) {
        self.bill.usd += self.step.map_or(0.0, |call| call.tariff.surcharge_usd);
    }

    /// Bills a call at the prices of the model that made this step.
    pub fn pay(&mut self, usage: &Usage) {
        let prices = self
            .step
            .and_then(|call| call.tariff.prices)
            .or(self.setup.model.prices);
        let tier = self
            .step
            .and_then(|call| call.tariff.service_tier.as_deref());
        self.bill.usd += prices.map_or(0.0, |prices| prices.usd(usage, tier));
        self.bill.quota += QuotaAmount::of(
            usage,
            &Model {
                prices,
                ..self.setup.model.clone()
            },
            &self.weights,
        )
        .unwrap_or_default();
    }
}
