//! Writes the binary format of `COPY`, for ordinary values of the common types. The server reads it far faster than text.
//!
//! It judges nothing. A row that holds anything else goes as text, where `fit` and the server decide on it.

use super::calendar::{MICROS_PER_DAY, days_from_civil};
use super::fit::holds_all_of;
use super::unpack::NEGATIVE;
use crate::rows::schema::Kind;
use crate::rows::store::{Field, Parcel, Route};
use crate::rows::value::{Misfit, Value};

/// More digits than this are rare, and take the text format.
const MAX_DECIMAL: usize = 100;

/// Packs a parcel piece by piece, so that the server can load each while the next is made.
pub(super) struct Packer<'a> {
    route: &'a Route,
    /// Its rows are those that are left.
    parcel: Parcel<'a>,
    /// For each field, its kind at the target, and whether that holds every value of the source's type.
    kinds: Vec<(Kind, bool)>,
}

impl<'a> Packer<'a> {
    pub(super) fn new(route: &'a Route, parcel: &Parcel<'a>) -> Option<Self> {
        let kind = |field: &Field| {
            let target = field.slot.data_type.filter(|target| !target.array)?;
            Some((target.kind, holds_all_of(target, &field.source)))
        };
        Some(Self { route, parcel: parcel.clone(), kinds: route.fields.iter().map(kind).collect::<Option<_>>()? })
    }

    /// About `bytes` of rows. `None` at the end, and at a row that must go as text.
    pub(super) fn next(&mut self, bytes: usize) -> Option<Vec<u8>> {
        let mut out = Vec::with_capacity((2 * bytes).min(self.parcel.rows.len() * 16 * self.kinds.len()));
        while out.len() < bytes && !self.parcel.rows.is_empty() {
            let (start, mut kinds) = (out.len(), self.kinds.iter());
            out.extend((self.kinds.len() as u16).to_be_bytes());
            let mut put = |value| kinds.next().and_then(|&(kind, is_sure)| put(&mut out, value, kind, is_sure));
            let row = self.parcel.rows.start;
            if self.parcel.put_row(self.route, row, |value, _, _| put(value).ok_or(Misfit::WrongType)).is_err() {
                out.truncate(start);
                break;
            }
            self.parcel.rows.start += 1;
        }
        (!out.is_empty()).then_some(out)
    }

    pub(super) fn rest(self) -> Parcel<'a> {
        self.parcel
    }
}

#[inline]
fn put(out: &mut Vec<u8>, value: Value<'_>, kind: Kind, is_sure: bool) -> Option<()> {
    match (value, kind) {
        (Value::Null, _) => out.extend((-1i32).to_be_bytes()),
        (Value::Bool(flag), Kind::Boolean) => field(out, &[flag.into()]),
        (Value::Int(integer), Kind::Int16) => field(out, &i16::try_from(integer).ok()?.to_be_bytes()),
        (Value::Int(integer), Kind::Int32) => field(out, &i32::try_from(integer).ok()?.to_be_bytes()),
        (Value::Int(integer), Kind::Int64) => field(out, &integer.to_be_bytes()),
        (Value::Float(float), Kind::Float64) => field(out, &float.to_be_bytes()),
        (Value::Bytes(bytes), Kind::Binary) => field(out, bytes),
        _ if !is_sure => return None,
        (Value::Text(text), Kind::Text | Kind::PaddedText) if memchr::memchr(0, text.as_bytes()).is_none() => {
            field(out, text.as_bytes());
        }
        (Value::Text(text), Kind::Decimal) => put_decimal(out, text)?,
        (Value::Text(text), Kind::Date) => field(out, &(days(text.as_bytes())? as i32).to_be_bytes()),
        (Value::Text(text), Kind::Timestamp) => field(out, &micros(text.as_bytes())?.to_be_bytes()),
        (Value::Text(text), Kind::Instant) => field(out, &micros(text.strip_suffix("+00")?.as_bytes())?.to_be_bytes()),
        _ => return None,
    }
    Some(())
}

#[inline(always)]
fn field(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_be_bytes());
    out.extend_from_slice(bytes);
}

/// The server drops zeros at either end of the digits.
fn put_decimal(out: &mut Vec<u8>, text: &str) -> Option<()> {
    let (sign, digits) = text.strip_prefix('-').map_or((0, text), |digits| (NEGATIVE, digits));
    let point = digits.bytes().position(|byte| byte == b'.').unwrap_or(digits.len());
    let (whole, fraction) = (&digits.as_bytes()[..point], digits.as_bytes().get(point + 1..).unwrap_or_default());
    if whole.is_empty() || digits.len() > MAX_DECIMAL {
        return None;
    }
    let (before, after) = (whole.len().div_ceil(4) as u16, fraction.len().div_ceil(4) as u16);
    out.extend(u32::from(8 + 2 * (before + after)).to_be_bytes());
    [before + after, before - 1, sign, fraction.len() as u16].iter().for_each(|word| out.extend(word.to_be_bytes()));
    for group in whole.rchunks(4).rev() {
        out.extend((number(group)? as u16).to_be_bytes());
    }
    for group in fraction.chunks(4) {
        out.extend(((number(group)? * 10u32.pow(4 - group.len() as u32)) as u16).to_be_bytes());
    }
    Some(())
}

/// Of `2024-05-06`.
fn days(date: &[u8]) -> Option<i64> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = date else { return None };
    days_from_civil(number(&date[..4])?, number(&date[5..7])?, number(&date[8..])?)
}

/// Of `2024-05-06 03:20:00`, with up to six digits more.
fn micros(moment: &[u8]) -> Option<i64> {
    let (date, time) = moment.split_at_checked(10)?;
    let [b' ', _, _, b':', _, _, b':', _, _, rest @ ..] = time else { return None };
    let fraction = match rest {
        [] => 0,
        [b'.', digits @ ..] if (1..=6).contains(&digits.len()) => number(digits)? * 10u32.pow(6 - digits.len() as u32),
        _ => return None,
    };
    let below = |at: usize, limit| number(&time[at..at + 2]).filter(|&part| part < limit);
    let seconds = 3600 * below(1, 24)? + 60 * below(4, 60)? + below(7, 60)?;
    Some(days(date)? * MICROS_PER_DAY + i64::from(seconds) * 1_000_000 + i64::from(fraction))
}

/// Of a few digits.
#[inline]
fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |number, digit| digit.is_ascii_digit().then(|| 10 * number + u32::from(digit - b'0')))
}
