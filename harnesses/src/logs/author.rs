//! The harness that wrote a log.

use longhaul_providers::Api;
use longhaul_strategies::Habits;

/// As much of a harness's description as is needed to interpret its log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogAuthor {
    pub(crate) name: &'static str,
    /// The API on which it calls any model but Claude and Gemini, if it has only one.
    pub(crate) api: Option<Api>,
    /// The model of a log that names none.
    pub(crate) unnamed_model: &'static str,
}

impl LogAuthor {
    pub(crate) const UNKNOWN: LogAuthor = LogAuthor {
        name: Habits::UNKNOWN.name,
        api: None,
        unnamed_model: "unknown",
    };

    /// The harness's name in the ledger.
    pub fn name(&self) -> &'static str {
        self.name
    }
}

impl Default for LogAuthor {
    fn default() -> LogAuthor {
        LogAuthor::UNKNOWN
    }
}
