//! Cuts a job's tables into shards that different machines read. Every row belongs to exactly one.
//!
//! A row's shard depends on its key alone, so shards that were read at different moments neither overlap nor leave a gap.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use super::choice::{Chosen, choose};
use super::cursor::Key;
use super::plan::{Plan, Planned};
use super::window::{time_of, time_text};
use crate::rows::arrays::Layout;
use crate::rows::config::{Mode, SourceConfig};
use crate::rows::reader::{Dialect, Reader};
use crate::rows::schema::{Column, Kind};
use crate::rows::value::Value;
use crate::{Error, ErrorKind, Result, Share, Tally};

/// A table with fewer goes whole to one shard.
const MIN_ROWS: u64 = 2000;
/// A first key column with fewer values than this for each shard would share the rows out unevenly.
const MIN_SPAN: i128 = 8;

/// The part of a job that one attempt reads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shard {
    pub share: Share,
    /// Without one, every table that has a key is cut by its hash, on which no shard needs to agree with another.
    pub cut: Option<Arc<Cut>>,
    pub snapshot: Option<Snapshot>,
    /// The target holds it until all shards are in, so it is one unit.
    pub is_gathered: bool,
}

/// How each large table is cut, by its quoted name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cut(BTreeMap<String, Rule>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Rule {
    /// Equal stretches of the key's first column between these two. The first and the last are open-ended.
    Numbers(i64, i64),
    /// The same, in Unix seconds.
    Times(i64, i64),
    Hash,
}

/// A database's snapshot, which other connections can take up while its [`Survey`] lives.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub(super) name: String,
    /// When the oldest transaction that it misses began.
    pub(super) misses_since: Timestamp,
}

/// A look at the source before a run is shared out.
pub struct Survey {
    pub cut: Cut,
    pub snapshot: Option<Snapshot>,
    /// If every row is copied.
    pub expected: Tally,
    _exporter: Option<Box<dyn Reader>>,
}

impl Survey {
    pub(in crate::rows) fn take(config: &SourceConfig, shards: u32) -> Result<Self> {
        let mut reader = config.database.connector().reader()?;
        let asked = Timestamp::now();
        let misses_since = asked.saturating_sub(reader.oldest_transaction()?).unwrap_or(asked);
        reader.begin()?;
        let snapshot = reader.export()?.map(|name| Snapshot { name, misses_since });
        let chosen = choose(config, reader.as_mut(), &mut Vec::new())?;
        let (mut cut, mut expected) = (Cut::default(), Tally::default());
        for planned in Plan::new(config, reader.as_mut(), &chosen)?.tables.iter().filter(|it| it.chosen.query.is_none())
        {
            let rows = reader.estimate(&planned.source)?;
            let is_whole = planned.chosen.settings.filter.is_none();
            expected += Tally { tables: 1, rows: if is_whole { rows } else { 0 }, ..Tally::default() };
            if !planned.table.key.is_empty() && (rows >= MIN_ROWS || has_many_rows(reader.as_mut(), planned)?) {
                cut.0.insert(planned.name().quoted(), Rule::choose(reader.as_mut(), planned, shards)?);
            }
        }
        Ok(Self { cut, expected, _exporter: snapshot.is_some().then_some(reader), snapshot })
    }
}

/// A table that was filled a moment ago has no estimate yet.
fn has_many_rows(reader: &mut dyn Reader, planned: &Planned) -> Result<bool> {
    let (sql, mut has_many) = (format!("SELECT 1 FROM {} LIMIT 1 OFFSET {MIN_ROWS}", planned.source.from), false);
    if planned.source.resumable {
        reader.query(planned.name(), &sql, &[Layout::Int], &mut |_| {
            has_many = true;
            Ok(())
        })?;
    }
    Ok(has_many)
}

impl Rule {
    fn choose(reader: &mut dyn Reader, planned: &Planned, shards: u32) -> Result<Self> {
        let Some((column, sql)) = leading_column(planned, reader.dialect()) else { return Ok(Self::Hash) };
        let (dialect, is_time) = (reader.dialect(), is_time(column));
        let [low, high] = ["min", "max"].map(|end| dialect.output(column, &format!("{end}({sql})")));
        let sql = format!("SELECT {low}, {high} FROM {} WHERE {}", planned.source.from, planned.filter);
        let number = |value: Value<'_>| match value {
            Value::Int(number) => Some(number),
            _ => Some(Offset::UTC.to_timestamp(time_of(&Key::new(&[value])?)?).ok()?.as_second()),
        };
        let (layout, mut ends) = (if is_time { Layout::Text } else { Layout::Int }, None);
        reader.query(planned.name(), &sql, &[layout; 2], &mut |row| {
            if let [low, high] = *row {
                ends = number(low).zip(number(high));
            }
            Ok(())
        })?;
        let step = if column.data_type.kind == Kind::Date { 86_400 } else { 1 };
        let is_wide =
            |&(low, high): &(i64, i64)| i128::from(high) - i128::from(low) >= MIN_SPAN * step * i128::from(shards);
        Ok(match ends.filter(is_wide) {
            Some((low, high)) if is_time => Self::Times(low, high),
            Some((low, high)) => Self::Numbers(low, high),
            None => Self::Hash,
        })
    }

    /// The share's rows. `None` if the table cannot be cut like this.
    fn condition(self, planned: &Planned, dialect: &dyn Dialect, share: Share) -> Option<String> {
        let (low, high) = match self {
            Self::Numbers(low, high) | Self::Times(low, high) => (low, high),
            Self::Hash => return by_hash(planned, dialect, share),
        };
        let suits = |(column, _): &(&Column, _)| is_time(column) == matches!(self, Self::Times(..));
        let (column, sql) = leading_column(planned, dialect).filter(suits)?;
        let literal = |bound: i64| match Timestamp::from_second(bound) {
            Ok(time) if is_time(column) => dialect.time_literal(&time_text(Offset::UTC.to_datetime(time))),
            _ => bound.to_string(),
        };
        let (after, until) = stretch(low, high, share);
        let after = after.map(|bound| format!("{sql} > {}", literal(bound)));
        let until = until.map(|bound| format!("{sql} <= {}", literal(bound)));
        after.into_iter().chain(until).reduce(|after, until| format!("{after} AND {until}"))
    }
}

/// The bounds after and up to which a share's keys lie.
fn stretch(low: i64, high: i64, share: Share) -> (Option<i64>, Option<i64>) {
    let (low, span, count) = (i128::from(low), i128::from(high) - i128::from(low), share.count());
    let bound = |at: u32| (0 < at && at < count).then(|| (low + span * i128::from(at) / i128::from(count)) as i64);
    (bound(share.index()), bound(share.index() + 1))
}

/// The key's first column, if it always holds an integer or a time.
fn leading_column<'a>(planned: &'a Planned, dialect: &dyn Dialect) -> Option<(&'a Column, String)> {
    let is_integer = |column: &Column| Layout::of(column.data_type) == Layout::Int;
    let suits = |it: &&Column| !it.nullable && !it.loose && !it.data_type.array && (is_integer(it) || is_time(it));
    let column = planned.table.key_columns().next().filter(suits)?;
    Some((column, dialect.column(planned.name(), &column.name)))
}

fn is_time(column: &Column) -> bool {
    matches!(column.data_type.kind, Kind::Date | Kind::Timestamp | Kind::Instant)
}

fn by_hash(planned: &Planned, dialect: &dyn Dialect, share: Share) -> Option<String> {
    let hash = |column: &Column| dialect.hash(column, &dialect.column(planned.name(), &column.name));
    let hashes: Vec<_> = planned.table.key_columns().filter_map(hash).map(|it| format!("coalesce({it}, 0)")).collect();
    let (sum, index, count) = (hashes.join(" + "), share.index(), share.count());
    // A planner takes a bare equation to leave next to no rows, and would then sort rather than walk the key.
    (!hashes.is_empty()).then(|| format!("CASE WHEN ({sum}) % {count} = {index} THEN 1 = 1 ELSE 1 = 0 END"))
}

impl Shard {
    /// Limits the table to this shard's rows. Returns whether it may have any. `name` decides if it cannot be cut.
    pub(super) fn narrow(&self, planned: &mut Planned, dialect: &dyn Dialect, name: &str) -> Result<bool> {
        let rule = match &self.cut {
            _ if self.share == Share::WHOLE => return Ok(true),
            Some(cut) => cut.0.get(&planned.name().quoted()).copied(),
            None => Some(Rule::Hash),
        };
        let condition = rule.and_then(|rule| rule.condition(planned, dialect, self.share));
        if condition.is_none() && rule.is_some_and(|rule| rule != Rule::Hash) {
            let cause = format!("the key of table {} is no longer the one by which it was cut", planned.name());
            let remedy = "run the job with --reload, or if it appends, undo the change or use `ferry retire`";
            return Err(Error::new(ErrorKind::Config, cause, remedy));
        }
        let has_rows = condition.is_some() || self.share.has(name.as_bytes());
        if let Some(condition) = condition.or((!has_rows).then(|| "1 = 0".into())) {
            planned.filter = format!("({} AND {condition})", planned.filter);
            planned.source.estimated_rows /= u64::from(self.share.count());
        }
        Ok(has_rows)
    }

    /// Refuses to copy without a table that other shards may have parts of, since those alone would replace it.
    pub(super) fn check_whole(&self, chosen: &[Chosen]) -> Result<()> {
        let names: BTreeSet<_> = chosen.iter().map(|chosen| chosen.name.quoted()).collect();
        let Some(lost) = self.cut.iter().flat_map(|cut| cut.0.keys()).find(|name| !names.contains(*name)) else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Other, format!("table {lost} was dropped during the run"), "run the job again"))
    }

    /// Leaves out the tables that are other shards'.
    pub(super) fn narrow_plan(&self, plan: &mut Plan, dialect: &dyn Dialect, mode: Mode) -> Result<()> {
        let narrow = |planned: &mut Planned| self.narrow(planned, dialect, &planned.name().quoted());
        let mut is_kept = plan.tables.iter_mut().map(narrow).collect::<Result<Vec<_>>>()?;
        // Nobody else can tell the target that this shard has nothing, so an empty load does.
        if mode == Mode::Full && self.cut.is_none() && !is_kept.contains(&true) {
            is_kept.iter_mut().take(1).for_each(|is_kept| *is_kept = true);
        }
        for (planned, is_kept) in std::mem::take(&mut plan.tables).into_iter().zip(is_kept) {
            let ends_unit = planned.ends_unit && !self.is_gathered;
            plan.tables.extend(is_kept.then_some(Planned { ends_unit, ..planned }));
            // A unit whose last table is another shard's ends with the one before.
            plan.tables.last_mut().into_iter().for_each(|last| last.ends_unit |= ends_unit);
        }
        plan.tables.last_mut().into_iter().for_each(|last| last.ends_unit = true);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_key_lies_in_one_stretch(ends: (i64, i64), count in 1..50u32, key: i64, near in -3..3i64, at in 0..50u32) {
            let (low, high) = (ends.0.min(ends.1), ends.0.max(ends.1));
            let stretches: Vec<_> = (0..count).map(|index| stretch(low, high, Share::new(index, count).unwrap())).collect();
            let edge = stretches[(at % count) as usize].0.unwrap_or(low).saturating_add(near);
            for key in [key, edge, i64::MIN, i64::MAX] {
                let holds = |(after, until): &&(Option<i64>, Option<i64>)| {
                    after.is_none_or(|after| key > after) && until.is_none_or(|until| key <= until)
                };
                prop_assert_eq!(stretches.iter().filter(holds).count(), 1);
            }
        }
    }
}
