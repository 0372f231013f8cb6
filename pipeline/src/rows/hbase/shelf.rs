//! HBase as a shelf.
//!
//! A put changes a row all at once, but cannot remove a cell. So a record is put first, and then the cells that only
//! its earlier version had are deleted. At no moment is the row absent or, to `cells::decode`, a mix of the two.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use serde_json::{Map, Value as Json};

use super::HBaseInbox;
use super::cells::{self, Cells, Label};
use super::config::is_table_name;
use super::find::Finder;
use super::rest::{Bay, Rest};
use super::row_key::RowKey;
use super::scan::PAGE_ROWS;
use crate::rows::family::Record;
use crate::rows::inbox::Appraisal;
use crate::rows::keeper::KeyRange;
use crate::rows::keyed::{Change, Shelf, Target};
use crate::rows::schema::Name;
use crate::{Error, ErrorKind, Finding, Result};

/// A put ends with the row that reaches either.
const PUT_ROWS: usize = 1000;
const PUT_BYTES: usize = 2 << 20;
/// A deletion also hides what is put later in the same millisecond, so this pause follows it.
const TICK: Duration = Duration::from_millis(2);
/// The `TTL` of a family that has none.
const FOREVER: &str = "2147483647";

pub(super) struct HBase {
    config: HBaseInbox,
    rest: Rest,
}

impl HBase {
    pub(super) fn new(config: &HBaseInbox) -> Self {
        Self { config: config.clone(), rest: Rest::new(&config.gateway) }
    }

    fn bay<'a>(&'a self, target: &'a Target) -> Bay<'a> {
        Bay { rest: &self.rest, table: &target.name, family: &self.config.column_family }
    }

    fn row_key<'a>(&self, target: &'a Target) -> Result<RowKey<'a>> {
        let template = self.config.row_key.get(&target.family.root);
        RowKey::new(target.root(), template.map(String::as_str), target.origin.as_ref())
    }

    /// Refuses an existing table that cannot hold the target, and warns of one that will not for long.
    fn inspect(&self, target: &Target) -> Result<Option<Finding>> {
        let bay @ Bay { table, family, .. } = self.bay(target);
        let dropped =
            || Error::new(ErrorKind::Unavailable, format!("table {table} has just been dropped"), "try again");
        let schema = bay.schema()?.ok_or_else(dropped)?;
        let Some(settings) = schema.families.iter().find(|it| setting(it, "name") == Some(family)) else {
            // The gateway would disable the table to add one.
            let remedy = format!("set `column_family`, or run this in HBase's shell: alter '{table}', '{family}'");
            return Err(Error::new(ErrorKind::Config, format!("table {table} has no column family {family}"), remedy));
        };
        if !target.is_archive() {
            return Ok(None);
        }
        if let Some(durability @ ("SKIP_WAL" | "ASYNC_WAL")) = setting(&schema.settings, "DURABILITY") {
            let cause = format!("table {table} has durability {durability}, so it may lose rows that it has accepted");
            let remedy = format!("run this in HBase's shell: alter '{table}', DURABILITY => 'SYNC_WAL'");
            return Err(Error::new(ErrorKind::Config, cause, remedy));
        }
        let expiry = setting(settings, "TTL").filter(|ttl| ![FOREVER, "FOREVER"].contains(ttl));
        Ok(expiry
            .map(|ttl| Finding::Warning(format!("table {table} has a TTL of {ttl}, so archived rows will expire"))))
    }

    /// Returns whether it deleted anything.
    fn rewrite(&self, target: &Target, rows: &[(String, Cells)]) -> Result<bool> {
        if rows.is_empty() {
            return Ok(false);
        }
        // A serial number is only ever written with the same cells.
        let known: Vec<_> = rows.iter().filter(|_| !target.root().key.is_empty()).map(|it| it.0.as_str()).collect();
        let bay = self.bay(target);
        let (mut earlier, mut has_deleted) = (bay.qualifiers(&known)?, false);
        bay.put(rows)?;
        for (row, cells) in rows {
            let mut stale = earlier.remove(row.as_str()).unwrap_or_default();
            stale.retain(|qualifier| !cells.contains_key(qualifier));
            has_deleted |= !stale.is_empty();
            bay.delete_cells(row, &stale)?;
        }
        Ok(has_deleted)
    }
}

impl Shelf for HBase {
    const NOUN: &'static str = "table";

    fn address(&self) -> String {
        self.config.gateway.0.address()
    }

    fn name(&self, table: &Name) -> Result<String> {
        let name = format!("{}{table}", self.config.prefix);
        // Only the inbox chooses the namespace.
        if !is_table_name(&name) || table.to_string().contains(':') {
            let remedy = "give the job's target a `table` of letters, digits, dots, _ and -, or the inbox a `prefix`";
            return Err(Error::new(ErrorKind::Config, format!("no HBase table can be named {name:?}"), remedy));
        }
        Ok(name.strip_prefix("default:").unwrap_or(&name).to_owned())
    }

    fn layout(&self, target: &Target) -> Result<String> {
        cells::check_names(target)?;
        Ok(format!("{} in column family {}", self.row_key(target)?, self.config.column_family))
    }

    fn exists(&self, target: &Target) -> Result<bool> {
        Ok(self.bay(target).schema()?.is_some())
    }

    fn prepare(&self, target: &Target, exists: bool) -> Result<()> {
        if exists { self.inspect(target).map(drop) } else { self.bay(target).create() }
    }

    fn appraise(&self, target: &Target, exists: bool) -> Result<Appraisal> {
        if exists {
            return Ok(Appraisal { ddl: Vec::new(), findings: self.inspect(target)?.into_iter().collect() });
        }
        let creation = format!("create '{}', '{}'", target.name, self.config.column_family);
        Ok(Appraisal { ddl: vec![creation], findings: Vec::new() })
    }

    fn write(&self, target: &Target, changes: &[Change]) -> Result<()> {
        let row_key = self.row_key(target)?;
        let named = changes.iter().map(|change| Ok((row_key.of(&change.id)?, &change.record)));
        // Two spellings of one number are two ids and one row, so again the last counts.
        let named = named.collect::<Result<BTreeMap<_, _>>>()?;
        let (mut rows, mut bytes, mut has_deleted) = (Vec::new(), 0, false);
        for (row, record) in named {
            let Some(record) = record else {
                self.bay(target).delete_row(&row)?;
                has_deleted = true;
                continue;
            };
            let cells = cells::encode(target, record)?;
            bytes += cells.iter().map(|(name, value)| row.len() + name.len() + value.len()).sum::<usize>();
            rows.push((row, cells));
            if rows.len() >= PUT_ROWS || bytes >= PUT_BYTES {
                has_deleted |= self.rewrite(target, &std::mem::take(&mut rows))?;
                bytes = 0;
            }
        }
        if self.rewrite(target, &rows)? || has_deleted {
            std::thread::sleep(TICK);
        }
        Ok(())
    }

    fn sweep(&self, target: &Target) -> Result<()> {
        let bay = self.bay(target);
        bay.labels(self.row_key(target)?.all(), PAGE_ROWS, |row, label| {
            if ![target.mark, Target::ARCHIVED].contains(&Label::parse(target.root(), label)?.mark) {
                bay.delete_row(row)?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        std::thread::sleep(TICK);
        Ok(())
    }

    fn find(&self, target: &Target, range: &KeyRange, limit: usize) -> Result<Vec<Record>> {
        Finder { bay: self.bay(target), target, row_key: self.row_key(target)? }.find(range, limit)
    }
}

fn setting<'a>(settings: &'a Map<String, Json>, name: &str) -> Option<&'a str> {
    settings.get(name)?.as_str()
}
