//! The node's own folders. `format` and `follow` say which connector reads or writes them.

use serde::Deserialize;

use super::{Flaw, Inbox, Origin, Server, Settings, Shared, suggest};
use crate::Finding;
use crate::files::{InboxKeys, SourceKeys};
use crate::rows::{Format, data_files, hive_files, logs};

#[derive(Debug, PartialEq)]
pub(super) struct Local;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum InboxFormat {
    Csv,
    Xlsx,
    Jsonl,
    Parquet,
    Hive,
}

impl Server for Local {
    fn kind(&self) -> &'static str {
        "files"
    }

    fn check(&self) -> Vec<Finding> {
        Vec::new()
    }

    fn opening(&self) -> Option<String> {
        None
    }

    fn source(&self, keys: &Settings<'_>) -> Result<Origin, Flaw> {
        if !keys.has("path") {
            return Err(keys.lacks(&["path", "connection"], "give a `path` for files, or a `connection` for tables"));
        }
        let format = source_format(keys)?;
        if logs::is_meant(keys, format.as_deref())? {
            return logs::source(keys);
        }
        let keys = &keys.without(&["follow"]);
        match format {
            Some(_) => data_files::source(keys),
            None => keys.read::<SourceKeys>("a job that sends files")?.local(keys),
        }
    }

    fn inbox(&self, keys: &Settings<'_>) -> Result<Shared<dyn Inbox>, Flaw> {
        if !keys.has("path") {
            return Err(keys.lacks(&["path", "connection"], "an inbox has either a `path` or a `connection`; give one"));
        }
        match keys.get("format")? {
            Some(InboxFormat::Hive) => hive_files::inbox(keys),
            Some(_) => data_files::inbox(keys),
            None => keys.read::<InboxKeys>("an inbox for files")?.local(keys),
        }
    }
}

fn source_format(keys: &Settings<'_>) -> Result<Option<String>, Flaw> {
    let of_data = Format::ALL.map(|format| format.to_string());
    let known = || of_data.iter().map(String::as_str).chain(logs::FORMATS);
    match keys.get::<String>("format")? {
        Some(name) if known().all(|it| it != name) => {
            Err(keys.refuse("format", format!("unknown value `{name}`; {}", suggest(&name, known()))))
        }
        format => Ok(format),
    }
}
