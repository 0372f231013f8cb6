//! One spelling for each value, whichever engine and type holds it, and the hashes of rows spelled so.

use std::collections::BTreeMap;
use std::io::Write;

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::hash;
use crate::rows::batch::Rows;
use crate::rows::moment::Clock;
use crate::rows::number::{Digits, float_to_text, trim_fraction};
use crate::rows::schema::{Kind, Type};
use crate::rows::value::Value;

const MAX_JSON_DEPTH: usize = 128;

/// Which differences of spelling a pair of columns makes by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub(super) enum Form {
    Verbatim,
    Padded,
    Uuid,
    Json,
    Time,
    Moment,
    Number,
    /// A number that one side holds in 32 bits.
    Single,
}

impl Form {
    #[rustfmt::skip]
    pub(super) const ALL: [Self; 8] =
        [Self::Verbatim, Self::Padded, Self::Uuid, Self::Json, Self::Time, Self::Moment, Self::Number, Self::Single];

    pub(super) fn between(source: Type, target: Type) -> Self {
        match (Self::of(source), Self::of(target)) {
            // Here 32 bits would hide a change to the wider side.
            (Self::Single, Self::Number) | (Self::Number, Self::Single) => Self::Number,
            (source, target) => source.max(target),
        }
    }

    fn of(data_type: Type) -> Self {
        match data_type.kind {
            _ if data_type.array => Self::Verbatim,
            Kind::Float32 => Self::Single,
            Kind::Boolean | Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::Float64 | Kind::Decimal => Self::Number,
            Kind::Date | Kind::Timestamp | Kind::Instant => Self::Moment,
            Kind::Time => Self::Time,
            Kind::NormalisedJson => Self::Json,
            Kind::Uuid => Self::Uuid,
            Kind::PaddedText => Self::Padded,
            _ => Self::Verbatim,
        }
    }

    /// What is not of this form stays as it is, and so differs from all that is.
    fn spell(self, value: Value<'_>, out: &mut Vec<u8>) {
        match value {
            Value::Null => {}
            Value::Bool(flag) if self == Self::Verbatim => out.extend(if flag { &b"true"[..] } else { b"false" }),
            Value::Bool(flag) => out.push(b'0' + u8::from(flag)),
            Value::Int(integer) => out.extend(itoa::Buffer::new().format(integer).as_bytes()),
            Value::Float(float) if self == Self::Single && (float as f32).is_finite() => {
                self.spell_text(&(float as f32).to_string(), out);
            }
            Value::Float(float) => self.spell_text(&float_to_text(float), out),
            Value::Text(text) => self.spell_text(text, out),
            Value::Bytes(bytes) | Value::RawText(bytes) => out.extend(bytes),
        }
    }

    fn spell_text(self, text: &str, out: &mut Vec<u8>) {
        let _ = match self {
            Self::Number | Self::Single => out.write_all(number(text).as_bytes()),
            Self::Padded => out.write_all(text.trim_end_matches(' ').as_bytes()),
            Self::Uuid => out.write_all(text.replace(['-', '{', '}'], "").to_ascii_lowercase().as_bytes()),
            Self::Moment if let Some(moment) = moment(text) => write!(out, "{moment}"),
            Self::Time
                if let Some(time) = Some(text).filter(|it| !has_offset(it)).and_then(|it| it.parse::<Time>().ok()) =>
            {
                write!(out, "{time}")
            }
            // MySQL's `time` is an interval in PostgreSQL.
            Self::Time if let Ok(clock) = Clock::parse_interval(text) => {
                let mut text = String::new();
                clock.write(&mut text);
                out.write_all(text.as_bytes())
            }
            Self::Json if let Some(json) = serde_json::from_str(text).ok().and_then(|raw| json(raw, 0)) => {
                out.write_all(json.as_bytes())
            }
            _ => out.write_all(text.as_bytes()),
        };
    }
}

fn number(text: &str) -> &str {
    let trimmed = match Digits::parse(text) {
        Ok(_) => trim_fraction(text),
        Err(_) if text.eq_ignore_ascii_case("true") => "1",
        Err(_) if text.eq_ignore_ascii_case("false") => "0",
        _ => text,
    };
    if trimmed == "-0" { "0" } else { trimmed }
}

/// In UTC if it has an offset, which is how an engine without offsets holds it.
fn moment(text: &str) -> Option<DateTime> {
    if text.get(10..).is_some_and(has_offset) {
        Some(TimeZone::UTC.to_datetime(text.parse().ok()?))
    } else {
        text.parse().ok()
    }
}

fn has_offset(time: &str) -> bool {
    time.contains(['+', '-', 'Z'])
}

/// Members in order, no spaces, and numbers with every digit.
fn json(raw: &RawValue, depth: usize) -> Option<String> {
    let text = Some(raw.get()).filter(|_| depth < MAX_JSON_DEPTH)?;
    let join = |parts: Option<Vec<String>>| Some(parts?.join(","));
    Some(match text.bytes().next()? {
        b'{' => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            let member = |(name, value)| Some(format!("{}:{}", Json::String(name), json(value, depth + 1)?));
            format!("{{{}}}", join(members.into_iter().map(member).collect())?)
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            format!("[{}]", join(items.into_iter().map(|item| json(item, depth + 1)).collect())?)
        }
        b'"' => Json::String(serde_json::from_str(text).ok()?).to_string(),
        b't' | b'f' | b'n' => text.to_owned(),
        _ if text.contains(['e', 'E']) => number(&text.parse::<f64>().ok()?.to_string()).to_owned(),
        _ => number(text).to_owned(),
    })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct RowHash {
    /// Without a key, that of the whole row.
    pub key: u64,
    pub row: u64,
}

/// Hashes the rows of one side of one table.
#[derive(Debug, Clone)]
pub(super) struct Hasher {
    /// Each compared column's index on this side, and its form.
    columns: Vec<(usize, Form)>,
    /// As indexes into `columns`.
    key: Vec<usize>,
    spelled: Vec<u8>,
}

impl Hasher {
    pub(super) fn new(indexes: &[usize], forms: &[Form], key: &[usize]) -> Self {
        Self {
            columns: indexes.iter().copied().zip(forms.iter().copied()).collect(),
            key: key.to_vec(),
            spelled: Vec::new(),
        }
    }

    pub(super) fn hash(&mut self, rows: &Rows, row: usize) -> RowHash {
        let value = |(index, form): (usize, Form)| (form, rows.columns[index].get(row));
        let whole = hash(&mut self.spelled, self.columns.iter().copied().map(value));
        let key = (!self.key.is_empty())
            .then(|| hash(&mut self.spelled, self.key.iter().map(|&part| value(self.columns[part]))));
        RowHash { key: key.unwrap_or(whole), row: whole }
    }

    pub(super) fn hash_key(&mut self, key: &[Value<'_>]) -> u64 {
        hash(&mut self.spelled, self.key.iter().map(|&part| self.columns[part].1).zip(key.iter().copied()))
    }

    pub(super) fn key<'a>(&self, rows: &'a Rows, row: usize) -> impl Iterator<Item = Value<'a>> {
        self.key.iter().map(move |&part| rows.columns[self.columns[part].0].get(row))
    }
}

fn hash<'a>(spelled: &mut Vec<u8>, values: impl Iterator<Item = (Form, Value<'a>)>) -> u64 {
    spelled.clear();
    for (form, value) in values {
        let start = spelled.len();
        form.spell(value, spelled);
        let length = if value == Value::Null { u32::MAX } else { (spelled.len() - start) as u32 };
        spelled.extend(length.to_be_bytes());
    }
    u64::from_be_bytes(hash::prefix(spelled))
}

#[cfg(test)]
mod tests {
    use Value::{Bool, Float, Int, Text};

    use super::*;

    fn spelled(form: Form, value: Value<'_>) -> Vec<u8> {
        let mut out = Vec::new();
        form.spell(value, &mut out);
        out
    }

    #[test]
    fn what_engines_spell_differently_is_the_same() {
        for (form, a, b) in [
            (Form::Number, Text("1.50"), Float(1.5)),
            (Form::Number, Text("100.00"), Int(100)),
            (Form::Number, Bool(true), Int(1)),
            (Form::Number, Float(-0.0), Int(0)),
            (Form::Single, Float(0.1), Float(0.1f32.into())),
            (Form::Moment, Text("2024-05-06"), Text("2024-05-06 00:00:00.000")),
            (Form::Moment, Text("2024-05-06T11:20+08:00"), Text("2024-05-06 03:20:00+00")),
            (Form::Moment, Text("2024-05-06 03:20:00+00"), Text("2024-05-06 03:20:00")),
            (Form::Time, Text("03:20"), Text("03:20:00.000000")),
            (Form::Json, Text(r#"{"b": 1.0, "a": [1e2, "\u6e2f"]}"#), Text(r#"{"a":[100,"港"],"b":1}"#)),
            (Form::Padded, Text("a  "), Text("a")),
        ] {
            assert_eq!(spelled(form, a), spelled(form, b), "{a:?} and {b:?}");
        }
    }

    #[test]
    fn json_is_spelled_without_the_compilers_tables_of_unicode() {
        let spelling = spelled(Form::Json, Text(r#"{"\u0301": "\u200b\u0001"}"#));
        assert_eq!(spelling, "{\"\u{301}\":\"\u{200b}\\u0001\"}".as_bytes());
    }

    #[test]
    fn what_differs_stays_different() {
        for (form, a, b) in [
            (Form::Number, Text("007"), Int(7)),
            (Form::Number, Text("100"), Int(1)),
            (Form::Number, Text("9007199254740993"), Float(9007199254740992.0)),
            (Form::Number, Float(0.1), Float(0.1f32.into())),
            (Form::Verbatim, Text("1.50"), Text("1.5")),
            (Form::Verbatim, Text("a "), Text("a")),
            (Form::Moment, Text("2024-05-06 03:20:00.000001"), Text("2024-05-06 03:20:00")),
            (Form::Moment, Text("2024-05-06 03:20:00+08"), Text("2024-05-06 03:20:00")),
            (Form::Moment, Text("0044-03-15 BC"), Text("0044-03-15")),
            (Form::Json, Text("[12345678901234567890123]"), Text("[12345678901234567890124]")),
            (Form::Json, Text("[true]"), Text("[1]")),
        ] {
            assert_ne!(spelled(form, a), spelled(form, b), "{a:?} and {b:?}");
        }
    }
}
