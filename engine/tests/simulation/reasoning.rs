//! Reasoning that a provider drops after a cut, with no error.

use longhaul_config::Preset;
use longhaul_sim::{Answer, Api};

use crate::agent::{Agent, spilling};
use crate::world::World;

fn world_that_prunes() -> World {
    let mut policy = spilling();
    (policy.preset, policy.prune.floor_tokens, policy.compact.enabled) = (Preset::Thrifty, Some(10_000), false);
    World::new(1, policy)
}

/// Works, pauses until the cache has expired, and gives what was decided and recorded at the next call.
fn decision_after_a_pause(world: &mut World, model: &str, is_human_turn: bool) -> String {
    let mut agent = Agent::new(Api::Responses, &format!("Do job {}.", world.now()));
    agent.conversation.model = model.into();
    agent.work(world, &format!("part{}-", world.now()), 14);
    if is_human_turn {
        agent.conversation.assistant(Answer::text("That is done."));
        agent.conversation.user("Go on.");
    }
    world.wait(7200);
    let id = agent.send(world).conversation;
    world.machine.store.newest_request(id).unwrap().unwrap().decision.unwrap()
}

#[test]
fn from_gpt_6_2_it_is_priced_in_mid_turn_and_free_at_a_human_turn() {
    let world = &mut world_that_prunes();
    assert!(decision_after_a_pause(world, "gpt-6.2-sol", false).contains("of lost reasoning"));
    assert!(!decision_after_a_pause(world, "gpt-6.1-sol", false).contains("reasoning"));

    let at_a_turn = decision_after_a_pause(world, "gpt-6.2-sol", true);
    assert!(at_a_turn.starts_with("Pruned") && !at_a_turn.contains("of lost reasoning"), "{at_a_turn}");
    assert!(at_a_turn.ends_with("The provider dropped 13 reasoning blocks."), "{at_a_turn}");
}

#[test]
fn a_model_that_the_catalogue_has_wrong_is_learned_from_what_it_reports() {
    let world = &mut world_that_prunes();
    world.upstream.provider.configure(|profile| profile.binds_thinking = true);
    let unknowing = decision_after_a_pause(world, "gpt-6.1-sol", false);
    assert!(unknowing.contains("The provider dropped") && !unknowing.contains("of lost reasoning"), "{unknowing}");
    world.restart(0);
    assert!(decision_after_a_pause(world, "gpt-6.1-sol", false).contains("of lost reasoning"));
}
