//! `longhaul config`: the settings in force, as TOML that says where each came from.

use std::fmt::Display;
use std::process::ExitCode;

use longhaul_config::{Config, KEYS, Source};

use super::output::print;
use crate::launch::consent;

const VALUE_COLUMN: usize = 44;

pub fn run(config: Config) -> anyhow::Result<ExitCode> {
    print(match &config.file {
        Some(file) => format!("# Settings file: {}", file.display()),
        None => format!(
            "# No settings file. To make one, create {}",
            Config::default_file().display()
        ),
    })?;
    let entries = config.settings();
    let answers = consent::answers(&config)?;
    let answered = format!(
        "your answer to `longhaul run`, for the agents that it starts; in {}",
        consent::file(&config).display()
    );
    for key in KEYS.iter().filter(|key| key.variable().is_some()) {
        let name = key.name;
        let entry = entries.iter().find(|entry| entry.name() == name);
        let answer = answers.iter().find(|(setting, _)| *setting == name);
        let text = match (entry, answer) {
            (Some(entry), Some((_, answer))) if matches!(entry.source, Source::Default) => {
                line(name, &answer.to_string(), &answered)
            }
            (Some(entry), _) => line(name, &entry.shown(), &entry.source),
            (None, _) => unset_line(&config, name),
        };
        print(text)?;
    }
    for entry in entries
        .iter()
        .filter(|entry| KEYS.iter().all(|key| key.name != entry.name()))
    {
        print(line(&entry.name(), &entry.shown(), &entry.source))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The two folders have defaults that are worked out, and so have no entry.
fn unset_line(config: &Config, name: &str) -> String {
    match name {
        "data_dir" => line(name, &format!("{:?}", config.data_dir), "default"),
        "spill_dir" => line(name, &format!("{:?}", config.spill_folder()), "default"),
        _ => format!("# {name} is not set"),
    }
}

fn line(name: &str, value: &str, source: impl Display) -> String {
    format!("{:VALUE_COLUMN$} # {source}", format!("{name} = {value}"))
}
