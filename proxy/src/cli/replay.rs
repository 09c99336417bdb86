//! `longhaul replay`: what would this have saved me?

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use longhaul_config::{Policy, Preset};
use longhaul_providers::Api;

use super::Settings;
use crate::clock::Clock;
use crate::models::Models;
use crate::replay::{Outcome, Recording, Setup, import};

#[derive(Args)]
pub struct Replay {
    /// Logs to play
    paths: Vec<PathBuf>,
    /// Play them on this model instead of the one in each log
    #[arg(long)]
    model: Option<String>,
    /// Take the harness to ask for the one-hour cache
    #[arg(long)]
    long_cache: bool,
}

impl Replay {
    pub fn run(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let config = std::sync::Arc::new(settings.load()?);
        let models = Models::new(config.clone());
        let presets = [None, Some(Preset::Careful), Some(Preset::Balanced), Some(Preset::Thrifty)];
        let mut totals = [Outcome::default(); 4];
        for path in &self.paths {
            let recording = Recording::new(import::read(path)?);
            let name = self.model.clone().unwrap_or_else(|| recording.transcript.model.clone());
            let makers = [("claude", Api::Anthropic), ("gemini", Api::Gemini)];
            let api = makers.into_iter().find(|(maker, _)| name.contains(maker)).map_or(Api::Chat, |(_, api)| api);
            let setup =
                Setup { model: models.find(&name, api, Clock::System.now()), name, api, long_cache: self.long_cache };
            for (preset, total) in presets.iter().zip(&mut totals) {
                let policy = preset.map(|preset| Policy { preset, ..config.policy("", &setup.name) });
                *total += recording.play(&setup, policy.as_ref())?;
            }
        }
        for (preset, total) in presets.iter().zip(totals) {
            let name = preset.map_or("direct".to_owned(), |preset| preset.to_string());
            println!("{name}: ${:.2} (simulated), recall {:.3}", total.usd, total.recall().unwrap_or(1.0));
        }
        Ok(ExitCode::SUCCESS)
    }
}
