//! Cline's command line. A preloaded script redirects its calls, so that its file of providers and logins stays in use.

use anyhow::ensure;
use longhaul_strategies::{Habits, threshold_at_most};

use crate::Harness;
use crate::launch::{LaunchBuilder, login_by_words};

pub static HARNESS: Harness = Harness {
    habits: Habits {
        name: "cline",
        system_words: Some("You are Cline, a"),
        threshold: |model, _, api, _| threshold_at_most(model, api, |window| window * 9 / 10),
        question_tool: Some("ask_question"),
        ..Habits::UNKNOWN
    },
    title: "Cline",
    program: "cline",
    prepare,
    unexported: &[OPTIONS, BACKEND],
    list_sessions: Some("cline history"),
    start: "cline -i",
    ..Harness::DEFAULT
};

const OPTIONS: &str = "BUN_OPTIONS";
const BACKEND: &str = "CLINE_SESSION_BACKEND_MODE";

fn prepare(setup: &mut LaunchBuilder) -> anyhow::Result<()> {
    let environment = setup.environment;
    let is_elsewhere = matches!(environment.get(BACKEND), Some("hub" | "remote"));
    if is_elsewhere || setup.has_argument("-z") || setup.has_argument("--zen") {
        setup.cannot_route(
            "a Cline session in its hub",
            &format!("start it without --zen and {BACKEND}"),
        );
        return Ok(());
    }
    let script = setup.write_script("cline.mjs", include_str!("cline.mjs"))?;
    ensure!(
        !script.contains(['"', '\\']),
        "Cline cannot load {script}: choose a data folder without \" and \\"
    );
    setup.add_option(OPTIONS, &format!("\"--preload={script}\""));
    // It would otherwise hand the session to a hub that is running.
    setup.launch.variables.insert(BACKEND, "local".into());
    let providers = environment
        .user_folder("CLINE_DIR", ".cline")
        .join("data/settings/providers.json");
    setup.launch.login = login_by_words(&providers, &["\"openai-codex\""]);
    Ok(())
}
