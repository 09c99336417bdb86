//! An organisation's policy may stand against routing a harness. It is then started without longhaul.

use std::path::PathBuf;

use crate::Environment;

pub struct PolicyCheck<'a> {
    pub environment: &'a Environment,
    pub program: &'a str,
    /// `None` for `longhaul env`, after which any command may be started.
    pub arguments: Option<&'a [String]>,
    pub answers: &'a dyn ConsentAnswers,
}

/// Whether the user lets an organisation's calls be routed.
pub trait ConsentAnswers {
    /// An earlier answer for this organisation, or else the answer to `question` if that can be asked.
    fn for_organisation(&self, id: &str, question: &str) -> anyhow::Result<Option<bool>>;

    /// Where they are kept.
    fn file(&self) -> PathBuf;
}

pub struct RoutingObstacle {
    /// The title of the harness that must go direct.
    pub harness: &'static str,
    pub reason: String,
    /// The variable that must not point at the proxy, and the URL that holds without it.
    pub variable: &'static str,
    pub default_url: &'static str,
}
