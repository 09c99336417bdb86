//! `longhaul demo` and `longhaul doctor --live`, which each run a proxy of their own.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use longhaul_sim::{Fault, ModelAnswer, Reporting, RequestPurpose, SimApi, SimReply, SimRequest};
use longhaul_tests::{Finished, Proxy, Setup, files_under, send};
use serde_json::{Value, json};

use crate::common::{assert_close, is_on_disk};

const KEY: &str = "sk-the-users-own-key";

/// The first amount on the line that starts with `label`.
#[track_caller]
fn dollars(report: &str, label: &str) -> f64 {
    let line = report
        .lines()
        .find(|line| line.starts_with(label))
        .unwrap_or_else(|| panic!("no {label} in {report}"));
    line.split_whitespace()
        .find_map(|word| word.trim_start_matches('~').strip_prefix('$')?.parse().ok())
        .unwrap()
}

#[test]
fn the_demo_tells_its_story_beside_a_running_proxy_and_leaves_nothing_behind() {
    let proxy = Proxy::start();
    let scratch = proxy.home().join("tmp");
    std::fs::create_dir(&scratch).unwrap();
    let mut demo = proxy
        .command(&["demo"])
        .env("TMPDIR", &scratch)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(demo.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let report = lines
        .take_while(|line| !line.contains("Ctrl-C"))
        .collect::<Vec<_>>()
        .join("\n");
    let origin = report
        .split_whitespace()
        .find_map(|word| word.strip_suffix("/_longhaul/"))
        .expect(&report);
    let request = SimRequest {
        method: "GET".into(),
        ..SimRequest::post("/_longhaul/api/cost", "")
    };
    let ledger = send(origin, &request).unwrap();
    let viewer = send(
        origin,
        &SimRequest {
            path: "/_longhaul/api/viewer".into(),
            ..request
        },
    )
    .unwrap();
    assert!(
        Command::new("kill")
            .args(["-INT", &demo.id().to_string()])
            .status()
            .unwrap()
            .success()
    );
    assert!(demo.wait().unwrap().success());

    for words in [
        "SIMULATED",
        "keep-warm off",
        "is back after",
        "breaks the cache (system",
        "replaces old steps with a summary",
    ] {
        assert!(report.contains(words), "no {words:?} in {report}");
    }
    let ledger: Value = serde_json::from_slice(&ledger.body()).unwrap();
    for (field, label) in [
        ("total_usd", "Through longhaul"),
        ("direct_estimate_usd", "Direct"),
        ("net_saving_usd", "Net saving"),
    ] {
        assert_eq!(
            (ledger[field].as_f64().unwrap() * 100.0).round() / 100.0,
            dollars(&report, label),
            "{label}"
        );
    }
    let (error, _) = report
        .split_once("gives in real use, ")
        .unwrap()
        .1
        .split_once('%')
        .unwrap();
    assert!(error.parse::<u32>().unwrap() <= 5, "{report}");
    assert!(
        viewer.text().contains(r#""simulated":true"#) && proxy.api("viewer")["simulated"] == false
    );
    assert!(
        dollars(&report, "Through longhaul") < dollars(&report, "Direct"),
        "{report}"
    );
    assert_eq!(files_under(&scratch), [""; 0].map(std::path::PathBuf::from));
    assert!(proxy.provider.records().is_empty() && proxy.api("conversations") == json!([]));
}

fn with_key(config: &str) -> Proxy {
    let variables = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"];
    variables
        .into_iter()
        .fold(Setup::config(config), |setup, name| setup.env(name, KEY))
        .start()
}

fn live(proxy: &Proxy, args: &[&str], answer: &str) -> Finished {
    Finished::run(
        proxy.command(&[&["doctor", "--live"], args].concat()),
        answer,
    )
}

#[test]
fn a_live_check_sees_caching_a_cut_and_a_summary_on_each_api() {
    let cases: [(&[&str], SimApi); 4] = [
        (&["anthropic"], SimApi::Anthropic),
        (&["openai"], SimApi::Responses),
        (&["openai", "--api", "chat"], SimApi::Chat),
        (&["gemini"], SimApi::Gemini),
    ];
    for (args, api) in cases {
        let proxy = with_key("");
        // The check runs on the real clock, and some prices change with the date.
        proxy
            .provider
            .set_now(std::time::UNIX_EPOCH.elapsed().unwrap().as_secs());
        let report = live(&proxy, args, "y\n").success();
        let passed: Vec<_> = report
            .lines()
            .filter_map(|line| line.strip_prefix("ok")?.split_whitespace().next())
            .collect();
        assert_eq!(passed, ["caching", "cut", "summary"], "{report}");
        for record in proxy.provider.records() {
            assert_eq!((record.api, &record.refusal), (Some(api), &None));
            assert!(
                record
                    .request
                    .headers
                    .iter()
                    .any(|(_, value)| value.ends_with(KEY))
            );
        }
        let spent = proxy.provider.total_usd();
        assert!(
            spent < dollars(&report, "They hold")
                && (spent - dollars(&report, "Cost of")).abs() < 0.01,
            "{report}"
        );
        assert_close(
            proxy.api("cost")["check_usd"].as_f64().unwrap(),
            spent,
            1e-4,
        );
        assert!(!report.contains(KEY) && !is_on_disk(&proxy, "stocktaking"));
    }
}

#[test]
fn a_live_check_sends_nothing_without_a_yes_a_key_or_a_known_upstream() {
    let proxy = with_key("upstreams.local.url = '{provider}'");
    let cases: [(&[&str], &str, &str); 5] = [
        (&["anthropic"], "", "nothing was sent"),
        (&["anthropic"], "no\n", "nothing was sent"),
        (
            &["anthropic", "--key-variable", "OTHER_KEY"],
            "y\n",
            "OTHER_KEY is not set",
        ),
        (&["antropic"], "y\n", "no upstream"),
        (&["local"], "y\n", "--model"),
    ];
    for (args, answer, words) in cases {
        let finished = live(&proxy, args, answer);
        assert!(
            finished.code == Some(1) && finished.stderr.contains(words),
            "{finished:?}"
        );
    }
    assert!(proxy.provider.records().is_empty());
}

#[test]
fn a_live_check_of_another_upstream_sends_no_key_that_was_not_named() {
    let proxy = with_key("upstreams.local.url = '{provider}'");
    proxy
        .provider
        .configure(|profile| profile.reporting = Reporting::NoCacheFigures);
    let report = live(&proxy, &["local", "--model", "homemade", "--yes"], "").success();
    assert!(
        report.contains("price is unknown") && report.contains("no cache figures"),
        "{report}"
    );
    assert!(report.contains("ok    summary"), "{report}");
    assert!(
        proxy
            .provider
            .records()
            .iter()
            .all(|record| record.request.header("authorization").is_none())
    );
}

#[test]
fn a_live_check_fails_on_a_refused_key_refused_edits_or_a_bad_summary() {
    let fails_with = |prepare: fn(&Proxy), words: &str| {
        let proxy = with_key("");
        prepare(&proxy);
        let finished = live(&proxy, &["anthropic", "-y"], "");
        let failure = finished
            .stdout
            .lines()
            .find(|line| line.starts_with("FAIL"))
            .unwrap_or_default();
        assert!(
            finished.code == Some(1) && failure.contains(words),
            "{finished:?}"
        );
    };
    fn refusal(status: u16, message: &str) -> Fault {
        Fault::Reply(SimReply::json(
            status,
            &json!({"type": "error", "error": {"message": message}}),
        ))
    }
    fails_with(
        |proxy| {
            proxy
                .provider
                .fail_next(RequestPurpose::Step, refusal(401, "invalid key"))
        },
        "invalid key",
    );
    fails_with(
        |proxy| proxy.provider.set_summariser(|_| ModelAnswer::text("OK")),
        "no valid summary",
    );
    fails_with(
        |proxy| {
            proxy.provider.fail_when(|record| {
                record
                    .prompt
                    .contains("[longhaul")
                    .then(|| refusal(400, "no"))
            })
        },
        "refused longhaul's edits",
    );
}

#[test]
fn a_live_check_says_whether_reasoning_survived_the_cut() {
    for (upstream, model, words) in [
        (
            "openai",
            "gpt-6.2-sol",
            "did not survive the cut: the provider dropped",
        ),
        (
            "anthropic",
            "claude-sonnet-5-6",
            "did not survive the cut: the provider dropped",
        ),
        ("anthropic", "claude-haiku-4-5", "seems to have survived"),
    ] {
        let proxy = with_key("");
        proxy.provider.set_model(|_| {
            longhaul_sim::ModelAnswer::text("210").thinking("Seventy rows in each.")
        });
        let report = live(&proxy, &[upstream, "--model", model], "y\n").success();
        assert!(
            report.contains(&format!("ok    reasoning  {words}")),
            "{report}"
        );
        assert_eq!(proxy.provider.refusals(), [""; 0]);
    }
}
