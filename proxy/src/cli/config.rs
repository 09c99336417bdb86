//! `longhaul config`: the settings in force, as TOML that says where each came from.

use std::fmt::Display;
use std::process::ExitCode;

use longhaul_config::{Config, KEYS, Setting, Source};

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
    let (entries, answers) = (config.settings(), consent::answers(&config)?);
    let answered = format!(
        "your answer to `longhaul run`, for the agents that it starts; in {}",
        consent::file(&config).display()
    );
    for key in KEYS.iter().filter(|key| key.variable().is_some()) {
        print(
            match (
                entries.iter().find(|entry| entry.name() == key.name),
                key.name,
            ) {
                (
                    Some(Setting {
                        source: Source::Default,
                        ..
                    }),
                    name,
                ) if let Some((_, answer)) =
                    answers.iter().find(|(setting, _)| *setting == name) =>
                {
                    line(name, &answer.to_string(), &answered)
                }
                (Some(entry), _) => line(key.name, &entry.shown(), &entry.source),
                (None, "data_dir") => line(key.name, &format!("{:?}", config.data_dir), "default"),
                (None, "spill_dir") => {
                    line(key.name, &format!("{:?}", config.spill_folder()), "default")
                }
                (None, name) => format!("# {name} is not set"),
            },
        )?;
    }
    for entry in entries
        .iter()
        .filter(|entry| KEYS.iter().all(|key| key.name != entry.name()))
    {
        print(line(&entry.name(), &entry.shown(), &entry.source))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn line(name: &str, value: &str, source: impl Display) -> String {
    format!("{:VALUE_COLUMN$} # {source}", format!("{name} = {value}"))
}
