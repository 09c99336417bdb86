//! When cuts come, and that summaries keep up with them.

use longhaul_sim::{Answer, Api, Conversation, Script};
use longhaul_strategies::Cut;
use serde_json::json;

use crate::rig::{Rig, filler};

/// A request's worth of steps.
fn request(rig: &mut Rig, harness: &mut Conversation, steps: usize) -> Vec<Cut> {
    harness.user("Build the next part.");
    let mut cuts = Vec::new();
    for _ in 0..steps {
        let number = harness.messages.len();
        cuts.extend(rig.ask(harness, Answer::call("bash", json!({"command": format!("make {number}")}))).cut);
        harness.results([filler(number, 24_000)]);
    }
    cuts.extend(rig.ask(harness, Answer::text("It is built.")).cut);
    cuts
}

#[test]
fn every_stretch_has_its_summary_by_the_time_that_it_leaves() {
    for api in Api::ALL {
        let (mut rig, mut harness) = (Rig::default(), Conversation::new(api));
        let mut compactions = 0;
        for step in Script::new(5).take(260) {
            rig.wait(step.at.saturating_sub(rig.provider.now()));
            harness
                .messages
                .extend(step.user.clone().map(|text| longhaul_sim::Message::User { text, images: Vec::new() }));
            compactions += usize::from(rig.ask(&mut harness, step.answer.clone()).cut == Some(Cut::Compacted));
            step.finish(&mut harness);
            assert!(rig.stored.view.first_unsummarised() >= rig.stored.view.boundary(), "{api:?}");
        }
        assert!(compactions >= 3, "{api:?}: {compactions}");
    }
}

#[test]
fn a_stretch_that_left_while_summaries_failed_gets_one_later() {
    let (mut rig, mut harness) = (Rig { summaries_fail: true, ..Rig::default() }, Conversation::new(Api::Anthropic));
    request(&mut rig, &mut harness, 8);
    rig.wait(86_400);
    assert_eq!(request(&mut rig, &mut harness, 1), [Cut::Compacted]);
    assert_eq!(rig.stored.view.first_unsummarised(), 0);

    rig.summaries_fail = false;
    assert_eq!(request(&mut rig, &mut harness, 20), [Cut::Compacted]);
    let view = &rig.stored.view;
    assert!(view.first_unsummarised() >= view.boundary());
    assert!(view.checkpoint.as_ref().unwrap().text.contains("# Steps 0 to "));
}

#[test]
fn a_long_turn_is_cut_with_summaries_and_only_pruned_without() {
    for (is_subscription, cut) in [(false, Cut::Compacted), (true, Cut::Pruned)] {
        let mut rig = Rig { is_subscription, ..Rig::default() };
        assert_eq!(request(&mut rig, &mut Conversation::new(Api::Anthropic), 32), [cut, cut]);
    }
}

/// The harness adds the results that it is about to send to the last reported size, and compacts above its limit.
#[test]
fn large_steps_never_take_the_harness_over_its_limit() {
    let (mut rig, mut harness) = (Rig::default(), Conversation::new(Api::Anthropic));
    rig.policy.compact.limit_tokens = Some(100_000);
    harness.user("Read it all.");
    for step in 0..16 {
        let numbers = step * 3..step * 3 + 3;
        let reads =
            numbers.clone().fold(Answer::text(""), |answer, file| answer.and_call("read", json!({"path": file})));
        let reported = rig.ask(&mut harness, reads).seen.usage.prompt();
        harness.results(numbers.map(|file| filler(file, 24_000)));
        assert!(reported + 72_000 / 3 < 100_000, "{reported} tokens at step {step}");
    }
}

#[test]
fn after_a_first_pause_the_dialogue_outlives_the_next_ones_and_new_steps_are_written_cheaply() {
    let (mut rig, mut harness) = (Rig::default(), Conversation::new(Api::Anthropic));
    harness.user(format!("These are the requirements.\n{}", "The tax is rounded down. ".repeat(2000)));
    rig.ask(&mut harness, Answer::text("Understood."));
    request(&mut rig, &mut harness, 6);
    rig.wait(900);
    assert_eq!(request(&mut rig, &mut harness, 6), [Cut::Compacted]);
    harness.user("And the rest?");
    assert_eq!(rig.ask(&mut harness, Answer::text("It is next.")).seen.usage.cache_write_long, 0);

    rig.wait(900);
    harness.user("Go on.");
    let call = rig.ask(&mut harness, Answer::text("Going."));
    assert_eq!(call.cut, Some(Cut::Compacted));
    assert!(call.seen.usage.cache_read > 12_000, "{:?}", call.seen.usage);
}
