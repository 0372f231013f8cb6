use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::crypto::OpenedNote;
use crate::fixtures::{extreme, seeded};
use crate::stream::{Backlog, Sender};
use crate::switch::{Discard, FlowId, Inbound};
use crate::wire::{Note, Probe, Reason, Receipt, Refusal, Trail};

const FLOW: FlowId =
    FlowId { from: A, origin: A, channel: Channel { destination: B, lane: Lane::BULK }, stream: StreamId(1) };

/// Holds packets 0 to 3 on their way from `A` to `B`.
fn relay() -> Bench {
    let mut bench = Bench::star(6, &[A, B]);
    assert_eq!(bench.fill(A, bulk(B)), 4);
    bench
}

fn note(bench: &mut Bench, origin: NodeId, stream: StreamId, note: Note) {
    let envelope = Envelope { kind: note.kind(), stream, ..data(origin, bulk(ME), 0) };
    let trail = Trail { hops: 1, latest: vec![origin] };
    bench.switch.handle_note(bench.now, envelope, trail, OpenedNote { note, objection: None });
}

#[test]
fn a_relay_keeps_packets_until_the_next_hop_has_them() {
    let mut bench = relay();
    bench.grant(B, bulk(B), 100);
    assert_eq!(bench.transmits(B, 2), [Transmit::Relayed(FLOW, 0..2), Transmit::Relayed(FLOW, 2..4)]);
    assert_eq!(bench.events(), []);
    bench.signal(B, Signal::Ack(2));
    assert_eq!(bench.events(), [Event::Relayed(FLOW, 0..2)]);

    bench.switch.handle_link_up(bench.now, B);
    bench.grant(B, bulk(B), 100);
    assert_eq!(bench.transmits(B, 100), [Transmit::Relayed(FLOW, 2..4)]);
}

#[test]
fn a_probe_waits_behind_its_data_and_a_receipt_does_not() {
    let mut bench = relay();
    bench.grant(B, bulk(B), 3);
    for kind in [Kind::PROBE, Kind::RECEIPT] {
        assert_eq!(bench.arrive(&[A], Envelope { kind, ..data(A, bulk(B), 4) }), Ok(Arrival::Posted));
    }
    let kinds = |transmits: Vec<_>| {
        Vec::from_iter(
            transmits.iter().map(|it| if let Transmit::Sealed(note) = it { Kind(note[1]) } else { Kind::DATA }),
        )
    };
    assert_eq!(kinds(bench.transmits(B, 100)), [Kind::RECEIPT, Kind::DATA]);
    bench.signal(B, Signal::Credit(bulk(B), 4));
    assert_eq!(kinds(bench.transmits(B, 100)), [Kind::DATA, Kind::PROBE]);
}

#[test]
fn a_close_empties_the_relay_but_only_of_what_the_same_neighbour_sent() {
    let (mut bench, close) = (relay(), Envelope { kind: Kind::CLOSE, ..data(A, bulk(B), 0) });
    bench.arrive(&[A, C], close).unwrap();
    assert_eq!(bench.switch.held(), 4);
    bench.arrive(&[A], close).unwrap();
    assert_eq!((bench.switch.held(), bench.events()), (0, vec![Event::Relayed(FLOW, 0..u64::MAX)]));
}

#[test]
fn packets_that_could_only_go_back_are_dropped_once_no_link_is_left_to_wait_for() {
    let mut bench = Bench::new(&map(&[(A, ME, 1), (A, B, 1), (ME, C, 9), (C, A, 9)]), 6, &[A]);
    bench.fill(A, bulk(B));
    bench.reach(A, 1, &[B]);
    assert_eq!(bench.events(), []);
    bench.switch.handle_link_up(bench.now, C);
    bench.reach(C, 10, &[A, B]);
    assert_eq!((bench.events(), bench.switch.held()), (vec![Event::Relayed(FLOW, 0..4)], 0));
}

#[test]
fn each_bad_packet_is_discarded_for_its_own_reason() {
    let mut bench = Bench::star(100, &[A, B]);
    bench.credit(A, bulk(B));
    let astray = Envelope { kind: Kind::ECHO, ..data(A, bulk(NodeId(99)), 0) };
    for (trail, envelope, reason) in [
        (&[C, ME, A][..], data(C, bulk(B), 0), Discard::Loop),
        (&[], data(A, bulk(B), 0), Discard::FalseTrail),
        (&[A], data(A, bulk(B), u64::MAX), Discard::FalseSequence),
        (&[A], astray, Discard::NoRoute),
    ] {
        assert_eq!(bench.arrive(trail, envelope), Ok(Arrival::Discard(reason)));
    }
}

#[test]
fn each_breach_of_a_links_rules_is_a_violation() {
    let Bench { mut switch, now } = relay();
    assert_eq!(switch.handle_signal(now, B, Signal::Ack(1)), Err(Violation::AckedUnsent { acknowledged: 1, sent: 0 }));
    let mut wants = (0..5000).map(|node| switch.handle_signal(now, B, Signal::Want(bulk(NodeId(node)))));
    assert_eq!(wants.position(|it| it == Err(Violation::TooManyChannels)), Some(4096));
    assert_eq!(relay().arrive(&[A], data(A, bulk(B), 4)), Err(Violation::NoCredit));
}

#[test]
fn only_a_streams_destination_may_speak_for_it() {
    let (mut bench, stream) = (Bench::star(100, &[]), StreamId(1));
    bench.switch.insert_sender(stream, Sender::new(bench.now, bulk(B), Vec::new(), Backlog::default(), 0));
    for (origin, is_heard) in [(A, false), (B, true)] {
        let refusal = Some(Refusal::new(Reason::CLOSED, ""));
        note(&mut bench, origin, stream, Note::Receipt(Receipt { refusal, ..Receipt::default() }));
        assert_eq!(bench.switch.sender(stream).unwrap().fate().is_some(), is_heard);
    }
}

#[test]
fn an_origin_with_too_many_streams_is_told_to_wait_and_another_is_not() {
    let mut bench = Bench::star(100, &[A]);
    (0..65).for_each(|stream| note(&mut bench, A, StreamId(stream), Note::Probe(Probe { round: 1, label: vec![] })));
    let [Transmit::Note(envelope, Note::Receipt(receipt))] = &bench.transmits(A, 0)[..] else { panic!() };
    assert_eq!((envelope.stream, receipt.refusal.as_ref().unwrap().reason), (StreamId(64), Reason::UNAVAILABLE));
    assert!(bench.switch.open_receiver(Lane::BULK, Inbound { origin: B, stream: StreamId(64) }, b"").is_some());
}

#[test]
fn an_echo_comes_back_with_its_trail() {
    let mut bench = Bench::star(100, &[A]);
    note(&mut bench, A, StreamId(5), Note::Echo);
    let Some(Transmit::Note(_, reply)) = bench.transmits(A, 0).pop() else { panic!() };
    note(&mut bench, A, StreamId(5), reply);
    assert_eq!(bench.events(), [Event::Echoed(StreamId(5), Trail { hops: 1, latest: vec![A] })]);
}

#[test]
fn an_idle_node_sets_no_timer_and_an_idle_link_only_pings() {
    let Bench { mut switch, now } = Bench::star(100, &[]);
    assert_eq!(switch.settle(now), None);

    let mut bench = Bench::star(100, &[A]);
    let deadline = bench.switch.settle(bench.now).unwrap();
    assert_eq!((deadline - bench.now, bench.transmits(A, 1)), (Duration::from_secs(2), vec![]));
    bench.now = deadline;
    assert_eq!(bench.transmits(A, 1), [Transmit::Signal(Signal::Ping)]);
}

fn hostile_signal() -> impl Strategy<Value = Signal> {
    let path = (extreme(), vec(extreme().prop_map(NodeId), 0..4)).prop_map(|(cost, nodes)| Path { cost, nodes });
    prop_oneof![
        extreme().prop_map(Signal::Ack),
        extreme().prop_map(|node| Signal::Want(bulk(NodeId(node)))),
        extreme().prop_map(|limit| Signal::Credit(bulk(B), limit)),
        vec(path, 0..4).prop_map(Signal::Reach),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_signal_makes_a_relay_send_a_packet_twice_or_drop_one_unsent(signals in vec(hostile_signal(), 1..20)) {
        let (mut bench, mut sent) = (relay(), 0);
        for signal in signals {
            if bench.switch.handle_signal(bench.now, B, signal).is_err() {
                break;
            }
            prop_assert!(bench.switch.held() >= 4 - sent);
            for transmit in bench.transmits(B, u64::MAX) {
                if let Transmit::Relayed(_, packets) = transmit {
                    prop_assert_eq!(std::mem::replace(&mut sent, packets.end), packets.start);
                }
            }
        }
    }
}
