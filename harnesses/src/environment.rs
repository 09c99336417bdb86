//! The user's variables and files, as a harness would find them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::Context;
use rustix::fs::{Access, access};
use serde::de::DeserializeOwned;

pub type Variables = BTreeMap<String, String>;

/// What the harness would start with if longhaul were not there.
#[derive(Clone, Default)]
pub struct Environment {
    pub variables: Variables,
    pub folder: PathBuf,
}

impl Environment {
    pub fn current() -> io::Result<Environment> {
        let text = env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Ok(Environment {
            variables: text.collect(),
            folder: env::current_dir()?,
        })
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    /// Where the shell would find `program`.
    pub fn locate(&self, program: &str) -> Option<PathBuf> {
        let is_program = |path: &PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok();
        if program.contains('/') {
            return Some(PathBuf::from(program)).filter(is_program);
        }
        env::split_paths(self.get("PATH")?)
            .map(|folder| folder.join(program))
            .find(is_program)
    }

    /// The folder that `variable` names, or else `default` in the home folder.
    pub fn user_folder(&self, variable: &str, default: &str) -> PathBuf {
        let home = Path::new(self.get("HOME").unwrap_or("/"));
        self.get(variable)
            .map_or_else(|| home.join(default), PathBuf::from)
    }
}

/// One of the harness's own files, without a byte order mark. A missing file is `None`.
pub(crate) fn read_text(path: &Path) -> anyhow::Result<Option<String>> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// A missing or blank file gives the default.
pub fn read_json<T: DeserializeOwned + Default>(path: &Path) -> anyhow::Result<T> {
    let Some(text) = read_text(path)?.filter(|text| !text.trim().is_empty()) else {
        return Ok(T::default());
    };
    // The parser's message may quote a value, and these files hold keys.
    serde_json::from_str(&text).map_err(|error| {
        anyhow::anyhow!(
            "{}, line {}: not the JSON expected",
            path.display(),
            error.line()
        )
    })
}

/// Whether the text of a `.env` file sets the variable.
pub(crate) fn assigns(dotenv: &str, variable: &str) -> bool {
    let assigned = dotenv.lines().filter_map(|line| line.split_once('='));
    assigned
        .map(|(name, _)| name.trim().trim_start_matches("export "))
        .any(|name| name == variable)
}
