//! What arrives on a link.

use std::sync::LazyLock;

use ferry_protocol::crypto::{Cipher, Keyring, Peer, SecretKey};
use ferry_protocol::folder::Parcel;
use ferry_protocol::stream::{Body, Unpacker};
use ferry_protocol::testing::{decode_note, encode_note};
use ferry_protocol::wire::{Frame, Mark, Packet};
use ferry_protocol::{NodeId, testing};

const PLANT: NodeId = NodeId(1);
const HQ: NodeId = NodeId(2);

static KEYRING: LazyLock<Keyring> = LazyLock::new(|| {
    let plant = Peer { node: PLANT, keys: vec![SecretKey::from_seed([1; 32]).public()], cipher: Cipher::default() };
    Keyring::new(&[SecretKey::from_seed([2; 32])], [plant])
});

pub(crate) fn frames(bytes: &[u8]) -> Option<()> {
    let mut buffer = bytes::BytesMut::from(bytes);
    while let Some(frame) = Frame::decode(&mut buffer).ok()? {
        let mut again = Vec::new();
        match &frame {
            Frame::Packet(_) => continue,
            Frame::Hello(hello) => hello.encode(&mut again),
            Frame::Signal(signal) => signal.encode(&mut again),
        }
        assert_eq!(Frame::decode(&mut again.as_slice().into()), Ok(Some(frame)));
    }
    buffer.is_empty().then_some(())
}

/// As a link's file, as a packet, and as a note that was found in that packet's seal.
pub(crate) fn packets(bytes: &[u8]) -> Option<()> {
    assert!(Parcel::open(&KEYRING, PLANT, HQ, bytes).is_err(), "a forged file was taken");
    let mut copy = bytes.to_vec();
    let packet = Packet::parse(&mut copy).ok()?;
    let (kind, length) = (packet.header.envelope.kind, packet.bytes().len());
    assert!(packet.trail().latest.len() <= usize::from(packet.trail().hops));
    assert!(KEYRING.open(packet).is_err(), "a forged packet was opened");

    let (note, mut again) = (decode_note(kind, &bytes[length..]).ok()??, Vec::new());
    encode_note(&note, &mut again);
    assert_eq!(decode_note(kind, &again), Ok(Some(note)));
    Some(())
}

/// The first byte says how long the payloads are that the rest is cut into.
pub(crate) fn bodies(bytes: &[u8]) -> Option<()> {
    let (&length, payloads) = bytes.split_first()?;
    let _ = (Body::parse(payloads), Unpacker::find_start(0, payloads, &[1], 0));
    let (mut unpacker, mut previous, mut is_sound) = (Unpacker::new(Mark::default()), 0u64, true);
    for payload in payloads.chunks(usize::from(length) + 1) {
        let body = [&previous.to_be_bytes()[..], &[0], payload].concat();
        unpacker.push(&body, |message, _| is_sound &= message.open().is_ok()).ok()?;
        previous = testing::hash_body(&body);
    }
    is_sound.then_some(())
}
