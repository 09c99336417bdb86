//! The providers' errors: which ones we act on, and what they say.

use crate::json::Node;

/// A refusal that a different view could avoid.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Overflow(Overflow),
    /// A thinking block no longer matches what comes before it.
    ThinkingBound,
    /// A refusal of the request that we do not recognise.
    Other,
}

/// The prompt exceeds the window. Either figure is there only if the error gave it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Overflow {
    pub prompt_tokens: Option<u64>,
    pub window: Option<u64>,
}

const OVERFLOW_WORDS: [&str; 24] = [
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "context_length_exceeded",
    "exceed the configured limit",
    "maximum context length",
    "exceeds the context window",
    "exceeds the maximum number of tokens",
    "exceeds the available context size",
    "exceed_context_size_error",
    "maximum prompt length",
    "reduce the length of the messages",
    "prompt token count of",
    "exceeded model token limit",
    "context window exceeds limit",
    "range of input length should be",
    "longer than the model's context length",
    "greater than the context length",
    "exceed context limit",
    "context length exceeded",
    "context_window_exceeded",
    "context size has been exceeded",
    "maximum allowed input length",
    "prompt tokens limit exceeded",
];

/// A limit on bytes, or on something that the error does not name.
const OVERSIZE_WORDS: [&str; 5] = [
    "request too large",
    "request_too_large",
    "entity too large",
    "payload too large",
    "body too large",
];
/// A 429 that says one of these will pass, whatever else it advises.
const THROTTLING_WORDS: [&str; 4] = ["too many", "rate limit", "try again", "per min"];

const BOUND_WORDS: &str = "bound to a different conversation";
const BEFORE_REQUESTED: &str = ", requested";
const QUOTE_BYTES: usize = 60;

/// The words just before the window's size.
const BEFORE_WINDOW: [&str; 12] = [
    "\"n_ctx\":",
    " > ",
    "configured limit of",
    "maximum context length is",
    "tokens allowed",
    "available context size",
    "maximum prompt length is",
    "exceeds the limit of",
    "model token limit",
    "should be [1,",
    "for model with",
    "model's context length",
];

/// The words just before the prompt's size.
const BEFORE_PROMPT: [&str; 8] = [
    "\"n_prompt_tokens\":",
    "too long:",
    "resulted in",
    "token count of",
    "token count",
    " contains",
    "context limit",
    "limit exceeded:",
];

impl Refusal {
    /// Reads an error body. A limit on size may come under any status. An error event inside a stream counts as a 400.
    pub fn of(status: u16, body: &str) -> Option<Refusal> {
        let text = body.to_lowercase().replace('`', "").replace("\\u003e", ">");
        let says = |phrases: &[&str]| phrases.iter().any(|words| text.contains(words));
        if let Some(overflow) = Overflow::of_allowance(&text) {
            Some(Refusal::Overflow(overflow))
        } else if status == 429 && says(&THROTTLING_WORDS) {
            None
        } else if says(&OVERFLOW_WORDS) {
            let find = |openings: &[&str]| {
                openings
                    .iter()
                    .find_map(|opening| number_after(&text, opening))
            };
            Some(Refusal::Overflow(Overflow {
                prompt_tokens: find(&BEFORE_PROMPT),
                window: find(&BEFORE_WINDOW),
            }))
        } else if status == 400 && text.contains(BOUND_WORDS) {
            Some(Refusal::ThinkingBound)
        } else {
            (matches!(status, 400 | 413 | 422) || says(&OVERSIZE_WORDS)).then_some(Refusal::Other)
        }
    }

    /// The same, but ignores a known phrase where the error only quotes it from the refused `request`.
    pub fn of_request(status: u16, body: &str, request: &[u8]) -> Option<Refusal> {
        let mut own = body.to_owned();
        let lower = body.to_ascii_lowercase();
        let phrases = OVERFLOW_WORDS
            .iter()
            .chain(&OVERSIZE_WORDS)
            .chain([&BOUND_WORDS, &BEFORE_REQUESTED]);
        for (start, words) in phrases.flat_map(|words| lower.match_indices(words)) {
            // What follows the words tells a quote from the same error with other figures.
            let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b" _.,:".contains(byte);
            let following = body[start + words.len()..]
                .bytes()
                .take(QUOTE_BYTES)
                .take_while(is_plain)
                .count();
            let quoted = start..start + words.len() + following;
            if memchr::memmem::find(request, body[quoted.clone()].as_bytes()).is_some() {
                own.replace_range(quoted.clone(), &" ".repeat(quoted.len()));
            }
        }
        Refusal::of(status, &own)
    }
}

impl Overflow {
    /// OpenAI and Groq say "Limit 30000, Requested 45000" of a request that is larger than a whole minute's tokens,
    /// for which no wait is long enough.
    fn of_allowance(text: &str) -> Option<Overflow> {
        let limit = number_after(text, ": limit ")?;
        let requested = number_after(text, BEFORE_REQUESTED)?;
        (requested > limit).then_some(Overflow {
            prompt_tokens: Some(requested),
            window: Some(limit),
        })
    }
}

/// Whether a reply's reason to end says that the window is full, as `model_context_window_exceeded` does.
pub(crate) fn means_full_window(reason: &str) -> bool {
    let reason = reason.to_ascii_lowercase();
    reason.contains("context_window")
        || reason.contains("context_length")
        || reason == "model_length"
}

fn number_after(text: &str, opening: &str) -> Option<u64> {
    let rest = text
        .split_once(opening)?
        .1
        .trim_start_matches([' ', '(', ':']);
    let digits = rest
        .chars()
        .take_while(|c| c.is_ascii_digit() || *c == ',')
        .filter(char::is_ascii_digit);
    digits
        .collect::<String>()
        .parse::<u32>()
        .ok()
        .map(u64::from)
        .filter(|&number| number >= 256)
}

/// The words of an error body or error object, for a log.
pub fn error_message(body: &str) -> String {
    let root = Node::root(body.as_bytes());
    let message = root
        .path(&["error", "message"])
        .or(root.get("message"))
        .unwrap_or(root);
    message.text_or_raw().chars().take(300).collect()
}
