//! SQLite's SQL.

use crate::rows::reader::{Dialect, Syntax};
use crate::rows::schema::{Column, Kind};
use crate::rows::value::Value;

pub(super) struct Sqlite;

impl Dialect for Sqlite {
    fn syntax(&self) -> Syntax {
        Syntax::Sqlite
    }

    fn literal(&self, value: Value<'_>) -> String {
        match value {
            Value::Null => "NULL".into(),
            Value::Bool(flag) => u8::from(flag).to_string(),
            Value::Int(integer) => integer.to_string(),
            Value::Float(float) if float.is_infinite() => if float > 0.0 { "9e999" } else { "-9e999" }.into(),
            Value::Float(float) => format!("{float:e}"),
            Value::Text(text) if text.contains('\0') => self.literal(Value::RawText(text.as_bytes())),
            Value::Text(text) => format!("'{}'", text.replace('\'', "''")),
            // The plus drops the cast's affinity, which would turn the other side into text.
            Value::RawText(bytes) => format!("+CAST(x'{}' AS TEXT)", hex::encode(bytes)),
            Value::Bytes(bytes) => format!("x'{}'", hex::encode(bytes)),
        }
    }

    /// SQLite has no hash. A remainder by a large prime does for integers.
    fn hash(&self, column: &Column, stored: &str) -> Option<String> {
        (column.data_type.kind == Kind::Int64).then(|| format!("abs({stored} % 1000003)"))
    }

    fn is_same(&self, _column: &Column, stored: &str, logged: &str) -> String {
        format!("{stored} = {logged} AND {stored} = {logged} COLLATE BINARY")
    }

    /// Times are text with a space or a `T` and perhaps an offset, or Unix seconds. Anything else counts as NULL.
    fn time(&self, column: &str) -> String {
        format!("datetime({column}, 'auto')")
    }
}
