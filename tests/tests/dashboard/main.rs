//! The dashboard in a real browser. Each test sets a scene, and has a file in `tests/browser` look at it.
//! `.ci/suites/dashboard` installs what they need, and runs them.

mod scene;

use std::path::Path;
use std::process::Command;

use longhaul_sim::{ModelAnswer, SimApi, SimClient};
use longhaul_tests::{Agent, Finished, Postgres, Proxy, Setup, lines};
use serde_json::Value;

#[track_caller]
fn browse(proxy: &Proxy, file: &str, told: &[(&str, &str)]) {
    proxy.settle();
    let mut node = Command::new("node");
    node.arg(file)
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("browser"));
    node.env("PROXY_URL", proxy.url())
        .envs(told.iter().copied());
    assert!(node.status().expect("node runs").success(), "{file} failed");
}

#[test]
#[ignore = "needs Node.js, Chromium and promtool"]
fn a_week_of_work() {
    let proxy = scene::week();
    proxy.settle();
    let metrics = proxy.get("/metrics").text();
    let mut promtool = Command::new("promtool");
    promtool.args(["check", "metrics"]);
    Finished::run(promtool, &metrics).success();

    let from_cli: Value = serde_json::from_str(&proxy.cli(&["cost", "--json"]).success()).unwrap();
    assert_eq!(from_cli, proxy.api("cost"));
    let table = proxy.cli(&["cost"]).success();
    let billed = proxy.provider.total_usd().to_string();
    browse(
        &proxy,
        "week.test.js",
        &[
            ("COST_TABLE", &table),
            ("BILLED_USD", &billed),
            ("MARKUP", scene::MARKUP),
        ],
    );
}

#[test]
#[ignore = "needs Node.js and Chromium"]
fn a_subscription_on_trial() {
    let proxy = scene::trial();
    browse(&proxy, "trial.test.js", &[("MARKUP", scene::MARKUP)]);
}

#[test]
#[ignore = "needs Node.js and Chromium"]
fn a_team_in_trouble() {
    let proxy = Proxy::start();
    proxy.kill();
    for file in longhaul_tests::files_under(&proxy.data_dir()) {
        std::fs::write(file, "This is no database. ".repeat(500)).unwrap();
    }
    let settings = "machine = 'rack-7'\naccess.tokens = 'required'\nbudget.daily_usd = 0.1\nbudget.warn_at = 0.2";
    proxy.restart_with(Setup::config(settings));
    for (tenant, words) in [("local", "Fix the build."), ("acme", "Plan the merger.")] {
        let mut conversation = SimClient::new(SimApi::Anthropic);
        conversation
            .headers
            .push(("x-longhaul-token".into(), proxy.token(tenant, "agent")));
        conversation.user(format!("{words}\n{}", lines(tenant, 45_000)));
        let mut agent = Agent::new(&proxy, conversation);
        agent.next_turn("Go on.");
        agent.ask(ModelAnswer::text("Done."));
    }
    let [operator, admin] = ["local", "acme"].map(|tenant| proxy.token(tenant, "admin"));
    let other = Proxy::with_config("access.tokens = 'required'");
    let other_url = other.url();
    let other_token = other.token("local", "admin");
    let told = [
        ("OPERATOR_TOKEN", &*operator),
        ("ACME_TOKEN", &admin),
        ("OTHER_URL", &other_url),
        ("OTHER_TOKEN", &other_token),
    ];
    browse(&proxy, "team.test.js", &told);
}

#[test]
#[ignore = "needs Node.js and Chromium"]
fn forgetting_while_a_page_is_open() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.next_turn("The password is hunter2hunter2");
    agent.ask(ModelAnswer::text("Done."));
    let id = proxy.api("conversations")[0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let program = longhaul_tests::binary().display().to_string();
    let data = proxy.data_dir().display().to_string();
    browse(
        &proxy,
        "forgetting.test.js",
        &[
            ("PROGRAM", &program),
            ("DATA_DIR", &data),
            ("CONVERSATION", &id),
        ],
    );
}

#[test]
#[ignore = "needs Node.js, Chromium and PostgreSQL"]
fn a_bad_day_on_postgresql() {
    let database = Postgres::start();
    let proxy = scene::bad_day(&database);
    let unused = proxy.token("local", "admin");
    browse(
        &proxy,
        "bad_day.test.js",
        &[("PROXY_PID", &proxy.pid().to_string())],
    );
    let mut dear = SimClient::new(SimApi::Anthropic);
    dear.user(format!("Spend it all.\n{}", lines("dear", 600_000)));
    Agent::new(&proxy, dear).view();
    proxy.cli(&["tenants", "budget", "0.01"]).success();
    browse(
        &proxy,
        "outage.test.js",
        &[
            ("UNCHECKED_TOKEN", &unused),
            ("POSTGRES_PID", &database.pids()[0]),
        ],
    );
}

#[test]
#[ignore = "needs Node.js and Chromium"]
fn a_long_memory() {
    browse(&scene::long_memory(), "memory.test.js", &[]);
}
