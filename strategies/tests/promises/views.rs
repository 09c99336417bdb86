//! Whole views, after the same three requests on models that are paid for in different ways.
//!
//! `INSTA_UPDATE=always cargo test --test promises views` rewrites the snapshots.

use longhaul_config::Config;
use longhaul_providers::catalogue::{Model, Rates};
use longhaul_sim::{Answer, Api, Content, Conversation, Role};
use longhaul_strategies::{Reason, quota};
use serde_json::json;

use crate::rig::{Call, Rig, filler};

/// Two requests, a night, and a third that goes on for long. Gives every cut's reason, and the last prompt.
fn three_requests(mut rig: Rig) -> String {
    let mut harness = Conversation::new(Api::Anthropic);
    let mut calls: Vec<Call> = Vec::new();
    let mut files = 0..;
    for (hours, request, steps) in
        [(0, "Mend the cart. Never push.", 9), (0, "Now the tax.", 3), (20, "Lint it all.", 26)]
    {
        rig.wait(hours * 3600);
        harness.user(request);
        for number in files.by_ref().take(steps) {
            let words =
                format!("Part {number} rounds each line by itself, so I will look at the part that follows it.");
            let answer = Answer::text(words).and_call("bash", json!({"command": format!("lint part{number}")}));
            calls.push(rig.ask(&mut harness, answer));
            harness.results([filler(number, 24_000)]);
        }
        calls.push(rig.ask(&mut harness, Answer::text(format!("I have done this: {request}"))));
    }
    let cuts = calls.iter().flat_map(|call| &call.reasons).filter(|reason| matches!(reason, Reason::Cut { .. }));
    let mut text: String = cuts.map(|reason| format!("{reason}\n")).collect();
    for unit in calls.pop().unwrap().seen.prompt.units.iter().filter(|unit| unit.role != Role::System) {
        let shown = match (&unit.content, unit.content.text()) {
            (Content::Call(call), _) => call.arguments.clone(),
            (_, text) if text.len() > 10_000 => format!("({} bytes)", text.len()),
            (_, text) => text.to_owned(),
        };
        text += &format!("\n{:?}: {shown}", unit.role);
    }
    text
}

fn with_model(change: fn(&mut Model)) -> Rig {
    Rig { change_model: Some(change), ..Rig::default() }
}

#[test]
fn a_priced_a_free_and_an_unpriced_model_get_the_same_view() {
    let priced = three_requests(Rig::default());
    insta::assert_snapshot!("priced_free_and_unpriced", priced);
    let free = with_model(|model| {
        model.prices.as_mut().unwrap().rates = Rates { input: 0.0, read: 0.0, write: 0.0, write_long: 0.0, output: 0.0 }
    });
    assert_eq!(three_requests(free), priced);
    assert_eq!(three_requests(with_model(|model| model.prices = None)), priced);
}

#[test]
fn in_quota_finished_requests_leave_with_no_call_of_our_own() {
    let rig = with_model(|model| model.prices = quota::prices(model, &Config::default().quota));
    insta::assert_snapshot!("quota", three_requests(Rig { is_subscription: true, ..rig }));
}
