//! Pinned bytes. A change that fails here cannot talk to nodes that are already installed.

use bytes::BytesMut;
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::fixtures::{damaged, extreme, seeded, small_packets, unhex};
use crate::{KeyId, NodeId, StreamId};

const HEADER: &str = "01  00 01 1111111111111111 2222222222222222 33333333333333333333333333333333 0000000000000004
                      02 55555555 66666666 77777777777777777777777777777777 00000003";

const RECEIPT: &str = "0000000000000001
                       01 0000000000000002 0000000000000003 00000004 0000000000000005 0000000000000001
                       0000000000000006 0000000000000007
                       0000000000000040
                       0000000000000001 0000000000000008 000000000000000a
                       01 05 0000000000000004 66756c6c";

const FRAMES: &str = "01 00000d  01 00004000 0000000000000009
                      02 000000
                      03 000008  0000000000000005
                      04 000009  0000000000000002 01
                      05 000011  0000000000000002 01 0000000000000400
                      06 000028  0000000000000001 0000000000000003 0000000000000002 0000000000000004 0000000000000002";

fn packet() -> Vec<u8> {
    [unhex(HEADER), vec![0; Trail::BYTES], vec![0xbb; 3]].concat()
}

fn decode_all(bytes: &[u8]) -> Result<Vec<Frame>, WireError> {
    let mut buffer = BytesMut::from(bytes);
    std::iter::from_fn(|| Frame::decode(&mut buffer).transpose()).collect()
}

fn encoded(note: &Note) -> Vec<u8> {
    let mut bytes = Vec::new();
    note.encode(&mut bytes);
    bytes
}

#[test]
fn a_header_has_these_bytes() {
    let envelope = Envelope {
        kind: Kind::DATA,
        lane: Lane::EXPRESS,
        origin: NodeId(0x1111_1111_1111_1111),
        destination: NodeId(0x2222_2222_2222_2222),
        stream: StreamId(u128::from_be_bytes([0x33; 16])),
        sequence: 4,
    };
    let (origin_key, destination_key) = (KeyId(0x5555_5555), KeyId(0x6666_6666));
    let header =
        Header { version: 1, envelope, cipher: 2, origin_key, destination_key, salt: [0x77; 16], sealed_length: 3 };
    let mut bytes = Vec::new();
    encode(&header, &mut bytes);
    assert_eq!((bytes.len(), bytes), (Header::BYTES, unhex(HEADER)));
    assert_eq!(Packet::parse(&mut packet()).unwrap().header, header);
}

#[test]
fn each_note_has_these_bytes() {
    let receipt = Receipt {
        round: 1,
        progress: Some(Progress { staged: Mark { messages: 2, packets: 3, offset: 4, hash: 5 }, applied: 1 }),
        read: Tip { packets: 6, hash: 7 },
        credit: 64,
        gaps: std::iter::once(8..10).collect(),
        refusal: Some(Refusal::new(Reason::DISK_FULL, "full")),
        remark: Vec::new(),
    };
    let probe = Probe { round: 9, label: b"in".to_vec() };
    for (note, kind, bytes) in [
        (Note::Probe(probe.clone()), 1, "0000000000000009 0000000000000002 696e"),
        (Note::Close(probe), 2, "0000000000000009 0000000000000002 696e"),
        (Note::Receipt(receipt), 3, RECEIPT),
        (Note::Echo, 4, ""),
        (Note::EchoReply(Trail { hops: 1, latest: vec![NodeId(7)] }), 5, "01 0000000000000001 0000000000000007"),
    ] {
        assert_eq!((note.kind(), encoded(&note)), (Kind(kind), unhex(bytes)));
        assert_eq!(Note::decode(Kind(kind), &unhex(bytes)), Ok(Some(note)));
    }
}

#[test]
fn each_link_frame_has_these_bytes() {
    let hello = Hello { version: 1, packet_size: 16 << 10, routes_hash: 9 };
    let channel = Channel { destination: NodeId(2), lane: Lane::EXPRESS };
    let reach = Signal::Reach(vec![Path { cost: 3, nodes: vec![NodeId(4), NodeId(2)] }]);
    let signals = [Signal::Ping, Signal::Ack(5), Signal::Want(channel), Signal::Credit(channel, 1024), reach];

    let mut bytes = Vec::new();
    hello.encode(&mut bytes);
    signals.iter().for_each(|signal| signal.encode(&mut bytes));
    assert_eq!(bytes, unhex(FRAMES));
    assert_eq!(decode_all(&bytes), Ok([Frame::Hello(hello)].into_iter().chain(signals.map(Frame::Signal)).collect()));
}

#[test]
fn a_packet_frame_is_padded_and_one_too_long_leaves_nothing_behind() {
    let filled = |length| {
        move |out: &mut Vec<u8>| std::io::Write::write_all(out, &vec![1; length]).or(Err(WireError::Malformed))
    };
    let mut bytes = Vec::new();
    Frame::encode_packet(small_packets(), &mut bytes, filled(2)).unwrap();
    let too_long = Frame::encode_packet(small_packets(), &mut bytes, filled(2049));
    assert_eq!(too_long, Err(WireError::TooLong { claimed: 2049, limit: 2048 }));
    assert_eq!(bytes, [unhex("00 000800 0101"), vec![0; 2046]].concat());
}

#[test]
fn what_a_later_version_adds_is_skipped() {
    let frames = unhex("63 000002 abcd  03 000009 0000000000000005 ff");
    assert_eq!(decode_all(&frames), Ok(vec![Frame::Signal(Signal::Ack(5))]));
    assert_eq!(Note::decode(Kind(99), b"anything"), Ok(None));
}

#[test]
fn each_flaw_in_a_packet_or_frame_has_its_own_error() {
    let flaw = |mut bytes: Vec<u8>| Packet::parse(&mut bytes).unwrap_err();
    assert_eq!(flaw([&[2], &packet()[1..]].concat()), WireError::Version { found: 2 });
    assert_eq!(flaw(packet()[..Packet::BODY_AT + 2].to_vec()), WireError::TooLong { claimed: 3, limit: 2 });
    assert_eq!(flaw(packet()[..100].to_vec()), WireError::Malformed);
    assert_eq!(decode_all(&unhex("00 100001")), Err(WireError::TooLong { claimed: (1 << 20) + 1, limit: 1 << 20 }));
}

#[test]
fn a_trail_keeps_its_latest_hops_and_bars_all_nodes_once_its_count_is_full() {
    let mut bytes = packet();
    let mut packet = Packet::parse(&mut bytes).unwrap();
    (0..20).for_each(|node| packet.stamp(NodeId(node)));
    assert_eq!(packet.trail(), Trail { hops: 20, latest: (4..20).map(NodeId).collect() });
    assert_eq!(packet.bytes()[Header::BYTES..][..17], unhex("14 0000000000000010 0000000000000011"));
    assert!(packet.trail().bars(NodeId(4)) && !packet.trail().bars(NodeId(3)));

    (20..300).for_each(|node| packet.stamp(NodeId(node)));
    assert!(packet.trail().bars(NodeId(3)));
}

#[test]
fn the_largest_receipt_fits_the_smallest_packet() {
    const TERMS: usize = 17;
    let receipt = Receipt {
        progress: Some(Progress::default()),
        gaps: vec![0..1; Receipt::MAX_GAPS],
        refusal: Some(Refusal::new(Reason::BAD_DATA, "长".repeat(5000))),
        ..Receipt::default()
    };
    let remarked = Receipt { gaps: Vec::new(), remark: vec![7; Receipt::MAX_REMARK], ..receipt.clone() };
    for note in [receipt, remarked].map(Note::Receipt) {
        assert!(TERMS + encoded(&note).len() <= small_packets().body_capacity());
        assert_eq!(Note::decode(Kind::RECEIPT, &encoded(&note)), Ok(Some(note)));
    }
}

fn signal() -> impl Strategy<Value = Signal> {
    let channel = (extreme(), any::<u8>()).prop_map(|(to, lane)| Channel { destination: NodeId(to), lane: Lane(lane) });
    let path = (extreme(), vec(extreme().prop_map(NodeId), 0..4)).prop_map(|(cost, nodes)| Path { cost, nodes });
    prop_oneof![
        extreme().prop_map(Signal::Ack),
        (channel, extreme()).prop_map(|(channel, limit)| Signal::Credit(channel, limit)),
        vec(path, 0..4).prop_map(Signal::Reach),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn signals_survive_being_cut_anywhere(signals in vec(signal(), 0..6), piece in 1..40usize) {
        let mut bytes = Vec::new();
        signals.iter().for_each(|signal| signal.encode(&mut bytes));
        let (mut buffer, mut decoded) = (BytesMut::new(), Vec::new());
        for piece in bytes.chunks(piece) {
            buffer.extend_from_slice(piece);
            decoded.extend(std::iter::from_fn(|| Frame::decode(&mut buffer).unwrap()));
        }
        prop_assert_eq!(decoded, signals.into_iter().map(Frame::Signal).collect::<Vec<_>>());
    }

    #[test]
    fn damaged_frames_never_pass_for_the_original(bytes in damaged(unhex(FRAMES))) {
        prop_assert_ne!(decode_all(&bytes), decode_all(&unhex(FRAMES)));
    }

    #[test]
    fn a_damaged_receipt_is_an_error_or_just_what_its_bytes_say(bytes in damaged(unhex(RECEIPT))) {
        match Note::decode(Kind::RECEIPT, &bytes) {
            Ok(note) => prop_assert!(bytes.starts_with(&encoded(&note.unwrap()))),
            Err(error) => prop_assert_eq!(error, WireError::Malformed),
        }
    }

    #[test]
    fn a_damaged_packet_is_an_error_or_can_be_stamped(mut bytes in damaged(packet())) {
        if let Ok(mut packet) = Packet::parse(&mut bytes) {
            packet.stamp(NodeId(5));
            prop_assert!(packet.trail().bars(NodeId(5)));
        }
    }
}
