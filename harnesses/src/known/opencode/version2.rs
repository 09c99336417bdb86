//! What differs in version 2: its plugins, its shared server, its logins and its compaction.

use std::process::{Command, Stdio};

use longhaul_providers::Api;
use longhaul_providers::catalogue::Model;
use longhaul_strategies::{Habits, KeptTail, threshold_on_any_api};
use rusqlite::{Connection, OpenFlags};

use super::{add_plugin, data_folder};
use crate::Environment;
use crate::launch::{LaunchBuilder, PaymentMethod, read_logins};

/// From the source of version 2.2.
static HABITS: Habits = Habits {
    threshold,
    counts_new_outputs: true,
    compacts_warm: true,
    tail: KeptTail::Tokens(15_000.0),
    ..super::HABITS
};

/// It keeps 15% of the window free, and at least this much of a window that is twice as large.
const LEAST_RESERVE: u64 = 16_000;

/// First arguments that do not go with `--standalone`.
const NOT_STANDALONE: [&str; 13] = [
    "upgrade",
    "update",
    "uninstall",
    "acp",
    "api",
    "debug",
    "mcp",
    "plugin",
    "service",
    "reload",
    "pair",
    "serve",
    "--server",
];
/// Those of its own options that have a value, which might pass for a subcommand.
const OPTIONS_WITH_VALUE: [&str; 5] = [
    "--log-level",
    "--prompt",
    "--session",
    "-s",
    "--completions",
];

/// Version 1 calls itself `opencode/1.19.5`, and version 2 `opencode/latest/2.2.5/cli`.
pub fn habits(user_agent: &str) -> Option<&'static Habits> {
    let version = user_agent
        .strip_prefix("opencode/")?
        .split(' ')
        .next()?
        .split('/')
        .nth(1)?;
    is_version_2(version).then_some(&HABITS)
}

/// Version 1 prints `1.19.5`, and version 2 `opencode v2.2.5`.
pub fn is_installed_as(program: &str) -> bool {
    let Ok(output) = Command::new(program)
        .arg("--version")
        .stdin(Stdio::null())
        .output()
    else {
        return false;
    };
    String::from_utf8_lossy(&output.stdout)
        .split_whitespace()
        .any(is_version_2)
}

/// Whether the installed opencode is version 2 or later.
fn is_version_2(version: &str) -> bool {
    let major = version
        .trim_start_matches('v')
        .split_once('.')
        .and_then(|(major, _)| major.parse::<u32>().ok());
    major >= Some(2)
}

fn threshold(model: &Model, name: &str, api: Api, asks_long_window: bool) -> Option<u64> {
    let own = model.window.map(|window| {
        let least = if window >= 2 * LEAST_RESERVE {
            LEAST_RESERVE
        } else {
            0
        };
        window - least.max(window * 15 / 100)
    });
    own.into_iter()
        .chain(threshold_on_any_api(model, name, api, asks_long_window))
        .min()
}

pub fn prepare(setup: &mut LaunchBuilder) -> anyhow::Result<()> {
    // A plugin must be a folder.
    setup.write_script("opencode2.mjs", include_str!("opencode2.mjs"))?;
    let index = setup.write(
        "plugin/index.mjs",
        "export { default } from \"../opencode2.mjs\";\n",
    )?;
    add_plugin(setup, index.trim_end_matches("/index.mjs"))?;
    setup.launch.login = login(setup.environment);

    // Its background service, if one is running, has not got our plugin.
    let subcommand = subcommand(&setup.launch.user_arguments)
        .unwrap_or_default()
        .to_owned();
    if !setup.option_values(&["--server"]).is_empty() {
        setup.cannot_route(
            "opencode with --server",
            "that server makes them. Start it with `longhaul run opencode serve`",
        );
    } else if subcommand == "service" {
        setup.cannot_route(
            "opencode's background service",
            "it outlives this run; use `longhaul run opencode serve`",
        );
    } else if !NOT_STANDALONE.contains(&subcommand.as_str()) {
        setup.launch.arguments = vec!["--standalone".into()];
        setup.launch.plain_subcommands = &NOT_STANDALONE;
    }
    Ok(())
}

fn subcommand(arguments: &[String]) -> Option<&str> {
    let mut words = arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        if OPTIONS_WITH_VALUE.contains(&word) {
            words.next();
        } else if !word.starts_with('-') {
            return Some(word);
        }
    }
    None
}

/// At its first start it moves the logins of version 1 into its database.
fn login(environment: &Environment) -> PaymentMethod {
    let folder = data_folder(environment);
    let stored = || {
        let database = Connection::open_with_flags(
            folder.join("opencode.db"),
            OpenFlags::SQLITE_OPEN_READ_ONLY,
        )?;
        let mut select = database.prepare(
            "SELECT IFNULL(integration_id, ''), value ->> 'type' IS 'oauth' FROM credential",
        )?;
        select
            .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect::<rusqlite::Result<Vec<_>>>()
    };
    match stored() {
        Ok(logins) => PaymentMethod::among(&logins, environment),
        Err(_) => read_logins(&folder.join("auth.json"), environment),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_user_agent_tells_the_version() {
        assert!(habits("opencode/latest/2.2.5/cli").is_some());
        for other in [
            "opencode/1.19.5",
            "opencode/1.19.5 ai-sdk/4.0.1 runtime/bun/2.1",
            "opencode/latest/1.2.0/cli",
        ] {
            assert!(habits(other).is_none(), "{other}");
        }
    }

    #[test]
    fn an_options_value_is_no_subcommand() {
        let found = |line: &str| {
            subcommand(&Vec::from_iter(line.split(' ').map(String::from))).map(String::from)
        };
        assert_eq!(found("--log-level debug run serve").as_deref(), Some("run"));
        assert_eq!(found("--print-logs serve").as_deref(), Some("serve"));
        assert_eq!(found("-c --prompt update"), None);
    }

    #[test]
    fn a_login_is_found_in_the_database() {
        let home = tempfile::tempdir().unwrap();
        let variables = [("HOME".to_owned(), home.path().display().to_string())].into();
        let environment = Environment {
            variables,
            ..Environment::default()
        };
        assert_eq!(login(&environment), PaymentMethod::Key);
        std::fs::create_dir_all(data_folder(&environment)).unwrap();
        let database = Connection::open(data_folder(&environment).join("opencode.db")).unwrap();
        let rows = r#"CREATE TABLE credential AS SELECT 'openai' AS integration_id, '{"type":"oauth"}' AS value"#;
        database.execute(rows, []).unwrap();
        assert_eq!(login(&environment), PaymentMethod::ChatGpt);
    }
}
