//! Another account on the same machine. `.ci/suites/accounts` runs these, as root.

use std::os::unix::process::CommandExt;
use std::process::Command;

use longhaul_sim::SimApi;
use longhaul_tests::{Finished, Proxy, lasting_port};

use crate::launch::Machine;

const NOBODY: u32 = 65_534;
const ROOT: u32 = 0;

/// The status, and the whole reply.
fn curl(account: u32, args: &[&str]) -> (u16, String) {
    let mut curl = Command::new("curl");
    curl.args([
        "--disable",
        "--silent",
        "--show-error",
        "--include",
        "--globoff",
        "--noproxy",
        "*",
    ])
    .args(args);
    curl.current_dir("/").uid(account);
    let reply = Finished::run(curl, "").success();
    (reply.split(' ').nth(1).unwrap().parse().unwrap(), reply)
}

fn proxy_with_a_password(settings: &str) -> Proxy {
    let proxy = Proxy::with_config(settings);
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.shell("cat .env", "DB_PASSWORD=hunter2");
    agent.view();
    proxy
}

#[test]
#[ignore = "needs root and curl"]
fn another_account_gets_model_calls_health_and_metrics_and_nothing_else() {
    let proxy = proxy_with_a_password("");
    let status = |account, path: &str| curl(account, &[&format!("{}{path}", proxy.url())]).0;
    let call = proxy.api("conversations/last")["timeline"][1]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let of_all = [
        "viewer", "cost", "prompts", "budget", "tenants", "breaks", "advice", "notices", "pulse",
    ];
    let of_conversations =
        ["", "/last", "/last/memory", "/last/checkpoints"].map(|it| format!("conversations{it}"));
    let of_call = ["", "/memory", "/raw", "/parts/0"].map(|it| format!("calls/{call}{it}"));
    for route in of_all
        .map(String::from)
        .into_iter()
        .chain(of_conversations)
        .chain(of_call)
    {
        let path = format!("/_longhaul/api/{route}");
        assert_eq!(
            [status(NOBODY, &path), status(ROOT, &path)],
            [401, 200],
            "{path}"
        );
    }
    let post = |path: &str, body: &str| {
        curl(NOBODY, &["--json", body, &format!("{}{path}", proxy.url())]).0
    };
    for path in ["clock", "process/login-link", "process/wake", "runs"] {
        assert_eq!(
            post(&format!("/_longhaul/{path}"), r#"{"now": 1}"#),
            401,
            "{path}"
        );
    }
    let cookie = format!(
        "longhaul_token_{}=lh_0",
        proxy.url().rsplit(':').next().unwrap()
    );
    let made_up = [
        "--cookie",
        &cookie,
        &format!("{}/_longhaul/api/cost", proxy.url()),
    ];
    assert!(curl(NOBODY, &made_up).1.contains("`longhaul dashboard`"));

    assert_eq!(
        ["/_longhaul/health", "/_longhaul/ready", "/metrics"].map(|path| status(NOBODY, path)),
        [200; 3]
    );
    let hello = r#"{"model": "gpt-5.5", "messages": [{"role": "user", "content": "Hello."}]}"#;
    assert_eq!(post("/v1/chat/completions", hello), 200);
}

#[test]
#[ignore = "needs root and curl"]
fn the_link_logs_another_account_in() {
    let proxy = proxy_with_a_password("");
    let (status, welcome) = curl(NOBODY, &[proxy.cli(&["dashboard"]).success().trim()]);
    assert_eq!(status, 303);
    let cookie = welcome
        .split_once("set-cookie: ")
        .unwrap()
        .1
        .split_once(';')
        .unwrap()
        .0;
    let memory = format!("{}/_longhaul/api/conversations/last/memory", proxy.url());
    assert!(
        curl(NOBODY, &["--cookie", cookie, &memory])
            .1
            .contains("hunter2")
    );
}

#[test]
#[ignore = "needs root and curl"]
fn with_tokens_off_any_account_reads() {
    let proxy = proxy_with_a_password("access.tokens = 'off'");
    assert!(
        curl(
            NOBODY,
            &[&format!(
                "{}/_longhaul/api/conversations/last/memory",
                proxy.url()
            )]
        )
        .1
        .contains("hunter2")
    );
}

#[test]
#[ignore = "needs root, curl and IPv6"]
fn accounts_are_told_apart_over_ipv6() {
    let mut machine = Machine::new();
    machine.listen = format!("[::1]:{}", lasting_port());
    machine.cli(&["start"]).success();
    let url = format!("http://{}/_longhaul/api/conversations", machine.listen);
    assert_eq!([curl(NOBODY, &[&url]).0, curl(ROOT, &[&url]).0], [401, 200]);
}
