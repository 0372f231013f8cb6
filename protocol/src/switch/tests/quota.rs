use super::*;
use crate::stream::{Backlog, Sender};
use crate::switch::Inbound;

#[test]
fn a_stuck_destination_blocks_no_other() {
    let mut bench = Bench::star(900, &[A, C]);
    assert_eq!(bench.fill(A, bulk(B)), 400);
    assert_eq!(bench.fill(A, bulk(C)), 132);
    bench.grant(C, bulk(C), 1000);
    assert!(matches!(&bench.transmits(C, 1000)[..], [Transmit::Relayed(_, packets)] if *packets == (0..132)));
}

#[test]
fn a_noisy_neighbour_leaves_room_for_another() {
    let mut bench = Bench::star(900, &[A, B]);
    let noise: u64 = [C, D].map(|destination| bench.fill(A, bulk(destination))).iter().sum();
    assert_eq!((noise, bench.fill(B, bulk(C))), (532, 162));
}

#[test]
fn express_data_has_room_in_a_full_spool() {
    let mut bench = Bench::star(6, &[A]);
    assert_eq!(bench.fill(A, bulk(B)), 4);
    assert_eq!(bench.fill(A, Channel { destination: B, lane: Lane::EXPRESS }), 64);
}

#[test]
fn express_data_is_promised_little_and_may_hold_much() {
    let express = Channel { destination: B, lane: Lane::EXPRESS };
    assert_eq!(Bench::star(900, &[A]).credit(A, express), Some(64));
    assert_eq!(Bench::star(900, &[A]).fill(A, express), 400);
}

#[test]
fn express_streams_are_let_in_beside_any_number_of_others() {
    let mut switch = Bench::star(900, &[A]).switch;
    let mut open = |lane, streams: std::ops::Range<u128>| {
        let inbounds = streams.map(|stream| Inbound { origin: A, stream: StreamId(stream) });
        inbounds.filter(|&inbound| switch.open_receiver(lane, inbound, b"").is_some()).count()
    };
    assert_eq!((open(Lane::BULK, 0..100), open(Lane::EXPRESS, 100..200)), (64, 8));
}

#[test]
fn the_same_room_is_not_promised_twice() {
    let mut bench = Bench::star(900, &[A, B, C]);
    assert_eq!([A, B, C].map(|neighbour| bench.credit(neighbour, bulk(D))), [400, 220, 124].map(Some));
}

#[test]
fn a_full_disk_or_an_unknown_destination_gets_no_credit() {
    assert_eq!(Bench::star(0, &[A]).credit(A, bulk(B)), None);
    assert_eq!(Bench::star(900, &[A]).credit(A, bulk(NodeId(99))), None);
}

#[test]
fn a_stuck_stream_waits_and_leaves_room_for_the_next() {
    let mut bench = Bench::star(90, &[]);
    let held = [1, 2, 3].map(StreamId).map(|stream| {
        bench.switch.insert_sender(stream, Sender::new(bench.now, bulk(A), Vec::new(), Backlog::default(), 0));
        while bench.switch.has_room(stream) {
            bench.switch.sender(stream).unwrap().handle_spooled(bench.now, [0], 1);
        }
        bench.switch.sender(stream).unwrap().held()
    });
    assert_eq!(held, [60, 20, 6]);
}

#[test]
fn streams_that_share_a_slow_channel_take_turns_beside_a_fast_one() {
    let mut bench = Bench::new(&map(&[(ME, A, 1), (A, B, 1)]), 900, &[A]);
    for (stream, destination) in [(1, B), (2, B), (3, A)] {
        let backlog = Backlog { hashes: vec![0; 100].into(), messages: 1, ..Backlog::default() };
        bench.switch.insert_sender(StreamId(stream), Sender::new(bench.now, bulk(destination), vec![], backlog, 0));
    }
    bench.transmits(A, 1);
    for limit in 1..=10 {
        for channel in [bulk(B), bulk(A)] {
            bench.signal(A, Signal::Credit(channel, limit));
            bench.transmits(A, 1);
        }
    }
    assert_eq!(bench.switch.senders().map(|(_, sender)| sender.sent()).collect::<Vec<_>>(), [5, 5, 10]);
}
