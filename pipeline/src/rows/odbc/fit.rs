//! Turns a value into what its column is given, and refuses those that plainly do not fit.
//!
//! Reading back would find these too. But it could not say why, and SQL Server answers some of them by rolling back
//! the whole transaction.

use std::borrow::Cow;

use super::cell::Cell;
use super::facts::Types;
use super::types;
use crate::rows::connector::Slot;
use crate::rows::moment::{Clock, Moment};
use crate::rows::number::{Digits, is_special, to_boolean, to_integer, to_stored_float, to_text, trim_fraction};
use crate::rows::schema::{Column, Kind, Type};
use crate::rows::value::{Fit, Misfit, Value, require};

const MICROSECOND_DIGITS: usize = 6;

/// As [`fit`], and knows that an integer of one byte holds less than the type that it counts as.
pub(super) fn fit_slot(types: &Types, value: Value<'_>, source: &Column, slot: &Slot) -> Fit<Cell> {
    let is_tiny = || ["TINYINT", "BYTE"].iter().any(|name| slot.declared.eq_ignore_ascii_case(name));
    match fit(types, value, source, types::of(slot))? {
        Cell::Int(integer) if !types.tiny.contains(&integer) && is_tiny() => Err(Misfit::OutOfRange),
        cell => Ok(cell),
    }
}

pub(super) fn fit(types: &Types, value: Value<'_>, source: &Column, target: Type) -> Fit<Cell> {
    let is_alike = !source.loose && source.data_type.kind == target.kind && types.has_all_spellings;
    let float =
        |float: f64| require(types.has_nan || float.is_finite(), Misfit::OutOfRange).map(|()| Cell::Float(float));
    let within = |least: i64, most: i64| {
        to_integer(value)
            .and_then(|it| require((least..=most).contains(&it), Misfit::OutOfRange).map(|()| Cell::Int(it)))
    };
    match (value, target.kind) {
        (Value::Null, _) => Ok(Cell::Null),
        _ if target.array => Ok(Cell::Text(to_text(value)?.into())),
        (_, Kind::Boolean) => to_boolean(value).map(Cell::Bool),
        (_, Kind::Int16) => within(i16::MIN.into(), i16::MAX.into()),
        (_, Kind::Int32) => within(i32::MIN.into(), i32::MAX.into()),
        (_, Kind::Int64) => within(i64::MIN, i64::MAX),
        (_, Kind::Float32) => float(to_stored_float::<f32>(value)?.into()),
        (Value::Float(double), Kind::Float64) => float(double),
        (_, Kind::Float64) => float(to_stored_float(value)?),
        (Value::Text(text), Kind::Binary) => Ok(Cell::Bytes(text.into())),
        (Value::Bytes(bytes) | Value::RawText(bytes), Kind::Binary) => Ok(Cell::Bytes(bytes.into())),
        (_, Kind::Binary) => Err(Misfit::WrongType),
        (Value::Bool(flag), Kind::Decimal) => Ok(Cell::Text(u8::from(flag).to_string())),
        (_, Kind::Decimal) => fit_decimal(types, &to_text(value)?, target).map(Cell::Text),
        (Value::Text(text), Kind::Date | Kind::Time | Kind::Timestamp | Kind::Instant) => {
            match fit_moment(text, source, target) {
                Err(Misfit::OutOfRange | Misfit::NotIso8601) if is_alike => Ok(Cell::Text(text.into())),
                fitted => fitted.map(Cell::Text),
            }
        }
        (_, Kind::Date | Kind::Time | Kind::Timestamp | Kind::Instant) => Err(Misfit::NotIso8601),
        (_, kind) => {
            let text = to_text(value)?;
            let size = target.size.filter(|_| matches!(kind, Kind::Text | Kind::PaddedText));
            require(size.is_none_or(|size| text.chars().count() <= size as usize), Misfit::TooLong)?;
            require(kind != Kind::Uuid || is_uuid(&text), Misfit::WrongType)?;
            Ok(Cell::Text(text.into()))
        }
    }
}

fn fit_decimal(types: &Types, text: &str, Type { size, scale, .. }: Type) -> Fit<String> {
    if is_special(text) {
        return require(types.has_all_spellings, Misfit::OutOfRange).map(|()| text.into());
    }
    let digits = Digits::parse(text)?;
    let Some(size) = size else { return Ok(text.into()) };
    require(digits.fits_scale(scale), Misfit::Rounded)?;
    let whole = text.split('.').next().unwrap_or_default().trim_start_matches(['-', '0']);
    require(whole.is_empty() || whole.len() as i64 <= i64::from(size) - i64::from(scale), Misfit::OutOfRange)?;
    Ok(trim_fraction(text).into())
}

/// An instant comes out as its time in UTC, which is every session's zone.
fn fit_moment(text: &str, source: &Column, target: Type) -> Fit<String> {
    let (text, finer) = split_finer(text);
    let mut out = String::new();
    let clock = if target.kind == Kind::Time {
        let clock = Clock::parse(&text)?;
        require(!clock.negative && clock.hours < 24, Misfit::OutOfRange)?;
        clock
    } else {
        let (moment, offset) = Moment::parse(&text)?;
        // A server without instants keeps them in UTC, and gives them back with no offset.
        let keeps_instants = target.kind == Kind::Timestamp && source.data_type.kind == Kind::Instant;
        require(offset.is_none() || keeps_instants || target.kind == Kind::Instant, Misfit::HasOffset)?;
        require(offset.is_some() || target.kind != Kind::Instant, Misfit::LacksOffset)?;
        let moment = moment.in_utc(offset.unwrap_or(0))?;
        require(moment.year > 0 && moment.date().is_some(), Misfit::OutOfRange)?;
        moment.write_date(&mut out);
        if target.kind == Kind::Date {
            return require(moment.clock == Clock::default() && finer.is_empty(), Misfit::Rounded).map(|()| out);
        }
        out.push(' ');
        moment.clock
    };
    let fraction = format!("{:06}{finer}", clock.micros);
    let fraction = fraction.trim_end_matches('0');
    require(target.size.is_none_or(|digits| fraction.len() <= digits as usize), Misfit::Rounded)?;
    Clock { micros: 0, ..clock }.write(&mut out);
    Ok(if fraction.is_empty() { out } else { format!("{out}.{fraction}") })
}

/// A time without the digits that follow its microseconds, and those digits.
fn split_finer(text: &str) -> (Cow<'_, str>, &str) {
    let Some((whole, rest)) = text.split_once('.') else { return (text.into(), "") };
    let (fraction, offset) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    match fraction.split_at_checked(MICROSECOND_DIGITS) {
        Some((micros, finer)) => (format!("{whole}.{micros}{offset}").into(), finer.trim_end_matches('0')),
        None => (text.into(), ""),
    }
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}
