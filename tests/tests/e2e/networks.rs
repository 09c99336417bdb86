//! Proxies, private authorities and client certificates.

use std::fs;
use std::net::TcpListener;

use longhaul_sim::{SimApi, SimReply, SimServer};
use longhaul_tests::{Company, Proxy, Setup, eventually, files_under};
use serde_json::{Value, json};

use crate::launch::{Machine, Waiting};

fn path(company: &Company, name: &str) -> String {
    company.file(name).display().to_string()
}

fn call(proxy: &Proxy) -> SimReply {
    let mut agent = proxy.agent(SimApi::Chat);
    agent.conversation.path_prefix = "/corp".into();
    agent.send()
}

#[track_caller]
fn assert_names(reply: SimReply, settings: &[&str]) {
    assert!(
        reply.status == 502 && settings.iter().all(|name| reply.text().contains(name)),
        "{}",
        reply.text()
    );
}

#[test]
fn serve_honours_the_variables_in_its_own_environment() {
    let provider = SimServer::start().unwrap();
    for (proxy_variable, scheme, ca_variable, opening) in [
        ("HTTPS_PROXY", "http://", "NODE_EXTRA_CA_CERTS", "CONNECT"),
        ("https_proxy", "", "REQUESTS_CA_BUNDLE", "CONNECT"),
        ("ALL_PROXY", "socks5h://", "SSL_CERT_FILE", "SOCKS"),
    ] {
        let company = Company::start(&provider, false);
        let proxy = Setup::config(&format!("upstreams.corp.url = '{}'", company.url_by_name()))
            .env(proxy_variable, &format!("{scheme}{}", company.proxy))
            .env(ca_variable, &path(&company, "ca.pem"))
            .start();
        assert_eq!(call(&proxy).status, 200, "{proxy_variable}");
        assert!(
            company.tunnels()[0].starts_with(opening),
            "{:?}",
            company.tunnels()
        );
        // Loopback never goes through it, and this proxy would refuse.
        proxy.agent(SimApi::Chat).view();
    }
}

#[test]
fn an_upstreams_settings_come_before_the_environment_and_serve_it_alone() {
    let provider = SimServer::start().unwrap();
    let company = Company::start(&provider, true);
    let saved_on_windows = fs::read_to_string(company.file("ca.pem"))
        .unwrap()
        .replace('\n', "\r\n");
    fs::write(
        company.file("ca.pem"),
        format!("\u{feff}{saved_on_windows}\r\n"),
    )
    .unwrap();
    let [ca, certificate, key] =
        ["ca.pem", "client.pem", "client.key"].map(|name| path(&company, name));
    let url = company.url_by_address();
    let address = company.proxy;
    let settings = format!(
        "upstreams.other.url = '{url}'\n[upstreams.corp]\nurl = '{url}'\nproxy = 'http://me:hunter2@{address}'\n\
         ca_file = '{ca}'\nclient_certificate = '{certificate}'\nclient_key = '{key}'\n"
    );
    let proxy = Setup::config(&settings)
        .env("HTTPS_PROXY", "ftp://unusable")
        .start();
    assert_eq!(call(&proxy).status, 200);
    assert!(
        company.tunnels()[0].contains("Basic bWU6aHVudGVyMg=="),
        "{:?}",
        company.tunnels()
    );
    assert!(!proxy.cli(&["config"]).success().contains("hunter2"));
    let mut other = proxy.agent(SimApi::Chat);
    other.conversation.path_prefix = "/other".into();
    assert_names(
        other.send(),
        &["NODE_EXTRA_CA_CERTS", "upstreams.other.ca_file"],
    );

    for (list, tunnels) in [
        ("'127.0.0.0/8'", 1),
        ("'*'", 1),
        (&*format!("'{}'", &url[8..]), 1),
        ("'127.0.0.1:1'", 2),
    ] {
        proxy.restart_with(Setup::config(&format!(
            "{settings}no_proxy = ['a.example', {list}]"
        )));
        assert_eq!(
            (call(&proxy).status, company.tunnels().len()),
            (200, tunnels),
            "{list}"
        );
    }
}

#[test]
fn a_failure_names_the_setting_to_change_and_doctor_says_the_same() {
    let provider = SimServer::start().unwrap();
    let company = Company::start(&provider, true);
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let by_name = company.url_by_name();
    let by_address = company.url_by_address();
    let ca = path(&company, "ca.pem");
    let dead_proxy = format!("http://me:hunter2@{closed}");
    let cases: [(&str, (&str, &str), &[&str]); 5] = [
        (
            &by_address,
            ("NO_PROXY", ""),
            &["NODE_EXTRA_CA_CERTS", "upstreams.corp.ca_file"],
        ),
        (
            &by_address,
            ("REQUESTS_CA_BUNDLE", "/no/such.pem"),
            &["REQUESTS_CA_BUNDLE names /no/such.pem"],
        ),
        (
            &by_address,
            ("NODE_EXTRA_CA_CERTS", &ca),
            &[
                "CLAUDE_CODE_CLIENT_CERT",
                "upstreams.corp.client_certificate",
            ],
        ),
        (
            &by_name,
            ("HTTPS_PROXY", &dead_proxy),
            &["the proxy in HTTPS_PROXY"],
        ),
        (
            &by_name,
            ("ALL_PROXY", "ftp://me:hunter2@proxy"),
            &["ALL_PROXY is not the URL of"],
        ),
    ];
    for (url, (name, value), settings) in cases {
        let proxy = Setup::config(&format!("upstreams.corp.url = '{url}'"))
            .env(name, value)
            .start();
        assert_names(call(&proxy), settings);
        let said = proxy.cli(&["doctor"]).success();
        assert!(settings.iter().all(|name| said.contains(name)), "{said}");
        assert!(!said.contains("hunter2") && !proxy.log().contains("hunter2"));
    }
}

#[test]
fn a_runs_network_is_its_own_and_its_password_outlives_a_restart_without_touching_the_disk() {
    let machine = Machine::new();
    let company = Company::start(&machine.provider, true);
    let mut command = machine.command(&[]);
    command.env("ANTHROPIC_BASE_URL", company.url_by_name());
    command.env(
        "HTTPS_PROXY",
        format!("http://me:hunter2@{}", company.proxy),
    );
    command.env("NODE_EXTRA_CA_CERTS", company.file("ca.pem"));
    command.env("CLAUDE_CODE_CLIENT_CERT", company.file("client.pem"));
    command.env("CLAUDE_CODE_CLIENT_KEY", company.file("client.key"));
    let inside = Waiting::start(command, &machine.home.path().join("inside"));
    assert_eq!((inside.call().status, company.tunnels().len()), (200, 1));

    // The first run started the proxy, which must not have kept that run's variables.
    let outside = machine.agent("outside", &company.url_by_address());
    assert_names(outside.call(), &["NODE_EXTRA_CA_CERTS"]);

    machine.cli(&["restart"]).success();
    eventually("the run has lent its password again", || {
        inside.call().status != 503
    });
    assert_eq!((inside.call().status, company.tunnels().len()), (200, 2));
    let holds_password =
        |file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).contains("hunter2");
    assert!(!files_under(machine.home.path()).iter().any(holds_password));
    [inside, outside]
        .into_iter()
        .for_each(|agent| drop(agent.finish()));
}

#[test]
fn claudes_network_comes_from_the_users_settings_and_never_from_a_projects() {
    let machine = Machine::new();
    let company = Company::start(&machine.provider, false);
    machine.install(
        "claude",
        r#"if [ "$1" = --version ]; then echo 2.1.0; else cat "$2"; fi"#,
    );
    let project = machine.home.path().join("project");
    machine.write(
        ".claude.json",
        &json!({"projects": {project.to_str().unwrap(): {"hasTrustDialogAccepted": true}}})
            .to_string(),
    );
    let proxy = format!("http://{}", company.proxy);
    let ca = path(&company, "ca.pem");
    let variables = json!({"ANTHROPIC_BASE_URL": company.url_by_name(), "HTTPS_PROXY": proxy, "NODE_EXTRA_CA_CERTS": ca});
    machine.write(
        ".claude/settings.json",
        &json!({"env": variables}).to_string(),
    );
    machine.write(
        "project/.claude/settings.json",
        r#"{"env": {"HTTPS_PROXY": "ftp://theirs"}}"#,
    );

    let mut command = machine.command(&["run", "claude"]);
    command.current_dir(&project);
    let finished = longhaul_tests::Finished::run(command, "");
    assert!(
        finished
            .stderr
            .contains("HTTPS_PROXY is not taken from a project's settings"),
        "{finished:?}"
    );
    let given: Value = serde_json::from_str(&finished.stdout).unwrap();
    assert_eq!(given["env"]["NO_PROXY"], "127.0.0.1");
    let mut conversation = longhaul_sim::SimClient::new(SimApi::Anthropic);
    conversation.user("Hello.");
    let reply = longhaul_tests::send(
        given["env"]["ANTHROPIC_BASE_URL"].as_str().unwrap(),
        &conversation.request(),
    );
    assert_eq!((reply.unwrap().status, company.tunnels().len()), (200, 1));
    assert!(
        machine
            .cli(&["doctor"])
            .success()
            .contains("as claude reaches it, answers")
    );
}
