//! Conversions between decimal text, integers and floats that succeed only when nothing is lost.
//!
//! A float stands for its shortest decimal form, so 0.1 is 0.1 in every direction.

use std::borrow::Cow;
use std::fmt::{Display, LowerExp};
use std::str::FromStr;

use super::value::{Misfit, Value};

/// A number in plain notation, without the zeros that end its fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Digits<'a> {
    /// With its sign.
    whole: &'a str,
    fraction: &'a str,
}

impl<'a> Digits<'a> {
    /// Refuses `007`, `+7` and `7e0`: text like that is a code, and would not come back the same.
    pub(super) fn parse(text: &'a str) -> Result<Self, Misfit> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
        let magnitude = whole.strip_prefix('-').unwrap_or(whole);
        let all_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        if !all_digits(magnitude) || !all_digits(fraction) || (magnitude.len() > 1 && magnitude.starts_with('0')) {
            return Err(Misfit::NotANumber);
        }
        Ok(Self { whole, fraction: fraction.trim_end_matches('0') })
    }

    /// Whether rounding to `scale` digits after the point changes nothing. A negative scale rounds to tens, and so on.
    pub(super) fn fits_scale(self, scale: i16) -> bool {
        let places = usize::from(scale.unsigned_abs());
        if scale >= 0 {
            return self.fraction.len() <= places;
        }
        self.fraction.is_empty() && self.whole.bytes().rev().take(places).all(|byte| matches!(byte, b'0' | b'-'))
    }
}

/// NaN or an infinity, as a decimal spells it.
pub(super) fn is_special(text: &str) -> bool {
    matches!(text, "NaN" | "Infinity" | "-Infinity")
}

/// Without the zeros that end a fraction.
pub(super) fn trim_fraction(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}

pub(super) fn float_to_text(float: f64) -> String {
    match float {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ => float.to_string(),
    }
}

pub(super) fn to_text(value: Value<'_>) -> Result<Cow<'_, str>, Misfit> {
    match value {
        Value::Text(text) => Ok(text.into()),
        Value::Bool(flag) => Ok(flag.to_string().into()),
        Value::Int(integer) => Ok(integer.to_string().into()),
        Value::Float(float) => Ok(float_to_text(float).into()),
        Value::RawText(_) => Err(Misfit::NotUtf8),
        Value::Null | Value::Bytes(_) => Err(Misfit::WrongType),
    }
}

pub(super) fn to_boolean(value: Value<'_>) -> Result<bool, Misfit> {
    match (value, to_integer(value)) {
        (Value::Text(word), _) if word.eq_ignore_ascii_case("true") => Ok(true),
        (Value::Text(word), _) if word.eq_ignore_ascii_case("false") => Ok(false),
        (_, Ok(bit @ (0 | 1))) => Ok(bit == 1),
        _ => Err(Misfit::WrongType),
    }
}

pub(super) fn to_integer(value: Value<'_>) -> Result<i64, Misfit> {
    match value {
        Value::Bool(flag) => Ok(flag.into()),
        Value::Int(integer) => Ok(integer),
        Value::Float(float) => to_integer(Value::Text(&float.to_string())),
        Value::Text(text) => match Digits::parse(text)? {
            Digits { whole, fraction: "" } => whole.parse().map_err(|_| Misfit::TooLong),
            _ => Err(Misfit::Rounded),
        },
        Value::Null | Value::Bytes(_) | Value::RawText(_) => Err(Misfit::WrongType),
    }
}

/// `F` is `f32` or `f64`.
pub(super) fn to_float<F: FromStr + Display>(value: Value<'_>) -> Result<F, Misfit> {
    let text = match value {
        Value::Text(text) => text,
        Value::Float(float) => &float_to_text(float),
        other => &to_integer(other)?.to_string(),
    };
    let float: F = text.parse().map_err(|_| Misfit::NotANumber)?;
    let exact = is_special(text) || Ok(Digits::parse(text)?) == Digits::parse(&float.to_string());
    exact.then_some(float).ok_or(Misfit::Rounded)
}

/// For a column of floats, where `1e-7` is no code but the usual spelling.
pub(super) fn to_stored_float<F: FromStr + Display + LowerExp>(value: Value<'_>) -> Result<F, Misfit> {
    match value {
        Value::Text(text) if text.contains(['e', 'E']) => {
            let wanted = significand_and_power(text)?;
            let float: F = text.parse().map_err(|_| Misfit::NotANumber)?;
            (significand_and_power(&format!("{float:e}")) == Ok(wanted)).then_some(float).ok_or(Misfit::Rounded)
        }
        _ => to_float(value),
    }
}

/// The same for all spellings of a magnitude in exponent notation: digits with no zero at either end, and a power of ten.
fn significand_and_power(text: &str) -> Result<(String, i64), Misfit> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).ok_or(Misfit::NotANumber)?;
    let exponent: i32 = exponent.parse().map_err(|_| Misfit::NotANumber)?;
    let Digits { whole, fraction } = Digits::parse(mantissa)?;
    let digits = format!("{whole}{fraction}");
    let digits = digits.trim_start_matches(['-', '0']);
    let power = if digits.is_empty() { 0 } else { i64::from(exponent) + digits.len() as i64 - fraction.len() as i64 };
    Ok((digits.trim_end_matches('0').into(), power))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn codes_are_not_numbers() {
        for code in ["007", "+7", " 7", "7 ", "7e0", "7.", ".7", "-", "", "0x7", "1_000"] {
            assert_eq!(to_integer(Value::Text(code)), Err(Misfit::NotANumber), "{code:?}");
        }
    }

    #[test]
    fn nothing_is_rounded() {
        assert_eq!(to_integer(Value::Text("-5.00")), Ok(-5));
        assert_eq!(to_integer(Value::Float(8.75)), Err(Misfit::Rounded));
        assert_eq!(to_integer(Value::Text("9223372036854775808")), Err(Misfit::TooLong));
        assert_eq!(to_float::<f64>(Value::Text("1.980")), Ok(1.98));
        assert_eq!(to_float::<f64>(Value::Int((1 << 53) + 1)), Err(Misfit::Rounded));
        assert_eq!(to_float::<f32>(Value::Float(0.1)), Ok(0.1));
        assert_eq!(to_float::<f32>(Value::Float(0.1 + 0.2)), Err(Misfit::Rounded));
        assert_eq!(to_float::<f32>(Value::Float(1e300)), Err(Misfit::Rounded));
    }

    #[test]
    fn an_exponent_is_read_if_nothing_is_lost() {
        let read = |text| to_stored_float::<f64>(Value::Text(text));
        for (text, float) in
            [("1e-07", 1e-7), ("-12.50E+3", -12500.0), ("0.0100e2", 1.0), ("100e0", 100.0), ("0e9", 0.0)]
        {
            assert_eq!(read(text), Ok(float), "{text}");
        }
        for text in ["1e999", "1e-999", "9.007199254740993e15"] {
            assert_eq!(read(text), Err(Misfit::Rounded), "{text}");
        }
        for text in ["007e1", "1e", "e1", "1e1e1", "none"] {
            assert_eq!(read(text), Err(Misfit::NotANumber), "{text}");
        }
    }

    #[test]
    fn a_scale_may_be_negative() {
        let fits = |text, scale| Digits::parse(text).unwrap().fits_scale(scale);
        assert!(fits("1.250", 2) && fits("-1200", -2) && fits("0", -2));
        assert!(!fits("1.255", 2) && !fits("1250", -2) && !fits("100.5", -2));
    }

    proptest! {
        #[test]
        fn every_float_survives_as_text(float in proptest::num::f64::ANY) {
            let back: f64 = to_float(Value::Text(&float_to_text(float))).unwrap();
            prop_assert!(back.to_bits() == float.to_bits() || (back.is_nan() && float.is_nan()));
        }
    }
}
