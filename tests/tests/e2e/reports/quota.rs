//! A subscription's meters, and the estimates in its quota.

use longhaul_sim::{Fault, RequestPurpose, SimApi, SimReply, StallGate};
use longhaul_tests::{Agent, Finished, Proxy, Setup, eventually};
use serde_json::{Value, json};

use super::{TIGHT, assert_has, cli, list, metric, number, work};
use crate::common::{PRUNING, lint_files};

/// 19:00 UTC on Monday 2 January 2090. Commands read the real clock, to which no meter here may have reset.
const EVENING: u64 = 3_787_066_800;
const RESET: u64 = EVENING + 2 * 3600 + 52 * 60;

fn evening(config: &str) -> Proxy {
    let proxy = Setup::config(config).env("TZ", "UTC").start();
    proxy.provider.set_now(EVENING);
    proxy.settle();
    proxy
}

fn on_claude(proxy: &Proxy) -> Agent<'_> {
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent
        .conversation
        .headers
        .push(("authorization".into(), "Bearer sk-ant-oat01-dummy".into()));
    agent
}

fn claude_says(proxy: &Proxy, headers: &[(&str, String)]) {
    for (name, value) in headers {
        proxy
            .provider
            .reply_with_header(&format!("anthropic-ratelimit-unified-{name}"), value);
    }
}

#[test]
fn claudes_meters_read_alike_everywhere_with_the_time_of_the_limit() {
    let proxy = evening("");
    let mut agent = on_claude(&proxy);
    let week = [
        ("7d-utilization", "0.21".into()),
        ("7d-reset", (RESET + 2 * 86_400).to_string()),
    ];
    claude_says(&proxy, &week);
    for used in ["0.43", "0.63"] {
        claude_says(
            &proxy,
            &[
                ("5h-utilization", used.into()),
                ("5h-reset", RESET.to_string()),
            ],
        );
        proxy.advance(1195);
        work(&mut agent, used, 100);
    }
    // One point a minute, and 37 are left at 19:40.
    let five_hours =
        "5-hour window 63% used, resets 21:52; at this pace the limit comes at 20:17\n";
    let printed = cli(&proxy, &["cost"]);
    assert_has(&printed, &[five_hours, "week 21% used, resets Wed 21:52\n"]);
    assert!(!printed.contains("ratelimit"), "{printed}");
    assert_has(
        &cli(&proxy, &["statusline", "last"]),
        &["5h 63%, resets 21:52, limit ~20:17 · week 21%"],
    );
    assert_eq!(metric(&proxy, "quota_used_ratio", "\"300\""), 0.63);
    assert_eq!(
        metric(&proxy, "quota_limit_timestamp_seconds", "").round(),
        (EVENING + 77 * 60) as f64
    );
    let cost = proxy.api("cost");
    assert_eq!(
        cost["quotas"][0]["headers"]["anthropic-ratelimit-unified-5h-utilization"],
        "0.63"
    );
    assert_eq!(cost["accounts"][0]["meters"][1]["used"], 0.21);

    proxy.advance_to(RESET + 1);
    assert_eq!(
        proxy.api("cost")["accounts"][0]["meters"][0]["has_reset"],
        true
    );
    assert_eq!(metric(&proxy, "quota_used_ratio", ""), 0.21);
}

#[test]
fn chatgpts_meters_are_named_by_their_windows() {
    let proxy = evening("");
    for (window, used, minutes) in [("primary", "12.0", "300"), ("secondary", "48", "10080")] {
        for (name, value) in [
            ("used-percent", used),
            ("window-minutes", minutes),
            ("reset-at", &RESET.to_string()),
        ] {
            proxy
                .provider
                .reply_with_header(&format!("x-codex-{window}-{name}"), value);
        }
    }
    let mut agent = proxy.agent(SimApi::Responses);
    agent
        .conversation
        .headers
        .push(("chatgpt-account-id".into(), "dummy".into()));
    work(&mut agent, "one", 100);
    assert_has(
        &cli(&proxy, &["cost"]),
        &["5-hour window 12% used, resets 21:52\n", "week 48% used"],
    );
}

#[test]
fn the_status_line_takes_claude_codes_meters_where_no_reply_had_any() {
    let proxy = evening("");
    let mut agent = on_claude(&proxy);
    agent
        .conversation
        .headers
        .push(("x-claude-code-session-id".into(), "s1".into()));
    work(&mut agent, "one", 100);
    proxy.settle();
    let input = json!({"session_id": "s1", "rate_limits": {"five_hour": {"used_percentage": 7, "resets_at": RESET}}});
    assert_has(
        &Finished::run(proxy.command(&["statusline"]), &input.to_string()).success(),
        &["5h 7%, resets"],
    );
}

/// The used shares of each account's meters, least used account first.
fn used(proxy: &Proxy) -> Vec<Vec<f64>> {
    let meters = |account: &Value| {
        list(&account["meters"])
            .iter()
            .map(|meter| number(&meter["used"]))
            .collect()
    };
    let mut accounts: Vec<Vec<f64>> = list(&proxy.api("cost")["accounts"])
        .iter()
        .map(meters)
        .collect();
    accounts.sort_by(|a, b| a[0].total_cmp(&b[0]));
    accounts
}

/// One call with this token, whose reply has only these headers of Claude's.
fn metered(proxy: &Proxy, token: &str, organisation: &str, headers: &[(&str, &str)]) {
    let reply = SimReply::json(
        200,
        &json!({"stop_reason": "end_turn", "usage": {"input_tokens": 9, "output_tokens": 1}}),
    );
    let with = |reply: SimReply, (name, value): &(&str, &str)| {
        reply.with_header(&format!("anthropic-ratelimit-unified-{name}"), value)
    };
    let reply = headers.iter().fold(
        reply.with_header("anthropic-organization-id", organisation),
        with,
    );
    proxy
        .provider
        .fail_next(RequestPurpose::Step, Fault::Reply(reply));
    let request = proxy.agent(SimApi::Anthropic).conversation.request();
    proxy.send(&request.with_header("authorization", &format!("Bearer sk-ant-oat01-{token}")));
}

#[test]
fn each_login_keeps_its_own_meters_through_a_new_token_and_a_reply_with_only_one() {
    let proxy = evening("");
    metered(
        &proxy,
        "a",
        "home",
        &[("5h-utilization", "0.1"), ("7d-utilization", "0.2")],
    );
    metered(
        &proxy,
        "b",
        "work",
        &[("5h-utilization", "0.7"), ("7d-utilization", "0.8")],
    );
    metered(&proxy, "renewed", "home", &[("5h-utilization", "0.15")]);
    assert_eq!(used(&proxy), [[0.15, 0.2], [0.7, 0.8]]);
    assert_eq!(list(&proxy.api("cost")["quota_estimates"]).len(), 2);
    assert_eq!(
        cli(&proxy, &["cost"])
            .matches("Quota of anthropic (login ")
            .count(),
        2
    );
}

#[test]
fn the_meters_are_those_of_the_reply_that_came_last() {
    let proxy = evening("");
    let gate = StallGate::default();
    claude_says(&proxy, &[("5h-utilization", "0.5".into())]);
    proxy
        .provider
        .fail_next(RequestPurpose::Step, Fault::Stall(gate.clone()));
    std::thread::scope(|scope| {
        scope.spawn(|| on_claude(&proxy).send());
        eventually("the slow call has arrived", || {
            proxy.provider.last().is_some()
        });
        proxy.advance(5);
        claude_says(&proxy, &[("5h-utilization", "0.4".into())]);
        work(&mut on_claude(&proxy), "quick", 100);
        proxy.advance(1);
        gate.open();
    });
    assert_eq!(used(&proxy), [[0.5]]);
}

#[test]
fn overage_is_named_while_it_lasts() {
    let proxy = evening("");
    let is_named =
        || ["cost", "statusline"].map(|report| cli(&proxy, &[report]).contains("in overage"));
    metered(
        &proxy,
        "a",
        "home",
        &[
            ("5h-utilization", "0.99"),
            ("status", "allowed"),
            ("overage-status", "allowed"),
        ],
    );
    assert_eq!(is_named(), [false; 2]);
    metered(
        &proxy,
        "a",
        "home",
        &[
            ("5h-utilization", "1"),
            ("status", "rejected"),
            ("overage-status", "rejected"),
        ],
    );
    assert_eq!(is_named(), [false; 2]);
    metered(
        &proxy,
        "a",
        "home",
        &[
            ("5h-utilization", "1"),
            ("status", "rejected"),
            ("overage-status", "allowed"),
        ],
    );
    assert_eq!(is_named(), [true; 2]);
    proxy.advance(6 * 3600);
    assert_eq!(proxy.api("cost")["accounts"][0]["overage"], false);
}

#[test]
fn codexs_event_gives_the_meters_where_no_header_does() {
    let proxy = evening("");
    let window =
        |used, minutes| json!({"used_percent": used, "window_minutes": minutes, "reset_at": RESET});
    let limits = json!({"primary": window(100, 300), "secondary": window(48, 10080)});
    let events = [
        json!({"type": "codex.rate_limits", "rate_limits": limits, "credits": {"has_credits": true}}),
        json!({"type": "codex.rate_limits", "limit_name": "spark", "rate_limits": {"primary": window(1, 300)}}),
        json!({"type": "response.completed", "response": {"usage": {"input_tokens": 9, "output_tokens": 1}}}),
    ];
    let stream = events.map(|event| format!("data: {event}\n\n").into());
    proxy.provider.fail_next(
        RequestPurpose::Step,
        Fault::Reply(SimReply::new(200, "text/event-stream", stream.into())),
    );
    proxy.send(
        &proxy
            .agent(SimApi::Responses)
            .conversation
            .request()
            .with_header("chatgpt-account-id", "dummy"),
    );
    assert_eq!(used(&proxy), [[1.0, 0.48]]);
    assert_eq!(proxy.api("cost")["accounts"][0]["overage"], true);
}

#[track_caller]
fn assert_holds(portion: &Value, truth: f64) {
    let least = number(&portion["least"]);
    let most = number(&portion["most"]);
    assert!(
        least <= truth && truth <= most && most < least * 1.6,
        "{portion} for {truth}"
    );
}

#[test]
fn the_estimates_hold_what_the_meter_really_counted() {
    /// In fresh input tokens, on an account whose reads are lighter than the setting says.
    const WINDOW: f64 = 500_000.0;
    const READ_WEIGHT: f64 = 0.006;
    let proxy = evening(TIGHT);
    let mut agent = on_claude(&proxy);
    let mut used = 0.0;
    for step in 0..24 {
        claude_says(
            &proxy,
            &[
                ("5h-utilization", format!("{:.2}", 0.3 + used)),
                ("5h-reset", RESET.to_string()),
            ],
        );
        proxy.advance(if step == 20 { 400 } else { 0 });
        let usage = work(&mut agent, &format!("job{step}"), 12_000).usage;
        let fresh = usage.prompt() - usage.cache_read + 5 * usage.output;
        used += (fresh as f64 + READ_WEIGHT * usage.cache_read as f64) / WINDOW;
    }
    assert_holds(&proxy.api("cost")["quota_estimates"][0]["used"], used);
    assert_holds(&proxy.api("conversations")[0]["quota"]["used"], used);
    let broken = &proxy.api("breaks?order=dearest")[0];
    assert_holds(
        &broken["quota"],
        number(&broken["tokens"]) * (1.0 - READ_WEIGHT) / WINDOW,
    );

    assert_has(
        &cli(&proxy, &["cost"]),
        &["Estimated quota of 24 calls", "% of a direct run's quota"],
    );
    for report in ["cost", "ls", "breaks"] {
        assert_has(&cli(&proxy, &[report]), &["% of a 5-hour window"]);
    }
}

#[test]
fn on_a_subscription_a_warm_cache_is_left_alone_for_longer_and_the_ledger_keeps_api_prices() {
    let cuts = |config: &str, is_login: bool| {
        let proxy = evening(&format!("{PRUNING}{config}"));
        lint_files(
            &mut if is_login {
                on_claude(&proxy)
            } else {
                proxy.agent(SimApi::Anthropic)
            },
            0..30,
        );
        let cost = proxy.api("cost");
        let bill = if is_login {
            &cost["subscription"]
        } else {
            &cost
        };
        super::assert_close(number(&bill["total_usd"]), proxy.provider.total_usd());
        number(&bill["cuts"])
    };
    let [in_quota, by_key, by_heavy_reads] = [
        cuts("", true),
        cuts("", false),
        cuts("quota.cache_read = 0.2", true),
    ];
    assert!(
        in_quota < by_key.min(by_heavy_reads),
        "{in_quota} against {by_key} and {by_heavy_reads}"
    );
}

#[test]
fn a_half_rounds_up_and_a_period_without_calls_has_the_meters() {
    let proxy = evening("");
    claude_says(
        &proxy,
        &[
            ("5h-utilization", "0.125".into()),
            ("5h-reset", RESET.to_string()),
        ],
    );
    work(&mut on_claude(&proxy), "only", 100);
    assert_has(&cli(&proxy, &["statusline", "last"]), &["5h 13%"]);
    assert_has(
        &cli(&proxy, &["cost", "--until", "2001-01-01"]),
        &["No call", "5-hour window 13% used"],
    );
}
