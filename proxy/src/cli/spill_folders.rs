//! Which spill files an agent may read without a question: those of the project that it works in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use longhaul_config::Config;
use longhaul_engine::Project;
use longhaul_harnesses::known::claude;
use longhaul_store::Tenant;
use serde::Deserialize;

use super::output::{print_bytes, print_json};
use super::reports::open;
use crate::host::private_file::write_private;

/// Each needs a permission rule of its own. For older ones, the proxy answers the read that the harness refuses.
const MOST_OLD_CONVERSATIONS: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    /// Write a copy of these settings of Claude Code that allows the folders, and print its path
    #[arg(long, value_name = "FILE")]
    claude_settings: Option<PathBuf>,
}

/// For a set-up that serves every project, and so must ask each time that its harness starts.
pub fn run(args: Args, config: &Config) -> anyhow::Result<ExitCode> {
    let folder = std::env::current_dir().context("cannot read the working directory")?;
    let readable = of_project(config, &config.spill_folder(), &folder);
    match args.claude_settings {
        Some(settings) => {
            let (copy, json) = claude::settings_with(&settings, &readable)?;
            write_private(&copy, &json)
                .with_context(|| format!("cannot write {}", copy.display()))?;
            print_bytes(copy.as_os_str().as_encoded_bytes())?;
        }
        None => print_json(&readable)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The folders under `root` with the files of the conversations in `folder`.
pub fn of_project(config: &Config, root: &Path, folder: &Path) -> Vec<PathBuf> {
    let folder = folder.to_string_lossy();
    let own = Project::of(Some(&folder)).spill_folder("");
    // There may be no store yet.
    let mut names = open(config)
        .and_then(|tenant| folders_in_views(&tenant, &folder))
        .unwrap_or_default();
    // Views that began before projects had folders keep theirs, directly under the root.
    names.retain(|name| !name.is_empty() && !name.contains('/'));
    [own.trim_end_matches('/')]
        .into_iter()
        .chain(names.iter().map(String::as_str))
        .map(|name| root.join(name))
        .collect()
}

fn folders_in_views(tenant: &Tenant, folder: &str) -> anyhow::Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct StoredView {
        folder: String,
    }
    let mut names = BTreeSet::new();
    for id in tenant.conversations_in(Some(folder), MOST_OLD_CONVERSATIONS)? {
        if let Some(view) = tenant.newest_step(id)?.and_then(|head| head.view)
            && let Some(revision) = tenant.revision(view)?
        {
            names.insert(serde_json::from_str::<StoredView>(&revision.edits)?.folder);
        }
    }
    Ok(names)
}
