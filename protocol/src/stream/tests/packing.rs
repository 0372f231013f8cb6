use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::fixtures::{damaged, noise, seeded, small_packets, unhex};
use crate::stream::{MAX_MESSAGE, MessageTooLarge, Packer, UnpackError, Unpacker};
use crate::wire::Mark;

fn pack(messages: &[Vec<u8>]) -> (Vec<Vec<u8>>, Mark) {
    let (mut packer, mut bodies) = (Packer::new(b"in".to_vec(), small_packets(), Mark::default()), Vec::new());
    let mut keep = |_, _, body: &[u8]| bodies.push(body.to_vec());
    messages.iter().for_each(|message| packer.push(message, &mut keep).unwrap());
    let end = packer.flush(keep);
    (bodies, end)
}

fn unpack(from: Mark, bodies: &[Vec<u8>]) -> Result<(Vec<Vec<u8>>, Vec<Mark>), UnpackError> {
    let (mut unpacker, mut unpacked) = (Unpacker::new(from), Vec::new());
    while let Some(body) = bodies.get(unpacker.next_packet() as usize) {
        unpacker.push(body, |message, mark| unpacked.push(message.open().map(|message| (message, mark))))?;
    }
    unpacked.into_iter().collect()
}

/// The error from a first body, without a label, that holds `payload`.
fn flaw(payload: &str) -> UnpackError {
    unpack(Mark::default(), &[[vec![0; 9], unhex(payload)].concat()]).unwrap_err()
}

#[test]
fn a_body_has_these_bytes_and_this_hash() {
    let (bodies, end) = pack(&[b"hi".to_vec(), Vec::new()]);
    assert_eq!(bodies, [unhex("0000000000000000 02 696e  00 00000002 6869  00 00000000")]);
    assert_eq!(end, Mark { messages: 2, packets: 1, offset: 0, hash: 0x571d_813c_b52b_b815 });
}

#[test]
fn only_what_shrinks_is_compressed() {
    let method_and_count = |message| {
        let (bodies, _) = pack(&[message]);
        (bodies[0][11], bodies.len())
    };
    assert_eq!(method_and_count(vec![7; 100_000]), (1, 1));
    assert_eq!(method_and_count(noise(1000)), (0, 1));
    assert_eq!(method_and_count(noise(100_000)), (0, 56));
}

#[test]
fn a_message_over_the_limit_is_refused_at_both_ends() {
    let mut packer = Packer::new(Vec::new(), small_packets(), Mark::default());
    assert_eq!(packer.push(&vec![0; MAX_MESSAGE + 1], |_, _, _| ()), Err(MessageTooLarge(MAX_MESSAGE + 1)));
    assert_eq!(flaw("00 04100001"), UnpackError::Malformed { message: 0 });
    let frame_that_claims_a_terabyte = "28b52ffd e0 0000000000010000 010000";
    assert_eq!(flaw(&format!("01 00000010 {frame_that_claims_a_terabyte}")), UnpackError::Malformed { message: 0 });
}

#[test]
fn an_unknown_method_is_named() {
    assert_eq!(flaw("00 00000000  09 00000001 ff"), UnpackError::UnknownMethod { message: 1, method: 9 });
}

#[test]
fn a_body_from_another_history_is_noticed() {
    let (ours, _) = pack(&[noise(10), noise(3000)]);
    let (theirs, _) = pack(&[noise(10), noise(3001)]);
    let mixed = [ours[0].clone(), theirs[1].clone()];
    assert_eq!(unpack(Mark::default(), &mixed), Err(UnpackError::Diverged { sequence: 1 }));

    let inside_the_first_body = unpack(Mark::default(), &ours).unwrap().1[0];
    assert_eq!(unpack(inside_the_first_body, &theirs), Err(UnpackError::Diverged { sequence: 0 }));
}

/// Many of these end within a few bytes of a body's end.
fn message() -> impl Strategy<Value = Vec<u8>> {
    let length = prop_oneof![0..4usize, 1800..1812usize, 0..6000usize];
    (length, any::<bool>()).prop_map(|(length, is_noise)| if is_noise { noise(length) } else { vec![1; length] })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn messages_come_back_from_the_start_and_from_any_mark(messages in vec(message(), 1..8), resume: Index) {
        let (bodies, end) = pack(&messages);
        let (unpacked, marks) = unpack(Mark::default(), &bodies).unwrap();
        prop_assert_eq!((&unpacked, marks.last()), (&messages, Some(&end)));

        let next = resume.index(marks.len()) + 1;
        prop_assert_eq!(unpack(marks[next - 1], &bodies), Ok((messages[next..].to_vec(), marks[next..].to_vec())));
    }

    #[test]
    fn a_damaged_body_never_reaches_the_true_end(body in damaged(pack(&[vec![7; 500], noise(20)]).0.remove(0))) {
        let (_, end) = pack(&[vec![7; 500], noise(20)]);
        prop_assert!(!unpack(Mark::default(), &[body]).is_ok_and(|(_, marks)| marks.contains(&end)));
    }
}
