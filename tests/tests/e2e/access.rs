//! Tokens, tenants and the login.

use longhaul_sim::{SimApi, SimReply, SimRequest};
use longhaul_tests::{Agent, Proxy, Setup, eventually, files_under, lines};

fn guarded() -> Proxy {
    Setup::config("access.tokens = 'required'\nspill.above_bytes = 4096").start()
}

fn get(proxy: &Proxy, path: &str, headers: &[(&str, &str)]) -> SimReply {
    let request = SimRequest {
        method: "GET".into(),
        ..SimRequest::post(path, "")
    };
    proxy.send(&headers.iter().fold(request, |request, (name, value)| {
        request.with_header(name, value)
    }))
}

fn agent<'a>(proxy: &'a Proxy, api: SimApi, token: &str) -> Agent<'a> {
    let mut agent = proxy.agent(api);
    agent.conversation.path_prefix = format!("/{token}");
    agent
}

#[test]
fn a_call_without_a_valid_token_is_refused_in_its_apis_shape() {
    let proxy = guarded();
    proxy.wait_for_log("longhaul token create");
    for api in [
        SimApi::Chat,
        SimApi::Responses,
        SimApi::Anthropic,
        SimApi::Gemini,
    ] {
        for caller in [
            proxy.agent(api),
            agent(&proxy, api, &format!("lh_{}", "0".repeat(40))),
            agent(&proxy, api, "_run/1/pi"),
        ] {
            let reply = caller.send();
            let error: serde_json::Value = serde_json::from_slice(&reply.body()).unwrap();
            assert_eq!(
                (reply.status, error["type"] == "error"),
                (401, api == SimApi::Anthropic)
            );
            assert!(
                error["error"]["message"]
                    .as_str()
                    .unwrap()
                    .contains("token")
            );
        }
    }
    assert!(proxy.provider.records().is_empty());
}

#[test]
fn a_token_works_in_any_place_and_is_never_forwarded_logged_or_stored() {
    let proxy = guarded();
    let token = proxy.token("red", "agent");
    let in_header = |name: &str, value: String| {
        let mut agent = proxy.agent(SimApi::Gemini);
        agent.conversation.headers.push((name.into(), value));
        agent
    };
    let callers = [
        agent(&proxy, SimApi::Gemini, &token),
        agent(&proxy, SimApi::Chat, &format!("openai/{token}")),
        in_header("x-longhaul-token", token.clone()),
        in_header("authorization", format!("Bearer {token}")),
    ];
    for caller in callers {
        let forwarded = &caller.view().request;
        assert!(!format!("{} {:?}", forwarded.path, forwarded.headers).contains("lh_"));
    }
    let lost = get(&proxy, &format!("/{token}/nowhere/v1"), &[]);
    assert!(lost.status == 404 && !lost.text().contains("lh_"));
    proxy.settle();
    let listed = proxy.cli(&["token", "list"]).success();
    let stored = files_under(&proxy.data_dir())
        .into_iter()
        .map(|path| std::fs::read(path).unwrap());
    for text in stored
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .chain([proxy.log(), listed])
    {
        assert!(!text.contains(&token[3..]));
    }
}

#[test]
fn each_route_asks_for_its_rank() {
    let proxy = guarded();
    let tokens = [
        proxy.token("local", "agent"),
        proxy.token("red", "admin"),
        proxy.token("local", "admin"),
    ];
    for (path, statuses) in [
        ("/_longhaul/health", [200, 200, 200, 200]),
        ("/_longhaul/ready", [200, 200, 200, 200]),
        ("/_longhaul/api/cost", [401, 403, 200, 200]),
        ("/_longhaul/api/tenants", [401, 403, 403, 200]),
        ("/metrics", [401, 403, 403, 200]),
        ("/_longhaul/clock", [401, 403, 403, 405]),
    ] {
        let with = |token: &String| get(&proxy, path, &[("x-longhaul-token", token)]).status;
        let seen = [
            get(&proxy, path, &[]).status,
            with(&tokens[0]),
            with(&tokens[1]),
            with(&tokens[2]),
        ];
        assert_eq!(seen, statuses, "{path}");
    }
}

#[test]
fn a_browser_logs_in_with_an_admin_token_until_it_is_revoked() {
    let proxy = guarded();
    let admin = proxy.token("red", "admin");
    let site = ("host", "longhaul.example");
    assert_eq!(
        get(&proxy, "/_longhaul/", &[("accept", "text/html")]).header("location"),
        Some("/_longhaul/login")
    );
    let log_in = |token: &str, origin| {
        let form = SimRequest::post("/_longhaul/login", format!("token={token}"))
            .with_header("origin", origin);
        proxy.send(
            &form
                .with_header("content-type", "application/x-www-form-urlencoded")
                .with_header(site.0, site.1),
        )
    };
    let own = "https://longhaul.example";
    for refused in [
        log_in("<b>", own),
        log_in(&proxy.token("red", "agent"), own),
        log_in(&admin, "https://other.example"),
    ] {
        assert!(
            refused.status >= 401
                && refused.header("set-cookie").is_none()
                && !refused.text().contains("<b>")
        );
    }
    let welcome = log_in(&format!("+{admin}%0D%0A"), own);
    let (cookie, rules) = welcome
        .header("set-cookie")
        .unwrap()
        .split_once(';')
        .unwrap();
    assert!(
        ["HttpOnly", "SameSite=Strict", "Secure"]
            .iter()
            .all(|rule| rules.contains(rule))
    );
    let status = || {
        get(
            &proxy,
            "/_longhaul/api/cost",
            &[("cookie", &format!("theme=dark; {cookie}")), site],
        )
        .status
    };
    assert_eq!(status(), 200);
    assert!(
        proxy
            .cli(&["token", "revoke", "nonsense"])
            .stderr
            .contains("no token has that id")
    );
    proxy.cli(&["token", "revoke", &admin]).success();
    eventually("the login ends", || status() == 401);
}

fn follow_link(proxy: &Proxy, link: &str) -> SimReply {
    get(proxy, link.trim().strip_prefix(&proxy.url()).unwrap(), &[])
}

#[test]
fn a_link_logs_in_once_with_a_token_that_can_be_listed() {
    let proxy = guarded();
    let link = proxy.cli(&["dashboard"]).success();
    let welcome = follow_link(&proxy, &link);
    let cookie = welcome
        .header("set-cookie")
        .unwrap()
        .split_once(';')
        .unwrap()
        .0;
    for refused in [
        follow_link(&proxy, &link),
        get(&proxy, "/_longhaul/login?code=", &[]),
    ] {
        assert!(refused.status == 401 && refused.header("set-cookie").is_none());
    }
    // A test's proxy comes back on another port, and a real one on the same.
    let host = proxy.url().replace("http://", "");
    proxy.restart();
    let reply = get(
        &proxy,
        "/_longhaul/api/conversations",
        &[("cookie", cookie), ("host", &host)],
    );
    assert_eq!(
        (reply.status, reply.header("cache-control")),
        (200, Some("no-store"))
    );
    assert!(
        proxy
            .cli(&["token", "list"])
            .success()
            .contains("longhaul dashboard")
    );
}

#[test]
fn the_owners_browser_gets_no_cookie_from_a_link() {
    let proxy = Proxy::start();
    let reply = follow_link(&proxy, &proxy.cli(&["dashboard"]).success());
    assert_eq!(
        (reply.header("location"), reply.header("set-cookie")),
        (Some("/_longhaul/"), None)
    );
}

#[test]
fn a_stale_cookie_locks_no_one_out_of_a_proxy_that_needs_no_token() {
    let proxy = Proxy::start();
    let stale = "lh_0123456789abcdef0123456789abcdef";
    let status = |name, value| get(&proxy, "/_longhaul/api/cost", &[(name, value)]).status;
    let cookie = format!(
        "longhaul_token_{}={stale}",
        proxy.url().rsplit(':').next().unwrap()
    );
    assert_eq!(
        [status("cookie", &cookie), status("x-longhaul-token", stale)],
        [200, 401]
    );
}

#[test]
fn tenants_with_the_same_history_share_no_conversation_or_file() {
    let proxy = guarded();
    let tokens = ["red", "blue"].map(|tenant| proxy.token(tenant, "admin"));
    let mut red = agent(&proxy, SimApi::Chat, &tokens[0]);
    red.shell("cat log", lines("log", 40_000));
    let mut blue = red.clone();
    blue.conversation.path_prefix = format!("/{}", tokens[1]);
    let files = [red, blue].map(|agent| proxy.paths_in(agent.view().prompt.results()[0]).remove(0));
    assert!(files[0].file_name() != files[1].file_name() && files[0].parent() != files[1].parent());
    let requests = tokens.map(|token| {
        let reply = get(
            &proxy,
            "/_longhaul/api/conversations",
            &[("x-longhaul-token", &token)],
        );
        let rows: Vec<serde_json::Value> = serde_json::from_slice(&reply.body()).unwrap();
        rows.iter()
            .map(|row| row["requests"].as_u64().unwrap())
            .collect::<Vec<_>>()
    });
    assert_eq!(requests, [[2], [1]]);
}

#[test]
fn half_a_tls_setting_stops_the_start() {
    let proxy = Proxy::start();
    for (key, problem) in [
        ("", "both tls.certificate and tls.key"),
        ("key.pem", "cannot read tls.certificate"),
    ] {
        let mut serve = proxy.command(&["serve", "--listen", "127.0.0.1:0"]);
        serve
            .env("LONGHAUL_TLS_CERTIFICATE", "chain.pem")
            .env("LONGHAUL_TLS_KEY", key);
        assert!(
            longhaul_tests::Finished::run(serve, "")
                .stderr
                .contains(problem)
        );
    }
}
