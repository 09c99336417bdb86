//! pi, which speaks all four APIs and has logins for many providers.

use longhaul_sim::{RequestPurpose, SimApi, SimServer};
use serde_json::json;

use crate::harness::{Harness, PI};
use crate::long_tasks::{STEPS, assert_read_back, spill_and_read_back};
use crate::model::{self, Move, has_call, work};
use crate::stage::{MIDDLE, Stage, through_longhaul};

const CHAT: Harness = Harness::Pi("local/gpt-5.5");
const RESPONSES: Harness = Harness::Pi("openai/gpt-6.2-sol");
const GEMINI: Harness = Harness::Pi("google/gemini-3.8-flash");

fn stage_with_chat() -> Stage {
    let stage = Stage::new();
    let url = format!("{}/v1", stage.provider.url());
    let models = json!([{"id": "gpt-5.5", "contextWindow": 200_000}]);
    let local =
        json!({"baseUrl": url, "api": "openai-completions", "apiKey": "dummy", "models": models});
    stage.write(
        ".pi/agent/models.json",
        json!({"providers": {"local": local}}),
    );
    stage
}

#[test]
#[ignore = "needs the harnesses"]
fn reads_a_spilled_output_back_on_each_api() {
    for (pi, api) in [
        (CHAT, SimApi::Chat),
        (RESPONSES, SimApi::Responses),
        (PI, SimApi::Anthropic),
        (GEMINI, SimApi::Gemini),
    ] {
        let stage = stage_with_chat();
        stage.start(pi, spill_and_read_back(pi));
        assert_read_back(&stage, true);
        assert_eq!(
            (stage.last_step().api, stage.provider.refusals()),
            (Some(api), Vec::new())
        );
    }
}

#[test]
#[ignore = "needs the harnesses"]
fn reads_back_with_the_folder_hidden() {
    let stage = Stage::new();
    stage.execute(&["longhaul", "restart"]).success();
    let folder = stage.spill_folder().display().to_string();
    let hide = r#"mkdir -p "$0" && mount -t tmpfs none "$0" && exec "$@""#;
    let hidden = ["unshare", "--mount", "sh", "-c", hide, &folder].map(String::from);
    let mut moves = spill_and_read_back(PI);
    moves.push(Move::Say(
        PI.shell(&format!("echo files: $(ls -A {folder} | wc -l)")),
    ));
    stage.play(
        PI,
        &[
            &hidden[..],
            &through_longhaul(PI.command("Read the logs.", false)),
        ]
        .concat(),
        moves,
    );
    assert_read_back(&stage, false);
    assert!(
        stage.last_step().prompt.contains("files: 0"),
        "the folder was not hidden"
    );
}

#[test]
#[ignore = "needs the harnesses"]
fn keeps_its_checkpoint_across_a_switch_of_api() {
    let stage = stage_with_chat();
    stage.start(PI, work(PI, 0..STEPS * 2 / 3));
    for (step, (pi, api)) in (STEPS..).zip([
        (RESPONSES, SimApi::Responses),
        (GEMINI, SimApi::Gemini),
        (CHAT, SimApi::Chat),
    ]) {
        stage.resume(pi, work(pi, step..step + 1));
        let last = stage.last_step();
        assert_eq!(last.api, Some(api));
        assert!(
            last.prompt.contains("Never touch the zebra folder.") && !has_call(&last.prompt, 0)
        );
    }
    stage.assert_nothing_refused();
    assert_eq!(stage.api("conversations").as_array().unwrap().len(), 1);
}

/// An unsigned token whose claims are `{"https://api.openai.com/auth":{"chatgpt_account_id":"dummy"}}`.
const CHATGPT_TOKEN: &str =
    "e30.eyJodHRwczovL2FwaS5vcGVuYWkuY29tL2F1dGgiOnsiY2hhdGdwdF9hY2NvdW50X2lkIjoiZHVtbXkifX0=.x";

#[test]
#[ignore = "needs the harnesses"]
fn each_built_in_provider_reaches_its_own_upstream_with_its_own_login() {
    let mut stage = Stage::new();
    let [chatgpt, copilot, azure] = [(); 3].map(|()| SimServer::start().unwrap());
    let login = json!({"type": "oauth", "access": CHATGPT_TOKEN, "refresh": "dummy", "expires": 4_102_444_800_000_u64, "accountId": "dummy"});
    stage.write(".pi/agent/auth.json", json!({"openai-codex": login}));
    // By default pi sends a limit there, which the simulator refuses as the login's documentation says.
    let compat = json!({"supportsMaxOutputTokens": false});
    let urls = json!({
        "openai-codex": {"baseUrl": format!("{}/backend-api", chatgpt.url()), "compat": compat},
        "github-copilot": {"baseUrl": copilot.url()},
    });
    stage.write(".pi/agent/models.json", json!({"providers": urls}));
    stage.variables = vec![
        ("ANTHROPIC_API_KEY", "anthropic-key".into()),
        ("COPILOT_GITHUB_TOKEN", "copilot-key".into()),
        ("AZURE_OPENAI_API_KEY", "azure-key".into()),
        (
            "AZURE_OPENAI_BASE_URL",
            format!("{}/openai/v1", azure.url()),
        ),
    ];
    let cases = [
        (
            &chatgpt,
            "openai-codex/gpt-6.2-sol",
            "/backend-api/codex/responses",
            CHATGPT_TOKEN,
        ),
        (
            &copilot,
            "github-copilot/gpt-6.2-sol",
            "/responses",
            "copilot-key",
        ),
        (
            &azure,
            "azure/gpt-6.2-sol",
            "/openai/v1/responses",
            "azure-key",
        ),
        (
            &stage.provider,
            "anthropic/claude-sonnet-5-5",
            "/v1/messages",
            "anthropic-key",
        ),
    ];
    for (upstream, model, ..) in cases {
        let pi = Harness::Pi(model);
        let moves = || vec![Move::Say(PI.shell("cat big.log"))];
        model::play(upstream, pi, stage.spill_folder(), moves());
        stage.start(pi, moves());
    }
    for (upstream, model, path, key) in cases {
        let steps = upstream.records_of(RequestPurpose::Step);
        assert_eq!(steps.len(), 2, "{model}");
        assert!(
            steps[1].request.path.starts_with(path),
            "{model}: {}",
            steps[1].request.path
        );
        assert!(
            steps[1]
                .request
                .headers
                .iter()
                .any(|(_, value)| value.ends_with(key)),
            "{model}"
        );
        assert!(
            steps[1].prompt.contains("big 00000") && !steps[1].prompt.contains(MIDDLE),
            "{model} bypassed the proxy"
        );
    }
}
