//! `longhaul forget`.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use longhaul_config::Config;
use longhaul_store::{Leftover, Secret, Tenant};

use super::output::{counted, print, short};
use crate::host::machine_name;
use crate::launch::log::log_file;
use longhaul_reports::find;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Args {
    /// The start of a conversation's id, or `last`
    id: Option<String>,
    /// Read a secret of up to 64 KiB from standard input, and remove it from every conversation
    #[arg(long)]
    text: bool,
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<ExitCode> {
    let tenant = super::reports::open(config)?;
    let backups = tenant.upgrade_backups()?;
    match args.id {
        Some(name) => forget_conversation(config, &tenant, &name),
        None => forget_secret(config, &tenant, &read_secret()?),
    }?;
    for backup in backups.iter().filter(|backup| !backup.exists()) {
        print(format!(
            "Removed {}, the backup from before an upgrade.",
            backup.display()
        ))?;
    }
    for leftover in tenant.leftovers()? {
        print(warning(&leftover))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Side conversations, such as title calls, repeat its text, so they are forgotten too.
fn forget_conversation(config: &Config, tenant: &Tenant, name: &str) -> anyhow::Result<()> {
    let id = find(tenant, name)?.id;
    for side in tenant.side_conversations(id)? {
        tenant.forget(side)?;
    }
    ensure!(
        tenant.forget(id)?,
        "conversation {} is forgotten already, or its agent is still running",
        short(id)
    );
    remove_hand_overs(config, |path| {
        Ok(path
            .file_prefix()
            .is_some_and(|name| *name == *id.to_string()))
    })?;
    let files = tidy_files(config, tenant)?;
    let id = short(id);
    Ok(print(format!(
        "Forgot conversation {id} and removed {files}. Its tokens and dollars stay in the ledger."
    ))?)
}

fn forget_secret(config: &Config, tenant: &Tenant, secret: &Secret) -> anyhow::Result<()> {
    let purged = tenant
        .purge(secret)
        .context("the purge did not finish; run it again")?;
    let files = tidy_files(config, tenant)?;
    print(match purged.places {
        0 => format!("No stored text of tenant {} holds it.", tenant.name()),
        places => format!(
            "Replaced it with [forgotten] in {} and {files}.",
            counted(places, "stored text")
        ),
    })?;
    remove_hand_overs(config, |path| {
        Ok(!secret.spans_in(&fs::read(path)?).is_empty())
    })?;
    let log = log_file(&config.data_dir);
    for log in [log.with_extension("log.old"), log]
        .iter()
        .filter(|log| log.exists())
    {
        blank_out(secret, log)
            .with_context(|| format!("cannot remove it from {}", log.display()))?;
    }
    if !purged.conversations.is_empty() {
        let ids: Vec<_> = purged.conversations.into_iter().map(short).collect();
        print(format!(
            "Rotate it: the provider has seen it, and the harness's own log still has it. If one of these \
             conversations goes on, the harness sends it to the provider again: {}",
            ids.join(", ")
        ))?;
    }
    Ok(())
}

/// Returns how many files were changed, in words.
fn tidy_files(config: &Config, tenant: &Tenant) -> anyhow::Result<String> {
    let count = tenant.tidy_files(&machine_name(config), &config.spill_folder())?;
    Ok(counted(count, "file"))
}

/// In place, since the proxy may be appending to the log.
fn blank_out(secret: &Secret, log: &Path) -> io::Result<()> {
    let file = File::options().write(true).open(log)?;
    for span in secret.spans_in(&fs::read(log)?) {
        file.write_all_at(&vec![b'*'; span.len()], span.start as u64)?;
    }
    Ok(())
}

/// From standard input and never from an argument, which the shell's history and `ps` would show.
fn read_secret() -> anyhow::Result<Secret> {
    if io::stdin().is_terminal() {
        eprintln!("Paste the text to forget, then press Enter and Ctrl-D.");
    }
    let mut text = Vec::new();
    let mut input = io::stdin().take(Secret::MOST_BYTES as u64 + 1);
    input
        .read_to_end(&mut text)
        .context("cannot read the text from standard input")?;
    Ok(Secret::new(text)?)
}

/// The files of `longhaul release`, which the store does not know.
fn remove_hand_overs(
    config: &Config,
    should_remove: impl Fn(&Path) -> io::Result<bool>,
) -> anyhow::Result<()> {
    let entries = fs::read_dir(config.data_dir.join(super::steer::HAND_OVER_FOLDER))
        .into_iter()
        .flatten();
    for path in entries.flatten().map(|entry| entry.path()) {
        if should_remove(&path)? {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
            print(format!("Removed {}.", path.display()))?;
        }
    }
    Ok(())
}

fn warning(leftover: &Leftover) -> String {
    match leftover {
        Leftover::SetAside(path) => {
            format!(
                "It may still be in {}, a corrupt store that was set aside.",
                path.display()
            )
        }
        Leftover::DatabaseServer => {
            "Other machines mend their files within a minute of running. PostgreSQL's free \
                                     space, write-ahead log and backups may still hold it."
                .to_owned()
        }
    }
}
