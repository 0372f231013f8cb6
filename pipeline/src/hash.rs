//! Short hashes. They are stored and sent, so their form must not change.

use serde::Serialize;

/// The first `N` bytes of BLAKE3's 32.
pub(crate) fn prefix<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let hash = blake3::hash(bytes);
    std::array::from_fn(|at| hash.as_bytes()[at])
}

/// The first `digits` of BLAKE3's 64.
pub(crate) fn hex(bytes: &[u8], digits: usize) -> String {
    blake3::hash(bytes).to_hex()[..digits].to_owned()
}

/// Of their JSON, which unlike their `Debug` form is the same under every compiler.
pub(crate) fn of_settings(settings: &impl Serialize) -> [u8; 16] {
    prefix(&serde_json::to_vec(settings).expect("settings are plain data"))
}
