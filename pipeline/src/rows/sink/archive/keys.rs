//! Picks the first keys of a range out of a target, in the order that all archives share.
//!
//! The server narrows and sorts them as far as it orders them the same way. Where it does not, as with numbers that are
//! stored as text, every key is read, and only the first few are kept.

use std::collections::BTreeMap;

use super::stored::Stored;
use crate::Result;
use crate::rows::family::{Row, sortable_key};
use crate::rows::keeper::KeyRange;
use crate::rows::reader::{Reader, Sort, Syntax};
use crate::rows::schema::{Column, Kind};
use crate::rows::value::Value;

/// Up to `limit` keys, as they are stored.
pub(super) fn first_keys(
    reader: &mut dyn Reader,
    root: &Stored<'_>,
    range: &KeyRange,
    limit: usize,
) -> Result<Vec<Row>> {
    let (table, mut first) = (root.sent, BTreeMap::new());
    let [from, to] = [&range.from, &range.to].map(|bound| bound.as_ref().map(|key| sortable_key(table, key)));
    root.select(
        reader,
        &table.key,
        &format!("{} WHERE {}", root.from(), narrowed(root, range, limit)?),
        &mut |stored| {
            let place = sortable_key(table, &root.as_sent(&table.key, stored));
            let is_early = from.as_ref().is_some_and(|from| place < *from || (range.is_after && place == *from));
            if !is_early && to.as_ref().is_none_or(|to| place <= *to) {
                first.insert(place, Row::new(stored.iter().copied()));
            }
            if first.len() > limit {
                first.pop_last();
            }
            Ok(())
        },
    )?;
    Ok(first.into_values().collect())
}

/// What follows `WHERE`. It leaves at least the keys that are wanted.
fn narrowed(root: &Stored<'_>, range: &KeyRange, limit: usize) -> Result<String> {
    let (dialect, mut conditions) = (root.dialect, vec![root.owned.clone()]);
    let columns = root.sent.key.iter().map(|&index| Ok((&root.sent.columns[index], root.column(index)?)));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let literals = |key: &Row| -> Vec<_> {
        let parts = columns.iter().zip(key.values());
        parts
            .map(|((sent, (_, stored)), value)| {
                Some(dialect.literal_for(stored, value)).filter(|_| is_spelled_alike(sent, stored, value))
            })
            .collect()
    };
    if let Some(key) = range.single() {
        let parts = columns.iter().zip(literals(key));
        conditions.extend(parts.filter_map(|((_, (name, _)), literal)| Some(format!("{name} = {}", literal?))));
        return Ok(conditions.join(" AND "));
    }
    let sort = |(sent, (name, stored)): &(&Column, (String, &Column))| {
        Some(Sort { column: name.clone(), collate: collation(dialect.syntax(), sent, stored)?.into() })
    };
    let bound = |key: &Option<Row>| key.as_ref().map_or(Some(Vec::new()), |key| literals(key).into_iter().collect());
    let (Some(order), Some(from), Some(to)) =
        (columns.iter().map(sort).collect::<Option<Vec<_>>>(), bound(&range.from), bound(&range.to))
    else {
        return Ok(conditions.join(" AND "));
    };
    if let Some((Sort { column, collate }, least)) = order.first().zip(from.first()) {
        let is_from = order.iter().zip(&from).map(|(Sort { column, collate }, it)| format!("{column} = {it}{collate}"));
        let is_from = if range.is_after { "1 = 0".into() } else { is_from.collect::<Vec<_>>().join(" AND ") };
        conditions
            .push(format!("{column} >= {least}{collate} AND ({} OR {is_from})", dialect.is_after(&order, &from, true)));
    }
    conditions.extend((!to.is_empty()).then(|| dialect.is_after(&order, &to, false)));
    Ok(format!("{} ORDER BY {} LIMIT {limit}", conditions.join(" AND "), Sort::list(&order)))
}

/// Whether the server can compare the column with this value of the source's as it is.
fn is_spelled_alike(sent: &Column, stored: &Column, value: Value<'_>) -> bool {
    use Kind::*;
    match (value, sent.data_type.kind, stored.data_type.kind) {
        _ if sent.data_type.array || stored.data_type.array => false,
        (Value::Int(integer), _, Int16) => i16::try_from(integer).is_ok(),
        (Value::Int(integer), _, Int32) => i32::try_from(integer).is_ok(),
        (Value::Int(_), _, Int64 | Decimal) | (Value::Bytes(_), _, Binary) => true,
        (Value::Text(text), ..) if text.contains('\0') => false,
        (Value::Text(_), Text | PaddedText | Uuid, Text | PaddedText) => true,
        (Value::Text(digits), Decimal, Int64) => digits.parse::<i64>().is_ok(),
        // A whole number has one spelling.
        (Value::Text(_), Decimal, Text) => sent.data_type.size.is_some() && sent.data_type.scale == 0,
        (Value::Text(_), sent @ (Decimal | Date | Timestamp | Uuid), stored) => sent == stored,
        _ => false,
    }
}

/// What makes the server sort a column as keys are ordered, if anything does.
fn collation(syntax: Syntax, sent: &Column, stored: &Column) -> Option<&'static str> {
    use Kind::*;
    let is_exact = ["varchar(", "char("].iter().any(|name| stored.mysql_type.starts_with(name))
        && ["utf8mb4_0900_bin", "utf8mb4_nopad_bin"].iter().any(|exact| stored.mysql_type.ends_with(exact));
    match (sent.data_type.kind, stored.data_type.kind, syntax) {
        _ if sent.data_type.array || stored.data_type.array => None,
        (Int16 | Int32 | Int64 | Decimal, Int16 | Int32 | Int64 | Decimal, _) => Some(""),
        (Date, Date, _) | (Timestamp, Timestamp, _) | (Binary, Binary, _) | (Uuid, Uuid, Syntax::Postgres) => Some(""),
        (Text | Uuid, Text, Syntax::Postgres) => Some(r#" COLLATE "C""#),
        (Text | Uuid, Text, Syntax::Sqlite) => Some(" COLLATE BINARY"),
        (Text | PaddedText | Uuid, Text | PaddedText, Syntax::Mysql) if is_exact => Some(""),
        _ => None,
    }
}
