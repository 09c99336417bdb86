//! Work that is under way keeps to its owner: its cost reaches it, and nothing outlives its being forgotten.

use longhaul_engine::StepState;
use longhaul_sim::{ModelAnswer, RequestPurpose, SimApi};
use longhaul_store::{ConversationId, Secret, Spend};

use crate::agent::{Agent, compacting, lines};
use crate::machine::Outage;
use crate::world::World;

const SECRET: &str = "sk-live-9f8e7d6c5b4a39281706";

/// Works until a summary is under way.
fn begin_a_summary(world: &mut World, agent: &mut Agent) -> ConversationId {
    for step in 0..30 {
        let id = agent
            .run(world, &lines(&format!("part{step}"), 4000))
            .conversation;
        world.start_jobs();
        if !world.jobs.is_empty() {
            return id;
        }
    }
    panic!("no summary was begun");
}

#[test]
fn a_summary_that_ends_after_the_agent_has_moved_on_counts_against_what_may_be_staked() {
    let mut world = World::new(1, compacting());
    let mut agent = Agent::new(SimApi::Anthropic, "Fix the build.");
    let id = begin_a_summary(&mut world, &mut agent);
    agent.run(&mut world, "ok");
    world.finish_jobs();
    agent.send(&mut world);

    let head = world.machine.store.newest_step(id).unwrap().unwrap();
    let state: StepState = serde_json::from_str(&head.state).unwrap();
    let charged = serde_json::to_value(state.planner).unwrap()["usd"]
        .as_f64()
        .unwrap();
    assert!(
        world.summaries[0].usd > 0.0
            && (charged - world.upstream.provider.total_usd()).abs() < 1e-9,
        "{charged}"
    );
}

#[test]
fn a_conversation_that_is_forgotten_in_mid_summary_leaves_only_its_cost() {
    let mut world = World::new(1, compacting());
    let mut agent = Agent::new(SimApi::Anthropic, "Fix the build.");
    let id = begin_a_summary(&mut world, &mut agent);
    let flight = world.send(0, agent.conversation.request()).unwrap();
    assert!(world.machine.store.forget(id).unwrap());
    world.land(flight);
    world.settle();

    let store = &world.machine.store;
    assert!(store.summaries(id).unwrap().is_empty() && store.conversations(10).unwrap().is_empty());
    assert!(store.newest_step(id).unwrap().is_none());
    assert!(
        (store.spent(Spend::Conversation(id)).unwrap().dollars()
            - world.upstream.provider.total_usd())
        .abs()
            < 1e-9
    );
}

#[test]
fn a_secret_that_is_forgotten_in_mid_summary_is_forwarded_and_never_written_again() {
    let task = format!("Deploy with the key {SECRET} and no other.");
    let mut world = World::new(1, compacting());
    let mut agent = Agent::new(SimApi::Anthropic, &task);
    world.upstream.provider.set_summariser(|prompt| {
        ModelAnswer::text(
            ModelAnswer::summary(prompt)
                .text
                .replace("as the user asked", &format!("with the key {SECRET}")),
        )
    });
    agent.run(&mut world, &format!("API_KEY={SECRET}"));
    let id = begin_a_summary(&mut world, &mut agent);
    let secret = Secret::new(SECRET).unwrap();
    assert!(world.machine.store.purge(&secret).unwrap().places > 0);
    assert!(
        agent
            .run(&mut world, &format!("{SECRET}\n{}", lines("large", 30_000)))
            .prompt()
            .contains(&task)
    );
    world.finish_jobs();
    assert!(
        agent
            .work(&mut world, "later", 16)
            .pop()
            .unwrap()
            .view
            .checkpoint
            .is_some()
    );

    assert!(!world.machine.store.summaries(id).unwrap().is_empty());
    assert_eq!(world.machine.store.purge(&secret).unwrap().places, 0);
    let files = &world.machine.state.lock().files;
    assert!(
        files.len() > 1
            && files
                .values()
                .all(|content| secret.spans_in(content).is_empty())
    );
}

#[test]
fn rows_wait_out_an_outage_and_health_clears_with_no_further_request() {
    let mut world = World::new(1, compacting());
    let mut agent = Agent::new(SimApi::Anthropic, "Fix the build.");
    let id = begin_a_summary(&mut world, &mut agent);
    world.set_outage(Some(Outage::Store));
    world.finish_jobs();
    agent.run(&mut world, "ok");
    assert!(!world.replicas[0].health.problems().is_empty());

    world.set_outage(None);
    world.replicas[0].engine.recheck();
    world.write();
    assert_eq!(world.replicas[0].health.problems(), [""; 0]);
    assert_eq!(world.machine.store.summaries(id).unwrap().len(), 1);
    world.assert_billed_truly();
}

#[test]
fn two_replicas_pay_for_one_summary() {
    let mut world = World::new(2, compacting());
    let mut agent = Agent::new(SimApi::Anthropic, "Fix the build.");
    begin_a_summary(&mut world, &mut agent);
    let flight = world.send(1, agent.conversation.request()).unwrap();
    world.land(flight);
    world.settle();
    assert_eq!(
        world
            .summaries
            .iter()
            .map(|call| call.purpose)
            .collect::<Vec<_>>(),
        [RequestPurpose::Summary]
    );
}
