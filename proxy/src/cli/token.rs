//! `longhaul token`.

use std::process::ExitCode;

use anyhow::Context;
use clap::{Subcommand, ValueEnum};
use longhaul_config::Config;
use longhaul_engine::label;
use longhaul_store::{Access, Store, StoreError, Token, TokenHash, TokenRole};

use super::output::{print, table, time};
use crate::host::clock::Clock;

#[derive(Subcommand)]
pub enum Command {
    /// Make a token for the tenant that --tenant names, and print it once
    Create {
        #[arg(long, value_enum, default_value_t = RoleName::Agent)]
        role: RoleName,
        /// A note on who has it
        #[arg(long, default_value = "", hide_default_value = true)]
        label: String,
    },
    /// List every tenant's tokens
    List,
    /// End a token, on every replica within seconds
    Revoke {
        /// The id that `token list` shows
        id: String,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum RoleName {
    /// May send model calls
    Agent,
    /// May also use the dashboard and the API
    Admin,
}

impl Command {
    pub fn run(self, config: &Config) -> anyhow::Result<ExitCode> {
        let open = |access| Store::open(&config.data_dir, config.store.as_deref(), access);
        let store = match open(Access::Command) {
            // The first token is made before the first start.
            Err(StoreError::Missing(_)) if matches!(self, Command::Create { .. }) => {
                open(Access::Serve)?
            }
            opened => opened?,
        };
        match self {
            Command::Create { role, label } => create(&store, &config.tenant, role, &label)?,
            Command::List => list(store.tokens()?)?,
            Command::Revoke { id } => revoke(&store, id.trim())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Only the token goes to standard output, so that a script can take it.
fn create(store: &Store, tenant: &str, role: RoleName, note: &str) -> anyhow::Result<()> {
    let role = match role {
        RoleName::Agent => TokenRole::Agent,
        RoleName::Admin => TokenRole::Admin,
    };
    let secret = store.create_token(tenant, role, &label(note), Clock::System.now())?;
    eprintln!(
        "Made {role} token {} for tenant {tenant}. It is not shown again.",
        TokenHash::of(&secret).id()
    );
    println!("{secret}");
    Ok(())
}

fn list(tokens: Vec<Token>) -> std::io::Result<()> {
    if tokens.is_empty() {
        return print("There is no token. `longhaul token create` makes one.");
    }
    let row = |token: Token| {
        [
            token.hash.id(),
            token.tenant,
            token.role.to_string(),
            token.label,
            time(token.created_at),
            token.revoked_at.map(time).unwrap_or_default(),
        ]
    };
    print(table(
        ["ID", "TENANT", "ROLE", "LABEL", "CREATED", "REVOKED"],
        tokens.into_iter().map(row),
    ))
}

/// Also takes the token itself, for one that was found where it should not be.
fn revoke(store: &Store, id: &str) -> anyhow::Result<()> {
    let is_match = |token: &Token| token.hash.id() == id || token.hash == TokenHash::of(id);
    let token = store
        .tokens()?
        .into_iter()
        .find(is_match)
        .context("no token has that id; see `longhaul token list`")?;
    store.revoke_token(token.hash, Clock::System.now())?;
    println!(
        "Revoked {} token {} of tenant {}.",
        token.role,
        token.hash.id(),
        token.tenant
    );
    Ok(())
}
