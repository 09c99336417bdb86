//! Reading paths and bodies.

use longhaul_providers::{
    Action, Api, Endpoint, Kind, MOST_VALUES, NoMemo, Operation, Prompt, Unreadable,
};
use serde_json::json;

use crate::oracle::{MapMemo, check_memo};
use crate::samples::{self, read, read_with};

fn try_read(body: &str) -> Result<usize, Unreadable> {
    let endpoint = Endpoint::of("/v1/messages").unwrap();
    Prompt::read(&endpoint, body.to_owned().into(), &NoMemo).map(|prompt| prompt.items().count())
}

#[test]
fn one_conversation_has_the_same_parts_on_each_api() {
    let said = |api| {
        let prompt = read(api, samples::request(api));
        let items = prompt
            .items()
            .filter(|item| !matches!(item.part.kind, Kind::Tool(_) | Kind::Image { .. }));
        items
            .map(|item| (item.role, item.part.kind.clone(), item.part.hash))
            .collect::<Vec<_>>()
    };
    for api in Api::ALL {
        assert_eq!(said(api), said(Api::Chat), "{api:?}");
        let prompt = read(api, samples::request(api));
        let items: Vec<_> = prompt.items().collect();
        assert_eq!(items[0].part.kind, Kind::Tool("read".into()));
        assert_eq!(
            [1, 2, 3, 5].map(|index| items[index].text()),
            ["Be brief.", "Fix it.", "Hm.", "first\nsecond"]
        );
        assert_eq!(
            (items[4].gist().action, &*items[4].gist().files),
            (Action::Read, &["café.rs".to_owned()][..])
        );
        assert_eq!(items[6].image(), Some((b"GIF89a".to_vec(), "gif")));
    }
}

#[test]
fn paths_name_the_api_the_operation_and_sometimes_the_model() {
    let vertex = "/v1/projects/p/locations/l/publishers";
    for (path, api, operation, model) in [
        (
            "/v1/messages/count_tokens",
            Api::Anthropic,
            Operation::CountTokens,
            None,
        ),
        (
            "/backend-api/codex/responses",
            Api::Responses,
            Operation::Generate,
            None,
        ),
        (
            "/v1/responses/compact",
            Api::Responses,
            Operation::Compact,
            None,
        ),
        (
            "/openai/deployments/mine/chat/completions",
            Api::Chat,
            Operation::Generate,
            Some("mine"),
        ),
        (
            "/v1beta/models/gemini-4-neon:countTokens",
            Api::Gemini,
            Operation::CountTokens,
            Some("gemini-4-neon"),
        ),
        (
            "/v1internal:streamGenerateContent",
            Api::Gemini,
            Operation::Generate,
            None,
        ),
        (
            &format!("{vertex}/anthropic/models/claude:rawPredict"),
            Api::Anthropic,
            Operation::Generate,
            Some("claude"),
        ),
    ] {
        assert_eq!(
            Endpoint::of(path),
            Some(Endpoint {
                api,
                operation,
                model: model.map(String::from)
            })
        );
    }
    for path in [
        "/v1/models",
        "/v1/responses/r1/cancel",
        &format!("{vertex}/mistralai/models/m:rawPredict"),
    ] {
        assert_eq!(Endpoint::of(path), None);
    }
}

#[test]
fn a_body_that_cannot_be_read_says_why() {
    assert_eq!(try_read(""), Err(Unreadable::NotAnObject));
    assert_eq!(
        try_read(r#"{"model":"m","messages":[{}]"#),
        Err(Unreadable::Malformed)
    );
    assert_eq!(
        try_read(r#"{"model":"m","messages":[{},]}"#),
        Err(Unreadable::Malformed)
    );
    assert_eq!(
        try_read(r#"{"model":"m"}"#),
        Err(Unreadable::Lacks("messages"))
    );
    assert_eq!(
        try_read(r#"{"messages":[]}"#),
        Err(Unreadable::Lacks("model"))
    );
    assert_eq!(
        try_read(r#"{"model":"m","messages":[{"role" "user"}]}"#),
        Err(Unreadable::Malformed)
    );
}

#[test]
fn any_depth_of_nesting_is_read() {
    let nested = format!("{}{}", "[".repeat(500_000), "]".repeat(500_000));
    let call = format!(r#"{{"type":"tool_use","name":"deep","input":{{"value":{nested}}}}}"#);
    assert_eq!(
        try_read(&format!(
            r#"{{"model":"m","messages":[{{"role":"assistant","content":[{call}]}}]}}"#
        )),
        Ok(1)
    );
}

#[test]
fn a_body_of_countless_tiny_values_is_not_unfolded() {
    let values = vec!["0"; MOST_VALUES + 2].join(",");
    let body = format!(r#"{{"model":"m","messages":[{{"content":[{values}]}}]}}"#);
    assert_eq!(try_read(&body), Err(Unreadable::TooManyValues));
    assert_eq!(
        try_read(&body.replace("[0", "\"0").replace("0]", "0\"")),
        Ok(1)
    );
}

#[test]
fn of_two_members_with_one_name_the_last_counts() {
    let body =
        r#"{"input":[{"role":"user","content":"one"}],"input":"two","store":true,"store":false}"#;
    let prompt = read(Api::Responses, body);
    assert_eq!(
        prompt.items().map(|item| item.text()).collect::<Vec<_>>(),
        ["two"]
    );
    assert!(!prompt.is_kept_by_provider());
}

#[test]
fn requests_that_lack_their_past_are_deltas() {
    assert!(read_with(Api::Responses, json!({"previous_response_id": "r1"})).is_delta);
    assert!(
        read_with(
            Api::Responses,
            json!({"input": [{"type": "item_reference", "id": "m1"}]})
        )
        .is_delta
    );
    assert!(
        read_with(
            Api::Anthropic,
            json!({"thread": {"type": "continue", "previous_message_id": "r1"}})
        )
        .is_delta
    );
    assert!(read_with(Api::Gemini, json!({"cachedContent": "cachedContents/1"})).is_delta);
    assert!(!read_with(Api::Responses, json!({"previous_response_id": null})).is_delta);
    assert!(!read_with(Api::Anthropic, json!({"thread": {"type": "create"}})).is_delta);
}

#[test]
fn a_memo_changes_nothing_as_a_history_grows_changes_and_shrinks() {
    let memo = MapMemo::default();
    for length in (0..100).chain([70, 40, 33, 32, 31]) {
        for changed in [None, Some(length / 2)] {
            let text = |index| {
                if Some(index) == changed {
                    "changed".into()
                } else {
                    format!("text {}", index % 40)
                }
            };
            let messages: Vec<_> = (0..length)
                .map(|index| json!({"role": "user", "content": text(index)}))
                .collect();
            check_memo(
                Api::Chat,
                json!({"messages": messages}).to_string().as_bytes(),
                &memo,
            );
        }
    }
}

/// Stored fingerprints are made of these, so a change would make every conversation a stranger.
#[test]
fn hashes_are_the_same_in_every_release() {
    let prompt = read(Api::Anthropic, samples::request(Api::Anthropic));
    assert_eq!(
        prompt
            .items()
            .map(|item| item.part.hash)
            .fold(0, longhaul_providers::mix),
        10_799_290_296_367_313_653
    );
}
