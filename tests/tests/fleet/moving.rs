//! A conversation that moves between replicas.

use std::sync::Barrier;

use longhaul_sim::{ModelAnswer, RequestPurpose, SimApi, SimRequest, ToolOutput, WorkScript};
use longhaul_tests::{Postgres, Proxy, Setup, eventually, lines};
use serde_json::json;

use crate::fleet::{Fleet, SMALL_SPILL};

#[test]
#[ignore = "needs PostgreSQL"]
fn three_replicas_in_turn_cost_what_one_process_does() {
    let fleet = Fleet::start(SMALL_SPILL);
    let alone = Proxy::with_config(SMALL_SPILL);
    let mut agent = alone.agent(SimApi::Anthropic);
    let mut conversation = agent.conversation.clone();
    agent.play(WorkScript::new(3).take(45));
    let sent = fleet.play(&mut conversation, WorkScript::new(3).take(45));
    assert!(sent[44].prompt.contains("[longhaul"));
    let ratio = fleet.provider.total_usd() / alone.provider.total_usd();
    assert!((ratio - 1.0).abs() < 0.02, "{ratio}");
    fleet.assert_ledger_is_whole();
    assert_eq!(
        fleet.replicas[2]
            .api("conversations")
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_step_that_follows_at_once_on_another_replica_knows_how_the_last_one_went() {
    // Within a burst the clock is not set, since that would also write the ledger.
    let figures = |replicas: usize| {
        let fleet = Fleet::start(
            "spill.enabled = false\nprune.floor_tokens = 2000\nprune.keep_recent_tokens = 2000",
        );
        let mut conversation = fleet.replicas[0].agent(SimApi::Anthropic).conversation;
        for step in 0..24 {
            if step % 8 == 0 {
                fleet.advance_to(fleet.provider.now() + 7200);
            }
            fleet.provider.answer_next(ModelAnswer::call(
                "bash",
                json!({"command": format!("make part{step}")}),
            ));
            conversation
                .receive(&fleet.on(step % replicas, &conversation).send().body())
                .unwrap();
            conversation.results([lines(&format!("part{step}"), 6000)]);
        }
        fleet.assert_ledger_is_whole();
        let direct_usd = fleet.replicas[0].api("cost")["direct_estimate_usd"]
            .as_f64()
            .unwrap();
        let breaks = fleet
            .database
            .query("SELECT string_agg(break_cause, ' ' ORDER BY serial) FROM calls");
        (breaks, [fleet.provider.total_usd(), direct_usd])
    };
    let alone = figures(1);
    let in_turn = figures(3);
    assert!(
        alone.0.contains("expired") && in_turn.0 == alone.0,
        "{in_turn:?} against {alone:?}"
    );
    assert!(
        in_turn
            .1
            .iter()
            .zip(alone.1)
            .all(|(usd, own)| (usd / own - 1.0).abs() < 0.01),
        "{in_turn:?} {alone:?}"
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replicas_that_race_on_a_step_all_send_one_decision() {
    let fleet = Fleet::start(SMALL_SPILL);
    let mut conversation = fleet.with_long_output(SimApi::Chat, &lines("first", 30_000));
    for round in 0..10 {
        send_at_once(&fleet, &conversation.request());
        let records = fleet.provider.records();
        let sent = &records[records.len() - 6..];
        assert!(
            sent[0]
                .prompt
                .results()
                .iter()
                .all(|result| result.len() < 30_000)
        );
        assert!(
            sent.iter()
                .all(|record| record.request.body == sent[0].request.body),
            "round {round}"
        );
        let mut agent = fleet.on(round, &conversation);
        agent.shell("make", lines(&format!("round{round}"), 30_000));
        conversation = agent.conversation;
    }
    fleet.assert_ledger_is_whole();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replicas_that_race_on_a_first_request_start_one_conversation() {
    let fleet = Fleet::start("");
    for task in 0..5 {
        let mut agent = fleet.replicas[0].agent(SimApi::Anthropic);
        agent.user(&format!("This is task {task}."));
        send_at_once(&fleet, &agent.conversation.request());
    }
    fleet.settle();
    assert_eq!(
        fleet.replicas[0]
            .api("conversations")
            .as_array()
            .unwrap()
            .len(),
        5
    );
}

/// Twice to each replica.
fn send_at_once(fleet: &Fleet, request: &SimRequest) {
    let start = Barrier::new(6);
    std::thread::scope(|scope| {
        for replica in fleet.replicas.iter().chain(&fleet.replicas) {
            scope.spawn(|| assert_eq!((start.wait(), replica.send(request).status).1, 200));
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn another_replica_keeps_the_path_and_answers_a_failed_read_from_the_database() {
    let fleet = Fleet::start(SMALL_SPILL);
    let output = lines("build", 20_000);
    let conversation = fleet.with_long_output(SimApi::Anthropic, &output);
    let first = fleet.on(0, &conversation).view();
    let path = fleet.replicas[0]
        .paths_in(first.prompt.results()[0])
        .remove(0);
    std::fs::remove_file(&path).unwrap();

    let mut agent = fleet.on(1, &conversation);
    agent.read(
        path.to_str().unwrap(),
        ToolOutput::error("ENOENT: no such file or directory"),
    );
    let second = agent.view();
    assert!(second.prompt.extends(&first.prompt) && second.prompt.results()[1].contains(&output));
    assert!(
        !path.exists(),
        "a replica writes only under its own spill folder"
    );
    assert!(
        fleet
            .on(0, &agent.conversation)
            .view()
            .prompt
            .extends(&second.prompt)
    );
    assert_eq!(std::fs::read_to_string(&path).unwrap(), output);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_pause_is_kept_warm_by_one_replica_and_no_credential_is_stored() {
    const KEY: &str = "sk-ant-api03-caller-key";
    let pings = |replicas: usize| {
        let fleet =
            Fleet::start("cache.keep_warm = true\nspill.enabled = false\nprune.enabled = false");
        let mut conversation = fleet.with_long_output(SimApi::Anthropic, &lines("log", 150_000));
        conversation.headers.push(("x-api-key".into(), KEY.into()));
        (0..replicas).for_each(|replica| drop(fleet.on(replica, &conversation).view()));
        fleet.advance_to(fleet.provider.now() + 900);
        let pings = fleet.provider.records_of(RequestPurpose::Ping);
        assert!(
            pings
                .iter()
                .all(|ping| ping.request.header("x-api-key") == Some(KEY))
        );
        let in_hex: String = KEY.bytes().map(|byte| format!("{byte:02x}")).collect();
        let dump = fleet.database.dump();
        assert!(
            !dump.contains(KEY)
                && !dump.contains(&in_hex)
                && !fleet.replicas[0].log().contains(Postgres::PASSWORD)
        );
        pings.len()
    };
    let alone = pings(1);
    assert!(alone > 0);
    assert_eq!(pings(3), alone);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_conversation_goes_on_unchanged_after_its_store_is_copied_there_and_back() {
    let database = Postgres::start();
    let proxy = Proxy::with_config(SMALL_SPILL);
    let mut agent = proxy.agent(SimApi::Responses);
    let folder = proxy.data_dir().display().to_string();
    let url = database.url();
    for (from, to, store) in [(&folder, &url, url.as_str()), (&url, &folder, "")] {
        agent.shell("cat log", lines(from, 30_000));
        let before = agent.view();
        let cost = proxy.api("cost");
        proxy.kill();
        assert!(
            proxy
                .cli(&["store", "copy", from, to])
                .success()
                .contains("conversations: 1")
        );
        assert!(
            proxy
                .cli(&["store", "copy", from, to])
                .success()
                .contains("rows in all: 0")
        );
        proxy.restart_with(Setup::config(SMALL_SPILL).env("LONGHAUL_STORE", store));
        assert_eq!(proxy.api("cost")["calls"], cost["calls"]);
        assert_eq!(agent.view().request.body, before.request.body);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_revoked_token_ends_on_every_replica() {
    let fleet = Fleet::start("access.tokens = 'required'");
    let token = fleet.replicas[0].token("red", "agent");
    let request = fleet.replicas[0]
        .agent(SimApi::Chat)
        .conversation
        .request()
        .with_header("x-longhaul-token", &token);
    let statuses = || {
        fleet
            .replicas
            .each_ref()
            .map(|replica| replica.send(&request).status)
    };
    assert_eq!(statuses(), [200; 3]);
    fleet.replicas[2]
        .cli(&["token", "revoke", &token])
        .success();
    eventually("all refuse it", || statuses() == [401; 3]);
}
