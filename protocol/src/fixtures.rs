//! What the unit tests share.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::wire::PacketSize;

/// The same few cases on every run.
pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 256, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

pub(crate) fn small_packets() -> PacketSize {
    PacketSize::new(PacketSize::MIN).unwrap()
}

/// Hex, with white space between the fields.
pub(crate) fn unhex(fields: &str) -> Vec<u8> {
    hex::decode(fields.split_whitespace().collect::<String>()).unwrap()
}

/// Bytes that do not compress.
pub(crate) fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&length.to_be_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

/// `bytes` with one bit flipped, or cut short, or something else altogether.
pub(crate) fn damaged(bytes: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let whole = bytes.clone();
    let flipped = (any::<Index>(), 0..8u8).prop_map(move |(at, bit)| {
        let mut bytes = whole.clone();
        bytes[at.index(whole.len())] ^= 1 << bit;
        bytes
    });
    let cut = (0..bytes.len()).prop_map(move |length| bytes[..length].to_vec());
    prop_oneof![4 => flipped, 1 => cut, 1 => vec(any::<u8>(), 0..300)]
}

/// Numbers that are plausible, or where arithmetic overflows.
pub(crate) fn extreme() -> impl Strategy<Value = u64> {
    prop_oneof![4 => 0..12u64, 2 => u64::MAX - 2..=u64::MAX, 1 => any::<u64>()]
}
