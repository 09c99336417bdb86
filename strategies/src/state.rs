//! What one request leaves for the next. It is stored with its step, so every field must have a default.

use longhaul_providers::{Api, Item, Kind, Seconds, hash, mix};
use serde::{Deserialize, Serialize};

use crate::days::StepDates;
use crate::direct::DirectRun;
use crate::harm::{Harm, HarmMeter};
use crate::harness::is_mask;
use crate::history::OutputHashes;

use crate::{Cut, History, HistoryKeys, Layout, PlanContext};

/// The share of the direct bill so far that keep-warm may risk.
const STAKED_SHARE: f64 = 0.045;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The numbers of steps and outputs in the request's history. Hashes of its outputs follow: of
    /// all, and of the last.
    pub steps: usize,
    pub outputs: usize,
    #[serde(rename = "outputs_print")]
    pub(crate) outputs_fingerprint: u64,
    pub(crate) returned: OutputHashes,
    pub(crate) last_output: u64,
    /// The newest call that the provider answered.
    pub sent: Option<SentPrompt>,
    /// A cut that no answered call has carried yet.
    pub(crate) fresh_cut: Option<Cut>,
    pub(crate) cache: Vec<CacheEntry>,
    /// The hash of the route whose thinking the cuts so far have allowed for. `None` before the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cut_route: Option<u64>,
    /// We give the conversation's markers the long lifetime.
    pub(crate) long_cache: bool,
    /// We give the long lifetime to the start of the view, which the next cut will not change.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) long_prefix: bool,
    /// The harness has just compacted its own history.
    #[serde(skip)]
    has_shrunk: bool,
    /// The size of the steps that were in the view when it was last measured. No cut could take out
    /// more.
    #[serde(skip)]
    pub(crate) step_tokens: f64,
    pub(crate) pace: Pace,
    /// The dates of the steps since the last compaction.
    pub(crate) days: StepDates,
    pub(crate) direct: DirectRun,
    #[serde(skip_serializing_if = "HarmMeter::is_unused")]
    pub(crate) meter: HarmMeter,
    /// The bill so far, our own calls included, and that of the direct run.
    pub(crate) usd: f64,
    pub(crate) direct_usd: f64,
    /// The cost of the keep-warm calls that a pause from here would get, while they are off.
    pub(crate) unspent_keep_warm: f64,
    /// What keep-warm calls would have saved in the pauses so far, net.
    pub(crate) forgone_keep_warm: f64,
}

/// What is remembered of a call that the provider answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SentPrompt {
    /// Its ledger row.
    pub call: u64,
    pub at: Seconds,
    pub tokens: u64,
    /// How much of it the provider cached.
    pub(crate) cached_tokens: u64,
    pub(crate) reports_cache: bool,
    /// It had no marker, on an API that needs one.
    pub(crate) was_unmarked: bool,
    pub(crate) tokens_per_byte: f64,
    pub(crate) lifetime: Seconds,
    pub(crate) expires: Seconds,
    pub(crate) shape: PromptShape,
    pub(crate) pieces: usize,
    pub(crate) chain: u64,
    /// The harness's whole history: its weight, and our estimate of its tokens.
    pub(crate) history_weight: usize,
    pub(crate) history_tokens: u64,
}

impl SentPrompt {
    /// Whether a call of ours has extended its cache entry.
    pub(crate) fn was_renewed(&self) -> bool {
        self.expires > self.at + self.lifetime + 1.0
    }
}

/// Hashes of all that a cache depends on besides the history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PromptShape {
    pub route: u64,
    pub tools: u64,
    pub system: u64,
    pub settings: u64,
    /// What the API's maker keeps out of its cache, and another upstream may not.
    #[serde(default)]
    pub uncached: u64,
}

impl PromptShape {
    pub fn of(history: &History, route: &str) -> PromptShape {
        let mut shape = PromptShape {
            route: hash(route),
            settings: history.prompt.cache_settings_hash(),
            ..PromptShape::default()
        };
        for item in history.items[..history.head]
            .iter()
            .filter(|item| item.part.weight > 0)
        {
            let chain = if matches!(item.part.kind, Kind::Tool(_)) {
                &mut shape.tools
            } else {
                &mut shape.system
            };
            *chain = mix(*chain, item.part.hash);
        }
        shape.uncached = history.items[..history.head]
            .iter()
            .find(|item| is_uncached(item))
            .map_or(0, |item| hash(&*item.json()));
        shape
    }
}

/// Claude Code's attribution block, or the `instructions` of a model that reads them last.
pub(crate) fn is_uncached(item: &Item) -> bool {
    item.part.kind == Kind::System && !item.part.is_cached()
}

/// A prefix of the prompt that the provider's cache holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredCacheEntry", into = "StoredCacheEntry")]
pub(crate) struct CacheEntry {
    /// The prefix: its length in pieces, and its hash.
    pub end: usize,
    pub chain: u64,
    pub expires: Seconds,
    /// We mark it on every request, which keeps it alive for the next cut.
    pub standing: bool,
}

impl CacheEntry {
    pub fn holds(&self, layout: &Layout, now: Seconds) -> bool {
        self.expires >= now && layout.starts_with(self.end, self.chain)
    }
}

/// A cache entry is stored without field names, since every step stores several.
type StoredCacheEntry = (usize, u64, Seconds, u8);

impl From<StoredCacheEntry> for CacheEntry {
    fn from((end, chain, expires, standing): StoredCacheEntry) -> CacheEntry {
        CacheEntry {
            end,
            chain,
            expires,
            standing: standing > 0,
        }
    }
}

impl From<CacheEntry> for StoredCacheEntry {
    fn from(entry: CacheEntry) -> StoredCacheEntry {
        (entry.end, entry.chain, entry.expires, entry.standing.into())
    }
}

/// How the conversation has gone so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pace {
    pub calls: u32,
    /// Pauses that outlasted the default cache lifetime but not the long one.
    pub short_pauses: u32,
}

impl State {
    /// Tokens per byte of weight: as the provider last counted, or the model's usual.
    pub(crate) fn tokens_per_byte(&self, context: &PlanContext) -> f64 {
        let counted = self
            .sent
            .as_ref()
            .filter(|sent| sent.shape.route == hash(context.route));
        counted
            .map(|sent| sent.tokens_per_byte)
            .filter(|tokens_per_byte| *tokens_per_byte > 0.0)
            .unwrap_or(1.0 / context.model.bytes_per_token)
    }

    /// The most that keep-warm may spend on a saving that is only expected. It is what has been
    /// saved so far, and a little of the direct bill. So a conversation that ends at the worst
    /// moment still costs hardly more than it would have without us.
    pub(crate) fn most_at_stake(&self, context: &PlanContext) -> f64 {
        // What went before we first saw it was billed too.
        let tokens = self.sent.as_ref().map_or(0.0, |sent| sent.tokens as f64);
        let unseen_calls = self.steps.saturating_sub(self.pace.calls as usize + 1) as f64;
        let earlier_usd = unseen_calls * tokens / 2.0 * context.rates(tokens).read;
        self.direct_usd - self.usd + STAKED_SHARE * (self.direct_usd + earlier_usd)
    }

    /// Makes this the state of the newest step of `history`.
    pub(crate) fn move_to(&mut self, history: &History) {
        let keys = history.keys();
        self.has_shrunk = false;
        self.steps = keys.steps;
        self.outputs = keys.outputs;
        self.outputs_fingerprint = keys.outputs_fingerprint;
        self.last_output = keys
            .outputs
            .checked_sub(1)
            .map_or(0, |last| history.output(last).part.core_hash);
        self.returned = keys.returned;
    }

    /// The step has this history's call ids at `end`. Is it the same run, or another one whose ids recur?
    pub fn shares_newest_output(&self, history: &History, end: HistoryKeys) -> bool {
        end.outputs
            .checked_sub(1)
            .map(|last| history.output(last))
            .is_some_and(|output| {
                [output.part.core_hash, output.part.hash].contains(&self.last_output)
                    || is_mask(&output.text())
            })
    }

    /// The step has this history's calls at `end`, under other ids. Is it the same run, moved to another model?
    pub fn was_on_another_route(&self, route: &str, end: HistoryKeys) -> bool {
        let has_moved = self
            .sent
            .as_ref()
            .is_some_and(|sent| sent.shape.route != hash(route));
        let is_same = self.outputs_fingerprint == end.outputs_fingerprint
            || self.returned.agrees_with(end.returned);
        has_moved && end.outputs > 0 && is_same
    }

    /// The harness has rewritten the history before `end`, where this step now lies, and may have shortened it.
    pub fn rebase(&mut self, end: HistoryKeys, has_shrunk: bool) {
        self.steps = end.steps;
        self.outputs = end.outputs;
        self.has_shrunk = has_shrunk;
        if has_shrunk {
            self.days = StepDates::default();
            self.direct = DirectRun {
                has_diverged: self.direct.has_diverged,
                ..DirectRun::default()
            };
        }
    }

    /// The next cache break is put down to this cut.
    pub fn note_cut(&mut self, cut: Cut) {
        self.fresh_cut = Some(cut);
    }

    pub fn has_shrunk(&self) -> bool {
        self.has_shrunk
    }

    pub fn had_tools(&self) -> bool {
        self.sent.as_ref().is_some_and(|sent| sent.shape.tools != 0)
    }

    /// The route of a prompt, for [`PlanContext::route`].
    pub fn route(upstream: &str, api: Api, model: &str) -> String {
        format!("{upstream}/{}/{model}", api.name())
    }

    /// The longest prefix that we keep in the cache for the next cut, in pieces.
    pub(crate) fn settled_pieces(&self, layout: &Layout) -> usize {
        let standing = self
            .cache
            .iter()
            .filter(|entry| entry.standing && layout.starts_with(entry.end, entry.chain));
        standing.map(|entry| entry.end).max().unwrap_or(0)
    }

    /// Whether we have given a part of the last prompt a longer lifetime than the harness asked
    /// for.
    pub(crate) fn has_lengthened(&self) -> bool {
        self.long_cache || self.long_prefix && self.cache.iter().any(|entry| entry.standing)
    }

    /// Counts a call of ours against what the conversation has saved.
    pub fn charge(&mut self, usd: f64) {
        self.usd += usd;
    }

    /// A call of ours has read the last prompt, which renews its cache entries.
    pub fn renew(&mut self, now: Seconds) {
        if let Some(sent) = &mut self.sent {
            let marked = self
                .cache
                .iter_mut()
                .filter(|entry| entry.expires == sent.expires);
            for entry in marked {
                entry.expires = now + sent.lifetime;
            }
            sent.expires = now + sent.lifetime;
        }
    }

    /// The client has renewed the cache entries, as it would have without us. Returns the time
    /// since its previous call, unless that went to another cache.
    pub fn note_clients_renewal(&mut self, route: &str, now: Seconds) -> Option<Seconds> {
        let sent = self
            .sent
            .as_mut()
            .filter(|sent| sent.shape.route == hash(route))?;
        let interval = now - std::mem::replace(&mut sent.at, now);
        self.direct.renew(now);
        self.renew(now);
        Some(interval)
    }

    /// Whether the cache holds the last prompt, so that resending it is cheaper than a shorter request.
    pub fn is_warm(&self, context: &PlanContext) -> bool {
        let is_cached = |sent: &SentPrompt| !sent.was_unmarked && context.now <= sent.expires;
        context.hit_rate > 0.5 && self.sent.as_ref().is_some_and(is_cached)
    }

    /// Since the conversation's start, or that of the one from which it forked.
    pub fn harm(&self) -> Harm {
        self.meter.harm
    }

    /// Goes on counting from where `earlier` stopped.
    pub fn continue_harm_of(&mut self, earlier: &State) {
        self.meter = earlier.meter;
    }

    /// The longest prefix of a layout that a request could read from the cache, in pieces.
    pub(crate) fn cached_pieces(
        &self,
        context: &PlanContext,
        history: &History,
        layout: &Layout,
    ) -> usize {
        // Where warmth is unknown, assume it: a conversation that is new to us, or whose past the harness has changed.
        let is_unknown = self.sent.as_ref().is_none_or(|sent| {
            let is_alive = sent.expires >= context.now
                && sent.shape == PromptShape::of(history, context.route);
            is_alive && self.fresh_cut.is_none() && !layout.starts_with(sent.pieces, sent.chain)
        });
        let assumed = (is_unknown && history.steps.len() > 1)
            .then(|| layout.pieces_before(history.newest().items.start));
        let known = self
            .cache
            .iter()
            .filter(|entry| entry.holds(layout, context.now))
            .map(|entry| entry.end);
        known.chain(assumed).max().unwrap_or(0)
    }
}
