//! The requests that longhaul makes itself.

use longhaul_providers::{Api, Kind, Prompt, own};
use serde_json::json;

use crate::samples::{self, parse, read, read_with};

fn reread(api: Api, body: Vec<u8>) -> Prompt {
    read(api, String::from_utf8(body).unwrap())
}

fn hashes(prompt: &Prompt) -> Vec<u128> {
    prompt.entries.iter().map(|entry| entry.hash).collect()
}

#[test]
fn a_warm_summary_request_is_the_same_bytes_and_one_more_message() {
    for api in Api::ALL {
        let prompt = read(api, samples::request(api));
        let asked = reread(api, own::with_instruction(&prompt, "Sum up.").unwrap());
        assert_eq!(hashes(&asked)[..asked.entries.len() - 1], hashes(&prompt));
        assert_eq!(asked.cache_settings_hash(), prompt.cache_settings_hash());
        let last = asked.items().next_back().unwrap();
        assert_eq!((&last.part.kind, &*last.text()), (&Kind::User, "Sum up."));
    }
}

#[test]
fn a_request_that_forces_its_output_cannot_ask_for_a_summary() {
    for (api, forced) in [
        (Api::Anthropic, json!({"tool_choice": {"type": "any"}})),
        (
            Api::Anthropic,
            json!({"output_config": {"format": {"type": "json_schema"}}}),
        ),
        (Api::Chat, json!({"tool_choice": "required"})),
        (
            Api::Chat,
            json!({"tool_choice": {"type": "function", "function": {"name": "read"}}}),
        ),
        (
            Api::Chat,
            json!({"response_format": {"type": "json_object"}}),
        ),
        (
            Api::Responses,
            json!({"text": {"format": {"type": "json_schema"}}}),
        ),
        (
            Api::Gemini,
            json!({"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}}),
        ),
        (
            Api::Gemini,
            json!({"generationConfig": {"responseMimeType": "application/json"}}),
        ),
    ] {
        assert_eq!(
            own::with_instruction(&read_with(api, forced.clone()), "Sum up."),
            None,
            "{forced}"
        );
    }
    let plain = read_with(
        Api::Responses,
        json!({"text": {"format": {"type": "text"}}, "tool_choice": "auto"}),
    );
    assert!(own::with_instruction(&plain, "Sum up.").is_some());
}

#[test]
fn a_flattened_request_has_no_tools_and_no_history() {
    for api in Api::ALL {
        let flattened = reread(
            api,
            own::flattened(
                &read(api, samples::request(api)),
                "cheap",
                "You sum up.",
                "All.",
            ),
        );
        assert_eq!(
            flattened
                .items()
                .map(|item| item.text())
                .collect::<Vec<_>>(),
            ["You sum up.", "All."]
        );
        assert_eq!(
            flattened.model,
            if api == Api::Gemini { "model" } else { "cheap" }
        );
    }
}

#[test]
fn a_flattened_request_keeps_the_attribution_block_first() {
    let attribution = json!({"type": "text", "text": "x-anthropic-billing-header: cc_version=2"});
    let prompt = read_with(
        Api::Anthropic,
        json!({"system": [attribution, {"type": "text", "text": "Be brief."}]}),
    );
    let body = parse(own::flattened(&prompt, "cheap", "You sum up.", "All."));
    assert_eq!(
        body["system"],
        json!([attribution, {"type": "text", "text": "You sum up."}])
    );
}

#[test]
fn own_requests_stay_inside_code_assists_envelope() {
    let prompt = read(
        Api::Gemini,
        json!({"model": "m", "project": "p", "request": parse(samples::request(Api::Gemini))}),
    );
    let flattened = parse(own::flattened(&prompt, "cheap", "You sum up.", "All."));
    assert_eq!(
        (&flattened["model"], &flattened["project"]),
        (&json!("cheap"), &json!("p"))
    );
    assert_eq!(
        flattened["request"]["contents"][0]["parts"][0]["text"],
        "All."
    );
    assert_eq!(
        parse(own::keep_warm(&prompt, false).unwrap())["request"]["generationConfig"]["maxOutputTokens"],
        1
    );
}

#[test]
fn a_keep_warm_request_has_the_same_prompt_and_the_least_output() {
    for (api, can_prewarm, pointer, value) in [
        (Api::Anthropic, false, "/max_tokens", json!(0)),
        (Api::Chat, false, "/max_completion_tokens", json!(16)),
        (Api::Responses, false, "/max_output_tokens", json!(16)),
        (
            Api::Responses,
            true,
            "/prompt_cache_options/prewarm",
            json!(true),
        ),
        (
            Api::Gemini,
            false,
            "/generationConfig/maxOutputTokens",
            json!(1),
        ),
    ] {
        let prompt = read(api, samples::request(api));
        let body = own::keep_warm(&prompt, can_prewarm).unwrap();
        assert_eq!(parse(&body).pointer(pointer), Some(&value));
        assert_eq!(hashes(&reread(api, body)), hashes(&prompt));
    }
    assert_eq!(
        own::keep_warm(
            &read_with(Api::Anthropic, json!({"thinking": {"type": "enabled"}})),
            false
        ),
        None
    );
}

#[test]
fn native_compaction_leaves_out_what_the_provider_refuses() {
    let prompt = read_with(
        Api::Anthropic,
        json!({"context_management": {}, "stop_sequences": ["x"]}),
    );
    let body = parse(own::native_compaction(&prompt).unwrap().0);
    assert_eq!(body["compaction"]["type"], "summarize");
    assert!(
        ["context_management", "stop_sequences", "stream"]
            .iter()
            .all(|key| body.get(key).is_none())
    );
    let (body, suffix) =
        own::native_compaction(&read(Api::Responses, samples::request(Api::Responses))).unwrap();
    assert_eq!(
        (parse(body).as_object().unwrap().len(), suffix),
        (3, "/compact")
    );
    let items = r#"[{"type":"message"},{"type":"compaction","encrypted_content":"c2ln"}]"#;
    assert_eq!(
        own::native_summary(Api::Responses, items).unwrap(),
        items.replace(r#"{"type":"message"},"#, "")
    );
}

#[test]
fn the_lite_header_goes_only_with_its_fields() {
    let lite = json!({"model": "gpt-6.3-astra", "parallel_tool_calls": false, "reasoning": {"effort": "low", "context": "all_turns"}});
    let prompt = read_with(Api::Responses, lite);
    let keeps_header =
        |body: &[u8]| own::unfit_headers(body).all(|name| !name.ends_with("responses-lite"));
    for (model, is_lite) in [
        ("gpt-6.3-astra", true),
        ("gpt-6-luna", true),
        ("gpt-5.5", false),
    ] {
        let body = own::flattened(&prompt, model, "You sum up.", "All.");
        assert_eq!(
            (keeps_header(&body), parse(&body)["instructions"].is_null()),
            (is_lite, is_lite),
            "{model}"
        );
    }
    assert!(keeps_header(
        &own::with_instruction(&prompt, "Sum up.").unwrap()
    ));
    assert!(keeps_header(&own::compaction_trigger(&prompt).unwrap()));
    assert!(!keeps_header(&own::native_compaction(&prompt).unwrap().0));
}
