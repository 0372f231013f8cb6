//! Mode `incremental`: which rows to read again.
//!
//! Each cursor column has a floor, below which no row can still commit. A pass reads all that is at or above a floor,
//! and all with no cursor. Hashes of the rows that it sent from there keep the next pass from sending them twice.

use std::collections::HashMap;
use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::cursor::Key;
use super::plan::Planned;
use crate::rows::arrays::Layout;
use crate::rows::reader::{Dialect, Reader};
use crate::rows::schema::{Column, Kind, Name};
use crate::rows::value::Value;
use crate::{Error, ErrorKind, Result, hash};

pub(super) const MAX_SEEN: usize = 500_000;

/// No wall clock is further ahead of UTC.
const EASTMOST: SignedDuration = SignedDuration::from_hours(14);

/// A first pass cannot know where a number stood a while ago, and goes back by this much.
const FIRST_MARGIN: i64 = 1000;

const MAX_SAMPLES: usize = 16;

/// A cursor column.
pub(super) struct Gauge {
    column: Column,
    sql: String,
    is_time: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Mark {
    /// `None` is below every value.
    floor: Option<Key>,
    /// For a column that is not a time: its highest value at some recent moments, in Unix milliseconds.
    samples: Vec<(i64, Key)>,
}

/// When a snapshot was taken, and how long before it a row that it misses may have got its cursor.
#[derive(Clone, Copy)]
pub(super) struct Horizon {
    pub now: Timestamp,
    pub delay: Duration,
}

impl Gauge {
    pub(super) fn new(table: &Name, column: &Column, dialect: &dyn Dialect) -> Result<Self> {
        let is_time = match column.data_type.kind {
            _ if column.data_type.array => None,
            Kind::Date | Kind::Timestamp | Kind::Instant => Some(true),
            Kind::Text | Kind::Any if column.loose => Some(true),
            Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::Float64 | Kind::Decimal => Some(false),
            Kind::Text | Kind::PaddedText => Some(false),
            _ => None,
        };
        let is_time = is_time.ok_or_else(|| {
            let cause = format!("column {} of table {table} is of a type that cannot be a cursor", column.name);
            Error::new(ErrorKind::Config, cause, "name a timestamp, date or number in `cursor`")
        })?;
        let sql = dialect.column(table, &column.name);
        Ok(Self { column: column.clone(), sql: if is_time { dialect.time(&sql) } else { sql }, is_time })
    }

    fn highest(&self, reader: &mut dyn Reader, planned: &Planned, now: Timestamp) -> Result<Option<Key>> {
        let output = reader.dialect().output(&self.column, &format!("max({})", self.sql));
        let mut sql = format!("SELECT {output} FROM {} WHERE {}", planned.source.from, planned.filter);
        if self.is_time {
            // A row dated in the future must not carry the floor there.
            let is_utc = self.column.data_type.kind == Kind::Instant && !self.column.loose;
            let latest =
                Offset::UTC.to_datetime(now).saturating_add(if is_utc { SignedDuration::ZERO } else { EASTMOST });
            sql += &format!(" AND {} <= {}", self.sql, reader.dialect().time_literal(&time_text(latest)));
        } else if self.column.loose {
            // SQLite sorts stray text above every number.
            sql += &format!(" AND {} < ''", self.sql);
        }
        let layout = if self.is_time { Layout::Text } else { Layout::of(self.column.data_type) };
        let mut highest = None;
        reader.query(planned.name(), &sql, &[layout], &mut |row| {
            highest = Key::new(row);
            Ok(())
        })?;
        Ok(highest)
    }

    fn next_time(&self, old: Option<&Mark>, highest: Option<Key>, delay: Duration) -> Mark {
        let floor = highest.as_ref().and_then(time_of).map(|highest| {
            let floor = highest.saturating_sub(delay);
            if self.column.data_type.kind == Kind::Date { floor.start_of_day() } else { floor }
        });
        let floor =
            floor.filter(|floor| floor.year() > 0).max(old.and_then(|old| old.floor.as_ref()).and_then(time_of));
        Mark { floor: floor.and_then(|floor| Key::new(&[Value::Text(&time_text(floor))])), samples: Vec::new() }
    }

    /// A number says nothing of time, so the floor is where it stood `delay` ago.
    fn next_number(&self, old: Option<&Mark>, highest: Option<Key>, horizon: Horizon) -> Mark {
        let first = || Mark { floor: highest.as_ref().and_then(|it| self.less_margin(it)), samples: Vec::new() };
        let mut mark = old.cloned().unwrap_or_else(first);
        let (now, delay) = (horizon.now.as_millisecond(), horizon.delay.as_millis().try_into().unwrap_or(i64::MAX));
        let is_sound = |key: &Key| !matches!(key.first(), Value::Float(float) if !float.is_finite());
        if let Some(highest) =
            highest.filter(is_sound).filter(|it| !matches!(it.first(), Value::Text("NaN" | "Infinity")))
        {
            mark.samples.truncate(MAX_SAMPLES - 1);
            mark.samples.push((now, highest));
        }
        let ripe = mark.samples.iter().take_while(|(then, _)| *then <= now.saturating_sub(delay)).count();
        mark.floor = mark.samples.drain(..ripe).next_back().map(|(_, key)| key).or(mark.floor);
        mark
    }

    fn less_margin(&self, highest: &Key) -> Option<Key> {
        match highest.first() {
            Value::Int(integer) => Key::new(&[Value::Int(integer.saturating_sub(FIRST_MARGIN))]),
            Value::Float(float) if float.is_finite() => Key::new(&[Value::Float(float - FIRST_MARGIN as f64)]),
            Value::Text(decimal) if self.column.data_type.kind == Kind::Decimal => {
                let whole: i128 = decimal.split('.').next()?.parse().ok()?;
                Key::new(&[Value::Text(&whole.saturating_sub(FIRST_MARGIN.into()).max(whole.min(0)).to_string())])
            }
            Value::Text(_) => Some(highest.clone()),
            _ => None,
        }
    }
}

/// The marks from which the next pass will read. `old` is empty for a first copy.
pub(super) fn measure(reader: &mut dyn Reader, planned: &Planned, old: &[Mark], horizon: Horizon) -> Result<Vec<Mark>> {
    let marks = planned.gauges.iter().enumerate().map(|(at, gauge)| {
        let highest = gauge.highest(reader, planned, horizon.now)?;
        Ok(match gauge.is_time {
            true => gauge.next_time(old.get(at), highest, horizon.delay),
            false => gauge.next_number(old.get(at), highest, horizon),
        })
    });
    marks.collect()
}

/// The rows to read from these marks, as a condition.
pub(super) fn condition(gauges: &[Gauge], marks: &[Mark], dialect: &dyn Dialect) -> String {
    let moved = gauges.iter().zip(marks).map(|(Gauge { column, sql, is_time }, mark)| {
        match mark.floor.as_ref().map(Key::first) {
            Some(Value::Text(floor)) if *is_time => format!("{sql} >= {}", dialect.time_literal(floor)),
            Some(floor) => format!("{sql} >= {}", dialect.literal_for(column, floor)),
            None => format!("{sql} IS NOT NULL"),
        }
    });
    let unset: Vec<_> = gauges.iter().map(|gauge| format!("{} IS NULL", gauge.sql)).collect();
    format!("({} OR ({}))", moved.collect::<Vec<_>>().join(" OR "), unset.join(" AND "))
}

/// To the second, in the session's zone, which is UTC. `None` for infinity, a date of zeros or one before year 1.
pub(super) fn time_of(key: &Key) -> Option<DateTime> {
    match key.first() {
        Value::Text(text) if !text.ends_with("BC") => text.get(..19).unwrap_or(text).parse().ok(),
        _ => None,
    }
}

pub(super) fn time_text(time: DateTime) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// Holds back the rows that the last pass sent, and notes those that the next will read again.
#[derive(Default)]
pub(super) struct Sieve {
    /// Counted, since a table with no key may hold a row twice.
    sent: HashMap<u64, u32>,
    holds_back_all: bool,
    /// One more than [`MAX_SEEN`] at most.
    pub seen: Vec<u64>,
    bytes: Vec<u8>,
}

impl Sieve {
    pub(super) fn without(seen: &[u64]) -> Self {
        let mut sieve = Self::default();
        seen.iter().for_each(|&hash| *sieve.sent.entry(hash).or_default() += 1);
        sieve
    }

    pub(super) fn closed() -> Self {
        Self { holds_back_all: true, ..Self::default() }
    }

    pub(super) fn passes(&mut self, row: &[Value<'_>], comes_again: bool) -> bool {
        let remembers = comes_again && self.seen.len() <= MAX_SEEN;
        if remembers || !self.sent.is_empty() {
            let hash = self.hash(row);
            self.seen.extend(remembers.then_some(hash));
            if let Some(count) = self.sent.get_mut(&hash).filter(|count| **count > 0) {
                *count -= 1;
                return false;
            }
        }
        !self.holds_back_all
    }

    fn hash(&mut self, row: &[Value<'_>]) -> u64 {
        self.bytes.clear();
        for value in row {
            let (tag, word, body): (u8, u64, &[u8]) = match *value {
                Value::Null => (0, 0, &[]),
                Value::Bool(flag) => (1, flag.into(), &[]),
                Value::Int(integer) => (2, integer.cast_unsigned(), &[]),
                Value::Float(float) => (3, float.to_bits(), &[]),
                Value::Text(text) => (4, text.len() as u64, text.as_bytes()),
                Value::RawText(bytes) => (4, bytes.len() as u64, bytes),
                Value::Bytes(bytes) => (5, bytes.len() as u64, bytes),
            };
            self.bytes.push(tag);
            self.bytes.extend(word.to_be_bytes());
            self.bytes.extend(body);
        }
        u64::from_be_bytes(hash::prefix(&self.bytes))
    }
}
