//! The proxy's side of pointing a harness at it: the run, its routes and its files.

use std::path::PathBuf;

use anyhow::Context;
use longhaul_config::Config;
use longhaul_harnesses::launch::{
    Launch, LaunchBuilder, PolicyCheck, ProxySide, RoutingObstacle, SCRIPT_SETTINGS,
};
use longhaul_harnesses::{Environment, Harness, Variables};
use longhaul_strategies::words::shell_word;
use serde_json::json;
use tokio::runtime::Handle;

use super::{Invocation, control};
use crate::host::blocking;
use crate::host::private_file::write_private;
use crate::upstream::aws::AwsAccount;
use crate::upstream::egress::Egress;
use crate::upstream::names::{signs_for, upstream_of};
use crate::upstream::network::Network;
use crate::upstream::runs::{Run, Runs};

/// Where a harness's script lists the providers that it could not route, one a line.
const UNROUTED_FILE: &str = "unrouted.txt";

pub struct Preparation<'a> {
    config: &'a Config,
    runs: Runs,
    pub run: Run,
    pub spill_folder: PathBuf,
    /// Finds the parts of the spill folder that belong to the project.
    pub find_readable_folders: Option<&'a (dyn Fn() -> Vec<PathBuf> + Sync)>,
    pub secret_file: PathBuf,
    /// How the harness calls longhaul, as for its status line.
    pub longhaul: Option<Invocation>,
}

impl<'a> Preparation<'a> {
    pub fn new(config: &'a Config, run: Run) -> Preparation<'a> {
        let runs = Runs::new(&config.data_dir);
        Preparation {
            secret_file: runs.secret_file(),
            spill_folder: config.spill_folder(),
            find_readable_folders: None,
            longhaul: None,
            config,
            runs,
            run,
        }
    }

    /// How to start `program`. The run gets the routes and the network that it needs.
    pub fn launch(
        &mut self,
        environment: &Environment,
        program: &str,
        arguments: &[String],
    ) -> anyhow::Result<Launch> {
        let harness = Harness::of_program(program);
        let mut setup = LaunchBuilder::new(self, environment, program, arguments);
        (harness.prepare)(&mut setup)?;
        let mut launch = setup.launch;
        let mut network = Network::of_variables(
            |name| launch.network.get(name).cloned(),
            &environment.folder,
        );
        if harness.proxies_like_node {
            network = network.read_like_node();
        }
        launch.warnings.extend(network.problems());
        self.run.egress = Egress {
            network,
            aws: account(&launch.aws),
            lacks_secrets: false,
        };
        Ok(launch)
    }

    /// Where the harness's script lists the providers that it cannot route. `None` if it has no script.
    pub fn unrouted_file(&self) -> Option<PathBuf> {
        let folder = self.runs.folder(&self.run.id).ok()?;
        folder
            .join(SCRIPT_SETTINGS)
            .exists()
            .then(|| folder.join(UNROUTED_FILE))
    }
}

impl ProxySide for Preparation<'_> {
    fn host(&self) -> String {
        control::address(self.config.listen).ip().to_string()
    }

    fn route(&mut self, url: &str) -> anyhow::Result<String> {
        let path = self.run.route(url, self.config, &self.runs)?;
        Ok(format!("{}{path}", control::origin(self.config.listen)))
    }

    fn signs_for(&self, url: &str) -> bool {
        let Ok(url) = url.parse() else {
            return false;
        };
        let (upstream, ..) = upstream_of(&url, self.config);
        signs_for(self.config, &upstream)
    }

    fn aws_region(&self, variables: &Variables) -> Option<String> {
        let account = account(variables);
        account
            .region
            .clone()
            .or_else(|| blocking(|| Handle::current().block_on(account.region_of_profile())))
    }

    fn is_standing(&self) -> bool {
        self.run.pid.is_none()
    }

    fn readable_folders(&self) -> Vec<PathBuf> {
        self.find_readable_folders.map(blocking).unwrap_or_default()
    }

    fn write(&self, name: &str, content: &str) -> anyhow::Result<PathBuf> {
        let path = self.runs.folder(&self.run.id)?.join(name);
        write_private(&path, content.as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    fn command_line(&self, arguments: &str) -> Option<String> {
        Some(self.longhaul.as_ref()?.line(arguments, shell_word))
    }

    fn script_settings(&self) -> anyhow::Result<String> {
        let settings = json!({
            "origin": control::origin(self.config.listen),
            "run": self.run.id,
            "isStanding": self.is_standing(),
            "longhaul": self.longhaul,
            "secretFile": self.secret_file,
            "spillRoot": self.spill_folder,
            "unroutedFile": self.runs.folder(&self.run.id)?.join(UNROUTED_FILE),
        });
        Ok(settings.to_string())
    }
}

fn account(variables: &Variables) -> AwsAccount {
    AwsAccount::of_variables(|name| variables.get(name).cloned())
}

/// Why the program must not be pointed at the proxy, if there is a reason.
pub fn obstacle(inquiry: &PolicyCheck) -> anyhow::Result<Option<RoutingObstacle>> {
    match Harness::of_program(inquiry.program).obstacle {
        Some(find) => find(inquiry),
        None => Ok(None),
    }
}

/// The obstacle's variable as the user has set it, before any `longhaul env` or enclosing run pointed it at the proxy.
pub fn users_url(
    obstacle: &RoutingObstacle,
    config: &Config,
    environment: &Environment,
) -> Option<String> {
    let url = environment.get(obstacle.variable)?;
    match Runs::new(&config.data_dir).destination(url) {
        Some(url) if url == obstacle.default_url => None,
        Some(gateway) => Some(gateway),
        None => Some(url.to_owned()),
    }
}
