use std::time::{Duration, Instant};

use proptest::prelude::*;

use super::{applied, hash_after};
use crate::NodeId;
use crate::fixtures::{noise, seeded, small_packets};
use crate::stream::{Backlog, Course, Packer, Receiver, Sender, Unpacker};
use crate::wire::{Channel, Lane, Mark, Note, Receipt, Tip};

const LATER: Duration = Duration::from_secs(6);

/// With ten packets, of which a stale hint says that eight have left.
fn sender(now: Instant) -> Sender {
    let backlog = Backlog { hashes: (1..=10).map(hash_after).collect(), messages: 10, sent: 8, ..Backlog::default() };
    let mut sender = Sender::new(now, Channel { destination: NodeId(1), lane: Lane::BULK }, Vec::new(), backlog, 0);
    sender.begin_course(Course::OneWay);
    sender
}

fn sends(sender: &mut Sender) -> Vec<u64> {
    std::iter::from_fn(|| sender.poll_packets(u64::MAX)).flatten().collect()
}

fn receiver(now: Instant, packets: impl IntoIterator<Item = u64>) -> Receiver {
    let mut receiver = Receiver::new(Vec::new());
    receiver.is_one_way = true;
    receiver.set_share(100);
    receiver.handle_progress(now, applied(0));
    packets.into_iter().for_each(|sequence| receiver.handle_spooled(now, sequence..sequence + 1));
    receiver.watch_gap(now);
    receiver
}

#[test]
fn only_what_the_next_hop_has_taken_without_a_hole_counts_as_sent() {
    let mut sender = sender(Instant::now());
    assert_eq!(sends(&mut sender), Vec::from_iter(0..10));
    sender.handle_landed(0..3);
    sender.handle_undelivered(3..5);
    sender.handle_landed(5..10);
    assert_eq!((sender.handed(), sends(&mut sender)), (Some(3), vec![3, 4]));
    sender.handle_landed(3..5);
    assert_eq!(sender.handed(), Some(10));
}

#[test]
fn a_closed_stream_sends_again_what_had_left_and_nothing_else() {
    let now = Instant::now();
    let mut sender = sender(now);
    sends(&mut sender);
    sender.presume(now, applied(6));
    sender.close(now);
    sender.handle_undelivered(6..10);
    assert!(matches!(sender.poll_probe(now), Some(Note::Close(_))) && sender.sent() == 6);

    sender.resend(now, 4..u64::MAX);
    assert_eq!((sends(&mut sender), sender.owed()), (vec![4, 5], 2));
    sender.handle_landed(4..6);
    assert_eq!(sender.owed(), 0);
}

#[test]
fn probes_become_rare_and_never_stop() {
    let start = Instant::now();
    let mut sender = sender(start);
    let times = std::iter::from_fn(|| sender.probe_at().inspect(|&at| _ = sender.poll_probe(at)));
    let seconds: Vec<_> = times.take(9).map(|at| (at - start).as_secs()).collect();
    assert_eq!(seconds, [0, 2, 10, 42, 170, 682, 2730, 6330, 9930]);
}

#[test]
fn what_was_presumed_stays_so_until_a_receipt_vouches_for_all_of_it() {
    let now = Instant::now();
    let mut sender = sender(now);
    sender.presume(now, applied(6));
    sender.set_course(now, Course::Live);
    for (confirmed, is_presumed) in [(5, true), (6, false)] {
        sender.handle_receipt(now, Receipt { progress: Some(applied(confirmed)), credit: 99, ..Receipt::default() });
        assert_eq!(sender.is_presumed(), is_presumed);
    }
}

#[test]
fn a_way_back_repairs_from_what_is_kept_even_after_a_close() {
    for (kept_from, is_closed, repairs) in [(2, false, vec![2, 3]), (2, true, vec![2, 3]), (3, true, vec![])] {
        let now = Instant::now();
        let mut sender = sender(now);
        sends(&mut sender);
        sender.presume(now, applied(10));
        sender.handle_expired(kept_from);
        if is_closed {
            sender.close(now);
        }
        sender.set_course(now, Course::Live);
        let Some(Note::Probe(probe)) = sender.poll_probe(now + LATER) else { panic!("it must ask first") };
        let receipt =
            |staged| Receipt { round: probe.round, progress: Some(applied(staged)), credit: 99, ..Receipt::default() };
        sender.handle_receipt(now, Receipt { gaps: std::iter::once(2..4).collect(), ..receipt(2) });
        assert_eq!((sends(&mut sender), sender.fate()), (repairs, None));
        sender.handle_receipt(now, receipt(10));
        assert_eq!(matches!(sender.poll_probe(now + 9 * LATER), Some(Note::Close(_))), is_closed);
    }
}

#[test]
fn a_probe_shows_that_the_last_packets_are_missing() {
    let now = Instant::now();
    let mut receiver = receiver(now, 0..4);
    assert!(!receiver.awaits_packets());
    receiver.handle_probe(now, 1, 6, false);
    receiver.watch_gap(now);
    assert_eq!((receiver.gap(now), receiver.receipt_at()), (None, None));
    assert_eq!(receiver.gap(now + LATER).map(|gap| gap.span), Some(4..6));
}

#[test]
fn a_probe_may_claim_any_number_of_packets() {
    let now = Instant::now();
    let mut receiver = receiver(now, [1]);
    receiver.handle_probe(now, 1, u64::MAX, false);
    assert_eq!(receiver.gap(now + LATER).map(|gap| gap.missing), Some(u64::MAX - 1));
}

#[test]
fn a_close_that_overtakes_the_data_waits_for_it() {
    let now = Instant::now();
    let mut receiver = receiver(now, []);
    receiver.handle_probe(now, 1, 3, true);
    for (staged, is_closing) in [(2, false), (3, true)] {
        receiver.handle_progress(now, applied(staged));
        assert_eq!((receiver.is_closing(), receiver.is_under_way(now)), (is_closing, !is_closing));
    }
}

#[test]
fn a_full_stream_holds_its_neighbour_back_unless_it_waits_at_a_gap() {
    let (now, neighbour) = (Instant::now(), NodeId(5));
    let mut receiver = receiver(now, (0..50).chain(60..200));
    receiver.handle_bearer(neighbour);
    assert!(receiver.holds_back(neighbour, Lane::BULK) && receiver.wants(now, 9000));
    assert!(!receiver.holds_back(NodeId(6), Lane::BULK) && !receiver.holds_back(neighbour, Lane::EXPRESS));

    receiver.handle_read(now, Tip { packets: 50, hash: hash_after(50) });
    assert!(!receiver.holds_back(neighbour, Lane::BULK) && !receiver.is_under_way(now + LATER));
    assert!(receiver.wants(now, 50) && !receiver.wants(now, 9000));
}

#[test]
fn a_reader_finds_the_next_message_after_a_gap() {
    let (mut packer, mut bodies) = (Packer::new(Vec::new(), small_packets(), Mark::default()), Vec::new());
    for message in [[&b"{"[..], &noise(3000)].concat(), b"{short".to_vec(), b"{long".repeat(100)] {
        packer.push(&message, |_, _, body| bodies.push(body.to_vec())).unwrap();
        packer.flush(|_, _, body| bodies.push(body.to_vec()));
    }
    let start = |sequence: usize| Unpacker::find_start(sequence as u64, &bodies[sequence], b"{", 7);
    assert_eq!([1, 2, 3].map(|sequence| start(sequence).is_some()), [false, true, true]);

    let mut read = Vec::new();
    let emit = |message: crate::stream::Packed, mark: Mark| read.push((message.open().unwrap(), mark.messages));
    Unpacker::new(start(2).unwrap()).push(&bodies[2], emit).unwrap();
    assert_eq!(read, [(b"{short".to_vec(), 8)]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn sending_a_gaps_span_again_always_fills_it(arrived in proptest::sample::subsequence(Vec::from_iter(0..40u64), 0..40)) {
        let now = Instant::now();
        let mut receiver = receiver(now, arrived.iter().copied());
        receiver.handle_probe(now, 1, 40, false);
        receiver.watch_gap(now);
        let gap = receiver.gap(now + LATER).unwrap();
        prop_assert_eq!(gap.missing, 40 - arrived.len() as u64);
        prop_assert!(!arrived.contains(&gap.span.start) && !arrived.contains(&(gap.span.end - 1)));
        receiver.handle_spooled(now, gap.span);
        prop_assert!(!receiver.awaits_packets() && receiver.gap(now + LATER).is_none());
    }
}
