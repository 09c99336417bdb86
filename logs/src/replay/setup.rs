//! The conditions under which a transcript is played.

use longhaul_config::QuotaWeights;
use longhaul_providers::Api;
use longhaul_providers::catalogue::Model;

/// The model that a transcript is played on.
#[derive(Clone)]
pub struct Setup {
    pub name: String,
    pub api: Api,
    pub model: Model,
    /// The harness asks for the long cache lifetime.
    pub long_cache: bool,
}

/// How the user pays, and how closely the run follows the engine.
#[derive(Clone, Copy)]
pub struct RunOptions {
    pub subscription: bool,
    pub weights: QuotaWeights,
    /// Whether some steps may be billed without the engine. See [`super::skipping`].
    pub may_skip: bool,
}
