//! Usage as servers really report it: mixed, split, repeated and zeroed.

use longhaul_providers::{Api, Reply};
use serde_json::{Value, json};

use crate::oracle::tap;

/// A stream with one event for each usage object.
fn reported(api: Api, usages: Value) -> Reply {
    let event = |usage| format!("data: {}\n\n", json!({"usage": usage}));
    tap(
        api,
        true,
        usages
            .as_array()
            .unwrap()
            .iter()
            .map(event)
            .collect::<String>()
            .as_bytes(),
        64,
    )
}

/// Fresh input, read, written and output.
fn parts(reply: &Reply) -> Option<[u64; 4]> {
    reply.usage.map(|usage| {
        [
            usage.input,
            usage.read(),
            usage.cache_write + usage.cache_write_long,
            usage.output,
        ]
    })
}

#[test]
fn each_token_is_counted_once_whatever_the_fields_are_called() {
    let cases = json!([
        ["chat", [{"prompt_tokens": 1000, "completion_tokens": 5, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 200}]],
        ["chat", [{"prompt_tokens": 100, "completion_tokens": 5, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 200}]],
        ["chat", [{"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 1005, "prompt_tokens_details": {"cached_tokens": 700, "cache_write_tokens": 200}}]],
        ["chat", [{"input_tokens": 100, "output_tokens": 5, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 200}]],
        ["chat", [{"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 700, "cache_write_tokens": 200}}, {"completion_tokens": 5}]],
        ["chat", [{"prompt_tokens": 1000, "completion_tokens": 5, "cached_tokens": 700, "cache_write_tokens": 200}, {"prompt_tokens": 0, "completion_tokens": 0}]],
        ["responses", [{"prompt_tokens": 1000, "completion_tokens": 5, "input_tokens": 0, "prompt_tokens_details": {"cached_tokens": 700, "cache_write_tokens": 200}}]],
        ["anthropic", [{"input_tokens": 100, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 200}, {"input_tokens": 0, "cache_read_input_tokens": 0, "output_tokens": 5}]],
        ["anthropic", [{"input_tokens": 0, "output_tokens": 0}, {"input_tokens": 100, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 200, "output_tokens": 5}]],
        ["anthropic", [{"input_tokens": 1000}, {"cache_read_input_tokens": 700, "cache_creation_input_tokens": 200, "output_tokens": 5}]],
        ["anthropic", [{"input_tokens": 1000}, {"input_tokens": 100, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 200, "output_tokens": 5}]],
        ["anthropic", [{"input_tokens": 100}, {"cache_read_input_tokens": 700, "cache_creation_input_tokens": 200, "output_tokens": 5}]],
        ["anthropic", [{"input_tokens": 100, "prompt_tokens": 1000, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 200, "output_tokens": 5}]],
    ]);
    for case in cases.as_array().unwrap() {
        let reply = reported(
            serde_json::from_value(case[0].clone()).unwrap(),
            case[1].clone(),
        );
        assert_eq!(
            (parts(&reply), reply.is_estimated),
            (Some([100, 700, 200, 5]), false),
            "{case}"
        );
    }
}

#[test]
fn reasoning_is_billed_once_whether_it_is_counted_within_or_apart() {
    for (completion, reasoning, total, output, is_estimated) in [
        (100, Some(60), Some(1100), 100, false),
        (100, Some(60), Some(1160), 160, false),
        (0, Some(60), Some(1060), 60, false),
        (100, Some(300), None, 400, false),
        (100, None, Some(1400), 400, true),
    ] {
        let details = json!({"reasoning_tokens": reasoning});
        let usage = json!({"prompt_tokens": 1000, "completion_tokens": completion, "total_tokens": total, "completion_tokens_details": details});
        let reply = reported(Api::Chat, json!([usage]));
        assert_eq!(
            (parts(&reply), reply.is_estimated),
            (Some([1000, 0, 0, output]), is_estimated),
            "{usage}"
        );
    }
}

#[test]
fn a_prompt_of_zero_is_unknown_and_not_free() {
    let reply = reported(
        Api::Chat,
        json!([{"prompt_tokens": 0, "completion_tokens": 7, "total_tokens": 7}]),
    );
    assert_eq!((reply.usage, reply.output_tokens()), (None, 7));
}

#[test]
fn our_estimate_settles_only_what_it_leaves_in_no_doubt() {
    let plain = json!({"input_tokens": 10_000, "cache_read_input_tokens": 9000});
    let from_anthropic =
        json!({"input_tokens": 10_000, "cache_read_input_tokens": 9000, "cache_creation": {}});
    for (usage, expected, input) in [
        (&plain, 10_500, 1000),
        (&plain, 14_000, 10_000),
        (&plain, 19_000, 10_000),
        (&from_anthropic, 10_500, 10_000),
    ] {
        let mut reply = reported(Api::Anthropic, json!([usage]));
        reply.check_against(expected);
        assert_eq!(
            (parts(&reply), reply.is_estimated),
            (Some([input, 9000, 0, 0]), input == 1000),
            "{expected}"
        );
    }
}

#[test]
fn a_reported_charge_includes_what_the_users_own_key_paid() {
    let charge = |usage| reported(Api::Chat, json!([usage])).charge;
    let details = json!({"upstream_inference_cost": 2.0});
    assert_eq!(
        charge(json!({"cost": 0.25, "is_byok": false, "cost_details": details})),
        Some(0.25)
    );
    assert_eq!(
        charge(json!({"cost": 0.25, "is_byok": true, "cost_details": details})),
        Some(2.25)
    );
    assert_eq!(
        [
            charge(json!({"cost": -1})),
            charge(json!({"cost": 0.25, "is_byok": true}))
        ],
        [None, None]
    );
}

#[test]
fn modifiers_stack_across_events() {
    let reply = reported(
        Api::Anthropic,
        json!([{"inference_geo": "us"}, {"speed": "fast"}, {"output_tokens": 5}]),
    );
    assert_eq!(reply.service_tier.unwrap(), "fast+us");
}

#[test]
fn a_refusal_before_any_output_is_billed_only_in_some_categories() {
    let read = |body: Value| tap(Api::Anthropic, false, body.to_string().as_bytes(), 64);
    for (category, output, charge) in [
        (Some("cyber"), 0, Some(0.0)),
        (None, 0, Some(0.0)),
        (Some("bio"), 0, None),
        (Some("cyber"), 40, None),
    ] {
        let usage = json!({"input_tokens": 900, "output_tokens": output});
        let reply = read(
            json!({"stop_reason": "refusal", "stop_details": {"category": category}, "usage": usage}),
        );
        assert_eq!(reply.charge, charge, "{category:?} after {output}");
    }
    for (category, billed_passes) in [("cyber", 1), ("bio", 2)] {
        let content = json!([{"type": "fallback", "trigger": {"category": category}}, {"type": "text", "text": "Yes."}]);
        let passes = json!([{"type": "message", "input_tokens": 900}, {"type": "fallback_message", "input_tokens": 900, "output_tokens": 9}]);
        let reply = read(
            json!({"content": content, "stop_reason": "end_turn", "usage": {"iterations": passes}}),
        );
        assert_eq!(
            (reply.passes.len(), reply.charge),
            (billed_passes, None),
            "{category}"
        );
    }
}

#[test]
fn a_usage_that_was_set_and_not_read_outlasts_the_check_against_our_estimate() {
    let usage = longhaul_providers::Usage {
        input: 10,
        cache_read: Some(990),
        ..Default::default()
    };
    let mut reply = longhaul_providers::Reply::default();
    reply.usage = Some(usage);
    reply.check_against(1000);
    assert_eq!(reply.usage, Some(usage));
}
