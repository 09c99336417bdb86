//! A window or a count is believed only where it agrees with what has been accepted, and with our own estimate.

use longhaul_sim::{Fault, RequestPurpose, SimApi, SimReply};
use serde_json::json;

use crate::agent::{Agent, spilling};
use crate::upstream::Quirk;
use crate::world::World;

const TASK: &str = "Fix the build.";

/// The next step is answered with this count of its prompt.
fn report(world: &World, prompt_tokens: u64) {
    let choice =
        json!({"message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"});
    let body = json!({"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 2}});
    world.upstream.provider.fail_next(
        RequestPurpose::Step,
        Fault::Reply(SimReply::json(200, &body)),
    );
}

#[test]
fn an_unknown_limit_gets_a_smaller_view_for_that_conversation_alone_and_not_for_ever() {
    let mut world = World::new(1, spilling());
    let mut agent = Agent::new(SimApi::Chat, TASK);
    world.upstream.quirk = Some(Quirk::BytesAbove(60_000));
    let trips = agent.work(&mut world, "part", 30);
    let retried: Vec<_> = trips.iter().filter(|trip| trip.tries.len() > 1).collect();
    assert_eq!(
        retried
            .iter()
            .map(|trip| trip.statuses())
            .collect::<Vec<_>>(),
        [[413, 413, 200]]
    );
    assert_eq!(
        retried[0].tries[0].request.body,
        retried[0].tries[1].request.body
    );

    world.upstream.quirk = None;
    let mut other = Agent::new(SimApi::Chat, "Write the manual.");
    assert!(
        other
            .work(&mut world, "page", 18)
            .iter()
            .all(|trip| trip.view.is_empty())
    );
    world.wait(7 * 3600);
    assert!(
        agent
            .work(&mut world, "later", 18)
            .iter()
            .all(|trip| trip.cut.is_none())
    );
}

#[test]
fn an_error_that_quotes_the_request_is_no_overflow() {
    let quoted = "This model's maximum context length is 4096 tokens.";
    let mut world = World::new(1, spilling());
    let mut agent = Agent::new(SimApi::Chat, TASK);
    agent.run(&mut world, &format!("FAILED test_llm.py: {quoted}"));
    world
        .upstream
        .brew(400, &format!("Field required in {quoted}"), 1);
    assert_eq!(agent.send(&mut world).statuses(), [400]);
    assert!(
        agent
            .work(&mut world, "part", 8)
            .iter()
            .all(|trip| trip.view.is_empty())
    );
}

#[test]
fn a_window_below_what_has_been_accepted_is_not_taught_to_others() {
    let mut world = World::new(1, spilling());
    let mut agent = Agent::new(SimApi::Chat, TASK);
    let mut other = Agent::new(SimApi::Chat, "Write the manual.");
    other.work(&mut world, "page", 16);
    agent.work(&mut world, "part", 8);
    world.upstream.brew(
        400,
        "This model's maximum context length is 8192 tokens.",
        1,
    );
    assert_eq!(agent.send(&mut world).statuses(), [400, 200]);
    world.restart(0);
    assert!(other.send(&mut world).view.is_empty());
}

#[test]
fn a_stated_window_never_raises_the_users_setting() {
    let mut world = World::new(1, spilling());
    let mut agent = Agent::new(SimApi::Chat, TASK);
    world.machine.state.lock().window = Some(16_000);
    agent.work(&mut world, "part", 12);
    world.upstream.brew(
        400,
        "This model's maximum context length is 24000 tokens.",
        1,
    );
    let sizes = agent
        .work(&mut world, "more", 20)
        .into_iter()
        .map(|trip| trip.usage());
    assert!(sizes.map(|usage| usage.prompt()).max() < Some(16_000));
}

#[test]
fn a_count_that_sums_several_passes_causes_no_cut() {
    let mut world = World::new(1, spilling());
    let mut agent = Agent::new(SimApi::Chat, TASK);
    world.set_window(40_000, true);
    agent.work(&mut world, "part", 12);
    report(&world, 39_000);
    agent.send(&mut world);
    world.settle();
    assert!(
        agent
            .work(&mut world, "more", 2)
            .iter()
            .all(|trip| trip.view.is_empty())
    );
    assert!(world.summaries.is_empty());
}

#[test]
fn a_count_that_stops_growing_gets_a_warning_and_a_view_that_fits() {
    let mut world = World::new(1, spilling());
    let mut agent = Agent::new(SimApi::Chat, TASK);
    let last = agent
        .work(&mut world, "part", 14)
        .pop()
        .unwrap()
        .usage()
        .prompt();
    for label in ["one", "two"] {
        agent.work_alone(label, 1);
        report(&world, last / 2 + 2);
        assert!(agent.send(&mut world).view.is_empty());
    }
    assert_eq!(world.notices(), ["silent_truncation"]);
    agent.work_alone("three", 1);
    assert!(agent.send(&mut world).usage().prompt() < last);
}
