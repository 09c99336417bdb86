//! What a model's name says of who is paid for it. The price list matches names by their likeness, so that it takes a
//! free or a local copy for the maker's own.

/// Words in the names of local servers, of their files and of weights that the maker does not serve.
const SELF_HOSTED: [&str; 22] = [
    "ollama",
    "lmstudio",
    "vllm",
    "llamacpp",
    "local",
    "hf",
    "unsloth",
    "bartowski",
    "gguf",
    "mlx",
    "awq",
    "gptq",
    "fp8",
    "fp16",
    "bf16",
    "int4",
    "int8",
    "4bit",
    "8bit",
    "distill",
    "distilled",
    "oss",
];
/// What OpenRouter takes after a colon. Any other tag is Ollama's.
const ROUTER_VARIANTS: [&str; 7] = [
    "nitro", "floor", "online", "thinking", "exacto", "extended", "beta",
];
/// Models whose weights are not published, so that a longer name is still the maker's.
const CLOSED: [&str; 8] = [
    "claude",
    "gpt",
    "gemini",
    "grok",
    "o1",
    "o3",
    "o4",
    "text-embedding",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Offer {
    Sold,
    Free,
    /// Whatever it costs, no list knows.
    SelfHosted,
}

impl Offer {
    pub fn of(name: &str) -> Offer {
        let name = name.to_lowercase();
        let is_quantised = |word: &str| {
            word.strip_prefix('q')
                .is_some_and(|bits| bits.parse::<u8>().is_ok())
        };
        let is_bedrock_or_tuned =
            name.contains("anthropic.") || name.starts_with("arn:") || name.starts_with("ft:");
        let has_tag = name
            .rsplit_once(':')
            .is_some_and(|(_, tag)| !ROUTER_VARIANTS.contains(&tag));
        if words(&name).any(|word| word == "free") {
            Offer::Free
        } else if is_bedrock_or_tuned {
            Offer::Sold
        } else if has_tag
            || name.starts_with('/')
            || words(&name).any(|it| SELF_HOSTED.contains(&it) || is_quantised(it))
        {
            Offer::SelfHosted
        } else {
            Offer::Sold
        }
    }
}

/// Whether `name`, which the list has matched only by a part of it, is still the `listed` model.
pub(super) fn is_version_of(name: &str, listed: &str) -> bool {
    let name = name.rsplit('/').next().unwrap_or(name);
    let is_version = |word: &str| {
        ["latest", "preview", "exp"].contains(&word)
            || word
                .trim_start_matches('v')
                .bytes()
                .all(|b| b.is_ascii_digit())
    };
    let listed = listed.to_lowercase();
    let is_listed = |word: &str| words(&listed).any(|known| known == word);
    CLOSED.iter().any(|family| name.starts_with(family))
        || words(name).all(|word| is_listed(word) || is_version(word))
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphanumeric())
}
