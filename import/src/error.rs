//! Why a file could not be read at all. What was read and not translated is a gap, and no error.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    pub(crate) path: PathBuf,
    pub(crate) problem: Problem,
}

/// None of these quotes the file, which may hold passwords.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    #[error("cannot read it: {0}; check its name and permissions")]
    Unreadable(io::Error),
    #[error("it is over the limit of {0} {1}; is it the right file? If so, split it")]
    Over(usize, &'static str),
    #[error("it is not {0} text; save it as UTF-8")]
    Encoding(&'static str),
    #[error("it declares an encoding that Ferry does not know; save it as UTF-8, and declare that")]
    UnknownEncoding,
    #[error("it is not valid JSON: {0}; correct it there")]
    Json(serde_json::Error),
    #[error("it is not valid XML: {0}; correct it, or save it again from Spoon")]
    Xml(roxmltree::Error),
    #[error("it is no DataX job, Kettle transformation or Kettle job; give a .json, .ktr or .kjb file")]
    Foreign,
    #[error("it has no {0}; is it the right file?")]
    Lacks(&'static str),
}

impl Problem {
    pub(crate) fn of(self, path: &Path) -> Error {
        Error { path: path.to_owned(), problem: self }
    }
}

pub(crate) fn within(limit: usize, count: usize, what: &'static str) -> Result<(), Problem> {
    if count > limit { Err(Problem::Over(limit, what)) } else { Ok(()) }
}
