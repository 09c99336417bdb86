//! How calls leave this machine, and in whose name. The proxy has one from its environment, and each run its own.

use longhaul_config::Config;
use longhaul_harnesses::launch::network::{self, AWS_ACCOUNT};
use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::aws::AwsAccount;
use super::network::Network;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Egress {
    pub network: Network,
    pub aws: AwsAccount,
    /// A password or key has been left out, as in a run's file.
    pub lacks_secrets: bool,
}

impl Egress {
    /// The variables that belong to one run, and so must not reach a shared proxy's environment.
    pub fn variables() -> impl Iterator<Item = &'static str> {
        network::variables().chain(AWS_ACCOUNT)
    }

    pub fn of_process() -> Egress {
        // AWS's default chain reads this process's profile and keys by itself.
        let region = |name: &str| {
            if AWS_ACCOUNT.contains(&name) {
                return None;
            }
            std::env::var(name).ok()
        };
        Egress {
            network: Network::of_process(),
            aws: AwsAccount::of_variables(region),
            lacks_secrets: false,
        }
    }

    pub fn without_secrets(&self) -> Egress {
        let network = self.network.without_secrets();
        let aws = self.aws.without_secrets();
        Egress {
            lacks_secrets: self.lacks_secrets || network != self.network || aws != self.aws,
            network,
            aws,
        }
    }

    /// Takes from `base` the region and the network settings that this lacks.
    pub fn over(mut self, base: &Egress) -> Egress {
        self.aws.region = self.aws.region.or(base.aws.region.clone());
        Egress {
            network: self.network.over(base.network.clone()),
            ..self
        }
    }

    /// Applies an upstream's settings, which take precedence.
    pub fn to(self, upstream: &str, url: &Url, config: &Config) -> Egress {
        let Some(section) = config.upstreams.get(upstream) else {
            return self;
        };
        let settings = &section.connection;
        let network = Network::of_settings(upstream, settings).over(self.network);
        Egress {
            network,
            aws: self.aws.at(url, settings),
            ..self
        }
    }
}
