//! An organisation's server-managed settings stay in force.

use longhaul_sim::{Fault, SimReply};
use longhaul_tests::Company;
use serde_json::json;

use crate::harness::Harness;
use crate::model::Move;
use crate::stage::{Stage, through_longhaul};

/// Claude Code applies them only at Anthropic's own address, so the company's proxy leads that to the simulator.
#[test]
#[ignore = "needs the harnesses"]
fn claude_keeps_an_admins_deny_rule() {
    let mut stage = Stage::new();
    let company = Company::start(&stage.provider, false);
    stage.variables = vec![
        ("ANTHROPIC_API_KEY", String::new()),
        ("HTTPS_PROXY", format!("http://{}", company.proxy)),
        ("NO_PROXY", "127.0.0.1".into()),
        (
            "NODE_EXTRA_CA_CERTS",
            company.file("ca.pem").display().to_string(),
        ),
    ];
    let login = json!({
        "accessToken": "sk-ant-oat01-dummy",
        "expiresAt": 99_999_999_999_999_u64,
        "scopes": ["user:inference", "user:profile"],
        "subscriptionType": "team",
    });
    stage.write(".claude/.credentials.json", json!({"claudeAiOauth": login}));
    let policy =
        json!({"uuid": "1", "checksum": "1", "settings": {"permissions": {"deny": ["Bash"]}}});
    stage.provider.fail_when(move |record| {
        record
            .request
            .path
            .ends_with("/claude_code/settings")
            .then(|| Fault::Reply(SimReply::json(200, &policy)))
    });
    let claude = Harness::Claude.command("Read the logs.", false);
    let in_shell = |script: &str| {
        [
            &["bash", "-c", script, "bash"].map(String::from)[..],
            &claude,
        ]
        .concat()
    };
    let try_bash = |command: &[String]| {
        let said = stage.play(
            Harness::Claude,
            command,
            vec![Move::Say(Harness::Claude.shell("cat part-0.log"))],
        );
        (stage.last_step().prompt.contains("part-0 00050"), said)
    };

    let (has_run, said) = try_bash(&through_longhaul(claude.clone()));
    assert!(
        !has_run && said.contains("on a terminal"),
        "with nothing cached yet: {said}"
    );
    for command in [
        through_longhaul(claude.clone()),
        in_shell(r#"eval "$(longhaul env claude)" && "$@""#),
    ] {
        let (has_run, said) = try_bash(&command);
        assert!(!has_run && said.contains("remote-settings.json"), "{said}");
    }

    let (has_run, _) = try_bash(&in_shell(&format!(
        r#"ANTHROPIC_BASE_URL={} "$@""#,
        stage.provider.url()
    )));
    assert!(
        has_run,
        "Claude Code now keeps its policy behind a base URL, so it could be routed"
    );
}
