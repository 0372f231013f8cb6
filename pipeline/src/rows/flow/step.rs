//! A step as a job's file writes it.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

const MIN_KEY_BYTES: usize = 16;

/// One `[[steps]]` table. `docs/steps.md` is the manual.
///
/// It serializes for fingerprints, which are stored: not as it is written, and without a mask's key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written")]
pub struct Step {
    /// Patterns for the tables that it works on. Empty means all.
    pub(super) tables: Vec<String>,
    pub(super) action: Action,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(super) enum Action {
    Filter(String),
    Derive(BTreeMap<String, String>),
    Rename(BTreeMap<String, String>),
    Select(Vec<String>),
    Drop(Vec<String>),
    Cast(BTreeMap<String, String>),
    Mask(Mask),
    Lookup(Lookup),
    Dedupe(Vec<String>),
    Sql(Sql),
}

impl Action {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Filter(_) => "filter",
            Self::Derive(_) => "derive",
            Self::Rename(_) => "rename",
            Self::Select(_) => "select",
            Self::Drop(_) => "drop",
            Self::Cast(_) => "cast",
            Self::Mask(_) => "mask",
            Self::Lookup(_) => "lookup",
            Self::Dedupe(_) => "dedupe",
            Self::Sql(_) => "sql",
        }
    }

    /// Whether what it yields depends on earlier batches, so that it cannot resume.
    pub(super) fn remembers(&self) -> bool {
        matches!(self, Self::Dedupe(_) | Self::Sql(_))
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Filter(text) | Self::Sql(Sql { query: text, .. }) => text.trim().is_empty(),
            Self::Derive(pairs) | Self::Rename(pairs) | Self::Cast(pairs) => pairs.is_empty(),
            Self::Select(names) | Self::Drop(names) => names.is_empty(),
            Self::Mask(mask) => mask.columns().next().is_none(),
            Self::Lookup(lookup) => lookup.on.is_empty(),
            Self::Dedupe(_) => false,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Mask {
    pub hash: Vec<String>,
    #[serde(skip_serializing)]
    pub key: Secret,
    pub partial: BTreeMap<String, Shown>,
    pub null: Vec<String>,
}

impl Mask {
    pub(super) fn columns(&self) -> impl Iterator<Item = &String> {
        self.hash.iter().chain(self.partial.keys()).chain(&self.null)
    }

    fn validate(&self) -> Result<(), String> {
        if !self.hash.is_empty() && self.key.0.len() < MIN_KEY_BYTES {
            return Err(format!("`hash` needs a secret `key` of at least {MIN_KEY_BYTES} bytes"));
        }
        let mut seen = HashSet::new();
        let twice = self.columns().find(|name| !seen.insert(*name));
        twice.map_or(Ok(()), |name| Err(format!("column {name} is masked twice; keep one of its masks")))
    }
}

#[derive(Clone, Default, PartialEq, Deserialize)]
pub(super) struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

/// How many characters at each end a partial mask leaves.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Shown {
    pub first: usize,
    pub last: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Lookup {
    pub from: Other,
    /// Our column, and the one that it must equal there.
    pub on: BTreeMap<String, String>,
    /// A new column, and the one there that fills it.
    #[serde(default)]
    pub add: BTreeMap<String, String>,
    #[serde(default)]
    pub missing: Missing,
}

/// What becomes of a row that a lookup finds nothing for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Missing {
    #[default]
    Null,
    Drop,
    Stop,
}

/// A table or data file beside the job's input.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Other {
    /// The default is the job's own database.
    pub connection: Option<String>,
    pub table: Option<String>,
    pub path: Option<PathBuf>,
    pub encoding: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(super) struct Sql {
    pub query: String,
    /// Of the result. The default is that of the first of the job's tables that the query reads.
    pub name: Option<String>,
    pub key: Vec<String>,
    pub sources: BTreeMap<String, Other>,
}

/// Flat, so that a misspelt key is an unknown field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    tables: Option<Vec<String>>,
    filter: Option<String>,
    derive: Option<BTreeMap<String, String>>,
    rename: Option<BTreeMap<String, String>>,
    select: Option<Vec<String>>,
    drop: Option<Vec<String>>,
    cast: Option<BTreeMap<String, String>>,
    mask: Option<Mask>,
    lookup: Option<Lookup>,
    dedupe: Option<Vec<String>>,
    sql: Option<String>,
    name: Option<String>,
    key: Option<Vec<String>>,
    sources: Option<BTreeMap<String, Other>>,
}

impl TryFrom<Written> for Step {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let Written { tables, name, key, sources, .. } = written;
        if written.sql.is_none() && (name.is_some() || key.is_some() || sources.is_some()) {
            return Err("only an `sql` step takes `name`, `key` and `sources`".into());
        }
        if tables.as_ref().is_some_and(Vec::is_empty) {
            return Err("the step's `tables` is empty; leave it out to work on every table".into());
        }
        let sql = |query| Sql { query, name, key: key.unwrap_or_default(), sources: sources.unwrap_or_default() };
        let actions = [
            written.filter.map(Action::Filter),
            written.derive.map(Action::Derive),
            written.rename.map(Action::Rename),
            written.select.map(Action::Select),
            written.drop.map(Action::Drop),
            written.cast.map(Action::Cast),
            written.mask.map(Action::Mask),
            written.lookup.map(Action::Lookup),
            written.dedupe.map(Action::Dedupe),
            written.sql.map(sql).map(Action::Sql),
        ];
        let mut actions = actions.into_iter().flatten();
        let choices = "a step needs one of filter, derive, rename, select, drop, cast, mask, lookup, dedupe and sql";
        let action = actions.next().ok_or(choices)?;
        if let Some(second) = actions.next() {
            let (first, second) = (action.name(), second.name());
            return Err(format!("`{first}` and `{second}` are in one step; give each its own [[steps]], in order"));
        }
        if action.is_empty() {
            return Err(format!("the step's `{}` is empty", action.name()));
        }
        if let Action::Mask(mask) = &action {
            mask.validate()?;
        }
        Ok(Self { tables: tables.unwrap_or_default(), action })
    }
}
