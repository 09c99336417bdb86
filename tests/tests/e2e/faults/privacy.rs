//! Credentials are kept nowhere, and a request chooses neither a host nor a file.

use longhaul_sim::{Fault, RequestPurpose, SimClient, SimServer, ToolOutput};
use longhaul_tests::files_under;

use super::*;
use crate::common::*;

const QUERY_KEY: &str = "AIza-simulated-query-key";

fn with_key_in_query(mut request: SimRequest) -> SimRequest {
    request.path += &format!(
        "{}key={QUERY_KEY}",
        if request.path.contains('?') { '&' } else { '?' }
    );
    request
}

#[test]
fn no_credential_reaches_the_log_the_disk_an_export_a_metric_a_report_or_an_error() {
    on_each_api(
        &format!("{COMPACTING}cache.keep_warm = true"),
        |proxy, mut agent| {
            compact(&mut agent);
            let request = with_key_in_query(agent.conversation.request());
            proxy.send(&request);
            proxy.advance(600);
            proxy.provider.fail_when(|_| Some(Fault::Reset));
            let unreachable = proxy.send(&request);
            let unrouted = proxy.send(&with_key_in_query(SimRequest::post("/nowhere", "")));
            assert_eq!((unreachable.status, unrouted.status), (502, 404));
            let texts = [
                unreachable.text(),
                unrouted.text(),
                proxy.api("conversations").to_string(),
                proxy.api("breaks").to_string(),
                proxy.get("/metrics").text(),
                proxy.get("/_longhaul/").text(),
                proxy.cli(&["export", "last"]).success(),
                proxy.cli(&["export", "last", "--view"]).success(),
                proxy.log(),
            ];
            assert!(is_on_disk(proxy, "Fix the build."));
            for key in [SimClient::KEY, QUERY_KEY] {
                assert_eq!(texts.iter().find(|text| text.contains(key)), None);
                assert!(!is_on_disk(proxy, key));
            }
        },
    );
}

#[test]
fn a_providers_error_that_quotes_the_key_is_kept_without_it() {
    let proxy = Proxy::with_config(SPILLING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    let words = format!("Keys {} and {QUERY_KEY} may not send this.", SimClient::KEY);
    // The second refusal of an edit gets a warning, which quotes it.
    for label in ["first", "second"] {
        agent
            .conversation
            .assistant(longhaul_sim::ModelAnswer::call(
                "bash",
                serde_json::json!({"command": "make"}),
            ));
        agent.conversation.results([large(label)]);
        proxy.provider.fail_next(
            RequestPurpose::Step,
            Fault::error(SimApi::Anthropic, 400, &words),
        );
        assert_eq!(
            proxy
                .send(&with_key_in_query(agent.conversation.request()))
                .status,
            200
        );
    }
    proxy.wait_for_log("Keys [credential] and [credential] may not send this.");
    proxy.settle();
    assert!(is_on_disk(&proxy, "may not send this"));
    assert!(!is_on_disk(&proxy, SimClient::KEY) && !is_on_disk(&proxy, QUERY_KEY));
}

#[test]
fn nothing_in_a_request_chooses_the_upstream_host() {
    let proxy = Proxy::start();
    let elsewhere = SimServer::start().unwrap();
    let request = proxy.agent(SimApi::Anthropic).conversation.request();
    let host = elsewhere.url().replace("http://", "");
    let paths = [
        format!("http://{host}/v1/messages"),
        format!("//{host}/v1/messages"),
        format!("/{host}/v1/messages"),
        format!("/anthropic@{host}/v1/messages"),
        format!("/anthropic//{host}/v1/messages"),
        format!("/anthropic/\\{host}/v1/messages"),
        format!(
            "/_run/unknown/claude/{}/v1/messages",
            host.replace(':', "-")
        ),
    ];
    let by_path = paths.map(|path| SimRequest {
        path,
        ..request.clone()
    });
    let by_header = ["host", "x-forwarded-host", "x-longhaul-upstream"]
        .map(|name| request.clone().with_header(name, &host));
    for request in by_path.iter().chain(&by_header) {
        let status = status_of(&mut send_raw(&proxy, request));
        assert!(
            status < 500 && elsewhere.records().is_empty(),
            "{} gave {status}",
            request.path
        );
    }
    assert!(!proxy.provider.records().is_empty());
}

#[test]
fn nothing_in_a_request_chooses_a_file_to_write_or_to_read() {
    let proxy = Proxy::with_config(SPILLING);
    let private = proxy.home().join("private.txt");
    std::fs::write(&private, "for the user's eyes only").unwrap();
    let mut agent = proxy.agent(SimApi::Anthropic);
    for header in [
        "x-claude-code-session-id",
        "x-claude-code-agent-id",
        "user-agent",
    ] {
        set_header(&mut agent, header, "../../escaped");
    }
    agent.tool(
        "../../escaped",
        serde_json::json!({"path": "../../escaped"}),
        large("first"),
    );
    let spilled = proxy.paths_in(agent.view().prompt.results()[0]).remove(0);
    for path in [
        private.clone(),
        spilled.with_file_name("../../../private.txt"),
    ] {
        let path = path.to_string_lossy();
        agent.read(
            &path,
            ToolOutput::error(format!("{path}: No such file or directory")),
        );
        assert!(!agent.view().prompt.contains("eyes only"));
    }
    proxy.settle();
    let is_expected = |path: &std::path::PathBuf| {
        path.starts_with(proxy.data_dir()) || *path == private || path.ends_with("config.toml")
    };
    let files = files_under(proxy.home());
    assert!(
        files
            .iter()
            .all(|path| is_expected(path) && !path.to_string_lossy().contains("escaped")),
        "{files:?}"
    );
}
