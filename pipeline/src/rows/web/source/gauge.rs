//! Mode `incremental`: the order of a cursor column's values, and how far back the next pass must ask.
//!
//! A service may give the rows after `:cursor`, or those at it too. So the next pass asks with a value below the
//! highest, and gets the rows that share the highest either way. That value is one that the service itself has spelled.

use std::ops::Range;
use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use toml::Value as Toml;

use crate::connect::Span;
use crate::rows::Reading;
use crate::rows::datafile::{Habit, declared, is_same, read_spelled, without_exponent};
use crate::rows::schema::{Kind, Type};
use crate::rows::web::invalid;
use crate::rows::web::template::Arg;
use crate::{Error, ErrorKind, Result};

const LOOKBACK: Duration = Duration::from_secs(300);
const MAX_VALUE_BYTES: usize = 1000;
const BILLION: i128 = 1_000_000_000;

/// As seconds since 1970, the years 2001 to 2096.
const LIKELY_SECONDS: Range<i128> = 1_000_000_000..4_000_000_000;
/// From here on, a time since 1970 is in milliseconds. As seconds it would be past the year 5000.
const FIRST_MILLISECOND: i128 = 100_000_000_000;

/// No wall clock is further ahead of UTC.
const EASTMOST: SignedDuration = SignedDuration::from_hours(14);

#[derive(Clone, PartialEq)]
pub(super) struct Gauge {
    pub column: String,
    /// `:cursor` until there is a floor.
    pub first: Arg,
    lookback: Option<Lookback>,
    declared: Option<(Type, Option<Habit>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Lookback {
    /// It makes times since 1970 of numbers.
    Time(Duration),
    Amount(u64),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    /// In billionths.
    Number(i128),
    /// Nanoseconds since 1970.
    Instant(i128),
    /// The same, on a clock in no known zone.
    WallClock(i128),
    Text(String),
}

impl Gauge {
    pub(super) fn new(column: String, first: Option<Toml>, lookback: Option<Toml>, reading: &Reading) -> Result<Self> {
        let lookback = lookback.map(|setting| match setting {
            Toml::Integer(amount @ 0..) => Ok(Lookback::Amount(amount.unsigned_abs())),
            Toml::String(text) if let Ok(amount) = text.trim().parse() => Ok(Lookback::Amount(amount)),
            Toml::String(text) if let Ok(Span(duration)) = text.parse() => Ok(Lookback::Time(duration)),
            _ => {
                Err(invalid("`lookback` is not valid", "write it like \"10m\", or like 1000 if the cursor is a number"))
            }
        });
        let setting = reading.types.iter().find(|(name, _)| is_same(name, &column));
        let declared = setting.map(|(name, setting)| declared(name, setting)).transpose()?;
        Ok(Self {
            column,
            first: first.as_ref().map_or(Arg::Absent, Arg::of),
            lookback: lookback.transpose()?,
            declared,
        })
    }

    /// Whether `01/02/2024` or `A10` comes first is not for Ferry to guess.
    pub(super) fn rank(&self, text: &str) -> Result<Rank> {
        let time = |kind, habit| {
            let spelled = read_spelled(text, Type::of(kind), habit)?;
            let civil: DateTime = spelled.strip_suffix("+00").unwrap_or(&spelled).parse().ok()?;
            Some(Offset::UTC.to_timestamp(civil).ok()?.as_nanosecond())
        };
        let moment = |habit| {
            time(Kind::Instant, habit).map(Rank::Instant).or_else(|| time(Kind::Timestamp, habit).map(Rank::WallClock))
        };
        let is_year_first = text.bytes().take(4).all(|byte| byte.is_ascii_digit());
        let rank = match self.declared {
            _ if text.len() > MAX_VALUE_BYTES => None,
            Some((Type { kind: Kind::Text, .. }, _)) => Some(Rank::Text(text.into())),
            Some((Type { kind: Kind::Date | Kind::Timestamp | Kind::Instant, .. }, Some(habit))) => moment(habit),
            _ => billionths(text).map(Rank::Number).or_else(|| moment(Habit::American).filter(|_| is_year_first)),
        };
        let remedy = "declare it in `types`: like \"timestamp dmy\", or as \"text\" if its values sort as text";
        rank.ok_or_else(|| self.misfit("is neither a number nor a time that starts with its year", remedy))
    }

    /// The higher of the two. A row dated in the future must not carry the floor there.
    pub(super) fn higher(&self, top: Option<Rank>, rank: &Rank, now: Timestamp) -> Result<Option<Rank>> {
        if top.as_ref().is_some_and(|top| std::mem::discriminant(top) != std::mem::discriminant(rank)) {
            return Err(self.misfit("is of another kind than those before it", "choose another `cursor`"));
        }
        let counts_time = matches!(self.lookback, Some(Lookback::Time(_)));
        Ok(match *rank {
            Rank::Number(number) if counts_time && number / per_nanosecond(number) > now.as_nanosecond() => top,
            Rank::Instant(nanos) if nanos > now.as_nanosecond() => top,
            Rank::WallClock(nanos) if nanos > now.as_nanosecond() + EASTMOST.as_nanos() => top,
            _ => top.max(Some(rank.clone())),
        })
    }

    /// The next floor lies below this. While a pass `took` its time, rows on its earlier pages may have changed.
    pub(super) fn ceiling(&self, top: Rank, took: Duration) -> Result<Rank> {
        let back = |lookback: Duration| i128::try_from((lookback + took).as_nanos()).unwrap_or(0);
        Ok(match (top, self.lookback) {
            (Rank::Instant(nanos), None) => Rank::Instant(nanos - back(LOOKBACK)),
            (Rank::WallClock(nanos), None) => Rank::WallClock(nanos - back(LOOKBACK)),
            (Rank::Instant(nanos), Some(Lookback::Time(time))) => Rank::Instant(nanos - back(time)),
            (Rank::WallClock(nanos), Some(Lookback::Time(time))) => Rank::WallClock(nanos - back(time)),
            (Rank::Instant(nanos), Some(Lookback::Amount(0))) => Rank::Instant(nanos - back(Duration::ZERO)),
            (Rank::WallClock(nanos), Some(Lookback::Amount(0))) => Rank::WallClock(nanos - back(Duration::ZERO)),
            (Rank::Number(number), Some(Lookback::Time(time))) => {
                Rank::Number(number - back(time) * per_nanosecond(number))
            }
            (Rank::Number(number), Some(Lookback::Amount(amount))) => {
                Rank::Number(number - i128::from(amount) * BILLION)
            }
            (top, None) => top,
            (_, Some(_)) => {
                let remedy = "give a duration for times, a number for numbers, and none for text";
                return Err(invalid(format!("`lookback` does not suit column {}", self.column), remedy));
            }
        })
    }

    /// For numbers that look like times, which only `lookback` can declare them to be.
    pub(super) fn advice(&self, top: &Rank) -> Option<String> {
        let (&Rank::Number(number), None) = (top, self.lookback) else { return None };
        let remedy = "if it is, set `lookback` to a duration like \"5m\", or else to 0";
        LIKELY_SECONDS.contains(&(number / per_nanosecond(number) / BILLION)).then(|| {
            format!(
                "the cursor {} looks like a time since 1970, and rows that show late would be missed; {remedy}",
                self.column
            )
        })
    }

    fn misfit(&self, problem: &str, remedy: &str) -> Error {
        Error::new(ErrorKind::BadData, format!("a value of the cursor {} {problem}", self.column), remedy)
    }
}

impl Rank {
    /// Bytes that sort as the ranks of one kind do.
    pub(super) fn sortable(&self) -> Vec<u8> {
        match self {
            Self::Number(it) | Self::Instant(it) | Self::WallClock(it) => (it ^ i128::MIN).to_be_bytes().into(),
            Self::Text(text) => text.as_bytes().into(),
        }
    }
}

/// How many billionths of its unit make a nanosecond, for a time since 1970.
fn per_nanosecond(billionths: i128) -> i128 {
    if billionths / BILLION < FIRST_MILLISECOND { 1 } else { 1000 }
}

/// Finer digits are dropped, which only makes more values tie.
fn billionths(text: &str) -> Option<i128> {
    let plain = without_exponent(text)?;
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    let is_number = whole.len() < 28 && !whole.is_empty() && fraction.bytes().all(|byte| byte.is_ascii_digit());
    format!("{whole}{fraction:0<9.9}").parse().ok().filter(|_| is_number)
}
