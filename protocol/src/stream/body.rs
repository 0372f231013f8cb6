//! The body of a data packet, before sealing.

use xxhash_rust::xxh3::xxh3_64;

use crate::wire::WireError;

pub const MAX_LABEL: usize = u8::MAX as usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Body<'a> {
    /// The running hash before this body.
    pub(crate) previous: u64,
    /// Says which inbox the stream is for. Its meaning is not the transport's business.
    pub label: &'a [u8],
    pub(crate) payload: &'a [u8],
}

impl<'a> Body<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, WireError> {
        let parse = || {
            let (previous, rest) = bytes.split_first_chunk()?;
            let (&label_length, rest) = rest.split_first()?;
            let (label, payload) = rest.split_at_checked(label_length.into())?;
            Some(Self { previous: u64::from_be_bytes(*previous), label, payload })
        };
        parse().ok_or(WireError::Malformed)
    }

    /// The running hash after the body with these bytes. It guards against accidents; the seal guards against foes.
    pub(crate) fn hash(bytes: &[u8]) -> u64 {
        xxh3_64(bytes)
    }

    pub(super) fn begin(previous: u64, label: &[u8], out: &mut Vec<u8>) {
        out.extend(previous.to_be_bytes());
        out.push(u8::try_from(label.len()).expect("a label is at most MAX_LABEL bytes"));
        out.extend_from_slice(label);
    }
}
