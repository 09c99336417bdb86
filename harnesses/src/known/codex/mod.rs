//! Codex. Only the provider's URL is overridden: under a new provider id it would hide past conversations.

mod logs;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::anyhow;
use longhaul_providers::Api;
use longhaul_providers::catalogue::Model;
use longhaul_strategies::{Habits, KeptTail, usual_threshold};
use toml::{Table, Value};

use crate::Harness;
use crate::environment::read_text;
use crate::launch::{LaunchBuilder, PaymentMethod};

pub static HARNESS: Harness = Harness {
    habits: Habits {
        name: "codex",
        threshold,
        compacts_warm: true,
        tail: KeptTail::Tokens(0.0),
        question_tool: Some("request_user_input"),
        ..Habits::UNKNOWN
    },
    title: "Codex",
    program: "codex",
    user_agent: Some("codex"),
    agent_header: Some("thread-id"),
    prepare,
    shell_variable: Some("CODEX_THREAD_ID"),
    resume: Some("codex resume"),
    list_sessions: Some("codex resume"),
    start: "codex",
    logs: Some(&logs::LOGS),
    ..Harness::DEFAULT
};

/// Codex takes their window to be 500,000 tokens, and so goes past their price tier.
const LONG_MODELS: [&str; 3] = ["gpt-6.1-sol", "gpt-6.2-sol", "gpt-6.1-terra"];
const OVERRIDE: [&str; 2] = ["-c", "--config"];

/// Measured on version 0.177.
fn threshold(model: &Model, name: &str, api: Api, _asks_long_window: bool) -> Option<u64> {
    if LONG_MODELS.iter().any(|known| name.contains(known)) {
        return Some(
            model
                .window
                .map_or(450_000, |window| (window * 9 / 10).min(450_000)),
        );
    }
    usual_threshold(model, api)
}

fn prepare(setup: &mut LaunchBuilder) -> anyhow::Result<()> {
    let layers = layers(setup)?;
    let setting = |path: &[&str]| {
        layers
            .iter()
            .rev()
            .find_map(|layer| path.iter().try_fold(layer, |value, key| value.get(key)))
    };
    let provider = setting(&["model_provider"])
        .and_then(Value::as_str)
        .unwrap_or("openai");
    let key = if provider == "openai" {
        vec!["openai_base_url"]
    } else {
        vec!["model_providers", provider, "base_url"]
    };
    if setup.has_argument("--oss")
        || provider != "openai" && setting(&key[..2]).is_none()
        || provider.contains("bedrock")
    {
        let name = if provider == "openai" {
            "--oss"
        } else {
            provider
        };
        setup.cannot_route(
            &format!("Codex's built-in provider {name}"),
            "define it under [model_providers] with another name",
        );
        return Ok(());
    }
    let Some(url) = setting(&key)
        .and_then(Value::as_str)
        .or_else(|| url_of_login(setup))
    else {
        setup.cannot_route(
            "Codex",
            "its login decides where calls go, so run `codex login` first",
        );
        return Ok(());
    };
    if url.contains("/backend-api/codex") {
        setup.launch.login = PaymentMethod::ChatGpt;
    }
    let key = key.join(".");
    if let Some(routed) = setup.route(&key, url) {
        setup.remove_option(&OVERRIDE, |given| {
            given.split('=').next().map(str::trim) == Some(&key)
        });
        setup.launch.arguments = vec!["-c".into(), format!("{key}={}", Value::from(routed))];
    }
    Ok(())
}

/// Codex's settings, weakest first. A project's file cannot choose a provider.
fn layers(setup: &LaunchBuilder) -> anyhow::Result<Vec<Value>> {
    let home = setup.environment.user_folder("CODEX_HOME", ".codex");
    let mut files = vec![PathBuf::from("/etc/codex/config.toml")];
    if !setup.has_argument("--ignore-user-config") {
        files.push(home.join("config.toml"));
    }
    files.extend(
        setup
            .option_values(&["-p", "--profile"])
            .pop()
            .map(|name| home.join(format!("{name}.config.toml"))),
    );

    let mut layers = Vec::new();
    for path in files {
        let text = read_text(&path)?.unwrap_or_default();
        let table = text.parse::<Table>().map_err(|error| {
            anyhow!("{} is not valid TOML: {}", path.display(), error.message())
        })?;
        layers.push(table.into());
    }
    layers.extend(
        setup
            .option_values(&OVERRIDE)
            .iter()
            .filter_map(|given| parse_override(given)),
    );
    Ok(layers)
}

/// As in Codex, a value that is not TOML is a string.
fn parse_override(given: &str) -> Option<Value> {
    let (key, text) = given.split_once('=')?;
    let value = text
        .trim()
        .parse()
        .unwrap_or_else(|_| Value::from(text.trim()));
    Some(key.trim().rsplit('.').fold(value, |value, key| {
        Table::from_iter([(key.to_owned(), value)]).into()
    }))
}

/// Asks Codex, since the login may be in the system's keyring.
fn url_of_login(setup: &LaunchBuilder) -> Option<&'static str> {
    const API: &str = "https://api.openai.com/v1";
    let environment = setup.environment;
    if environment.get("CODEX_API_KEY").is_some()
        && (setup.has_argument("exec") || setup.has_argument("e"))
    {
        return Some(API);
    }
    let status = Command::new(&setup.launch.program)
        .args(["login", "status"])
        .stdin(Stdio::null())
        .output();
    let Some(login) = status.ok().filter(|status| status.status.success()) else {
        return environment
            .get("OPENAI_API_KEY")
            .or(environment.get("CODEX_API_KEY"))
            .map(|_| API);
    };
    if String::from_utf8_lossy(&[login.stdout, login.stderr].concat()).contains("API key") {
        return Some(API);
    }
    Some("https://chatgpt.com/backend-api/codex")
}
