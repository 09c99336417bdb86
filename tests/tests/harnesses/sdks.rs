//! The official OpenAI, Anthropic and Google SDKs, under `longhaul run --`.

use longhaul_sim::ModelAnswer;

use crate::stage::{Stage, installed};

#[test]
#[ignore = "needs the SDKs"]
fn each_sdk_works_whole_and_streamed() {
    let stage = Stage::new();
    stage
        .provider
        .set_model(|_| ModelAnswer::text("Hello, café ✓"));
    let script = installed().join("sdks.mjs").display().to_string();
    let finished = stage.execute(&["longhaul", "run", "--", "node", &script]);
    assert!(finished.stderr.contains("8 calls"), "{}", finished.stderr);
    let expected = ["chat", "responses", "anthropic", "gemini"]
        .map(|api| format!("{api} whole: Hello, café ✓\n{api} streamed: Hello, café ✓\n"));
    assert_eq!(finished.success(), expected.concat());
}
