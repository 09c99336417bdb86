//! The one reader of usage objects. Compatible servers mix the vendors' fields, so every name is read on every API.

use crate::json::Node;
use crate::{Api, Usage};

type Names = &'static [&'static [&'static str]];

/// These include the cached tokens, by their vendors' rules.
const PROMPT: Names = &[&["prompt_tokens"], &["promptTokenCount"]];
/// This includes them on Responses, and leaves them out on Anthropic.
const INPUT: Names = &[&["input_tokens"]];
const READ_APART: Names = &[&["cache_read_input_tokens"]];
const READ: Names = &[
    &["cache_read_input_tokens"],
    &["prompt_tokens_details", "cached_tokens"],
    &["input_tokens_details", "cached_tokens"],
    &["cached_tokens"],
    &["prompt_cache_hit_tokens"],
    &["cachedContentTokenCount"],
];
const WRITTEN_APART: Names = &[&["cache_creation_input_tokens"]];
const WRITTEN: Names = &[
    &["cache_creation_input_tokens"],
    &["prompt_tokens_details", "cache_write_tokens"],
    &["input_tokens_details", "cache_write_tokens"],
    &["prompt_tokens_details", "cache_creation_tokens"],
    &["prompt_tokens_details", "cache_creation_input_tokens"],
    &["cache_write_tokens"],
];
const WRITTEN_LONG: Names = &[
    &["cache_creation", "ephemeral_1h_input_tokens"],
    &[
        "prompt_tokens_details",
        "cache_write_tokens_details",
        "ttl_12h_tokens",
    ],
    &[
        "input_tokens_details",
        "cache_write_tokens_details",
        "ttl_12h_tokens",
    ],
    &[
        "prompt_tokens_details",
        "cache_creation_token_details",
        "ephemeral_1h_input_tokens",
    ],
];
const OUTPUT: Names = &[
    &["output_tokens"],
    &["completion_tokens"],
    &["candidatesTokenCount"],
];
const REASONING: Names = &[
    &["completion_tokens_details", "reasoning_tokens"],
    &["output_tokens_details", "reasoning_tokens"],
    &["reasoning_tokens"],
];
const TOTAL: Names = &[&["total_tokens"]];

/// What the usage objects of one reply have said.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Counts {
    prompt: u64,
    /// Whether `prompt` includes the cached tokens, going by the name and the time of its arrival.
    includes_cached: bool,
    /// The cache figures have Anthropic's names.
    is_anthropic_cache: bool,
    /// Only a provider's own servers send these details, and their counts need no second opinion.
    is_vendors_own: bool,
    read: Option<u64>,
    written: u64,
    written_long: u64,
    output: u64,
    reasoning: u64,
    total: u64,
    /// Gemini's counts that are beside the prompt and the output.
    tool_prompt: u64,
    thoughts: u64,
}

/// The usage that the counts add up to, and whether we had to guess at their meaning.
pub(crate) struct CountedUsage {
    pub usage: Usage,
    pub is_estimated: bool,
}

impl Counts {
    pub fn of(api: Api, usage: Node) -> Counts {
        let mut counts = Counts::default();
        counts.merge(api, usage);
        counts
    }

    /// A stream's counts are cumulative, so a later one replaces an earlier one. A zero erases nothing.
    pub fn merge(&mut self, api: Api, usage: Node) {
        let find = |names: Names| {
            let counts = names.iter().filter_map(|path| {
                let (name, parents) = path.split_last()?;
                usage.path(parents)?.count(name)
            });
            counts.max()
        };
        let positive = |names| find(names).filter(|&count| count > 0);
        let was_uncached = self.cached() == 0;
        self.read = positive(READ).or(self.read).or(find(READ));
        self.is_anthropic_cache |= positive(READ_APART).or(positive(WRITTEN_APART)).is_some();
        self.is_vendors_own |= usage
            .get("cache_creation")
            .or(usage.get("server_tool_use"))
            .is_some();
        for (count, names) in [
            (&mut self.written, WRITTEN),
            (&mut self.written_long, WRITTEN_LONG),
            (&mut self.output, OUTPUT),
            (&mut self.reasoning, REASONING),
            (&mut self.total, TOTAL),
            (&mut self.tool_prompt, &[&["toolUsePromptTokenCount"]]),
            (&mut self.thoughts, &[&["thoughtsTokenCount"]]),
        ] {
            *count = positive(names).unwrap_or(*count);
        }
        if let Some(prompt) = positive(PROMPT) {
            self.prompt = prompt;
            self.includes_cached = true;
        } else if let Some(input) = positive(INPUT) {
            let has_late_cache = (was_uncached || self.includes_cached)
                && input == self.prompt
                && !self.is_vendors_own;
            let is_apart = self.is_anthropic_cache || api == Api::Anthropic && self.cached() == 0;
            self.prompt = input;
            self.includes_cached = has_late_cache || !is_apart;
        } else if was_uncached && self.prompt > 0 {
            // A server that did not yet know its cache figures can only have counted the whole prompt.
            self.includes_cached = true;
        }
        if api == Api::Gemini {
            // It leaves out every count that is zero.
            self.read = self.read.or(Some(0));
        }
    }

    /// Cache figures that a server gives outside its usage object.
    pub fn or_read(&mut self, read: Option<u64>) {
        self.read = self.read.or(read);
    }

    pub fn output(&self) -> u64 {
        self.output + self.thoughts
    }

    /// Gemini's tools read tokens that are billed as input and are no part of the context.
    pub fn tool_prompt(&self) -> u64 {
        self.tool_prompt
    }

    /// `None` where no prompt was counted, as by a server that sends zeros. `expected` is our estimate of the prompt.
    pub fn read(&self, expected: Option<u64>) -> Option<CountedUsage> {
        let by_names = self.whole_prompt();
        let other = if by_names == self.prompt {
            self.prompt + self.cached()
        } else {
            self.prompt.max(self.cached())
        };
        // OpenAI's own names leave room for doubt only where they cannot be true.
        let is_in_doubt =
            !self.is_vendors_own && (self.is_anthropic_cache || self.cached() > self.prompt);
        let miss = |tokens: u64| {
            expected.map(|expected| (tokens.max(1) as f64 / expected.max(1) as f64).ln().abs())
        };
        let is_overruled = is_in_doubt
            && miss(other).is_some_and(|miss| miss < 0.15)
            && miss(by_names) > Some(0.4);
        let prompt = match if is_overruled { other } else { by_names } {
            0 if self.output > 0 => self.total.saturating_sub(self.output),
            prompt => prompt,
        };

        // What the total holds beyond its parts is reasoning that was counted apart.
        let unlisted = self
            .total
            .saturating_sub(prompt.max(by_names) + self.output);
        let apart = if self.total == 0 && self.reasoning > self.output {
            self.reasoning
        } else {
            unlisted
        };
        let read = self.read.map(|read| read.min(prompt));
        let written = self
            .written
            .max(self.written_long)
            .min(prompt - read.unwrap_or(0));
        let long = self.written_long.min(written);
        let usage = Usage {
            input: prompt - read.unwrap_or(0) - written + self.tool_prompt,
            cache_read: read,
            cache_write: written - long,
            cache_write_long: long,
            output: self.output() + apart,
        };
        (prompt > 0).then_some(CountedUsage {
            usage,
            is_estimated: is_overruled || apart > 0 && apart != self.reasoning,
        })
    }

    fn cached(&self) -> u64 {
        self.read.unwrap_or(0) + self.written
    }

    /// With the cached tokens counted once, going by the total where that tells, and else by the names.
    fn whole_prompt(&self) -> u64 {
        let within = self.prompt;
        let apart = self.prompt + self.cached();
        let adds_up = |prompt| {
            [0, self.reasoning]
                .iter()
                .any(|more| prompt + self.output + more == self.total)
        };
        // A first count is often an estimate, so it may fall a little short of the cached part.
        let can_be_within = self.cached() <= within + within / 20;
        if adds_up(within) && can_be_within {
            within
        } else if adds_up(apart)
            || !self.includes_cached
            || !can_be_within && (self.is_anthropic_cache || within == 0)
        {
            apart
        } else if can_be_within {
            within.max(self.cached())
        } else {
            within
        }
    }
}

/// What the upstream says that it charged. With the user's own provider key, OpenRouter's `cost` is only its fee.
pub(crate) fn charge(usage: Node) -> Option<f64> {
    let usd = |path| {
        serde_json::from_slice::<f64>(usage.path(path)?.raw())
            .ok()
            .filter(|usd| (0.0..1e4).contains(usd))
    };
    let provider = if usage.flag("is_byok") {
        usd(&["cost_details", "upstream_inference_cost"])?
    } else {
        0.0
    };
    Some(usd(&["cost"])? + provider)
}
