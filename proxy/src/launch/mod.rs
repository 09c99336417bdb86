//! Starting a harness in front of the proxy, without editing the user's files. Each harness has a file here.

mod bedrock;
pub mod child;
mod claude;
mod codex;
pub mod consent;
pub mod control;
pub mod daemon;
mod gemini;
mod invocation;
mod opencode;
mod pi;
pub mod policy;
pub mod report;
mod sdk;
pub mod service;
mod setup;
pub mod watch;

use std::path::Path;

pub use claude::{BASE_URL as CLAUDE_BASE_URL, settings_with as claude_settings_with};
pub use invocation::Invocation;
pub use setup::{Environment, Setup};

use crate::upstream::egress::Egress;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Harness {
    Claude,
    Codex,
    Gemini,
    Opencode,
    Pi,
    /// Any program that honours the SDKs' base-URL variables
    Sdk,
}

impl Harness {
    pub const NAMED: [Harness; 5] = [Harness::Claude, Harness::Codex, Harness::Gemini, Harness::Opencode, Harness::Pi];

    pub fn of_program(program: &str) -> Harness {
        let name = Path::new(program).file_name().unwrap_or_default();
        Harness::NAMED.into_iter().find(|harness| name == harness.program()).unwrap_or(Harness::Sdk)
    }

    pub fn program(self) -> &'static str {
        match self {
            Harness::Claude => "claude",
            Harness::Codex => "codex",
            Harness::Gemini => "gemini",
            Harness::Opencode => "opencode",
            Harness::Pi => "pi",
            Harness::Sdk => "sdk",
        }
    }

    /// Its name in the ledger.
    pub fn label(self) -> &'static str {
        match self {
            Harness::Claude => "claude-code",
            Harness::Gemini => "gemini-cli",
            Harness::Sdk => "unknown",
            _ => self.program(),
        }
    }

    /// Adds what this harness needs to `setup`.
    pub fn prepare(self, setup: &mut Setup) -> anyhow::Result<()> {
        let environment = setup.environment;
        setup.run.egress = Egress::default();
        setup.bypass_http_proxy(|name| environment.get(name));
        setup.take_network(|name| environment.get(name));
        match self {
            Harness::Claude => claude::prepare(setup),
            Harness::Codex => codex::prepare(setup),
            Harness::Gemini => gemini::prepare(setup),
            Harness::Opencode => opencode::prepare(setup),
            Harness::Pi => pi::prepare(setup),
            Harness::Sdk => sdk::prepare(setup),
        }?;
        let network = &mut setup.run.egress.network;
        if matches!(self, Harness::Claude | Harness::Gemini | Harness::Pi) {
            *network = network.clone().read_like_node();
        }
        setup.warnings.extend(network.problems());
        Ok(())
    }
}
