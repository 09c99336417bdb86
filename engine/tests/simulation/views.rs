//! Whole views, after the same three requests on models that are paid for in different ways.
//!
//! `INSTA_UPDATE=always cargo test --test simulation views` rewrites the snapshots.

use longhaul_config::Policy;
use longhaul_providers::catalogue::{Model, Rates};
use longhaul_sim::{ModelAnswer, SeenPrompt, SimApi, SimClient, SimRole, UnitContent};
use serde_json::json;

use crate::agent::{Agent, filler};
use crate::world::{Trip, World};

/// Two requests, a night, and a third that goes on for long. Gives every cut's reason, and the last prompt.
fn three_requests(mut world: World) -> String {
    world.upstream.provider.set_summariser(summary);
    let mut agent = Agent {
        conversation: SimClient::new(SimApi::Anthropic),
        counts_calls: false,
    };
    let mut text = String::new();
    let mut last = None;
    let mut files = 0..;
    for (hours, request, steps) in [
        (0, "Mend the cart. Never push.", 9),
        (0, "Now the tax.", 3),
        (20, "Lint it all.", 26),
    ] {
        world.pause(hours * 3600);
        agent.conversation.user(request);
        for number in files.by_ref().take(steps) {
            let words = format!(
                "Part {number} rounds each line by itself, so I will look at the part that follows it."
            );
            let answer = ModelAnswer::text(words)
                .and_call("bash", json!({"command": format!("lint part{number}")}));
            let trip = agent.ask(&mut world, answer);
            text.extend(reason_for_cut(&world, &trip));
            agent.conversation.results([filler(number, 24_000)]);
        }
        let trip = agent.ask(
            &mut world,
            ModelAnswer::text(format!("I have done this: {request}")),
        );
        text.extend(reason_for_cut(&world, &trip));
        last = Some(trip);
    }
    let last = last.unwrap();
    for unit in last
        .prompt()
        .units
        .iter()
        .filter(|unit| unit.role != SimRole::System)
    {
        let shown = match (&unit.content, unit.content.text()) {
            (UnitContent::Call(call), _) => call.arguments.clone(),
            (_, text) if text.len() > 10_000 => format!("({} bytes)", text.len()),
            (_, text) => text.to_owned(),
        };
        text += &format!("\n{:?}: {shown}", unit.role);
    }
    // The names of the folder and the files differ from store to store.
    for path in world.machine.state.lock().files.keys() {
        let hash = path
            .file_stem()
            .unwrap()
            .to_str()
            .unwrap()
            .rsplit('-')
            .next()
            .unwrap();
        text = text.replace(hash, "HASH");
    }
    text.replace(&last.view.folder, "conversation")
}

fn reason_for_cut(world: &World, trip: &Trip) -> Option<String> {
    trip.cut?;
    let request = world
        .machine
        .store
        .newest_request(trip.conversation)
        .unwrap()
        .unwrap();
    Some(request.decision.unwrap() + "\n")
}

fn summary(_: &SeenPrompt) -> ModelAnswer {
    ModelAnswer::text(
        "## Goal\n- none\n## Constraints\n- none\n## Decisions\n- none\n## Progress\n- Work went on.\n\
             ## Open problems\n- The tax is untested.\n## Next steps\n- Go on.",
    )
}

fn with_model(change: fn(&mut Model)) -> World {
    let world = World::new(1, Policy::default());
    world.machine.state.lock().change_model = Some(change);
    world
}

#[test]
fn a_priced_a_free_and_an_unpriced_model_get_the_same_view() {
    let priced = three_requests(World::new(1, Policy::default()));
    insta::assert_snapshot!("priced_free_and_unpriced", priced);
    let free = with_model(|model| {
        model.prices.as_mut().unwrap().rates = Rates {
            input: 0.0,
            read: 0.0,
            write: 0.0,
            write_long: 0.0,
            output: 0.0,
        }
    });
    assert_eq!(three_requests(free), priced);
    assert_eq!(
        three_requests(with_model(|model| model.prices = None)),
        priced
    );
}

#[test]
fn in_quota_finished_requests_leave_with_no_call_of_our_own() {
    let world = World {
        is_subscription: true,
        ..World::new(1, Policy::default())
    };
    insta::assert_snapshot!("quota", three_requests(world));
}
