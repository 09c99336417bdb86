//! `longhaul replay` and `longhaul import` on the logs that the real harnesses write.

use serde_json::{Value, json};

use crate::harness::Harness;
use crate::model::work;
use crate::stage::Stage;

fn replay_finds_every_call_and_its_usage(harness: Harness) {
    let stage = Stage::new();
    harness.use_gateway(&stage, stage.provider.url());
    stage.play(
        harness,
        &harness.command("Read the logs.", false),
        work(harness, 0..3).into_iter().collect(),
    );

    let report: Value =
        serde_json::from_str(&stage.execute(&["longhaul", "replay", "--json"]).success()).unwrap();
    let total = &report["total"];
    let steps = stage.steps();
    assert_eq!(total["steps"], steps.len(), "{report}");
    assert_eq!(
        total["recorded"]["prompt_tokens"],
        steps.iter().map(|step| step.usage.prompt()).sum::<u64>()
    );
    assert_eq!(total["damaged_lines"], 0);
    let imported = import(&stage);
    assert_eq!(imported["rows"][0]["calls"], steps.len(), "{imported}");
    assert_eq!(
        imported["rows"][0]["output_tokens"],
        steps.iter().map(|step| step.usage.output).sum::<u64>()
    );
    assert_eq!(imported["passed_over"], json!({}));
    stage
        .execute(&["longhaul", "search", "--speaker", "user", "Read the logs"])
        .success();
}

fn import(stage: &Stage) -> Value {
    serde_json::from_str(&stage.execute(&["longhaul", "import", "--json"]).success()).unwrap()
}

fn import_adds_no_call_that_went_through_the_proxy(harness: Harness) {
    let stage = Stage::new();
    stage.start(harness, work(harness, 0..3).into_iter().collect());
    let imported = import(&stage);
    assert_eq!(
        [&imported["rows"], &imported["proxied_calls"]],
        [&json!([]), &json!(stage.steps().len())],
        "{imported}"
    );
}

mod import_adds_no_call_that_went_through_the_proxy {
    use crate::harness::{Harness, OPENCODE2, PI, for_each_harness};
    for_each_harness!(import_adds_no_call_that_went_through_the_proxy: claude Harness::Claude, codex Harness::Codex);
    for_each_harness!(import_adds_no_call_that_went_through_the_proxy: opencode Harness::Opencode, pi PI);
    for_each_harness!(import_adds_no_call_that_went_through_the_proxy: gemini Harness::Gemini, opencode2 OPENCODE2);
}

mod replay_finds_every_call_and_its_usage {
    use crate::harness::{Harness, OPENCODE2, PI, for_each_harness};
    for_each_harness!(replay_finds_every_call_and_its_usage: claude Harness::Claude, codex Harness::Codex);
    for_each_harness!(replay_finds_every_call_and_its_usage: opencode Harness::Opencode, pi PI);
    for_each_harness!(replay_finds_every_call_and_its_usage: gemini Harness::Gemini, opencode2 OPENCODE2);
}
