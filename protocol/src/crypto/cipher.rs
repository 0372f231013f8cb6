//! The three ciphers, each used with a key that encrypts one packet and no other.

use std::fmt;
use std::num::NonZeroU32;

use aes_gcm::aead::consts::U12;
use aes_gcm::{AeadInOut, AesGcm, KeyInit};
use aws_lc_rs::pbkdf2;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use des::Des;
// aws-lc encrypts several blocks in one instruction only with AVX-512, and is half as fast without.
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use sm4::Sm4;
use zeroize::Zeroizing;

use crate::NodeId;
use crate::ids::prefix;

pub(super) const TAG_BYTES: usize = 16;
const DES_BLOCK: usize = 8;
/// Safe only because no key is used twice.
const NONCE: [u8; 12] = [0; 12];

#[derive(Debug, Clone, Default)]
pub enum Cipher {
    #[default]
    Aes256Gcm,
    Sm4Gcm,
    /// A second encryption inside AES-256-GCM, for sites whose rules name DES. It adds no strength by itself.
    DesCbc(Passphrase),
}

impl Cipher {
    pub(super) const SM4_GCM: u8 = 1;
    const NAMES: [&str; 3] = ["aes-256-gcm", "sm4-gcm", "des-cbc"];

    pub(crate) fn name(&self) -> &'static str {
        Self::name_of(self.id())
    }

    pub(super) fn name_of(id: u8) -> &'static str {
        Self::NAMES.get(usize::from(id)).unwrap_or(&"an unknown cipher")
    }

    pub(super) fn id(&self) -> u8 {
        match self {
            Self::Aes256Gcm => 0,
            Self::Sm4Gcm => Self::SM4_GCM,
            Self::DesCbc(_) => 2,
        }
    }

    pub(super) fn passphrase(&self) -> Option<&Passphrase> {
        if let Self::DesCbc(passphrase) = self { Some(passphrase) } else { None }
    }
}

/// A passphrase, stretched into a key.
#[derive(Clone)]
pub struct Passphrase(pub(super) Zeroizing<[u8; 32]>);

impl Passphrase {
    const ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).expect("not zero");

    pub fn new(text: &str, between: [NodeId; 2]) -> Self {
        let [low, high] = [between[0].min(between[1]), between[0].max(between[1])].map(|node| node.0.to_be_bytes());
        let mut key = Zeroizing::new([0; 32]);
        let salt = [&b"ferry 1 passphrase"[..], &low, &high].concat();
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, Self::ROUNDS, &salt, text.as_bytes(), key.as_mut_slice());
        Self(key)
    }

    /// How long `length` bytes are once DES has padded them.
    pub(super) fn padded(length: usize) -> usize {
        (length + 1).next_multiple_of(DES_BLOCK)
    }

    /// Encrypts the first `length` bytes of `buffer`, which has room for the padding.
    pub(super) fn encrypt(&self, salt: &[u8; 16], buffer: &mut [u8], length: usize) {
        let (key, iv) = self.des_key_and_iv(salt);
        let des = cbc::Encryptor::<Des>::new(&key.into(), &iv.into());
        des.encrypt_padded::<Pkcs7>(buffer, length).expect("the caller left room for the padding");
    }

    pub(super) fn decrypt<'a>(&self, salt: &[u8; 16], buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let (key, iv) = self.des_key_and_iv(salt);
        cbc::Decryptor::<Des>::new(&key.into(), &iv.into()).decrypt_padded::<Pkcs7>(buffer).ok()
    }

    fn des_key_and_iv(&self, salt: &[u8; 16]) -> ([u8; 8], [u8; 8]) {
        let material: [u8; 32] = blake3::keyed_hash(&self.0, &[b"des", &salt[..]].concat()).into();
        (prefix(material), std::array::from_fn(|at| material[DES_BLOCK + at]))
    }
}

impl fmt::Debug for Passphrase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Passphrase")
    }
}

/// The authenticated cipher around one packet's body.
pub(super) struct Seal {
    pub(super) cipher: u8,
    pub(super) key: Zeroizing<[u8; 32]>,
}

impl Seal {
    pub(super) fn close(&self, header: &[u8], body: &mut [u8]) -> [u8; TAG_BYTES] {
        const FITS: &str = "a packet is far below GCM's limit";
        if self.cipher == Cipher::SM4_GCM {
            return self.sm4().encrypt_inout_detached(&NONCE.into(), header, body.into()).expect(FITS).into();
        }
        let tag = self.aes().seal_in_place_separate_tag(Nonce::assume_unique_for_key(NONCE), Aad::from(header), body);
        tag.expect(FITS).as_ref().try_into().expect("GCM's tag has 16 bytes")
    }

    pub(super) fn open<'a>(&self, header: &[u8], sealed: &'a mut [u8]) -> Option<&'a mut [u8]> {
        if self.cipher == Cipher::SM4_GCM {
            let (body, tag) = sealed.split_last_chunk_mut::<TAG_BYTES>()?;
            self.sm4().decrypt_inout_detached(&NONCE.into(), header, (&mut *body).into(), &(*tag).into()).ok()?;
            return Some(body);
        }
        self.aes().open_in_place(Nonce::assume_unique_for_key(NONCE), Aad::from(header), sealed).ok()
    }

    fn aes(&self) -> LessSafeKey {
        LessSafeKey::new(UnboundKey::new(&AES_256_GCM, self.key.as_slice()).expect("AES-256 takes 32 bytes"))
    }

    fn sm4(&self) -> AesGcm<Sm4, U12> {
        AesGcm::new(&prefix::<16>(*self.key).into())
    }
}
