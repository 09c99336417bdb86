//! `longhaul store`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::Subcommand;
use longhaul_store::{Access, Store, StoreError};

#[derive(Subcommand)]
pub enum Command {
    /// Copy one store into another. Running it again copies only what has changed, and what was forgotten in either leaves TO
    Copy {
        /// A data folder, or a postgres:// URL
        from: String,
        /// The same. It is created if it is empty
        to: String,
    },
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let Command::Copy { from, to } = self;
        if from == to {
            bail!("FROM and TO are the same store");
        }
        let scratch;
        let source = match open(&from, Access::Command) {
            Err(StoreError::Older { .. }) if is_folder(&from) => {
                scratch = tempfile::tempdir()
                    .context("cannot make a folder in which to upgrade a copy of FROM")?;
                Store::open_copy(Path::new(&from), scratch.path())
            }
            opened => opened,
        };
        let source = source.context("cannot open FROM")?;
        let target = match open(&to, Access::Command) {
            Err(StoreError::Missing(_)) => open(&to, Access::Serve),
            Err(StoreError::Older { .. }) if is_folder(&to) => open(&to, Access::Serve),
            opened => opened,
        };
        let target = target.context("cannot open TO")?;
        let copied = source
            .copy_to(&target)
            .context("the copy stopped; run it again")?;
        println!(
            "Copied conversations: {}, calls: {}, rows in all: {}.",
            copied.conversations, copied.calls, copied.rows
        );
        Ok(ExitCode::SUCCESS)
    }
}

fn is_folder(place: &str) -> bool {
    !place.contains("://")
}

fn open(place: &str, access: Access) -> Result<Store, StoreError> {
    match place.split_once("://") {
        Some(("postgres" | "postgresql", _)) => Store::open(Path::new(""), Some(place), access),
        Some(_) => Err(StoreError::Invalid(
            "a store is a data folder or a postgres:// URL".into(),
        )),
        None => Store::open(Path::new(place), None, access),
    }
}
