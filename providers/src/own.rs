//! The requests that longhaul makes itself, each derived from one that it forwarded.

use serde_json::json;

use crate::compose::{self, text_message};
use crate::json::{self, Node, quote};
use crate::message::{Role, Section};
use crate::model_name::takes_lite_requests;
use crate::{Api, Prompt};

/// The beta that Anthropic's own compaction needs, on the request that makes it and on every one that holds it.
pub const COMPACTION_BETA: &str = "compact-2026-09-04";

/// The least that every OpenAI model accepts as an output limit.
const OPENAI_LEAST_OUTPUT: &[u8] = b"16";

/// Codex's header for its "lite" form of the Responses API, which is refused without [`LITE_FIELDS`].
const LITE_HEADER: &str = "x-openai-internal-codex-responses-lite";
const LITE_FIELDS: [(&[&str], &str); 2] = [
    (&["parallel_tool_calls"], "false"),
    (&["reasoning", "context"], "all_turns"),
];

/// Headers that vouch for the caller's very bytes, or name that one request.
const OF_ONE_BODY: [&str; 4] = [
    "content-md5",
    "content-digest",
    "idempotency-key",
    "x-idempotency-key",
];

/// The caller's headers that must not go with `body`, a request of our own. Each is sent with its fields or not at all.
pub fn unfit_headers(body: &[u8]) -> impl Iterator<Item = &'static str> {
    let has = |(path, value): &(&[&str], &str)| {
        Node::root(body)
            .path(path)
            .is_some_and(|it| it.text_or_raw() == *value)
    };
    OF_ONE_BODY
        .into_iter()
        .chain((!LITE_FIELDS.iter().all(has)).then_some(LITE_HEADER))
}

/// The body with these betas in it, which is where Bedrock takes them.
pub fn with_betas(body: &[u8], betas: &[&str]) -> Vec<u8> {
    let root = Node::root(body);
    let given = root
        .get("anthropic_beta")
        .into_iter()
        .flat_map(Node::elements)
        .filter_map(Node::text);
    let mut all: Vec<_> = given.collect();
    let missing: Vec<_> = betas
        .iter()
        .filter(|beta| !all.iter().any(|given| given == *beta))
        .collect();
    all.extend(missing.into_iter().map(|beta| (*beta).into()));
    root.with(&[("anthropic_beta", Some(json!(all).to_string().as_bytes()))])
}

/// The same bytes with one user message appended, so that the cache serves all the rest.
pub fn with_instruction(forwarded: &Prompt, instruction: &str) -> Option<Vec<u8>> {
    let last = forwarded.entries.last()?;
    if constrains_output(forwarded) {
        return None;
    }
    // On Anthropic only an assistant turn may follow a system message.
    let needs_bridge = forwarded.api == Api::Anthropic && last.message.role == Role::System;
    let message = text_message(forwarded.api, Role::User, instruction);
    if needs_bridge {
        let bridge = compose::string_message(Api::Anthropic, Role::Assistant, "Noted.");
        return appended(forwarded, &format!(",{bridge},{message}"));
    }
    appended(forwarded, &format!(",{message}"))
}

/// `None` where the history is one string, and no list.
fn appended(forwarded: &Prompt, added: &str) -> Option<Vec<u8>> {
    let last = forwarded
        .entries
        .last()
        .filter(|entry| forwarded.body[entry.span.clone()].starts_with(b"{"))?;
    let (before, after) = forwarded.body.split_at(last.span.end);
    Some([before, added.as_bytes(), after].concat())
}

/// A new request with no tools and one message. It keeps what the upstream needs to accept the caller.
pub fn flattened(forwarded: &Prompt, model: &str, system: &str, text: &str) -> Vec<u8> {
    let format = forwarded.format();
    let message = text_message(forwarded.api, Role::User, text);
    let is_lite = LITE_FIELDS
        .iter()
        .all(|(path, value)| forwarded.says(path, value))
        && (model == forwarded.model || takes_lite_requests(model));
    let (history, system) = match forwarded.api {
        Api::Chat => (
            json!([text_message(Api::Chat, Role::System, system), message]),
            None,
        ),
        Api::Responses if is_lite => (
            json!([text_message(Api::Responses, Role::System, system), message]),
            None,
        ),
        Api::Responses => (json!([message]), Some(quote(system))),
        Api::Gemini => (
            json!([message]),
            Some(json!({"parts": [{"text": system}]}).to_string()),
        ),
        Api::Anthropic => {
            let blocks: String = attribution(forwarded)
                .map(|block| format!("{},", block.text_or_raw()))
                .collect();
            (
                json!([message]),
                Some(format!(
                    "[{blocks}{}]",
                    json!({"type": "text", "text": system})
                )),
            )
        }
    };
    let is_same_model = model == forwarded.model;
    let history = history.to_string();
    let model = quote(model);
    let limit = forwarded
        .setting(&["max_tokens"])
        .and_then(|limit| limit.text_or_raw().parse::<u32>().ok());
    // The caller's output limit may be too low for a summary, or too high for a cheaper model.
    let limit = limit.map(|limit| limit.clamp(4096, 16_000).to_string());
    let kept = [
        "stream",
        "stream_options",
        "store",
        "anthropic_version",
        "metadata",
        "provider",
        "session_id",
    ];
    let mut members: Vec<(&str, &[u8])> = vec![(format.history_key, history.as_bytes())];
    members.extend(
        format
            .system_keys
            .first()
            .copied()
            .zip(system.as_deref().map(str::as_bytes)),
    );
    members.extend(
        forwarded
            .setting(&["model"])
            .map(|_| ("model", model.as_bytes())),
    );
    members.extend(limit.as_ref().map(|limit| ("max_tokens", limit.as_bytes())));
    members.extend(
        kept.into_iter()
            .filter_map(|key| Some((key, forwarded.setting(&[key])?.raw()))),
    );
    if is_lite {
        let reasoning = match forwarded.setting(&["reasoning"]) {
            Some(callers) if is_same_model => callers.raw(),
            _ => br#"{"context":"all_turns"}"#,
        };
        members.extend([
            ("parallel_tool_calls", &b"false"[..]),
            ("reasoning", reasoning),
        ]);
    }
    let request = json::object(
        members
            .into_iter()
            .map(|(key, value)| (key.as_bytes(), value)),
    );
    match wrapped(forwarded) {
        Some(_) => Node::root(&forwarded.body).with(&[
            ("request", Some(&request)),
            ("model", Some(model.as_bytes())),
        ]),
        None => request,
    }
}

/// The short blocks that open a system prompt. Subscription logins are refused without them.
fn attribution(prompt: &Prompt) -> impl Iterator<Item = Node<'_>> {
    let system = prompt
        .entries
        .iter()
        .find(|entry| entry.section == Section::System);
    let blocks = system
        .into_iter()
        .flat_map(|entry| Node::at(&prompt.body, &entry.span).elements());
    blocks.take(2).take_while(|block| {
        block.word("text").len() < 300 && block.word("text").to_lowercase().contains("anthropic")
    })
}

/// The request inside Code Assist's envelope.
fn wrapped(prompt: &Prompt) -> Option<Node<'_>> {
    if prompt.api == Api::Gemini {
        Node::root(&prompt.body).get("request")
    } else {
        None
    }
}

/// The same prompt with next to no output, to renew the cache. `None` where the provider would refuse it.
pub fn keep_warm(forwarded: &Prompt, can_prewarm: bool) -> Option<Vec<u8>> {
    let root = Node::root(&forwarded.body);
    let nested = |parent: Node, key, name, value: &[u8]| {
        parent.with(&[(
            key,
            Some(
                &parent
                    .get(key)
                    .unwrap_or(Node::root(b"{}"))
                    .with(&[(name, Some(value))]),
            ),
        )])
    };
    Some(match forwarded.api {
        Api::Anthropic
            if constrains_output(forwarded) || forwarded.says(&["thinking", "type"], "enabled") =>
        {
            return None;
        }
        Api::Anthropic => root.with(&[("max_tokens", Some(b"0")), ("stream", None)]),
        Api::Responses if can_prewarm => {
            Node::root(&nested(root, "prompt_cache_options", "prewarm", b"true"))
                .with(&[("stream", None)])
        }
        Api::Responses => root.with(&[("max_output_tokens", Some(OPENAI_LEAST_OUTPUT))]),
        Api::Chat => {
            let key = if root.get("max_tokens").is_some() {
                "max_tokens"
            } else {
                "max_completion_tokens"
            };
            root.with(&[(key, Some(OPENAI_LEAST_OUTPUT))])
        }
        Api::Gemini => {
            let request = nested(
                wrapped(forwarded).unwrap_or(root),
                "generationConfig",
                "maxOutputTokens",
                b"1",
            );
            if wrapped(forwarded).is_some() {
                root.with(&[("request", Some(&request))])
            } else {
                request
            }
        }
    })
}

/// Whether a client's request leaves no room for an answer, as one that only renews the cache does.
pub fn wants_no_answer(prompt: &Prompt) -> bool {
    let limits: [&[&str]; 5] = [
        &["max_tokens"],
        &["max_completion_tokens"],
        &["max_output_tokens"],
        &["generationConfig", "maxOutputTokens"],
        &["generation_config", "max_output_tokens"],
    ];
    let is_least = |limit: Node| {
        limit
            .text_or_raw()
            .parse()
            .is_ok_and(|limit: u32| limit <= 16)
    };
    prompt.says(&["prompt_cache_options", "prewarm"], "true")
        || limits
            .into_iter()
            .filter_map(|path| prompt.setting(path))
            .any(is_least)
}

/// [`keep_warm`] for a server other than the API's own provider, which may not take an output limit of zero.
pub fn keep_warm_elsewhere(forwarded: &Prompt) -> Option<Vec<u8>> {
    let usual = keep_warm(forwarded, false)?;
    let one_token = || Node::root(&forwarded.body).with(&[("max_tokens", Some(b"1"))]);
    Some(if forwarded.api == Api::Anthropic {
        one_token()
    } else {
        usual
    })
}

/// The model must answer with a call or with JSON, so it cannot write a summary.
fn constrains_output(prompt: &Prompt) -> bool {
    let forcing: [(&[&str], &[&str]); 6] = [
        (&["tool_choice"], &["required"]),
        (
            &["tool_choice", "type"],
            &["any", "tool", "function", "custom"],
        ),
        (
            &["response_format", "type"],
            &["json_object", "json_schema"],
        ),
        (&["text", "format", "type"], &["json_object", "json_schema"]),
        (&["toolConfig", "functionCallingConfig", "mode"], &["ANY"]),
        (
            &["generationConfig", "responseMimeType"],
            &["application/json"],
        ),
    ];
    prompt.setting(&["output_config", "format"]).is_some()
        || forcing
            .iter()
            .any(|(path, values)| values.iter().any(|value| prompt.says(path, value)))
}

/// Asks the provider for its own compaction: the body, and what to append to the path.
pub fn native_compaction(forwarded: &Prompt) -> Option<(Vec<u8>, &'static str)> {
    let root = Node::root(&forwarded.body);
    match forwarded.api {
        Api::Anthropic if !constrains_output(forwarded) => {
            let without = |key| (key, None);
            let ask = ("compaction", Some(&br#"{"type":"summarize"}"#[..]));
            Some((
                root.with(&[
                    ask,
                    without("stream"),
                    without("context_management"),
                    without("stop_sequences"),
                ]),
                "",
            ))
        }
        Api::Responses => {
            let kept: [&[u8]; 3] = [b"model", b"input", b"instructions"];
            let members = root
                .members()
                .filter(|(key, _)| kept.contains(key))
                .map(|(key, value)| (key, value.raw()));
            Some((json::object(members), "/compact"))
        }
        _ => None,
    }
}

/// Asks for OpenAI's own compaction within an ordinary request, which is the only way on a ChatGPT login.
pub fn compaction_trigger(forwarded: &Prompt) -> Option<Vec<u8>> {
    if forwarded.api != Api::Responses {
        return None;
    }
    appended(forwarded, r#",{"type":"compaction_trigger"}"#)
}

/// What to replay of the provider's compaction. OpenAI's holds old messages too, which the checkpoint already has.
pub fn native_summary(api: Api, compaction: &str) -> Option<String> {
    let root = Node::root(compaction.as_bytes());
    match api {
        Api::Anthropic => root.get("content").map(|_| compaction.to_owned()),
        _ => root
            .elements()
            .find(|item| item.word("type") == "compaction")
            .map(|item| format!("[{}]", item.text_or_raw())),
    }
}

/// The same request with the text of one item replaced: a harness's flattened history that no longer fits.
pub fn with_text(prompt: &Prompt, item: usize, text: &str) -> Option<Vec<u8>> {
    let item = prompt.items().nth(item)?;
    let value = &item.part.texts.first()?.value;
    let start = prompt.entries[item.entry].span.start;
    Some(
        [
            &prompt.body[..start + value.start],
            quote(text).as_bytes(),
            &prompt.body[start + value.end..],
        ]
        .concat(),
    )
}
