//! The formats, and the extensions that stand for them.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::Deserialize;

use crate::{Error, ErrorKind, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Csv,
    /// Also reads the older `.xls`.
    Xlsx,
    Jsonl,
    Json,
    Xml,
    Parquet,
}

impl Format {
    pub(crate) const ALL: [Self; 6] = [Self::Csv, Self::Xlsx, Self::Jsonl, Self::Json, Self::Xml, Self::Parquet];

    /// By the extension, in either case.
    pub fn of_path(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_str()?.to_ascii_lowercase();
        Self::ALL.into_iter().find(|format| format.extensions().contains(&extension.as_str()))
    }

    /// Whether files of this format have an encoding.
    pub fn is_text(self) -> bool {
        !matches!(self, Self::Xlsx | Self::Parquet)
    }

    /// The first is the format's name.
    fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Csv => &["csv", "tsv", "psv", "txt"],
            Self::Xlsx => &["xlsx", "xlsm", "xls"],
            Self::Jsonl => &["jsonl", "ndjson"],
            Self::Json => &["json"],
            Self::Xml => &["xml"],
            Self::Parquet => &["parquet"],
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.extensions()[0])
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|format| name.eq_ignore_ascii_case(format.extensions()[0])).ok_or_else(|| {
            Error::new(
                ErrorKind::Config,
                format!("{name:?} is no format"),
                "use csv, xlsx, jsonl, json, xml or parquet",
            )
        })
    }
}
