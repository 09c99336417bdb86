//! Edits change their own bytes and no others.

use longhaul_providers::{Api, Extras, Fate, Insertion, Place, Prompt, Rewrite};
use serde_json::json;

use crate::samples::{self, parse, read, read_with};

const USER: usize = 2;
const THINKING: usize = 3;
const CALL: usize = 4;
const OUTPUT: usize = 5;
const IMAGE: usize = 6;

fn splice(
    prompt: &Prompt,
    edits: &[(usize, Fate)],
    insertion: Option<Insertion>,
    extras: &Extras,
) -> String {
    let mut fates = vec![Fate::Keep; prompt.items().count()];
    edits.iter().for_each(|&(item, fate)| fates[item] = fate);
    String::from_utf8(
        Rewrite {
            insertion,
            ..Rewrite::new(&fates, extras)
        }
        .apply(prompt)
        .into(),
    )
    .unwrap()
}

fn edit(api: Api, edits: &[(usize, Fate)]) -> String {
    splice(
        &read(api, samples::request(api)),
        edits,
        None,
        &Extras::default(),
    )
}

fn texts(api: Api, body: &str) -> Vec<String> {
    read(api, body)
        .items()
        .skip(USER)
        .map(|item| item.text().into_owned())
        .collect()
}

#[test]
fn a_replaced_output_is_the_only_change() {
    for api in [Api::Chat, Api::Responses, Api::Gemini] {
        let expected = samples::request(api).replace(r"first\nsecond", r#"\"gone\""#);
        assert_eq!(edit(api, &[(OUTPUT, Fate::Replace("\"gone\""))]), expected);
    }
}

#[test]
fn an_output_in_several_blocks_keeps_its_marker_and_its_image() {
    let original = samples::request(Api::Anthropic);
    let expected = original
        .replace(r#"{"type": "text", "text": "first"},"#, "")
        .replace("second", "gone");
    assert_eq!(
        edit(Api::Anthropic, &[(OUTPUT, Fate::Replace("gone"))]),
        expected
    );
}

#[test]
fn a_gemini_response_stays_an_object() {
    let response = json!({"functionResponse": {"name": "list", "response": {"files": [1, 2, 3]}}});
    let prompt = read(Api::Gemini, json!({"contents": [{"parts": [response]}]}));
    let body = parse(splice(
        &prompt,
        &[(0, Fate::Replace("gone"))],
        None,
        &Extras::default(),
    ));
    assert_eq!(
        body["contents"][0]["parts"][0]["functionResponse"]["response"],
        json!({"output": "gone"})
    );
}

#[test]
fn an_image_becomes_a_text_part() {
    for api in Api::ALL {
        let body = edit(api, &[(IMAGE, Fate::Replace("an image was here"))]);
        assert!(
            !body.contains("R0lGODlh") && texts(api, &body).concat().ends_with("an image was here"),
            "{body}"
        );
    }
}

#[test]
fn thinking_leaves_its_message_and_the_call_stays() {
    let body = parse(edit(Api::Anthropic, &[(THINKING, Fate::Remove)]));
    let call = &parse(samples::request(Api::Anthropic))["messages"][1]["content"][1];
    assert_eq!(body["messages"][1]["content"], json!([call]));
}

#[test]
fn a_checkpoint_stands_where_the_removed_messages_stood() {
    for api in Api::ALL {
        let prompt = read(api, samples::request(api));
        let before = prompt.items().nth(THINKING).unwrap().entry;
        let insertion = Insertion {
            before,
            text: "So far:\n\"all\"",
            native: None,
        };
        let body = splice(
            &prompt,
            &[(USER, Fate::Remove)],
            Some(insertion),
            &Extras::default(),
        );
        assert_eq!(texts(api, &body)[..2], [insertion.text, "Hm."]);
        let tail = edit(
            api,
            &[THINKING, CALL, OUTPUT, IMAGE].map(|item| (item, Fate::Remove)),
        );
        assert_eq!(texts(api, &tail), ["Fix it."]);
    }
}

#[test]
fn a_marker_turns_a_bare_string_into_a_part() {
    let extras = Extras {
        markers: vec![(Place::Item(USER), true)],
        ..Extras::default()
    };
    let marked = |api| {
        parse(splice(
            &read(api, samples::request(api)),
            &[],
            None,
            &extras,
        ))
    };
    let long = json!({"type": "ephemeral", "ttl": "1h"});
    let expected = json!([{"type": "text", "text": "Fix it.", "cache_control": long}]);
    assert_eq!(marked(Api::Anthropic)["messages"][0]["content"], expected);
    assert_eq!(
        marked(Api::Responses)["input"][0]["content"][0]["prompt_cache_breakpoint"],
        json!({"mode": "explicit"})
    );
}

#[test]
fn a_block_whose_marker_is_null_takes_no_second_one() {
    let content = json!([{"type": "text", "text": "Fix it.", "cache_control": null}]);
    let prompt = read(
        Api::Anthropic,
        json!({"messages": [{"role": "user", "content": content}]}),
    );
    assert!(!prompt.items().next().unwrap().part.can_take_marker());
}

#[test]
fn lengthening_reaches_nested_and_top_level_markers() {
    let prompt = read_with(
        Api::Anthropic,
        json!({"cache_control": {"type": "ephemeral"}}),
    );
    let extras = Extras {
        lengthen_before: usize::MAX,
        lengthen_automatic: true,
        ..Extras::default()
    };
    let body = parse(splice(&prompt, &[], None, &extras));
    assert_eq!(body["cache_control"]["ttl"], "1h");
    assert_eq!(
        body["messages"][2]["content"][0]["content"][1]["cache_control"]["ttl"],
        "1h"
    );
}

#[test]
fn a_setting_joins_those_that_the_client_gave() {
    let usage = Extras {
        include_usage: true,
        ..Extras::default()
    };
    for (given, sent) in [
        (json!({}), json!({"include_usage": true})),
        (
            json!({"stream_options": null}),
            json!({"include_usage": true}),
        ),
        (
            json!({"stream_options": {"include_usage": false, "other": 1}}),
            json!({"include_usage": true, "other": 1}),
        ),
    ] {
        assert_eq!(
            parse(splice(&read_with(Api::Chat, given), &[], None, &usage))["stream_options"],
            sent
        );
    }
    let prompt = read_with(Api::Anthropic, json!({"thinking": {"type": "adaptive"}}));
    let body = parse(splice(
        &prompt,
        &[],
        None,
        &Extras {
            drop_block: true,
            ..Extras::default()
        },
    ));
    let binding = json!({"prefix_mismatch_behavior": "drop_block"});
    assert_eq!(
        body["thinking"],
        json!({"type": "adaptive", "block_binding": binding})
    );
}

#[test]
fn a_text_that_cannot_leave_its_message_alone_leaves_valid_json() {
    let beside = [
        (Api::Chat, r#""tool_calls":[{"id":"c0"}]"#),
        (Api::Anthropic, r#""output_config":{"effort":"low"}"#),
    ];
    for (api, other) in beside {
        for content in [r#""Hi.""#, r#"[{"type":"text","text":"Hi."}]"#] {
            let body = format!(r#"{{"messages":[{{"role":"user","content":{content},{other}}}]}}"#);
            crate::oracle::check_splice(api, body.as_bytes(), &[2, 0]);
        }
    }
}
