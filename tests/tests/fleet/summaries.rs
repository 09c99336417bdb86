//! One replica at a time writes a conversation's summary.

use std::thread::Scope;

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, SimApi, SimClient, SimRequest, StallGate};
use longhaul_tests::{eventually, lines};
use serde_json::json;

use crate::fleet::Fleet;

const SMALL_WINDOW: &str =
    "compact.limit_tokens = 12000\nprune.enabled = false\nspill.enabled = false";

fn summaries(fleet: &Fleet) -> usize {
    fleet.provider.records_of(RequestPurpose::Summary).len()
}

fn grow(conversation: &mut SimClient, step: usize) {
    conversation.assistant(ModelAnswer::call("bash", json!({"command": "make"})));
    conversation.results([lines(&format!("step{step}"), 2500)]);
}

/// Grows a conversation until the first replica asks for its summary, which the provider holds back.
fn with_stalled_summary<'a>(
    scope: &'a Scope<'a, '_>,
    fleet: &Fleet,
    gate: &StallGate,
) -> SimClient {
    fleet
        .provider
        .fail_next(RequestPurpose::Summary, Fault::Stall(gate.clone()));
    let mut agent = fleet.replicas[0].agent(SimApi::Anthropic);
    for step in (0..40).take_while(|_| summaries(fleet) == 0) {
        grow(&mut agent.conversation, step);
        agent.view();
        // Setting the clock waits for the summary.
        let clock = SimRequest::post(
            "/_longhaul/clock",
            json!({"now": fleet.provider.now()}).to_string(),
        );
        let url = fleet.replicas[0].url();
        let settling = scope.spawn(move || longhaul_tests::send(&url, &clock));
        eventually("its work ends or stalls", || {
            settling.is_finished() || summaries(fleet) > 0
        });
    }
    agent.conversation
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_killed_during_a_summary_leaves_it_to_another() {
    let fleet = Fleet::start(SMALL_WINDOW);
    let conversation = std::thread::scope(|scope| {
        let conversation = with_stalled_summary(scope, &fleet, &StallGate::default());
        fleet.on(1, &conversation).view();
        fleet.replicas[1].settle();
        assert_eq!(summaries(&fleet), 1);
        fleet.replicas[0].kill();
        conversation
    });
    let mut agent = fleet.on(1, &conversation);
    fleet.replicas[1].advance(61);
    (100..112).for_each(|step| drop(agent.shell("make", lines(&format!("step{step}"), 2500))));
    let view = fleet.on(2, &agent.conversation).view();
    assert!(
        summaries(&fleet) >= 2
            && view.prompt.contains("## Goal")
            && !view.prompt.contains("step0 00020")
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_request_that_cannot_fit_waits_for_the_summary_that_another_replica_is_writing() {
    let fleet = Fleet::start(&format!("{SMALL_WINDOW}\nmodels.'*'.window = 14000"));
    let gate = StallGate::default();
    fleet.provider.configure(|profile| profile.window = 14_000);
    std::thread::scope(|scope| {
        let mut conversation = with_stalled_summary(scope, &fleet, &gate);
        (100..108).for_each(|step| grow(&mut conversation, step));
        let fleet = &fleet;
        let waiting = scope.spawn(move || fleet.replicas[1].send(&conversation.request()));
        let is_polling =
            "SELECT count(*) > 0 FROM pg_stat_activity WHERE query LIKE 'SELECT 1 FROM claims%'";
        eventually("the other replica waits", || {
            waiting.is_finished() || fleet.database.query(is_polling) == "t"
        });
        gate.open();
        assert_eq!(waiting.join().unwrap().status, 200);
    });
    let view = fleet
        .provider
        .records_of(RequestPurpose::Step)
        .pop()
        .unwrap();
    assert!(view.prompt.contains("## Goal") && summaries(&fleet) == 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn three_replicas_stop_paying_for_failed_summaries_as_soon_as_one_would() {
    let paid = |replicas: usize| {
        let fleet = Fleet::start(SMALL_WINDOW);
        fleet.provider.set_summariser(|_| ModelAnswer::text(" "));
        let mut conversation = fleet.replicas[0].agent(SimApi::Anthropic).conversation;
        for step in 0..24 {
            grow(&mut conversation, step);
            fleet.on(step % replicas, &conversation).view();
            fleet.settle();
        }
        assert!(
            fleet.replicas[0]
                .api("notices")
                .to_string()
                .contains("summaries_stopped")
        );
        summaries(&fleet)
    };
    assert_eq!(paid(3), paid(1));
}
