//! Values packed into bytes, which are cheap to keep, compare and hash by the million.

use serde::{Deserialize, Serialize};

use crate::rows::packing::{packed, packed_values};
use crate::rows::value::Value;

/// The values of a key or of a link. The ledger keeps them, so their form must not change.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Key(pub Vec<u8>);

impl Key {
    pub(super) fn new<'a>(values: impl IntoIterator<Item = Value<'a>>) -> Self {
        Self(packed(values))
    }

    pub(super) fn of(row: &[Value<'_>], columns: &[usize]) -> Self {
        Self::new(columns.iter().map(|&column| row[column]))
    }

    /// Equal just when `Row::as_link` is.
    pub(super) fn link(row: &[Value<'_>], columns: &[usize]) -> Self {
        Self::new(columns.iter().map(|&column| as_integer(row[column])))
    }

    pub(super) fn values(&self) -> impl Iterator<Item = Value<'_>> {
        packed_values(&self.0)
    }
}

/// Text that is an integer's own spelling becomes that integer.
pub(super) fn as_integer(value: Value<'_>) -> Value<'_> {
    match value {
        Value::Text(text) => match text.parse() {
            Ok(integer) if itoa::Buffer::new().format(integer) == text => Value::Int(integer),
            _ => value,
        },
        _ => value,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_bytes_are_pinned() {
        assert_eq!(
            hex::encode(Key::new([Value::Int(7), Value::Text("k")]).0),
            "0000000902000000000000000700000002046b"
        );
    }

    proptest! {
        #[test]
        fn values_come_back(integer: i64, text: String, bytes: Vec<u8>) {
            let values = [Value::Text(&text), Value::Null, Value::Bytes(&bytes), Value::Int(integer)];
            prop_assert!(Key::new(values).values().eq(values));
        }

        #[test]
        fn text_links_only_to_the_integer_that_it_spells(integer in -11..11_i64, text in "[-+ 01]{1,3}") {
            let is_linked = Key::link(&[Value::Int(integer)], &[0]) == Key::link(&[Value::Text(&text)], &[0]);
            prop_assert_eq!(is_linked, integer.to_string() == text);
        }
    }
}
