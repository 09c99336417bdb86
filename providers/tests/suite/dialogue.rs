//! What a message keeps when the steps around it leave.

use longhaul_providers::{Api, Extras, Fate, Kind, Note, Rewrite, Role};
use serde_json::{Value, json};

use crate::samples::{parse, read};

fn history_key(api: Api) -> &'static str {
    match api {
        Api::Responses => "input",
        Api::Gemini => "contents",
        _ => "messages",
    }
}

/// The messages once all calls, results and reasoning have left, with a note in this role before the last.
fn dialogue(api: Api, model: &str, messages: Vec<Value>, role: Role) -> Vec<Value> {
    let prompt = read(api, json!({"model": model, history_key(api): messages}));
    let leaves = |kind: &Kind| matches!(kind, Kind::Call(_) | Kind::Output(_) | Kind::Thinking);
    let fates: Vec<_> = prompt
        .items()
        .map(|it| {
            if leaves(&it.part.kind) {
                Fate::Remove
            } else {
                Fate::Keep
            }
        })
        .collect();
    let notes = [Note::new(prompt.entries.len() - 1, role, "Noted.")];
    let body = Rewrite {
        notes: &notes,
        ..Rewrite::new(&fates, &Extras::default())
    }
    .apply(&prompt);
    parse(str::from_utf8(&body).unwrap())[history_key(api)]
        .as_array()
        .unwrap()
        .clone()
}

fn user(api: Api) -> Value {
    match api {
        Api::Gemini => json!({"role": "user", "parts": [{"text": "Go on."}]}),
        _ => json!({"role": "user", "content": "Go on."}),
    }
}

/// A remark, a call and its result. The remark has the field `key`, and all that refers to what leaves says "gone".
fn step(api: Api, key: &str, value: &str) -> Vec<Value> {
    match api {
        Api::Chat => vec![
            json!({"role": "assistant", key: value, "content": [{"type": "text", "text": "Hm.", "inner": value}],
                "reasoning_content": "gone", "reasoning_details": [{"data": "gone"}], "tool_calls": [{"id": "gone"}]}),
            json!({"role": "tool", "tool_call_id": "gone", "content": "gone"}),
        ],
        Api::Responses => vec![
            json!({"type": "message", "role": "assistant", "id": "gone", key: value,
                "content": [{"type": "output_text", "text": "Hm.", "annotations": ["gone"], "inner": value}]}),
            json!({"type": "function_call", "call_id": "gone", "name": "ls"}),
            json!({"type": "function_call_output", "call_id": "gone", "output": "gone"}),
        ],
        Api::Anthropic => vec![
            json!({"role": "assistant", key: value, "content": [
                {"type": "text", "text": "Hm.", "citations": ["gone"], "inner": value}, {"type": "tool_use", "id": "gone"}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "gone", "content": "gone"}]}),
        ],
        Api::Gemini => vec![
            json!({"role": "model", key: value, "parts": [
                {"text": "Hm.", "thoughtSignature": "gone", "inner": value}, {"functionCall": {"name": "gone"}}]}),
            json!({"role": "user", "parts": [{"functionResponse": {"name": "gone", "response": {"output": "gone"}}}]}),
        ],
    }
}

fn three_steps(api: Api) -> Vec<Value> {
    let steps = [
        step(api, "name", "one"),
        step(api, "mood", "two"),
        step(api, "name", "three"),
    ];
    [vec![user(api)], steps.concat(), vec![user(api)]].concat()
}

#[test]
fn a_reply_keeps_its_own_fields_also_where_replies_are_joined() {
    for api in Api::ALL {
        for model in ["gpt-5.5", "deepseek-v4"] {
            let kept = dialogue(api, model, three_steps(api), Role::User);
            assert!(!json!(kept).to_string().contains("gone"), "{kept:?}");
            for (key, value) in [("name", "one"), ("mood", "two"), ("name", "three")] {
                let message = kept.iter().find(|message| message[key] == value);
                let inner = format!(r#""inner":"{value}""#);
                assert!(
                    message.is_some_and(|message| message.to_string().contains(&inner)),
                    "{api:?}: {kept:?}"
                );
            }
        }
    }
}

#[test]
fn an_open_model_gets_alternating_roles_and_a_reasoning_field_on_every_reply() {
    let recalled = [three_steps(Api::Chat), vec![user(Api::Chat)]].concat();
    let kept = dialogue(Api::Chat, "deepseek-v4", recalled, Role::Assistant);
    let roles: Vec<_> = kept
        .iter()
        .map(|message| message["role"].as_str().unwrap())
        .collect();
    assert_eq!(
        roles,
        [
            "user",
            "assistant",
            "user",
            "assistant",
            "user",
            "assistant",
            "user"
        ]
    );
    assert!(
        kept.iter()
            .skip(1)
            .step_by(2)
            .all(|reply| reply["reasoning_content"] == " "),
        "{kept:?}"
    );
}

fn for_one_turn() -> Value {
    json!({"role": "system", "content": "Be brief.", "clear_at": "next_user_message"})
}

#[test]
fn a_lasting_system_message_never_joins_one_that_expires() {
    let api = Api::Anthropic;
    let mut silent = step(api, "name", "one");
    silent[0]["content"].as_array_mut().unwrap().remove(0);
    let rule = json!({"role": "system", "content": "Never push."});
    let effort = json!({"role": "system", "content": [], "output_config": {"effort": "low"}});
    for systems in [
        [for_one_turn(), rule.clone(), effort.clone()],
        [rule, effort, for_one_turn()],
    ] {
        let steps = systems
            .into_iter()
            .flat_map(|system| [vec![system], silent.clone()].concat());
        let messages = [user(api)]
            .into_iter()
            .chain(steps)
            .chain([json!({"role": "assistant", "content": "Done."})]);
        let kept = dialogue(api, "claude-opus-5-6", messages.collect(), Role::User);
        let content = json!([{"type": "text", "text": "Never push."}]);
        assert_eq!(
            kept[1],
            json!({"role": "system", "content": content, "output_config": {"effort": "low"}})
        );
    }
}

#[test]
fn a_system_message_that_expires_takes_no_marker() {
    let prompt = read(
        Api::Anthropic,
        json!({"messages": [user(Api::Anthropic), for_one_turn()]}),
    );
    assert_eq!(
        prompt
            .items()
            .map(|item| item.part.can_take_marker())
            .collect::<Vec<_>>(),
        [true, false]
    );
}
