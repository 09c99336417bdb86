//! When cuts come, and that summaries keep up with them.

use longhaul_config::Policy;
use longhaul_sim::{ModelAnswer, SimApi, SimClient, WorkScript};
use longhaul_strategies::Cut;
use serde_json::json;

use crate::agent::{Agent, filler};
use crate::world::{Trip, World};

/// With the default settings, and nothing said yet.
fn started(api: SimApi) -> (World, Agent) {
    (
        World::new(1, Policy::default()),
        Agent {
            conversation: SimClient::new(api),
            counts_calls: false,
        },
    )
}

/// One request of the user's, which takes this many calls and a reply.
fn request(world: &mut World, agent: &mut Agent, steps: usize) -> Vec<Trip> {
    agent.conversation.user("Build the next part.");
    let mut trips = Vec::new();
    for _ in 0..steps {
        let number = agent.conversation.messages.len();
        trips.push(agent.call(
            world,
            "bash",
            json!({"command": format!("make {number}")}),
            &filler(number, 24_000),
        ));
    }
    trips.push(agent.ask(world, ModelAnswer::text("It is built.")));
    trips
}

fn cuts(trips: &[Trip]) -> Vec<Cut> {
    trips.iter().filter_map(|trip| trip.cut).collect()
}

#[test]
fn every_stretch_has_its_summary_by_the_time_that_it_leaves() {
    for api in SimApi::ALL {
        let (mut world, mut agent) = started(api);
        // A quarter of the usual sizes, so that a short conversation has several cuts.
        let tuning = &mut world.policy.tuning;
        for tokens in [
            &mut tuning.floor,
            &mut tuning.gather_when_cold,
            &mut tuning.gather_between_requests,
            &mut tuning.gather_within_request,
            &mut tuning.keep_between_requests,
            &mut tuning.keep_within_request,
        ] {
            *tokens /= 4.0;
        }
        let mut compactions = 0;
        for step in WorkScript::new(5).take(80) {
            world.pause(step.at.saturating_sub(world.now() as u64));
            if let Some(words) = &step.user {
                agent.conversation.user(words);
            }
            let trip = agent.ask(&mut world, step.answer.clone());
            compactions += usize::from(trip.cut == Some(Cut::Compacted));
            step.finish(&mut agent.conversation);
            assert!(
                trip.view.first_unsummarised() >= trip.view.boundary(),
                "{api:?}"
            );
        }
        assert!(compactions >= 3, "{api:?}: {compactions}");
    }
}

#[test]
fn a_stretch_that_left_while_summaries_failed_gets_one_later() {
    let (mut world, mut agent) = started(SimApi::Anthropic);
    world
        .upstream
        .provider
        .set_summariser(|_| ModelAnswer::text("I cannot do that."));
    request(&mut world, &mut agent, 8);
    world.pause(86_400);
    let trips = request(&mut world, &mut agent, 1);
    assert_eq!(cuts(&trips), [Cut::Compacted]);
    assert_eq!(trips.last().unwrap().view.first_unsummarised(), 0);

    world.upstream.provider.set_summariser(ModelAnswer::summary);
    let trips = request(&mut world, &mut agent, 20);
    assert_eq!(cuts(&trips), [Cut::Compacted]);
    let view = &trips.last().unwrap().view;
    assert!(view.first_unsummarised() >= view.boundary());
    assert!(
        view.checkpoint
            .as_ref()
            .unwrap()
            .text
            .contains("# Steps 0 to ")
    );
}

#[test]
fn a_long_turn_is_cut_with_summaries_and_only_pruned_without() {
    for (is_subscription, cut) in [(false, Cut::Compacted), (true, Cut::Pruned)] {
        let (mut world, mut agent) = started(SimApi::Anthropic);
        world.is_subscription = is_subscription;
        // Cheap reads would put off the cuts on a subscription.
        world.policy.tuning.cheap_read_factor = 1.0;
        assert_eq!(cuts(&request(&mut world, &mut agent, 32)), [cut, cut]);
    }
}

/// The harness adds the results that it is about to send to the last reported size, and compacts above its limit.
#[test]
fn large_steps_never_take_the_harness_over_its_limit() {
    let (mut world, mut agent) = started(SimApi::Anthropic);
    world.policy.compact.limit_tokens = Some(100_000);
    agent.conversation.user("Read it all.");
    for step in 0..16 {
        let numbers = step * 3..step * 3 + 3;
        let reads = numbers.clone().fold(ModelAnswer::text(""), |answer, file| {
            answer.and_call("read", json!({"path": file}))
        });
        let reported = agent.ask(&mut world, reads).usage().prompt();
        agent
            .conversation
            .results(numbers.map(|file| filler(file, 24_000)));
        assert!(
            reported + 72_000 / 3 < 100_000,
            "{reported} tokens at step {step}"
        );
    }
}

#[test]
fn after_a_first_pause_the_dialogue_outlives_the_next_ones_and_new_steps_are_written_cheaply() {
    let (mut world, mut agent) = started(SimApi::Anthropic);
    agent.conversation.user(format!(
        "These are the requirements.\n{}",
        "The tax is rounded down. ".repeat(2000)
    ));
    agent.ask(&mut world, ModelAnswer::text("Understood."));
    request(&mut world, &mut agent, 6);
    world.pause(900);
    assert_eq!(cuts(&request(&mut world, &mut agent, 6)), [Cut::Compacted]);
    agent.conversation.user("And the rest?");
    assert_eq!(
        agent
            .ask(&mut world, ModelAnswer::text("It is next."))
            .usage()
            .cache_write_long,
        0
    );

    world.pause(900);
    agent.conversation.user("Go on.");
    let trip = agent.ask(&mut world, ModelAnswer::text("Going."));
    assert_eq!(trip.cut, Some(Cut::Compacted));
    assert!(trip.usage().cache_read > 12_000, "{:?}", trip.usage());
}
