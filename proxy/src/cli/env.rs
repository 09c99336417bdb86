//! `longhaul env`: the set-up of `longhaul run`, as lines for a shell's start-up file.

use std::process::ExitCode;

use anyhow::Context;
use longhaul_config::{Config, Setting};

use super::output::{print_bytes, tell};
use crate::launch::{Environment, Harness, Invocation, Setup, control};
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
    let secret = runs.secret().with_context(|| format!("cannot write to {}", config.data_dir.display()))?;
    // The same at every call, yet not to be guessed: a run's id stands in for a token.
    let id = format!("env-{program}-{:.32}", blake3::hash(format!("{secret} {program}").as_bytes()).to_hex());
    let standing = runs.get(&id).unwrap_or_else(|| Run { id, harness: args.harness.label().into(), ..Run::default() });
    let mut setup = Setup::new(&config, &environment, standing, program);
    args.harness.prepare(&mut setup)?;
    let public = setup.run.egress.without_secrets();
    if public.lacks_secrets {
        let note = "a proxy's password and AWS keys are never stored, so start the proxy with those variables set";
        setup.warnings.push(note.to_owned());
    }
    setup.run.egress = Egress { lacks_secrets: false, ..public };
    runs.save(&setup.run)?;
    setup.warnings.iter().for_each(tell);
    // A password that the shell has already is not printed.
    let mut variables = control::variables(&config);
    let secret =
        config.entries().into_iter().filter(|entry| entry.shown().contains("***")).filter_map(Setting::as_variable);
    secret.filter(|(name, _)| environment.get(name).is_some()).for_each(|(name, _)| drop(variables.remove(&name)));
    let start = Invocation::new(&config, &variables)?.line("start", |text| args.shell.quote(text));
    print_bytes(args.shell.script(&setup, args.harness, &start).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

impl Shell {
    /// `start` starts the proxy unless it runs: before each call of the harness, or for the SDKs in each new shell.
    fn script(self, setup: &Setup, harness: Harness, start: &str) -> String {
        let (mut script, mut scoped) = (String::new(), Vec::new());
        for (name, value) in &setup.variables {
            let value = self.quote(value);
            match self {
                _ if HARNESS_ONLY.contains(name) => scoped.push(format!("{name}={value}")),
                Shell::Sh => script += &format!("export {name}={value}\n"),
                Shell::Fish => script += &format!("set -gx {name} {value}\n"),
            }
        }
        if harness == Harness::Sdk {
            return format!("{script}{start}\n");
        }
        let program = &setup.program;
        let arguments = setup.arguments.iter().map(|argument| self.quote(argument));
        let command = scoped.into_iter().chain([program.clone()]).chain(arguments).collect::<Vec<_>>().join(" ");
        script + &self.function(program, start, &command, setup.plain_subcommands)
    }

    /// Makes `program` stand for `command`, except before one of the `plain` subcommands.
    fn function(self, program: &str, start: &str, command: &str, plain: &[&str]) -> String {
        let guard = match self {
            _ if plain.is_empty() => String::new(),
            Shell::Sh => format!("  case ${{1-}} in {}) env {program} \"$@\"; return ;; esac\n", plain.join("|")),
            Shell::Fish => {
                format!("  if contains -- \"$argv[1]\" {}; env {program} $argv; return; end\n", plain.join(" "))
            }
        };
        match self {
            Shell::Sh => format!("{program}() {{\n{guard}  {start}\n  env {command} \"$@\"\n}}\n"),
            Shell::Fish => format!("function {program}\n{guard}  {start}\n  env {command} $argv\nend\n"),
        }
    }

    fn quote(self, text: &str) -> String {
        match self {
            Shell::Sh => format!("'{}'", text.replace('\'', r"'\''")),
            Shell::Fish => format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'")),
        }
    }
}
