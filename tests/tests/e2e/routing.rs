//! Which upstream a path goes to, and what the proxy answers by itself.

use longhaul_sim::{Fault, RequestPurpose, SimApi, SimRequest, SimServer};
use longhaul_tests::{Proxy, lines};
use serde_json::{Value, json};

use crate::common::*;

fn with_upstream(name: &str, url: &str) -> Proxy {
    Proxy::with_config(&format!("{SPILLING}[upstreams.{name}]\nurl = \"{url}\""))
}

#[test]
fn a_named_upstream_gets_the_rest_of_the_path_in_each_vendors_form() {
    let vendor = SimServer::start().unwrap();
    let proxy = with_upstream("vendor", &format!("{}/base", vendor.url()));
    let vertex = "/v1/projects/p/locations/l/publishers";
    let as_is: fn(&mut Value) = |_| {};
    let cases = [
        (SimApi::Chat, "/api/v1/chat/completions".to_owned(), as_is),
        (
            SimApi::Chat,
            "/openai/deployments/gpt-5.5/chat/completions?api-version=2026-10-01".into(),
            as_is,
        ),
        (
            SimApi::Responses,
            "/backend-api/codex/responses".into(),
            |body| {
                body.as_object_mut().unwrap().remove("max_output_tokens");
            },
        ),
        (
            SimApi::Gemini,
            format!("{vertex}/google/models/gemini-4-neon:streamGenerateContent?alt=sse"),
            as_is,
        ),
        (
            SimApi::Anthropic,
            format!("{vertex}/anthropic/models/claude-sonnet-5-6:streamRawPredict"),
            |body| {
                body.as_object_mut().unwrap().remove("model");
            },
        ),
        (
            SimApi::Gemini,
            "/v1internal:streamGenerateContent?alt=sse".into(),
            |body| {
                *body = json!({"model": "gemini-4-neon", "project": "p", "request": body.take()});
            },
        ),
    ];
    for (api, path, reshape) in cases {
        let mut conversation = proxy.agent(api).conversation;
        conversation.assistant(longhaul_sim::ModelAnswer::call(
            "bash",
            json!({"command": path}),
        ));
        conversation.results([lines("row", 30_000)]);
        let request = SimRequest {
            path: format!("/vendor{path}"),
            ..conversation.request().edited(reshape).unwrap()
        };
        assert_eq!(proxy.send(&request).status, 200, "{path}");
        let seen = vendor.last().unwrap();
        assert_eq!(seen.request.path, format!("/base{path}"));
        assert_eq!(
            named_file(&proxy, seen.prompt.results()[0]),
            lines("row", 30_000),
            "{path}"
        );
    }
    assert!(proxy.provider.records().is_empty() && vendor.refusals().is_empty());
    assert_close(cost(&proxy, "total_usd"), vendor.total_usd(), 1e-4);
}

#[test]
fn other_paths_of_a_known_upstream_are_relayed() {
    let proxy = with_upstream("local", "{provider}");
    for (path, upstream_path, status) in [
        ("/local/v1/models", "/v1/models", 200),
        ("/local/props?x=1", "/props?x=1", 404),
    ] {
        let reply = proxy.get(path);
        let seen = proxy.provider.last().unwrap();
        assert_eq!(
            (seen.request.method.as_str(), seen.request.path.as_str()),
            ("GET", upstream_path)
        );
        assert_eq!((reply.status, reply.text()), (status, seen.reply.text()));
    }
    assert_eq!(
        proxy
            .send(&SimRequest {
                method: "HEAD".into(),
                ..SimRequest::post("/api/hello", "")
            })
            .status,
        200
    );
}

#[test]
fn an_unknown_name_gets_a_local_404_that_lists_the_upstreams() {
    let proxy = with_upstream("openrouter", "{provider}");
    let mut agent = proxy.agent(SimApi::Chat);
    agent.conversation.path_prefix = "/openruoter".into();
    let reply = agent.send();
    assert_eq!(reply.status, 404);
    assert!(
        reply.text().contains("openrouter") && reply.text().contains("anthropic"),
        "{}",
        reply.text()
    );
    assert!(proxy.provider.records().is_empty());
}

#[test]
fn a_websocket_upgrade_gets_426() {
    let proxy = Proxy::start();
    let upgrade = SimRequest {
        method: "GET".into(),
        ..SimRequest::post("/v1/responses", "")
    };
    assert_eq!(
        proxy
            .send(
                &upgrade
                    .with_header("connection", "Upgrade")
                    .with_header("upgrade", "websocket")
            )
            .status,
        426
    );
    assert!(proxy.provider.records().is_empty());
}

#[test]
fn an_upstream_that_fails_gives_502_in_the_apis_own_shape() {
    on_each_api("", |proxy, agent| {
        proxy
            .provider
            .fail_when(|record| (record.purpose == RequestPurpose::Step).then_some(Fault::Reset));
        let reply = agent.send();
        let body: Value = serde_json::from_slice(&reply.body()).unwrap();
        assert_eq!(reply.status, 502);
        assert!(
            body["error"]["message"]
                .as_str()
                .unwrap()
                .contains("connection"),
            "{body}"
        );
        match agent.conversation.api {
            SimApi::Anthropic => {
                assert!(body["type"] == "error" && body["error"]["type"].is_string())
            }
            SimApi::Gemini => {
                assert!(body["error"]["code"] == 502 && body["error"]["status"].is_string())
            }
            SimApi::Chat | SimApi::Responses => assert!(body["error"]["type"].is_string()),
        }
    });
}

#[test]
fn our_own_routes_refuse_a_foreign_host_or_origin() {
    let proxy = Proxy::start();
    assert_eq!(proxy.get("/_longhaul/health").status, 200);
    let list = SimRequest {
        method: "GET".into(),
        ..SimRequest::post("/_longhaul/api/conversations", "")
    };
    assert_eq!(
        proxy
            .send(&list.clone().with_header("origin", &proxy.url()))
            .status,
        200
    );
    for (name, value) in [
        ("host", "site.example"),
        ("origin", "https://site.example"),
        ("origin", "null"),
    ] {
        assert_eq!(
            proxy.send(&list.clone().with_header(name, value)).status,
            403,
            "{name}: {value}"
        );
    }
}

#[test]
fn the_clock_can_be_set_only_when_it_is_manual() {
    let proxy = longhaul_tests::Setup {
        real_clock: true,
        ..Default::default()
    }
    .start();
    assert!(
        proxy
            .send(&SimRequest::post("/_longhaul/clock", r#"{"now": 5}"#))
            .status
            >= 400
    );
    proxy.agent(SimApi::Anthropic).view();
    longhaul_tests::eventually("the ledger is written by itself", || {
        cost(&proxy, "total_usd") > 0.0
    });
}

#[test]
fn each_path_goes_to_its_own_provider_and_a_doubtful_one_to_none() {
    let section = |name| format!("[upstreams.{name}]\nurl = \"{{provider}}/at-{name}\"\n");
    let proxy = Proxy::with_config(&["anthropic", "openai", "gemini"].map(section).concat());
    for (api, name) in SimApi::ALL
        .into_iter()
        .zip(["openai", "openai", "anthropic", "gemini"])
    {
        let agent = proxy.agent(api);
        assert_eq!(
            agent.view().request.path,
            format!("/at-{name}{}", agent.conversation.request().path)
        );
    }
    proxy.provider.take_records();
    let doubtful = SimRequest {
        method: "GET".into(),
        ..SimRequest::post("/v1/files", "")
    };
    let reply = proxy.send(&doubtful.with_header("authorization", "Bearer whose-key"));
    assert!(
        reply.status == 404 && reply.text().contains("gemini"),
        "{}",
        reply.text()
    );
    assert!(proxy.provider.records().is_empty());
}
