//! Any other program, through the variables that the official SDKs read.

use super::claude::{self, policy};
use crate::Harness;
use crate::environment::{assigns, read_text};
use crate::launch::{LaunchBuilder, PolicyCheck, RoutingObstacle};

pub static HARNESS: Harness = Harness {
    title: "Any program that honours the SDKs' base-URL variables",
    program: "sdk",
    prepare,
    obstacle: Some(obstacle),
    ..Harness::DEFAULT
};

const OPENAI_VARIABLES: [&str; 2] = ["OPENAI_BASE_URL", "OPENAI_API_BASE"];

fn prepare(setup: &mut LaunchBuilder) -> anyhow::Result<()> {
    let environment = setup.environment;
    let openai = OPENAI_VARIABLES
        .iter()
        .find_map(|name| environment.get(name))
        .unwrap_or("https://api.openai.com/v1");
    let groups: [(&[&str], _); 5] = [
        (&["ANTHROPIC_BASE_URL"], Some("https://api.anthropic.com")),
        (&OPENAI_VARIABLES, Some(openai)),
        (
            &["GOOGLE_GEMINI_BASE_URL"],
            Some("https://generativelanguage.googleapis.com"),
        ),
        (&["GOOGLE_VERTEX_BASE_URL"], None),
        (&["AZURE_OPENAI_ENDPOINT"], None),
    ];
    let dotenv = read_text(&environment.folder.join(".env"))
        .ok()
        .flatten()
        .unwrap_or_default();
    for (variables, default) in groups {
        // Our variable would hide the file's, and send a gateway's key to the provider.
        match variables
            .iter()
            .find(|name| environment.get(name).is_none() && assigns(&dotenv, name))
        {
            Some(name) => setup.cannot_route(name, "the file .env sets it; export it instead"),
            None => {
                for name in variables {
                    setup.route_variable(name, default);
                }
            }
        }
    }
    if !setup.proxy.is_standing() && policy::cached(environment).is_some() {
        let program = &setup.launch.program;
        let warning = format!(
            "if {program} starts Claude Code, your organisation's server-managed settings will not apply"
        );
        setup.launch.warnings.push(warning);
    }
    Ok(())
}

/// Claude Code obeys these variables too.
fn obstacle(inquiry: &PolicyCheck) -> anyhow::Result<Option<RoutingObstacle>> {
    let names_claude = |arguments: &[String]| {
        policy::is_named_in(
            arguments
                .iter()
                .map(String::as_str)
                .chain([inquiry.program]),
        )
    };
    if inquiry.arguments.is_none_or(names_claude) {
        policy::obstacle(inquiry, claude::HARNESS.program)
    } else {
        Ok(None)
    }
}
