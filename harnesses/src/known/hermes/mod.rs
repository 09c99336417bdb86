//! Hermes Agent. Behind another base URL it strips thinking, leaves the Responses API and writes that URL into its
//! logins. So a module that Python loads at its start redirects the calls, and without that nothing is routed.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Context;
use longhaul_strategies::{Habits, threshold_at_most};

use crate::Harness;
use crate::environment::{assigns, read_text};
use crate::launch::{LaunchBuilder, login_by_words, network};

pub static HARNESS: Harness = Harness {
    habits: Habits {
        name: "hermes",
        system_words: Some("You are Hermes Agent"),
        threshold: |model, _, api, _| threshold_at_most(model, api, own_threshold),
        question_tool: Some("clarify"),
        ..Habits::UNKNOWN
    },
    title: "Hermes Agent",
    program: "hermes",
    prepare,
    unexported: &[SEARCH_PATH],
    list_sessions: Some("hermes sessions list"),
    start: "hermes chat -q",
    ..Harness::DEFAULT
};

const SEARCH_PATH: &str = "PYTHONPATH";
/// A line of the launcher that Hermes's installer writes.
const CLEARING: &str = "unset PYTHONPATH\n";
/// With this set, our module prints its name and ends the process.
const PROBE: &str = "LONGHAUL_PROBE";
/// No launcher script is larger than this.
const LAUNCHER_BYTES: u64 = 16 << 10;

fn own_threshold(window: u64) -> u64 {
    if window < 512_000 {
        (window * 3 / 4).max(64_000)
    } else {
        window / 2
    }
}

fn prepare(setup: &mut LaunchBuilder) -> anyhow::Result<()> {
    let home = home(setup);
    if let Some(why) = own_network(setup, &home)? {
        setup.cannot_route("Hermes", &why);
        return Ok(());
    }
    setup.write("python/redirect.json", &setup.proxy.script_settings()?)?;
    let module = setup.write("python/sitecustomize.py", include_str!("sitecustomize.py"))?;
    let mut search_path = module.trim_end_matches("/sitecustomize.py").to_owned();
    let mut program = setup.launch.program.clone();
    if let Some(launcher) = clearing_launcher(setup) {
        program = setup.write("hermes", &launcher.replace(CLEARING, ""))?;
        fs::set_permissions(&program, fs::Permissions::from_mode(0o700))
            .with_context(|| format!("cannot make {program} a program"))?;
    } else if let Some(given) = setup.environment.get(SEARCH_PATH) {
        search_path = format!("{search_path}:{given}");
    }
    if ignores_our_module(&program, &search_path) {
        setup.cannot_route(
            "Hermes",
            &format!("its launcher does not pass {SEARCH_PATH} on; name the `hermes` in its venv"),
        );
        return Ok(());
    }
    setup.launch.program = program;
    setup.launch.variables.insert(SEARCH_PATH, search_path);
    setup.launch.login =
        login_by_words(&home.join("auth.json"), &["\"oauth\"", "\"openai-codex\""]);
    Ok(())
}

/// The folder of the profile that it will use.
fn home(setup: &LaunchBuilder) -> PathBuf {
    let root = setup.environment.user_folder("HERMES_HOME", ".hermes");
    let active = || read_text(&root.join("active_profile")).ok().flatten();
    let profile = setup
        .option_values(&["-p", "--profile"])
        .pop()
        .or_else(active);
    profile
        .map(|name| root.join("profiles").join(name.trim()))
        .filter(|folder| folder.is_dir())
        .unwrap_or(root)
}

/// Why its files make calls leave the machine in a way of which the proxy would know nothing.
fn own_network(setup: &LaunchBuilder, home: &Path) -> anyhow::Result<Option<String>> {
    let dotenv = home.join(".env");
    let variables = read_text(&dotenv)?.unwrap_or_default();
    let mut unexported = network::variables()
        .chain([network::SYSTEM_AUTHORITIES])
        .filter(|name| setup.environment.get(name).is_none());
    if let Some(name) = unexported.find(|name| assigns(&variables, name)) {
        return Ok(Some(format!(
            "{} sets {name}; export it too",
            dotenv.display()
        )));
    }
    let config = home.join("config.yaml");
    let settings = read_text(&config)?.unwrap_or_default();
    let sets_trust = |line: &str| {
        let (key, value) = line.split_once(':').unwrap_or_default();
        let value = value.trim().trim_matches(['"', '\'']);
        ["ssl_ca_cert", "ssl_verify"].contains(&key.trim_matches([' ', '-']))
            && !["", "true"].contains(&value)
    };
    let why = format!(
        "{} says which certificates to trust; export HERMES_CA_BUNDLE instead",
        config.display()
    );
    Ok(settings.lines().any(sets_trust).then_some(why))
}

/// The text of a launcher that clears Python's search path, if a copy of it would work in another folder.
fn clearing_launcher(setup: &LaunchBuilder) -> Option<String> {
    let path = setup.environment.locate(&setup.launch.program)?;
    if fs::metadata(&path).ok()?.len() > LAUNCHER_BYTES {
        return None;
    }
    let text = fs::read_to_string(path).ok()?;
    let uses_own_path = ["$0", "${0", "BASH_SOURCE"]
        .iter()
        .any(|name| text.contains(name));
    (text.contains(CLEARING) && !uses_own_path).then_some(text)
}

/// A program that cannot be started is no answer: `longhaul env` may run before Hermes is on the path.
fn ignores_our_module(program: &str, search_path: &str) -> bool {
    let mut probe = Command::new(program);
    probe
        .arg("--version")
        .env(SEARCH_PATH, search_path)
        .env(PROBE, "1")
        .stdin(Stdio::null());
    probe
        .output()
        .is_ok_and(|output| !String::from_utf8_lossy(&output.stdout).contains(PROBE))
}
