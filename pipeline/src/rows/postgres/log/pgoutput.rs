//! Reads the messages of `pgoutput`, in version 1 of its protocol: only committed transactions, with values as text.

use std::ops::Range;
use std::str;

use crate::rows::batch::Operation;
use crate::rows::changelog::Offset;

pub(super) enum Message<'a> {
    /// Its time counts microseconds from the year 2000.
    Begin {
        offset: Offset,
        time: i64,
        id: u32,
    },
    Commit {
        end: Offset,
    },
    Relation {
        oid: u32,
        fields: Vec<Field>,
    },
    /// With its tuples, for [`Tuples::read`].
    Row {
        oid: u32,
        operation: Operation,
        tuples: &'a [u8],
    },
    Truncate(Vec<u32>),
    /// A type's name or a transaction's origin.
    Aside,
}

pub(super) struct Field {
    pub name: String,
    pub is_identity: bool,
    pub type_id: u32,
    pub modifier: i32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Cell {
    Null,
    /// A large value that the update left alone.
    Unchanged,
    /// Where it is in the message's tuples.
    Text(Range<usize>),
    /// Where it is among bytes that have been decoded since.
    Bytes(Range<usize>),
}

/// Each is empty if the message lacks it.
#[derive(Default)]
pub(super) struct Tuples {
    pub old: Vec<Cell>,
    pub new: Vec<Cell>,
    /// Otherwise the old row has only its identity, and NULL in place of the rest.
    pub is_old_whole: bool,
}

impl<'a> Message<'a> {
    #[inline]
    pub(super) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut rest = Fields(bytes);
        let row = |operation, mut rest: Fields<'a>| Some(Self::Row { oid: rest.word()?, operation, tuples: rest.0 });
        match rest.byte()? {
            b'I' => row(Operation::Insert, rest),
            b'U' => row(Operation::Put, rest),
            b'D' => row(Operation::Delete, rest),
            b'B' => Some(Self::Begin { offset: rest.long()?, time: rest.long()?, id: rest.word()? }),
            b'C' => rest.skip(9).and_then(|()| Some(Self::Commit { end: rest.long()? })),
            b'R' => {
                let (oid, _schema, _table, _identity) = (rest.word()?, rest.text()?, rest.text()?, rest.byte()?);
                let fields = (0..rest.count()?).map(|_| {
                    let (is_identity, name) = (rest.byte()? & 1 == 1, rest.text()?.to_owned());
                    Some(Field { name, is_identity, type_id: rest.word()?, modifier: rest.word()?.cast_signed() })
                });
                Some(Self::Relation { oid, fields: fields.collect::<Option<_>>()? })
            }
            b'T' => {
                let (count, _options) = (rest.word()?, rest.byte()?);
                (0..count).map(|_| rest.word()).collect::<Option<_>>().map(Self::Truncate)
            }
            b'Y' | b'O' => Some(Self::Aside),
            _ => None,
        }
    }
}

impl Tuples {
    /// `None` unless each has `width` cells.
    #[inline]
    pub(super) fn read(&mut self, bytes: &[u8], width: usize) -> Option<()> {
        let mut rest = Fields(bytes);
        self.old.clear();
        self.new.clear();
        while let Some(kind) = rest.byte() {
            self.is_old_whole = kind == b'O' || (kind == b'N' && self.is_old_whole);
            let cells = if kind == b'N' { &mut self.new } else { &mut self.old };
            for _ in 0..rest.count()? {
                cells.push(match rest.byte()? {
                    b'n' => Cell::Null,
                    b'u' => Cell::Unchanged,
                    b't' => {
                        let (length, start) = (rest.word()? as usize, bytes.len() - rest.0.len());
                        rest.skip(length).map(|()| Cell::Text(start..start + length))?
                    }
                    _ => return None,
                });
            }
            (cells.len() == width).then_some(())?;
        }
        Some(())
    }
}

/// Reads big-endian fields.
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub(super) fn skip(&mut self, length: usize) -> Option<()> {
        self.0.split_off(..length).map(drop)
    }

    pub(super) fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn count(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    fn word(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub(super) fn long(&mut self) -> Option<i64> {
        self.array().map(i64::from_be_bytes)
    }

    fn text(&mut self) -> Option<&'a str> {
        let text = self.0.split_off(..memchr::memchr(0, self.0)?)?;
        self.skip(1).and(str::from_utf8(text).ok())
    }
}

/// For the fuzzer. Each cell must lie within its message.
pub fn read_pgoutput(bytes: &[u8]) -> Option<()> {
    let Message::Row { tuples: bytes, .. } = Message::parse(bytes)? else { return Some(()) };
    let mut tuples = Tuples::default();
    (0..8).find_map(|width| tuples.read(bytes, width))?;
    let is_within = |cell: &Cell| !matches!(cell, Cell::Text(span) if bytes.get(span.clone()).is_none());
    assert!(tuples.old.iter().chain(&tuples.new).all(is_within));
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_update_keeps_null_unchanged_and_empty_apart() {
        let update = b"U\0\0\x40\0K\0\x03t\0\0\0\x011nnN\0\x03t\0\0\0\0un";
        let Some(Message::Row { oid: 0x4000, operation: Operation::Put, tuples: bytes }) = Message::parse(update)
        else {
            panic!("it is not an update")
        };
        let mut tuples = Tuples::default();
        tuples.read(bytes, 3).unwrap();
        assert_eq!((&tuples.old, tuples.is_old_whole), (&vec![Cell::Text(8..9), Cell::Null, Cell::Null], false));
        assert_eq!(tuples.new, [Cell::Text(19..19), Cell::Unchanged, Cell::Null]);
        assert!(tuples.read(bytes, 2).is_none() && tuples.read(&bytes[..bytes.len() - 1], 3).is_none());
    }

    proptest! {
        #[test]
        fn any_bytes_give_cells_within_them_or_none(text in "[IUDBCRT]\0{0,4}[NKOtun\0\x01]{0,24}") {
            read_pgoutput(text.as_bytes());
        }
    }
}
