//! `longhaul config`: the settings in force, as TOML that says where each came from.

use std::process::ExitCode;

use longhaul_config::{Config, KEYS};

const VALUE_COLUMN: usize = 44;

pub fn run(config: &Config) -> ExitCode {
    match &config.file {
        Some(file) => println!("# Settings file: {}", file.display()),
        None => println!("# No settings file. To make one, create {}", Config::default_file().display()),
    }
    let entries = config.entries();
    for key in KEYS.iter().filter(|key| key.variable().is_some()) {
        match (entries.iter().find(|entry| entry.name() == key.name), key.name) {
            (Some(entry), _) => print_line(key.name, &entry.shown(), &entry.source),
            (None, "data_dir") => print_line(key.name, &format!("{:?}", config.data_dir), "default"),
            (None, "spill_dir") => print_line(key.name, &format!("{:?}", config.spill_folder()), "default"),
            (None, name) => println!("# {name} is not set"),
        }
    }
    for entry in entries.iter().filter(|entry| KEYS.iter().all(|key| key.name != entry.name())) {
        print_line(&entry.name(), &entry.shown(), &entry.source);
    }
    ExitCode::SUCCESS
}

fn print_line(name: &str, value: &str, source: impl std::fmt::Display) {
    println!("{:VALUE_COLUMN$} # {source}", format!("{name} = {value}"));
}
