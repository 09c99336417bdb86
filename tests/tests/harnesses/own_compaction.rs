//! What outlasts a real harness's own compaction.

use longhaul_sim::SeenCall;

use crate::harness::{Harness, OPENCODE2, PI, for_each_harness};
use crate::model::{self, has_call, work};
use crate::stage::{Stage, through_longhaul};

const NOTE: &str = "Staging is db-7.";
const SUMMARY: &str = "Many logs were read.";

fn noted(harness: Harness) -> Stage {
    let stage = Stage::new();
    stage.start(harness, work(harness, 0..8));
    stage
        .execute(&[
            "script",
            "-qec",
            &format!("longhaul note last '{NOTE}'"),
            "/dev/null",
        ])
        .success();
    stage.resume(harness, work(harness, 8..9));
    stage
}

#[track_caller]
fn assert_in_order(step: &SeenCall, texts: &[&str]) {
    let shown = step.prompt.text();
    assert!(
        texts
            .iter()
            .map(|text| shown.find(text).expect(text))
            .is_sorted()
    );
    assert_eq!(shown.matches(NOTE).count(), 1);
}

fn a_note_stays_before_later_words(harness: Harness) {
    let stage = noted(harness);
    stage.execute(&["longhaul", "release", "last"]).success();
    model::play(&stage.provider, harness, stage.spill_folder(), Vec::new());
    // opencode recovers from the overflow error, but then exits with 1.
    stage.execute(&through_longhaul(harness.command("Go on.", true)));
    assert!(
        !has_call(&stage.last_step().prompt, 0),
        "the harness did not compact"
    );
    assert_in_order(&stage.last_step(), &[NOTE, "Go on."]);
}

mod a_note_stays_before_later_words {
    use super::*;
    for_each_harness!(a_note_stays_before_later_words: claude Harness::Claude, opencode Harness::Opencode, pi PI);
    for_each_harness!(a_note_stays_before_later_words: opencode2 OPENCODE2);
}

#[test]
#[ignore = "needs the harnesses"]
fn claudes_compact_command_is_followed_by_the_dialogue_with_the_note_in_its_place() {
    let harness = Harness::Claude;
    let stage = noted(Harness::Claude);
    model::play(&stage.provider, harness, stage.spill_folder(), Vec::new());
    stage
        .execute(&through_longhaul(harness.command("/compact", true)))
        .success();
    stage.resume(harness, Vec::new());
    assert_in_order(
        &stage.last_step(),
        &["Never touch the zebra folder.", NOTE, "Go on.", SUMMARY],
    );
}
