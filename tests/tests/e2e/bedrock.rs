//! Claude on Amazon Bedrock: its paths and binary stream, bearer tokens, and signing.

use longhaul_sim::{Credential, Fault, RequestPurpose, SimClient, SimReply, SimRequest, SimServer};
use longhaul_tests::{Agent, Finished, Proxy, Setup, send};
use serde_json::{Value, json};

use crate::common::*;
use crate::launch::Machine;

const MODEL: &str = "us.anthropic.claude-sonnet-5-6-v1:0";
const SIGNING: &str =
    "[upstreams.bedrock]\nurl = '{provider}'\naws = { sign = true, region = 'eu-west-1' }\n";
const NO_METADATA_SERVICE: (&str, &str) = ("AWS_EC2_METADATA_DISABLED", "true");

fn keys(name: &str) -> Credential {
    Credential::Aws {
        key_id: format!("{name}-id"),
        secret: format!("{name}-secret"),
        region: "eu-west-1".into(),
    }
}

fn setup(settings: &str) -> Setup {
    Setup::config(settings).env(NO_METADATA_SERVICE.0, NO_METADATA_SERVICE.1)
}

fn signing_proxy(settings: &str) -> Proxy {
    let setup = setup(&format!(
        "{settings}upstreams.other.url = '{{provider}}'\n{SIGNING}"
    ));
    let setup = setup
        .env("AWS_ACCESS_KEY_ID", "server-id")
        .env("AWS_SECRET_ACCESS_KEY", "server-secret");
    let proxy = setup.env("AWS_SESSION_TOKEN", "server-session").start();
    proxy.provider.require(keys("server"));
    proxy
}

fn conversation(model: &str) -> SimClient {
    let mut conversation = SimClient::on_bedrock(model);
    conversation.user("Fix the build.");
    conversation
}

fn agent_with_token(proxy: &Proxy) -> Agent<'_> {
    let mut agent = Agent::new(
        proxy,
        SimClient {
            path_prefix: "/bedrock".into(),
            ..conversation(MODEL)
        },
    );
    set_header(
        &mut agent,
        "x-longhaul-token",
        &proxy.token("local", "agent"),
    );
    agent
}

#[test]
fn a_bearer_token_passes_through_and_the_frames_come_back_untouched() {
    let proxy = signing_proxy("");
    proxy
        .provider
        .require(Credential::Bearer("bedrock-key".into()));
    let arn = format!("arn:aws:bedrock:eu-west-1:1:inference-profile/{MODEL}");
    for (model, stream) in [(MODEL, true), (MODEL, false), (&arn, true)] {
        let conversation = SimClient {
            path_prefix: "/bedrock".into(),
            stream,
            ..conversation(model)
        };
        let request = conversation
            .request()
            .with_header("authorization", "Bearer bedrock-key");
        let reply = proxy.send(&request);
        let seen = proxy.provider.last().unwrap();
        assert_eq!((reply.status, &seen.request.body), (200, &request.body));
        assert_eq!(
            (reply.header("content-type"), reply.body()),
            (seen.reply.header("content-type"), seen.reply.body())
        );
    }
    assert_billed_truly(&proxy);
}

#[test]
fn edited_requests_and_our_own_calls_are_signed_and_billed() {
    for method in ["warm", "flattened"] {
        let proxy = signing_proxy(&format!(
            "{COMPACTING}compact.method = '{method}'\ncache.keep_warm = true\n"
        ));
        let mut agent = agent_with_token(&proxy);
        for number in 0..30 {
            agent.shell(&format!("lint {number}"), report(number));
        }
        let cut = agent.next_turn("Go on.");
        assert!(
            cut.prompt.contains(SUMMARY_PROSE),
            "{method}: nothing was compacted"
        );
        let records = proxy.provider.records();
        assert!(
            records
                .iter()
                .any(|record| record.prompt.dropped_thinking > 0),
            "no cut in mid-turn"
        );
        proxy.advance(400);
        assert!(
            proxy.provider.records_of(RequestPurpose::Ping)[0]
                .usage
                .cache_read
                > 0
        );
        assert_eq!(proxy.provider.refusals(), [""; 0]);
        assert_billed_truly(&proxy);
        assert!(!is_on_disk(&proxy, "server-se") && !proxy.log().contains("server-se"));
    }
}

#[test]
fn an_overflow_in_bedrocks_words_is_retried_with_a_new_signature() {
    let proxy = signing_proxy("spill.enabled = false\n");
    proxy.provider.configure(|profile| profile.window = 20_000);
    let mut agent = agent_with_token(&proxy);
    agent.expects_refusals = true;
    lint_files(&mut agent, 0..15);
    let refusals = proxy.provider.refusals();
    assert!(
        !refusals.is_empty() && refusals.iter().all(|why| why.contains("too long")),
        "{refusals:?}"
    );
}

#[test]
fn only_an_authorised_callers_model_calls_to_that_upstream_are_signed() {
    let proxy = signing_proxy("");
    let token = proxy.token("local", "agent");
    let at = |prefix: &str| {
        SimClient {
            path_prefix: prefix.into(),
            ..conversation(MODEL)
        }
        .request()
    };
    for prefix in ["/bedrock", "/_run/made-up/claude-code/bedrock"] {
        let reply = proxy.send(&at(prefix));
        assert!(
            reply.status == 403 && reply.text().contains("longhaul run"),
            "{}",
            reply.text()
        );
    }
    assert!(proxy.provider.records().is_empty());

    let other = |method: &str, path: &str| SimRequest {
        method: method.into(),
        ..SimRequest::post(path, "{}")
    };
    for (request, is_signed) in [
        (
            at("/bedrock")
                .with_header("authorization", "AWS4-HMAC-SHA256 Credential=theirs")
                .with_header("x-amz-date", "1"),
            true,
        ),
        (
            SimRequest {
                body: "".into(),
                ..other("GET", "/bedrock/inference-profiles?type=SYSTEM_DEFINED")
            },
            true,
        ),
        (
            other("POST", &format!("/bedrock/model/{MODEL}/count-tokens")),
            true,
        ),
        (other("POST", "/bedrock/anthropic/v1/messages"), true),
        (other("DELETE", "/bedrock/inference-profiles/mine"), false),
        (other("POST", "/bedrock/guardrails"), false),
        (at("/other"), false),
    ] {
        let reply = proxy.send(&request.clone().with_header("x-longhaul-token", &token));
        let has_signature = proxy
            .provider
            .last()
            .unwrap()
            .request
            .header("authorization")
            .is_some();
        assert_eq!(
            (has_signature, reply.status != 403),
            (is_signed, is_signed),
            "{}",
            request.path
        );
    }
}

#[test]
fn a_profile_may_assume_a_role_and_a_failure_names_the_setting() {
    let sts = SimServer::start().unwrap();
    let answer = "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>role-id</AccessKeyId>\
        <SecretAccessKey>role-secret</SecretAccessKey><SessionToken>session</SessionToken>\
        <Expiration>2099-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>";
    sts.fail_when(move |_| {
        Some(Fault::Reply(SimReply::new(
            200,
            "text/xml",
            vec![answer.into()],
        )))
    });
    let settings = SIGNING.replace(" }", ", profile = 'work' }");
    let proxy = setup(&settings).env("AWS_ENDPOINT_URL", sts.url()).start();
    proxy.provider.require(keys("role"));
    let agent = agent_with_token(&proxy);
    assert!(
        agent
            .send()
            .text()
            .contains("upstreams.bedrock.aws.profile")
    );
    assert!(proxy.cli(&["doctor"]).success().contains("warn  signing"));

    std::fs::create_dir(proxy.home().join(".aws")).unwrap();
    let profiles = "[profile work]\nrole_arn = arn:aws:iam::1:role/work\nsource_profile = me\n\
        [profile me]\naws_access_key_id = me-id\naws_secret_access_key = me-secret\n";
    std::fs::write(proxy.home().join(".aws/config"), profiles).unwrap();
    assert_eq!([agent.send().status, agent.send().status], [200, 200]);
    assert_eq!(sts.records().len(), 1);
    assert!(proxy.cli(&["doctor"]).success().contains("ok    signing"));
}

/// The variables that `longhaul run claude` adds, and what it says.
fn claudes_variables(machine: &Machine, variables: &[(&str, &str)]) -> (Value, String) {
    machine.install("claude", r#"cat "$2""#);
    let mut command = machine.command(&["run", "claude"]);
    command
        .envs(variables.iter().copied())
        .envs([NO_METADATA_SERVICE]);
    let finished = Finished::run(command, "");
    (
        serde_json::from_str::<Value>(&finished.stdout).unwrap()["env"].take(),
        finished.stderr,
    )
}

#[test]
fn claude_is_routed_with_a_token_and_otherwise_told_how_to_allow_signing() {
    let machine = Machine::new();
    let both = [
        ("CLAUDE_CODE_USE_BEDROCK", "1"),
        ("CLAUDE_CODE_USE_MANTLE", "1"),
        ("AWS_BEARER_TOKEN_BEDROCK", "key"),
    ];
    let (variables, said) = claudes_variables(&machine, &both);
    assert!(
        variables == json!({}) && said.contains("set AWS_REGION"),
        "{said}"
    );

    machine.write(".aws/config", "[default]\nregion = eu-west-1\n");
    let (variables, _) = claudes_variables(&machine, &both);
    let url = |name: &str| {
        variables[name]
            .as_str()
            .unwrap()
            .split_once("/claude-code/")
            .unwrap()
            .1
    };
    assert_eq!(
        url("ANTHROPIC_BEDROCK_BASE_URL"),
        "bedrock-runtime.eu-west-1.amazonaws.com"
    );
    assert_eq!(
        url("ANTHROPIC_BEDROCK_MANTLE_BASE_URL"),
        "bedrock-mantle.eu-west-1.api.aws/anthropic"
    );

    let (variables, said) = claudes_variables(&machine, &both[..1]);
    assert_eq!(variables, json!({}));
    machine.configure(&said[said.find("[upstreams.").unwrap()..said.find("true\n").unwrap() + 4]);
    let (variables, _) = claudes_variables(&machine, &both[..1]);
    assert!(
        variables["ANTHROPIC_BEDROCK_BASE_URL"]
            .as_str()
            .unwrap()
            .ends_with("/claude-code/bedrock")
    );
    assert_eq!(variables["CLAUDE_CODE_SKIP_BEDROCK_AUTH"], "1");
}

#[test]
fn each_run_is_signed_for_with_its_own_keys_and_only_while_it_lasts() {
    let machine = Machine::new();
    machine.configure(&SIGNING.replace("{provider}", machine.provider.url()));
    machine.install(
        "claude",
        r#"echo "$ANTHROPIC_BEDROCK_BASE_URL" > "$NOTE"; read line"#,
    );
    machine.write(
        ".aws/credentials",
        "[work]\naws_access_key_id = work-id\naws_secret_access_key = work-secret\n",
    );
    let runs: [(&str, &[(&str, &str)]); 2] = [
        (
            "first",
            &[
                ("AWS_ACCESS_KEY_ID", "first-id"),
                ("AWS_SECRET_ACCESS_KEY", "first-secret"),
            ],
        ),
        ("work", &[("AWS_PROFILE", "work")]),
    ];
    for (name, variables) in runs {
        let mut command = machine.command(&["run", "claude"]);
        let note = machine.home.path().join(name);
        command
            .envs(variables.iter().copied())
            .envs([NO_METADATA_SERVICE])
            .env("NOTE", &note);
        command
            .env("CLAUDE_CODE_USE_BEDROCK", "1")
            .env("ANTHROPIC_BEDROCK_BASE_URL", machine.provider.url());
        let agent = crate::launch::Waiting::for_note(command, &note);
        machine.provider.require(keys(name));
        let url = agent.anthropic_url.clone();
        assert_eq!(
            send(&url, &conversation(MODEL).request()).unwrap().status,
            200,
            "{name}"
        );
        let holds_secret = |file| {
            String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).contains("-secret\"")
        };
        assert!(
            !longhaul_tests::files_under(machine.home.path())
                .iter()
                .any(holds_secret)
        );
        agent.finish();
        assert_eq!(
            send(&url, &conversation(MODEL).request()).unwrap().status,
            403,
            "{name}"
        );
    }
    assert_eq!(machine.provider.records().len(), 2);
}
