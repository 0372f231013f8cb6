use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use ferry_protocol::stream::Backlog;
use ferry_protocol::testing::hash_body;
use ferry_protocol::wire::{Lane, Mark, Progress};
use proptest::prelude::*;
use tempfile::TempDir;

use super::segment::{Head, Kind};
use super::{Appender, Commit, Depot, Journal, Spool, names_in};
use crate::Error;

fn body(sequence: u64, length: usize) -> Vec<u8> {
    vec![sequence as u8; length]
}

/// One message to a packet.
fn mark(packets: u64, length: usize) -> Mark {
    Mark { messages: packets, packets, offset: 0, hash: hash_body(&body(packets - 1, length)) }
}

fn segments(folder: &Path) -> Vec<PathBuf> {
    names_in(folder).unwrap().iter().filter(|name| name.ends_with(".seg")).map(|name| folder.join(name)).collect()
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

struct Origin {
    root: TempDir,
    journal: Arc<Journal>,
    length: usize,
}

impl Origin {
    fn new(length: usize) -> Self {
        let root = TempDir::new().unwrap();
        let folder = root.path().join("stream");
        let journal = Journal::create(folder, "hq", Lane::BULK, b"label".into(), b"start".into()).unwrap();
        Self { root, journal: journal.into(), length }
    }

    fn folder(&self) -> PathBuf {
        self.root.path().join("stream")
    }

    fn push(&self, appender: &mut Appender, packets: Range<u64>) {
        for (sequence, body) in packets.map(|sequence| (sequence, body(sequence, self.length))) {
            appender.push(sequence, hash_body(&body), &body).unwrap();
        }
    }

    /// Writes one segment, with a commit at each of `ends`. Each cursor is its packet count.
    fn write(&self, ends: &[u64]) {
        let mut appender = Appender::new(Arc::clone(&self.journal));
        for &end in ends {
            self.push(&mut appender, self.journal.spooled().mark.packets..end);
            appender.commit(Commit { mark: mark(end, self.length), cursor: vec![end as u8] }).unwrap();
        }
        appender.finish();
    }

    fn advance(&self, staged: u64, applied: u64) {
        self.journal.advance(Progress { staged: mark(staged, self.length), applied }, Vec::new()).unwrap();
    }

    fn restart(&mut self) -> Backlog {
        let (journal, backlog) = Journal::open(self.folder()).unwrap().unwrap();
        self.journal = journal.into();
        backlog
    }

    fn readable(&self, packets: Range<u64>) -> Vec<u64> {
        let mut found = Vec::new();
        self.journal.read(packets, &mut Vec::new(), |sequence, content| {
            found.extend(content.inspect(|&it| assert_eq!(it, body(sequence, self.length))).map(|_| sequence));
        });
        found
    }
}

#[test]
fn a_segment_and_a_checkpoint_have_pinned_bytes() {
    let origin = Origin::new(2);
    origin.write(&[1]);
    let mut written = fs::read(&segments(&origin.folder())[0]).unwrap();
    // These follow from the salt, which is random.
    [8..16, 37..41, 64..68].into_iter().for_each(|salted| written[salted].fill(0xff));
    let segment = [
        "66657272797370 02 ffffffffffffffff",
        "00 0000000000000000 00000002 3325230e1f285505 ffffffff 0000",
        "01 0000000000000001 00000025 5439b12b2eab249a ffffffff",
        "0000000000000001 0000000000000001 00000000 3325230e1f285505 0000000000000001 01",
    ];
    assert_eq!(hex::encode(written), segment.concat().replace(' ', ""));
    let file = fs::read(origin.folder().join("checkpoint")).unwrap();
    let (_, checkpoint) = Head::decode(0, &file[file.len() / 2..]).unwrap();
    let (empty_mark, start) = ("00".repeat(28), "0000000000000005 7374617274");
    let pinned = format!(
        "01 0000000000000002 6871 0000000000000005 6c6162656c {empty_mark} 0000000000000000 {empty_mark} {start} \
         {empty_mark} {start} 00 0000000000000000 00 00"
    );
    assert_eq!(hex::encode(checkpoint), pinned.replace(' ', ""));
}

#[test]
fn a_segment_of_either_version_is_read_under_its_own_seed() {
    for (version, check) in [("01", "4df20655"), ("02 0123456789abcdef", "1dc76d1a")] {
        let root = TempDir::new().unwrap();
        let segment = format!("66657272797370 {version} 00 0000000000000000 00000002 3325230e1f285505 {check} 0000");
        fs::write(root.path().join("0000000000000001.seg"), hex::decode(segment.replace(' ', "")).unwrap()).unwrap();
        assert_eq!(contents(&Depot::open(root.path().into(), Arc::default()).unwrap(), 0..1), [Some(body(0, 2))]);
    }
}

#[cfg(unix)]
#[test]
fn what_cannot_be_looked_at_is_not_taken_for_absent() {
    let root = TempDir::new().unwrap();
    let path = root.path().join("checkpoint");
    assert!(Journal::open(root.path().into()).unwrap().is_none() && names_in(&path).unwrap().is_empty());
    std::os::unix::fs::symlink(&path, &path).unwrap();
    assert!(Journal::open(root.path().into()).is_err() && names_in(&path).is_err());
}

#[test]
fn a_journal_that_a_crash_left_half_made_is_removed() {
    let root = TempDir::new().unwrap();
    ["out/ab.new", "out/cd"].iter().for_each(|name| fs::create_dir_all(root.path().join(name)).unwrap());
    Spool::open(root.path().into()).unwrap();
    assert_eq!(names_in(&root.path().join("out")).unwrap(), ["cd"]);
}

#[test]
fn a_tail_torn_at_any_byte_leaves_the_last_whole_commit() {
    let mut origin = Origin::new(10);
    origin.write(&[2, 5]);
    let path = segments(&origin.folder()).remove(0);
    let whole = fs::read(&path).unwrap();
    let first_commit_ends = 16 + 2 * (Head::BYTES + 10) + Head::BYTES + 37;
    for length in 0..=whole.len() {
        fs::write(&path, &whole[..length]).unwrap();
        let expected = if length == whole.len() { 5 } else { 2 * u64::from(length >= first_commit_ends) };
        assert_eq!(origin.restart().end(), expected, "cut at {length}");
        assert_eq!(origin.readable(0..5), Vec::from_iter(0..expected));
        assert_eq!((origin.journal.spooled().mark.packets, origin.journal.damage()), (expected, None));
    }
}

#[test]
fn a_commit_that_reached_the_disk_before_its_packets_does_not_count() {
    let mut origin = Origin::new(100);
    origin.write(&[1, 2]);
    edit(&segments(&origin.folder())[0], |bytes| *bytes.iter_mut().nth_back(100).unwrap() ^= 1);
    assert_eq!(origin.restart().end(), 1);

    origin.write(&[3]);
    assert_eq!(origin.restart().end(), 3);
    assert_eq!((origin.readable(0..3), origin.journal.damage()), (vec![0, 1, 2], None));
}

#[test]
fn what_was_not_committed_is_taken_back() {
    let mut origin = Origin::new(200 << 10);
    let mut appender = Appender::new(Arc::clone(&origin.journal));
    origin.push(&mut appender, 0..4);
    assert_eq!(origin.readable(0..4), [0; 0]);
    appender.finish();
    origin.write(&[1]);
    assert_eq!((origin.restart().end(), origin.readable(0..4)), (1, vec![0]));
}

#[test]
fn a_segment_goes_only_when_all_of_it_is_staged_and_its_cursors_are_saved() {
    let mut origin = Origin::new(10);
    origin.write(&[2, 4]);
    origin.write(&[6]);
    origin.advance(3, 2);
    assert_eq!(segments(&origin.folder()).len(), 2);
    origin.advance(5, 2);
    assert_eq!(segments(&origin.folder()).len(), 1);

    assert_eq!((origin.restart().end_mark(), origin.readable(0..6)), (mark(6, 10), vec![5]));
    let journal = &origin.journal;
    assert_eq!([journal.applied(), journal.staged(5), journal.spooled()].map(|it| it.cursor), [[2], [4], [6]]);

    origin.advance(6, 6);
    assert_eq!(segments(&origin.folder()).len(), 0);
    assert_eq!((origin.restart().end_mark(), origin.journal.spooled().cursor), (mark(6, 10), vec![6]));
}

#[test]
fn what_a_reused_segment_held_before_never_comes_back() {
    for is_committed in [true, false] {
        let mut origin = Origin::new(1 << 20);
        let mut appender = Appender::new(Arc::clone(&origin.journal));
        let commit = |appender: &mut Appender, end| {
            appender.commit(Commit { mark: mark(end, 1 << 20), cursor: vec![end as u8] }).unwrap();
        };
        // The records that follow will lie exactly on these, with the first commit still behind them.
        for packets in [0..4, 4..8] {
            origin.push(&mut appender, packets.clone());
            commit(&mut appender, packets.end);
        }
        origin.advance(8, 8);
        origin.push(&mut appender, 8..if is_committed { 12 } else { 10 });
        if is_committed {
            commit(&mut appender, 12);
        }
        let files = segments(&origin.folder());
        assert!(files.len() == 1 && files[0].metadata().unwrap().len() > 8 << 20, "{files:?} was not reused");

        let end = if is_committed { 12 } else { 8 };
        assert_eq!(origin.restart().end_mark(), mark(end, 1 << 20));
        assert_eq!((origin.readable(0..20), origin.journal.damage()), (Vec::from_iter(8..end), None));
    }
}

#[test]
fn spare_segments_go_with_their_writer() {
    let origin = Origin::new(8 << 20);
    let mut appender = Appender::new(Arc::clone(&origin.journal));
    origin.push(&mut appender, 0..1);
    appender.commit(Commit { mark: mark(1, 8 << 20), cursor: Vec::new() }).unwrap();
    origin.advance(1, 1);
    appender.finish();
    origin.journal.sweep().unwrap();
    assert_eq!(segments(&origin.folder()).len(), 0);
}

#[test]
fn a_torn_checkpoint_falls_back_to_the_one_before() {
    let mut origin = Origin::new(10);
    origin.write(&[1, 2, 3]);
    origin.advance(1, 1);
    origin.advance(2, 2);
    edit(&origin.folder().join("checkpoint"), |bytes| {
        let newer = bytes.len() / 2;
        bytes[newer + 40] ^= 1;
    });
    assert_eq!((origin.restart().progress.applied, origin.readable(0..3)), (1, vec![1, 2]));
}

#[test]
fn a_lost_segment_is_reported_not_skipped() {
    let mut origin = Origin::new(10);
    (1..=3).for_each(|end| origin.write(&[end]));
    fs::remove_file(&segments(&origin.folder())[1]).unwrap();
    assert_eq!(origin.restart().end(), 1);
    assert_eq!(origin.journal.damage(), Some("packet 1 is missing from the spool"));
}

#[test]
fn a_later_format_is_an_error_and_is_left_alone() {
    let origin = Origin::new(10);
    origin.write(&[1]);
    edit(&segments(&origin.folder())[0], |bytes| bytes[7] = 3);
    assert!(matches!(Journal::open(origin.folder()), Err(Error::NewerFormat { .. })));
    assert_eq!(segments(&origin.folder()).len(), 1);
}

#[test]
fn a_closed_journal_stays_closed_and_keeps_no_packets() {
    let mut origin = Origin::new(10);
    origin.write(&[3]);
    origin.journal.close().unwrap();
    origin.restart();
    assert!(origin.journal.is_closing() && segments(&origin.folder()).is_empty());
}

fn contents(depot: &Depot, packets: Range<u64>) -> Vec<Option<Vec<u8>>> {
    let mut found = Vec::new();
    depot.read(packets, &mut Vec::new(), |_, content| found.push(content.map(<[u8]>::to_vec)));
    found
}

#[test]
fn only_packets_that_linger_reach_the_disk() {
    let (root, now) = (TempDir::new().unwrap(), Instant::now());
    let folder = root.path().join("flow");
    let depot = Depot::new(folder.clone(), Arc::default());
    (0..3).for_each(|sequence| depot.put(now, sequence, body(sequence, 9).into(), 9).unwrap());
    depot.tidy(now).unwrap();
    assert!(!folder.exists());

    depot.release(0..1);
    depot.tidy(now + Duration::from_secs(1)).unwrap();
    edit(&segments(&folder)[0], |bytes| bytes[16 + Head::BYTES] ^= 1);
    let restarted = Depot::open(folder.clone(), Arc::default()).unwrap();
    assert_eq!(contents(&restarted, 0..3), [None, None, Some(body(2, 9))]);

    restarted.release(0..u64::MAX);
    restarted.tidy(now).unwrap();
    assert!(restarted.vacate() && !folder.exists());
}

#[derive(Debug, Clone)]
enum Action {
    /// A heavy packet goes straight to disk.
    Put {
        sequence: u64,
        length: usize,
        is_heavy: bool,
    },
    Release(Range<u64>),
    Tidy,
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        5 => (0..20u64, 1..4usize, any::<bool>()).prop_map(|(sequence, length, is_heavy)| Action::Put { sequence, length, is_heavy }),
        2 => (0..20u64, 1..6u64).prop_map(|(start, count)| Action::Release(start..start + count)),
        1 => Just(Action::Tidy),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_depot_behaves_like_a_map(actions in prop::collection::vec(action(), 0..80)) {
        let (root, mut now) = (TempDir::new().unwrap(), Instant::now());
        let (depot, mut model) = (Depot::new(root.path().join("flow"), Arc::default()), vec![None; 30]);
        for action in actions {
            match action {
                Action::Put { sequence, length, is_heavy } => {
                    depot.put(now, sequence, Bytes::from(body(sequence, length)), if is_heavy { 1 << 30 } else { 1 }).unwrap();
                    model[sequence as usize] = Some(body(sequence, length));
                }
                Action::Release(packets) => {
                    model[packets.start as usize..packets.end as usize].fill(None);
                    depot.release(packets);
                }
                Action::Tidy => {
                    now += Duration::from_millis(200);
                    depot.tidy(now).unwrap();
                }
            }
            prop_assert_eq!(&contents(&depot, 0..30), &model);
        }
        depot.release(0..u64::MAX);
        depot.tidy(now + Duration::from_secs(1)).unwrap();
        prop_assert!(depot.vacate());
    }

    #[test]
    fn no_changed_bit_of_a_record_goes_unnoticed(content in prop::collection::vec(any::<u8>(), 0..40), bit: usize) {
        let mut record = Vec::new();
        Head::of(Kind::Packet, 7, &content).encode(0, &content, &mut record);
        prop_assert_eq!(Head::decode(0, &record).map(|(_, found)| found), Some(&content[..]));
        prop_assert_eq!(Head::decode(1, &record), None);
        let bit = bit % (8 * record.len());
        record[bit / 8] ^= 1 << (bit % 8);
        prop_assert_eq!(Head::decode(0, &record), None);
    }
}

#[test]
fn a_stream_keeps_its_lane() {
    for lane in [Lane::BULK, Lane::EXPRESS] {
        let root = TempDir::new().unwrap();
        Journal::create(root.path().join("stream"), "hq", lane, Vec::new(), Vec::new()).unwrap().close().unwrap();
        assert_eq!(Journal::open(root.path().join("stream")).unwrap().unwrap().0.lane, lane);
    }
}
