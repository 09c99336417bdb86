//! `longhaul run`: a harness, in front of the proxy.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, bail, ensure};
use longhaul_config::{Config, Source};
use longhaul_harnesses::launch::{PolicyCheck, RoutingObstacle};
use longhaul_harnesses::{Environment, Harness};
use longhaul_store::Conversation;

use super::output::{short, tell};
use super::reports::open;
use super::spill_folders;
use crate::host::blocking;
use crate::host::random_hex;
use crate::launch::bypass::BypassMonitor;
use crate::launch::control::{self, Control, ProcessInfo, VERSION};
use crate::launch::supervisor::Supervisor;
use crate::launch::{self, Preparation, child, consent, daemon};
use crate::upstream::egress::Egress;
use crate::upstream::runs::{Run, Runs};
use longhaul_reports::context::call_at;
use longhaul_reports::find;

/// As in a shell.
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Args {
    /// Start with the memory, notes and files of this conversation: its id, the start of that, or `last`
    #[arg(long, value_name = "ID")]
    from: Option<String>,
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND", help = command_help())]
    command: Vec<String>,
}

fn command_help() -> String {
    format!(
        "{}, or any program that uses a provider's SDK, and its arguments",
        Harness::programs()
    )
}

pub async fn run(args: Args, config: Config) -> anyhow::Result<ExitCode> {
    let (program, arguments) = args.command.split_first().context("no command was given")?;
    let environment = Environment::current().context("cannot read the working directory")?;
    if environment.locate(program).is_none() {
        let known = Harness::programs();
        eprintln!(
            "longhaul: {program:?} is not a program on the PATH. Install it, or name one of {known} or any other command"
        );
        return Ok(NOT_FOUND.into());
    }
    let parent = match &args.from {
        Some(name) => Some(blocking(|| parent(&config, name))?),
        None => None,
    };
    let answers = &consent::Organisations {
        config: &config,
        may_ask: true,
    };
    let policy_check = PolicyCheck {
        environment: &environment,
        program,
        arguments: Some(arguments),
        answers,
    };
    if let Some(obstacle) = launch::obstacle(&policy_check)? {
        let RoutingObstacle {
            harness, reason, ..
        } = &obstacle;
        ensure!(
            parent.is_none(),
            "--from needs longhaul in the path, and {harness} must start without it: {reason}"
        );
        tell(format!("starting {harness} without longhaul: {reason}"));
        let url = launch::users_url(&obstacle, &config, &environment);
        let mut direct = Command::new(program);
        direct.args(arguments).env_remove(obstacle.variable);
        if let Some(url) = url {
            direct.env(obstacle.variable, url);
        }
        return Err(direct.exec()).with_context(|| format!("cannot start {program}"));
    }
    run_through_proxy(&config, &environment, program, arguments, parent).await
}

async fn run_through_proxy(
    config: &Config,
    environment: &Environment,
    program: &str,
    arguments: &[String],
    parent: Option<Conversation>,
) -> anyhow::Result<ExitCode> {
    let mut proxy = find_or_start(config, &Vec::from_iter(Egress::variables())).await?;
    let process = proxy.process().await?;
    compare_settings(config, &process)?;
    if let Some(parent) = &parent {
        announce_parent(parent, &process)?;
    }

    let id = random_hex()?[..32].to_owned();
    let run = Run {
        id,
        harness: Harness::of_program(program).name().into(),
        program: Path::new(program)
            .file_name()
            .map(|name| name.display().to_string()),
        folder: Some(environment.folder.display().to_string()),
        from: parent.map(|parent| parent.id),
        pid: Some(std::process::id() as i32),
        ..Run::default()
    };
    let mut supervisor = Supervisor::new(config, &proxy, &process);
    let find_readable_folders =
        || spill_folders::of_project(config, &process.spill_folder, &environment.folder);
    let mut preparation = Preparation::new(config, run);
    preparation.longhaul = Some(supervisor.invocation()?);
    preparation.find_readable_folders = Some(&find_readable_folders);
    preparation.spill_folder = process.spill_folder.clone();
    preparation.secret_file = proxy.secret_file.clone();
    let launch = preparation.launch(environment, program, arguments)?;
    for warning in &launch.warnings {
        tell(warning);
    }
    preparation.run.consent = consent::obtain(config, launch.login)?;
    proxy.register(&preparation.run).await?;

    let runs = Runs::new(&process.data_dir);
    let mut bypass_monitor = BypassMonitor::new(
        &launch,
        runs,
        &preparation.run.id,
        preparation.unrouted_file(),
    );
    let code = tokio::select! {
        code = child::run(&launch) => code,
        never = proxy.keep_lending(&preparation.run) => never,
        never = supervisor.keep_up() => match never {},
        never = bypass_monitor.watch(|text| tell(text)) => match never {},
    };
    for warning in bypass_monitor.finish() {
        tell(warning);
    }
    if let Some(message) = supervisor.exit_message() {
        tell(message);
    }
    report(&proxy, &preparation.run).await;
    Ok(code?.into())
}

/// Fails if the proxy only observes.
fn announce_parent(parent: &Conversation, process: &ProcessInfo) -> anyhow::Result<()> {
    let observes = process
        .settings
        .get("observe")
        .is_some_and(|value| value == "true");
    ensure!(
        !observes,
        "longhaul only observes, so it cannot give a new conversation another's memory"
    );
    tell(format!(
        "carrying on from {}, {:?}",
        short(parent.id),
        parent.title
    ));
    Ok(())
}

/// The conversation that `--from` names.
fn parent(config: &Config, name: &str) -> anyhow::Result<Conversation> {
    let tenant = open(config)?;
    let conversation = find(&tenant, name)?;
    call_at(&tenant, conversation.id, None)?;
    // The first message may ask about its newest words, and no request waits for the index.
    tenant.update_index_of(conversation.id)?;
    Ok(conversation)
}

/// A proxy that it starts does not get the variables named in `withheld`.
pub(super) async fn find_or_start(config: &Config, withheld: &[&str]) -> anyhow::Result<Control> {
    if let Some(proxy) = Control::find(config).await? {
        if proxy.health.version != VERSION {
            let running = proxy.health.version.escape_debug();
            eprintln!(
                "longhaul: the running proxy is version {running} and this is {VERSION}; `longhaul restart` replaces it"
            );
        }
        return Ok(proxy);
    }
    let mut variables = control::variables(config);
    if config.settings().into_iter().any(consent::is_for_one_run) {
        variables.remove("LONGHAUL_CACHE_KEEP_WARM");
    }
    let proxy = daemon::start(config, &variables, withheld).await?;
    eprintln!(
        "longhaul: started the proxy at {}; it runs until `longhaul stop`",
        proxy.origin
    );
    Ok(proxy)
}

/// The proxy is shared, so it keeps the settings that it started with. A flag that it would ignore is an error.
fn compare_settings(config: &Config, process: &ProcessInfo) -> anyhow::Result<()> {
    let mut stale = Vec::new();
    for entry in config.settings() {
        let name = entry.name();
        let differs = process.settings.get(&name) != Some(&entry.shown()) && name != "listen";
        match &entry.source {
            Source::Default => {}
            _ if !differs || consent::is_for_one_run(entry) => {}
            Source::Flag(flag) => bail!(
                "the running proxy has another `{name}`; give {flag} to `longhaul restart`, or start a second proxy with --listen"
            ),
            _ => stale.push(name),
        }
    }
    if !stale.is_empty() {
        eprintln!(
            "longhaul: the running proxy has other values for {}; `longhaul restart` applies yours",
            stale.join(", ")
        );
    }
    Ok(())
}

async fn report(proxy: &Control, run: &Run) {
    match proxy.end(run).await {
        Err(error) => tell(format!("no report: {error}")),
        Ok(report) if report.calls == 0 => tell("no model call came through the proxy"),
        Ok(report) => {
            for line in report.lines(&proxy.origin) {
                tell(line);
            }
            if let Some(from) = run.from
                && report.carried.is_empty()
            {
                tell(format!(
                    "no new conversation in this run got the memory of {}",
                    short(from)
                ));
            }
        }
    }
}
