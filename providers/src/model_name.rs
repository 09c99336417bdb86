//! A model's family and version, as its name gives them.

/// `(4, 6)` for any name of Claude 4.6. `None` for another maker's model.
pub fn claude_version(name: &str) -> Option<(u32, u32)> {
    let id = plain_id(name);
    id.starts_with("claude-").then(|| version(&id))
}

/// Whether Codex would ask for this model in its "lite" form of the Responses API.
pub(crate) fn takes_lite_requests(name: &str) -> bool {
    let id = plain_id(name);
    id.starts_with("gpt-") && version(&id) >= (5, 6)
}

/// From GPT-6.2, a request's `instructions` go after its input.
pub(crate) fn caches_instructions(name: &str) -> bool {
    let id = plain_id(name);
    !id.starts_with("gpt-") || version(&id) < (6, 2)
}

/// The name without a router's prefix or a date, and with Claude's version spelled with dashes.
pub(crate) fn plain_id(name: &str) -> String {
    let lower = name.to_lowercase();
    let id = lower
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .split(['@', '['])
        .next()
        .unwrap_or_default();
    let id = id.split_once("anthropic.").map_or(id, |(_, bedrock)| {
        bedrock.split("-v").next().unwrap_or(bedrock)
    });
    let is_date = |text: &str| {
        text.starts_with("20")
            && text.len() >= 8
            && text.bytes().all(|b| b.is_ascii_digit() || b == b'-')
    };
    let id = id
        .match_indices('-')
        .find(|(at, _)| is_date(&id[at + 1..]))
        .map_or(id, |(at, _)| &id[..at]);
    if id.starts_with("claude-") {
        id.replace('.', "-")
    } else {
        id.to_owned()
    }
}

pub(crate) fn version(id: &str) -> (u32, u32) {
    let mut numbers = id
        .split(['-', '.'])
        .map(str::parse::<u32>)
        .skip_while(Result::is_err)
        .map_while(Result::ok);
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}
