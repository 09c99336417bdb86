//! The database goes away.

use std::sync::atomic::{AtomicBool, Ordering};

use longhaul_sim::{ModelAnswer, SimApi, SimRequest};
use longhaul_tests::{Proxy, eventually, lines};
use serde_json::json;

use crate::fleet::{Fleet, GUARDED, SMALL_SPILL};

fn wait_until_ready(replica: &Proxy, status: u16) {
    eventually("readiness follows the database", || {
        replica.get("/_longhaul/ready").status == status
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn without_the_database_known_edits_and_tokens_hold_and_no_new_edit_is_made() {
    let fleet = Fleet::start(GUARDED);
    let replica = &fleet.replicas[0];
    let late = lines("late", 30_000);
    let (mut agent, unseen) = (
        replica.agent(SimApi::Anthropic),
        replica.token("local", "agent"),
    );
    agent.conversation.path_prefix = format!("/{}", replica.token("local", "agent"));
    agent.shell("cat early", lines("early", 30_000));
    let before = agent.shell("cat late", late.as_str());
    let operator = replica.token("local", "admin");
    assert_eq!(
        fleet.agent_of(0, SimApi::Chat, &operator).send().status,
        200
    );
    replica.settle();

    fleet.database.crash();
    wait_until_ready(replica, 503);
    let metrics = SimRequest {
        method: "GET".into(),
        ..SimRequest::post("/metrics", "")
    };
    let metrics = replica
        .send(&metrics.with_header("x-longhaul-token", &operator))
        .text();
    assert!(
        metrics.contains("longhaul_degraded{part=\"store\"} 1"),
        "{metrics}"
    );
    let during = agent.shell("ls", "main.rs");
    assert!(during.prompt.extends(&before.prompt) && during.prompt.results()[0].len() < 30_000);
    assert_eq!(during.prompt.results()[1], late);
    assert_eq!(
        replica
            .send(
                &fleet.replicas[1]
                    .agent(SimApi::Chat)
                    .conversation
                    .request()
                    .with_header("x-longhaul-token", &unseen)
            )
            .status,
        503
    );

    fleet.database.resume();
    wait_until_ready(replica, 200);
    replica.settle();
    wait_until_ready(&fleet.replicas[1], 200);
    assert!(
        fleet
            .on(1, &agent.conversation)
            .view()
            .prompt
            .extends(&during.prompt)
    );
    fleet.settle();
    assert_eq!(
        fleet.database.query("SELECT count(*) FROM calls"),
        fleet.provider.records().len().to_string()
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_restart_under_load_fails_no_request_and_loses_no_ledger_row() {
    let fleet = Fleet::start(&format!("{SMALL_SPILL}\ncompact.enabled = false"));
    let done = AtomicBool::new(false);
    let work = |worker: usize| {
        for task in (0..).take_while(|_| !done.load(Ordering::Relaxed)) {
            let mut agent = fleet.replicas[worker % 3].agent(SimApi::Chat);
            agent.user(&format!("Do task {task} of worker {worker}."));
            for step in 0..8 {
                agent
                    .conversation
                    .assistant(ModelAnswer::call("bash", json!({"command": "make"})));
                agent
                    .conversation
                    .results([lines(&format!("{worker}-{task}-{step}"), 6000)]);
                assert_eq!(agent.send().status, 200);
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
        }
    };
    let some_calls = || {
        let start = fleet.provider.records().len();
        eventually("calls go on", || {
            fleet.provider.records().len() > start + 30
        });
    };
    std::thread::scope(|scope| {
        (0..3).for_each(|worker| drop(scope.spawn(move || work(worker))));
        some_calls();
        fleet.database.crash();
        some_calls();
        fleet.database.resume();
        fleet
            .replicas
            .iter()
            .for_each(|replica| wait_until_ready(replica, 200));
        some_calls();
        done.store(true, Ordering::Relaxed);
    });
    assert_eq!(fleet.provider.refusals(), [""; 0]);
    fleet.assert_ledger_is_whole();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_that_starts_without_the_database_forwards_and_joins_later() {
    let fleet = Fleet::start(SMALL_SPILL);
    let replica = &fleet.replicas[0];
    fleet.database.crash();
    replica.restart();
    wait_until_ready(replica, 503);
    let mut agent = replica.agent(SimApi::Gemini);
    agent.shell("cat log", lines("log", 30_000));
    fleet.database.resume();
    wait_until_ready(replica, 200);
    assert!(agent.view().prompt.results()[0].len() < 30_000);
    fleet.assert_ledger_is_whole();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_stops_answering_holds_no_request_for_good() {
    let fleet = Fleet::start(SMALL_SPILL);
    let mut agent = fleet.on(
        0,
        &fleet.with_long_output(SimApi::Anthropic, &lines("early", 30_000)),
    );
    let before = agent.shell("cat late", lines("late", 30_000));
    fleet.settle();
    let during = fleet.database.while_silent(|| {
        let during = agent.view();
        wait_until_ready(&fleet.replicas[0], 503);
        during
    });
    assert!(during.prompt.extends(&before.prompt) && before.prompt.results()[0].len() < 30_000);
    assert!(during.prompt.results()[1].len() >= 30_000);
    fleet
        .replicas
        .iter()
        .for_each(|replica| wait_until_ready(replica, 200));
    fleet.assert_ledger_is_whole();
}
