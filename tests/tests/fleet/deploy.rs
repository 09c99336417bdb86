//! The files in `deploy/` speak of metrics that the proxy really has.

use std::collections::BTreeSet;
use std::process::Command;

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, SimApi};
use longhaul_tests::{Finished, Proxy, lines};
use serde_json::{Value, json};

const RULES: &str = include_str!("../../../deploy/alerts.yml");
const DASHBOARD: &str = include_str!("../../../deploy/grafana/dashboard.json");

fn queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    targets
        .map(|target| target["expr"].as_str().unwrap().to_owned())
        .collect()
}

/// A scrape after a spill, a summary, a cut, a cache break and an error.
fn scrape() -> String {
    let proxy = Proxy::with_config(
        "spill.above_bytes = 4096\ncompact.limit_tokens = 12000\nbudget.daily_usd = 50",
    );
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.shell("cat build.log", lines("build", 30_000));
    for step in 0..12 {
        agent.user(&lines(&format!("wish{step}"), 3000));
        agent.ask(ModelAnswer::text(lines(&format!("reply{step}"), 2000)));
    }
    agent.user("Go on.");
    proxy.provider.fail_next(
        RequestPurpose::Step,
        Fault::error(SimApi::Anthropic, 500, "down"),
    );
    agent.send();
    proxy.get("/metrics").text()
}

#[test]
fn each_metric_and_label_that_the_rules_and_the_dashboard_name_exists() {
    let scrape = scrape();
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    for text in [RULES.to_owned(), queries().join("\n")] {
        let mut names = BTreeSet::new();
        for (start, _) in text.match_indices("longhaul_") {
            let rest = text[start..].trim_start_matches(is_in_name);
            let name = &text[start..text.len() - rest.len()];
            let selector = rest
                .strip_prefix('{')
                .and_then(|rest| rest.split('}').next())
                .unwrap_or_default();
            // A label that must equal a value is looked for with it, and any other by its name.
            let wanted = selector
                .split_terminator(',')
                .map(|matcher| match matcher.trim() {
                    matcher if matcher.contains(['!', '~']) => {
                        format!("{}=", matcher.split(['!', '=']).next().unwrap())
                    }
                    matcher => matcher.to_owned(),
                });
            let wanted: Vec<String> = wanted.collect();
            let is_it = |line: &str| {
                line.split(['{', ' ']).next() == Some(name)
                    && wanted.iter().all(|label| line.contains(label))
            };
            assert!(
                scrape.lines().any(is_it),
                "no {name}{{{selector}}} in:\n{scrape}"
            );
            names.insert(name);
        }
        assert!(names.len() >= 6, "{names:?}");
        let groupings = text
            .split(" by (")
            .skip(1)
            .flat_map(|rest| rest.split(')').next().unwrap().split(", "));
        for label in groupings.filter(|label| *label != "instance") {
            assert!(scrape.contains(&format!("{label}=\"")), "no label {label}");
        }
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_and_the_dashboards_queries() {
    let rule = |query: String| json!({"record": "panel", "expr": query.replace("$__rate_interval", "5m").replace("$__range", "1d")});
    let rules = json!({"groups": [{"name": "panels", "rules": queries().into_iter().map(rule).collect::<Vec<_>>()}]});
    for (arguments, input) in [
        (
            &["rules", "--lint=none", "/dev/stdin"][..],
            rules.to_string(),
        ),
        (&["metrics"], scrape()),
    ] {
        let mut promtool = Command::new("promtool");
        promtool.arg("check").args(arguments);
        Finished::run(promtool, &input).success();
    }
}
