use std::ops::Range;
use std::time::{Duration, Instant};

use proptest::collection::vec;
use proptest::prelude::*;

use super::{applied, hash_after};
use crate::NodeId;
use crate::fixtures::{extreme, seeded};
use crate::stream::{Backlog, Fate, Sender};
use crate::wire::{Channel, Lane, Mark, Note, Progress, Reason, Receipt, Refusal, Tip};

/// A sender with ten packets, all sent, and a clock that jumps to its next probe.
struct Origin {
    sender: Sender,
    now: Instant,
}

impl Origin {
    fn new() -> Self {
        let backlog = Backlog { hashes: (1..=10).map(hash_after).collect(), messages: 10, ..Backlog::default() };
        let (now, channel) = (Instant::now(), Channel { destination: NodeId(1), lane: Lane::BULK });
        let mut origin = Self { sender: Sender::new(now, channel, Vec::new(), backlog, 1000), now };
        assert_eq!(origin.sends(), Vec::from_iter(0..10));
        origin
    }

    fn sends(&mut self) -> Vec<u64> {
        std::iter::from_fn(|| self.sender.poll_packets(u64::MAX)).flatten().collect()
    }

    /// Waits for the next probe, and returns its round.
    fn probe(&mut self) -> u64 {
        self.now = self.sender.probe_at().expect("a probe is planned");
        let Some(Note::Probe(probe) | Note::Close(probe)) = self.sender.poll_probe(self.now) else { panic!() };
        probe.round
    }

    fn hear(&mut self, receipt: Receipt) {
        self.sender.handle_receipt(self.now, receipt);
    }
}

fn receipt(round: u64, staged: u64, gap: Range<u64>) -> Receipt {
    let gaps = Some(gap).into_iter().filter(|gap| !gap.is_empty()).collect();
    Receipt { round, progress: Some(applied(staged)), credit: 100, gaps, ..Receipt::default() }
}

fn refusal(reason: Reason) -> Receipt {
    Receipt { refusal: Some(Refusal::new(reason, "no")), ..Receipt::default() }
}

#[test]
fn a_withheld_stream_sends_nothing_but_still_hears_receipts() {
    let mut origin = Origin::new();
    origin.sender.withhold(true);
    origin.sender.handle_spooled(origin.now, [hash_after(11)], 11);
    let round = origin.probe();
    origin.hear(receipt(round, 8, 8..10));
    assert_eq!((origin.sends(), origin.sender.progress()), (Vec::new(), applied(8)));
    origin.sender.withhold(false);
    assert_eq!(origin.sends(), [8, 9, 10]);
}

#[test]
fn silence_brings_ever_rarer_probes_and_no_data() {
    let mut origin = Origin::new();
    let start = origin.now;
    let seconds = [(); 7].map(|()| {
        origin.probe();
        (origin.now - start).as_secs()
    });
    assert_eq!(seconds, [0, 2, 6, 14, 30, 46, 62]);
    assert_eq!(origin.sends(), [0; 0]);
}

#[test]
fn a_stream_that_is_all_applied_sets_no_timer_until_it_grows() {
    let mut origin = Origin::new();
    origin.hear(receipt(0, 10, 0..0));
    assert_eq!((origin.sender.held(), origin.sender.probe_at()), (0, None));
    origin.sender.handle_spooled(origin.now, [hash_after(11)], 11);
    assert_eq!(origin.sender.probe_at(), Some(origin.now + Duration::from_secs(2)));
}

#[test]
fn a_gap_is_resent_once_until_a_later_probe_finds_it_still_open() {
    let mut origin = Origin::new();
    let before = origin.probe();
    origin.hear(receipt(before, 2, 4..6));
    assert_eq!(origin.sends(), [4, 5]);

    let after = origin.probe();
    origin.hear(receipt(before, 2, 4..6));
    assert_eq!(origin.sends(), [0; 0]);
    origin.hear(receipt(after, 2, 4..5));
    assert_eq!(origin.sends(), [4]);
}

#[test]
fn a_lost_repair_is_resent_while_other_packets_wait_for_credit() {
    let mut origin = Origin::new();
    origin.sender.handle_undelivered(8..10);
    for _ in 0..2 {
        let round = origin.probe();
        origin.hear(Receipt { credit: 5, ..receipt(round, 0, 0..1) });
        assert_eq!(origin.sends(), [0]);
    }
}

#[test]
fn a_refusal_holds_data_back_until_it_ends() {
    let mut origin = Origin::new();
    origin.sender.handle_spooled(origin.now, [hash_after(11)], 11);
    origin.hear(refusal(Reason::DISK_FULL));
    assert_eq!((origin.sends(), origin.sender.refusal().map(|it| it.reason)), (vec![], Some(Reason::DISK_FULL)));
    origin.hear(receipt(0, 0, 0..0));
    assert_eq!((origin.sends(), origin.sender.refusal()), (vec![10], None));
}

#[test]
fn an_old_receipt_is_not_taken_for_a_restored_destination_but_a_fresh_one_is() {
    let mut origin = Origin::new();
    let old = origin.probe();
    origin.hear(receipt(old, 6, 0..0));
    origin.hear(receipt(old, 3, 3..6));
    assert_eq!((origin.sender.fate(), origin.sender.progress(), origin.sends()), (None, applied(6), vec![]));

    let fresh = origin.probe();
    origin.hear(receipt(fresh, 3, 3..6));
    assert_eq!(origin.sender.fate(), Some(Fate::Gap { has: 3, had: 6 }));
}

#[test]
fn a_destination_that_has_more_or_other_data_shows_a_restored_origin() {
    let other = Progress { staged: Mark { hash: 1, ..applied(5).staged }, applied: 5 };
    for progress in [applied(11), other] {
        let mut origin = Origin::new();
        origin.hear(Receipt { progress: Some(progress), ..Receipt::default() });
        assert_eq!((origin.sender.fate(), origin.sender.held()), (Some(Fate::Diverged), 10));
    }
}

#[test]
fn half_a_message_from_a_former_life_shows_a_restored_origin() {
    for (hash, fate) in [(hash_after(10), None), (1, Some(Fate::Diverged))] {
        let mut origin = Origin::new();
        origin.hear(Receipt { read: Tip { packets: 10, hash }, ..receipt(0, 5, 0..0) });
        assert_eq!(origin.sender.fate(), fate);
    }
}

#[test]
fn a_stream_with_a_fate_stays_silent() {
    let mut origin = Origin::new();
    origin.hear(refusal(Reason::DIVERGED));
    origin.sender.handle_spooled(origin.now, [hash_after(11)], 11);
    assert_eq!((origin.sends(), origin.sender.probe_at()), (vec![], None));
}

#[test]
fn closing_repeats_until_the_destination_says_closed() {
    let mut origin = Origin::new();
    origin.sender.close(origin.now);
    origin.hear(receipt(0, 10, 0..0));
    assert!(matches!(origin.sender.poll_probe(origin.now), Some(Note::Close(_))));
    origin.hear(refusal(Reason::CLOSED));
    assert_eq!((origin.sender.fate(), origin.sender.probe_at()), (Some(Fate::Closed), None));
}

/// Any numbers at all, with the right hashes so that they get past the first check.
fn hostile_receipt() -> impl Strategy<Value = Receipt> {
    let progress = (extreme(), extreme(), extreme(), extreme()).prop_map(|(messages, packets, offset, applied)| {
        Progress { staged: Mark { messages, packets, offset: offset as u32, hash: hash_after(packets) }, applied }
    });
    let gaps = vec((extreme(), extreme()).prop_map(|(start, end)| start..end), 0..4);
    (extreme(), progress, extreme(), gaps).prop_map(|(round, progress, credit, gaps)| Receipt {
        round: round.wrapping_add(500),
        progress: Some(progress),
        credit,
        gaps,
        ..Receipt::default()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..seeded() })]

    #[test]
    fn no_receipt_turns_progress_back_or_asks_for_what_is_not_spooled(receipts in vec(hostile_receipt(), 1..5)) {
        let mut origin = Origin::new();
        origin.probe();
        for receipt in receipts {
            let before = origin.sender.progress();
            origin.hear(receipt);
            let Progress { staged, applied } = origin.sender.progress();
            prop_assert!((before.staged.needed()..=10).contains(&staged.needed()));
            prop_assert!((before.applied..=staged.messages).contains(&applied) && staged.messages <= 10);
            prop_assert!(origin.sends().iter().all(|sequence| (staged.needed()..10).contains(sequence)));
        }
    }
}
