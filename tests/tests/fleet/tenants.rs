//! Tenants that share replicas and a database, and nothing else.

use longhaul_sim::{SimApi, ToolOutput};
use longhaul_tests::{Finished, eventually, lines};
use serde_json::Value;

use crate::fleet::{Fleet, GUARDED};

#[test]
#[ignore = "needs PostgreSQL"]
fn identical_histories_share_no_conversation_content_or_search_result() {
    let fleet = Fleet::start(GUARDED);
    let output = lines("payroll", 30_000);
    let [red, blue] = ["red", "blue"].map(|tenant| fleet.replicas[0].token(tenant, "agent"));
    let cli = |tenant: &str, args: &[&str]| {
        fleet.replicas[2].cli(&[args, &["--tenant", tenant]].concat())
    };
    let mut agent = fleet.agent_of(0, SimApi::Anthropic, &red);
    agent
        .conversation
        .headers
        .push(("x-claude-code-session-id".into(), "the-same".into()));
    agent.shell("cat payroll.csv", output.as_str());
    let path_of = |result: &str| fleet.replicas[0].paths_in(result).remove(0);
    let red_file = path_of(agent.view().prompt.results()[0]);
    fleet.settle();
    assert_eq!(cli("blue", &["search", "payroll"]).code, Some(1));

    let mut stranger = fleet.agent_of(1, SimApi::Chat, &blue);
    stranger.read(
        red_file.to_str().unwrap(),
        ToolOutput::error("ENOENT: no such file or directory"),
    );
    assert!(!stranger.view().prompt.contains("payroll"));

    agent.conversation.path_prefix = format!("/{blue}");
    let blue_file = path_of(agent.view().prompt.results()[0]);
    assert!(
        red_file.file_name() != blue_file.file_name() && red_file.parent() != blue_file.parent()
    );
    fleet.settle();
    let found = |tenant| {
        serde_json::from_str::<Vec<Value>>(&cli(tenant, &["search", "payroll", "--json"]).stdout)
    };
    let ids = ["red", "blue"].map(|tenant| match &found(tenant).unwrap()[..] {
        [hit] => hit["conversation"].as_str().unwrap().to_owned(),
        hits => panic!("{hits:?}"),
    });
    for command in ["export", "forget", "context", "pause"] {
        assert!(
            cli("blue", &[command, &ids[0]])
                .stderr
                .contains("no conversation"),
            "{command}"
        );
    }
    assert_eq!(
        fleet
            .database
            .query("SELECT count(*) - count(DISTINCT name) FROM contents"),
        "0"
    );

    Finished::run(
        fleet.replicas[0].command(&["forget", "--text", "--tenant", "blue"]),
        "payroll 00001",
    )
    .success();
    cli("blue", &["forget", &ids[1]]).success();
    fleet.advance_to(fleet.provider.now() + 61);
    assert!(
        !blue_file.exists()
            && cli("red", &["export", &ids[0]])
                .success()
                .contains("payroll 00001")
    );
    assert_eq!(std::fs::read_to_string(red_file).unwrap(), output);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_tenants_budget_counts_the_calls_of_all_replicas_and_stops_no_other_tenant() {
    const BUDGET: f64 = 0.05;
    let fleet = Fleet::start(GUARDED);
    let [red, blue] = ["red", "blue"].map(|tenant| fleet.replicas[0].token(tenant, "agent"));
    let set_budget =
        |usd: &str| fleet.replicas[1].cli(&["tenants", "budget", usd, "--tenant", "red"]);
    assert!(set_budget("lots").stderr.contains("a number of dollars"));
    set_budget(&BUDGET.to_string()).success();
    let statuses = |token: &str| {
        [0, 1, 2].map(|replica| fleet.agent_of(replica, SimApi::Chat, token).send().status)
    };

    for turn in (0..).take_while(|_| fleet.provider.total_usd() < BUDGET) {
        let mut agent = fleet.agent_of(turn, SimApi::Chat, &red);
        agent.user(&lines(&format!("task{turn}"), 4000));
        agent.view();
        fleet.settle();
    }
    let calls = fleet.provider.records().len();
    assert!(calls >= 3, "no replica may have reached the budget alone");
    assert_eq!(
        (statuses(&red), fleet.provider.records().len()),
        ([400; 3], calls)
    );
    assert!(
        fleet
            .agent_of(0, SimApi::Chat, &red)
            .send()
            .text()
            .contains("longhaul tenants budget")
    );
    assert_eq!(statuses(&blue), [200; 3]);

    set_budget("$5").success();
    eventually("every replica has the new budget", || {
        statuses(&red) == [200; 3]
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn cost_hit_rate_and_breaks_are_reported_by_tenant_and_machine() {
    let fleet = Fleet::start(GUARDED);
    let [red, blue] = ["red", "blue"].map(|tenant| fleet.replicas[0].token(tenant, "agent"));
    let mut agent = fleet.agent_of(0, SimApi::Anthropic, &red);
    agent.user(&lines("brief", 30_000));
    let mut conversation = agent.conversation;
    let mut billed = Vec::new();
    for (replica, pause) in [(0, 0), (1, 5), (2, 3600)] {
        fleet.advance_to(fleet.provider.now() + pause);
        let mut agent = fleet.on(replica, &conversation);
        billed.push(agent.shell("ls", "main.rs").usd);
        conversation = agent.conversation;
    }
    let blue_usd = fleet.agent_of(1, SimApi::Gemini, &blue).view().usd;
    fleet.settle();

    let report: Value =
        serde_json::from_str(&fleet.replicas[2].cli(&["tenants", "--json"]).success()).unwrap();
    let is_close = |row: &Value, usd: f64| (row["total_usd"].as_f64().unwrap() - usd).abs() < 1e-6;
    assert!(
        report[0]["tenant"] == "red" && is_close(&report[0], billed.iter().sum()),
        "{report:#}"
    );
    assert!(
        report[1]["tenant"] == "blue" && is_close(&report[1], blue_usd),
        "{report:#}"
    );
    let machine = |name: &str| {
        report[0]["rows"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["key"] == name)
            .unwrap()
    };
    let machines = ["a", "b", "c"].map(machine);
    assert!(
        machines
            .iter()
            .zip(billed)
            .all(|(row, usd)| is_close(row, usd))
    );
    assert_eq!(
        machines.map(|row| row["hit_rate"].as_f64().unwrap() > 0.9),
        [false, true, false]
    );
    assert_eq!(
        machines.map(|row| row["breaks"].as_u64().unwrap()),
        [0, 0, 1]
    );

    let table = fleet.replicas[0].cli(&["tenants"]).success();
    let names: Vec<&str> = table
        .lines()
        .skip(1)
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    assert_eq!(
        (names[0], &names[4..6]),
        ("red", &["blue", "b"][..]),
        "{table}"
    );
}
