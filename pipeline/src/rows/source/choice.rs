//! Which tables a job reads, and under which settings.

use std::collections::HashMap;

use super::params::bind;
use super::scope::Scope;
use super::units;
use crate::rows::config::{Mode, SourceConfig, TableSettings};
use crate::rows::pattern::{Namespace, Pattern};
use crate::rows::reader::Reader;
use crate::rows::schema::Name;
use crate::rows::value::Value;
use crate::{Error, ErrorKind, Result};

#[derive(Clone)]
pub(super) struct Chosen {
    pub name: Name,
    /// With the parameters bound, as in `query`.
    pub settings: TableSettings,
    pub query: Option<String>,
    pub scope: Scope,
    /// A reload copies it.
    pub reloads: bool,
}

/// The job's tables in the order of their names. There is at least one.
pub(super) fn choose(config: &SourceConfig, reader: &mut dyn Reader, notes: &mut Vec<String>) -> Result<Vec<Chosen>> {
    let names = match config.query {
        Some(_) => vec![Name { schema: None, table: "query".into() }],
        None => list(config, reader, notes)?,
    };
    settle(config, reader, names)
}

/// Gives each of the job's tables its settings.
pub(super) fn settle(config: &SourceConfig, reader: &dyn Reader, names: Vec<Name>) -> Result<Vec<Chosen>> {
    let (namespace, dialect) = (reader.namespace(), reader.dialect());
    let (texts, overrides): (Vec<_>, Vec<_>) = config.table.iter().map(|(text, it)| (text.clone(), it)).unzip();
    let overridden = Patterns::new(&texts, &namespace)?;
    if let Some(text) = overridden.unmatched(&names).find(|text| !config.is_excerpt && !has_wildcard(text)) {
        let cause = format!("[source.table.{text}] is for a table that the job does not read");
        return Err(Error::new(ErrorKind::Config, cause, "correct its name, or add it to `tables`"));
    }
    let reloaded = Patterns::new(&config.reload_only, &namespace)?;
    if let Some(text) = reloaded.unmatched(&names).next() {
        return Err(Error::new(ErrorKind::Config, format!("the job reads no table {text}"), "correct `--table`"));
    }

    let bind = |setting: &str, sql: &Option<String>| {
        let literal = |value: &str| dialect.literal(Value::Text(value));
        sql.as_ref().map(|sql| bind(setting, sql, &config.params, dialect.syntax(), literal)).transpose()
    };
    let chosen = names.into_iter().map(|name| {
        let written = overridden.matching(&name).fold(config.settings.clone(), |base, at| overlay(base, overrides[at]));
        let filter = bind(&format!("`where` of table {name}"), &written.filter)?;
        let query = bind("`query`", &config.query)?;
        let scope = Scope::new(config, &written, &filter);
        let reloads = config.reload_only.is_empty() || reloaded.matches(&name);
        Ok(Chosen { name, settings: TableSettings { filter, ..written }, query, scope, reloads })
    });
    chosen.collect()
}

/// A target with the source's foreign keys can have linked tables replaced only together.
pub(super) fn widen_reload(
    config: &SourceConfig,
    reader: &mut dyn Reader,
    chosen: &mut [Chosen],
    notes: &mut Vec<String>,
) -> Result<()> {
    if config.mode == Mode::Incremental || config.appends || chosen.iter().all(|it| it.reloads) {
        return Ok(());
    }
    let names: Vec<_> = chosen.iter().map(|it| &it.name).collect();
    let asked = (0..chosen.len()).filter(|&at| chosen[at].reloads);
    let mut added = units::relatives(&names, &reader.references()?, asked);
    added.retain(|&at| !chosen[at].reloads);
    added.sort_unstable();
    for at in added {
        chosen[at].reloads = true;
        notes.push(format!("table {} is reloaded too, since foreign keys link it to one that is", chosen[at].name));
    }
    Ok(())
}

pub(super) fn list(config: &SourceConfig, reader: &mut dyn Reader, notes: &mut Vec<String>) -> Result<Vec<Name>> {
    let namespace = reader.namespace();
    let (wanted, excluded) = (Patterns::new(&config.tables, &namespace)?, Patterns::new(&config.exclude, &namespace)?);
    let mut names = reader.list()?;
    names.retain(|name| !name.is_ferrys() && wanted.matches(name));

    let database = &config.database;
    let missing = |cause| Error::new(ErrorKind::Config, cause, "correct the job's `tables`; read views with `query`");
    for text in wanted.unmatched(&names) {
        if !has_wildcard(text) {
            return Err(missing(format!("{database} has no table {text}")));
        }
        notes.push(format!("no table in {database} matches {text:?}"));
    }
    names.retain(|name| !excluded.matches(name));
    if names.is_empty() {
        return Err(missing(format!("the job's `tables` and `exclude` leave no table to copy from {database}")));
    }
    names.sort();
    Ok(names)
}

fn overlay(base: TableSettings, over: &TableSettings) -> TableSettings {
    let pick = |base, over: &Vec<String>| if over.is_empty() { base } else { over.clone() };
    TableSettings {
        cursor: pick(base.cursor, &over.cursor),
        filter: over.filter.clone().or(base.filter),
        key: pick(base.key, &over.key),
        columns: pick(base.columns, &over.columns),
    }
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

/// Plain names are looked up, so that a list of thousands takes linear time.
struct Patterns<'a> {
    texts: &'a [String],
    namespace: &'a Namespace,
    plain: HashMap<Name, Vec<usize>>,
    globs: Vec<(usize, Pattern)>,
}

impl<'a> Patterns<'a> {
    fn new(texts: &'a [String], namespace: &'a Namespace) -> Result<Self> {
        let mut patterns = Self { texts, namespace, plain: HashMap::new(), globs: Vec::new() };
        for (at, text) in texts.iter().enumerate() {
            if has_wildcard(text) || text.contains('\\') {
                let glob = Pattern::all(std::slice::from_ref(text), namespace)?;
                patterns.globs.extend(glob.into_iter().map(|glob| (at, glob)));
            } else {
                let parts = text.split_once('.').filter(|_| namespace.default_schema.is_some());
                let name = patterns.fold(parts.map(|(schema, _)| schema), parts.map_or(text, |(_, table)| table));
                patterns.plain.entry(name).or_default().push(at);
            }
        }
        Ok(patterns)
    }

    fn fold(&self, schema: Option<&str>, table: &str) -> Name {
        let schema = schema.or(self.namespace.default_schema.as_deref());
        Name { schema: schema.map(|schema| self.namespace.fold(schema)), table: self.namespace.fold(table) }
    }

    /// Indexes into the texts: patterns first, then plain names.
    fn matching(&self, name: &Name) -> impl Iterator<Item = usize> {
        let plain = self.plain.get(&self.fold(name.schema.as_deref(), &name.table));
        let globs = self.globs.iter().filter(move |(_, glob)| glob.matches(name)).map(|(at, _)| *at);
        globs.chain(plain.into_iter().flatten().copied())
    }

    fn matches(&self, name: &Name) -> bool {
        self.matching(name).next().is_some()
    }

    fn unmatched(&self, names: &[Name]) -> impl Iterator<Item = &'a String> + use<'a> {
        let mut matched = vec![false; self.texts.len()];
        names.iter().flat_map(|name| self.matching(name)).for_each(|at| matched[at] = true);
        self.texts.iter().zip(matched).filter(|(_, matched)| !matched).map(|(text, _)| text)
    }
}
