//! `longhaul env`: the set-up of `longhaul run`, as lines for a shell's start-up file.

use std::process::ExitCode;

use anyhow::Context;
use longhaul_config::{Config, Setting};

use super::output::{print_bytes, tell};
use crate::launch::{CLAUDE_BASE_URL, Environment, Harness, Invocation, Setup, control, policy};
use crate::upstream::egress::Egress;
use crate::upstream::runs::{Run, Runs};

/// These would affect other programs if they were exported.
const HARNESS_ONLY: [&str; 2] = ["NODE_OPTIONS", "npm_config_fetch_retries"];

#[derive(clap::Args)]
pub struct Args {
    harness: Harness,
    /// The syntax to print
    #[arg(long, default_value = "sh")]
    shell: Shell,
    /// Print nothing, and fail if an organisation's policy stands against routing
    #[arg(long, hide = true)]
    check: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shell {
    #[value(alias = "bash", alias = "zsh")]
    Sh,
    Fish,
}

pub fn run(args: Args, config: Config) -> anyhow::Result<ExitCode> {
    let (environment, runs) = (Environment::current()?, Runs::new(&config.data_dir));
    let program = args.harness.program();
    // Claude Code obeys the SDKs' variable too, and these lines set it for a whole shell.
    let obstacle = match args.harness {
        Harness::Claude | Harness::Sdk => {
            policy::obstacle(&config, &environment, Harness::Claude.program(), !args.check)?
        }
        _ => None,
    };
    if args.check {
        return Ok(if obstacle.is_none() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    if let Some(obstacle) = &obstacle {
        tell(format!("not pointing {CLAUDE_BASE_URL} at longhaul: {obstacle}"));
        let own = policy::users_base_url(&config, &environment);
        if own.as_deref() != environment.get(CLAUDE_BASE_URL) {
            print_bytes(args.shell.export(CLAUDE_BASE_URL, own.as_deref()).as_bytes())?;
        }
        if args.harness == Harness::Claude {
            return Ok(ExitCode::SUCCESS);
        }
    }
    let secret = runs.secret().with_context(|| format!("cannot write to {}", config.data_dir.display()))?;
    // The same at every call, yet not to be guessed: a run's id stands in for a token.
    let id = format!("env-{program}-{:.32}", blake3::hash(format!("{secret} {program}").as_bytes()).to_hex());
    let standing = runs.get(&id).unwrap_or_else(|| Run { id, harness: args.harness.label().into(), ..Run::default() });
    let mut setup = Setup::new(&config, &environment, standing, program);
    // A password that the shell has already is not printed.
    let mut variables = control::variables(&config);
    let secret =
        config.entries().into_iter().filter(|entry| entry.shown().contains("***")).filter_map(Setting::as_variable);
    secret.filter(|(name, _)| environment.get(name).is_some()).for_each(|(name, _)| drop(variables.remove(&name)));
    let longhaul = Invocation::new(&config, &variables)?;
    if args.harness == Harness::Opencode {
        setup.longhaul = Some(longhaul.clone());
    }
    args.harness.prepare(&mut setup)?;
    if obstacle.is_some() {
        setup.variables.remove(CLAUDE_BASE_URL);
    }
    let public = setup.run.egress.without_secrets();
    if public.lacks_secrets {
        let note = "a proxy's password and AWS keys are never stored, so start the proxy with those variables set";
        setup.warnings.push(note.to_owned());
    }
    setup.run.egress = Egress { lacks_secrets: false, ..public };
    runs.save(&setup.run)?;
    setup.warnings.iter().for_each(tell);
    print_bytes(args.shell.script(&setup, args.harness, &longhaul).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

impl Shell {
    /// The proxy is started unless it runs: before each call of the harness, or for the SDKs in each new shell.
    fn script(self, setup: &Setup, harness: Harness, longhaul: &Invocation) -> String {
        let longhaul = |arguments: &str| longhaul.line(arguments, |text| self.quote(text));
        let (mut script, mut scoped) = (String::new(), Vec::new());
        for (name, value) in &setup.variables {
            if HARNESS_ONLY.contains(name) {
                scoped.push(format!("{name}={}", self.quote(value)));
            } else {
                script += &self.export(name, Some(value));
            }
        }
        let start = longhaul("start");
        if harness == Harness::Sdk {
            return format!("{script}{start}\n");
        }
        let program = &setup.program;
        let mut arguments = Vec::from_iter(setup.arguments.iter().map(|argument| self.quote(argument)));
        if harness == Harness::Claude
            && let Some(settings) = arguments.last_mut()
        {
            // What it may read depends on the folder in which it is started.
            *settings = self.output_of(&longhaul(&format!("spill-folders --claude-settings {settings}")));
        }
        let command = scoped.into_iter().chain([program.clone()]).chain(arguments).collect::<Vec<_>>().join(" ");
        let guard = match harness {
            // A policy or another login may come while the shell is open. `run` then explains, or asks.
            Harness::Claude => self.unless(&longhaul("env claude --check"), &longhaul("run claude")),
            _ => self.plain_before(program, setup.plain_subcommands),
        };
        match self {
            Shell::Sh => format!("{script}{program}() {{\n{guard}  {start}\n  env {command} \"$@\"\n}}\n"),
            Shell::Fish => format!("{script}function {program}\n{guard}  {start}\n  env {command} $argv\nend\n"),
        }
    }

    /// One word: what `command` prints.
    fn output_of(self, command: &str) -> String {
        match self {
            Shell::Sh => format!("\"$({command})\""),
            Shell::Fish => format!("({command})"),
        }
    }

    /// Without a value, unsets the variable.
    fn export(self, name: &str, value: Option<&str>) -> String {
        match (self, value) {
            (Shell::Sh, Some(value)) => format!("export {name}={}\n", self.quote(value)),
            (Shell::Sh, None) => format!("unset {name}\n"),
            (Shell::Fish, Some(value)) => format!("set -gx {name} {}\n", self.quote(value)),
            (Shell::Fish, None) => format!("set -e {name}\n"),
        }
    }

    /// A function's line that hands its arguments to `fallback` if `check` fails.
    fn unless(self, check: &str, fallback: &str) -> String {
        match self {
            Shell::Sh => format!("  if ! {check}; then {fallback} \"$@\"; return; fi\n"),
            Shell::Fish => format!("  if not {check}; {fallback} $argv; return; end\n"),
        }
    }

    /// A function's line that calls `program` as it is before one of these subcommands.
    fn plain_before(self, program: &str, plain: &[&str]) -> String {
        match self {
            _ if plain.is_empty() => String::new(),
            Shell::Sh => format!("  case ${{1-}} in {}) env {program} \"$@\"; return ;; esac\n", plain.join("|")),
            Shell::Fish => {
                format!("  if contains -- \"$argv[1]\" {}; env {program} $argv; return; end\n", plain.join(" "))
            }
        }
    }

    fn quote(self, text: &str) -> String {
        match self {
            Shell::Sh => format!("'{}'", text.replace('\'', r"'\''")),
            Shell::Fish => format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'")),
        }
    }
}
