//! Reads the binary format of `COPY`, for the common types. The server is far slower than this at spelling them.

use std::ops::Range;
use std::str;

use tokio_postgres::types::Type as WireType;

use super::calendar::{MICROS_PER_DAY, civil_from_days};
use crate::rows::arrays::Layout;
use crate::rows::source::recycle;
use crate::rows::value::Value;

pub(super) const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub(super) const TRAILER: &[u8] = b"\xff\xff";
pub(super) const NEGATIVE: u16 = 0x4000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Bool,
    Int,
    Float,
    Text,
    Bytes,
    Decimal,
    Date,
    Timestamp,
    Instant,
}

impl Form {
    /// `None` for a column that only the server can spell.
    pub(super) fn of(wire: &WireType, layout: Layout) -> Option<Self> {
        Some(match (wire, layout) {
            (&WireType::BOOL, Layout::Bool) => Self::Bool,
            (&WireType::INT2 | &WireType::INT4 | &WireType::INT8, Layout::Int) => Self::Int,
            (&WireType::FLOAT4 | &WireType::FLOAT8, Layout::Float) => Self::Float,
            (&WireType::TEXT | &WireType::VARCHAR | &WireType::BPCHAR, Layout::Text) => Self::Text,
            (&WireType::BYTEA, Layout::Bytes) => Self::Bytes,
            (&WireType::NUMERIC, Layout::Text) => Self::Decimal,
            (&WireType::DATE, Layout::Text) => Self::Date,
            (&WireType::TIMESTAMP, Layout::Text) => Self::Timestamp,
            (&WireType::TIMESTAMPTZ, Layout::Text) => Self::Instant,
            _ => return None,
        })
    }
}

/// Yields the same values as [`RowParser`](super::parser::RowParser) does from the text format.
pub(super) struct RowUnpacker {
    forms: Vec<Form>,
    /// The row's decimals and times, and for each its column and place.
    spelled: Vec<u8>,
    spans: Vec<(usize, Range<usize>)>,
    spare: Vec<Value<'static>>,
}

impl RowUnpacker {
    pub(super) fn new(forms: Vec<Form>) -> Self {
        Self { forms, spelled: Vec::new(), spans: Vec::new(), spare: Vec::new() }
    }

    /// `None` if the row does not match the forms.
    #[inline]
    pub(super) fn unpack<T>(&mut self, bytes: &[u8], take: impl FnOnce(&[Value<'_>]) -> T) -> Option<T> {
        let (width, mut rest) = bytes.split_first_chunk()?;
        let mut row = recycle(std::mem::take(&mut self.spare));
        self.spelled.clear();
        self.spans.clear();
        for (column, &form) in self.forms.iter().enumerate() {
            let length = i32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
            let Ok(length) = usize::try_from(length) else {
                row.push(Value::Null);
                continue;
            };
            let field = rest.split_off(..length)?;
            row.push(match form {
                Form::Bool => Value::Bool(field == [1]),
                Form::Int => Value::Int(integer(field)?),
                Form::Float => Value::Float(float(field)?),
                Form::Text => Value::Text(str::from_utf8(field).ok()?),
                Form::Bytes => Value::Bytes(field),
                Form::Decimal | Form::Date | Form::Timestamp | Form::Instant => {
                    let (start, out) = (self.spelled.len(), &mut self.spelled);
                    match form {
                        Form::Decimal => spell_decimal(field, out)?,
                        _ => spell_moment(integer(field)?, form, out),
                    }
                    self.spans.push((column, start..out.len()));
                    Value::Null
                }
            });
        }
        let spelled = str::from_utf8(&self.spelled).ok()?;
        for (column, span) in &self.spans {
            row[*column] = Value::Text(&spelled[span.clone()]);
        }
        let is_whole = rest.is_empty() && usize::from(u16::from_be_bytes(*width)) == row.len();
        let taken = is_whole.then(|| take(&row));
        self.spare = recycle(row);
        taken
    }
}

fn integer(field: &[u8]) -> Option<i64> {
    match *field {
        [a, b] => Some(i16::from_be_bytes([a, b]).into()),
        [a, b, c, d] => Some(i32::from_be_bytes([a, b, c, d]).into()),
        _ => field.try_into().ok().map(i64::from_be_bytes),
    }
}

/// A `real` stands for its shortest decimal form.
fn float(field: &[u8]) -> Option<f64> {
    match field.try_into() {
        Ok(single) => f32::from_be_bytes(single).to_string().parse().ok(),
        Err(_) => field.try_into().ok().map(f64::from_be_bytes),
    }
}

/// Four words (count, weight, sign, scale), then digits in base 10,000, of which the first counts 10,000^weight.
fn spell_decimal(field: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let ([_, weight, sign, scale], digits) = field.as_chunks().0.split_first_chunk()?;
    let (weight, scale) = (i32::from(i16::from_be_bytes(*weight)), usize::from(u16::from_be_bytes(*scale)));
    let digit = |power: i32| {
        let found = usize::try_from(weight - power).ok().and_then(|at| digits.get(at));
        found.map_or(0, |&digit| u16::from_be_bytes(digit).into())
    };
    match u16::from_be_bytes(*sign) {
        0 => {}
        NEGATIVE => out.push(b'-'),
        special => {
            let names = [(0xc000, "NaN"), (0xd000, "Infinity"), (0xf000, "-Infinity")];
            out.extend(names.iter().find(|(sign, _)| *sign == special)?.1.as_bytes());
            return Some(());
        }
    }
    out.extend(itoa::Buffer::new().format(digit(weight.max(0))).as_bytes());
    (0..weight).rev().for_each(|power| out.extend(padded::<4>(digit(power))));
    if scale > 0 {
        out.push(b'.');
        let end = out.len() + scale;
        (1..=scale.div_ceil(4) as i32).for_each(|power| out.extend(padded::<4>(digit(-power))));
        out.truncate(end);
    }
    Some(())
}

/// `since` counts days, or else microseconds, from the year 2000.
fn spell_moment(since: i64, form: Form, out: &mut Vec<u8>) {
    let (greatest, days, micros) = match form {
        Form::Date => (i32::MAX.into(), since, 0),
        _ => (i64::MAX, since.div_euclid(MICROS_PER_DAY), since.rem_euclid(MICROS_PER_DAY) as u64),
    };
    if since == greatest || since == !greatest {
        return out.extend(if since > 0 { "infinity" } else { "-infinity" }.as_bytes());
    }
    let part = |separator: u8, number: u32| {
        let [tens, ones] = padded(number);
        [separator, tens, ones]
    };
    let (year, month, day) = civil_from_days(days);
    match if year > 0 { year } else { 1 - year } {
        short @ ..10_000 => out.extend(padded::<4>(short as u32)),
        long => out.extend(itoa::Buffer::new().format(long).as_bytes()),
    }
    out.extend([part(b'-', month as u32), part(b'-', day as u32)].as_flattened());
    if form != Form::Date {
        let (seconds, fraction) = ((micros / 1_000_000) as u32, (micros % 1_000_000) as u32);
        out.extend(
            [part(b' ', seconds / 3600), part(b':', seconds / 60 % 60), part(b':', seconds % 60)].as_flattened(),
        );
        if fraction > 0 {
            out.push(b'.');
            out.extend(padded::<6>(fraction));
            while out.pop_if(|digit| *digit == b'0').is_some() {}
        }
    }
    if form == Form::Instant {
        out.extend(b"+00");
    }
    if year <= 0 {
        out.extend(b" BC");
    }
}

/// The last `N` digits of `number`.
#[inline]
fn padded<const N: usize>(mut number: u32) -> [u8; N] {
    let mut digits = [0; N];
    for digit in digits.iter_mut().rev() {
        (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
    }
    digits
}
