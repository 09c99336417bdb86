//! Claude Code on a simulated Amazon Bedrock.

use longhaul_sim::{Credential, RequestPurpose};

use crate::harness::Harness;
use crate::long_tasks::{has_pruned_output, work_with_a_late_summary};
use crate::model::{HARNESS_SUMMARY, has_call};
use crate::stage::Stage;

fn outgrow_the_window(mut stage: Stage, path: &str) {
    stage.variables.extend([
        ("AWS_REGION", "eu-west-1".into()),
        ("AWS_EC2_METADATA_DISABLED", "true".into()),
    ]);
    let said = stage.start(
        Harness::Claude,
        work_with_a_late_summary(&stage, Harness::Claude),
    );

    stage.assert_nothing_refused();
    let last = stage.last_step();
    assert!(last.request.path.contains(path), "{}", last.request.path);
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
    assert!(
        !has_call(&last.prompt, 0) && !last.prompt.contains(HARNESS_SUMMARY),
        "longhaul did not compact"
    );
    assert!(
        said.contains("no longer fits") && !said.contains("subscription"),
        "{said}"
    );
    let ours = stage.api("cost")["total_usd"].as_f64().unwrap();
    let theirs = stage.provider.total_usd();
    assert!(
        (ours / theirs - 1.0).abs() < 1e-3,
        "the ledger has {ours}, and the bill is {theirs}"
    );
}

#[test]
#[ignore = "needs the harnesses"]
fn longhaul_signs_its_invocations() {
    let mut stage = Stage::new();
    let url = stage.provider.url().to_owned();
    stage.configure(&format!(
        "[upstreams.bedrock]\nurl = '{url}'\naws.sign = true"
    ));
    stage.write(
        ".aws/credentials",
        "[work]\naws_access_key_id = dummy-id\naws_secret_access_key = dummy-secret\n",
    );
    let [key_id, secret, region] = ["dummy-id", "dummy-secret", "eu-west-1"].map(String::from);
    stage.provider.require(Credential::Aws {
        key_id,
        secret,
        region,
    });
    stage.variables = vec![
        ("CLAUDE_CODE_USE_BEDROCK", "1".into()),
        ("ANTHROPIC_BEDROCK_BASE_URL", url),
        ("AWS_PROFILE", "work".into()),
    ];
    outgrow_the_window(stage, "/invoke-with-response-stream");
}

#[test]
#[ignore = "needs the harnesses"]
fn its_bearer_token_reaches_mantle() {
    let mut stage = Stage::new();
    stage
        .provider
        .require(Credential::Bearer("dummy-token".into()));
    stage.variables = vec![
        ("CLAUDE_CODE_USE_MANTLE", "1".into()),
        (
            "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
            format!("{}/anthropic", stage.provider.url()),
        ),
        ("AWS_BEARER_TOKEN_BEDROCK", "dummy-token".into()),
    ];
    outgrow_the_window(stage, "/anthropic/v1/messages");
}
