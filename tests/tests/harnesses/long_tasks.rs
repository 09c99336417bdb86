//! A conversation of three windows in each harness: carried by longhaul, resumed, and then given back.

use std::collections::BTreeSet;

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, SeenPrompt, StallGate};
use longhaul_tests::lines;
use serde_json::json;

use crate::harness::{Harness, for_each_harness};
use crate::model::{self, FINISHED, HARNESS_SUMMARY, Move, TERSE_STEPS, has_call, work};
use crate::stage::{MIDDLE, Stage, WINDOW, through_longhaul};

/// At four bytes a token, these add up to over three windows.
pub const STEPS: u64 = TERSE_STEPS / 2 + 3 * WINDOW * 4 / 18_000 + 1;

pub fn spill_and_read_back(harness: Harness) -> Vec<Move> {
    vec![Move::Say(harness.shell("cat big.log")), Move::ReadBack]
}

/// All [`STEPS`]. The first summary stalls until the terse ones are over, so only pruning can make room for those.
pub fn work_with_a_late_summary(stage: &Stage, harness: Harness) -> Vec<Move> {
    let gate = StallGate::default();
    stage
        .provider
        .fail_next(RequestPurpose::Summary, Fault::Stall(gate.clone()));
    let mut moves = work(harness, 0..STEPS);
    moves.insert(TERSE_STEPS as usize, Move::Open(gate));
    moves
}

#[track_caller]
pub fn assert_read_back(stage: &Stage, sees_folder: bool) {
    let steps = stage.steps();
    let results = steps[2].prompt.results();
    assert!(
        results[0].contains("big 00000") && !results[0].contains(MIDDLE),
        "not spilled: {}",
        results[0]
    );
    assert!(results[1].contains(MIDDLE), "not read back: {}", results[1]);
    assert_eq!(
        !results[1].contains("[longhaul:"),
        sees_folder,
        "whether the harness's own tool could read the file"
    );
}

/// Whether a step's call is there without its output.
pub fn has_pruned_output(prompt: &SeenPrompt) -> bool {
    let is_pruned =
        |step: u64| has_call(prompt, step) && !prompt.contains(&format!("part-{step} 00050"));
    (0..STEPS).any(is_pruned)
}

/// The checkpoint and the placeholders.
pub fn edits<'a>(stage: &Stage, prompt: &'a SeenPrompt) -> BTreeSet<&'a str> {
    let folder = stage.spill_folder().display().to_string();
    prompt
        .units
        .iter()
        .map(|unit| unit.content.text())
        .filter(|text| text.contains(&folder))
        .collect()
}

fn three_windows(harness: Harness) {
    let stage = Stage::new();
    if harness == Harness::Gemini {
        // The others' limit. Its own is half the window, which its prompt and three steps would fill.
        stage.configure(&format!("compact.limit_tokens = {}", WINDOW * 85 / 100));
    }
    let moves = spill_and_read_back(harness)
        .into_iter()
        .chain(work_with_a_late_summary(&stage, harness))
        .collect();
    let said = stage.start(harness, moves);

    assert_read_back(&stage, harness != Harness::Gemini);
    stage.assert_nothing_refused();
    assert!(
        stage
            .steps()
            .iter()
            .any(|step| has_pruned_output(&step.prompt)),
        "nothing was pruned"
    );
    assert!(
        !stage
            .provider
            .records_of(RequestPurpose::Summary)
            .is_empty(),
        "no summary was written"
    );
    let hits = stage
        .steps()
        .iter()
        .filter(|step| step.usage.cache_read * 4 > step.usage.prompt() * 3)
        .count();
    assert!(
        hits as u64 > STEPS / 3,
        "only {hits} steps were mostly cached"
    );
    let before = stage.last_step();
    assert!(
        !has_call(&before.prompt, 0) && !before.prompt.contains(HARNESS_SUMMARY),
        "longhaul did not compact"
    );
    assert!(before.prompt.contains("Never touch the zebra folder."));
    assert!(
        said.contains("net saving") && said.contains("no longer fits"),
        "{said}"
    );

    // Observing replays the edits in force and makes no new cut, which could hide a lost edit.
    stage
        .execute(&["longhaul", "restart", "--observe"])
        .success();
    stage.resume(harness, Vec::new());
    let after = stage.last_step();
    let in_force = edits(&stage, &before.prompt);
    // Gemini CLI shortens its third newest output at every step, and an edit belongs to one text.
    let lost = in_force.difference(&edits(&stage, &after.prompt)).count();
    assert!(
        in_force
            .iter()
            .any(|text| text.contains("<checkpoint>") && after.prompt.contains(text)),
        "the checkpoint changed"
    );
    assert!(
        after.prompt.contains("Never touch the zebra folder."),
        "the first request was lost on resuming"
    );
    assert!(
        lost <= usize::from(harness == Harness::Gemini),
        "{lost} edits were lost"
    );
    stage.assert_nothing_refused();
    stage.execute(&["longhaul", "stop"]).success();

    let id = said
        .split("longhaul release ")
        .nth(1)
        .and_then(|rest| rest.split('`').next())
        .unwrap();
    leave(&stage, harness, id);
}

/// Follows what `longhaul release` says, and then takes a step with the proxy stopped.
fn leave(stage: &Stage, harness: Harness, id: &str) {
    let advice = stage.execute(&["longhaul", "release", id]).success();
    let command = match advice
        .split_whitespace()
        .find(|word| word.contains("/hand-over/"))
    {
        Some(file) => harness.command(&std::fs::read_to_string(file).unwrap(), false),
        None => {
            // opencode recovers from the overflow error too, but then exits with 1.
            model::play(&stage.provider, harness, stage.spill_folder(), Vec::new());
            let finished = stage.execute(&through_longhaul(harness.command("Go on.", true)));
            assert!(finished.stdout.contains(FINISHED), "{finished:?}");
            assert_eq!(finished.code, Some(i32::from(harness == Harness::Opencode)));
            let said = finished.stderr;
            let last = stage.last_step();
            let has_summary = last.prompt.contains("Many logs were read.")
                || last.prompt.contains("## Objective");
            assert!(
                has_summary && !last.prompt.contains("<checkpoint>\nlonghaul wrote"),
                "the harness did not compact"
            );
            assert!(
                !said.contains("no longer fits") && said.contains("is released"),
                "{said}"
            );
            let breaks = stage.api("breaks");
            let blamed = breaks
                .as_array()
                .unwrap()
                .last()
                .filter(|found| found["by"] == "harness");
            assert_eq!(blamed, None, "longhaul asked for that compaction");
            stage.execute(&["longhaul", "stop"]).success();
            harness.command("Go on alone.", true)
        }
    };
    stage.provider.take_records();
    harness.use_gateway(stage, stage.provider.url());
    stage.play(
        harness,
        &command,
        vec![Move::Say(harness.shell("cat big.log"))],
    );
    let last = stage.last_step();
    assert!(
        last.prompt.contains(MIDDLE)
            && ["zebra", "Many logs were read.", "## Objective"]
                .iter()
                .any(|words| last.prompt.contains(words))
    );
    // Claude Code keeps signed thinking across its own compaction, and strips it when the provider refuses that.
    let is_its_own =
        |refusal: &String| harness == Harness::Claude && refusal.contains("bound to a different");
    assert!(
        stage.provider.refusals().iter().all(is_its_own),
        "{:?}",
        stage.provider.refusals()
    );
}
for_each_harness!(three_windows);

#[test]
#[ignore = "needs the harnesses"]
fn three_windows_in_opencode2() {
    three_windows(crate::harness::OPENCODE2);
}

#[test]
#[ignore = "needs the harnesses"]
fn a_claude_sub_agent_is_a_conversation_of_its_own() {
    let stage = Stage::new();
    let claude = Harness::Claude;
    let task = json!({"description": "Read a log", "prompt": "Read big.log.", "subagent_type": "general-purpose", "run_in_background": false});
    let mut moves = vec![Move::Say(ModelAnswer::call("Agent", task))];
    moves.extend(spill_and_read_back(claude));
    stage.start(claude, moves);

    let steps = stage.steps();
    let inner = steps
        .iter()
        .rfind(|step| step.request.header("x-claude-code-agent-id").is_some())
        .expect("a sub-agent ran");
    assert_eq!(
        inner
            .prompt
            .results()
            .iter()
            .map(|result| result.contains(MIDDLE))
            .collect::<Vec<_>>(),
        [false, true]
    );
    assert!(stage.last_step().prompt.contains("zebra") && !inner.prompt.contains("zebra"));
    assert_eq!(stage.api("conversations").as_array().unwrap().len(), 2);
    stage.assert_nothing_refused();
}

#[test]
#[ignore = "needs the harnesses"]
fn codex_gets_a_flattened_summary_with_the_fields_that_its_header_needs() {
    let stage = Stage::new();
    stage.configure("compact.method = 'flattened'");
    stage.start(Harness::Codex, work(Harness::Codex, 0..STEPS * 2 / 3));

    stage.assert_nothing_refused();
    let asked = stage
        .provider
        .records_of(RequestPurpose::Summary)
        .pop()
        .expect("a summary was asked for");
    assert_eq!(
        asked
            .request
            .header("x-openai-internal-codex-responses-lite"),
        Some("true")
    );
    assert!(
        asked.prompt.calls().is_empty()
            && stage
                .last_step()
                .prompt
                .contains("The work went on as the user asked")
    );
}

/// Claude Code adds the results that it is about to send to the reported usage, and compacts above 167,000 tokens.
#[test]
#[ignore = "needs the harnesses"]
fn claude_never_compacts_by_itself_with_large_steps() {
    const LARGE_STEPS: usize = 9;
    let mut stage = Stage::with_default_sizes();
    let claude = Harness::Claude;
    stage
        .variables
        .push(("ANTHROPIC_MODEL", "claude-sonnet-4-6".into()));
    let read = |name: String| {
        stage.write(&format!("project/{name}"), lines(&name, 24_000));
        claude.read(&name).calls
    };
    let three_reads = |step| {
        (0..3)
            .flat_map(|file| read(format!("{step}-{file}.txt")))
            .collect()
    };
    let moves = (0..LARGE_STEPS).map(|step| {
        Move::Say(ModelAnswer {
            calls: three_reads(step),
            ..ModelAnswer::default()
        })
    });
    stage.start(claude, moves.collect());

    let steps = stage.steps();
    assert_eq!(steps.len(), LARGE_STEPS + 1);
    assert!(
        steps
            .iter()
            .all(|step| !step.prompt.contains("Many logs were read.")),
        "the harness compacted"
    );
    for step in &steps[1..] {
        assert_eq!(
            step.prompt
                .results()
                .iter()
                .rev()
                .take_while(|result| result.len() > 24_000)
                .take(3)
                .count(),
            3
        );
    }
    stage.assert_nothing_refused();
}
