//! Totals, wherever they are shown.

use longhaul_sim::{ModelAnswer, Reporting, RequestPurpose, SimApi, SimClient};
use longhaul_tests::{Agent, Proxy, Setup};
use serde_json::json;

use super::{
    assert_close, assert_has, cli, cli_json, list, metric, number, refusal, work, work_steps,
};

fn csv_column(csv: &str, name: &str) -> Vec<String> {
    let from_end = csv
        .lines()
        .next()
        .unwrap()
        .rsplit(',')
        .position(|heading| heading == name)
        .unwrap();
    csv.lines()
        .skip(1)
        .map(|line| line.rsplit(',').nth(from_end).unwrap().to_owned())
        .collect()
}

#[test]
fn the_command_line_json_csv_and_metrics_agree_with_the_provider() {
    let proxy = Setup::default().arg("--keep-warm").start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    work_steps(&mut agent, 30, 5000);
    proxy.advance(500);
    work(&mut agent, "back", 100);
    cli(&proxy, &["compact", "last"]);
    work_steps(&mut agent, 3, 5000);
    let mut other = proxy.agent(SimApi::Gemini);
    other.user("And the docs.");
    work_steps(&mut other, 2, 5000);

    let cost = proxy.api("cost");
    let billed = proxy.provider.total_usd();
    let billed_for = |purpose| {
        proxy
            .provider
            .records_of(purpose)
            .iter()
            .map(|record| record.usd)
            .sum::<f64>()
    };
    assert!(
        billed_for(RequestPurpose::Summary) > 0.0 && number(&cost["keep_warm_net_usd"]) > 0.0,
        "{cost}"
    );
    assert_close(number(&cost["total_usd"]), billed);
    assert_close(
        number(&cost["summary_usd"]),
        billed_for(RequestPurpose::Summary),
    );
    assert_close(
        number(&cost["keep_warm_usd"]),
        billed_for(RequestPurpose::Ping),
    );
    assert_close(metric(&proxy, "cost_usd_total", "\"api\""), billed);
    assert_close(
        metric(&proxy, "direct_estimate_usd_total", ""),
        number(&cost["direct_estimate_usd"]),
    );
    assert_eq!(
        metric(&proxy, "calls_total", ""),
        proxy.provider.records().len() as f64
    );
    assert_eq!(
        metric(&proxy, "tokens_total", "cache_read"),
        number(&cost["cache_read_tokens"])
    );
    assert_eq!(
        metric(&proxy, "cache_breaks_total", ""),
        list(&proxy.api("breaks")).len() as f64
    );
    assert_eq!(metric(&proxy, "cuts_total", ""), number(&cost["cuts"]));
    assert_eq!(
        metric(&proxy, "summaries_total", ""),
        number(&cost["summary_calls"])
    );
    assert_close(
        list(&proxy.api("conversations"))
            .iter()
            .map(|row| number(&row["usd"]))
            .sum(),
        billed,
    );

    proxy.restart();
    assert_close(metric(&proxy, "ledger_usd", "\"api\""), billed);
    proxy.kill();
    for by in ["day", "model", "harness", "project", "conversation"] {
        let csv = proxy.cli(&["cost", "--by", by, "--csv"]).success();
        assert_close(
            csv_column(&csv, "total_usd")
                .iter()
                .map(|usd| usd.parse::<f64>().unwrap())
                .sum(),
            billed,
        );
    }
    let lines = [
        "longhaul's summaries",
        "longhaul's keep-warm",
        "Net saving",
        &format!("${billed:.2}"),
    ];
    assert_has(&proxy.cli(&["cost"]).success(), &lines);
}

#[test]
fn days_are_local_and_a_range_splits_a_conversation() {
    let proxy = Setup::default().env("TZ", "IST-5:30").start();
    let mut agent = proxy.agent(SimApi::Chat);
    // 23:59 on 2027-01-09 in India.
    proxy.advance_to(1_799_519_340);
    let early = work(&mut agent, "early", 9000);
    proxy.advance(60);
    let late = work(&mut agent, "late", 9000);
    let days = cli_json(&proxy, &["cost"]);
    assert_eq!(
        list(&days["rows"])
            .iter()
            .map(|row| &row["key"])
            .collect::<Vec<_>>(),
        ["2027-01-09", "2027-01-10"]
    );
    for by in ["model", "conversation"] {
        assert_close(
            number(&cli_json(&proxy, &["cost", "--by", by, "--until", "2027-01-09"])["total_usd"]),
            early.usd,
        );
        assert_close(
            number(&proxy.api(&format!("cost?by={by}&since=today"))["total_usd"]),
            late.usd,
        );
    }
    assert_has(
        &refusal(&proxy, &["cost", "--since", "soon"]),
        &["\"soon\" is no day"],
    );
    assert_has(
        &refusal(
            &proxy,
            &["cost", "--since", "2027-02-01", "--until", "2027-01-01"],
        ),
        &["is after the last"],
    );
}

#[test]
fn unknown_prices_and_estimates_are_marked() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Chat);
    agent.conversation.model = "=home-made".into();
    work(&mut agent, "one", 100);
    assert_has(&cli(&proxy, &["cost"]), &["unknown  1 call, 1 unpriced"]);
    assert!(!cli(&proxy, &["ls"]).contains('$'));
    let csv = cli(&proxy, &["cost", "--by", "model", "--csv"]);
    assert_has(&csv, &["\n'=home-made,"]);
    assert_eq!(csv_column(&csv, "total_usd"), [""]);

    proxy
        .provider
        .configure(|profile| profile.reporting = Reporting::Nothing);
    agent.conversation.switch_to(SimApi::Chat);
    work(&mut agent, "two", 100);
    assert_has(
        &cli(&proxy, &["cost"]),
        &["+  2 calls, 1 unpriced (+), 1 with estimated tokens (~)"],
    );
}

#[test]
fn a_subscription_is_kept_apart() {
    let proxy = Proxy::with_config("budget.daily_usd = 0.0001");
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent
        .conversation
        .headers
        .push(("authorization".into(), "Bearer sk-ant-oat01-dummy".into()));
    work_steps(&mut agent, 3, 9000);
    let cost = proxy.api("cost");
    assert_eq!(cost["total_usd"], 0.0);
    assert_close(
        number(&cost["subscription"]["total_usd"]),
        proxy.provider.total_usd(),
    );
    assert_has(
        &cli(&proxy, &["cost"]),
        &["API-equivalent", "not yet moved enough"],
    );
    assert_has(&cli(&proxy, &["ls"]), &["API-equivalent"]);
}

#[test]
fn while_keep_warm_is_off_its_saving_is_shown() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    work_steps(&mut agent, 4, 9000);
    proxy.advance(400);
    work(&mut agent, "back", 100);
    assert_ne!(number(&proxy.api("cost")["keep_warm_forgone_usd"]), 0.0);
    assert_has(&cli(&proxy, &["cost"]), &["Keep-warm, if on"]);
}

#[test]
fn a_title_call_is_counted_in_its_conversation_and_a_sub_agent_is_listed_under_it() {
    let proxy = Proxy::start();
    let start = |words: &str, headers: &[(&str, &str)]| {
        let mut conversation = SimClient::new(SimApi::Anthropic);
        conversation.user(words);
        let headers = [("x-claude-code-session-id", "s1")].iter().chain(headers);
        conversation
            .headers
            .extend(headers.map(|(name, value)| (name.to_string(), value.to_string())));
        Agent::new(&proxy, conversation)
    };
    let mut title = start("Name this chat.", &[]);
    title.conversation.tools.clear();
    let title = title.ask(ModelAnswer::text("A build"));
    let main = work(&mut start("Fix the build.", &[]), "main", 100);
    work(
        &mut start("Read the logs.", &[("x-claude-code-agent-id", "a1")]),
        "sub",
        100,
    );

    let listed = proxy.api("conversations");
    assert_eq!(
        list(&listed)
            .iter()
            .map(|row| &row["title"])
            .collect::<Vec<_>>(),
        ["Read the logs.", "Fix the build."]
    );
    assert_close(number(&listed[1]["usd"]), title.usd + main.usd);
    let table = cli(&proxy, &["ls"]);
    assert_has(table.lines().nth(1).unwrap(), &["Fix the build."]);
    assert_has(table.lines().nth(2).unwrap(), &["└ Read the logs."]);
    assert_has(
        &cli(&proxy, &["ls", "--all"]),
        &["(one-off) Name this chat."],
    );
    assert_eq!(
        list(&cli_json(&proxy, &["cost", "--by", "conversation"])["rows"]).len(),
        2
    );

    let status = |input: serde_json::Value| {
        longhaul_tests::Finished::run(proxy.command(&["statusline"]), &input.to_string())
    };
    assert_has(
        &status(json!({"session_id": "s1"})).success(),
        &["longhaul ", "/950k · cache 0% · $"],
    );
    assert_eq!(
        status(json!({"session_id": "s2"})).success(),
        "longhaul: no call yet\n"
    );
}
