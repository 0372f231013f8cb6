//! MySQL's SQL, in the mode that a reader's session has.

use super::capture;
use super::types::{self, Shape};
use crate::rows::number::Digits;
use crate::rows::reader::{Dialect, Sort, Syntax};
use crate::rows::schema::{Column, Kind, Name, Table};
use crate::rows::value::Value;

pub(super) struct MysqlDialect;

/// Backticks mean a name in every mode.
pub(super) fn quote(identifier: &str) -> String {
    format!("`{}`", identifier.replace('`', "``"))
}

pub(super) fn qualified(name: &Name) -> String {
    name.schema.iter().chain([&name.table]).map(|part| quote(part)).collect::<Vec<_>>().join(".")
}

impl Dialect for MysqlDialect {
    fn syntax(&self) -> Syntax {
        Syntax::Mysql
    }

    fn quote(&self, identifier: &str) -> String {
        quote(identifier)
    }

    fn literal(&self, value: Value<'_>) -> String {
        match value {
            Value::Null => "NULL".into(),
            Value::Bool(flag) => flag.to_string(),
            Value::Int(integer) => integer.to_string(),
            Value::Float(float) => format!("{float:e}"),
            Value::Text(text) if !text.contains(['\'', '\\', '\0']) => format!("'{text}'"),
            Value::Text(text) => format!("_utf8mb4 x'{}'", hex::encode(text)),
            Value::Bytes(bytes) | Value::RawText(bytes) => format!("x'{}'", hex::encode(bytes)),
        }
    }

    fn literal_for(&self, column: &Column, value: Value<'_>) -> String {
        match (column.data_type.kind, value) {
            // In quotes it would be compared as a double.
            (Kind::Decimal, Value::Text(digits)) if Digits::parse(digits).is_ok() => digits.into(),
            (Kind::FixedBits, Value::Text(bits)) if let Ok(number) = u64::from_str_radix(bits, 2) => number.to_string(),
            (Kind::Float32, Value::Float(float)) => self.literal(Value::Float((float as f32).into())),
            (Kind::Instant, Value::Text(text)) => self.literal(Value::Text(text.trim_end_matches("+00"))),
            _ => self.literal(value),
        }
    }

    /// A comparison of rows would not use the index.
    fn is_after(&self, order: &[Sort], literals: &[String], after: bool) -> String {
        let (before_last, last) = if after { (">", ">") } else { ("<", "<=") };
        order.iter().zip(literals).rev().fold(String::new(), |rest, (Sort { column, .. }, value)| match rest.as_str() {
            "" => format!("{column} {last} {value}"),
            _ => format!("({column} {before_last} {value} OR {column} = {value} AND {rest})"),
        })
    }

    fn hash(&self, _column: &Column, stored: &str) -> Option<String> {
        Some(format!("crc32(lower(rtrim({stored})))"))
    }

    fn is_same(&self, column: &Column, stored: &str, logged: &str) -> String {
        match types::collation(&column.mysql_type) {
            Some(_) => format!("{stored} = {logged} AND CAST({stored} AS BINARY) = CAST({logged} AS BINARY)"),
            None => format!("{stored} = {logged}"),
        }
    }
}

pub(super) fn logged_keys(log: &str, table: &Table, condition: &str) -> String {
    let parts: Vec<_> = (0..table.key.len()).map(capture::key_column).collect();
    let typed =
        table.key_columns().zip(&parts).map(|(it, part)| format!("{} AS {}", from_log(it, part), quote(&it.name)));
    let (typed, parts) = (typed.collect::<Vec<_>>().join(", "), parts.join(", "));
    format!("SELECT {typed} FROM (SELECT DISTINCT {parts} FROM {log} WHERE {condition}) _ferry_entries")
}

/// A key's column as bytes that do not depend on the time zone or character set of the session that wrote it.
pub(super) fn to_log(column: &Column, stored: &str) -> String {
    let value = match column.data_type.kind {
        Kind::Binary => return stored.into(),
        Kind::Instant => format!("unix_timestamp({stored})"),
        Kind::FixedBits => format!("{stored} + 0"),
        Kind::Float32 | Kind::Float64 => format!("CAST({stored} AS DOUBLE)"),
        _ => stored.into(),
    };
    format!("CAST(CONVERT({value} USING utf8mb4) AS BINARY)")
}

/// The reverse of `to_log`.
fn from_log(column: &Column, logged: &str) -> String {
    let text = format!("CONVERT({logged} USING utf8mb4)");
    let cast = |to: &str| format!("CAST({text} AS {to})");
    if let Some((charset, collation)) = types::collation(&column.mysql_type) {
        let length = column.data_type.size.map(|length| format!("({length})")).unwrap_or_default();
        return format!("{} COLLATE {collation}", cast(&format!("CHAR{length} CHARACTER SET {charset}")));
    }
    match Shape::parse(&column.mysql_type) {
        _ if column.data_type.kind == Kind::Binary => logged.into(),
        Some(Shape::Integer { unsigned: true, .. } | Shape::Bit(_)) => cast("UNSIGNED"),
        Some(Shape::Integer { .. } | Shape::Flag | Shape::Year) => cast("SIGNED"),
        Some(Shape::Float { double, .. }) => cast(if double { "DOUBLE" } else { "FLOAT" }),
        Some(Shape::Decimal { precision, scale, .. }) => cast(&format!("DECIMAL({precision},{scale})")),
        Some(Shape::Timestamp(_)) => {
            let seconds = cast("DECIMAL(16,6)");
            format!("if({seconds} = 0, CAST('0000-00-00' AS DATETIME(6)), from_unixtime({seconds}))")
        }
        Some(shape @ (Shape::Date | Shape::Time(_) | Shape::Datetime(_) | Shape::Uuid | Shape::Address(_))) => {
            cast(&shape.to_string())
        }
        _ => text,
    }
}
