//! What the harnesses' modules need to start one in front of the proxy, without editing the user's files.

mod login;
pub mod network;
mod obstacle;
mod setup;

use std::path::PathBuf;

pub use login::PaymentMethod;
pub(crate) use login::{login_by_words, read_logins};
pub use obstacle::{ConsentAnswers, PolicyCheck, RoutingObstacle};
pub use setup::{Launch, LaunchBuilder};

use crate::Variables;

/// The file of a run that `redirect.mjs` reads.
pub const SCRIPT_SETTINGS: &str = "redirect.json";

/// The proxy's side of one run.
pub trait ProxySide {
    /// The address at which it listens, without the port.
    fn host(&self) -> String;

    /// Its URL for `url`.
    fn route(&mut self, url: &str) -> anyhow::Result<String>;

    /// Whether the settings let it sign calls to this URL.
    fn signs_for(&self, url: &str) -> bool;

    /// The region of the AWS account that these variables name.
    fn aws_region(&self, variables: &Variables) -> Option<String>;

    /// The run is that of `longhaul env`, which serves every project and never ends.
    fn is_standing(&self) -> bool;

    /// The spill folders that the agent may read. Empty for a standing run.
    fn readable_folders(&self) -> Vec<PathBuf>;

    /// Writes a private file that lasts as long as the run.
    fn write(&self, name: &str, content: &str) -> anyhow::Result<PathBuf>;

    /// A line of sh that calls longhaul with these arguments and the proxy's settings.
    fn command_line(&self, arguments: &str) -> Option<String>;

    /// The JSON that `redirect.mjs` reads.
    fn script_settings(&self) -> anyhow::Result<String>;
}
