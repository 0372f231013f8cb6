//! A node's key: one secret, from which come an Ed25519 pair for links and an X25519 pair for seals.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::agreement::{self, UnparsedPublicKey, X25519};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use zeroize::Zeroizing;

use crate::KeyId;
use crate::ids::prefix;

const PUBLIC_PREFIX: &str = "ferry1:";
const SECRET_PREFIX: &str = "ferry1-secret:";
const ANY_SEED_IS_A_KEY: &str = "any 32 bytes are a Curve25519 secret";

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    #[error("this is not a public key; paste the whole line that `ferry key` prints on that node")]
    NotPublic,
    #[error("this is a private key, which must never leave its node; use the line that `ferry key` prints")]
    Secret,
    #[error("this is not a private key; restore the file from a backup")]
    NotSecret,
}

#[derive(Clone)]
pub struct SecretKey {
    seed: Zeroizing<[u8; 32]>,
    public: PublicKey,
}

impl SecretKey {
    /// `seed` must be random.
    pub fn from_seed(seed: [u8; 32]) -> Self {
        let mut key = Self { seed: Zeroizing::new(seed), public: PublicKey { link: [0; 32], seal: [0; 32] } };
        let (link, seal) = (key.link_pair(), key.seal_key().compute_public_key().expect(ANY_SEED_IS_A_KEY));
        key.public.link.copy_from_slice(link.public_key().as_ref());
        key.public.seal.copy_from_slice(seal.as_ref());
        key
    }

    pub fn public(&self) -> PublicKey {
        self.public
    }

    /// The key that signs TLS handshakes, as PKCS #8.
    pub fn link_key_der(&self) -> Vec<u8> {
        self.link_pair().to_pkcs8v1().expect(ANY_SEED_IS_A_KEY).as_ref().to_vec()
    }

    /// The line that a key file holds.
    pub fn reveal(&self) -> Zeroizing<String> {
        Zeroizing::new(format!("{SECRET_PREFIX}{}", BASE64.encode(self.seed.as_slice())))
    }

    /// The secret shared with `other`, or `None` if `other` is a degenerate point.
    pub(crate) fn agree(&self, other: &PublicKey) -> Option<Zeroizing<Vec<u8>>> {
        let other = UnparsedPublicKey::new(&X25519, other.seal);
        agreement::agree(&self.seal_key(), other, (), |shared| Ok(Zeroizing::new(shared.to_vec()))).ok()
    }

    fn link_pair(&self) -> Ed25519KeyPair {
        Ed25519KeyPair::from_seed_unchecked(self.derive("ferry 1 link key").as_slice()).expect(ANY_SEED_IS_A_KEY)
    }

    fn seal_key(&self) -> agreement::PrivateKey {
        let secret = self.derive("ferry 1 seal key");
        agreement::PrivateKey::from_private_key(&X25519, secret.as_slice()).expect(ANY_SEED_IS_A_KEY)
    }

    fn derive(&self, context: &str) -> Zeroizing<[u8; 32]> {
        Zeroizing::new(blake3::derive_key(context, self.seed.as_slice()))
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretKey({})", self.public.id())
    }
}

impl FromStr for SecretKey {
    type Err = KeyError;

    fn from_str(line: &str) -> Result<Self, KeyError> {
        unspell(line, SECRET_PREFIX).map(Self::from_seed).ok_or(KeyError::NotSecret)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PublicKey {
    link: [u8; 32],
    seal: [u8; 32],
}

impl PublicKey {
    pub(crate) fn id(&self) -> KeyId {
        KeyId(u32::from_be_bytes(prefix(blake3::derive_key("ferry 1 key id", &self.to_bytes()))))
    }

    /// The key that TLS pins, as an RFC 8410 SubjectPublicKeyInfo.
    pub fn link_key_der(&self) -> Vec<u8> {
        const ED25519: [u8; 12] = [0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00];
        [&ED25519[..], &self.link].concat()
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        [self.link, self.seal].concat()
    }
}

/// Ends with the key's id, which catches a slip made in copying it by hand between segments.
impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PUBLIC_PREFIX}{}", BASE64.encode([&self.link[..], &self.seal, &self.id().0.to_be_bytes()].concat()))
    }
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(line: &str) -> Result<Self, KeyError> {
        if line.contains(SECRET_PREFIX) {
            return Err(KeyError::Secret);
        }
        let bytes: [u8; 68] = unspell(line, PUBLIC_PREFIX).ok_or(KeyError::NotPublic)?;
        let key = Self { link: std::array::from_fn(|at| bytes[at]), seal: std::array::from_fn(|at| bytes[32 + at]) };
        if bytes[64..] == key.id().0.to_be_bytes() { Ok(key) } else { Err(KeyError::NotPublic) }
    }
}

fn unspell<const N: usize>(line: &str, prefix: &str) -> Option<[u8; N]> {
    BASE64.decode(line.trim().strip_prefix(prefix)?).ok()?.try_into().ok()
}
