use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::subsequence;

use super::{Batch, Parcel, ParcelError, Shape};
use crate::crypto::{Cipher, Keyring, Peer, SecretKey};
use crate::fixtures::{damaged, noise, seeded, small_packets, unhex};
use crate::wire::{Envelope, Kind, Lane, PacketSize};
use crate::{NodeId, StreamId};

const PLANT: NodeId = NodeId(1);
const DMZ: NodeId = NodeId(2);

fn keyring(own: &[u8], peer: NodeId, theirs: &[u8]) -> Keyring {
    let key = |&seed: &u8| SecretKey::from_seed([seed; 32]);
    let keys = theirs.iter().map(|seed| key(seed).public()).collect();
    Keyring::new(&own.iter().map(key).collect::<Vec<_>>(), [Peer { node: peer, keys, cipher: Cipher::default() }])
}

fn batch(shape: Shape) -> Batch {
    let (origin, destination, stream) = (PLANT, NodeId(3), StreamId(7));
    let envelope = Envelope { kind: Kind::DATA, lane: Lane::BULK, origin, destination, stream, sequence: 9 };
    Batch { from: PLANT, to: DMZ, id: 0xab, routes_hash: 0xcd, envelope, shape }
}

/// Two originals and a repair file, of one small packet each.
fn files() -> Vec<Vec<u8>> {
    let batch = batch(Shape::new(small_packets(), 2, 1).unwrap());
    Parcel::pack(&keyring(&[1], DMZ, &[2]), batch, &noise(2 * PacketSize::MIN)).unwrap()
}

fn open(keyring: &Keyring, file: &[u8]) -> Result<usize, ParcelError> {
    Parcel::open(keyring, PLANT, DMZ, file).map(|parcel| parcel.index)
}

/// A shape, and some of its files.
fn survivors() -> impl Strategy<Value = (Shape, usize, Vec<usize>)> {
    (0..3usize, 1..70usize, 0..=Shape::MAX_REPAIRS).prop_flat_map(|(odd, packets, repairs)| {
        let shape = Shape::new(PacketSize::new(PacketSize::MIN + odd).unwrap(), packets, repairs).unwrap();
        let least = shape.originals().saturating_sub(2);
        (Just(shape), Just(packets), subsequence(Vec::from_iter(0..shape.files()), least..=shape.files()))
    })
}

#[test]
fn the_bytes_are_pinned() {
    let head = |index| {
        unhex(&format!(
            "66657272796c6b 01 e2d19884 8729ad66 0000000000000001 0000000000000002 000000000000000000000000000000ab
             00000000000000cd 00 00 0000000000000001 0000000000000003 00000000000000000000000000000007 0000000000000009
             00000800 0002 01 {index:02x}"
        ))
    };
    // The last of these pins the repair code too.
    let macs = [
        "201f939a523952d9cff9a95e214799c5c9a30348f6c801a5692ee88a7ef3fe8a",
        "9af00ba284dfc8cffef585481d39646c73ef62bc0f55f56d4f544abb267513fa",
        "2d21e3a268698fd578d3965482cafad3355b887374df7da2983dbbb6feabb283",
    ];
    let files = files();
    for (index, (file, mac)) in files.iter().zip(macs).enumerate() {
        assert!(file.starts_with(&head(index)) && file.ends_with(&unhex(mac)), "file {index}");
        assert_eq!(file.len(), head(index).len() + PacketSize::MIN + 32);
    }
    assert_eq!(files[1][head(1).len()..][..PacketSize::MIN], noise(2 * PacketSize::MIN)[PacketSize::MIN..]);
    assert_eq!(Shape::new(small_packets(), 2, 1).unwrap().bytes(), files.concat().len() as u64);
}

#[test]
fn only_the_links_own_two_ends_can_write_for_it() {
    let (file, dmz) = (files().remove(2), keyring(&[2], PLANT, &[1]));
    assert_eq!(open(&dmz, &file), Ok(2));
    assert_eq!(open(&keyring(&[5, 2], PLANT, &[6, 1]), &file), Ok(2), "while both keys are being replaced");
    assert!(matches!(open(&keyring(&[2], PLANT, &[6]), &file), Err(ParcelError::UnknownKey { .. })));
    assert_eq!(Parcel::open(&keyring(&[1], DMZ, &[2]), DMZ, PLANT, &file), Err(ParcelError::Misplaced));

    let batch = Parcel::open(&dmz, PLANT, DMZ, &file).unwrap().batch;
    let mut forged = Parcel::pack(&keyring(&[9], DMZ, &[2]), batch, &noise(2 * PacketSize::MIN)).unwrap().remove(2);
    forged[..16].copy_from_slice(&file[..16]);
    assert_eq!(open(&dmz, &forged), Err(ParcelError::Damaged));
}

#[test]
fn no_damage_to_a_head_is_blamed_on_something_else_alone() {
    let (file, dmz) = (files().remove(0), keyring(&[2], PLANT, &[1]));
    for at in 7..106 {
        let mut file = file.clone();
        file[at] ^= 0x40;
        assert!(open(&dmz, &file).unwrap_err().to_string().contains("damaged"), "byte {at}");
    }
}

#[test]
fn a_later_version_is_told_from_rubbish() {
    let (mut file, dmz) = (files().remove(0), keyring(&[2], PLANT, &[1]));
    file[7] = 2;
    assert_eq!(open(&dmz, &file), Err(ParcelError::Version { found: 2 }));
    assert_eq!(open(&dmz, &noise(500)), Err(ParcelError::Foreign));
}

#[test]
fn no_batch_outgrows_its_room_and_no_file_the_readers_limit() {
    for (size, repairs) in [2048, 16 << 10, 100_001, 256 << 10].into_iter().flat_map(|size| [(size, 0), (size, 4)]) {
        let size = PacketSize::new(size).unwrap();
        assert_eq!(Shape::fitting(size, repairs, size.bytes() as u64), 0);
        for room in [2 << 20, u64::MAX] {
            let shape = Shape::new(size, Shape::fitting(size, repairs, room) as usize, repairs).unwrap();
            assert!(shape.bytes() <= room && shape.bytes() as usize / shape.files() <= Parcel::MAX_BYTES);
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn enough_files_give_every_packet_and_fewer_give_no_wrong_one((shape, count, kept) in survivors()) {
        let size = shape.packet_size().bytes();
        let packets = noise(count * size);
        let contents = shape.cut(&packets);
        let joined = shape.join(kept.iter().map(|&index| (index, contents[index].clone())).collect::<BTreeMap<_, _>>());
        if kept.len() >= shape.originals() {
            prop_assert!(joined == packets);
        } else {
            let shares = packets.chunks(shape.content_bytes() / size * size);
            let expected = shares.enumerate().filter(|(index, _)| kept.contains(index)).flat_map(|(_, share)| share);
            prop_assert!(joined.iter().eq(expected));
        }
    }

    #[test]
    fn a_damaged_file_never_opens(file in damaged(files().remove(0))) {
        prop_assert!(open(&keyring(&[2], PLANT, &[1]), &file).is_err());
    }
}
