//! Usage, text and stop reasons, streamed or whole.

use longhaul_providers::{Api, Reply, Stop, Tap, Usage, UsageChunkFilter};
use serde_json::{Value, json};

use crate::oracle::tap;
use crate::samples;

fn whole(api: Api, body: Value) -> Reply {
    tap(api, false, body.to_string().as_bytes(), 7)
}

fn sample_usage(api: Api) -> Usage {
    let (input, cache_write, cache_write_long) = match api {
        Api::Anthropic | Api::Responses => (100, 150, 50),
        Api::Chat => (100, 200, 0),
        Api::Gemini => (300, 0, 0),
    };
    Usage {
        input,
        cache_read: Some(700),
        cache_write,
        cache_write_long,
        output: 50,
    }
}

#[test]
fn each_api_reads_alike_whole_or_streamed_in_any_chunks() {
    for api in Api::ALL {
        let stream = samples::stream(api);
        let unended = stream.trim_end().to_owned();
        let bodies = [
            (false, samples::reply(api)),
            (true, stream.replace('\n', "\r\n")),
            (true, unended),
            (true, stream),
        ];
        for (is_stream, body) in bodies {
            for chunk in 1..=body.len() {
                let reply = tap(api, is_stream, body.as_bytes(), chunk);
                assert_eq!(
                    reply.usage,
                    Some(sample_usage(api)),
                    "{api:?} in chunks of {chunk}"
                );
                assert_eq!(
                    (&*reply.text, reply.stop),
                    ("Voilà ✓", Some(Stop::ToolCall)),
                    "{api:?}"
                );
                assert_eq!(reply.context_tokens(), Some(1000));
            }
        }
    }
}

#[test]
fn a_stream_that_is_cut_before_its_last_word_has_no_stop() {
    let endings = [
        (Api::Anthropic, r#""stop_reason":"tool_use""#),
        (Api::Chat, r#""finish_reason":"tool_calls""#),
        (Api::Responses, r#"{"type":"response.completed""#),
        (Api::Gemini, r#""finishReason""#),
    ];
    for (api, ending) in endings {
        let stream = samples::stream(api);
        let start = stream.find(ending).unwrap();
        for length in 0..start + stream[start..].find('\n').unwrap() {
            assert_eq!(
                tap(api, true, &stream.as_bytes()[..length], 64).stop,
                None,
                "{api:?} cut at {length}"
            );
        }
    }
}

#[test]
fn stop_reasons_mean_the_same_on_each_api() {
    let anthropic = |reason| {
        (
            Api::Anthropic,
            json!({"content": [], "stop_reason": reason}),
        )
    };
    let chat = |reason| {
        (
            Api::Chat,
            json!({"choices": [{"message": {}, "finish_reason": reason}]}),
        )
    };
    let responses = |reason| {
        (
            Api::Responses,
            json!({"incomplete_details": {"reason": reason}}),
        )
    };
    let gemini = |reason| {
        (
            Api::Gemini,
            json!({"candidates": [{"finishReason": reason}]}),
        )
    };
    let blocked = (
        Api::Gemini,
        json!({"promptFeedback": {"blockReason": "OTHER"}}),
    );
    let declined = (
        Api::Chat,
        json!({"choices": [{"message": {"refusal": "No."}, "finish_reason": "stop"}]}),
    );
    let in_call = (
        Api::Anthropic,
        json!({"content": [{"type": "tool_use"}], "stop_reason": "max_tokens"}),
    );
    let cases = [
        (
            Stop::EndTurn,
            vec![
                anthropic("end_turn"),
                anthropic("stop_sequence"),
                chat("stop"),
                gemini("STOP"),
            ],
        ),
        (Stop::Length, vec![anthropic("max_tokens"), chat("length")]),
        (
            Stop::Error,
            vec![
                anthropic("model_context_window_exceeded"),
                chat("model_context_window_exceeded"),
            ],
        ),
        (
            Stop::Length,
            vec![responses("max_output_tokens"), gemini("MAX_TOKENS")],
        ),
        (Stop::LengthInToolCall, vec![in_call]),
        (
            Stop::Refusal,
            vec![
                anthropic("refusal"),
                chat("content_filter"),
                responses("content_filter"),
            ],
        ),
        (Stop::Refusal, vec![gemini("SAFETY"), blocked, declined]),
        (
            Stop::Unfinished,
            vec![
                anthropic("pause_turn"),
                responses("steered"),
                gemini("CONTINUATION"),
            ],
        ),
        (
            Stop::Compaction,
            vec![
                anthropic("compaction"),
                (Api::Responses, json!({"object": "response.compaction"})),
            ],
        ),
    ];
    for (stop, replies) in cases {
        for (api, body) in replies {
            assert_eq!(whole(api, body.clone()).stop, Some(stop), "{body}");
        }
    }
}

#[test]
fn an_error_after_status_200_is_read() {
    let streams = [
        (
            Api::Anthropic,
            "event: error\ndata: {\"type\":\"error\",\"error\":{\"message\":\"Too busy\"}}\n\n",
        ),
        (
            Api::Chat,
            "data: {\"choices\":[],\"error\":{\"message\":\"Too busy\"}}\n\n",
        ),
        (
            Api::Responses,
            "data: {\"type\":\"error\",\"message\":\"Too busy\"}\n\n",
        ),
        (
            Api::Responses,
            "data: {\"type\":\"response.failed\",\"response\":{\"error\":{\"message\":\"Too busy\"}}}\n\n",
        ),
        (
            Api::Gemini,
            "data: {\"candidates\":[]}\n\n{\n  \"error\": {\n    \"message\": \"Too busy\"\n  }\n}\n",
        ),
    ];
    for (api, stream) in streams {
        let reply = tap(api, true, stream.as_bytes(), 3);
        assert_eq!(reply.stop, Some(Stop::Error), "{stream}");
        assert_eq!(
            longhaul_providers::error_message(&reply.error.unwrap()),
            "Too busy"
        );
    }
}

#[test]
fn anthropic_iterations_add_up_to_the_bill_and_the_last_is_the_context() {
    let iterations = json!([
        {"type": "compaction", "input_tokens": 9000, "output_tokens": 400},
        {"type": "message", "input_tokens": 600, "output_tokens": 10},
    ]);
    let reply = whole(
        Api::Anthropic,
        json!({"usage": {"input_tokens": 600, "iterations": iterations}}),
    );
    assert_eq!(
        reply.usage,
        Some(Usage {
            input: 9600,
            output: 410,
            ..Usage::default()
        })
    );
    assert_eq!(reply.context_tokens(), Some(600));
}

#[test]
fn servers_that_copy_chat_report_their_cache_in_many_places() {
    let read = |body| {
        whole(Api::Chat, body)
            .usage
            .map(|usage| (usage.input, usage.cache_read))
    };
    for body in [
        json!({"usage": {"prompt_tokens": 100, "prompt_cache_hit_tokens": 60}}),
        json!({"usage": {"prompt_tokens": 100, "cached_tokens": 60}}),
        json!({"usage": {"prompt_tokens": 100, "cached_tokens": 60, "prompt_tokens_details": {"audio_tokens": 0}}}),
        json!({"choices": [{"usage": {"prompt_tokens": 100, "cached_tokens": 60}}]}),
        json!({"usage": {"prompt_tokens": 100}, "timings": {"cache_n": 60}}),
    ] {
        assert_eq!(read(body.clone()), Some((40, Some(60))), "{body}");
    }
    assert_eq!(
        read(json!({"usage": {"prompt_tokens": 100}})),
        Some((100, None))
    );
    assert_eq!(
        read(json!({"usage": {"prompt_tokens": 100, "cached_tokens": 500}})),
        Some((0, Some(100)))
    );
    assert_eq!(read(json!({"usage": {"prompt_tokens": -1}})), None);
}

#[test]
fn a_price_modifier_is_taken_from_the_reply() {
    let tier = |api, body| whole(api, body).service_tier;
    assert_eq!(
        tier(Api::Responses, json!({"service_tier": "priority"})).unwrap(),
        "priority"
    );
    assert_eq!(
        tier(Api::Responses, json!({"service_tier": "default"})),
        None
    );
    assert_eq!(
        tier(Api::Anthropic, json!({"usage": {"speed": "fast"}})).unwrap(),
        "fast"
    );
}

#[test]
fn events_that_only_announce_a_reply_do_not_begin_it() {
    let stream = samples::stream(Api::Responses);
    let (prelude, rest) = stream.split_at(stream.find("event: response.output_text").unwrap());
    let mut tap = Tap::new(Api::Responses, true);
    tap.feed(prelude.as_bytes());
    assert!(tap.has_event() && !tap.has_begun());
    tap.feed(rest.as_bytes());
    assert!(tap.has_begun());
}

#[test]
fn the_filter_hides_the_usage_chunk_and_nothing_else() {
    let stream = samples::stream(Api::Chat);
    let expected: String = stream
        .split_inclusive("\n\n")
        .filter(|event| !event.contains("prompt_tokens"))
        .collect();
    for chunk in 1..=stream.len() {
        let mut filter = UsageChunkFilter::default();
        let passed: Vec<u8> = stream
            .as_bytes()
            .chunks(chunk)
            .flat_map(|chunk| filter.pass(chunk))
            .collect();
        assert_eq!(String::from_utf8(passed).unwrap(), expected);
    }
}

#[test]
fn only_the_text_parts_of_a_chat_reply_are_said() {
    let parts = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}, {"type": "text", "text": "A"}, "B"]);
    let reply = whole(
        Api::Chat,
        json!({"choices": [{"message": {"content": parts}}]}),
    );
    assert!(
        reply.text == "AB" && reply.other_output.contains("Hmm."),
        "{reply:?}"
    );
}

#[test]
fn reasoning_that_was_dropped_for_its_prefix_is_counted() {
    let anthropic = |kind, reason| json!({"type": kind, "reason": reason});
    let changes = [
        anthropic("thinking_dropped", "prefix_binding_mismatch"),
        anthropic("thinking_dropped", "model_binding_mismatch"),
        anthropic("thinking_mismatch_allowed", "prefix_binding_mismatch"),
    ];
    assert_eq!(
        whole(Api::Anthropic, json!({"input_transformations": changes})).dropped_reasoning,
        Some(1)
    );
    let removed = json!({"type": "reasoning", "action": "removed", "reason": "prefix_mismatch"});
    let event = json!({"type": "response.completed", "response": {"input_transformations": [removed, removed]}});
    assert_eq!(whole(Api::Responses, event).dropped_reasoning, Some(2));
    assert_eq!(
        whole(Api::Responses, json!({"output": []})).dropped_reasoning,
        None
    );
}
