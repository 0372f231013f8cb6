//! What a pass reads of each table, and in which order.

use std::sync::Arc;

use super::choice::Chosen;
use super::units;
use super::window::Gauge;
use crate::rows::arrays::Layout;
use crate::rows::config::{Mode, SourceConfig};
use crate::rows::reader::{Description, Reader, Scan, Syntax};
use crate::rows::schema::{Column, Name, Table};
use crate::{Error, ErrorKind, Result, hash};

pub(super) struct Plan {
    /// Parents come before their children.
    pub tables: Vec<Planned>,
    pub fingerprint: [u8; 32],
}

pub(super) struct Planned {
    pub chosen: Chosen,
    pub source: Description,
    /// With the job's columns and key.
    pub table: Arc<Table>,
    pub outputs: Vec<String>,
    pub layouts: Vec<Layout>,
    /// The job's `where`, fit to be joined with `AND`.
    pub filter: String,
    /// Where the primary key is in `table`, if a copy can resume from it.
    pub resume_key: Option<Vec<usize>>,
    pub gauges: Vec<Gauge>,
    pub ends_unit: bool,
    pub small_batches: Option<(usize, usize)>,
}

impl Plan {
    pub(super) fn new(config: &SourceConfig, reader: &mut dyn Reader, chosen: &[Chosen]) -> Result<Self> {
        let references = if chosen.len() > 1 { reader.references()? } else { Vec::new() };
        let names: Vec<_> = chosen.iter().map(|chosen| &chosen.name).collect();
        let mut fingerprint = blake3::Hasher::new();
        fingerprint.update(config.database.to_string().as_bytes());
        let mut tables = Vec::new();
        for unit in units::arrange(&names, &references) {
            for (at, &index) in unit.iter().enumerate() {
                let planned =
                    Planned { ends_unit: at + 1 == unit.len(), ..Planned::new(config, reader, &chosen[index])? };
                fingerprint.update(&planned.table.encode()).update(&planned.chosen.scope.selection);
                fingerprint.update(planned.source.from.as_bytes()).update(planned.filter.as_bytes());
                fingerprint.update(&hash::of_settings(&(&planned.resume_key, planned.ends_unit)));
                tables.push(planned);
            }
        }
        Ok(Self { tables, fingerprint: fingerprint.finalize().into() })
    }
}

impl Planned {
    pub(super) fn new(config: &SourceConfig, reader: &mut dyn Reader, chosen: &Chosen) -> Result<Self> {
        let Chosen { name, settings, .. } = chosen;
        let source = match &chosen.query {
            Some(sql) => reader.describe_query(name, sql)?,
            None => reader.describe(name)?,
        };
        let (whole, dialect) = (&source.table, reader.dialect());
        let find = |setting, names| find_columns(whole, setting, names, dialect.syntax() != Syntax::Postgres);
        let mut kept = find("columns", &settings.columns)?;
        if kept.is_empty() {
            kept.extend(0..whole.columns.len());
        }
        let among_kept = |indexes: &[usize]| -> Option<Vec<usize>> {
            indexes.iter().map(|index| kept.iter().position(|kept| kept == index)).collect()
        };
        let key = if settings.key.is_empty() { whole.key.clone() } else { find("key", &settings.key)? };
        let key = match among_kept(&key) {
            Some(key) => key,
            None if config.mode == Mode::Full && settings.key.is_empty() => Vec::new(),
            None => return Err(misfit(name, "has a key that `columns` leaves out", "add the key to `columns`")),
        };
        let columns: Vec<Column> = kept.iter().map(|&index| whole.columns[index].clone()).collect();
        let table = Table { comment: whole.comment.clone(), ..Table::new(name.clone(), columns, key) };
        table.validate()?;

        let mut gauges = Vec::new();
        match config.mode {
            Mode::Full => {}
            Mode::Incremental if settings.cursor.is_empty() => {
                return Err(misfit(name, "has no `cursor`", "give it one under [source.table], or exclude it"));
            }
            Mode::Incremental => {
                for index in find("cursor", &settings.cursor)? {
                    gauges.push(Gauge::new(name, &whole.columns[index], dialect)?);
                }
            }
            Mode::Log if table.key.is_empty() && settings.filter.is_some() => {
                let remedy = "name its unique columns in `key`, or use a `filter` step";
                return Err(misfit(name, "has no key, which `where` needs in mode \"log\"", remedy));
            }
            Mode::Log if table.key.is_empty() => {}
            Mode::Archive if table.key.is_empty() => {
                let remedy = "give it one, or name the columns of a unique index in `key`";
                return Err(misfit(name, "has no primary key, by which to tell what has been archived", remedy));
            }
            Mode::Trigger | Mode::Log | Mode::Archive => check_key(&table)?,
        }
        // The log brings again what the second part of a resumed copy has, and only a merge takes no harm from that.
        let resumes = source.resumable && !(config.mode == Mode::Log && config.appends);
        Ok(Self {
            chosen: chosen.clone(),
            outputs: kept.iter().map(|&index| source.outputs[index].clone()).collect(),
            layouts: table.columns.iter().map(|column| Layout::of(column.data_type)).collect(),
            filter: format!("({})", settings.filter.as_deref().unwrap_or("1 = 1")),
            resume_key: among_kept(&whole.key).filter(|key| resumes && !key.is_empty()),
            table: Arc::new(table),
            gauges,
            ends_unit: true,
            small_batches: config.small_batches,
            source,
        })
    }

    pub(super) fn name(&self) -> &Name {
        &self.table.name
    }

    /// Every row that the job covers, in no order.
    pub(super) fn scan(&self) -> Scan<'_> {
        let Self { outputs, layouts, filter, source, .. } = self;
        let is_filtered = self.chosen.settings.filter.is_some();
        Scan { table: self.name(), outputs, layouts, from: &source.from, condition: filter, order: &[], is_filtered }
    }
}

pub(super) fn find_columns(table: &Table, setting: &str, names: &[String], ignores_case: bool) -> Result<Vec<usize>> {
    let find = |name: &String| {
        let is_it = |column: &Column| column.name == *name || (ignores_case && column.name.eq_ignore_ascii_case(name));
        table.columns.iter().position(is_it).ok_or_else(|| {
            let remedy = format!("correct `{setting}`, or set it for this table under [source.table]");
            misfit(&table.name, &format!("has no column {name}"), &remedy)
        })
    };
    names.iter().map(find).collect()
}

fn check_key(table: &Table) -> Result<()> {
    if table.key.is_empty() {
        let remedy = "name its unique columns in `key`, exclude it, or use mode \"full\"";
        return Err(misfit(&table.name, "has no primary key, which mode \"trigger\" needs", remedy));
    }
    match table.key_columns().find(|column| column.nullable && !column.loose) {
        Some(column) => {
            let problem = format!("allows NULL in column {} of its `key`", column.name);
            Err(misfit(&table.name, &problem, "make the column NOT NULL, or choose another key"))
        }
        None => Ok(()),
    }
}

fn misfit(name: &Name, problem: &str, remedy: &str) -> Error {
    Error::new(ErrorKind::Config, format!("table {name} {problem}"), remedy)
}
