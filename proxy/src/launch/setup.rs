//! The variables, arguments and files that point one harness at the proxy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::Context;
use longhaul_config::Config;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{Invocation, control};
use crate::upstream::network::Network;
use crate::upstream::route::signs_for;
use crate::upstream::runs::{Run, Runs, upstream_of, write_private};

/// Where a harness's script lists the providers that it could not route, one a line.
const UNROUTED_FILE: &str = "unrouted.txt";

/// What the harness would start with if longhaul were not there.
#[derive(Clone, Default)]
pub struct Environment {
    pub variables: BTreeMap<String, String>,
    pub folder: PathBuf,
}

impl Environment {
    pub fn current() -> io::Result<Environment> {
        let text =
            env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Ok(Environment { variables: text.collect(), folder: env::current_dir()? })
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The folder that `variable` names, or else `default` in the home folder.
    pub fn user_folder(&self, variable: &str, default: &str) -> PathBuf {
        let home = Path::new(self.get("HOME").unwrap_or("/"));
        self.get(variable).map_or_else(|| home.join(default), PathBuf::from)
    }
}

/// How the harness seems to pay.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Login {
    #[default]
    Key,
    Subscription,
    /// A subscription, and one on which no call can keep the cache warm.
    ChatGpt,
}

pub struct Setup<'a> {
    config: &'a Config,
    runs: Runs,
    pub environment: &'a Environment,
    pub run: Run,
    pub program: String,
    /// The user's arguments, less any that ours replace.
    pub user_arguments: Vec<String>,
    /// These go before the user's.
    pub arguments: Vec<String>,
    /// First arguments before which ours must not go.
    pub plain_subcommands: &'static [&'static str],
    pub variables: BTreeMap<&'static str, String>,
    /// What will not pass through the proxy, and what to do about it.
    pub warnings: Vec<String>,
    pub login: Login,
    pub spill_folder: PathBuf,
    /// The parts of it that belong to the project. Empty for a set-up that serves every project.
    pub readable_folders: Vec<PathBuf>,
    pub secret_file: PathBuf,
    /// How the harness calls longhaul for its status line, and opencode for its project's spill folders.
    pub longhaul: Option<Invocation>,
}

impl<'a> Setup<'a> {
    pub fn new(config: &'a Config, environment: &'a Environment, run: Run, program: &str) -> Setup<'a> {
        let runs = Runs::new(&config.data_dir);
        Setup {
            secret_file: runs.secret_file(),
            spill_folder: config.spill_folder(),
            readable_folders: Vec::new(),
            longhaul: None,
            config,
            runs,
            environment,
            run,
            program: program.to_owned(),
            user_arguments: Vec::new(),
            arguments: Vec::new(),
            plain_subcommands: &[],
            variables: BTreeMap::new(),
            warnings: Vec::new(),
            login: Login::Key,
        }
    }

    /// The proxy's URL for `url`, which `setting` gave. Where there is none, warns that the calls go direct.
    pub fn route(&mut self, setting: &str, url: &str) -> Option<String> {
        match self.run.route(url, self.config, &self.runs) {
            Ok(path) => Some(format!("{}{path}", control::origin(self.config.listen))),
            Err(why) => {
                self.cannot_route(setting, &why.to_string());
                None
            }
        }
    }

    /// Whether the settings let the proxy sign calls to this URL.
    pub fn signs_for(&self, url: &str) -> bool {
        url.parse().is_ok_and(|url| signs_for(self.config, &upstream_of(&url, self.config).0))
    }

    /// Points `variable` at the proxy, in front of its present value or else `default`.
    pub fn route_variable(&mut self, variable: &'static str, default: Option<&str>) {
        if let Some(url) = self.environment.get(variable).or(default)
            && let Some(routed) = self.route(variable, url)
        {
            self.variables.insert(variable, routed);
        }
    }

    pub fn cannot_route(&mut self, what: &str, why: &str) {
        self.warnings.push(format!("cannot route {what}, so its calls go direct: {why}"));
    }

    /// The providers that the harness's script has found it cannot route.
    pub fn unrouted(&self) -> Vec<String> {
        let listed = self.runs.folder(&self.run.id).and_then(|folder| fs::read_to_string(folder.join(UNROUTED_FILE)));
        listed.unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// Writes a private file that lasts as long as the run, and gives its path.
    pub fn write(&self, name: &str, content: &str) -> anyhow::Result<String> {
        let path = self.runs.folder(&self.run.id)?.join(name);
        write_private(&path, content.as_bytes()).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path.display().to_string())
    }

    /// Writes a script for a JavaScript harness, beside the redirection that it imports.
    pub fn write_script(&self, name: &str, source: &str) -> anyhow::Result<String> {
        let settings = json!({
            "origin": control::origin(self.config.listen),
            "run": self.run.id,
            "longhaul": self.longhaul,
            "secretFile": self.secret_file,
            "spillRoot": self.spill_folder,
            "unroutedFile": self.runs.folder(&self.run.id)?.join(UNROUTED_FILE),
        });
        self.write("redirect.json", &settings.to_string())?;
        self.write("redirect.mjs", include_str!("scripts/redirect.mjs"))?;
        self.write(name, source)
    }

    /// The values of an option among the user's arguments, given as `NAME VALUE` or `NAME=VALUE`.
    pub fn option_values(&self, names: &[&str]) -> Vec<String> {
        options(&self.user_arguments, names).into_iter().map(|(_, value)| value.to_owned()).collect()
    }

    pub fn remove_option(&mut self, names: &[&str], unwanted: impl Fn(&str) -> bool) {
        let found = options(&self.user_arguments, names).into_iter().filter(|(_, value)| unwanted(value));
        for place in found.map(|(place, _)| place).rev().collect::<Vec<_>>() {
            self.user_arguments.drain(place);
        }
    }

    pub fn all_arguments(&self) -> impl Iterator<Item = &String> {
        let is_plain =
            self.user_arguments.first().is_some_and(|first| self.plain_subcommands.contains(&first.as_str()));
        self.arguments.iter().filter(move |_| !is_plain).chain(&self.user_arguments)
    }

    pub fn has_argument(&self, wanted: &str) -> bool {
        self.user_arguments.iter().take_while(|argument| *argument != "--").any(|argument| argument == wanted)
    }

    /// The run's calls leave this machine as the harness's own would, with these variables.
    pub(super) fn take_network<'v>(&mut self, variable: impl Fn(&str) -> Option<&'v str>) {
        self.run.egress.network =
            Network::of_variables(|name| variable(name).map(String::from), &self.environment.folder);
    }

    /// A company's HTTP proxy cannot reach this machine's loopback.
    pub(super) fn bypass_http_proxy<'v>(&mut self, variable: impl Fn(&str) -> Option<&'v str>) {
        let has_proxy = Network::of_variables(|name| variable(name).map(String::from), Path::new("")).has_proxy();
        let host = control::address(self.config.listen).ip().to_string();
        let exempt = variable("no_proxy").or(variable("NO_PROXY"));
        let is_exempt = exempt.is_some_and(|list| list.split([',', ' ']).any(|entry| ["*", &host].contains(&entry)));
        self.variables.retain(|name, _| !name.eq_ignore_ascii_case("no_proxy"));
        if has_proxy && !is_exempt {
            let list = exempt.map_or(host.clone(), |list| format!("{list},{host}"));
            self.variables.extend([("NO_PROXY", list.clone()), ("no_proxy", list)]);
        }
    }
}

fn options<'a>(arguments: &'a [String], names: &[&str]) -> Vec<(std::ops::Range<usize>, &'a str)> {
    let value_at = |(at, argument): (usize, &'a String)| match argument.split_once('=') {
        Some((name, value)) if names.contains(&name) => Some((at..at + 1, value)),
        _ if names.contains(&argument.as_str()) => Some((at..at + 2, arguments.get(at + 1)?.as_str())),
        _ => None,
    };
    let mut found: Vec<_> =
        arguments.iter().take_while(|argument| *argument != "--").enumerate().filter_map(value_at).collect();
    found.dedup_by(|later, earlier| later.0.start < earlier.0.end);
    found
}

/// One of the harness's own files, without a byte order mark. A missing file is `None`.
pub(super) fn read_text(path: &Path) -> anyhow::Result<Option<String>> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// A missing or blank file gives the default.
pub(super) fn read_json<T: DeserializeOwned + Default>(path: &Path) -> anyhow::Result<T> {
    let Some(text) = read_text(path)?.filter(|text| !text.trim().is_empty()) else {
        return Ok(T::default());
    };
    // The parser's message may quote a value, and these files hold keys.
    serde_json::from_str(&text)
        .map_err(|error| anyhow::anyhow!("{}, line {}: not the JSON expected", path.display(), error.line()))
}

/// Reads a file of logins by provider, as pi and opencode keep. They can also take a key from the environment.
pub(super) fn read_logins(path: &Path, environment: &Environment) -> Login {
    let logins: BTreeMap<String, serde_json::Value> = read_json(path).unwrap_or_default();
    let is_chatgpt =
        |(provider, login): (&String, &serde_json::Value)| provider.starts_with("openai") && login["type"] == "oauth";
    let has_other_key =
        ["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY"].iter().any(|key| environment.get(key).is_some());
    match logins.values().any(|login| login["type"] == "oauth") {
        true if logins.iter().all(is_chatgpt) && !has_other_key => Login::ChatGpt,
        true => Login::Subscription,
        false => Login::Key,
    }
}
