//! Errors, sorted by whose move it is.

use std::io;
use std::path::{Path, PathBuf};

use ferry_platform::remedy;

use crate::config::ConfigError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The command asks for something that does not exist or makes no sense.
    #[error("{0}")]
    Usage(String),
    /// The running node could not do as asked.
    #[error("{0}")]
    Failed(String),
    #[error("no node is running in {0}; start it with `ferry -C {0} node`")]
    NotRunning(PathBuf),
    #[error("{0} is not a node's folder, as it has no node.toml; name one with `-C DIR`")]
    NoNode(PathBuf),
    #[error("a node is already running in {0}; stop it first")]
    AlreadyRunning(PathBuf),
    #[error("the node stopped; it takes up the work again when it is back")]
    Interrupted,
    #[error("cannot use {path}: {cause}; {}", remedy::for_own_file(cause))]
    Io { path: PathBuf, cause: io::Error },
    #[error("cannot use the node's history: {0}; {remedy}", remedy = crate::database::remedy(.0))]
    History(#[from] rusqlite::Error),
    #[error(transparent)]
    Transport(#[from] ferry_transport::Error),
    #[error(transparent)]
    Pipeline(#[from] ferry_pipeline::Error),
}

impl Error {
    /// Whether the remedy lies in the command line or the configuration, rather than in the work.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Config(_) | Self::Usage(_))
    }

    pub(crate) fn no_thread(cause: io::Error) -> Self {
        Self::Failed(format!("cannot start a thread: {cause}; raise the limit"))
    }

    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}
