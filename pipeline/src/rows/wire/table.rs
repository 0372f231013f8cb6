//! The bytes of a table's definition.

use bytes::{BufMut, Bytes};

use super::{Fields, malformed, newer, put_blob, put_name};
use crate::Result;
use crate::rows::schema::{Column, Kind, MAX_COLUMNS, Table, Type};

const NULLABLE: u8 = 1;
const LOOSE: u8 = 2;
const ARRAY: u8 = 4;
const SIZED: u8 = 8;

impl Table {
    /// The table must be valid, which bounds its counts.
    pub(in crate::rows) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put_name(&mut out, &self.name);
        out.put_u16(self.columns.len() as u16);
        self.columns.iter().for_each(|column| put_blob(&mut out, &encode_column(column)));
        out.put_u16(self.key.len() as u16);
        self.key.iter().for_each(|&index| out.put_u16(index as u16));
        put_comment(&mut out, &self.comment);
        out
    }

    pub(in crate::rows) fn decode(bytes: Bytes) -> Result<Self> {
        let mut fields = Fields(bytes);
        let name = fields.name()?;
        let width = fields.count()?;
        if width > MAX_COLUMNS {
            return Err(malformed("has too many columns"));
        }
        let columns = (0..width).map(|_| decode_column(Fields(fields.blob()?))).collect::<Result<_>>()?;
        let key = (0..fields.count()?).map(|_| fields.count()).collect::<Result<_>>()?;
        let table = Self { name, columns, key, comment: optional_text(&mut fields)? };
        table.validate()?;
        Ok(table)
    }
}

fn encode_column(column: &Column) -> Vec<u8> {
    let Type { kind, size, scale, array } = column.data_type;
    let flags = [(column.nullable, NULLABLE), (column.loose, LOOSE), (array, ARRAY), (size.is_some(), SIZED)];
    let mut out = Vec::new();
    put_blob(&mut out, column.name.as_bytes());
    out.put_u8(kind as u8);
    out.put_u8(flags.iter().filter(|(set, _)| *set).map(|(_, flag)| flag).sum());
    out.put_u32(size.unwrap_or_default());
    out.put_i16(scale);
    if column.mysql_type.is_empty() {
        put_comment(&mut out, &column.comment);
    } else {
        put_blob(&mut out, column.comment.as_bytes());
        put_blob(&mut out, column.mysql_type.as_bytes());
    }
    out
}

fn decode_column(mut fields: Fields) -> Result<Column> {
    let (name, code, flags) = (fields.text()?, fields.byte()?, fields.byte()?);
    let (size, scale) = (u32::from_be_bytes(fields.array()?), i16::from_be_bytes(fields.array()?));
    let kind = Kind::ALL.into_iter().find(|&kind| kind as u8 == code);
    let kind = kind.ok_or_else(|| newer(format!("a column of the unknown type {code}")))?;
    if flags & !(NULLABLE | LOOSE | ARRAY | SIZED) != 0 {
        return Err(newer(format!("a column with the unknown flags {flags:#04x}")));
    }
    let has = |flag| flags & flag != 0;
    let data_type = Type { kind, size: has(SIZED).then_some(size), scale, array: has(ARRAY) };
    let (comment, mysql_type) = (optional_text(&mut fields)?, optional_text(&mut fields)?);
    Ok(Column { name, data_type, nullable: has(NULLABLE), loose: has(LOOSE), mysql_type, comment })
}

fn put_comment(out: &mut Vec<u8>, comment: &str) {
    if !comment.is_empty() {
        put_blob(out, comment.as_bytes());
    }
}

fn optional_text(fields: &mut Fields) -> Result<String> {
    if fields.0.is_empty() { Ok(String::new()) } else { fields.text() }
}
