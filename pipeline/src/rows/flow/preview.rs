//! Looks at a flow without running it: its tables, and their first rows after each step.

use std::collections::HashSet;
use std::sync::Arc;

use super::cast::type_name;
use super::chain::{Chain, Piece, Purpose};
use super::edit::text_of;
use super::store::disk_error;
use super::target::Addresses;
use super::{Flow, Input, moment};
use crate::Result;
use crate::rows::batch::{Digest, RowBatch};
use crate::rows::family::Family;
use crate::rows::pattern::exact_pattern;
use crate::rows::schema::Table;
use crate::rows::terms::Terms;
use crate::rows::value::Value;

/// A table of the input, with its family if the job archives.
pub(super) type Load = (Table, Option<Arc<Family>>);

/// The first rows of one table at one point of a flow.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stage {
    pub table: String,
    /// `source`, a step such as `1 filter`, or `target` if that adds a column or changes a name.
    pub step: String,
    /// Names and types.
    pub columns: Vec<(String, String)>,
    pub rows: Vec<Vec<Option<String>>>,
}

impl Flow {
    /// Up to `rows` rows of each table: at the source, and after each step that works on it.
    pub fn preview(&self, rows: usize) -> Result<Vec<Stage>> {
        self.validate()?;
        let tables = self.input.describe()?;
        self.idle_pattern(&tables)?;
        match &self.input {
            // One by one, so that the rest of a table need not be read to reach the next.
            Input::Tables(config) if config.query.is_none() && !self.has_sql() && !self.is_archive() => {
                let mut stages = Vec::new();
                for table in tables {
                    let mut config = config.clone();
                    (config.tables, config.shards, config.is_excerpt) = (vec![exact_pattern(&table.name)], 1, true);
                    stages.extend(sample(&Flow { input: Input::Tables(config), ..self.clone() }, 1, rows)?);
                }
                Ok(stages)
            }
            _ => sample(self, describe(self, tables)?.len(), rows),
        }
    }

    /// The stages of a [`preview`](Self::preview), without a row being sent through the steps.
    pub fn outline(&self) -> Result<Vec<Stage>> {
        self.validate()?;
        let tables = self.input.describe()?;
        self.idle_pattern(&tables)?;
        let mut stages = Vec::new();
        trace(self, with_families(self, tables)?, &mut |step, batch| record(&mut stages, step, batch, 0))?;
        Ok(stages)
    }
}

/// Sends a load without rows through the steps for each of `tables`.
pub(super) fn describe(flow: &Flow, tables: Vec<Table>) -> Result<Vec<(Table, Terms)>> {
    describe_loads(flow, with_families(flow, tables)?)
}

pub(super) fn describe_loads(flow: &Flow, loads: Vec<Load>) -> Result<Vec<(Table, Terms)>> {
    trace(flow, loads, &mut |_, _| ())
}

fn with_families(flow: &Flow, tables: Vec<Table>) -> Result<Vec<Load>> {
    let alone = |table: Table| (Family::of(table.name.clone()), vec![table]);
    Ok(flow.loads_of(&match flow.archive_source() {
        Some(archive) => archive.families()?,
        None => tables.into_iter().map(alone).collect(),
    }))
}

/// As [`describe`], and shows `see` each load at each stage.
fn trace(flow: &Flow, loads: Vec<Load>, see: &mut dyn FnMut(&str, &RowBatch)) -> Result<Vec<(Table, Terms)>> {
    let count = loads.len();
    let mut loads = loads.into_iter().enumerate().map(|(index, (table, family))| RowBatch {
        terms: Arc::new(Terms { write: flow.write(), from_log: flow.reads_log(), family, ..Terms::default() }),
        begins_unit: index == 0,
        begins_load: true,
        ends_load: Some(Digest::default()),
        ends_unit: index + 1 == count,
        ..RowBatch::empty(Arc::new(table))
    });
    let scratch = tempfile::tempdir().map_err(disk_error)?;
    let mut chain = Chain::new(Arc::new(flow.clone()), &scratch.path().join("steps"), Purpose::Describe, 0)?;
    let (mut addresses, mut described) = (Addresses::default(), Vec::new());
    let see = std::cell::RefCell::new(see);
    let see = |step: &str, batch: &RowBatch| see.borrow_mut()(step, batch);
    let mut input =
        || Ok(loads.next().inspect(|batch| see("source", batch)).map(|batch| Piece { batch, cursor: None }));
    while let Some(Piece { batch, .. }) = chain.next(&mut input, &mut |step, batch| see(step, batch))? {
        let (table, terms) = addresses.assign(flow, &batch.table, &batch.terms)?;
        if is_reshaped(&table, &batch) {
            see("target", &RowBatch { table: Arc::new(table.clone()), ..batch });
        }
        described.push((table, terms));
    }
    Ok(described)
}

/// Reads until each of the flow's `loads` has ended or given `limit` rows.
fn sample(flow: &Flow, loads: usize, limit: usize) -> Result<Vec<Stage>> {
    let (scratch, now) = (tempfile::tempdir().map_err(disk_error)?, jiff::Timestamp::now().as_microsecond());
    let mut chain = Chain::new(Arc::new(flow.clone()), &scratch.path().join("steps"), Purpose::Snapshot, now)?;
    let stages = std::cell::RefCell::new(Vec::new());
    let record = |step: &str, batch: &RowBatch| record(&mut stages.borrow_mut(), step, batch, limit);
    let mut batches = flow.input.scan()?;
    let mut input = || {
        let batch = batches.next().transpose()?.inspect(|batch| record("source", batch));
        Ok(batch.map(|batch| Piece { batch, cursor: None }))
    };
    let (mut addresses, mut done, mut load, mut rows) = (Addresses::default(), HashSet::new(), 0, 0);
    while done.len() < loads
        && let Some(Piece { mut batch, .. }) = chain.next(&mut input, &mut |step, batch| record(step, batch))?
    {
        if batch.begins_load {
            (load, rows) = (load + 1, 0);
        }
        rows += batch.rows.as_ref().map_or(0, |rows| rows.count);
        if rows >= limit || batch.ends_load.is_some() {
            done.insert(load);
        }
        let (table, _) = addresses.assign(flow, &batch.table, &batch.terms)?;
        if is_reshaped(&table, &batch) {
            if let (Some(rows), Some(_)) = (&mut batch.rows, &flow.target.load_time) {
                rows.stamp(&moment::instant_text(now));
            }
            record("target", &RowBatch { table: Arc::new(table), ..batch });
        }
    }
    Ok(stages.take())
}

fn is_reshaped(target: &Table, batch: &RowBatch) -> bool {
    target.columns != batch.table.columns || target.name.table != batch.table.name.table
}

fn record(stages: &mut Vec<Stage>, step: &str, batch: &RowBatch, limit: usize) {
    let table = batch.table.name.to_string();
    let columns: Vec<_> = batch.table.columns.iter().map(|it| (it.name.clone(), type_name(it.data_type))).collect();
    let known = stages.iter().position(|stage| stage.table == table && stage.step == step && stage.columns == columns);
    let index = known.unwrap_or_else(|| {
        stages.push(Stage { table, step: step.into(), columns, rows: Vec::new() });
        stages.len() - 1
    });
    let Some(rows) = &batch.rows else { return };
    let shown = &mut stages[index].rows;
    let wanted = rows.live().take(limit - shown.len());
    shown.extend(wanted.map(|row| rows.columns.iter().map(|cells| show(cells.get(row))).collect()));
}

pub(in crate::rows) fn show(value: Value<'_>) -> Option<String> {
    match value {
        Value::Bytes(bytes) | Value::RawText(bytes) => Some(format!("\\x{}", hex::encode(bytes))),
        _ => text_of(value).map(String::from),
    }
}
