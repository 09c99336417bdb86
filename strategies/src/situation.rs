//! Everything outside the conversation that a decision depends on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use longhaul_config::Policy;
use longhaul_providers::catalogue::{CacheStyle, Model, Rates};
use longhaul_providers::{Api, Prompt, Seconds};

use crate::Harness;
use crate::preset::Tuning;
use crate::summary::Summary;

/// A file to write before the view that names it is sent.
#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub path: PathBuf,
    pub content: Vec<u8>,
}

/// The spill folder, as the planner sees it.
pub trait Files {
    /// An absolute path.
    fn root(&self) -> &Path;
    /// A short name that depends on the content alone.
    fn name(&self, content: &[u8]) -> String;
    /// The content of a file that a view has named.
    fn read(&self, path: &Path) -> Option<Vec<u8>>;
}

/// What the user or the provider has asked for on this request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Orders {
    /// Replay the edits in force, and add nothing at all.
    pub observe: bool,
    /// Shorten nothing more.
    pub paused: bool,
    /// Spill new outputs, and cut nothing.
    pub no_cut: bool,
    /// No edit could be stored now. Markers need no storing, and stay.
    pub frozen: bool,
    /// Swap a summary in as soon as there is one.
    pub compact: bool,
    /// Outputs that are to be whole.
    pub pins: BTreeSet<usize>,
    pub restore_all: bool,
    /// The provider found the view too large, at this many tokens if it said.
    pub overflowed: Option<Option<u64>>,
    /// The provider refused thinking that no longer matches.
    pub thinking_refused: bool,
    /// For a delta request: the arguments of the calls that it answers, where they name one of our files.
    pub unseen_calls: String,
}

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub now: Seconds,
    /// The upstream and the model, which together have one cache.
    pub route: &'a str,
    pub model: &'a Model,
    pub policy: &'a Policy,
    pub harness: Harness,
    /// The upstream is the API's maker, so it accepts markers and betas.
    pub first_party: bool,
    /// We may make calls of our own with the caller's credential.
    pub may_call: bool,
    /// The share of what should have been cache hits that this upstream really served.
    pub hit_rate: f64,
    pub orders: &'a Orders,
    /// The conversation's newest summary, which may belong to another branch of it.
    pub summary: Option<&'a Summary>,
    pub files: &'a dyn Files,
    /// The folder name for a view that has none yet.
    pub new_folder: &'a str,
}

/// Prompt sizes in tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// No view may be larger.
    pub limit: u64,
    /// Above this, a summary is written.
    pub prepare: u64,
    /// Above this, the view is cut whatever it costs.
    pub cut: u64,
    /// What such a cut aims for.
    pub target: u64,
}

impl Limits {
    /// From the lowest of the window, a price tier and the harness's own `threshold`, unless the user set one.
    pub fn of(model: &Model, policy: &Policy, threshold: Option<u64>) -> Option<Limits> {
        let tier = model.prices.and_then(|prices| prices.long_context).map(|tier| tier.above_tokens);
        let natural = [threshold, tier].into_iter().flatten().min();
        let limit = [policy.compact.limit_tokens.or(natural), model.window].into_iter().flatten().min()?;
        Some(Limits { limit, prepare: limit * 78 / 100, cut: limit * 92 / 100, target: limit * 55 / 100 })
    }
}

/// Below this share of the price of writing a token, reading it from the cache is nearly free.
pub(crate) const NEARLY_FREE: f64 = 0.03;
/// A bill with such reads, over that of the same work at usual prices.
const LIGHT_BILL: f64 = 0.25;

/// Stands in for the prices of an unpriced model, where only their ratios matter.
const NOMINAL: Rates = Rates { input: 1.0, read: 0.1, write: 1.25, write_long: 2.0, output: 5.0 };

impl Situation<'_> {
    pub fn limits_for(&self, prompt: &Prompt) -> Option<Limits> {
        Limits::of(self.model, self.policy, self.threshold(prompt))
    }

    /// For a harness with the usual threshold.
    pub fn limits(&self, api: Api) -> Option<Limits> {
        Limits::of(self.model, self.policy, Harness::compacts_at(self.model, api))
    }

    pub(crate) fn threshold(&self, prompt: &Prompt) -> Option<u64> {
        self.harness.threshold(self.model, &prompt.model, prompt.api, prompt.asks_long_window())
    }

    pub(crate) fn tuning(&self) -> Tuning {
        Tuning::of(self.policy)
    }

    pub(crate) fn may_compact(&self) -> bool {
        self.policy.compact.enabled && self.may_call
    }

    /// Where a cache that soon expires is nearly free to read, as in a Claude login's quota, the bill is far smaller.
    /// What the planner allows for risks and for losses is set against usual bills, and shrinks by this factor.
    pub(crate) fn light_bill(&self) -> Option<f64> {
        let rates = self.rates(0.0);
        (self.model.cache.style == CacheStyle::Markers && rates.read < NEARLY_FREE * rates.input).then_some(LIGHT_BILL)
    }

    /// Dollars per token.
    pub(crate) fn rates(&self, prompt_tokens: f64) -> Rates {
        let rates = self.model.prices.map_or(NOMINAL, |prices| prices.rates_at(prompt_tokens as u64));
        let [input, read, write, write_long, output] =
            [rates.input, rates.read, rates.write, rates.write_long, rates.output].map(|rate| rate / 1e6);
        Rates { input, read, write, write_long, output }
    }

    pub(crate) fn file(&self, folder: &str, prefix: &str, content: Vec<u8>, extension: &str) -> File {
        let name = format!("{prefix}{}.{extension}", self.files.name(&content));
        File { path: self.files.root().join(folder).join(name), content }
    }
}
