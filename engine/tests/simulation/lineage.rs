//! Equal steps do not make one conversation.

use longhaul_engine::{Halt, Overspent};
use longhaul_sim::{ClientMessage, SimApi, SimClient};
use longhaul_store::Spend;

use crate::agent::{Agent, compacting, lines, spilling};
use crate::world::World;

const TASK: &str = "Fix the failing test.";

fn job(task: &str) -> Agent {
    Agent {
        counts_calls: true,
        ..Agent::new(SimApi::Chat, task)
    }
}

#[test]
fn jobs_that_start_alike_have_a_budget_each() {
    let mut world = World::new(1, spilling());
    world.budget.conversation_usd = Some(0.03);
    world.restart(0);
    let mut steps = Vec::new();
    for number in 0..3 {
        let mut agent = job(TASK).in_session(&format!("job-{number}"));
        let id = agent.run(&mut world, "Cargo.toml").conversation;
        steps.push(0);
        while world
            .machine
            .store
            .spent(Spend::Conversation(id))
            .unwrap()
            .dollars()
            < 0.03
        {
            assert_eq!(
                agent
                    .run(
                        &mut world,
                        &lines(&format!("job{number}-{}", steps[number]), 4000)
                    )
                    .conversation,
                id
            );
            steps[number] += 1;
        }
        let halt = agent.try_send(&mut world).err();
        assert_eq!(
            halt,
            Some(Halt::Overspent(Overspent::Setting(
                "budget.conversation_usd"
            )))
        );
    }
    assert!(
        steps[0] > 2 && steps.iter().all(|count| *count == steps[0]),
        "{steps:?}"
    );
}

#[test]
fn a_fork_inherits_the_edits_from_before_it_parted_and_then_has_its_own_summaries() {
    let mut world = World::new(1, compacting());
    let mut parent = job(TASK);
    parent.run(&mut world, &lines("shared", 30_000));
    let shared = parent.run(&mut world, "ok");
    let mut fork = parent.clone();
    let mut last = Vec::new();
    for step in 0..16 {
        let mut work = |agent: &mut Agent, label| {
            agent
                .work(&mut world, &format!("{label}{step}-"), 1)
                .remove(0)
        };
        last = vec![work(&mut parent, "parent"), work(&mut fork, "fork")];
        assert!(
            step > 1
                || last
                    .iter()
                    .all(|trip| trip.prompt().extends(shared.prompt()))
        );
    }
    assert_ne!(last[0].conversation, last[1].conversation);
    for trip in &last {
        assert!(trip.view.checkpoint.as_ref().unwrap().sections.is_some());
        assert!(
            !world
                .machine
                .store
                .summaries(trip.conversation)
                .unwrap()
                .is_empty()
        );
    }
    assert!(!last[0].prompt().contains("fork0-") && !last[1].prompt().contains("parent0-"));
}

#[test]
fn a_first_message_is_never_replaced_by_anothers() {
    let mut world = World::new(1, compacting());
    let mut agent = job("Move the invoices to the new table.");
    let first = agent.work(&mut world, "part", 18).pop().unwrap();
    assert!(first.view.checkpoint.is_some());
    agent.conversation.messages[0] = ClientMessage::User {
        text: "Only count the invoices.".into(),
        images: Vec::new(),
    };
    let other = agent.send(&mut world);
    assert!(
        other.prompt().contains("Only count the invoices.")
            && !other.prompt().contains("Move the invoices")
    );
    assert_ne!(other.conversation, first.conversation);
}

#[test]
fn only_a_real_copy_of_a_conversation_has_its_middle_replaced() {
    let mut world = World::new(1, compacting());
    let mut agent = Agent::new(SimApi::Chat, TASK);
    world.set_window(20_000, true);
    let id = agent
        .work(&mut world, "part", 24)
        .pop()
        .unwrap()
        .conversation;
    world
        .machine
        .store
        .update_controls(id, |controls| controls.harness_compacting = true)
        .unwrap();
    let mut send_flattened = |label: &str| {
        let outputs: String = (0..24)
            .map(|step| lines(&format!("{label}{step}"), 4000))
            .collect();
        let mut conversation = SimClient {
            tools: Vec::new(),
            ..SimClient::new(SimApi::Chat)
        };
        conversation.user(format!("{TASK}\n{outputs}\nSum this up."));
        Agent {
            conversation,
            counts_calls: false,
        }
        .send(&mut world)
        .statuses()
    };
    assert_eq!(send_flattened("contract").last(), Some(&400));
    assert_eq!(send_flattened("part").last(), Some(&200));
}
