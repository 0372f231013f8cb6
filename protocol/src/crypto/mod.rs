//! Node keys, and the end-to-end seal.
//!
//! Each packet has a key of its own, derived from the two nodes' key pairs and a fresh salt. So there is no handshake,
//! no key travels, and no counter has to survive a crash or a restored backup.

mod cipher;
mod keyring;
mod keys;
mod locker;
#[cfg(test)]
mod tests;

pub use cipher::{Cipher, Passphrase};
pub use keyring::{Keyring, OpenedNote, Peer, SealError};
pub use keys::{KeyError, PublicKey, SecretKey};
pub use locker::Locker;
