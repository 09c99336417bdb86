//! Prices, tiers and cache rules.

use longhaul_providers::catalogue::{CacheStyle, Catalogue, Model};
use longhaul_providers::{Api, Usage};

const NOW: f64 = 1_799_000_000.0;

fn find(name: &str) -> Model {
    Catalogue::default().find(name, Api::Anthropic, NOW)
}

#[track_caller]
fn assert_usd(name: &str, usage: Usage, tier: Option<&str>, expected: f64) {
    let usd = find(name).prices.unwrap().usd(&usage, tier);
    assert!(
        (usd - expected).abs() < 1e-9,
        "{name}: {usd} is not {expected}"
    );
}

fn fresh(input: u64, output: u64) -> Usage {
    Usage {
        input,
        output,
        ..Usage::default()
    }
}

#[test]
fn each_kind_of_token_has_its_own_rate() {
    let usage = Usage {
        input: 1,
        cache_read: Some(10),
        cache_write: 100,
        cache_write_long: 1000,
        output: 10_000,
    };
    assert_usd(
        "claude-opus-5-5",
        usage,
        None,
        (4.0 + 2.0 + 500.0 + 8000.0 + 200_000.0) / 1e6,
    );
    assert_usd(
        "claude-opus-5-6",
        usage,
        None,
        (4.0 + 2.0 + 500.0 + 8000.0 + 200_000.0) / 1e6,
    );
    assert_usd(
        "gpt-6.1-sol",
        usage,
        None,
        (2.0 + 1.0 + 250.0 + 5000.0 + 100_000.0) / 1e6,
    );
    assert_usd(
        "claude-opus-4-5",
        usage,
        None,
        (5.0 + 5.0 + 625.0 + 10_000.0 + 250_000.0) / 1e6,
    );
}

#[test]
fn a_tier_reprices_the_whole_call_from_one_token_past_its_start() {
    assert_usd("claude-haiku-5-5", fresh(100_000, 1000), None, 0.0105);
    assert_usd("claude-haiku-5-5", fresh(100_001, 1000), None, 0.052_500_5);
    assert_usd(
        "gpt-6.2-sol",
        Usage {
            cache_read: Some(300_000),
            ..fresh(0, 1000)
        },
        None,
        0.075,
    );
    assert_usd("gemini-2.5-pro", fresh(200_000, 1000), None, 0.26);
    assert_usd("gemini-2.5-pro", fresh(400_000, 1000), None, 1.015);
    assert_usd("gemini-4-neon", fresh(1_000_000, 0), None, 3.0);
}

#[test]
fn a_service_tier_scales_the_price() {
    for (name, tier, usd) in [
        ("gpt-6.2-sol", "priority", 0.4),
        ("gpt-6.2-sol", "flex", 0.1),
        ("gpt-6.2-sol", "ultrafast", 1.2),
        ("gpt-5.5", "priority", 1.25),
        ("gpt-5.5", "fast", 1.25),
        ("gemini-4-neon", "priority", 0.54),
        ("gemini-3.8-flash", "priority", 0.27),
        ("claude-fable-5-2", "fast+us", 1.76),
    ] {
        assert_usd(name, fresh(100_000, 0), Some(tier), usd);
    }
}

#[test]
fn routers_dates_and_dots_name_the_same_model() {
    for name in [
        "anthropic/claude-haiku-4.5",
        "claude-haiku-4-5-20251001",
        "claude-haiku-4-5@20251001",
        "Claude-Haiku-4-5[1m]",
        "global.anthropic.claude-haiku-4-5-20251001-v1:0",
    ] {
        assert_eq!(find(name), find("claude-haiku-4-5"), "{name}");
    }
}

#[test]
fn an_unknown_model_is_unpriced_and_has_no_window() {
    for name in ["our-own-finetune", "", "/", "-20"] {
        assert_eq!(
            (find(name).prices, find(name).window),
            (None, None),
            "{name}"
        );
    }
}

#[test]
fn a_free_or_self_hosted_model_does_not_get_the_price_of_its_namesake() {
    for name in [
        "deepseek/deepseek-chat:free",
        "deepseek-v4-pro-free",
        "kimi-k2.5-FREE",
    ] {
        assert_usd(name, fresh(100_000, 1000), None, 0.0);
    }
    for name in [
        "deepseek-r1:latest",
        "deepseek-r1",
        "deepseek-r1-32b",
        "claude-sonnet-4-6:latest",
        "ollama/deepseek-chat",
        "DeepSeek-V4-Flash-Q4_K_M.gguf",
        "/models/deepseek-v4-flash",
        "mlx-community/Kimi-K2.5-4bit",
        "mixtral-8x7b-my-tune",
        "openai/gpt-oss-20b",
        "claude-opus-4-6-distill-qwen",
    ] {
        assert_eq!(find(name).prices, None, "{name}");
    }
    for name in [
        "deepseek-v4-flash-0731",
        "deepseek-reasoner",
        "kimi-k2.5",
        "magistral-medium-latest",
        "o3-mini",
    ] {
        assert!(
            find(name)
                .prices
                .is_some_and(|prices| prices.rates.input > 0.0),
            "{name}"
        );
    }
}

#[test]
fn cache_rules_follow_the_family_and_version() {
    let rules = |name| {
        (
            find(name).cache.style,
            find(name).cache.lifetime,
            find(name).cache.minimum_tokens,
        )
    };
    assert_eq!(rules("claude-opus-5-5"), (CacheStyle::Markers, 300.0, 512));
    assert_eq!(rules("claude-opus-4-7"), (CacheStyle::Markers, 300.0, 2048));
    assert_eq!(
        rules("claude-sonnet-4-6"),
        (CacheStyle::Markers, 300.0, 1024)
    );
    assert_eq!(
        rules("claude-haiku-4-5"),
        (CacheStyle::Markers, 300.0, 4096)
    );
    assert_eq!(rules("gpt-6-luna"), (CacheStyle::Breakpoints, 1800.0, 1024));
    assert_eq!(
        Catalogue::default()
            .find("gpt-5.5", Api::Responses, NOW)
            .cache
            .lifetime,
        1800.0
    );
    assert_eq!(rules("gemini-2.5-pro"), (CacheStyle::Prefix, 300.0, 2048));
}

#[test]
fn only_the_newest_models_bind_thinking() {
    assert!(
        ["claude-fable-5-1", "claude-sonnet-5-6", "claude-opus-6"]
            .iter()
            .all(|name| find(name).binds_thinking)
    );
    assert!(
        !["claude-opus-5", "claude-opus-4-8", "gpt-6.2-sol"]
            .iter()
            .any(|name| find(name).binds_thinking)
    );
    let binds = |name| {
        Catalogue::default()
            .find(name, Api::Responses, NOW)
            .binds_thinking
    };
    assert_eq!(
        ["gpt-5.5", "gpt-6.1-sol", "gpt-6.2-sol", "gpt-6.3-astra"].map(binds),
        [false, false, true, true]
    );
}

#[test]
fn a_dated_price_applies_from_its_day() {
    const NEW_YEAR: f64 = 1_798_761_600.0;
    let input = |at| {
        Catalogue::default()
            .find("gemini-3.8-flash", Api::Gemini, at)
            .prices
            .unwrap()
            .rates
            .input
    };
    assert_eq!([input(NEW_YEAR - 1.0), input(NEW_YEAR)], [0.75, 1.5]);
}

#[test]
fn a_window_is_the_room_for_a_prompt() {
    let windows = ["gpt-5.2", "gpt-5.5", "gpt-6-luna", "gemini-3.1-pro-preview"]
        .map(|name| find(name).window.unwrap());
    assert_eq!(windows, [272_000, 922_000, 922_000, 1_048_576]);
}

#[test]
fn codexs_reviewer_costs_what_its_model_does() {
    assert_usd("codex-auto-review", fresh(100_000, 10_000), None, 0.032);
}

#[test]
fn a_regional_profile_on_bedrock_costs_a_tenth_more_and_govcloud_a_fifth() {
    let output = |name| {
        Catalogue::default()
            .find(name, Api::Anthropic, NOW)
            .prices
            .unwrap()
            .rates
            .output
    };
    for (name, usd) in [
        ("global.anthropic.claude-sonnet-4-6", 15.0),
        ("eu.anthropic.claude-sonnet-4-6", 16.5),
        (
            "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-4-6-v1",
            27.5,
        ),
        ("us-gov.anthropic.claude-sonnet-4-5-20250929-v1:0", 18.0),
        (
            "arn:aws-us-gov:bedrock:us-gov-west-1::foundation-model/anthropic.claude-3-7-sonnet-20250219-v1:0",
            18.0,
        ),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", 15.0),
    ] {
        assert!(
            (output(name) - usd).abs() < 1e-9,
            "{name}: {}",
            output(name)
        );
    }
}

#[test]
fn a_newer_price_list_comes_first_and_the_bundled_one_fills_its_gaps() {
    let list = r#"[{"id": "anthropic", "name": "A", "api_pattern": "a", "model_match": {"contains": "claude"}, "models": [
        {"id": "claude-opus-5-6", "match": {"equals": "claude-opus-5-6"}, "prices": {"input_mtok": 3, "output_mtok": 9}}]}]"#;
    let catalogue = Catalogue::with_price_list(&format!("\u{feff}{list}\r\n")).unwrap();
    let found = |name| catalogue.find(name, Api::Anthropic, NOW);
    assert_eq!(
        ["claude-opus-5-6", "claude-haiku-4-5"].map(|name| found(name).prices.unwrap().rates.input),
        [3.0, 1.0]
    );
    assert_eq!(found("claude-opus-5-6").window, Some(1_000_000));
    assert!(Catalogue::with_price_list("{}").is_err());
}
