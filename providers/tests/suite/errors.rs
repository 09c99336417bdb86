//! The errors that we act on.

use longhaul_providers::{Api, Overflow, Refusal, compose};
use serde_json::json;

/// Each server's words, with the prompt size and the window that they give.
const OVERFLOWS: [(&str, Option<u64>, Option<u64>); 22] = [
    (
        "Request too large on tokens per min (TPM): Limit 30000, Requested 45000.",
        Some(45_000),
        Some(30_000),
    ),
    (
        "Prompt tokens limit exceeded: 45000 > 30000",
        Some(45_000),
        Some(30_000),
    ),
    (
        "prompt is too long: 213462 tokens > 200000 maximum",
        Some(213_462),
        Some(200_000),
    ),
    (
        "input length and `max_tokens` exceed context limit: 190000 + 20000 > 200000",
        Some(190_000),
        Some(200_000),
    ),
    ("Input is too long for requested model.", None, None),
    (
        "Input tokens exceed the configured limit of 272,000 tokens. Your messages resulted in 280,100 tokens.",
        Some(280_100),
        Some(272_000),
    ),
    (
        "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens",
        None,
        Some(8192),
    ),
    (
        "Your input exceeds the context window of this model.",
        None,
        None,
    ),
    (
        "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).",
        Some(1_196_265),
        Some(1_048_575),
    ),
    (
        "request (5000 tokens) exceeds the available context size (4096 tokens)",
        None,
        Some(4096),
    ),
    (
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
        Some(537_812),
        Some(131_072),
    ),
    (
        "Please reduce the length of the messages or completion.",
        None,
        None,
    ),
    (
        "prompt token count of 130000 exceeds the limit of 128000",
        Some(130_000),
        Some(128_000),
    ),
    (
        "Your request exceeded model token limit: 262144",
        None,
        Some(262_144),
    ),
    ("invalid params, context window exceeds limit", None, None),
    (
        "Range of input length should be [1, 129024]",
        None,
        Some(129_024),
    ),
    (
        "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
        Some(40_000),
        Some(32_768),
    ),
    (
        "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
        None,
        Some(8192),
    ),
    (
        "The number of tokens to keep from the initial prompt is greater than the context length",
        None,
        None,
    ),
    ("Prompt too long", None, None),
    ("PROMPT IS TOO LONG", None, None),
    ("context_length_exceeded", None, None),
];

#[test]
fn every_known_overflow_is_recognised_with_its_figures() {
    for (words, prompt_tokens, window) in OVERFLOWS {
        let body = json!({"error": {"message": words}}).to_string();
        let expected = Some(Refusal::Overflow(Overflow {
            prompt_tokens,
            window,
        }));
        for status in [400, 402, 403, 413, 429, 500, 503] {
            assert_eq!(Refusal::of(status, &body), expected, "{status}: {words}");
        }
        assert_eq!(
            Refusal::of(400, &body.replace('>', "\\u003e")),
            expected,
            "{words}"
        );
    }
}

#[test]
fn llama_cpp_gives_its_figures_in_fields() {
    let body =
        r#"{"error":{"type":"exceed_context_size_error","n_prompt_tokens":5000,"n_ctx":4096}}"#;
    let overflow = Overflow {
        prompt_tokens: Some(5000),
        window: Some(4096),
    };
    assert_eq!(Refusal::of(400, body), Some(Refusal::Overflow(overflow)));
}

#[test]
fn throttling_and_too_many_bytes_are_no_overflow() {
    assert_eq!(
        Refusal::of(
            429,
            "Too many tokens, please reduce the length of the messages"
        ),
        None
    );
    assert_eq!(
        Refusal::of(413, r#"{"error":{"type":"request_too_large"}}"#),
        Some(Refusal::Other)
    );
    assert_eq!(
        Refusal::of(502, "Request Entity Too Large"),
        Some(Refusal::Other)
    );
    assert_eq!(
        Refusal::of(
            429,
            "Tokens per min (TPM): Limit 30000, Used 20000, Requested 15000."
        ),
        None
    );
    assert_eq!(Refusal::of(500, "Internal error"), None);
    assert_eq!(
        Refusal::of(400, "tool_use ids must be unique"),
        Some(Refusal::Other)
    );
}

#[test]
fn a_binding_error_is_recognised() {
    let words =
        "Invalid `signature` in `thinking` block. The block is bound to a different conversation.";
    assert_eq!(Refusal::of(400, words), Some(Refusal::ThinkingBound));
}

#[test]
fn our_own_errors_read_like_the_providers() {
    for api in Api::ALL {
        let refusal = Refusal::of(400, &compose::overflow_body(api, "", 9000, 8000));
        assert!(
            matches!(
                refusal,
                Some(Refusal::Overflow(Overflow {
                    window: Some(8000),
                    ..
                }))
            ),
            "{api:?}"
        );
        assert_eq!(
            longhaul_providers::error_message(&compose::error_body(
                api,
                502,
                "code",
                "a \"quoted\" cause"
            )),
            "a \"quoted\" cause"
        );
    }
}
