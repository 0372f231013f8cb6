//! Refuses the values that MySQL would change without a word, even in its strict mode.
//!
//! The server rounds numbers and seconds, pads and trims, reads `7` as the year 2007 or as an enum's seventh label, and
//! matches labels whatever their case. What it warns of, such as a character that latin1 lacks, is left to it.

use std::borrow::Cow;

use super::design::original;
use super::types::Shape;
use crate::rows::connector::Slot;
use crate::rows::moment::{Clock, Moment};
use crate::rows::number::{Digits, is_special, to_integer, to_stored_float, to_text};
use crate::rows::schema::{Column, Kind};
use crate::rows::value::{Fit, Misfit, Value, require};

const MAX_TIME_HOURS: u32 = 838;

/// A value as the server is to get it.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Fitted<'a> {
    Null,
    Integer(i128),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
}

/// A column that takes values.
pub(super) struct Mould {
    /// `None` for a type that Ferry does not know, whose text or bytes the server judges.
    pub shape: Option<Shape>,
    /// The source is MySQL too, so a date such as `2021-00-17` is meant.
    takes_any_date: bool,
}

impl Mould {
    pub(super) fn new(source: &Column, slot: &Slot) -> Self {
        let takes_any_date = matches!(original(source), Some(Shape::Date | Shape::Datetime(_) | Shape::Timestamp(_)));
        Self { shape: Shape::parse(&slot.declared), takes_any_date }
    }

    /// Whether `fit` gives `Fitted::Bytes`.
    pub(super) fn takes_bytes(&self) -> bool {
        self.shape.as_ref().is_none_or(|shape| shape.data_type().kind == Kind::Binary)
    }

    pub(super) fn fit<'a>(&self, value: Value<'a>, source: &Column) -> Fit<Fitted<'a>> {
        let shape = match (&self.shape, value) {
            (_, Value::Null) => return Ok(Fitted::Null),
            (None, _) => return to_bytes(value).map(Fitted::Bytes),
            (Some(shape), _) => shape,
        };
        let bytes_if = |fits: &dyn Fn(usize) -> bool, misfit| {
            to_bytes(value).and_then(|bytes| require(fits(bytes.len()), misfit).map(|()| Fitted::Bytes(bytes)))
        };
        match *shape {
            Shape::Flag | Shape::Integer { .. } => {
                let integer = to_wide_integer(value, *shape == Shape::Flag)?;
                let fits = shape.range().is_some_and(|(least, most)| (least..=most).contains(&integer));
                require(fits, Misfit::OutOfRange).map(|()| Fitted::Integer(integer))
            }
            Shape::Year => match to_integer(value)? {
                // As text of one digit, 0 would be the year 2000.
                year @ (0 | 1901..=2155) => Ok(Fitted::Text(format!("{year:04}").into())),
                _ => Err(Misfit::OutOfRange),
            },
            Shape::Float { double, digits } => fit_float(value, double, digits).map(Fitted::Float),
            Shape::Decimal { scale, .. } => {
                let text =
                    if let Value::Bool(flag) = value { u8::from(flag).to_string().into() } else { to_text(value)? };
                require(!is_special(&text), Misfit::OutOfRange)?;
                require(Digits::parse(&text)?.fits_scale(scale as i16), Misfit::Rounded)?;
                Ok(Fitted::Text(trim_fraction(text)))
            }
            Shape::Bit(bits) => fit_bits(value, bits).map(|number| Fitted::Integer(number.into())),
            Shape::Binary(length) => bytes_if(&|size| size == length as usize, Misfit::Padded),
            Shape::Varbinary(length) => bytes_if(&|size| size <= length as usize, Misfit::TooLong),
            Shape::Blob(_) | Shape::Geometry(_) => to_bytes(value).map(Fitted::Bytes),
            Shape::Date | Shape::Datetime(_) | Shape::Timestamp(_) | Shape::Time(_) => match value {
                Value::Text(text) => self.fit_moment(text, source, shape).map(|text| Fitted::Text(text.into())),
                _ => Err(Misfit::NotIso8601),
            },
            _ => fit_text(to_text(value)?, source, shape).map(Fitted::Text),
        }
    }

    fn fit_moment(&self, text: &str, source: &Column, shape: &Shape) -> Fit<String> {
        let (digits, mut out) = (shape.data_type().size.unwrap_or(0), String::with_capacity(26));
        if let Shape::Time(_) = shape {
            let is_interval = source.data_type.kind == Kind::Interval && text.starts_with('P');
            let clock = if is_interval { Clock::parse_interval(text) } else { Clock::parse(text) }?;
            require(clock.hours <= MAX_TIME_HOURS, Misfit::OutOfRange)?;
            require(clock.fits(digits), Misfit::Rounded)?;
            clock.write(&mut out);
            return Ok(out);
        }
        let (moment, offset) = Moment::parse(text)?;
        require(self.takes_any_date || moment.date().is_some(), Misfit::OutOfRange)?;
        require(moment.clock.fits(digits), Misfit::Rounded)?;
        // A `datetime` is the only type that holds every instant, and holds them in UTC.
        let is_instant = matches!(shape, Shape::Timestamp(_)) || source.data_type.kind == Kind::Instant;
        match (shape, offset) {
            (Shape::Date, None) => {
                require(moment.clock == Clock::default(), Misfit::Rounded)?;
                moment.write_date(&mut out);
            }
            (Shape::Datetime(_) | Shape::Timestamp(_), Some(offset)) if is_instant => {
                moment.in_utc(offset)?.write(&mut out);
            }
            (_, Some(_)) => return Err(Misfit::HasOffset),
            // Such an instant lacks its offset only when it was read back from a `datetime`.
            (Shape::Datetime(_), None) if !source.loose => moment.write(&mut out),
            (_, None) if is_instant => return Err(Misfit::LacksOffset),
            (_, None) => moment.write(&mut out),
        }
        Ok(out)
    }
}

fn fit_text<'a>(text: Cow<'a, str>, source: &Column, shape: &Shape) -> Fit<Cow<'a, str>> {
    match shape {
        Shape::Char(length) | Shape::Varchar(length) => {
            let length = *length as usize;
            require(text.len() <= length || text.chars().count() <= length, Misfit::TooLong)?;
            let keeps_spaces = matches!(shape, Shape::Varchar(_)) || source.data_type.kind == Kind::PaddedText;
            require(keeps_spaces || !text.ends_with(' '), Misfit::Padded)?;
        }
        Shape::Enum(labels) => require(labels.iter().any(|label| *label == text), Misfit::NotALabel)?,
        Shape::Set(labels) if !text.is_empty() => {
            let mut later = labels.iter();
            require(text.split(',').all(|member| later.any(|label| label == member)), Misfit::NotALabel)?;
        }
        _ => {}
    }
    Ok(text)
}

fn fit_float(value: Value<'_>, double: bool, digits: Option<(u32, u32)>) -> Fit<f64> {
    let (float, shown) = match value {
        Value::Float(float) if double => (float, None),
        _ if double => (to_stored_float(value)?, None),
        _ => to_stored_float::<f32>(value).map(|single| (single.into(), Some(single)))?,
    };
    require(float.is_finite(), Misfit::OutOfRange)?;
    if let Some((_, scale)) = digits {
        let text = shown.map_or_else(|| float.to_string(), |single| single.to_string());
        require(Digits::parse(&text)?.fits_scale(scale as i16), Misfit::Rounded)?;
    }
    Ok(float)
}

/// Takes a string of exactly that many bits, or a number.
fn fit_bits(value: Value<'_>, bits: u32) -> Fit<u64> {
    let number = match value {
        Value::Text(text) => {
            require(text.bytes().all(|byte| matches!(byte, b'0' | b'1')), Misfit::WrongType)?;
            require(text.len() == bits as usize, Misfit::Padded)?;
            u64::from_str_radix(text, 2).ok()
        }
        other => to_integer(other)?.try_into().ok(),
    };
    number.filter(|number| u64::BITS - number.leading_zeros() <= bits).ok_or(Misfit::OutOfRange)
}

fn to_wide_integer(value: Value<'_>, takes_words: bool) -> Fit<i128> {
    match (to_integer(value), value) {
        (Ok(integer), _) => Ok(integer.into()),
        (_, Value::Text(word)) if takes_words && word.eq_ignore_ascii_case("true") => Ok(1),
        (_, Value::Text(word)) if takes_words && word.eq_ignore_ascii_case("false") => Ok(0),
        (Err(Misfit::TooLong), _) => trim_fraction(to_text(value)?).parse().or(Err(Misfit::OutOfRange)),
        (Err(misfit), _) => Err(misfit),
    }
}

/// Without the zeros that end a decimal's fraction, which the server may report as cut off.
fn trim_fraction(text: Cow<'_, str>) -> Cow<'_, str> {
    let length = crate::rows::number::trim_fraction(&text).len();
    match text {
        Cow::Borrowed(text) => text[..length].into(),
        Cow::Owned(text) => text[..length].to_owned().into(),
    }
}

fn to_bytes(value: Value<'_>) -> Fit<&[u8]> {
    match value {
        Value::Text(text) => Ok(text.as_bytes()),
        Value::Bytes(bytes) | Value::RawText(bytes) => Ok(bytes),
        _ => Err(Misfit::WrongType),
    }
}
