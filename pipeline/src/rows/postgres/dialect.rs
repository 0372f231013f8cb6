//! PostgreSQL's SQL.

use crate::rows::number::float_to_text;
use crate::rows::reader::{Dialect, Syntax};
use crate::rows::schema::{Column, Kind};
use crate::rows::value::Value;

pub(super) struct Postgres;

impl Dialect for Postgres {
    fn syntax(&self) -> Syntax {
        Syntax::Postgres
    }

    /// It has no type, so the server reads it as that of whatever it meets. The `E` form means the same whatever
    /// `standard_conforming_strings` is.
    fn literal(&self, value: Value<'_>) -> String {
        let text = match value {
            Value::Null => return "NULL".into(),
            Value::Bool(flag) => flag.to_string(),
            Value::Int(integer) => integer.to_string(),
            Value::Float(float) => float_to_text(float),
            Value::Text(text) => text.replace('\\', r"\\").replace('\'', "''"),
            Value::Bytes(bytes) | Value::RawText(bytes) => format!(r"\\x{}", hex::encode(bytes)),
        };
        format!("E'{text}'")
    }

    fn hash(&self, _column: &Column, stored: &str) -> Option<String> {
        Some(format!(r#"abs(hashtext(lower(rtrim({stored}::text COLLATE "C")))::int8)"#))
    }

    fn is_same(&self, column: &Column, stored: &str, logged: &str) -> String {
        match column.data_type.kind {
            Kind::Text | Kind::PaddedText | Kind::Decimal | Kind::Interval => {
                format!(r#"{stored} = {logged} AND {stored}::text COLLATE "C" = {logged}::text"#)
            }
            _ => format!("{stored} = {logged}"),
        }
    }
}
