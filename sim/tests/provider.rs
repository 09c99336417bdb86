//! The simulator judges the proxy, so its own rules need proof that they can fail a request.

use longhaul_sim::{
    ClientMessage, Lifetime, ModelAnswer, RequestPurpose, START, SimApi, SimClient, SimRequest,
    SimUsage, Simulator, WorkScript,
};
use serde_json::{Value, json};

const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

/// A conversation of `steps` calls with thinking, each answered by 6 KB, ready for its next request.
fn played(mut conversation: SimClient, steps: usize) -> (Simulator, SimClient) {
    let simulator = Simulator::default();
    conversation.user("Look around.");
    for step in 0..steps {
        simulator.answer_next(
            ModelAnswer::call("read", json!({"path": step})).thinking(format!("Thought {step}.")),
        );
        conversation
            .receive(&simulator.call(&conversation.request()).body())
            .unwrap();
        conversation.results([format!("file {step}\n").repeat(900)]);
    }
    (simulator, conversation)
}

fn edited(conversation: &SimClient, change: impl FnOnce(&mut Value)) -> SimRequest {
    conversation.request().edited(change).unwrap()
}

fn remove(list: &mut Value, index: usize) {
    list.as_array_mut().unwrap().remove(index);
}

#[track_caller]
fn assert_refused(simulator: &Simulator, request: &SimRequest, words: &str) {
    let reply = simulator.call(request);
    assert!(
        reply.status == 400 && reply.text().contains(words),
        "expected {words:?}, got {}",
        reply.text()
    );
}

#[track_caller]
fn usage(simulator: &Simulator, request: &SimRequest) -> SimUsage {
    let reply = simulator.call(request);
    assert_eq!(reply.status, 200, "{}", reply.text());
    simulator.last().unwrap().usage
}

#[test]
fn a_script_plays_on_every_api_and_across_switches() {
    for stream in [true, false] {
        let simulator = Simulator::default();
        let mut conversation = SimClient {
            stream,
            ..SimClient::new(SimApi::Chat)
        };
        for (index, step) in WorkScript::new(1).take(40).enumerate() {
            conversation.switch_to(SimApi::ALL[index / 5 % 4]);
            step.begin(&simulator, &mut conversation);
            let mut answer = conversation
                .receive(&simulator.call(&conversation.request()).body())
                .unwrap();
            for call in &mut answer.calls {
                call.id.clear();
            }
            assert_eq!(answer, step.answer);
            step.finish(&mut conversation);
        }
    }
}

#[test]
fn calls_and_results_must_pair() {
    let words = [
        (
            SimApi::Chat,
            "must be a response to a preceeding",
            "must be followed by tool messages",
        ),
        (
            SimApi::Responses,
            "No tool call found",
            "No tool output found",
        ),
        (
            SimApi::Anthropic,
            "unexpected `tool_use_id`",
            "without `tool_result` blocks",
        ),
        (
            SimApi::Gemini,
            "function response turn comes immediately after",
            "number of function response parts",
        ),
    ];
    for (api, without_call, without_result) in words {
        let (simulator, conversation) = played(SimClient::new(api), 2);
        for (removed, words) in [(1, without_call), (2, without_result)] {
            let mut broken = conversation.clone();
            broken.messages.remove(removed);
            assert_refused(&simulator, &broken.request(), words);
        }
    }
}

#[test]
fn thinking_is_bound_to_its_history_unless_dropped() {
    let (simulator, mut conversation) = played(SimClient::new(SimApi::Anthropic), 3);
    usage(
        &simulator,
        &edited(&conversation, |body| {
            remove(&mut body["messages"][1]["content"], 0)
        }),
    );
    let gap = edited(&conversation, |body| {
        remove(&mut body["messages"][3]["content"], 0)
    });
    assert_refused(&simulator, &gap, "bound to a different conversation");

    let ClientMessage::Results(results) = &mut conversation.messages[2] else {
        unreachable!()
    };
    results[0].1 = "pruned".into();
    assert_refused(
        &simulator,
        &conversation.request(),
        "bound to a different conversation",
    );
    conversation.fields = json!({"thinking": {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}});
    assert_refused(
        &simulator,
        &conversation.request(),
        "Extra inputs are not permitted",
    );
    usage(
        &simulator,
        &conversation
            .request()
            .with_header("anthropic-beta", BINDING_BETA),
    );
    assert_eq!(simulator.last().unwrap().prompt.dropped_thinking, 2);
}

#[test]
fn anthropic_structure_is_enforced() {
    let (simulator, conversation) = played(SimClient::new(SimApi::Anthropic), 2);
    let cases = [
        ("/messages/0/content", json!(""), "must be non-empty"),
        (
            "/messages/0/role",
            json!("system"),
            "a system message must follow",
        ),
        (
            "/messages/4/content/0/cache_control",
            json!({"type": "ephemeral", "ttl": "1h"}),
            "must not come after",
        ),
        (
            "/messages/3/content/0/thinking",
            json!("Other."),
            "cannot be modified",
        ),
        ("/max_tokens", json!(0), "cannot be used with stream"),
    ];
    for (pointer, value, words) in cases {
        assert_refused(
            &simulator,
            &edited(&conversation, |body| {
                *body.pointer_mut(pointer).unwrap() = value
            }),
            words,
        );
    }
    let five_markers = edited(&conversation, |body| {
        body["cache_control"] = json!({"type": "ephemeral"});
        body["tools"][0]["cache_control"] = json!({"type": "ephemeral"});
    });
    assert_refused(&simulator, &five_markers, "maximum of 4");
}

#[test]
fn reasoning_and_signatures_must_come_back_intact() {
    let (simulator, conversation) = played(SimClient::new(SimApi::Responses), 1);
    let forged = edited(&conversation, |body| {
        body["input"][2]["encrypted_content"] = json!("abcd")
    });
    assert_refused(&simulator, &forged, "could not be verified");
    let alone = edited(&conversation, |body| {
        body["input"].as_array_mut().unwrap().truncate(3)
    });
    assert_refused(&simulator, &alone, "required following item");

    let (simulator, conversation) = played(SimClient::new(SimApi::Gemini), 1);
    let unsigned = edited(&conversation, |body| {
        body["contents"][1]["parts"][0]
            .as_object_mut()
            .unwrap()
            .remove("thoughtSignature");
    });
    assert_refused(&simulator, &unsigned, "missing a thought_signature");
}

#[test]
fn a_cache_is_read_until_it_expires() {
    for api in SimApi::ALL {
        let (simulator, conversation) = played(SimClient::new(api), 5);
        let before = simulator.last().unwrap().usage.prompt();
        assert!(
            before - usage(&simulator, &conversation.request()).cache_read < 128,
            "{api:?}"
        );
        simulator.set_now(START + 1801);
        assert_eq!(
            usage(&simulator, &conversation.request()).cache_read,
            0,
            "{api:?}"
        );
    }
}

#[test]
fn a_marker_looks_back_twenty_positions_and_keeps_its_lifetime() {
    let (simulator, conversation) = played(
        SimClient {
            markers: Some(Lifetime::Long),
            ..SimClient::new(SimApi::Anthropic)
        },
        2,
    );
    assert!(usage(&simulator, &conversation.request()).cache_write_long > 0);
    simulator.set_now(START + 3000);
    for (added, hits) in [(20, false), (19, true)] {
        let mut longer = conversation.clone();
        for index in 0..added {
            longer.user(format!("Note {index} of {added}."));
        }
        assert_eq!(usage(&simulator, &longer.request()).cache_read > 0, hits);
    }
}

#[test]
fn the_window_overflows_as_a_status_or_as_an_event() {
    for api in SimApi::ALL {
        let (simulator, mut conversation) = played(SimClient::new(api), 2);
        simulator.configure(|profile| profile.window = 1000);
        assert_eq!(simulator.call(&conversation.request()).status, 400);
        simulator.configure(|profile| profile.overflow_in_stream = true);
        let reply = simulator.call(&conversation.request());
        assert!(
            reply.status == 200 && conversation.receive(&reply.body()).is_err(),
            "{api:?}"
        );
    }
}

#[test]
fn a_native_compaction_keeps_later_thinking_valid() {
    let (simulator, mut conversation) = played(SimClient::new(SimApi::Anthropic), 3);
    conversation
        .headers
        .push(("anthropic-beta".into(), "compact-2026-09-04".into()));
    let mut older = SimClient {
        stream: false,
        fields: json!({"compaction": {"type": "summarize"}}),
        ..conversation.clone()
    };
    older.messages.truncate(3);
    let reply: Value = serde_json::from_slice(&simulator.call(&older.request()).body()).unwrap();
    conversation.messages.splice(
        ..3,
        [ClientMessage::Raw(
            json!({"role": "assistant", "content": reply["content"]}),
        )],
    );
    usage(&simulator, &conversation.request());
    let altered = edited(&conversation, |body| {
        body["messages"][0]["content"][0]["content"] = json!("Other.")
    });
    assert_refused(&simulator, &altered, "compaction_signature_invalid");
}

#[test]
fn a_summary_request_gets_its_sections() {
    let (simulator, mut conversation) = played(SimClient::new(SimApi::Chat), 1);
    conversation.user("Summarise under these headings:\n## Goal\n## Next steps");
    let answer = conversation
        .receive(&simulator.call(&conversation.request()).body())
        .unwrap();
    assert!(answer.text.starts_with("## Goal\n") && answer.text.contains("\n## Next steps\n"));
    assert_eq!(simulator.last().unwrap().purpose, RequestPurpose::Summary);
}

#[test]
fn gpt_6_2_drops_the_reasoning_after_an_edit_and_lists_it() {
    for (model, dropped) in [("gpt-6.2-sol", 2), ("gpt-6.1-sol", 0)] {
        let (simulator, conversation) = played(
            SimClient {
                model: model.into(),
                ..SimClient::new(SimApi::Responses)
            },
            3,
        );
        usage(&simulator, &conversation.request());
        assert_eq!(simulator.last().unwrap().prompt.dropped_thinking, 0);
        let shorten = |body: &mut Value| {
            (body["input"][4]["output"], body["stream"]) = (json!("gone"), json!(false))
        };
        let reply: Value =
            serde_json::from_slice(&simulator.call(&edited(&conversation, shorten)).body())
                .unwrap();
        assert_eq!(
            simulator.last().unwrap().prompt.dropped_thinking,
            dropped,
            "{model}"
        );
        assert_eq!(
            reply["input_transformations"]
                .as_array()
                .map_or(0, Vec::len),
            dropped,
            "{model}"
        );
    }
}

#[test]
fn the_lite_header_needs_its_fields() {
    let (simulator, mut conversation) = played(SimClient::new(SimApi::Responses), 1);
    conversation.headers.push((
        "x-openai-internal-codex-responses-lite".into(),
        "true".into(),
    ));
    assert_refused(&simulator, &conversation.request(), "all_turns");
    conversation.fields = json!({"reasoning": {"context": "all_turns"}});
    assert_refused(&simulator, &conversation.request(), "parallel_tool_calls");
    usage(
        &simulator,
        &edited(&conversation, |body| {
            body["parallel_tool_calls"] = json!(false)
        }),
    );
}

#[test]
fn a_chatgpt_login_takes_no_output_limit_and_has_no_compact_path() {
    let (simulator, mut conversation) = played(SimClient::new(SimApi::Responses), 1);
    conversation.headers.push((
        "authorization".into(),
        "Bearer eyJhbGciOiJub25lIn0.e30.x".into(),
    ));
    assert_refused(&simulator, &conversation.request(), "max_output_tokens");
    conversation.fields = json!({"max_output_tokens": null});
    assert_refused(
        &simulator,
        &edited(&conversation, |body| body["stream"] = json!(false)),
        "Stream",
    );
    usage(&simulator, &conversation.request());
    assert_eq!(
        simulator
            .call(&SimRequest {
                path: "/v1/responses/compact".into(),
                ..conversation.request()
            })
            .status,
        404
    );
}

#[test]
fn bedrock_takes_betas_only_in_the_body() {
    let (simulator, conversation) =
        played(SimClient::on_bedrock("us.anthropic.claude-sonnet-5-6"), 2);
    assert_refused(
        &simulator,
        &edited(&conversation, |body| body["stream"] = json!(true)),
        "stream: Extra inputs",
    );
    let bind = |body: &mut Value| {
        body["thinking"]["block_binding"] = json!({"prefix_mismatch_behavior": "drop_block"})
    };
    let request = edited(&conversation, bind).with_header("anthropic-beta", BINDING_BETA);
    assert_refused(&simulator, &request, "block_binding");
    usage(
        &simulator,
        &request
            .edited(|body| body["anthropic_beta"] = json!([BINDING_BETA]))
            .unwrap(),
    );
}
