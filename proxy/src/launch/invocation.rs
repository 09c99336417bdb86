//! How another program calls this one with the same settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use longhaul_config::{Config, FILE_VARIABLE};

use crate::host::own_program;

#[derive(Clone, Debug, serde::Serialize)]
pub struct Invocation {
    pub program: PathBuf,
    pub variables: BTreeMap<String, String>,
}

impl Invocation {
    /// `variables` are as [`super::control::variables`] gives them. The address and the data folder are always named.
    pub fn new(
        config: &Config,
        variables: &BTreeMap<String, String>,
    ) -> anyhow::Result<Invocation> {
        let mut variables = variables.clone();
        variables.retain(|name, path| name != FILE_VARIABLE || *path != Config::default_file());
        variables.insert("LONGHAUL_LISTEN".into(), config.listen.to_string());
        variables.insert(
            "LONGHAUL_DATA_DIR".into(),
            config.data_dir.display().to_string(),
        );
        Ok(Invocation {
            program: own_program::lasting(&config.data_dir)?,
            variables,
        })
    }

    /// A command that sh and fish both take, where `quote` is the shell's own.
    pub fn line(&self, arguments: &str, quote: impl Fn(&str) -> String) -> String {
        let variables: String = self
            .variables
            .iter()
            .map(|(name, value)| format!("{name}={} ", quote(value)))
            .collect();
        let program = quote(&self.program.to_string_lossy());
        format!("{variables}{program} {arguments}")
    }
}
