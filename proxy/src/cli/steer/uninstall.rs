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
    let folder = std::path::absolute(
        args.to.unwrap_or(
            environment
                .user_folder("HOME", "")
                .join("longhaul-hand-over"),
        ),
    )?;
    let doomed = doomed(config);
    if let Some(holder) = doomed.iter().find(|doomed| folder.starts_with(doomed)) {
        anyhow::bail!(
            "{} would be deleted with {}; name another folder with --to",
            folder.display(),
            holder.display()
        );
    }
    let mut saved = save_earlier_hand_overs(config, &folder)?;
    let (tenant, mut lost) = (open(config), 0);
    let edited = match &tenant {
        Err(error) if matches!(error.downcast_ref(), Some(StoreError::Missing(_))) => Vec::new(),
        Err(_) => return tenant.map(|_| ExitCode::FAILURE),
        Ok(tenant) => Vec::from_iter(
            edited(tenant)?
                .into_iter()
                .map(|conversation| (tenant, conversation)),
        ),
    };
    print(match edited.len() {
        0 => "No conversation needs releasing.".to_owned(),
        count => format!(
            "Without longhaul, the provider may refuse {}:",
            counted(count as u64, "conversation")
        ),
    })?;
    for (tenant, conversation) in &edited {
        let written = write_hand_over(config, tenant, conversation, &folder, true);
        (saved, lost) = (saved || written.is_ok(), lost + u64::from(written.is_err()));
        print(ways_on(conversation, written))?;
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
    for (number, step) in (1..).zip(steps(config, &environment, &doomed)?) {
        print(format!("  {number}. {step}"))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// What the last step deletes. A settings file that the user named is their own.
fn doomed(config: &Config) -> Vec<PathBuf> {
    let spill = Some(config.spill_folder()).filter(|spill| !spill.starts_with(&config.data_dir));
    let settings = config
        .file
        .clone()
        .filter(|file| *file == Config::default_file());
    [Some(config.data_dir.clone()), spill, settings]
        .into_iter()
        .flatten()
        .collect()
}

/// Those that `longhaul release` has work to do for, newest first. Nobody resumes a sub-agent.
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

/// Their conversations may have expired since.
fn save_earlier_hand_overs(config: &Config, folder: &Path) -> anyhow::Result<bool> {
    let (old, mut saved) = (config.data_dir.join(super::HAND_OVER_FOLDER), false);
    for entry in std::fs::read_dir(&old).into_iter().flatten() {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        let text = std::fs::read_to_string(&path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        write_private(&folder.join(name), moved(&text, &old, folder).as_bytes())
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        saved = true;
    }
    Ok(saved)
}

fn ways_on(conversation: &Conversation, hand_over: anyhow::Result<PathBuf>) -> String {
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
    let resume = resume_command(harness, session.as_deref(), None)
        .filter(|_| Harness::named(harness).habits.recovers_from_overflow);
    let keep = resume.map(|resume| {
        format!(
            "\n  Or keep it: `longhaul release {}`, then one message in `{resume}`",
            short(*id)
        )
    });
    let anew = match hand_over {
        Ok(file) => format!(
            "Start anew: {}",
            start_command(Harness::named(harness), &file)
        ),
        Err(error) => format!("No hand-over file: {error:#}"),
    };
    format!(
        "\n{}  {}{place}\n  {anew}{}",
        short(*id),
        opening(title, 60),
        keep.unwrap_or_default()
    )
}

fn steps(
    config: &Config,
    environment: &Environment,
    doomed: &[PathBuf],
) -> anyhow::Result<Vec<String>> {
    let program = own_program::path()?;
    let removal = Package::around(&program).map(Package::removal);
    let mut paths = doomed.to_vec();
    if removal.is_none() && !doomed.iter().any(|folder| program.starts_with(folder)) {
        paths.push(program);
    }
    let paths: Vec<String> = paths
        .iter()
        .map(|path| shell_word(&path.to_string_lossy()))
        .collect();
    let steps = [
        (Runs::new(&config.data_dir).has_standing(), "Take the lines of `longhaul env` out of your shell's start-up file, and open a new shell.".into()),
        (true, "Take `longhaul mcp`, `longhaul statusline` and the proxy's address out of any settings that you put them in.".into()),
        (Service::of(environment).file.exists(), "longhaul service uninstall".into()),
        (true, "longhaul stop".into()),
        (true, format!("rm -r {}", paths.join(" "))),
        (removal.is_some(), format!("If you installed the package: {}", removal.unwrap_or_default())),
        (config.store.is_some(), "Drop the PostgreSQL database, once nobody else uses it.".into()),
    ];
    Ok(steps
        .into_iter()
        .filter_map(|(applies, step)| applies.then_some(step))
        .collect())
}
