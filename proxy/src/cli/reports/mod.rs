//! The commands that show what happened. They read the store, so the proxy need not run.

mod breaks;
mod context;
mod cost;
mod cost_csv;
mod harm;
mod holdout;
mod ls;
pub mod memory;
mod statusline;
mod tail;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Subcommand;
use longhaul_config::Config;
use longhaul_store::{Access, Store, Tenant};

use super::Settings;
use crate::host::clock::command_time;
use longhaul_engine::Models;
use longhaul_reports::ReportInputs;

#[derive(Subcommand)]
pub enum Report {
    /// List conversations
    Ls(ls::Args),
    /// Show what fills a conversation's window, and what longhaul changed
    Context(context::Args),
    /// Print what the agent has of the past, as the model sees it
    Memory(memory::Args),
    /// Show why the cache missed, what that cost and what to change
    Breaks(breaks::Args),
    /// Show spend and net saving
    Cost(cost::Args),
    /// Print calls as they happen
    Tail(tail::Args),
    /// Print one line for a harness's status bar
    Statusline(statusline::Args),
}

impl Report {
    pub fn run(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        match self {
            Report::Ls(args) => read(settings, |tenant, inputs| ls::run(args, tenant, inputs)),
            Report::Context(args) => read(settings, |tenant, inputs| {
                context::run(args, tenant, inputs)
            }),
            Report::Memory(args) => read(settings, |tenant, _| memory::run(args, tenant)),
            Report::Breaks(args) => {
                read(settings, |tenant, inputs| breaks::run(args, tenant, inputs))
            }
            Report::Cost(args) => read(settings, |tenant, inputs| cost::run(args, tenant, inputs)),
            Report::Tail(args) => read(settings, |tenant, _| tail::run(args, tenant)),
            Report::Statusline(args) => statusline::run(args, settings),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn read<T>(
    settings: &Settings,
    report: impl FnOnce(&Tenant, ReportInputs) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let config = Arc::new(settings.load()?);
    let models = Models::new(config.clone())?;
    let tenant = open(&config)?;
    let inputs = ReportInputs {
        config: &config,
        models: &models,
        now: command_time(),
    };
    report(&tenant, inputs)
}

/// The tenant that commands are about.
pub fn open(config: &Config) -> anyhow::Result<Tenant> {
    let store = Store::open(&config.data_dir, config.store.as_deref(), Access::Command)?;
    let name = &config.tenant;
    let known = store.tenant_names()?;
    // A mistyped name must not make a tenant, and report that it has nothing.
    let is_known = known.is_empty() || known.contains(name);
    anyhow::ensure!(
        is_known,
        "there is no tenant {name}; give --tenant one of: {}",
        known.join(", ")
    );
    Ok(store.tenant(name)?)
}
