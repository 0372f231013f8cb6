//! The keys of a job that reads logs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{LogSource, Syntax};
use crate::connect::{Flaw, Gait, List, Need, Origin, Parsed, Profile, Settings, Span};
use crate::files::{AfterSend, SETTLE};
use crate::rows::feed::{RowFeed, Usage, unstated_write};
use crate::rows::schema::Table;
use crate::rows::{Mode, OnError, Start, Write};
use crate::{Error, ErrorKind, Finding, Source};

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct SourceKeys {
    path: PathBuf,
    format: String,
    follow: bool,
    log_format: Option<String>,
    parameters: List<String>,
    pattern: Option<String>,
    ignore: Option<String>,
    include: List<String>,
    encoding: Option<String>,
    types: BTreeMap<String, String>,
    key: List<String>,
    start: Start,
    settle: Option<Parsed<Span>>,
}

/// Those that only logs have.
pub(crate) const FORMATS: [&str; 2] = ["nginx", "regex"];
const OWN_KEYS: [&str; 4] = ["log_format", "parameters", "pattern", "ignore"];

/// Whether a local source is one of logs. Any other is refused the keys that are for logs.
pub(crate) fn is_meant(keys: &Settings<'_>, format: Option<&str>) -> Result<bool, Flaw> {
    if format.is_some_and(|format| FORMATS.contains(&format)) || keys.get("follow")? == Some(true) {
        return Ok(true);
    }
    let Some(key) = OWN_KEYS.into_iter().find(|key| keys.has(key)) else { return Ok(false) };
    let logs = "logs, which need `follow = true` or a `format` of nginx or regex";
    Err(keys.refuse(key, format!("`{key}` is for {logs}; set one of those, or remove it")))
}

pub(crate) fn source(keys: &Settings<'_>) -> Result<Origin, Flaw> {
    let read: SourceKeys = keys.read("a job that reads logs")?;
    let refuse = |message| Err(Flaw::new(message));
    if read.format != "nginx" && (read.log_format.is_some() || !read.parameters.0.is_empty()) {
        return refuse("`log_format` and `parameters` are for `format = \"nginx\"`; remove them");
    }
    if read.follow && read.settle.is_some() {
        return refuse("a job with `follow` reads each line at once; remove `settle`");
    }
    let syntax = match (read.format.as_str(), read.pattern) {
        ("regex", Some(pattern)) => Syntax::Regex(pattern),
        ("regex", None) | (_, Some(_)) => {
            return refuse("`format = \"regex\"` and `pattern` go together; give both or neither");
        }
        ("nginx", None) => Syntax::Nginx { log_format: read.log_format, parameters: read.parameters.0 },
        ("jsonl", None) => Syntax::JsonLines,
        _ => return refuse("`follow` reads lines; set `format` to nginx, jsonl or regex"),
    };
    let source = LogSource {
        include: read.include.0,
        ignore: read.ignore,
        encoding: read.encoding,
        types: read.types,
        key: read.key.0,
        start: read.start,
        settle: (!read.follow).then(|| read.settle.map_or(SETTLE, |settle| settle.0.0)),
        ..LogSource::new(keys.place(&read.path)?, syntax)
    };
    source.validate()?;
    Ok(Origin::Rows(source.into()))
}

impl RowFeed for LogSource {
    fn profile(&self) -> Profile {
        Profile {
            kind: "data files",
            mode: Mode::Incremental,
            gait: if self.follows() { Gait::Endless } else { Gait::Resumable },
            path: Some(self.path.clone()),
            identity: "lines".into(),
            write: Some(Write::Append),
            // Anyone on the internet can write to a web log, so by default no line may stop its job.
            on_error: OnError::Quarantine,
            repeats_rows: true,
            ..Profile::default()
        }
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::of_path(self.folder(), AfterSend::Keep)]
    }

    fn validate(&self, _: &Usage, write: Option<Write>) -> crate::Result<()> {
        self.validate()?;
        match write {
            None => Err(unstated_write("logs")),
            Some(Write::Merge) if self.key.is_empty() => {
                let remedy = "name one in the source's `key`";
                Err(Error::new(ErrorKind::Config, "a log's lines have no key to merge by", remedy))
            }
            Some(_) => Ok(()),
        }
    }

    fn check(&self, _: &Usage) -> Vec<Finding> {
        self.check()
    }

    fn open(&self, usage: &Usage, state: &Path) -> crate::Result<Box<dyn Source>> {
        Self { small_batches: usage.small_batches.or(self.small_batches), ..self.clone() }.open(state)
    }

    fn snapshot(&self, _: &Usage) -> crate::Result<Box<dyn Source>> {
        self.snapshot()
    }

    fn describe(&self, _: &Usage) -> crate::Result<Vec<Table>> {
        self.describe()
    }
}
