//! Refuses the values that PostgreSQL would change without a word.
//!
//! The server rounds decimals and seconds, trims spaces, drops offsets and reads `now` as a time. What it refuses by
//! itself, such as an integer out of range or the 30th of February, is left to it.

use super::copy::put_field;
use crate::rows::number::{Digits, float_to_text, is_special, to_boolean, to_integer, to_stored_float};
use crate::rows::schema::{Column, Kind, Type};
use crate::rows::value::{Fit, Misfit, Value, require};

const MAX_SECOND_DIGITS: u32 = 6;

/// Appends `value` as a field of `COPY`, for a column of type `target`.
#[inline]
pub(super) fn put(out: &mut Vec<u8>, value: Value<'_>, source: &Column, target: Option<Type>) -> Fit {
    let digits;
    let value = match (value, target) {
        (Value::Null, _) => value,
        (Value::Text(text), Some(Type { kind: Kind::Binary, array: false, .. })) => Value::Bytes(text.as_bytes()),
        (Value::RawText(bytes), Some(Type { kind: Kind::Binary, array: false, .. })) => Value::Bytes(bytes),
        (Value::RawText(_), _) => return Err(Misfit::NotUtf8),
        (Value::Text(text), _) if memchr::memchr(0, text.as_bytes()).is_some() => return Err(Misfit::NulCharacter),
        (_, Some(target)) if holds_all_of(target, source) => value,
        (_, Some(Type { array: true, .. })) => return Err(Misfit::WrongType),
        (_, Some(Type { kind: Kind::Boolean, .. })) => Value::Bool(to_boolean(value)?),
        (_, Some(Type { kind: Kind::Int16 | Kind::Int32 | Kind::Int64, .. })) => Value::Int(to_integer(value)?),
        (_, Some(Type { kind: Kind::Float32, .. })) => Value::Float(to_stored_float::<f32>(value)?.into()),
        (Value::Float(_), Some(Type { kind: Kind::Float64, .. })) => value,
        (_, Some(Type { kind: Kind::Float64, .. })) => Value::Float(to_stored_float(value)?),
        (Value::Bytes(_), Some(Type { kind: Kind::Binary, .. })) => value,
        (Value::Bytes(_), _) | (_, Some(Type { kind: Kind::Binary, .. })) => return Err(Misfit::WrongType),
        (Value::Text(text), _) => check_text(text, source, target)?,
        (Value::Bool(flag), _) => check_text(if flag { "true" } else { "false" }, source, target)?,
        (Value::Int(integer), _) => {
            digits = integer.to_string();
            check_text(&digits, source, target)?
        }
        (Value::Float(float), _) => {
            digits = float_to_text(float);
            check_text(&digits, source, target)?
        }
    };
    put_field(out, value);
    Ok(())
}

pub(super) fn holds_all_of(target: Type, source: &Column) -> bool {
    let unlimited = Type { size: None, scale: 0, ..source.data_type };
    !source.loose && (target == source.data_type || target == unlimited)
}

fn check_text<'a>(text: &'a str, source: &Column, target: Option<Type>) -> Fit<Value<'a>> {
    let Some(Type { kind, size, scale, .. }) = target else { return Ok(Value::Text(text)) };
    match kind {
        Kind::Text | Kind::PaddedText => {
            require(size.is_none_or(|size| text.chars().count() <= size as usize), Misfit::TooLong)?;
        }
        Kind::Decimal if !is_special(text) => {
            let digits = Digits::parse(text)?;
            require(size.is_none() || digits.fits_scale(scale), Misfit::Rounded)?;
        }
        Kind::Date | Kind::Time | Kind::TimeWithOffset | Kind::Timestamp | Kind::Instant | Kind::Interval => {
            let is_length_of_time = kind == Kind::Interval && holds_all_of(Type::of(Kind::Time), source);
            if !is_length_of_time && !holds_all_of(Type::of(kind), source) {
                check_moment(text, kind)?;
            }
            let fraction = text.split_once('.').map_or("", |(_, rest)| leading_digits(rest));
            let limit = size.unwrap_or(MAX_SECOND_DIGITS) as usize;
            require(fraction.trim_end_matches('0').len() <= limit, Misfit::Rounded)?;
        }
        _ => {}
    }
    Ok(Value::Text(text))
}

/// Takes `2024-05-06`, `03:20`, `03:20:00.5` and `2024-05-06 03:20:00+08:00`, with the parts that `kind` keeps.
fn check_moment(text: &str, kind: Kind) -> Fit {
    let time = match kind {
        Kind::Interval => return require(text.starts_with('P'), Misfit::NotIso8601),
        Kind::Time | Kind::TimeWithOffset => text,
        _ if matches!(text, "infinity" | "-infinity") => return Ok(()),
        _ => match skip(text, "9999-99-99").ok_or(Misfit::NotIso8601)? {
            "" => "00:00",
            rest => rest.strip_prefix([' ', 'T']).ok_or(Misfit::NotIso8601)?,
        },
    };
    // Hour 24 and second 60 would roll over.
    let rest = skip(time, "29:59").filter(|_| time < "24").ok_or(Misfit::NotIso8601)?;
    let offset = match skip(rest, ":59") {
        Some(rest) => rest.strip_prefix('.').map_or(rest, |fraction| &fraction[leading_digits(fraction).len()..]),
        None => rest,
    };
    let is_amount = |amount| ["99", "99:59", "9959"].iter().any(|shape| skip(amount, shape) == Some(""));
    require(matches!(offset, "" | "Z") || offset.strip_prefix(['+', '-']).is_some_and(is_amount), Misfit::NotIso8601)?;
    match kind {
        Kind::Instant | Kind::TimeWithOffset => require(!offset.is_empty(), Misfit::LacksOffset),
        _ if !offset.is_empty() => Err(Misfit::HasOffset),
        Kind::Date => require(time.bytes().all(|byte| matches!(byte, b'0' | b':' | b'.')), Misfit::Rounded),
        _ => Ok(()),
    }
}

/// What follows `shape` in `text`. A digit in the shape is the highest that may stand there.
fn skip<'a>(text: &'a str, shape: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(shape.len())?;
    let fits =
        |(found, wanted): (u8, u8)| found == wanted || (wanted.is_ascii_digit() && (b'0'..wanted).contains(&found));
    head.bytes().zip(shape.bytes()).all(fits).then_some(rest)
}

fn leading_digits(text: &str) -> &str {
    &text[..text.bytes().take_while(u8::is_ascii_digit).count()]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_moment_must_have_the_parts_that_its_column_keeps() {
        for (text, kind, outcome) in [
            ("2024-05-06", Kind::Timestamp, Ok(())),
            ("2024-05-06T03:20", Kind::Timestamp, Ok(())),
            ("2024-05-06 00:00:00.000", Kind::Date, Ok(())),
            ("2024-05-06 03:20:00.5+08:00", Kind::Instant, Ok(())),
            ("23:59:59", Kind::Time, Ok(())),
            ("2024-05-06 03:20:00", Kind::Date, Err(Misfit::Rounded)),
            ("2024-05-06 03:20:00Z", Kind::Timestamp, Err(Misfit::HasOffset)),
            ("2024-05-06 03:20:00", Kind::Instant, Err(Misfit::LacksOffset)),
            ("2016-12-31 23:59:60", Kind::Timestamp, Err(Misfit::NotIso8601)),
            ("2024-05-06 24:00:00", Kind::Timestamp, Err(Misfit::NotIso8601)),
            ("2024-05-06 03:20:00 PM", Kind::Timestamp, Err(Misfit::NotIso8601)),
            ("01/02/03", Kind::Date, Err(Misfit::NotIso8601)),
            ("20240506", Kind::Date, Err(Misfit::NotIso8601)),
            ("now", Kind::Timestamp, Err(Misfit::NotIso8601)),
        ] {
            assert_eq!(check_moment(text, kind), outcome, "{text} as {kind:?}");
        }
    }

    proptest! {
        #[test]
        fn no_word_passes_for_a_timestamp(head in "(2024-05-06( 03:20(:00)?)?)?", word in "[a-z港]{1,7}") {
            prop_assert_eq!(check_moment(&(head + &word), Kind::Timestamp), Err(Misfit::NotIso8601));
        }
    }
}
