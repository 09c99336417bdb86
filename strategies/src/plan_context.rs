//! Everything outside the conversation that a decision depends on.

use std::path::{Path, PathBuf};

use longhaul_config::Policy;
use longhaul_providers::catalogue::{Model, Rates};
use longhaul_providers::{Prompt, Seconds, Seller};

use crate::checkpoint::Summary;
use crate::{Habits, Orders, ViewLimits};

/// A file to write before the view that names it is sent.
#[derive(Clone, Debug, PartialEq)]
pub struct SpillFile {
    pub path: PathBuf,
    pub content: Vec<u8>,
}

/// The spill folder, as the planner sees it.
pub trait SpillFiles {
    /// An absolute path.
    fn root(&self) -> &Path;
    /// A short name that depends on the content alone.
    fn name(&self, content: &[u8]) -> String;
    /// The content of a file that a view has named.
    fn read(&self, path: &Path) -> Option<Vec<u8>>;
}

#[derive(Clone, Copy)]
pub struct PlanContext<'a> {
    pub now: Seconds,
    /// The upstream and the model, which together have one cache.
    pub route: &'a str,
    pub model: &'a Model,
    pub policy: &'a Policy,
    pub harness: &'static Habits,
    /// The upstream is the API's maker, so it accepts markers and betas.
    pub first_party: bool,
    /// We may make calls of our own with the caller's credential.
    pub may_call: bool,
    pub seller: Seller,
    /// The share of what should have been cache hits that this upstream really served.
    pub hit_rate: f64,
    pub orders: &'a Orders,
    /// The conversation's newest summary, which may belong to another branch of it.
    pub summary: Option<&'a Summary>,
    pub files: &'a dyn SpillFiles,
    /// The folder name for a view that has none yet.
    pub new_folder: &'a str,
}

/// Stands in for the prices of an unpriced model, where only their ratios matter.
const NOMINAL: Rates = Rates {
    input: 1.0,
    read: 0.1,
    write: 1.25,
    write_long: 2.0,
    output: 5.0,
};

impl PlanContext<'_> {
    pub fn limits_for(&self, prompt: &Prompt) -> Option<ViewLimits> {
        ViewLimits::of(self.model, self.policy, self.threshold(prompt))
    }

    pub(crate) fn threshold(&self, prompt: &Prompt) -> Option<u64> {
        (self.harness.threshold)(
            self.model,
            &prompt.model,
            prompt.api,
            prompt.asks_long_window(),
        )
    }

    /// Whether reading a token from the cache costs next to nothing beside writing it, as in a
    /// subscription's quota.
    pub(crate) fn has_cheap_reads(&self) -> bool {
        let rates = self.rates(0.0);
        self.hit_rate > 0.5 && rates.write > rates.read * self.policy.tuning.cheap_read_ratio
    }

    /// Dollars per token.
    pub(crate) fn rates(&self, prompt_tokens: f64) -> Rates {
        let rates = self
            .model
            .prices
            .map_or(NOMINAL, |prices| prices.rates_at(prompt_tokens as u64));
        let [input, read, write, write_long, output] = [
            rates.input,
            rates.read,
            rates.write,
            rates.write_long,
            rates.output,
        ]
        .map(|rate| rate / 1e6);
        Rates {
            input,
            read,
            write,
            write_long,
            output,
        }
    }

    /// A file for this content, which is named by its hash.
    pub(crate) fn file(
        &self,
        folder: &str,
        prefix: &str,
        content: Vec<u8>,
        extension: &str,
    ) -> SpillFile {
        let name = format!("{prefix}{}.{extension}", self.files.name(&content));
        SpillFile {
            path: self.files.root().join(folder).join(name),
            content,
        }
    }
}
