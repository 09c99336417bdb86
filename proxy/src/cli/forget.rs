//! `longhaul forget`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use longhaul_config::Config;
use longhaul_store::{Leftover, Secret, Tenant};

use super::output::{counted, print, short};
use crate::app::machine_name;
use crate::reports::find;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Args {
    /// The start of a conversation's id, or `last`
    id: Option<String>,
    /// Read a secret from standard input, and remove it from every conversation
    #[arg(long)]
    text: bool,
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<ExitCode> {
    let tenant = super::reports::open(config)?;
    let tidy = || tenant.tidy_files(&machine_name(config), &config.spill_folder()).map(|files| counted(files, "file"));
    let Some(id) = args.id else {
        let secret = read_secret()?;
        let purged = tenant.purge(&secret).context("the purge did not finish; run it again")?;
        print(format!("Replaced it with [forgotten] in {} and {}.", counted(purged.places, "stored text"), tidy()?))?;
        remove_hand_overs(config, |path| Ok(secret.is_in(&std::fs::read(path)?)))?;
        purged.leftovers.iter().map(warning).try_for_each(print)?;
        print(
            "The provider and the harness's own log still have it, and a resumed conversation sends it again. Rotate it.",
        )?;
        return Ok(ExitCode::SUCCESS);
    };
    let id = forget_conversation(&tenant, &id)?;
    remove_hand_overs(config, |path| Ok(path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&id))))?;
    print(format!("Forgot conversation {id} and removed {}. Its tokens and dollars stay in the ledger.", tidy()?))?;
    Ok(ExitCode::SUCCESS)
}

/// Never an argument, which the shell's history and `ps` would show.
fn read_secret() -> anyhow::Result<Secret> {
    if io::stdin().is_terminal() {
        eprintln!("Paste the text to forget, then press Enter and Ctrl-D.");
    }
    Ok(Secret::new(&io::read_to_string(io::stdin()).context("cannot read the text from standard input")?)?)
}

/// Its title calls and the like repeat what it said, so they go with it.
fn forget_conversation(tenant: &Tenant, name: &str) -> anyhow::Result<String> {
    let id = find(tenant, name)?.id;
    tenant.side_conversations(id)?.into_iter().try_for_each(|side| tenant.forget(side).map(drop))?;
    ensure!(tenant.forget(id)?, "conversation {} is forgotten already, or its agent is still running", short(id));
    Ok(short(id))
}

/// The files of `longhaul release`, which the store does not know.
fn remove_hand_overs(config: &Config, is_meant: impl Fn(&std::path::Path) -> io::Result<bool>) -> anyhow::Result<()> {
    let entries = std::fs::read_dir(config.data_dir.join(super::steer::HAND_OVER_FOLDER)).into_iter().flatten();
    for path in entries.flatten().map(|entry| entry.path()) {
        if is_meant(&path)? {
            std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
            print(format!("Removed {}.", path.display()))?;
        }
    }
    Ok(())
}

fn warning(leftover: &Leftover) -> String {
    match leftover {
        Leftover::SetAside(path) => {
            format!("It may still be in {}, a corrupt store that was set aside.", path.display())
        }
        Leftover::DatabaseServer => "Other machines mend their files within a minute of running. PostgreSQL's free \
                                     space, write-ahead log and backups may still hold it."
            .to_owned(),
    }
}
