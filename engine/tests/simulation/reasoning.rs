//! Reasoning that a provider drops after a cut, with no error.

use longhaul_config::Preset;
use longhaul_engine::StepState;
use longhaul_sim::{ModelAnswer, SimApi};

use crate::agent::{Agent, spilling};
use crate::world::World;

fn world_that_prunes() -> World {
    let mut policy = spilling();
    policy.preset = Preset::Thrifty;
    policy.prune.floor_tokens = Some(10_000);
    policy.compact.enabled = false;
    World::new(1, policy)
}

/// Works, pauses until the cache has expired, and gives what was decided at the next call, and how many cuts the harm
/// meter has seen take reasoning.
fn decision_after_a_pause(world: &mut World, model: &str, is_human_turn: bool) -> (String, u32) {
    let mut agent = Agent::new(SimApi::Responses, &format!("Do job {}.", world.now()));
    agent.conversation.model = model.into();
    agent.work(world, &format!("part{}-", world.now()), 14);
    if is_human_turn {
        agent
            .conversation
            .assistant(ModelAnswer::text("That is done."));
        agent.conversation.user("Go on.");
    }
    world.wait(7200);
    let id = agent.send(world).conversation;
    let store = &world.machine.store;
    let state: StepState =
        serde_json::from_str(&store.newest_step(id).unwrap().unwrap().state).unwrap();
    (
        store.newest_request(id).unwrap().unwrap().decision.unwrap(),
        state.planner.harm().dropped_reasoning,
    )
}

#[test]
fn from_gpt_6_2_a_cut_in_mid_turn_counts_as_taking_it() {
    let world = &mut world_that_prunes();
    let (decision, taken) = decision_after_a_pause(world, "gpt-6.1-sol", false);
    assert!(
        decision.starts_with("Pruned") && !decision.contains("reasoning") && taken == 0,
        "{decision}"
    );
    assert_eq!(decision_after_a_pause(world, "gpt-6.2-sol", false).1, 1);

    let (at_a_turn, taken) = decision_after_a_pause(world, "gpt-6.2-sol", true);
    assert!(at_a_turn.starts_with("Pruned") && taken == 0, "{at_a_turn}");
    assert!(
        at_a_turn.ends_with("The provider dropped 13 reasoning blocks."),
        "{at_a_turn}"
    );
}

#[test]
fn a_model_that_the_catalogue_has_wrong_is_learned_from_what_it_reports() {
    let world = &mut world_that_prunes();
    world
        .upstream
        .provider
        .configure(|profile| profile.binds_thinking = true);
    let (unknowing, taken) = decision_after_a_pause(world, "gpt-6.1-sol", false);
    assert!(
        unknowing.contains("The provider dropped") && taken == 0,
        "{unknowing}"
    );
    world.restart(0);
    assert_eq!(decision_after_a_pause(world, "gpt-6.1-sol", false).1, 1);
}
