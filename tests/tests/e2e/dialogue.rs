//! What was said stays in place when the tool steps around it leave.

use longhaul_sim::{ClientMessage, ModelAnswer, SeenCall, SimApi, SimRole, UnitContent};
use longhaul_tests::{Agent, Proxy, lines};
use serde_json::{Value, json};

use crate::common::*;

const PROPOSAL: &str =
    "I suggest a separator between the \"two\" lists, or else <summary> tags. Which shall it be?";
const REMARK: &str =
    "The parser drops the last token, so I will mend the loop and leave the lexer as it is.";

fn reply(agent: &mut Agent, text: &str, user: &str) {
    agent.ask(ModelAnswer::text(text).thinking("That is all."));
    agent.user(user);
}

fn remark(agent: &mut Agent, text: &str) {
    agent.ask(
        ModelAnswer::text(text)
            .and_call("bash", json!({"command": "make"}))
            .thinking("First a build."),
    );
    agent.conversation.results(["ok"]);
}

/// The texts of a view, each with its role.
fn said(view: &SeenCall) -> Vec<(SimRole, &str)> {
    let texts = view
        .prompt
        .units
        .iter()
        .filter(|unit| matches!(unit.content, UnitContent::Text(_)));
    texts
        .filter(|unit| unit.role != SimRole::System)
        .map(|unit| (unit.role, unit.content.text()))
        .collect()
}

#[test]
fn requests_replies_and_telling_remarks_stay_in_their_roles_with_a_note_at_the_gap() {
    on_each_api(COMPACTING, |_, mut agent| {
        reply(&mut agent, "Hello.", "Tidy the lists.");
        remark(&mut agent, REMARK);
        remark(&mut agent, "Now the tests:");
        reply(&mut agent, PROPOSAL, "yes, the first");
        remark(&mut agent, REMARK);
        let view = (0..30)
            .map(|number| agent.shell("lint", report(number)))
            .last()
            .unwrap();
        let said = said(&view);
        let start = said
            .iter()
            .position(|(_, text)| *text == "Tidy the lists.")
            .unwrap();
        let expected = [
            (SimRole::User, "Tidy the lists."),
            (SimRole::Assistant, REMARK),
            (
                SimRole::User,
                "[longhaul: 2 tool calls taken out, steps 2 to 3.]",
            ),
            (SimRole::Assistant, PROPOSAL),
            (SimRole::User, "yes, the first"),
            (SimRole::Assistant, REMARK),
        ];
        assert_eq!(said[start..start + 6], expected);
    });
}

#[test]
fn the_older_dialogue_is_read_from_the_cache_at_the_next_compaction() {
    let proxy = Proxy::with_config(&COMPACTING.replace("30000", "60000"));
    let mut agent = proxy.agent(SimApi::Anthropic);
    let long_reply = lines("finding", 15_000);
    reply(&mut agent, &long_reply, "Thanks. Go on.");
    let first = compact(&mut agent);
    let second = compact(&mut agent);
    assert!(second.prompt.contains(&long_reply));
    assert!(
        second.usage.cache_read > first.usage.cache_read + 3500,
        "{:?} after {:?}",
        second.usage,
        first.usage
    );
}

#[test]
fn the_roles_alternate_for_a_model_whose_template_may_demand_it() {
    let proxy = Proxy::with_config(COMPACTING);
    let mut agent = proxy.agent(SimApi::Chat);
    agent.conversation.model = "devstral-small".into();
    remark(&mut agent, REMARK);
    remark(&mut agent, REMARK);
    agent.read("src/main.rs", lines("source", 3000));
    compact(&mut agent);
    let view = compact(&mut agent).request.json().unwrap();
    let messages = view["messages"].as_array().unwrap();
    let roles: Vec<&str> = messages
        .iter()
        .map(|message| message["role"].as_str().unwrap())
        .collect();
    let is_refused =
        |pair: &[&str]| matches!(pair, ["user" | "tool", "user"] | ["assistant", "assistant"]);
    assert!(!roles.windows(2).any(is_refused), "{roles:?}");
}

#[test]
fn with_age_a_reply_shrinks_to_its_first_lines_and_then_leaves_and_the_view_says_so() {
    on_each_api(COMPACTING, |proxy, mut agent| {
        proxy.provider.limit_records(8);
        for turn in 0..60 {
            reply(
                &mut agent,
                &lines(&format!("reply{turn}"), 3000),
                &format!("This is request {turn}."),
            );
        }
        let view = agent.view();
        assert!(view.usage.prompt() <= LIMIT);
        assert!((0..60).all(|turn| view.prompt.contains(&format!("This is request {turn}."))));
        let form = |turn| {
            let has = |text: String| view.prompt.contains(&text);
            [
                has(format!("Your reply began: \"reply{turn} 00000 ")),
                has(lines(&format!("reply{turn}"), 3000)),
            ]
        };
        let mut forms: Vec<[bool; 2]> = (0..60).map(form).collect();
        forms.dedup();
        assert_eq!(forms, [[false, false], [true, false], [false, true]]);
        let text = view.prompt.text();
        let warning = text
            .find("Your replies to the next messages are also only in the files.")
            .unwrap();
        assert!(warning < text.find("This is request 0.").unwrap());
    });
}

#[test]
fn a_pasted_log_is_abridged_and_filed_and_the_words_around_it_stay() {
    let log: String = (0..150)
        .map(|line| format!("2026-03-01T10:{line:02}:00 worker={line} status=500\n"))
        .collect();
    let message = format!("It fails like this:\n{log}But never restart the workers.\n{log}Why?");
    let proxy = Proxy::with_config(COMPACTING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.next_turn(&message);
    compact(&mut agent);
    let view = compact(&mut agent);
    let shown = view
        .prompt
        .user_texts()
        .into_iter()
        .find(|text| text.starts_with("It fails like this:"))
        .unwrap();
    assert!(
        shown.contains("But never restart the workers.")
            && shown.contains("Why?")
            && shown.len() < 3000,
        "{shown}"
    );
    assert_eq!(named_file(&proxy, shown), message);
}

#[test]
fn past_their_budget_the_longest_old_messages_go_to_files() {
    let essay = "Please keep all of these words in mind as you work.\n".repeat(600);
    let proxy = Proxy::with_config(COMPACTING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.next_turn(&essay);
    agent.next_turn("Use tabs.");
    let view = compact(&mut agent);
    assert!(view.prompt.contains("Use tabs.") && !view.prompt.contains(&essay));
    let shown = view
        .prompt
        .user_texts()
        .into_iter()
        .find(|text| text.starts_with("Please keep"))
        .unwrap();
    assert_eq!(named_file(&proxy, shown), essay);
}

#[test]
fn when_the_users_words_outgrow_their_share_their_rules_leave_last() {
    let proxy = Proxy::with_config(&format!("{COMPACTING}compact.user_words_share = 0.05"));
    proxy.provider.limit_records(8);
    let mut agent = proxy.agent(SimApi::Chat);
    agent.next_turn("From now on, use tabs.");
    for turn in 0..20 {
        agent.next_turn(&format!(
            "Look at part {turn}. {}",
            "It has a fault in it somewhere. ".repeat(14)
        ));
    }
    let view = compact(&mut agent);
    assert!(
        view.prompt.contains("From now on, use tabs.") && view.prompt.contains("Look at part 19.")
    );
    assert!(
        !view.prompt.contains("Look at part 0.")
            && view.prompt.contains("1 user message taken out")
    );
}

#[test]
fn the_passing_of_days_is_marked_and_indexed() {
    let proxy = Proxy::with_config(COMPACTING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    let noon = 1_830_340_800; // 2028-01-01
    proxy.advance_to(noon);
    agent.next_turn("Start on the parser.");
    agent.next_turn("Back from the holidays.");
    proxy.advance_to(noon + 3 * 86_400);
    compact(&mut agent);
    let view = compact(&mut agent);
    let texts = view.prompt.user_texts();
    let back = texts
        .iter()
        .position(|text| *text == "Back from the holidays.")
        .unwrap();
    assert!(texts[0].contains("It began on 2028-01-01."), "{}", texts[0]);
    assert_eq!(
        texts[back - 1],
        "[longhaul: Now it is 2028-01-04, 3 days later.]"
    );
    let index = named_file(&proxy, checkpoint(&view));
    assert!(
        index.contains("step 1, 2028-01-01: Start on the parser.\n"),
        "{index}"
    );
    assert!(index.contains("step 2, 2028-01-04: Back from"), "{index}");
    assert!(named_file(&proxy, &index).contains("[step 1: user]\nStart on the parser.\n"));
}

#[test]
fn the_images_of_the_request_in_progress_stay_with_it() {
    let proxy = Proxy::with_config("compact.limit_tokens = 30000\npreset = 'thrifty'");
    let mut agent = proxy.agent(SimApi::Anthropic);
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}});
    let content = json!([{"type": "text", "text": "Make it look like this."}, image]);
    agent.ask(ModelAnswer::text("Hello."));
    agent.conversation.messages.push(ClientMessage::Raw(
        json!({"role": "user", "content": content}),
    ));
    for number in 0..60 {
        agent.tool(
            "write",
            json!({"path": format!("page{number}.css"), "content": report(number)}),
            report(number),
        );
    }
    let view = agent.view();
    assert!(view.prompt.contains(SUMMARY_PROSE));
    let holds_both = |message: &Value| {
        let blocks = message["content"].as_array().cloned().unwrap_or_default();
        blocks.windows(2).any(|pair| {
            pair[0]["text"] == content[0]["text"] && pair[1]["source"] == image["source"]
        })
    };
    assert!(
        view.request.json().unwrap()["messages"]
            .as_array()
            .unwrap()
            .iter()
            .any(holds_both)
    );
}

#[test]
fn an_image_in_any_encoding_goes_to_a_file() {
    for (data, extension) in [("iVBORw0KGgr7_-__", "png"), ("AAAAGGZ0eXBoZWlj", "heic")] {
        let proxy = Proxy::with_config(PRUNING);
        let mut agent = proxy.agent(SimApi::Anthropic);
        agent.shell(
            "screenshot",
            longhaul_sim::ToolOutput {
                images: vec![data.into()],
                .."ok".into()
            },
        );
        let view = prune(&proxy, &mut agent);
        assert_eq!(view.prompt.images(), 0);
        assert!(
            proxy
                .paths_in(&view.prompt.text())
                .iter()
                .any(|path| path.extension().unwrap() == extension)
        );
    }
}

#[test]
fn the_first_request_comes_back_once_where_a_resumed_harness_has_dropped_it() {
    let proxy = Proxy::with_config(COMPACTING);
    let mut agent = proxy.agent(SimApi::Gemini);
    let times_asked = |view: &SeenCall| {
        said(view)
            .iter()
            .filter(|line| **line == (SimRole::User, "Fix the build."))
            .count()
    };
    assert_eq!(times_asked(&compact(&mut agent)), 1);

    let text = "<session_context>Today is Tuesday.</session_context>".into();
    agent.conversation.messages[0] = ClientMessage::User {
        text,
        images: Vec::new(),
    };
    assert_eq!(times_asked(&agent.view()), 1);
    assert_eq!(times_asked(&compact(&mut agent)), 1);
}
