//! Starting Claude Code. A settings file's `env` beats the environment, so ours is given with `--settings`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use longhaul_strategies::words::shell_word;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{bedrock, managed};
use crate::launch::{LaunchBuilder, PaymentMethod, network};
use crate::{Environment, read_json};

pub const BASE_URL: &str = "ANTHROPIC_BASE_URL";
pub const DEFAULT_URL: &str = "https://api.anthropic.com";
const TOOL_SEARCH: &str = "ENABLE_TOOL_SEARCH";
const STATUS_LINE: &str = "statusLine";
const STATUS_REFRESH_SECONDS: u32 = 10;

/// The switch for each cloud but Bedrock, its name, and the variable with its URL unless its requests are signed.
const CLOUDS: [(&str, &str, Option<&str>); 4] = [
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "Claude on AWS", None),
    (
        "CLAUDE_CODE_USE_VERTEX",
        "Vertex AI",
        Some("ANTHROPIC_VERTEX_BASE_URL"),
    ),
    (
        "CLAUDE_CODE_USE_FOUNDRY",
        "Microsoft Foundry",
        Some("ANTHROPIC_FOUNDRY_BASE_URL"),
    ),
    (
        "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
        "Claude on Google Cloud",
        Some("ANTHROPIC_GOOGLE_CLOUD_BASE_URL"),
    ),
];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct ClaudeSettings {
    env: BTreeMap<String, Value>,
    permissions: Permissions,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Permissions {
    allow: Vec<String>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

/// The variables that Claude Code will end up with.
struct EffectiveVariables {
    values: BTreeMap<String, String>,
    /// Those that we must leave alone, each with the reason.
    fixed: BTreeMap<String, String>,
    /// The same, as if the project had no settings.
    users_own: BTreeMap<String, String>,
    /// The settings that they came from name a status line too.
    has_status_line: bool,
}

impl EffectiveVariables {
    fn get(&self, name: &str) -> Option<&str> {
        self.values
            .get(name)
            .map(String::as_str)
            .filter(|value| is_on(value))
    }

    fn apply(
        &mut self,
        settings: &ClaudeSettings,
        is_users_own: bool,
        fixed_because: Option<String>,
    ) {
        self.has_status_line |= settings.other.contains_key(STATUS_LINE);
        for (name, value) in &settings.env {
            let value = value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned);
            if is_users_own {
                self.users_own.insert(name.clone(), value.clone());
            }
            self.values.insert(name.clone(), value);
            match &fixed_because {
                Some(why) => self.fixed.insert(name.clone(), why.clone()),
                None => self.fixed.remove(name),
            };
        }
    }
}

fn is_on(value: &str) -> bool {
    !["", "0", "false"].contains(&value)
}

/// There Claude Code uses no login of Anthropic's, and gets no settings from its servers.
pub fn is_on_a_cloud(environment: &Environment) -> bool {
    let mut switches = bedrock::SERVICES
        .iter()
        .map(|service| service.switch)
        .chain(CLOUDS.map(|(switch, ..)| switch));
    switches.any(|switch| environment.get(switch).is_some_and(is_on))
}

pub fn prepare(setup: &mut LaunchBuilder) -> anyhow::Result<()> {
    let mut settings = take_given_settings(setup)?;
    let variables = variables(setup, &settings)?;
    take_network(setup, &variables);
    let on_bedrock: Vec<_> = bedrock::SERVICES
        .iter()
        .filter(|it| variables.get(it.switch).is_some())
        .collect();
    for service in &on_bedrock {
        route_bedrock(setup, service, &variables);
    }
    if on_bedrock.is_empty()
        && let Some((variable, url)) = endpoint(setup, &variables)
        && let Some(routed) = setup.route(variable, &url)
    {
        setup.launch.variables.insert(variable, routed);
        // Some releases stop deferring tools behind any other URL.
        if variable == BASE_URL
            && variables.get(BASE_URL).is_none()
            && !variables.values.contains_key(TOOL_SEARCH)
        {
            setup.launch.variables.insert(TOOL_SEARCH, "true".into());
        }
    }
    let payers = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]
        .into_iter()
        .chain(CLOUDS.map(|(switch, ..)| switch));
    if on_bedrock.is_empty()
        && payers
            .filter_map(|name| variables.get(name))
            .next()
            .is_none()
    {
        setup.launch.login = PaymentMethod::Subscription;
    }
    settings.env.extend(
        setup
            .launch
            .variables
            .iter()
            .map(|(name, value)| (name.to_string(), value.as_str().into())),
    );
    settings.permissions.allow.extend(
        setup
            .proxy
            .readable_folders()
            .iter()
            .map(|folder| read_rule(folder)),
    );
    if !variables.has_status_line
        && !setup.proxy.is_standing()
        && let Some(line) = setup.proxy.command_line("statusline")
    {
        // The settings may hold a password, which a command's own text would show to `ps`.
        let script = setup.write("status-line.sh", &line)?;
        let command = format!("sh {}", shell_word(&script));
        let status_line = json!({"type": "command", "command": command, "refreshInterval": STATUS_REFRESH_SECONDS});
        settings.other.insert(STATUS_LINE.into(), status_line);
    }
    let file = setup.write(
        "claude-settings.json",
        &serde_json::to_string_pretty(&settings)?,
    )?;
    setup.launch.arguments = vec!["--settings".into(), file];
    // What it may read depends on the folder in which it is started.
    setup.launch.last_argument_from = Some("spill-folders --claude-settings");
    Ok(())
}

/// The path and content for a copy of a settings file of ours, in which these folders may be read.
pub fn settings_with(file: &Path, readable: &[PathBuf]) -> anyhow::Result<(PathBuf, Vec<u8>)> {
    let mut settings: ClaudeSettings = read_json(file)?;
    settings
        .permissions
        .allow
        .extend(readable.iter().map(|folder| read_rule(folder)));
    // The first folder is the project's, and agents may run in several projects at once.
    let project = readable
        .first()
        .and_then(|folder| folder.file_name())
        .unwrap_or_default();
    let copy = file.with_extension(format!("{}.json", project.display()));
    Ok((copy, serde_json::to_vec_pretty(&settings)?))
}

/// A cloned repository must not choose who can read the user's calls, however much it is trusted.
fn take_network(setup: &mut LaunchBuilder, variables: &EffectiveVariables) {
    setup.bypass_http_proxy(|name| variables.get(name));
    setup.launch.network = variables.users_own.clone();
    for (name, value) in variables
        .values
        .iter()
        .filter(|(name, _)| network::is_variable(name))
    {
        if variables.users_own.get(name) != Some(value) {
            let advice = "set it in your environment or in ~/.claude/settings.json";
            setup.launch.warnings.push(format!(
                "{name} is not taken from a project's settings; {advice}"
            ));
        }
    }
}

fn route_bedrock(
    setup: &mut LaunchBuilder,
    service: &bedrock::BedrockService,
    variables: &EffectiveVariables,
) {
    let is_fixed = |name| Some((name, variables.fixed.get(name)?));
    // Managed settings may choose the account, but a project that is not trusted may not.
    let is_foreign = |name: &&str| variables.values.get(*name) != variables.users_own.get(*name);
    let account = network::AWS_ACCOUNT.into_iter().chain([
        service.switch,
        "AWS_REGION",
        "AWS_DEFAULT_REGION",
    ]);
    match [service.base_url]
        .into_iter()
        .chain(account.filter(is_foreign))
        .find_map(is_fixed)
    {
        Some((name, why)) => setup.cannot_route(name, why),
        None => {
            let mut set = variables.values.clone();
            set.retain(|_, value| is_on(value));
            service.route(setup, set);
        }
    }
}

/// Claude Code takes only one `--settings`, so the user's becomes the base of ours.
fn take_given_settings(setup: &mut LaunchBuilder) -> anyhow::Result<ClaudeSettings> {
    let given = setup.option_values(&["--settings"]).pop();
    setup.remove_option(&["--settings"], |_| true);
    match given {
        None => Ok(ClaudeSettings::default()),
        Some(json) if json.trim_start().starts_with('{') => serde_json::from_str(&json)
            .ok()
            .context("--settings is not valid JSON"),
        Some(file) => {
            let path = setup.environment.folder.join(file);
            ensure!(
                path.exists(),
                "--settings names {}, which does not exist",
                path.display()
            );
            read_json(&path)
        }
    }
}

fn variables(setup: &LaunchBuilder, given: &ClaudeSettings) -> anyhow::Result<EffectiveVariables> {
    let environment = setup.environment;
    let values = environment.variables.clone();
    let users_own = environment.variables.clone();
    let mut variables = EffectiveVariables {
        values,
        users_own,
        fixed: BTreeMap::new(),
        has_status_line: false,
    };
    let state = environment
        .user_folder("CLAUDE_CONFIG_DIR", "")
        .join(".claude.json");
    let state: ClaudeSettings = read_json(&state).unwrap_or_default();
    variables.apply(&state, true, None);

    let user = environment
        .user_folder("CLAUDE_CONFIG_DIR", ".claude")
        .join("settings.json");
    let project = |name: &str| environment.folder.join(".claude").join(name);
    let files = [
        ("user", user.clone()),
        ("project", project("settings.json")),
        ("local", project("settings.local.json")),
    ];
    let sources = setup.option_values(&["--setting-sources"]).pop();
    for (_, path) in files
        .iter()
        .filter(|(source, _)| sources.as_ref().is_none_or(|list| list.contains(source)))
    {
        // A cloned repository must not choose where the user's key goes.
        let is_trusted = *path == user || trusts(&state, &environment.folder);
        let why = || {
            format!(
                "{} sets it, and Claude Code does not yet trust this folder",
                path.display()
            )
        };
        variables.apply(&read_json(path)?, *path == user, (!is_trusted).then(why));
    }
    variables.apply(given, true, None);
    for path in managed::managed_files() {
        variables.apply(
            &read_json(&path)?,
            true,
            Some(format!("{} sets it", path.display())),
        );
    }
    Ok(variables)
}

fn trusts(state: &ClaudeSettings, folder: &Path) -> bool {
    let accepted = |folder: &Path| {
        state.other.get("projects")?.get(folder.to_str()?)?["hasTrustDialogAccepted"].as_bool()
    };
    folder
        .ancestors()
        .any(|folder| accepted(folder) == Some(true))
}

/// The variable that decides where calls go, and the URL that it stands for.
fn endpoint(
    setup: &mut LaunchBuilder,
    variables: &EffectiveVariables,
) -> Option<(&'static str, String)> {
    let (variable, url) = match CLOUDS
        .into_iter()
        .find(|(switch, ..)| variables.get(switch).is_some())
    {
        None => (BASE_URL, variables.get(BASE_URL).unwrap_or(DEFAULT_URL)),
        Some((_, _, Some(variable))) if let Some(url) = variables.get(variable) => (variable, url),
        Some((_, cloud, variable)) => {
            let why = variable.map_or("its requests are signed".into(), |variable| {
                format!("set {variable} to its URL")
            });
            setup.cannot_route(cloud, &why);
            return None;
        }
    };
    if let Some(why) = variables.fixed.get(variable) {
        setup.cannot_route(variable, why);
        return None;
    }
    Some((variable, url.to_owned()))
}

/// Unlike `--add-dir`, this allows no writing. A rule is a gitignore pattern, with `//` for the root.
fn read_rule(folder: &Path) -> String {
    let mut rule = String::from("Read(/");
    for character in folder.to_string_lossy().chars() {
        if "\\*?[]()".contains(character) {
            rule.push('\\');
        }
        rule.push(character);
    }
    rule + "/**)"
}
