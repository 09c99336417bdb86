//! Every route of the proxy's own keeps tenants apart. The routes are read from the source, so none can be forgotten.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use longhaul_sim::{ModelAnswer, SimApi, SimReply, SimRequest};
use longhaul_tests::{Agent, Proxy, files_under, lines};
use serde_json::{Value, json};

use crate::fleet::{Fleet, GUARDED};

/// Is in red's name and in everything that red says.
const MARK: &str = "crimson";
const NO_SUCH_ID: &str = "0123456789abcdef";

/// The first argument of each call of `method` in `source`: a string, or a constant that `everything` defines once.
fn arguments<'a>(source: &'a str, method: &str, everything: &'a str) -> Vec<&'a str> {
    let string = |text: &'a str| text.trim_start().strip_prefix('"')?.split('"').next();
    let constant = |name: &str| {
        let definition = format!("const {name}: &str =");
        let (_, value) = everything.split_once(&definition)?;
        assert!(!value.contains(&definition), "{name} is defined twice");
        string(value)
    };
    let read = |call: &'a str| {
        let path = string(call).or_else(|| constant(call.split(',').next()?.trim()));
        path.unwrap_or_else(|| panic!("this test cannot read the path in {method}{call:.80}"))
    };
    source.split(method).skip(1).map(read).collect()
}

fn ask(proxy: &Proxy, token: &str, method: &str, path: &str) -> SimReply {
    let request = SimRequest {
        method: method.into(),
        ..SimRequest::post(path, if method == "POST" { "{}" } else { "" })
    };
    proxy.send(&request.with_header("x-longhaul-token", token))
}

/// Each route's whole path, with `{}` for its parameters.
fn routes(proxy: &Proxy, operator: &str) -> BTreeSet<String> {
    let files = files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../proxy/src"));
    let sources = files
        .iter()
        .filter(|file| file.extension().is_some_and(|ending| ending == "rs"));
    let texts = Vec::from_iter(sources.map(|file| std::fs::read_to_string(file).unwrap()));
    let everything = texts.concat();
    let sources = texts.iter().filter(|text| text.contains("Router"));
    // A run's own `route` method has nothing to do with ours.
    let sources: Vec<String> = sources.map(|text| text.replace("run.route(", "")).collect();
    let prefixes: Vec<&str> = sources
        .iter()
        .flat_map(|source| arguments(source, ".nest(", &everything))
        .chain([""])
        .collect();
    let is_served = |path: &String| {
        let is_ours = path.starts_with("/_longhaul") || path == "/metrics";
        is_ours && ask(proxy, operator, "TRACE", &path.replace("{}", "1")).status != 404
    };
    let whole_paths = |path: &str| {
        let parts: Vec<&str> = path
            .split('/')
            .map(|part| if part.starts_with('{') { "{}" } else { part })
            .collect();
        let paths: Vec<_> = prefixes
            .iter()
            .map(|prefix| prefix.to_string() + &parts.join("/"))
            .filter(is_served)
            .collect();
        assert!(
            !paths.is_empty(),
            "this test cannot find where {path} is served"
        );
        paths
    };
    sources
        .iter()
        .flat_map(|source| arguments(source, ".route(", &everything))
        .flat_map(whole_paths)
        .collect()
}

/// The ways to ask a route about a conversation or call, by what is asked.
fn paths_about(route: &str, id: &str) -> Vec<String> {
    let path = route.replacen("{}", id, 1).replace("{}", "1");
    let queries = [
        "all=true&by=machine",
        "by=conversation",
        &format!("conversation={id}"),
        &format!("tenant={MARK}"),
    ];
    queries.map(|query| format!("{path}?{query}")).into()
}

/// What a token is told about `ids` by every route, with the id itself taken out.
fn answers(
    proxy: &Proxy,
    token: &str,
    routes: &BTreeSet<String>,
    ids: &[String],
) -> BTreeMap<String, Vec<String>> {
    let of_route = |route: &String| {
        let paths = ids.iter().flat_map(|id| {
            paths_about(route, id)
                .into_iter()
                .map(move |path| (id, path))
        });
        let answer = |(id, path): (&String, String)| {
            let reply = ask(proxy, token, "GET", &path);
            format!(
                "{} {}",
                reply.status,
                reply
                    .text()
                    .replace(id, "ID")
                    .replace(&format!("tenant={MARK}"), "")
            )
        };
        (route.clone(), paths.map(answer).collect())
    };
    routes.iter().map(of_route).collect()
}

/// Leaves a spill, a cache break and a notice.
fn work(fleet: &Fleet, agent: &mut Agent, label: &str) {
    agent.shell(&format!("cat {label}.log"), lines(label, 30_000));
    agent.view();
    agent.conversation.system += &format!(" Mind the {label}.");
    fleet.provider.answer_next(
        ModelAnswer::call("write", json!({"path": label})).stopped(longhaul_sim::SimStop::Length),
    );
    assert_eq!(agent.send().status, 200);
    fleet.settle();
}

fn json(proxy: &Proxy, token: &str, name: &str) -> Value {
    serde_json::from_slice(&ask(proxy, token, "GET", &format!("/_longhaul/api/{name}")).body())
        .unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_route_shows_or_changes_anything_of_another_tenant() {
    let fleet = Fleet::start(GUARDED);
    let proxy = &fleet.replicas[0];
    let [operator, red, blue] = ["local", MARK, "blue"].map(|tenant| proxy.token(tenant, "admin"));
    let routes = routes(proxy, &operator);
    assert!(
        routes.contains("/metrics") && routes.contains("/_longhaul/api/calls/{}/raw"),
        "{routes:?}"
    );
    let [mut red_agent, mut blue_agent] =
        [&red, &blue].map(|token| fleet.agent_of(0, SimApi::Chat, token));
    red_agent.conversation.messages.clear();
    red_agent.user(&lines(MARK, 8000));
    work(&fleet, &mut red_agent, MARK);
    work(&fleet, &mut blue_agent, "azure");
    let conversation = json(proxy, &red, "conversations")[0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let call = fleet.database.query(&format!(
        "SELECT lpad(to_hex(id), 16, '0') FROM calls WHERE tenant = '{MARK}' ORDER BY serial DESC LIMIT 1"
    ));
    let ids = [conversation, call];
    let no_ids = [NO_SUCH_ID, NO_SUCH_ID].map(String::from);

    let of_red = answers(proxy, &red, &routes, &ids);
    let of_blue = answers(proxy, &blue, &routes, &ids);
    let of_nothing = answers(proxy, &blue, &routes, &no_ids);
    for (route, answers) in &of_blue {
        assert!(
            answers.iter().all(|answer| !answer.contains(MARK)),
            "{route} shows another tenant's words"
        );
        assert!(
            *answers == of_nothing[route],
            "{route} tells another tenant's id from one that does not exist"
        );
    }
    let shows_red = |route: &str| of_red[route].iter().any(|answer| answer.contains(MARK));
    for route in [
        "conversations",
        "conversations/{}",
        "calls/{}",
        "calls/{}/raw",
        "breaks",
    ] {
        assert!(
            shows_red(&format!("/_longhaul/api/{route}")),
            "the test does not reach {route}"
        );
    }

    for path in routes
        .iter()
        .flat_map(|route| ids.iter().flat_map(|id| paths_about(route, id)))
    {
        for method in ["POST", "PUT", "PATCH", "DELETE"] {
            assert!(
                !ask(proxy, &blue, method, &path).text().contains(MARK),
                "{method} {path}"
            );
        }
    }
    assert!(
        answers(proxy, &red, &routes, &ids) == of_red,
        "another tenant's request has changed something"
    );

    // Whatever red does, and without the clock moving, no figure that blue can see may move.
    let before = answers(proxy, &blue, &routes, &no_ids[..1]);
    red_agent.user("And more.");
    (0..3).for_each(|replica| drop(fleet.on(replica, &red_agent.conversation).view()));
    proxy
        .cli(&["tenants", "budget", "7", "--tenant", MARK])
        .success();
    fleet.settle();
    for (route, answers) in answers(proxy, &blue, &routes, &no_ids[..1]) {
        assert!(
            answers == before[&route],
            "{route} moves with another tenant's calls"
        );
    }
}
