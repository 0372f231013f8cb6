//! Sealing what nodes keep in a store that others can read.

use zeroize::Zeroizing;

use super::cipher::Seal;
use super::{Cipher, PublicKey, SecretKey};

const SALT_BYTES: usize = 16;

/// A shared secret. As with packets, each value gets a key of its own.
#[derive(Clone)]
pub struct Locker(Zeroizing<[u8; 32]>);

impl Locker {
    /// `secret` must be random.
    pub fn new(secret: [u8; 32]) -> Self {
        Self(Zeroizing::new(secret))
    }

    /// The same at both nodes. `None` if `theirs` is a degenerate point.
    pub fn between(own: &SecretKey, theirs: &PublicKey) -> Option<Self> {
        Some(Self::new(blake3::derive_key("ferry 1 locker of two", &own.agree(theirs)?)))
    }

    /// It opens only under the same `place`. `salt` must be fresh and random.
    pub fn seal(&self, place: &str, salt: [u8; SALT_BYTES], content: &[u8]) -> Vec<u8> {
        let mut sealed = [&salt, content].concat();
        let tag = self.seal_for(&salt).close(place.as_bytes(), &mut sealed[SALT_BYTES..]);
        sealed.extend(tag);
        sealed
    }

    pub fn open(&self, place: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let (salt, rest) = sealed.split_first_chunk()?;
        self.seal_for(salt).open(place.as_bytes(), &mut rest.to_vec()).map(|content| content.to_vec())
    }

    fn seal_for(&self, salt: &[u8; SALT_BYTES]) -> Seal {
        Seal { cipher: Cipher::Aes256Gcm.id(), key: Zeroizing::new(blake3::keyed_hash(&self.0, salt).into()) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::unhex;

    #[test]
    fn the_bytes_are_pinned() {
        let sealed = Locker::new([1; 32]).seal("here", [2; 16], b"x");
        assert_eq!(sealed, unhex("02020202020202020202020202020202 bd f277fef45cbda8cb434f2b6883c5cbdc"));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn only_the_two_nodes_open_it_and_only_as_it_was(content: Vec<u8>, salt: [u8; 16], flip: prop::sample::Index) {
            let [one, two, third] = [1, 2, 3].map(|seed| SecretKey::from_seed([seed; 32]));
            let locker = |own: &SecretKey, theirs: &SecretKey| Locker::between(own, &theirs.public()).unwrap();
            let mut sealed = locker(&one, &two).seal("here", salt, &content);
            prop_assert_eq!(locker(&two, &one).open("here", &sealed), Some(content));
            prop_assert_eq!(locker(&two, &one).open("there", &sealed), None);
            prop_assert_eq!(locker(&third, &one).open("here", &sealed), None);
            let at = flip.index(sealed.len());
            prop_assert_eq!(locker(&two, &one).open("here", &sealed[..at]), None);
            sealed[at] ^= 1;
            prop_assert_eq!(locker(&two, &one).open("here", &sealed), None);
        }
    }
}
