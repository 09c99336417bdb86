//! A window smaller than we knew, and a harness that must compact by itself.

use longhaul_sim::{
    ClientMessage, Fault, ModelAnswer, RequestPurpose, SimApi, SimClient, SimReply, WorkScript,
};
use longhaul_tests::{Agent, Proxy, lines};
use serde_json::{Value, json};

use crate::common::*;

const NO_LIMIT: &str = "spill.enabled = false\nprune.enabled = false\n";

fn outlives_an_unknown_window(in_stream: bool) {
    on_each_api(NO_LIMIT, |proxy, mut agent| {
        proxy.provider.configure(move |profile| {
            (profile.window, profile.overflow_in_stream) = (30_000, in_stream)
        });
        agent.expects_refusals = true;
        let steps = lint_files(&mut agent, 0..60);
        assert!(steps.last().unwrap().prompt.contains("Fix the build."));
        let overflows = proxy
            .provider
            .records_of(RequestPurpose::Step)
            .iter()
            .filter(|step| step.refusal.is_some())
            .count();
        assert_eq!(
            overflows,
            1,
            "the window was not learnt: {:?}",
            proxy.provider.refusals()
        );
    });
}

#[test]
fn an_overflow_is_mended_before_the_client_sees_it_and_teaches_the_window() {
    outlives_an_unknown_window(false);
}

#[test]
fn so_is_an_overflow_that_opens_a_200_stream() {
    outlives_an_unknown_window(true);
}

#[test]
fn the_overflow_errors_of_compatible_servers_are_recognised() {
    let errors = [
        json!({"type": "exceed_context_size_error", "n_ctx": 16384, "n_prompt_tokens": 23000, "message": "the request exceeds the available context size"}),
        json!({"message": "This model's maximum context length is 16384 tokens. However, you requested 23000 tokens."}),
        json!({"message": "This model's maximum prompt length is 16384 but the request contains 23000 tokens."}),
        json!({"message": "Please reduce the length of the messages or completion."}),
    ];
    for error in errors {
        let proxy = Proxy::with_config(NO_LIMIT);
        let mut agent = proxy.agent(SimApi::Chat);
        lint_files(&mut agent, 0..15);
        proxy.provider.fail_next(
            RequestPurpose::Step,
            Fault::Reply(SimReply::json(400, &json!({"error": error}))),
        );
        assert!(agent.view().usage.prompt() < 16_384, "{error}");
    }
}

#[test]
fn a_history_far_past_the_window_is_summarised_in_pieces() {
    on_each_api(
        &format!("{NO_LIMIT}[models.\"*\"]\nwindow = 30000"),
        |proxy, mut agent| {
            proxy.provider.configure(|profile| profile.window = 30_000);
            agent.conversation = SimClient::new(agent.conversation.api);
            let steps: Vec<_> = WorkScript::new(2).take(200).collect();
            steps
                .iter()
                .for_each(|step| step.append_to(&mut agent.conversation));
            agent.user("Where were we?");
            let view = agent.view();
            assert!(
                view.prompt.contains(steps[0].user.as_ref().unwrap())
                    && view.prompt.contains(SUMMARY_PROSE)
            );
        },
    );
}

#[test]
fn one_output_larger_than_the_window_does_not_end_the_conversation() {
    on_each_api("[models.\"*\"]\nwindow = 30000", |proxy, mut agent| {
        proxy.provider.configure(|profile| profile.window = 30_000);
        agent.shell("cat dump.sql", lines("row", 400_000));
        let view = agent.shell("ls", "Makefile");
        let path = proxy.paths_in(view.prompt.results()[0])[0]
            .to_string_lossy()
            .into_owned();
        agent.read(&path, lines("row", 400_000));
        agent.expects_refusals = true;
        agent.view();
    });
}

#[test]
fn an_overflow_that_nothing_can_mend_reaches_the_client_as_it_is() {
    on_each_api("", |proxy, mut agent| {
        proxy.provider.configure(|profile| profile.window = 5000);
        agent.conversation.system = lines("rule", 40_000);
        let reply = agent.send();
        assert_eq!(
            (reply.status, reply.text()),
            (400, proxy.provider.last().unwrap().reply.text())
        );
        assert!(proxy.provider.records().len() <= 3);
    });
}

#[test]
fn an_overflow_of_content_that_we_cannot_see_teaches_no_window() {
    let attachment =
        json!({"role": "user", "content": [{"type": "input_file", "file_id": "file-manual"}]});
    let refusal =
        json!({"error": {"message": "Your input exceeds the context window of this model."}});
    for is_delta in [true, false] {
        let proxy = Proxy::with_config(NO_LIMIT);
        let mut too_large = proxy.agent(SimApi::Responses);
        if is_delta {
            too_large.conversation.fields = json!({"previous_response_id": "resp_long"});
        } else {
            too_large
                .conversation
                .messages
                .push(ClientMessage::Raw(attachment.clone()));
        }
        proxy.provider.fail_next(
            RequestPurpose::Step,
            Fault::Reply(SimReply::json(400, &refusal)),
        );
        assert_eq!(too_large.send().status, 400);

        let mut other = proxy.agent(SimApi::Responses);
        other.expects_refusals = true;
        lint_files(&mut other, 0..4);
        assert!(
            other.view().prompt.contains(&report(0)),
            "another conversation was cut; delta: {is_delta}"
        );
    }
}

/// A compacted conversation whose uploads are about to pass the size at which they are handed back.
fn near_hand_back<'a>(proxy: &'a Proxy, api: SimApi, user_agent: &str) -> Agent<'a> {
    let mut agent = proxy.agent(api);
    set_header(&mut agent, "user-agent", user_agent);
    set_header(
        &mut agent,
        if user_agent == CLAUDE_CODE {
            "x-claude-code-session-id"
        } else {
            "x-session-id"
        },
        "one",
    );
    near_hand_back_from(agent)
}

fn near_hand_back_from(mut agent: Agent) -> Agent {
    compact(&mut agent);
    while agent.conversation.request().body.len() < HAND_BACK_BYTES {
        agent.shell("cat log", lines("entry", 20_000));
    }
    agent
}

const HAND_BACK_BYTES: usize = 1 << 20;

fn handing_back() -> Proxy {
    let proxy = Proxy::with_config(&format!(
        "{COMPACTING}compact.hand_back_bytes = {HAND_BACK_BYTES}"
    ));
    proxy.provider.limit_records(8);
    proxy
}

#[test]
fn a_huge_upload_is_handed_back_as_an_overflow_and_the_harnesss_compaction_gets_through() {
    for user_agent in [CLAUDE_CODE, OPENCODE] {
        let proxy = handing_back();
        let mut agent = near_hand_back(&proxy, SimApi::Anthropic, user_agent);
        let reply = agent.send();
        assert!(
            reply.status == 400 && reply.text().contains("prompt is too long"),
            "{user_agent}: {}",
            reply.text()
        );
        proxy.settle();
        assert!(
            proxy
                .cli(&["statusline", "last"])
                .success()
                .contains("handed back to the harness")
        );

        agent.user("Your task is to create a detailed summary of the conversation so far. Respond with text only.");
        assert!(
            agent
                .ask(ModelAnswer::text("The build was being fixed."))
                .usage
                .prompt()
                < 2 * LIMIT
        );
        agent.conversation.messages.clear();
        agent.user("This session is being continued from a previous conversation. The build was being fixed.");
        let view = agent.view();
        assert!(
            view.prompt.contains("Now go on from part 4.") && !view.prompt.contains(&report(4))
        );
        assert_eq!(request_counts(&proxy).len(), 1);
    }
}

#[test]
fn a_harness_that_does_not_compact_when_told_is_not_told_again() {
    let proxy = handing_back();
    let mut agent = near_hand_back(&proxy, SimApi::Anthropic, CLAUDE_CODE);
    assert_eq!(agent.send().status, 400);
    lint_files(&mut agent, 0..3);

    agent.conversation.messages.clear();
    agent.user("This session is being continued from a previous conversation.");
    assert_eq!(
        near_hand_back_from(agent).send().status,
        400,
        "once it has compacted, it can be told again"
    );
}

#[test]
fn a_harness_that_is_unknown_or_would_fail_is_never_handed_an_error() {
    for (api, user_agent) in [
        (SimApi::Chat, "my-agent/1.0"),
        (SimApi::Responses, CODEX),
        (SimApi::Gemini, GEMINI_CLI),
    ] {
        let proxy = handing_back();
        near_hand_back(&proxy, api, user_agent).view();
    }
}

#[test]
fn the_harnesss_own_compaction_gets_our_edits_and_no_new_cut_and_the_conversation_goes_on() {
    let proxy = Proxy::with_config(PRUNING);
    let mut agent = proxy.agent(SimApi::Responses);
    set_header(&mut agent, "user-agent", CODEX);
    set_header(&mut agent, "session-id", "one");
    agent.conversation.stream = false;
    prune(&proxy, &mut agent);
    let before = lint_files(&mut agent, 20..35).pop().unwrap();
    proxy.advance(LONG_PAUSE);

    agent
        .conversation
        .messages
        .push(ClientMessage::Raw(json!({"type": "compaction_trigger"})));
    let reply: Value = serde_json::from_slice(&agent.send().body()).unwrap();
    let compaction = proxy.provider.last().unwrap();
    assert!(
        compaction.purpose == RequestPurpose::Compaction
            && compaction.prompt.extends(&before.prompt)
    );

    agent.conversation.messages.truncate(1);
    agent
        .conversation
        .messages
        .push(ClientMessage::Raw(reply["output"][0].clone()));
    assert_eq!(
        agent.view().request.body,
        agent.conversation.request().body,
        "compaction is off"
    );
    assert_eq!(request_counts(&proxy).len(), 1);
}

/// A 200 that ends for a full window, after this text.
fn full_window(api: SimApi, is_stream: bool, text: &str) -> Fault {
    const REASON: &str = "model_context_window_exceeded";
    let content = json!([{"type": "text", "text": text}]);
    let whole = match api {
        SimApi::Chat => {
            json!({"choices": [{"message": {"content": text}, "finish_reason": REASON}]})
        }
        SimApi::Anthropic => json!({"type": "message", "content": content, "stop_reason": REASON}),
        SimApi::Gemini => {
            json!({"candidates": [{"content": {"parts": content}, "finishReason": REASON.to_uppercase()}]})
        }
        SimApi::Responses => {
            let output = json!([{"content": [{"type": "output_text", "text": text}]}]);
            json!({"output": output, "incomplete_details": {"reason": REASON}})
        }
    };
    let opening = match api {
        SimApi::Chat => Some(json!({"choices": [{"delta": {"role": "assistant", "content": ""}}]})),
        SimApi::Anthropic => Some(json!({"type": "message_start", "message": {"content": []}})),
        SimApi::Responses => Some(json!({"type": "response.created"})),
        SimApi::Gemini => None,
    };
    let events = opening
        .iter()
        .chain([&whole])
        .map(|event| format!("data: {event}\n\n").into())
        .collect();
    Fault::Reply(if is_stream {
        SimReply::new(200, "text/event-stream", events)
    } else {
        SimReply::json(200, &whole)
    })
}

/// A window of which the conversation fills enough for an overflow to be likely.
fn filling(test: impl Fn(&Proxy, Agent, u64)) {
    on_each_api(
        &format!("{NO_LIMIT}models.'*'.window = 100000"),
        |proxy, mut agent| {
            lint_files(&mut agent, 0..15);
            let tokens = agent.shell("ls", "Makefile").usage.prompt();
            test(proxy, agent, tokens);
        },
    );
}

#[test]
fn an_empty_reply_that_ends_for_a_full_window_is_an_overflow() {
    for is_stream in [false, true] {
        filling(|proxy, mut agent, tokens| {
            agent.conversation.stream = is_stream;
            proxy.provider.fail_next(
                RequestPurpose::Step,
                full_window(agent.conversation.api, is_stream, ""),
            );
            assert!((1..tokens).contains(&agent.view().usage.prompt()));
        });
    }
}

#[test]
fn a_reply_that_the_window_cuts_short_is_relayed_and_the_next_view_is_smaller() {
    filling(|proxy, agent, tokens| {
        proxy.provider.fail_next(
            RequestPurpose::Step,
            full_window(agent.conversation.api, true, "I will"),
        );
        assert!(agent.send().text().contains("I will"));
        assert!(agent.view().usage.prompt() < tokens);
    });
}

#[test]
fn a_request_larger_than_a_whole_minutes_tokens_is_cut_and_a_passing_limit_is_relayed() {
    filling(|proxy, agent, tokens| {
        let api = agent.conversation.api;
        let limit = tokens * 99 / 100;
        let passing = format!(
            "Rate limit reached on tokens per min: Limit 90000, Used 80000, Requested {tokens}."
        );
        proxy
            .provider
            .fail_next(RequestPurpose::Step, Fault::error(api, 429, &passing));
        assert_eq!(agent.send().status, 429);
        let lasting = format!(
            "Request too large on tokens per min (TPM): Limit {limit}, Requested {tokens}."
        );
        proxy
            .provider
            .fail_next(RequestPurpose::Step, Fault::error(api, 429, &lasting));
        assert!((1..limit).contains(&agent.view().usage.prompt()));
    });
}
