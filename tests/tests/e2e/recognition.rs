//! Conversations are known by their content, whatever a harness does to the past.

use std::sync::Arc;

use longhaul_sim::{
    ClientMessage, ModelAnswer, SeenCall, SimApi, SimClient, ToolOutput, WorkScript,
};
use longhaul_tests::{Agent, Proxy, Setup, lines};
use serde_json::json;

use crate::common::*;

/// The next request still has the placeholders of `pruned`.
#[track_caller]
fn assert_same_edits(agent: &Agent, pruned: &SeenCall) {
    assert_eq!(
        agent.view().prompt.results()[1..20],
        pruned.prompt.results()[1..20]
    );
}

/// A pruned conversation, on a model whose thinking does not mind a changed past.
fn after_a_prune(test: impl Fn(&Proxy, Agent, &SeenCall)) {
    on_each_api(PRUNING, |proxy, mut agent| {
        if agent.conversation.api == SimApi::Anthropic {
            agent.conversation.model = "claude-sonnet-4-6".into();
        }
        let pruned = prune(proxy, &mut agent);
        agent.shell("ls", "Makefile");
        test(proxy, agent, &pruned);
    });
}

#[test]
fn moving_markers_and_retries_stay_one_conversation() {
    on_each_api("", |proxy, mut agent| {
        let steps = lint_files(&mut agent, 0..6).len() as u64;
        assert_eq!(agent.view().request.body, agent.view().request.body);
        assert_eq!(request_counts(proxy), [steps + 2]);
    });
}

#[test]
fn a_changed_system_prompt_or_tool_list_keeps_the_edits() {
    after_a_prune(|proxy, mut agent, pruned| {
        agent.conversation.system += " Today is Tuesday.";
        agent.conversation.tools.pop();
        assert_same_edits(&agent, pruned);
        assert_eq!(request_counts(proxy).len(), 1);
    });
}

#[test]
fn a_reminder_in_the_history_is_the_same_conversation() {
    const REMINDER: &str = "<system-reminder>\nThe to-do list is empty.\n</system-reminder>";
    after_a_prune(|proxy, mut agent, pruned| {
        agent
            .conversation
            .messages
            .push(ClientMessage::System(REMINDER.into()));
        agent.shell("pwd", "/work/shop");
        assert_same_edits(&agent, pruned);
        agent
            .conversation
            .messages
            .insert(3, ClientMessage::System(REMINDER.into()));
        assert_same_edits(&agent, pruned);
        agent
            .conversation
            .messages
            .retain(|message| !matches!(message, ClientMessage::System(_)));
        assert_same_edits(&agent, pruned);
        assert_eq!(request_counts(proxy).len(), 1);
    });
}

#[test]
fn a_resume_that_rewrites_the_first_message_and_the_signatures_keeps_the_edits() {
    after_a_prune(|proxy, mut agent, pruned| {
        let text = "<session_context>Today is Tuesday.</session_context>\nFix the build.".into();
        agent.conversation.messages[0] = ClientMessage::User {
            text,
            images: Vec::new(),
        };
        for message in &mut agent.conversation.messages {
            if let ClientMessage::Assistant(turn) = message {
                turn.origin = None;
            }
        }
        assert_same_edits(&agent, pruned);
        assert_eq!(request_counts(proxy).len(), 1);
    });
}

#[test]
fn an_output_that_the_harness_masks_itself_keeps_the_other_edits() {
    after_a_prune(|proxy, mut agent, pruned| {
        let ClientMessage::Results(results) = &mut agent.conversation.messages[2] else {
            unreachable!()
        };
        results[0].1 =
            ToolOutput::from("<tool_output_masked>\nmodule0 00000\n</tool_output_masked>");
        assert_same_edits(&agent, pruned);
        assert_eq!(request_counts(proxy).len(), 1);
    });
}

#[test]
fn a_switch_of_api_keeps_the_edits() {
    after_a_prune(|proxy, mut agent, pruned| {
        agent.next_turn("Try another model.");
        for api in SimApi::ALL {
            agent.conversation.switch_to(api);
            assert_eq!(
                agent.view().prompt.results()[..15],
                pruned.prompt.results()[..15],
                "to {api:?}"
            );
        }
        assert_eq!(request_counts(proxy).len(), 1);
    });
}

#[test]
fn gemini_calls_without_ids_are_told_apart() {
    let proxy = Proxy::with_config(SPILLING);
    let mut agent = proxy.agent(SimApi::Gemini);
    agent.conversation.gemini_ids = false;
    let outputs = ["first", "second", "third", "fourth"].map(|label| lines(label, 20_000));
    for pair in outputs.chunks(2) {
        agent.ask(
            ModelAnswer::call("bash", json!({"command": "make"}))
                .and_call("bash", json!({"command": "make"})),
        );
        agent.conversation.results(pair);
    }
    let files: Vec<String> = agent
        .view()
        .prompt
        .results()
        .iter()
        .map(|shown| named_file(&proxy, shown))
        .collect();
    assert_eq!(files, outputs);
    assert_eq!(request_counts(&proxy), [3]);
}

#[test]
fn a_title_call_under_the_same_id_disturbs_nothing() {
    on_each_api(SPILLING, |proxy, mut agent| {
        set_header(&mut agent, "x-session-id", "ses_1");
        agent.shell("make", lines("row", 30_000));
        let before = agent.shell("ls", "Makefile");
        let mut title = agent.clone();
        title.conversation.system = "Give this conversation a title.".into();
        title.conversation.tools.clear();
        title.conversation.messages.truncate(1);
        assert_eq!(title.view().request.body, title.conversation.request().body);
        assert!(agent.view().prompt.extends(&before.prompt));
        assert!(request_counts(proxy)[0] >= 3);
    });
}

#[test]
fn two_conversations_with_one_system_prompt_and_id_keep_separate_state() {
    on_each_api(PRUNING, |proxy, mut first| {
        set_header(&mut first, "x-claude-code-session-id", "shared");
        let mut second = first.clone();
        second.conversation.messages.clear();
        second.user("Write the release notes.");
        let pruned = prune(proxy, &mut first);
        lint_files(&mut second, 0..3);
        assert_eq!(
            second.view().prompt.results(),
            [report(0), report(1), report(2)]
        );
        assert!(first.view().prompt.extends(&pruned.prompt));
        assert_eq!(request_counts(proxy), [26, 4]);
    });
}

#[test]
fn a_sub_agent_that_copies_the_history_inherits_the_edits_and_leaves_its_parent_alone() {
    on_each_api(PRUNING, |proxy, mut parent| {
        let pruned = prune(proxy, &mut parent);
        let mut child = parent.clone();
        child.user("You are a sub-agent. Read the rest.");
        let before = parent.shell("ls", "Makefile");
        assert!(child.view().prompt.extends(&pruned.prompt));
        lint_files(&mut child, 20..35);
        proxy.advance(LONG_PAUSE);
        assert!(!child.view().prompt.contains(&report(19)));
        assert!(parent.view().prompt.extends(&before.prompt));
    });
}

#[test]
fn a_rewind_gets_the_view_of_its_own_time() {
    on_each_api(PRUNING, |proxy, mut agent| {
        lint_files(&mut agent, 30..33);
        let mut rewound = agent.clone();
        let early = rewound.view();
        prune(proxy, &mut agent);
        rewound.next_turn("Let us try another way.");
        assert!(rewound.view().prompt.extends(&early.prompt));
    });
}

#[test]
fn an_old_conversation_that_arrives_for_the_first_time_stays_valid_and_warm() {
    on_each_api("spill.above_bytes = 4096", |proxy, mut agent| {
        agent.conversation = SimClient::new(agent.conversation.api);
        let mut script = WorkScript::new(5).without_pauses();
        for step in script.by_ref().take(12) {
            step.begin(&proxy.provider, &mut agent.conversation);
            agent
                .conversation
                .receive(&proxy.provider.call(&agent.conversation.request()).body())
                .unwrap();
            step.finish(&mut agent.conversation);
        }
        let direct = proxy.provider.last().unwrap();
        assert!(
            direct
                .prompt
                .results()
                .iter()
                .any(|result| result.len() > 4096)
        );
        assert!(agent.play(script.take(4))[0].prompt.extends(&direct.prompt));
    });
}

#[test]
fn known_calls_in_a_history_that_is_not_recognised_give_a_warning_that_names_the_harness() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Chat);
    set_header(&mut agent, "user-agent", OPENCODE);
    lint_files(&mut agent, 0..4);
    agent.view();
    proxy.settle();
    agent.conversation.messages.drain(1..3);
    for message in &mut agent.conversation.messages {
        if let ClientMessage::Results(results) = message {
            results[0].1 = format!("<new_wrapper>{}</new_wrapper>", results[0].1.text).into();
        }
    }
    agent.view();
    proxy.wait_for_log("1.19.5");
}

#[test]
fn a_checkpoint_holds_where_the_harness_spells_old_results_for_another_model() {
    let respellings: [fn(&mut ToolOutput); 3] = [
        |output| {
            output.text = format!(
                "{}\n\n<system-reminder>\n9 tokens left\n</system-reminder>",
                output.text.trim()
            )
        },
        |output| {
            output.text += if output.text.is_empty() {
                "(no tool output)"
            } else {
                ""
            }
        },
        |output| {
            output.images.drain(..).for_each(|_| {
                output.text += "\n(tool image omitted: model does not support images)"
            })
        },
    ];
    let proxy = Proxy::with_config(COMPACTING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.read("empty.txt", "");
    agent.read("logo.png", with_image("An image."));
    compact(&mut agent);
    agent.next_turn("Try another model.");
    let before = agent.view();
    let has_checkpoint = |respell: fn(&mut ToolOutput), api| {
        let mut switched = agent.clone();
        switched.conversation.switch_to(api);
        for message in &mut switched.conversation.messages {
            if let ClientMessage::Results(results) = message {
                results.iter_mut().for_each(|(_, output)| respell(output));
            }
        }
        switched.view().prompt.contains(checkpoint(&before))
    };
    for respell in respellings {
        assert!(
            [SimApi::Responses, SimApi::Gemini, SimApi::Anthropic]
                .into_iter()
                .all(|api| has_checkpoint(respell, api))
        );
    }
    assert_eq!(request_counts(&proxy).len(), 1);
    assert!(!has_checkpoint(
        |output| output.text = output.text.replace("module", "other"),
        SimApi::Responses
    ));
    assert!(!has_checkpoint(
        |output| output.images.fill("R0lGODlh".into()),
        SimApi::Responses
    ));
}

/// A step whose request ends with this many messages that no later one has.
fn with_passing(agent: &mut Agent, count: usize, answer: ModelAnswer) -> Arc<SeenCall> {
    let lasting = agent.conversation.messages.len();
    (0..count)
        .for_each(|number| agent.user(&format!("It is now minute {lasting}.{count}{number}.")));
    let record = agent.ask(answer);
    agent.conversation.messages.drain(lasting..lasting + count);
    record
}

#[test]
fn a_client_that_ends_each_request_with_passing_messages_has_one_conversation_and_keeps_its_edits()
{
    for count in [1, 2] {
        on_each_api(SPILLING, |proxy, mut agent| {
            agent.conversation.gemini_ids = false;
            if agent.conversation.api == SimApi::Anthropic {
                agent.conversation.model = "claude-sonnet-4-6".into();
            }
            let mut shown: Vec<String> = Vec::new();
            for number in 0..8 {
                let call =
                    ModelAnswer::call("bash", json!({"command": format!("make part{number}")}));
                let record = with_passing(
                    &mut agent,
                    count,
                    if number % 3 == 2 {
                        ModelAnswer::text("Done.")
                    } else {
                        call
                    },
                );
                let results: Vec<String> = record
                    .prompt
                    .results()
                    .into_iter()
                    .map(String::from)
                    .collect();
                assert!(
                    results.starts_with(&shown) && results.iter().all(|result| result.len() < 9000)
                );
                shown = results;
                agent
                    .conversation
                    .results([lines(&format!("part{number}"), 20_000)]);
                if number % 3 == 2 {
                    agent.user("Go on.");
                    proxy.settle();
                    proxy.restart_with(Setup::config(SPILLING));
                }
            }
            assert_eq!(request_counts(proxy), [8]);
        });
    }
}

#[test]
fn such_a_client_keeps_its_checkpoint_when_it_masks_an_old_output_and_its_twin_stays_apart() {
    let proxy = Proxy::with_config(COMPACTING);
    let [mut agent, mut twin] = [(); 2].map(|()| proxy.agent(SimApi::Chat));
    let step = |agent: &mut Agent, count, number| {
        let record = with_passing(
            agent,
            count,
            ModelAnswer::call("bash", json!({"command": format!("lint {number}")})),
        );
        agent.conversation.results([report(number)]);
        record
    };
    for number in 0..2 {
        step(&mut agent, 1, number);
        step(&mut twin, 2, number + 100);
    }
    assert_eq!(request_counts(&proxy), [2, 2]);
    let compacted = (2..40)
        .map(|number| step(&mut agent, 1, number))
        .find(|record| !record.prompt.contains(&report(0)));
    let ClientMessage::Results(results) = &mut agent.conversation.messages[2] else {
        unreachable!()
    };
    results[0].1 = ToolOutput::from("[Old tool result content cleared]");
    assert_eq!(
        checkpoint(&step(&mut agent, 1, 40)),
        checkpoint(&compacted.unwrap())
    );
    assert_eq!(request_counts(&proxy).len(), 2);
}

#[test]
fn a_marker_of_ours_goes_before_a_passing_message_too() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.conversation.model = "claude-sonnet-4-6".into();
    agent.conversation.markers = None;
    let step = |number| {
        let record = with_passing(
            &mut agent,
            1,
            ModelAnswer::call("bash", json!({"command": format!("lint {number}")})),
        );
        agent.conversation.results([report(number)]);
        record.usage
    };
    let usage: Vec<_> = (0..6).map(step).collect();
    assert!(
        usage[5].cache_read * 10 > usage[4].prompt() * 9,
        "{usage:?}"
    );
}
