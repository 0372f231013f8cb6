//! A list of values as bytes: each is a big-endian length of four bytes, and then its tagged form.
//!
//! Hive's files, an archive's ledger and a target's rejects keep these bytes, so their form must not change.

use super::value::Value;

pub(super) fn pack<'a>(values: impl IntoIterator<Item = Value<'a>>, out: &mut Vec<u8>) {
    for value in values {
        let start = out.len();
        out.extend_from_slice(&[0; 4]);
        value.write_tagged(out);
        let length = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    }
}

pub(super) fn packed<'a>(values: impl IntoIterator<Item = Value<'a>>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(16);
    pack(values, &mut bytes);
    bytes
}

/// `None` if any of it is damaged.
pub(super) fn unpack(mut bytes: &[u8]) -> Option<Vec<Value<'_>>> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| take_value(&mut bytes))).collect()
}

/// One by one, as far as they can be read.
pub(super) fn packed_values(mut bytes: &[u8]) -> impl Iterator<Item = Value<'_>> {
    std::iter::from_fn(move || take_value(&mut bytes))
}

fn take_value<'a>(bytes: &mut &'a [u8]) -> Option<Value<'a>> {
    let (length, rest) = bytes.split_first_chunk()?;
    let tagged;
    (tagged, *bytes) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    Value::from_tagged(tagged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_are_pinned() {
        let (values, mut bytes) = ([Value::Text("n"), Value::Null], Vec::new());
        pack(values, &mut bytes);
        assert_eq!(hex::encode(&bytes), "00000002046e0000000100");
        assert_eq!((unpack(&bytes), unpack(&bytes[..5])), (Some(values.into()), None));
    }
}
