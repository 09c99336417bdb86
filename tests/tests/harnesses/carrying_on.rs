//! A conversation that began in Claude Code goes on in another harness.

use longhaul_sim::SimRole;
use longhaul_tests::Postgres;

use crate::harness::{Harness, PI};
use crate::model::{FINISHED, Move, work};
use crate::stage::Stage;

const NOTE: &str = "Staging is db-7.";

fn begin_in_claude(stage: &Stage) {
    stage.start(Harness::Claude, work(Harness::Claude, 0..3));
    stage
        .execute(&[
            "script",
            "-qec",
            &format!("longhaul note last '{NOTE}'"),
            "/dev/null",
        ])
        .success();
}

fn go_on(stage: &Stage, harness: Harness) {
    let from = ["longhaul", "run", "--from", "last"].map(String::from);
    let search = format!(
        "grep -rhF 'part-1 00050' {}",
        stage.spill_folder().display()
    );
    let command = [&from[..], &harness.command("What is left?", false)].concat();
    let said = stage.play(harness, &command, vec![Move::Say(harness.shell(&search))]);
    assert!(said.contains("carries on from"), "{said}");
    let first = stage.last_step();
    let speaker = |text| {
        first
            .prompt
            .units
            .iter()
            .find(|unit| unit.content.text().contains(text))
            .map(|unit| unit.role)
    };
    let speakers = ["Never touch the zebra folder.", NOTE, FINISHED].map(speaker);
    assert_eq!(
        speakers,
        [SimRole::User, SimRole::User, SimRole::Assistant].map(Some)
    );
    assert!(
        first.prompt.results()[0].contains("part-1 00050"),
        "the old output is not on this machine"
    );

    stage.execute(&["longhaul", "stop"]).success();
    stage.resume(harness, Vec::new());
    let shown = stage.last_step().prompt.text();
    assert_eq!(
        ["zebra folder", NOTE].map(|text| shown.matches(text).count()),
        [1, 1]
    );
    stage.assert_nothing_refused();
}

#[test]
#[ignore = "needs the harnesses"]
fn in_pi() {
    let stage = Stage::new();
    begin_in_claude(&stage);
    go_on(&stage, PI);
}

#[test]
#[ignore = "needs the harnesses"]
fn in_codex() {
    let stage = Stage::new();
    begin_in_claude(&stage);
    go_on(&stage, Harness::Codex);
}

#[test]
#[ignore = "needs the harnesses"]
fn in_codex_on_a_second_replica() {
    let database = Postgres::start();
    let [desk, laptop] = ["desk", "laptop"].map(|machine| {
        let stage = Stage::new();
        stage.configure(&format!(
            "store = '{}'\nmachine = '{machine}'",
            database.url() + "?sslmode=disable"
        ));
        stage
    });
    begin_in_claude(&desk);
    assert!(
        laptop
            .execute(&["longhaul", "ls"])
            .success()
            .contains("longhaul run --from ")
    );
    go_on(&laptop, Harness::Codex);
}
