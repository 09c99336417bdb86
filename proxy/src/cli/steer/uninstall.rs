//! `longhaul uninstall`: saves what conversations need to go on without longhaul. It deletes nothing.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use longhaul_config::Config;
use longhaul_harnesses::Environment;
use longhaul_harnesses::Harness;
use longhaul_store::{Conversation, StoreError, Tenant};
use longhaul_strategies::moved;
use longhaul_strategies::words::opening;
use longhaul_strategies::words::shell_word;

use super::hand_over::{start_command, write_hand_over};
use crate::cli::output::{counted, print, short};
use crate::cli::reports::open;
use crate::host::own_program::{self, Package};
use crate::host::private_file::write_private;
use crate::launch::service::Service;
use crate::upstream::runs::Runs;
use longhaul_reports::resume::resume_command;

#[derive(clap::Args)]
pub struct Args {
    /// Where to put the hand-over files [default: ~/longhaul-hand-over]
    #[arg(long, value_name = "FOLDER")]
    to: Option<PathBuf>,
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<ExitCode> {
    let environment = Environment::current()?;
    let default_folder = environment
        .user_folder("HOME", "")
        .join("longhaul-hand-over");
    let folder = std::path::absolute(args.to.unwrap_or(default_folder))?;
    let to_delete = paths_to_delete(config);
    if let Some(holder) = to_delete.iter().find(|path| folder.starts_with(path)) {
        anyhow::bail!(
            "{} would be deleted with {}; name another folder with --to",
            folder.display(),
            holder.display()
        );
    }
    let mut saved = save_earlier_hand_overs(config, &folder)?;
    let tenant = match open(config) {
        Ok(tenant) => Some(tenant),
        Err(error) if matches!(error.downcast_ref(), Some(StoreError::Missing(_))) => None,
        Err(error) => return Err(error),
    };
    let edited = match &tenant {
        Some(tenant) => edited(tenant)?,
        None => Vec::new(),
    };
    if edited.is_empty() {
        print("No conversation needs releasing.")?;
    } else {
        let count = counted(edited.len() as u64, "conversation");
        print(format!(
            "Without longhaul, the provider may refuse {count}:"
        ))?;
    }
    let mut lost: u64 = 0;
    if let Some(tenant) = &tenant {
        for conversation in &edited {
            let written = write_hand_over(config, tenant, conversation, &folder, true);
            if written.is_ok() {
                saved = true;
            } else {
                lost += 1;
            }
            print(ways_to_continue(conversation, written))?;
        }
    }
    if saved {
        print(format!(
            "\nThe hand-over files are in {}, with the files that they name. Keep it.",
            folder.display()
        ))?;
    }
    ensure!(
        lost == 0,
        "{} could not be handed over, so delete nothing yet",
        counted(lost, "conversation")
    );
    print("\nNothing has been removed. What is left to do:")?;
    for (number, step) in (1..).zip(removal_steps(config, &environment, &to_delete)?) {
        print(format!("  {number}. {step}"))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// What the last step deletes. A settings file that the user named is their own.
fn paths_to_delete(config: &Config) -> Vec<PathBuf> {
    let mut paths = vec![config.data_dir.clone()];
    let spill = config.spill_folder();
    if !spill.starts_with(&config.data_dir) {
        paths.push(spill);
    }
    if let Some(file) = &config.file
        && *file == Config::default_file()
    {
        paths.push(file.clone());
    }
    paths
}

/// The conversations that need releasing, newest first. Sub-agents are left out, since nobody resumes one.
fn edited(tenant: &Tenant) -> anyhow::Result<Vec<Conversation>> {
    let mut edited = Vec::new();
    for row in tenant
        .conversations(usize::MAX)?
        .iter()
        .filter(|row| !row.side)
    {
        if tenant
            .newest_step(row.id)?
            .is_some_and(|step| step.view.is_some())
        {
            let conversation = tenant.conversation_state(row.id)?.conversation;
            edited.extend(conversation.filter(|conversation| conversation.agent.is_none()));
        }
    }
    Ok(edited)
}

/// Copies the files of `longhaul release`, whose conversations may have expired since. Returns whether there were any.
fn save_earlier_hand_overs(config: &Config, folder: &Path) -> anyhow::Result<bool> {
    let old = config.data_dir.join(super::HAND_OVER_FOLDER);
    let mut saved = false;
    for entry in std::fs::read_dir(&old).into_iter().flatten() {
        let entry = entry?;
        let path = entry.path();
        let text = std::fs::read_to_string(&path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let text = moved(&text, &old, folder);
        write_private(&folder.join(entry.file_name()), text.as_bytes())
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        saved = true;
    }
    Ok(saved)
}

fn ways_to_continue(conversation: &Conversation, hand_over: anyhow::Result<PathBuf>) -> String {
    let Conversation {
        id,
        title,
        harness,
        project,
        session,
        ..
    } = conversation;
    let place = project
        .as_deref()
        .map(|folder| format!("  in {}", opening(folder, 500)))
        .unwrap_or_default();
    let keep = match resume_command(harness, session.as_deref(), None) {
        Some(resume) if Harness::named(harness).habits.recovers_from_overflow => format!(
            "\n  Or keep it: `longhaul release {}`, then one message in `{resume}`",
            short(*id)
        ),
        _ => String::new(),
    };
    let anew = match hand_over {
        Ok(file) => format!(
            "Start anew: {}",
            start_command(Harness::named(harness), &file)
        ),
        Err(error) => format!("No hand-over file: {error:#}"),
    };
    format!(
        "\n{}  {}{place}\n  {anew}{keep}",
        short(*id),
        opening(title, 60)
    )
}

fn removal_steps(
    config: &Config,
    environment: &Environment,
    to_delete: &[PathBuf],
) -> anyhow::Result<Vec<String>> {
    let program = own_program::path()?;
    let removal = Package::around(&program).map(Package::removal);
    let mut paths = to_delete.to_vec();
    if removal.is_none() && !to_delete.iter().any(|folder| program.starts_with(folder)) {
        paths.push(program);
    }
    let paths: Vec<String> = paths
        .iter()
        .map(|path| shell_word(&path.to_string_lossy()))
        .collect();
    let mut steps = Vec::new();
    if Runs::new(&config.data_dir).has_standing() {
        let step = "Take the lines of `longhaul env` out of your shell's start-up file, and open a new shell.";
        steps.push(step.into());
    }
    let step = "Take `longhaul mcp`, `longhaul statusline` and the proxy's address out of any settings that you put them in.";
    steps.push(step.into());
    if Service::of(environment).file.exists() {
        steps.push("longhaul service uninstall".into());
    }
    steps.push("longhaul stop".into());
    steps.push(format!("rm -r {}", paths.join(" ")));
    if let Some(removal) = removal {
        steps.push(format!("If you installed the package: {removal}"));
    }
    if config.store.is_some() {
        steps.push("Drop the PostgreSQL database, once nobody else uses it.".into());
    }
    Ok(steps)
}
