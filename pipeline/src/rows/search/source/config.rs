//! What a job reads from a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Documents;
use crate::rows::database::findings;
use crate::rows::schema::Table;
use crate::rows::search::client::{Client, request};
use crate::rows::search::index::Index;
use crate::rows::search::{Cluster, covers_indexes, validate_indexes, verbatim};
use crate::{Error, ErrorKind, Finding, Remark, Result, Source};

const WRITE_BLOCKS: [&str; 3] = ["index.blocks.write", "index.blocks.read_only", "index.blocks.read_only_allow_delete"];

/// A job's source.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SearchSource {
    pub cluster: Cluster,
    /// Names, or patterns with `*`.
    pub indexes: Vec<String>,
    pub exclude: Vec<String>,
    /// JSON, in the cluster's query language. `None` takes every document.
    pub query: Option<String>,
    /// Documents are deleted once the target has them.
    pub archives: bool,
    /// All indexes go to one target, so they share their ids. A flow sets this.
    pub gathered: bool,
    /// Batches end sooner than usual, at this many rows or bytes, so that a slow rate is kept smoothly.
    pub small_batches: Option<(usize, usize)>,
}

impl SearchSource {
    /// Copies every document.
    pub fn new(cluster: Cluster, indexes: Vec<String>) -> Self {
        let (exclude, query, archives, gathered, small_batches) = Default::default();
        Self { cluster, indexes, exclude, query, archives, gathered, small_batches }
    }

    /// Finds the mistakes that show without touching the cluster.
    pub(in crate::rows::search) fn validate(&self) -> Result<()> {
        if self.indexes.is_empty() {
            return Err(invalid("the source names no indexes".into(), "list names or patterns in `indexes`"));
        }
        if self.archives && self.query.is_none() {
            let remedy = r#"say which are cold in `query`, or write '{"match_all": {}}' to move them all"#;
            return Err(invalid("an archive without a query would delete every document".into(), remedy));
        }
        let remedy = r#"write one clause, like '{"range": {"time": {"lt": "now-1y"}}}'"#;
        match serde_json::from_str::<BTreeMap<String, IgnoredAny>>(self.query()) {
            Ok(clauses) if clauses.len() == 1 && !clauses.contains_key("query") => {}
            Ok(_) => return Err(invalid("`query` is not one clause of a search".into(), remedy)),
            Err(error) => return Err(invalid(format!("`query` is not a JSON object: {error}"), remedy)),
        }
        validate_indexes(&self.indexes).and_then(|()| validate_indexes(&self.exclude))
    }

    /// Tries the connection, the indexes and the query.
    pub fn check(&self) -> Vec<Finding> {
        findings(self.validate().and_then(|()| {
            let (client, mut remarks) = (Client::new(&self.cluster), Vec::new());
            let names = self.choose(&client, &mut remarks)?;
            let count = |name: &String| self.admit(&client, name).and_then(|_| self.count(&client, name));
            let documents = names.iter().map(count).sum::<Result<u64>>()?;
            let verb = if self.archives { "move" } else { "copy" };
            let found =
                Finding::Fine(format!("indexes to read: {}, with {documents} documents to {verb}", names.len()));
            let notes =
                remarks.into_iter().filter_map(|it| if let Remark::Note(note) = it { Some(note) } else { None });
            Ok(notes.map(Finding::Warning).chain([found]).collect())
        }))
    }

    /// How many documents of each index a run would take.
    pub fn census(&self) -> Result<Vec<(String, u64)>> {
        self.validate()?;
        let client = Client::new(&self.cluster);
        let names = self.choose(&client, &mut Vec::new())?;
        names.into_iter().map(|name| self.count(&client, &name).map(|count| (name, count))).collect()
    }

    /// Does not connect: a pass does. `state` is a folder that belongs to this job alone, and outlives the process.
    pub fn open(&self, state: &Path) -> Result<Box<dyn Source>> {
        self.validate()?;
        Ok(Box::new(Documents::new(self, self.archives.then_some(state))?))
    }

    /// A source of each index's first documents. It keeps no state, and deletes nothing.
    pub(in crate::rows) fn sample(&self) -> Result<Box<dyn Source>> {
        self.validate()?;
        Ok(Box::new(Documents { is_sample: true, ..Documents::new(self, None)? }))
    }

    pub(in crate::rows) fn describe(&self) -> Result<Vec<Table>> {
        let client = Client::new(&self.cluster);
        let names = self.choose(&client, &mut Vec::new())?;
        names.iter().map(|name| verbatim::table(&self.admit(&client, name)?)).collect()
    }

    pub(super) fn query(&self) -> &str {
        self.query.as_deref().unwrap_or(r#"{"match_all":{}}"#)
    }

    /// Indexes come and go, so a pattern that matches none is only noted.
    pub(super) fn choose(&self, client: &Client, remarks: &mut Vec<Remark>) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for pattern in &self.indexes {
            let found = Index::list(client, pattern)?;
            if found.is_empty() {
                let cause = format!("no open index that the user may see matches {pattern:?}");
                if !pattern.contains('*') {
                    return Err(invalid(cause, "name an index; for an alias or a data stream, name those behind it"));
                }
                remarks.push(Remark::Note(cause));
            }
            names.extend(found.into_iter().filter(|name| !self.exclude.iter().any(|it| covers_indexes(it, name))));
        }
        Ok(names)
    }

    /// Refuses an index that the job cannot read, or could not delete from without a loss.
    pub(super) fn admit(&self, client: &Client, name: &str) -> Result<Index> {
        let index = Index::get(client, name)?;
        let block = WRITE_BLOCKS.iter().find(|block| index.definition.setting(block) == Some("true"));
        let (problem, remedy) = match block {
            _ if !index.definition.has_source() => ("keeps no `_source`".into(), "add it to `exclude`"),
            _ if !self.archives => return Ok(index),
            _ if !index.definition.has_whole_source() => {
                ("leaves fields out of `_source`, so deleting would lose them".into(), "add it to `exclude`")
            }
            Some(block) => (format!("has {block} set, so nothing can be deleted"), "lift that, or add it to `exclude`"),
            None => return Ok(index),
        };
        Err(invalid(format!("index {name} {problem}"), remedy))
    }

    pub(super) fn count(&self, client: &Client, name: &str) -> Result<u64> {
        #[derive(Deserialize)]
        struct Counted {
            count: u64,
        }
        let body = format!(r#"{{"query":{}}}"#, self.query());
        let request = request(Method::POST, name, "/_count", "run the query on").body("application/json", body);
        client.ask(&request).map(|Counted { count }| count)
    }
}

fn invalid(cause: String, remedy: &str) -> Error {
    Error::new(ErrorKind::Config, cause, remedy)
}
