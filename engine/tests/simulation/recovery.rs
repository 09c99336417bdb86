//! After a refusal, one thing of ours is given up at a time, and nothing for good.

use longhaul_sim::SimApi;
use longhaul_strategies::Cut;

use crate::agent::{Agent, compacting, lines, spilling};
use crate::machine::Outage;
use crate::upstream::{Quirk, has_markers};
use crate::world::{Trip, World};

fn tries(trips: &[Trip]) -> Vec<usize> {
    trips.iter().map(|trip| trip.tries.len()).collect()
}

/// It sends no marker and asks for no usage, so both are ours.
fn bare_agent(api: SimApi) -> Agent {
    let mut agent = Agent::new(api, "Fix the build.");
    agent.conversation.markers = None;
    agent.conversation.include_usage = false;
    agent.work_alone("early", 2);
    agent
}

#[test]
fn one_passing_400_turns_nothing_off() {
    let mut world = World::new(1, spilling());
    let mut agent = bare_agent(SimApi::Anthropic);
    agent.work(&mut world, "part", 2);
    world
        .upstream
        .brew(400, "Output blocked by content filtering policy", 1);
    let large = lines("large", 30_000);
    assert_eq!(agent.run(&mut world, &large).statuses(), [400, 200]);

    let next = agent.send(&mut world);
    assert!(has_markers(&next.last().request) && !next.prompt().contains(&large));
    assert_eq!(world.notices(), [""; 0]);
}

#[test]
fn a_refused_addition_costs_only_itself_and_is_tried_again_later() {
    for (api, quirk) in [
        (SimApi::Anthropic, Quirk::Markers),
        (SimApi::Chat, Quirk::StreamOptions),
    ] {
        let mut world = World::new(1, spilling());
        let mut agent = bare_agent(api);
        world.upstream.quirk = Some(quirk);
        let large = |step| lines(&format!("large{step}"), 30_000);
        let trips: Vec<Trip> = (0..4)
            .map(|step| agent.run(&mut world, &large(step)))
            .collect();
        assert_eq!(tries(&trips), [2, 2, 1, 1], "{quirk:?}");
        assert!((0..3).all(|step| !trips[3].prompt().contains(&large(step))));
        assert_eq!(world.notices(), ["addition_refused"]);

        world.restart(0);
        assert_eq!(
            bare_agent(api).send(&mut world).statuses(),
            [200],
            "it is the upstream's habit"
        );
        world.wait(600);
        world.upstream.quirk = None;
        assert_ne!(agent.send(&mut world).extras, Default::default());
    }
}

#[test]
fn what_was_learned_is_not_lost_to_a_failed_read() {
    let mut world = World::new(1, spilling());
    let mut agent = bare_agent(SimApi::Anthropic);
    world.upstream.quirk = Some(Quirk::Markers);
    agent.work(&mut world, "part", 2);
    world.restart(0);
    world.set_outage(Some(Outage::Store));
    assert_eq!(tries(&agent.work(&mut world, "unknowing", 1)), [2]);
    world.set_outage(None);
    assert_eq!(tries(&agent.work(&mut world, "knowing", 1)), [1]);
}

#[test]
fn thinking_after_a_cut_goes_whatever_the_refusal_says_and_the_cut_stays() {
    let mut world = World::new(1, compacting());
    let mut agent = Agent::new(SimApi::Anthropic, "Fix the build.");
    agent.conversation.model = "claude-sonnet-4-6".into();
    world
        .upstream
        .provider
        .configure(|profile| profile.binds_thinking = true);
    world.upstream.quirk = Some(Quirk::Rewords);
    let trips = agent.work(&mut world, "part", 24);
    let cuts: Vec<Trip> = trips
        .iter()
        .filter(|trip| trip.cut.is_some())
        .cloned()
        .collect();
    assert_eq!(
        tries(&cuts[..2]),
        [3, 1],
        "the same bytes again, then without thinking, and then it is known"
    );
    assert_eq!(tries(&trips).iter().sum::<usize>(), trips.len() + 2);
}

#[test]
fn a_suspension_of_edits_gives_way_to_a_cut_that_the_window_needs() {
    let mut world = World::new(1, spilling());
    let mut agent = Agent::new(SimApi::Chat, "Fix the build.");
    world.set_window(40_000, true);
    world.upstream.quirk = Some(Quirk::Edits);
    let trips: Vec<Trip> = (0..4)
        .map(|step| agent.run(&mut world, &lines(&format!("large{step}"), 10_000)))
        .collect();
    assert_eq!(tries(&trips), [1, 2, 2, 1]);
    assert_eq!(world.notices(), ["edits_withdrawn"]);

    world.upstream.quirk = None;
    agent.work_alone("more", 40);
    let trip = agent.send(&mut world);
    assert!(trip.cut.is_some() && trip.statuses() == [200]);
}

#[test]
fn edits_in_force_are_the_last_to_go_and_that_is_a_cut() {
    let mut world = World::new(1, spilling());
    let mut agent = Agent::new(SimApi::Chat, "Fix the build.");
    agent.run(&mut world, &lines("large", 10_000));
    agent.run(&mut world, "ok");
    world.upstream.quirk = Some(Quirk::Edits);
    let restored = agent.run(&mut world, "ok");
    assert_eq!(
        (restored.statuses(), restored.cut),
        (vec![400, 400, 200], Some(Cut::Restored))
    );
    assert_eq!(restored.last().request.body, restored.sent.body);
    assert_eq!(agent.send(&mut world).statuses(), [200]);
}

#[test]
fn a_checkpoint_that_no_model_answered_leaves_nothing_behind() {
    for (status, words) in [
        (529, "Overloaded"),
        (401, "The token has expired"),
        (400, "Your credit is too low"),
    ] {
        let mut world = World::new(1, compacting());
        let mut agent = Agent::new(SimApi::Chat, "Fix the build.");
        world.set_window(16_000, true);
        agent.work_alone("early", 20);
        world.upstream.brew(status, words, usize::MAX);
        let refused = agent.send(&mut world);
        assert!(refused.view.checkpoint.is_some() && refused.last().reply.status == status);

        world.upstream.storm = None;
        world.restart(0);
        let answered = agent.send(&mut world);
        assert_eq!(answered.cut, Some(Cut::Compacted));
        assert!(
            world
                .summaries
                .iter()
                .any(|call| call.prompt.contains("early0 ")),
            "{status}"
        );
        assert!(
            answered
                .view
                .checkpoint
                .as_ref()
                .unwrap()
                .sections
                .is_some(),
            "{status}"
        );
    }
}

#[test]
fn an_overflow_that_no_view_mends_leaves_no_cut() {
    let mut world = World::new(1, spilling());
    let mut agent = Agent::new(SimApi::Chat, "Fix the build.");
    agent.work(&mut world, "part", 12);
    let words = "The maximum context length is 64000 tokens. However, you requested 78000 (64000 in the output).";
    world.upstream.brew(400, words, usize::MAX);
    let refused = agent.send(&mut world);
    assert!(refused.tries.len() > 1 && refused.last().reply.text().contains(words));

    world.upstream.storm = None;
    let corrected = agent.send(&mut world);
    assert_eq!(corrected.last().request.body, corrected.sent.body);
}

#[test]
fn without_the_store_a_view_that_cannot_fit_gets_through_and_is_not_kept() {
    let mut world = World::new(2, spilling());
    let mut agent = Agent::new(SimApi::Anthropic, "Fix the build.");
    world.set_window(20_000, true);
    let before = agent.work(&mut world, "part", 20).pop().unwrap();
    world.restart(0);
    world.set_outage(Some(Outage::Store));
    let emergency = agent.work(&mut world, "away", 2);
    assert!(emergency[0].cut.is_some() && emergency[1].prompt().extends(emergency[0].prompt()));

    world.set_outage(None);
    world.set_window(200_000, true);
    assert_eq!(agent.send(&mut world).view.edits, before.view.edits);
    world.assert_billed_truly();
}
