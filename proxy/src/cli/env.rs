//! `longhaul env`: the set-up of `longhaul run`, as lines for a shell's start-up file.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Context;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use longhaul_config::{Config, Setting};
use longhaul_harnesses::launch::{Launch, PolicyCheck};
use longhaul_harnesses::{Environment, Harness, known};

use super::output::{print_bytes, tell};
use crate::launch::{self, Invocation, Preparation, consent, control};
use crate::upstream::egress::Egress;
use crate::upstream::runs::{Run, Runs};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = harness_parser())]
    harness: &'static Harness,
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

fn harness_parser() -> impl TypedValueParser<Value = &'static Harness> {
    let named = known::ALL
        .iter()
        .map(|harness| PossibleValue::new(harness.program));
    let other = PossibleValue::new(known::OTHER.program).help(known::OTHER.title);
    PossibleValuesParser::new(named.chain([other])).map(|program| Harness::of_program(&program))
}

pub fn run(args: Args, config: Config) -> anyhow::Result<ExitCode> {
    let environment = Environment::current()?;
    let program = args.harness.program;
    let answers = &consent::Organisations {
        config: &config,
        may_ask: !args.check,
    };
    let policy_check = PolicyCheck {
        environment: &environment,
        program,
        arguments: None,
        answers,
    };
    let obstacle = launch::obstacle(&policy_check)?;
    if args.check {
        return Ok(if obstacle.is_none() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        });
    }
    if let Some(obstacle) = &obstacle {
        tell(format!(
            "not pointing {} at longhaul: {}",
            obstacle.variable, obstacle.reason
        ));
        let own = launch::users_url(obstacle, &config, &environment);
        if own.as_deref() != environment.get(obstacle.variable) {
            let line = args.shell.export(obstacle.variable, own.as_deref());
            print_bytes(line.as_bytes())?;
        }
        if args.harness.is_known() {
            return Ok(ExitCode::SUCCESS);
        }
    }
    let runs = Runs::new(&config.data_dir);
    let run = permanent_run(&config, &runs, args.harness)?;
    let mut preparation = Preparation::new(&config, run);
    let variables = variables_to_print(&config, &environment);
    let longhaul = Invocation::new(&config, &variables)?;
    preparation.longhaul = Some(longhaul.clone());
    let mut launch = preparation.launch(&environment, program, &[])?;
    if let Some(obstacle) = &obstacle {
        launch.variables.remove(obstacle.variable);
    }
    let public = preparation.run.egress.without_secrets();
    if public.lacks_secrets {
        let note = "a proxy's password and AWS keys are never stored, so start the proxy with those variables set";
        launch.warnings.push(note.to_owned());
    }
    preparation.run.egress = Egress {
        lacks_secrets: false,
        ..public
    };
    runs.save(&preparation.run)?;
    for warning in &launch.warnings {
        tell(warning);
    }
    let script = args.shell.script(&launch, args.harness, &longhaul);
    print_bytes(script.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// The run that all shells share for this harness.
fn permanent_run(config: &Config, runs: &Runs, harness: &Harness) -> anyhow::Result<Run> {
    let program = harness.program;
    let secret = runs
        .secret()
        .with_context(|| format!("cannot write to {}", config.data_dir.display()))?;
    // The same at every call, yet not to be guessed: a run's id stands in for a token.
    let hash = blake3::hash(format!("{secret} {program}").as_bytes());
    let id = format!("env-{program}-{:.32}", hash.to_hex());
    Ok(runs.get(&id).unwrap_or_else(|| Run {
        id,
        harness: harness.name().into(),
        ..Run::default()
    }))
}

/// The settings as variables, without any password that the shell has already.
fn variables_to_print(config: &Config, environment: &Environment) -> BTreeMap<String, String> {
    let mut variables = control::variables(config);
    let secrets = config
        .settings()
        .into_iter()
        .filter(|entry| entry.shown().contains("***"))
        .filter_map(Setting::as_variable);
    for (name, _) in secrets {
        if environment.get(&name).is_some() {
            variables.remove(&name);
        }
    }
    variables
}

impl Shell {
    /// The proxy is started unless it runs: before each call of the harness, or for the SDKs in each new shell.
    fn script(self, launch: &Launch, harness: &Harness, longhaul: &Invocation) -> String {
        let longhaul = |arguments: &str| longhaul.line(arguments, |text| self.quote(text));
        let mut script = String::new();
        let mut scoped = Vec::new();
        for (name, value) in &launch.variables {
            if harness.unexported.contains(name) {
                scoped.push(format!("{name}={}", self.quote(value)));
            } else {
                script += &self.export(name, Some(value));
            }
        }
        let start = longhaul("start");
        if !harness.is_known() {
            return format!("{script}{start}\n");
        }
        let program = harness.program;
        let mut arguments =
            Vec::from_iter(launch.arguments.iter().map(|argument| self.quote(argument)));
        if let Some(command) = launch.last_argument_from
            && let Some(last) = arguments.last_mut()
        {
            *last = self.output_of(&longhaul(&format!("{command} {last}")));
        }
        let started = if launch.program == program {
            program.to_owned()
        } else {
            self.quote(&launch.program)
        };
        let command = scoped
            .into_iter()
            .chain([started])
            .chain(arguments)
            .collect::<Vec<_>>()
            .join(" ");
        let guard = match harness.obstacle {
            // A policy or another login may come while the shell is open. `run` then explains, or asks.
            Some(_) => self.unless(
                &longhaul(&format!("env {program} --check")),
                &longhaul(&format!("run {program}")),
            ),
            None => self.bypass_for(program, launch.plain_subcommands),
        };
        match self {
            Shell::Sh => {
                format!("{script}{program}() {{\n{guard}  {start}\n  env {command} \"$@\"\n}}\n")
            }
            Shell::Fish => format!(
                "{script}function {program}\n{guard}  {start}\n  env {command} $argv\nend\n"
            ),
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

    /// A function's line that runs `program` without the proxy for the `plain` subcommands.
    fn bypass_for(self, program: &str, plain: &[&str]) -> String {
        match self {
            _ if plain.is_empty() => String::new(),
            Shell::Sh => format!(
                "  case ${{1-}} in {}) env {program} \"$@\"; return ;; esac\n",
                plain.join("|")
            ),
            Shell::Fish => {
                format!(
                    "  if contains -- \"$argv[1]\" {}; env {program} $argv; return; end\n",
                    plain.join(" ")
                )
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
