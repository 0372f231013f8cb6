//! One value of one row, and why a column might not take it.

use std::str;

/// Decimals, times, arrays and the like are `Text`, in the forms that `docs/tables.md` gives. No fixed-width type holds
/// all that databases allow there: a thousand digits, NaN, infinity, a date of zeros.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// Text that is not UTF-8, which SQLite stores without complaint.
    RawText(&'a [u8]),
}

const NULL: u8 = 0;
const BOOL: u8 = 1;
const INT: u8 = 2;
const FLOAT: u8 = 3;
const TEXT: u8 = 4;
const BYTES: u8 = 5;

impl<'a> Value<'a> {
    pub(super) fn from_text(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes).map_or(Self::RawText(bytes), Self::Text)
    }

    /// About how many bytes this takes in a batch.
    pub(super) fn size(self) -> usize {
        match self {
            Self::Text(text) => 5 + text.len(),
            Self::Bytes(bytes) | Self::RawText(bytes) => 5 + bytes.len(),
            _ => 8,
        }
    }

    /// A form that says which variant it is, for keys in cursors and for columns of mixed values.
    pub(super) fn to_tagged(self) -> Vec<u8> {
        let mut tagged = Vec::with_capacity(self.size() + 1);
        self.write_tagged(&mut tagged);
        tagged
    }

    pub(super) fn write_tagged(self, out: &mut Vec<u8>) {
        let mut tagged = |tag: u8, body: &[u8]| {
            out.push(tag);
            out.extend_from_slice(body);
        };
        match self {
            Self::Null => tagged(NULL, &[]),
            Self::Bool(value) => tagged(BOOL, &[value.into()]),
            Self::Int(value) => tagged(INT, &value.to_be_bytes()),
            Self::Float(value) => tagged(FLOAT, &value.to_be_bytes()),
            Self::Text(text) => tagged(TEXT, text.as_bytes()),
            Self::RawText(bytes) => tagged(TEXT, bytes),
            Self::Bytes(bytes) => tagged(BYTES, bytes),
        }
    }

    pub(super) fn from_tagged(bytes: &'a [u8]) -> Option<Self> {
        Some(match bytes.split_first()? {
            (&NULL, []) => Self::Null,
            (&BOOL, &[value @ (0 | 1)]) => Self::Bool(value == 1),
            (&INT, body) => Self::Int(i64::from_be_bytes(body.try_into().ok()?)),
            (&FLOAT, body) => Self::Float(f64::from_be_bytes(body.try_into().ok()?)),
            (&TEXT, body) => Self::from_text(body),
            (&BYTES, body) => Self::Bytes(body),
            _ => return None,
        })
    }
}

/// Why a value cannot be stored unchanged. It has no room for the value, so no message can leak one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum Misfit {
    #[error("is NULL")]
    Null,
    #[error("is of another type")]
    WrongType,
    #[error("would be rounded")]
    Rounded,
    #[error("is out of range")]
    OutOfRange,
    #[error("is not one of the type's labels, or has them in another order")]
    NotALabel,
    #[error("would have its padding changed")]
    Padded,
    #[error("is JSON with a repeated name, which would be dropped")]
    RepeatedName,
    #[error("is too long")]
    TooLong,
    #[error("is text that would change if it were read as a number")]
    NotANumber,
    #[error("is NaN, which would become NULL")]
    NaN,
    #[error("holds a NUL character")]
    NulCharacter,
    #[error("is text that is not UTF-8")]
    NotUtf8,
    #[error(
        "is text that starts with \\x (to decode it, give a file's column the type `binary` in `types` or `--type`)"
    )]
    SpelledBytes,
    #[error("is not a date or time in the ISO 8601 form that the type needs")]
    NotIso8601,
    #[error("has an offset from UTC, which would be dropped")]
    HasOffset,
    #[error("has no offset from UTC, which would have to be guessed")]
    LacksOffset,
}

pub(super) type Fit<T = ()> = Result<T, Misfit>;

pub(super) fn require(holds: bool, otherwise: Misfit) -> Fit {
    if holds { Ok(()) } else { Err(otherwise) }
}
