//! The variables, arguments and files that point one harness at the proxy.

use std::collections::BTreeMap;

use anyhow::anyhow;
use url::Url;

use super::{PaymentMethod, ProxySide, network};
use crate::{Environment, Variables};

/// How to start the harness.
#[derive(Default)]
pub struct Launch {
    pub program: String,
    /// The user's arguments, less any that ours replace.
    pub user_arguments: Vec<String>,
    /// These go before the user's.
    pub arguments: Vec<String>,
    /// For `longhaul env`: a command of longhaul's that is given our last argument at each start, and prints its stand-in.
    pub last_argument_from: Option<&'static str>,
    /// First arguments before which ours must not go.
    pub plain_subcommands: &'static [&'static str],
    pub variables: BTreeMap<&'static str, String>,
    /// What will not pass through the proxy, and what to do about it.
    pub warnings: Vec<String>,
    pub login: PaymentMethod,
    /// The run's calls leave this machine as the harness's own would with these variables.
    pub network: Variables,
    /// The variables that name the AWS account, if the proxy is to sign.
    pub aws: Variables,
}

impl Launch {
    pub fn all_arguments(&self) -> impl Iterator<Item = &String> {
        let is_plain = self
            .user_arguments
            .first()
            .is_some_and(|first| self.plain_subcommands.contains(&first.as_str()));
        let ours = if is_plain {
            &[]
        } else {
            self.arguments.as_slice()
        };
        ours.iter().chain(&self.user_arguments)
    }
}

/// A [`Launch`] in the making.
pub struct LaunchBuilder<'a> {
    pub proxy: &'a mut dyn ProxySide,
    pub environment: &'a Environment,
    pub launch: Launch,
}

impl<'a> LaunchBuilder<'a> {
    pub fn new(
        proxy: &'a mut dyn ProxySide,
        environment: &'a Environment,
        program: &str,
        arguments: &[String],
    ) -> Self {
        let launch = Launch {
            program: program.to_owned(),
            user_arguments: arguments.to_vec(),
            network: environment.variables.clone(),
            ..Launch::default()
        };
        let mut setup = LaunchBuilder {
            proxy,
            environment,
            launch,
        };
        setup.bypass_http_proxy(|name| environment.get(name));
        setup
    }

    /// The proxy's URL for `url`, which `setting` gave. Where there is none, warns that the calls go direct.
    pub fn route(&mut self, setting: &str, url: &str) -> Option<String> {
        self.proxy
            .route(url)
            .inspect_err(|why| self.cannot_route(setting, &why.to_string()))
            .ok()
    }

    /// Points `variable` at the proxy, in front of its present value or else `default`.
    pub fn route_variable(&mut self, variable: &'static str, default: Option<&str>) {
        if let Some(url) = self.environment.get(variable).or(default)
            && let Some(routed) = self.route(variable, url)
        {
            self.launch.variables.insert(variable, routed);
        }
    }

    pub fn cannot_route(&mut self, what: &str, why: &str) {
        self.launch.warnings.push(format!(
            "cannot route {what}, so its calls go direct: {why}"
        ));
    }

    /// Writes a private file that lasts as long as the run, and gives its path.
    pub fn write(&self, name: &str, content: &str) -> anyhow::Result<String> {
        Ok(self.proxy.write(name, content)?.display().to_string())
    }

    /// Writes a script for a JavaScript harness, beside the redirection that it imports.
    pub fn write_script(&self, name: &str, source: &str) -> anyhow::Result<String> {
        self.write(super::SCRIPT_SETTINGS, &self.proxy.script_settings()?)?;
        self.write("redirect.mjs", include_str!("redirect.mjs"))?;
        self.write(name, source)
    }

    /// Has Node load a script before the harness.
    pub fn preload_in_node(&mut self, name: &str, source: &str) -> anyhow::Result<()> {
        let script = self.write_script(name, source)?;
        self.add_option("NODE_OPTIONS", &format!("--import={}", preload(&script)?));
        Ok(())
    }

    /// Puts an option after those that the user has in `variable`.
    pub fn add_option(&mut self, variable: &'static str, option: &str) {
        let options = self
            .environment
            .get(variable)
            .map_or(option.to_owned(), |given| format!("{given} {option}"));
        self.launch.variables.insert(variable, options);
    }

    /// The values of an option among the user's arguments, given as `NAME VALUE` or `NAME=VALUE`.
    pub fn option_values(&self, names: &[&str]) -> Vec<String> {
        options(&self.launch.user_arguments, names)
            .into_iter()
            .map(|(_, value)| value.to_owned())
            .collect()
    }

    pub fn remove_option(&mut self, names: &[&str], unwanted: impl Fn(&str) -> bool) {
        let found = options(&self.launch.user_arguments, names)
            .into_iter()
            .filter(|(_, value)| unwanted(value));
        for place in found.map(|(place, _)| place).rev().collect::<Vec<_>>() {
            self.launch.user_arguments.drain(place);
        }
    }

    pub fn has_argument(&self, wanted: &str) -> bool {
        self.launch
            .user_arguments
            .iter()
            .take_while(|argument| *argument != "--")
            .any(|argument| argument == wanted)
    }

    /// A company's HTTP proxy cannot reach this machine's loopback.
    pub(crate) fn bypass_http_proxy<'v>(&mut self, variable: impl Fn(&str) -> Option<&'v str>) {
        let mut proxies = network::HTTPS_PROXY.into_iter().chain(network::HTTP_PROXY);
        let has_proxy =
            proxies.any(|name| variable(name).is_some_and(|url| !url.trim().is_empty()));
        let host = self.proxy.host();
        let exempt = variable("no_proxy").or(variable("NO_PROXY"));
        let is_exempt = exempt.is_some_and(|list| {
            list.split([',', ' '])
                .any(|entry| ["*", &host].contains(&entry))
        });
        self.launch
            .variables
            .retain(|name, _| !name.eq_ignore_ascii_case("no_proxy"));
        if has_proxy && !is_exempt {
            let list = exempt.map_or(host.clone(), |list| format!("{list},{host}"));
            self.launch
                .variables
                .extend([("NO_PROXY", list.clone()), ("no_proxy", list)]);
        }
    }
}

/// A module that imports `script` if it is there: Gemini CLI passes the option on to its sandbox, where it is not.
fn preload(script: &str) -> anyhow::Result<String> {
    let url =
        Url::from_file_path(script).map_err(|()| anyhow!("{script} is not an absolute path"))?;
    let module = format!("await import({:?}).catch(() => {{}})", url.as_str());
    let escape = |byte: u8| match byte {
        b'/' | b'.' | b'-' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    Ok(format!(
        "data:text/javascript,{}",
        module.bytes().map(escape).collect::<String>()
    ))
}

fn options<'a>(arguments: &'a [String], names: &[&str]) -> Vec<(std::ops::Range<usize>, &'a str)> {
    let value_at = |(at, argument): (usize, &'a String)| match argument.split_once('=') {
        Some((name, value)) if names.contains(&name) => Some((at..at + 1, value)),
        _ if names.contains(&argument.as_str()) => {
            Some((at..at + 2, arguments.get(at + 1)?.as_str()))
        }
        _ => None,
    };
    let mut found: Vec<_> = arguments
        .iter()
        .take_while(|argument| *argument != "--")
        .enumerate()
        .filter_map(value_at)
        .collect();
    found.dedup_by(|later, earlier| later.0.start < earlier.0.end);
    found
}
