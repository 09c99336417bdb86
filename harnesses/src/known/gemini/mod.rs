//! Gemini CLI. Its base-URL variable also changes the way that it logs in, so a preloaded script redirects it.
//!
//! It is not given the spill folder, which it would list in the prompt, search and be able to write to.
//! The proxy answers its refused reads instead.

mod logs;

use anyhow::anyhow;
use longhaul_strategies::{Habits, Tail};
use url::Url;

use crate::launch::{Login, Setup};
use crate::{Environment, Harness};

pub static HARNESS: Harness = Harness {
    habits: Habits { name: "gemini-cli", tail: Tail::Share(0.3), question_tool: Some("ask_user"), ..Habits::UNKNOWN },
    title: "Gemini CLI",
    program: "gemini",
    user_agent: Some("GeminiCLI"),
    prepare,
    unexported: &["NODE_OPTIONS"],
    proxies_like_node: true,
    shell_variable: Some("GEMINI_CLI"),
    list_sessions: Some("gemini --list-sessions"),
    start: "gemini -i",
    logs: Some(&logs::LOGS),
    ..Harness::DEFAULT
};

fn prepare(setup: &mut Setup) -> anyhow::Result<()> {
    let script = setup.write_script("gemini.mjs", include_str!("gemini.mjs"))?;
    let option = format!("--import={}", preload(&script)?);
    let options = setup.environment.get("NODE_OPTIONS").map_or(option.clone(), |given| format!("{given} {option}"));
    setup.launch.variables.insert("NODE_OPTIONS", options);
    // A Google login's calls do not use `fetch`.
    setup.route_variable("CODE_ASSIST_ENDPOINT", Some("https://cloudcode-pa.googleapis.com"));
    if setup.has_argument("-s") || setup.has_argument("--sandbox") || setup.environment.get("GEMINI_SANDBOX").is_some()
    {
        setup.cannot_route(
            "Gemini CLI inside a container sandbox",
            "the container cannot reach this machine's loopback",
        );
    }
    if has_google_login(setup.environment) {
        setup.launch.login = Login::Subscription;
    }
    Ok(())
}

fn has_google_login(environment: &Environment) -> bool {
    environment.user_folder("GEMINI_CLI_HOME", "").join(".gemini/oauth_creds.json").exists()
}

/// A module that imports `script` if it is there: Gemini CLI passes the option on to its sandbox, where it is not.
fn preload(script: &str) -> anyhow::Result<String> {
    let url = Url::from_file_path(script).map_err(|()| anyhow!("{script} is not an absolute path"))?;
    let module = format!("await import({:?}).catch(() => {{}})", url.as_str());
    let escape = |byte: u8| match byte {
        b'/' | b'.' | b'-' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    Ok(format!("data:text/javascript,{}", module.bytes().map(escape).collect::<String>()))
}
