//! The parameters and results of a sink's own statements.

use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type as WireType};

use crate::rows::value::Value;

pub(super) fn number_placeholders(sql: &str) -> String {
    let (mut numbered, mut count, mut open_quote) = (String::with_capacity(sql.len()), 0, None);
    for character in sql.chars() {
        match (character, open_quote) {
            ('?', None) => {
                count += 1;
                numbered += &format!("${count}");
                continue;
            }
            ('"' | '\'', None) => open_quote = Some(character),
            _ => open_quote = open_quote.filter(|&quote| quote != character),
        }
        numbered.push(character);
    }
    numbered
}

pub(super) fn bind<'a>(value: &'a Value<'_>) -> (&'a (dyn ToSql + Sync), WireType) {
    match value {
        Value::Null => (&None::<&str>, WireType::TEXT),
        Value::Bool(flag) => (flag, WireType::BOOL),
        Value::Int(integer) => (integer, WireType::INT8),
        Value::Float(float) => (float, WireType::FLOAT8),
        Value::Text(text) => (text, WireType::TEXT),
        Value::Bytes(bytes) | Value::RawText(bytes) => (bytes, WireType::BYTEA),
    }
}

pub(super) fn value(row: &Row, index: usize) -> std::result::Result<Value<'_>, tokio_postgres::Error> {
    let value = match *row.columns()[index].type_() {
        WireType::BOOL => row.try_get::<_, Option<_>>(index)?.map(Value::Bool),
        WireType::INT4 => row.try_get::<_, Option<i32>>(index)?.map(|integer| Value::Int(integer.into())),
        WireType::INT8 => row.try_get::<_, Option<_>>(index)?.map(Value::Int),
        WireType::FLOAT8 => row.try_get::<_, Option<_>>(index)?.map(Value::Float),
        WireType::BYTEA => row.try_get::<_, Option<_>>(index)?.map(Value::Bytes),
        _ => row.try_get::<_, Option<_>>(index)?.map(Value::Text),
    };
    Ok(value.unwrap_or(Value::Null))
}
