use std::path::{Path, PathBuf};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "there is no store {0} yet; `longhaul import` fills one from your agents' own logs, and `longhaul run` as you work"
    )]
    Missing(String),
    #[error(
        "the store was written by a newer longhaul (schema {found}; this one knows {known}); upgrade longhaul"
    )]
    Newer { found: usize, known: usize },
    #[error(
        "the store has schema {found} and this longhaul needs {known}; start `longhaul serve` to upgrade it"
    )]
    Older { found: usize, known: usize },
    #[error("the store is busy or locked")]
    Busy,
    #[error("the store is corrupt: {0}")]
    Corrupt(String),
    #[error("the store is out of reach: {0}")]
    Unreachable(String),
    #[error("the store failed: {0}")]
    Database(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{}: {cause}", path.display())]
    File {
        path: PathBuf,
        cause: std::io::Error,
    },
}

impl StoreError {
    pub(crate) fn file(path: &Path) -> impl FnOnce(std::io::Error) -> StoreError {
        move |cause| StoreError::File {
            path: path.to_owned(),
            cause,
        }
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> StoreError {
        StoreError::Corrupt(format!("a record cannot be read ({error})"))
    }
}
