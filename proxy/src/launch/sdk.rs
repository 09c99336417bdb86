//! Any other program, through the variables that the official SDKs read.

use super::setup::{Setup, read_text};

const OPENAI_VARIABLES: [&str; 2] = ["OPENAI_BASE_URL", "OPENAI_API_BASE"];

pub fn prepare(setup: &mut Setup) -> anyhow::Result<()> {
    let environment = setup.environment;
    let openai = OPENAI_VARIABLES.iter().find_map(|name| environment.get(name)).unwrap_or("https://api.openai.com/v1");
    let groups: [(&[&str], _); 5] = [
        (&["ANTHROPIC_BASE_URL"], Some("https://api.anthropic.com")),
        (&OPENAI_VARIABLES, Some(openai)),
        (&["GOOGLE_GEMINI_BASE_URL"], Some("https://generativelanguage.googleapis.com")),
        (&["GOOGLE_VERTEX_BASE_URL"], None),
        (&["AZURE_OPENAI_ENDPOINT"], None),
    ];
    let dotenv = read_text(&environment.folder.join(".env")).ok().flatten().unwrap_or_default();
    for (variables, default) in groups {
        // Our variable would hide the file's, and send a gateway's key to the provider.
        match variables.iter().find(|name| environment.get(name).is_none() && sets(&dotenv, name)) {
            Some(name) => setup.cannot_route(name, "the file .env sets it; export it instead"),
            None => variables.iter().for_each(|name| setup.route_variable(name, default)),
        }
    }
    Ok(())
}

fn sets(dotenv: &str, variable: &str) -> bool {
    let assigned = dotenv.lines().filter_map(|line| line.split_once('='));
    assigned.map(|(name, _)| name.trim().trim_start_matches("export ")).any(|name| name == variable)
}
