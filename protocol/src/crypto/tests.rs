//! The pinned bytes here were computed apart from this crate, with Python's `cryptography` and `blake3` packages.

use std::sync::LazyLock;

use proptest::prelude::*;

use super::*;
use crate::fixtures::{damaged, noise, seeded, small_packets, unhex};
use crate::wire::{Envelope, Frame, Header, Kind, Lane, Note, Packet, Reason, Trail};
use crate::{NodeId, StreamId};

const PUBLIC_KEY: &str =
    "ferry1:g-1ulMunPpL6N8BqTxbAWDzHkdT7D18SmLXQmvYkGulHVxPRaGZYy0KOZ4AGRr67OC_2HM2SHzihwNaRZP7DceLRmIQ";
const SECRET_KEY: &str = "ferry1-secret:AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE";
const SALT: [u8; 16] = [0x5a; 16];
const AES: &Cipher = &Cipher::Aes256Gcm;

static DES: LazyLock<Cipher> = LazyLock::new(|| des("right"));

fn des(passphrase: &str) -> Cipher {
    Cipher::DesCbc(Passphrase::new(passphrase, [NodeId::of("plant"), NodeId::of("hq")]))
}

fn ciphers() -> [Cipher; 3] {
    [Cipher::Aes256Gcm, Cipher::Sm4Gcm, DES.clone()]
}

fn key(seed: u8) -> SecretKey {
    SecretKey::from_seed([seed; 32])
}

fn keyring(own: &[u8], peer: &str, theirs: &[u8], cipher: &Cipher) -> Keyring {
    let keys = theirs.iter().map(|&seed| key(seed).public()).collect();
    let own: Vec<_> = own.iter().copied().map(key).collect();
    Keyring::new(&own, [Peer { node: NodeId::of(peer), keys, cipher: cipher.clone() }])
}

fn plant(cipher: &Cipher) -> Keyring {
    keyring(&[1], "hq", &[2], cipher)
}

fn hq(cipher: &Cipher) -> Keyring {
    keyring(&[2], "plant", &[1], cipher)
}

fn envelope(kind: Kind) -> Envelope {
    let (origin, destination) = (NodeId::of("plant"), NodeId::of("hq"));
    Envelope { kind, lane: Lane::BULK, origin, destination, stream: StreamId(7), sequence: 9 }
}

fn seal(keyring: &Keyring, body: &[u8]) -> Vec<u8> {
    let mut packet = Vec::new();
    keyring.seal(envelope(Kind::DATA), SALT, body, &mut packet).unwrap();
    packet
}

fn seal_echo(keyring: &Keyring) -> Vec<u8> {
    let mut packet = Vec::new();
    keyring.seal_note(envelope(Kind::ECHO), SALT, &Note::Echo, &mut packet).unwrap();
    packet
}

fn open(keyring: &Keyring, mut packet: Vec<u8>) -> Result<Vec<u8>, SealError> {
    keyring.open(Packet::parse(&mut packet)?).map(<[u8]>::to_vec)
}

fn objection(origin: &Cipher, destination: &Cipher) -> Option<(Reason, String)> {
    let opened = hq(destination).open_note(Packet::parse(&mut seal_echo(&plant(origin))).unwrap()).unwrap().unwrap();
    assert_eq!(opened.note, Note::Echo);
    opened.objection.map(|refusal| (refusal.reason, refusal.to_string()))
}

fn pinned(kind: u8, cipher: usize, sealed: &str) -> Vec<u8> {
    let (sealed, empty_slots) = (unhex(sealed), vec![0; Trail::BYTES - 9]);
    let length = sealed.len();
    let clear = format!(
        "01 {kind:02x} 00 b9fda125a32ca1ba 7fbf8ae5ffad2c75 00000000000000000000000000000007 0000000000000009
         {cipher:02x} e2d19884 8729ad66 5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a {length:08x}
         01 b9fda125a32ca1ba"
    );
    [unhex(&clear), empty_slots, sealed].concat()
}

#[test]
fn each_cipher_seals_to_these_bytes() {
    let sealed = [
        "a711e152dc bdd1d5e82b67edb1a628147ba8f451ad",
        "abd9c4e183 4a67c71d0623ab3f7b1bc8f4abb977a8",
        "e152d0f32a19cb0a c3740a4d5165ca02687c64d5c704471b",
    ];
    for (id, cipher) in ciphers().iter().enumerate() {
        assert_eq!(seal(&plant(cipher), b"ferry"), pinned(0, id, sealed[id]), "{}", cipher.name());
        assert_eq!(open(&hq(cipher), pinned(0, id, sealed[id])).unwrap(), b"ferry");
    }
}

#[test]
fn a_note_seals_to_these_bytes() {
    let sealed = "85685ff1896c04fc9e35967a36f0587e86 18cb349a8faa2c090e62e73494fcbb9e";
    assert_eq!(seal_echo(&plant(&DES)), pinned(4, 2, sealed));
}

#[test]
fn keys_are_spelled_so() {
    assert_eq!(key(1).public().to_string(), PUBLIC_KEY);
    assert_eq!(*key(1).reveal(), SECRET_KEY);
    assert_eq!(format!(" {PUBLIC_KEY}\n").parse(), Ok(key(1).public()));
    assert_eq!(SECRET_KEY.parse::<SecretKey>().unwrap().public(), key(1).public());
    let der = "302a300506032b6570032100 83ed6e94cba73e92fa37c06a4f16c0583cc791d4fb0f5f1298b5d09af6241ae9";
    assert_eq!(key(1).public().link_key_der(), unhex(der));
}

#[test]
fn a_mistyped_or_misplaced_key_is_refused() {
    assert_eq!(PUBLIC_KEY.replace("Mun", "Nun").parse::<PublicKey>(), Err(KeyError::NotPublic));
    assert_eq!(SECRET_KEY.parse::<PublicKey>(), Err(KeyError::Secret));
    assert_eq!(PUBLIC_KEY.parse::<SecretKey>().unwrap_err(), KeyError::NotSecret);
}

#[test]
fn debug_output_shows_no_secret() {
    assert_eq!(format!("{:?} {:?}", key(1), *DES), "SecretKey(e2d19884) DesCbc(Passphrase)");
}

#[test]
fn a_packet_on_a_link_has_one_size_whatever_the_cipher_and_the_body() {
    let (size, capacity) = (small_packets(), small_packets().body_capacity());
    for cipher in ciphers() {
        for body in [0, 1].into_iter().chain(capacity - 8..=capacity).map(noise) {
            let mut frame = Vec::new();
            let seal = |out: &mut Vec<u8>| plant(&cipher).seal(envelope(Kind::DATA), SALT, &body, out);
            Frame::encode_packet(size, &mut frame, seal).unwrap();
            assert_eq!(frame.len(), 4 + size.bytes());
            assert_eq!(open(&hq(&cipher), frame.split_off(4)), Ok(body));
        }
    }
}

#[test]
fn every_byte_but_the_trail_is_authenticated() {
    for cipher in ciphers() {
        let (hq, packet) = (hq(&cipher), seal(&plant(&cipher), b"ferry"));
        for at in 0..packet.len() {
            let mut altered = packet.clone();
            altered[at] ^= 1;
            assert_eq!(open(&hq, altered).is_ok(), (Header::BYTES..Packet::BODY_AT).contains(&at), "byte {at}");
        }
    }
}

#[test]
fn an_altered_packet_is_forged() {
    let mut packet = seal(&plant(AES), b"ferry");
    packet[Packet::BODY_AT] ^= 1;
    assert_eq!(open(&hq(AES), packet), Err(SealError::Forged));
}

#[test]
fn a_stranger_who_borrows_a_key_id_is_forged() {
    let mut packet = seal(&keyring(&[9], "hq", &[2], AES), b"ferry");
    packet[44..48].copy_from_slice(&key(1).public().id().0.to_be_bytes());
    assert_eq!(open(&hq(AES), packet), Err(SealError::Forged));
}

#[test]
fn an_unknown_node_or_key_is_named() {
    let packet = seal(&keyring(&[9], "hq", &[2], AES), b"ferry");
    let [origin_key, destination_key] = [9, 2].map(|seed| key(seed).public().id());
    assert_eq!(open(&hq(AES), packet.clone()), Err(SealError::UnknownKey { origin_key, destination_key }));
    assert_eq!(open(&keyring(&[2], "lab", &[9], AES), packet), Err(SealError::UnknownNode(NodeId::of("plant"))));
}

#[test]
fn another_cipher_is_refused_and_a_note_says_so() {
    let wrong = SealError::WrongCipher { expected: "sm4-gcm", found: "aes-256-gcm" };
    assert_eq!(open(&hq(&Cipher::Sm4Gcm), seal(&plant(AES), b"ferry")), Err(wrong));
    let (reason, message) = objection(AES, &Cipher::Sm4Gcm).unwrap();
    assert_eq!(reason, Reason::CIPHER);
    assert!(message.contains("seals with aes-256-gcm and the destination accepts sm4-gcm"), "{message}");
}

#[test]
fn a_wrong_passphrase_is_an_error_and_a_note_says_so() {
    let wrong = des("wrong");
    assert_eq!(open(&hq(&wrong), seal(&plant(&DES), b"ferry")), Err(SealError::ForgedOrWrongPassphrase));
    assert!(objection(&DES, &wrong).unwrap().1.starts_with("wrong passphrase"));
    assert_eq!(objection(&DES, &DES), None);
}

#[test]
fn packets_in_flight_open_after_both_keys_are_replaced() {
    let rotated = keyring(&[4, 2], "plant", &[3, 1], AES);
    let old = seal(&plant(AES), b"old");
    assert_eq!(open(&rotated, old.clone()).unwrap(), b"old");
    assert_eq!(open(&rotated, seal(&keyring(&[3, 1], "hq", &[2], AES), b"between")).unwrap(), b"between");

    let retired = keyring(&[4], "plant", &[3], AES);
    assert_eq!(open(&retired, seal(&keyring(&[3, 1], "hq", &[4, 2], AES), b"new")).unwrap(), b"new");
    assert!(matches!(open(&retired, old), Err(SealError::UnknownKey { .. })));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_packet_opens_to_its_own_body_or_not_at_all(packet in damaged(seal(&plant(AES), &noise(200)))) {
        prop_assert!(open(&hq(AES), packet).ok().is_none_or(|body| body == noise(200)));
    }
}
