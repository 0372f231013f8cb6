//! `cast`: gives a column another type, if every value survives unchanged.

use std::collections::BTreeMap;

use super::edit::{identity, text_of};
use super::site::{Planned, Site, bad_value};
use super::{invalid, moment};
use crate::Result;
use crate::rows::arrays::CellsBuilder;
use crate::rows::number::{Digits, is_special, to_boolean, to_float, to_integer, trim_fraction};
use crate::rows::schema::{Kind, Table, Type};
use crate::rows::value::{Fit, Misfit, Value, require};

const MAX_DIGITS: u32 = 1000;

/// The first name of each kind is the one that is shown.
const NAMES: [(Kind, &[&str]); 15] = [
    (Kind::Boolean, &["boolean", "bool"]),
    (Kind::Int16, &["smallint"]),
    (Kind::Int32, &["integer", "int"]),
    (Kind::Int64, &["bigint"]),
    (Kind::Float32, &["real"]),
    (Kind::Float64, &["double", "double precision", "float"]),
    (Kind::Decimal, &["decimal", "numeric"]),
    (Kind::Text, &["text", "varchar", "string"]),
    (Kind::Binary, &["binary", "bytea", "blob"]),
    (Kind::Date, &["date"]),
    (Kind::Time, &["time"]),
    (Kind::Timestamp, &["timestamp", "datetime"]),
    (Kind::Instant, &["timestamptz"]),
    (Kind::Uuid, &["uuid"]),
    (Kind::Json, &["json"]),
];

/// Those that are shown, and cannot be cast to.
const OTHER_NAMES: [(Kind, &[&str]); 11] = [
    (Kind::Any, &["any"]),
    (Kind::PaddedText, &["paddedtext"]),
    (Kind::TimeWithOffset, &["timewithoffset"]),
    (Kind::Interval, &["interval"]),
    (Kind::NormalisedJson, &["normalisedjson"]),
    (Kind::Xml, &["xml"]),
    (Kind::IpAddress, &["ipaddress"]),
    (Kind::IpNetwork, &["ipnetwork"]),
    (Kind::MacAddress, &["macaddress"]),
    (Kind::FixedBits, &["fixedbits"]),
    (Kind::Bits, &["bits"]),
];

pub(super) fn parse_type(written: &str) -> Result<Type> {
    let parse = |text: &str| {
        let (name, limits) = match text.split_once('(') {
            Some((name, limits)) => (name, limits.strip_suffix(')')?.split(',').collect()),
            None => (text, Vec::new()),
        };
        let limits: Vec<u32> = limits.iter().map(|limit| limit.trim().parse().ok()).collect::<Option<_>>()?;
        let plain = Type::of(NAMES.iter().find(|(_, names)| names.contains(&name.trim()))?.0);
        match (plain.kind, &limits[..]) {
            (_, []) => Some(plain),
            (Kind::Text, &[size @ (1..)]) | (Kind::Decimal, &[size @ 1..=MAX_DIGITS]) => {
                Some(Type { size: Some(size), ..plain })
            }
            (Kind::Decimal, &[size @ 1..=MAX_DIGITS, scale]) if scale <= size => {
                Some(Type { size: Some(size), scale: scale.try_into().ok()?, ..plain })
            }
            _ => None,
        }
    };
    parse(&written.trim().to_lowercase()).ok_or_else(|| {
        let names = NAMES.map(|(_, names)| names[0]).join(", ");
        invalid(format!("{written:?} is not a type"), format!("use one of {names}, varchar(n) or decimal(p,s)"))
    })
}

pub(in crate::rows) fn type_name(Type { kind, size, scale, array }: Type) -> String {
    let name = match (kind, size) {
        (Kind::Decimal, Some(size)) => format!("decimal({size},{scale})"),
        (Kind::Text, Some(size)) => format!("varchar({size})"),
        (Kind::PaddedText, Some(size)) => format!("char({size})"),
        _ => NAMES.iter().chain(&OTHER_NAMES).filter(|(named, _)| *named == kind).map(|(_, names)| names[0]).collect(),
    };
    if array { name + "[]" } else { name }
}

pub(super) fn plan(site: Site, types: &BTreeMap<String, String>) -> Result<Planned> {
    let mut table = Table::clone(&site.table);
    let mut casts = Vec::new();
    for (name, written) in types {
        let (index, to) = (site.find(name)?, parse_type(written)?);
        (table.columns[index].data_type, table.columns[index].loose) = (to, false);
        casts.push((index, to));
    }
    casts.retain(|&(index, _)| table.columns[index] != site.table.columns[index]);
    Ok(Planned::new(table, move |mut rows, _| {
        for &(index, to) in &casts {
            let (column, mut cells, mut text) = (&site.table.columns[index], CellsBuilder::new(to), String::new());
            let is_key = site.table.key.contains(&index);
            let refuse = |problem: &str| {
                let problem = format!("cannot be cast to {}: it {problem}", type_name(to));
                bad_value(
                    &site.table,
                    &column.name,
                    problem,
                    "choose a wider type, or mend the value in a `derive` first",
                )
            };
            for old in (0..rows.count).map(|row| rows.columns[index].get(row)) {
                let new = convert(old, to, &mut text).map_err(|misfit| refuse(&misfit.to_string()))?;
                // '1' and '1.0' are two keys, and must not become one.
                if is_key && column.data_type.kind == Kind::Text && identity(old, column.data_type) != identity(new, to)
                {
                    return Err(refuse("is in the key, and would be spelt differently"));
                }
                cells.push(new);
            }
            rows.put(index, cells.finish());
        }
        Ok(rows)
    }))
}

/// `buffer` holds the result if that is new text.
pub(in crate::rows) fn convert<'a>(value: Value<'a>, to: Type, buffer: &'a mut String) -> Fit<Value<'a>> {
    let within = |limit: i64| {
        to_integer(value).and_then(|n| require((-limit - 1..=limit).contains(&n), Misfit::TooLong).map(|()| n))
    };
    Ok(match (value, to.kind) {
        (Value::Null, _) | (Value::Float(_), Kind::Float64) | (Value::Bytes(_), Kind::Binary) => value,
        (_, Kind::Boolean) => Value::Bool(to_boolean(value)?),
        (_, Kind::Int16) => Value::Int(within(i16::MAX.into())?),
        (_, Kind::Int32) => Value::Int(within(i32::MAX.into())?),
        (_, Kind::Int64) => Value::Int(to_integer(value)?),
        (_, Kind::Float32) => to_float::<f32>(value).and_then(|_| to_float(value)).map(Value::Float)?,
        (_, Kind::Float64) => Value::Float(to_float(value)?),
        (Value::Text(text), Kind::Binary) => Value::Bytes(text.as_bytes()),
        (Value::RawText(bytes), Kind::Binary) => Value::Bytes(bytes),
        (_, Kind::Binary) => return Err(Misfit::WrongType),
        _ => {
            let value = if let Value::Bytes(bytes) = value { Value::from_text(bytes) } else { value };
            *buffer = respell(&text_of(value).ok_or(Misfit::NotUtf8)?, to)?;
            Value::Text(buffer)
        }
    })
}

fn respell(text: &str, to: Type) -> Fit<String> {
    match (to.kind, to.size) {
        (Kind::Decimal, None) if is_special(text) => {}
        (Kind::Decimal, None) => Digits::parse(text).map(drop)?,
        (Kind::Decimal, Some(size)) => {
            require(Digits::parse(text)?.fits_scale(to.scale), Misfit::Rounded)?;
            let (text, scale) = (trim_fraction(text), usize::try_from(to.scale).unwrap_or(0));
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            // PostgreSQL allows a scale that is negative, or greater than the size.
            let whole_digits = (i64::from(size) - i64::from(to.scale)).max(0);
            require(whole.trim_start_matches(['-', '0']).len() as i64 <= whole_digits, Misfit::TooLong)?;
            return Ok(if scale == 0 { whole.into() } else { format!("{whole}.{fraction:0<scale$}") });
        }
        (Kind::Date | Kind::Time | Kind::Timestamp | Kind::Instant, _) => {
            return moment::format(moment::parse(text, to.kind)?, to.kind);
        }
        (Kind::Uuid, _) => {
            let groups =
                text.split('-').map(|group| group.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(group.len()));
            require(groups.eq([8, 4, 4, 4, 12].map(Some)), Misfit::WrongType)?;
            return Ok(text.to_ascii_lowercase());
        }
        (Kind::Json, _) => require(serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok(), Misfit::WrongType)?,
        (_, size) => require(size.is_none_or(|size| text.chars().count() <= size as usize), Misfit::TooLong)?,
    }
    Ok(text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_has_one_name() {
        for kind in Kind::ALL {
            assert_eq!(NAMES.iter().chain(&OTHER_NAMES).filter(|(named, _)| *named == kind).count(), 1, "{kind:?}");
        }
    }

    #[test]
    fn a_decimal_may_have_a_scale_outside_its_size() {
        let decimal = |size, scale| Type { size: Some(size), scale, ..Type::of(Kind::Decimal) };
        assert_eq!(respell("1200", decimal(2, -2)).as_deref(), Ok("1200"));
        assert_eq!(respell("100", decimal(5, -2)).as_deref(), Ok("100"));
        assert_eq!(respell("12300", decimal(2, -2)), Err(Misfit::TooLong));
        assert_eq!(respell("0.0001", decimal(2, 5)).as_deref(), Ok("0.00010"));
        assert_eq!(respell("1.5", decimal(3, 2)).as_deref(), Ok("1.50"));
        assert_eq!(respell("10.5", decimal(3, 2)), Err(Misfit::TooLong));
    }
}
