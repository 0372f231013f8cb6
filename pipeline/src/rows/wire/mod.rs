//! The bytes of a batch of rows. `docs/tables.md` specifies them.
//!
//! A batch is a series of records, each a tag, a length and a body. A node refuses a tag that it does not know,
//! unless the tag says that it may be skipped.

mod family;
mod ipc;
mod table;
mod terms;
#[cfg(test)]
mod tests;
mod unread;

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};

use super::batch::{Digest, RowBatch, Rows};
use super::schema::{Name, Table};
use super::terms::Terms;
use crate::{Batch, Error, ErrorKind, Result};

// Records come in this order, each at most once.
const TABLE: u8 = 1;
const BEGIN_UNIT: u8 = 2;
const BEGIN_LOAD: u8 = 3;
const ROWS: u8 = 4;
const END_LOAD: u8 = 5;
const END_UNIT: u8 = 6;
const TERMS: u8 = 7;
const UNREAD: u8 = 8;

/// Tags from here up are hints, which an older node may skip.
const SKIPPABLE: u8 = 0x80;

impl RowBatch {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        put_record(out, TABLE, &self.table.encode());
        if self.begins_unit {
            put_record(out, BEGIN_UNIT, &[]);
        }
        if self.begins_load {
            put_record(out, BEGIN_LOAD, &[]);
        }
        if let Some(rows) = &self.rows {
            put_record(out, ROWS, &rows.encoded);
        }
        if let Some(Digest { rows, bytes, hash }) = &self.ends_load {
            put_record(out, END_LOAD, &[&rows.to_be_bytes()[..], &bytes.to_be_bytes(), hash].concat());
        }
        if self.ends_unit {
            put_record(out, END_UNIT, &[]);
        }
        if *self.terms != Terms::default() {
            put_record(out, TERMS, &self.terms.encode());
        }
        if !self.unread.is_empty() {
            put_record(out, UNREAD, &unread::encode(&self.unread));
        }
        check_size(out.len() - start)
    }

    pub(crate) fn decode(bytes: Bytes) -> Result<Self> {
        check_size(bytes.len())?;
        let mut records = Fields(bytes);
        if records.byte()? != TABLE {
            return Err(malformed("does not begin with its table"));
        }
        let mut batch = Self::empty(Arc::new(Table::decode(records.blob()?)?));
        let mut previous = TABLE;
        while !records.0.is_empty() {
            let (tag, mut body) = (records.byte()?, Fields(records.blob()?));
            match tag {
                SKIPPABLE.. => continue,
                _ if tag <= previous => return Err(malformed("has records out of order")),
                BEGIN_UNIT => batch.begins_unit = true,
                BEGIN_LOAD => batch.begins_load = true,
                ROWS => batch.rows = Some(Rows::decode(&batch.table, body.0)?),
                END_LOAD => batch.ends_load = Some(body.digest()?),
                END_UNIT => batch.ends_unit = true,
                TERMS => batch.terms = Arc::new(Terms::decode(body.0)?),
                UNREAD => batch.unread = unread::decode(body.0)?,
                _ => return Err(newer(format!("a record of the unknown kind {tag}"))),
            }
            previous = tag;
        }
        Ok(batch)
    }
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes < Batch::MAX_BYTES { Ok(()) } else { Err(malformed("is too large")) }
}

fn put_record(out: &mut Vec<u8>, tag: u8, body: &[u8]) {
    out.put_u8(tag);
    put_blob(out, body);
}

/// A length too large for its field is also too large for `check_size`.
fn put_blob(out: &mut Vec<u8>, blob: &[u8]) {
    out.put_u32(blob.len() as u32);
    out.put_slice(blob);
}

fn put_name(out: &mut Vec<u8>, name: &Name) {
    put_blob(out, name.schema.as_deref().unwrap_or_default().as_bytes());
    put_blob(out, name.table.as_bytes());
}

/// Reads big-endian fields. What follows the last known field of a body is ignored, so that bodies can grow.
struct Fields(Bytes);

impl Fields {
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        self.0.try_copy_to_slice(&mut array).map_err(|_| malformed("is cut short"))?;
        Ok(array)
    }

    fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    fn count(&mut self) -> Result<usize> {
        self.array().map(u16::from_be_bytes).map(usize::from)
    }

    fn take(&mut self, length: usize) -> Result<Bytes> {
        if length <= self.0.len() { Ok(self.0.split_to(length)) } else { Err(malformed("is cut short")) }
    }

    fn blob(&mut self) -> Result<Bytes> {
        let length = u32::from_be_bytes(self.array()?);
        self.take(length as usize)
    }

    fn text(&mut self) -> Result<String> {
        String::from_utf8(self.blob()?.to_vec()).map_err(|_| malformed("has a name that is not UTF-8"))
    }

    fn name(&mut self) -> Result<Name> {
        Ok(Name { schema: Some(self.text()?).filter(|schema| !schema.is_empty()), table: self.text()? })
    }

    fn digest(&mut self) -> Result<Digest> {
        let (rows, bytes) = (u64::from_be_bytes(self.array()?), u64::from_be_bytes(self.array()?));
        Ok(Digest { rows, bytes, hash: self.array()? })
    }
}

pub(super) fn malformed(problem: &str) -> Error {
    Error::new(ErrorKind::BadData, format!("a batch of rows {problem}"), "run the job again")
}

fn newer(what: String) -> Error {
    Error::new(ErrorKind::BadData, format!("a batch of rows holds {what}"), "upgrade the receiving node")
}
