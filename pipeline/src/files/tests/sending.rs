//! What a source picks, and what it leaves out.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, symlink};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use super::*;
use crate::Finding;

fn set_time(path: PathBuf, time: SystemTime) {
    File::open(path).unwrap().set_modified(time).unwrap();
}

#[test]
fn a_tree_arrives_with_its_names_and_times() {
    let mut rig = Rig::new();
    rig.write("out/报表 2026/清单.txt", "到港");
    rig.write(OsStr::from_bytes(b"out/gbk-\xb1\xa8\n"), "bytes");
    rig.write("out/.hidden", "");
    rig.write("out/one chunk", noise(1, MIB));
    rig.write("out/a/b/two chunks", noise(2, 2 * MIB));
    rig.write("out/a/b/a byte more", noise(3, MIB + 1));
    fs::create_dir_all(rig.path("out/empty/too")).unwrap();
    set_time(rig.path("out/.hidden"), SystemTime::UNIX_EPOCH - Duration::new(86_400, 7));
    set_time(rig.path("out/a"), SystemTime::UNIX_EPOCH + Duration::new(1_000_000_000, 123_456_789));

    let expected = rig.source().start(&[], Pass::Next).unwrap();
    assert_eq!((expected.files, expected.bytes), (6, 4 * MIB as u64 + 12));
    assert!(rig.run().contains(&r"gbk-\xb1\xa8\n".to_owned()));
    assert_eq!(rig.tree("in"), rig.tree("out"));
    assert_eq!(rig.remarks, []);
}

#[test]
fn small_files_share_batches_of_bounded_size() {
    let mut rig = Rig::new();
    (0..1100).for_each(|n| rig.write(format!("out/a{n:04}"), "x"));
    (0..4).for_each(|n| rig.write(format!("out/b{n}"), noise(n, MIB / 2)));
    let mut source = rig.started(Pass::Next);
    let counts: Vec<_> = std::iter::from_fn(|| source.read().unwrap()).map(|(batch, _)| batch.tally().files).collect();
    assert_eq!(counts, [1000, 102, 2]);
    assert_eq!(rig.run().len(), 1104);
    assert_eq!(rig.tree("in"), rig.tree("out"));
}

#[test]
fn each_run_sends_what_is_new_or_changed_and_a_reload_everything() {
    let mut rig = Rig::new();
    rig.write("out/d/kept", "1");
    rig.write("out/d/edited", "1");
    assert_eq!(rig.run(), ["d/edited", "d/kept"]);
    assert!(rig.started(Pass::Next).read().unwrap().is_none());
    rig.write("out/d/edited", "2");
    rig.write("out/new", "3");
    assert_eq!(rig.run(), ["d/edited", "new"]);
    assert_eq!(rig.tree("in"), rig.tree("out"));
    assert_eq!(rig.pass(Pass::Reload), ["d/edited", "d/kept", "new"]);
    assert_eq!(rig.run(), NOTHING);
}

#[test]
fn a_rewrite_that_hides_behind_the_old_time_is_sent_but_a_chmod_is_not() {
    let mut rig = Rig::new();
    rig.write("out/forged", "old");
    rig.write("out/chmod", "same");
    rig.run();
    let time = fs::metadata(rig.path("out/forged")).unwrap().modified().unwrap();
    rig.write("out/forged", "new");
    set_time(rig.path("out/forged"), time);
    rig.chmod("out/chmod", 0o600);
    assert_eq!(rig.run(), ["forged"]);
}

#[test]
fn a_folder_that_was_away_for_a_run_is_not_sent_again() {
    let mut rig = Rig::new();
    rig.write("out/share/a", "1");
    rig.run();
    fs::rename(rig.path("out/share"), rig.path("unmounted")).unwrap();
    rig.run();
    fs::rename(rig.path("unmounted"), rig.path("out/share")).unwrap();
    assert_eq!(rig.run(), NOTHING);
}

#[test]
fn include_matches_leaves_at_any_depth_and_paths_from_the_top() {
    let mut rig = Rig::new();
    for name in ["a.pdf", "d/e/b.pdf", "d/c.txt", "logs/1.log", "logs/old/2.log", "x/logs/3.log"] {
        rig.write(format!("out/{name}"), name);
    }
    rig.job.include = vec!["*.pdf".into(), "logs/*.log".into()];
    rig.run();
    assert_eq!(rig.names("in"), ["a.pdf", "d", "d/e", "d/e/b.pdf", "logs", "logs/1.log"]);
}

#[test]
fn sent_paths_keep_their_own_names() {
    let mut rig = Rig::new();
    rig.write("out/folder/sub/a", "1");
    rig.write("elsewhere/b", "2");
    symlink(rig.path("elsewhere/b"), rig.path("typed")).unwrap();
    let paths = ["out/folder/", "elsewhere/b", "typed", "absent"];
    rig.job.selection = Selection::Paths(paths.map(|path| rig.path(path)).into());
    assert_eq!(rig.run(), ["b", "folder/sub/a", "typed"]);
    assert_eq!(rig.read("in/typed"), b"2");
    assert!(matches!(&rig.remarks[..], [Remark::Missed(error)] if error.cause.contains("absent")));
}

#[test]
fn faults_in_the_configuration_are_named() {
    let mut rig = Rig::new();
    assert!(matches!(rig.job.check()[..], [Finding::Fine(_)]));
    fs::remove_dir(rig.path("out")).unwrap();
    assert_eq!(rig.job.validate(), Ok(()));
    assert!(matches!(&rig.job.check()[..], [Finding::Fault(error)] if error.kind == ErrorKind::Config));
    assert_fails(rig.try_pass(Pass::Next), ErrorKind::Config, "cannot read the folder");
    assert_fails(rig.source().start(b"rows", Pass::Next), ErrorKind::Config, "saved position");

    rig.job.selection = Selection::Paths(vec!["a/x".into(), "b/x".into()]);
    assert_fails(rig.job.validate(), ErrorKind::Config, "would both arrive as \"x\"");
    rig.job.selection = Selection::Paths(vec!["a/..".into()]);
    assert_fails(rig.job.validate(), ErrorKind::Config, "does not end in a name");
    rig.job.include = vec!["[a".into()];
    assert_fails(rig.job.validate(), ErrorKind::Config, "'[a'");
}

#[test]
fn links_and_pipes_are_noted_and_ferrys_own_names_passed_over() {
    let mut rig = Rig::new();
    rig.write("private/key", "secret");
    rig.write("out/.ferry-0123/1-0", "half");
    symlink(rig.path("private"), rig.path("out/link")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, rig.path("out/pipe"), 0o600.into()).unwrap();
    rig.run();
    assert_eq!(rig.names("in"), NOTHING);
    let notes = ["skipped \"link\", which is a symbolic link", "skipped \"pipe\", which is a pipe, socket or device"];
    assert_eq!(rig.remarks, notes.map(|note| Remark::Note(note.into())));
}

#[test]
fn a_link_that_appears_after_the_scan_is_not_followed() {
    let mut rig = Rig::new();
    rig.write("out/d/key", "public");
    rig.write("private/key", "secret");
    let mut source = rig.started(Pass::Next);
    fs::remove_dir_all(rig.path("out/d")).unwrap();
    symlink(rig.path("private"), rig.path("out/d")).unwrap();
    assert_eq!(rig.deliver(&mut *source).unwrap(), NOTHING);
}

#[test]
fn remarks_are_bounded() {
    let mut rig = Rig::new();
    (0..150).for_each(|n| symlink("x", rig.path(format!("out/{n}"))).unwrap());
    rig.run();
    assert_eq!(rig.remarks.len(), 101);
}

#[test]
fn what_cannot_be_read_or_named_is_missed_and_the_rest_is_sent() {
    let mut rig = Rig::new();
    rig.write(format!("out/{}deep", "d/".repeat(64)), "1");
    rig.write("out/locked", "2");
    rig.write("out/open", "3");
    rig.chmod("out/locked", 0);
    let sent = rig.run();
    let missed =
        |words| rig.remarks.iter().any(|it| matches!(it, Remark::Missed(error) if error.cause.contains(words)));
    assert!(missed("more than 64 parts"));
    if is_root() {
        assert_eq!(sent, ["locked", "open"]);
    } else {
        assert!(missed("cannot read \"locked\""));
        assert_eq!(sent, ["open"]);
        rig.chmod("out/locked", 0o600);
        assert_eq!(rig.run(), ["locked"]);
    }
}

#[test]
fn a_pass_waits_for_a_short_settle_and_leaves_a_long_one() {
    let mut rig = Rig::new();
    rig.write("out/fresh", "1");
    let written = fs::metadata(rig.path("out/fresh")).unwrap().modified().unwrap();
    rig.job.settle = Duration::from_secs(600);
    assert_eq!(rig.run(), NOTHING);
    assert!(matches!(rig.remarks[..], [Remark::Note(_), Remark::LookAgain(wait)] if wait.as_secs() > 500));

    rig.job.settle = Duration::from_millis(400);
    assert_eq!(rig.run(), ["fresh"]);
    assert!(written.elapsed().unwrap() >= rig.job.settle);
    assert_eq!(rig.remarks, []);
}

#[test]
fn a_large_file_that_changes_midway_is_abandoned_and_sent_afresh() {
    for interrupted in [false, true] {
        let mut rig = Rig::new();
        rig.write("out/big", noise(1, 2 * MIB + 5));
        let mut source = rig.started(Pass::Next);
        rig.deliver_one(&mut *source);
        rig.write("out/big", noise(2, 2 * MIB + 5));
        if interrupted {
            source = rig.started(Pass::Resume);
        }
        assert_eq!(source.read().unwrap().unwrap().0, batch(Content::Abandon));
        assert_eq!(rig.deliver(&mut *source).unwrap(), ["big"]);
        assert_eq!(rig.tree("in"), rig.tree("out"));
    }
}

#[test]
fn a_file_that_changes_twice_waits_for_a_job_and_fails_a_send() {
    for one_off in [false, true] {
        let mut rig = Rig::new();
        rig.write("out/big", noise(0, MIB + 1));
        if one_off {
            rig.job.selection = Selection::Paths(vec![rig.path("out/big")]);
        }
        let mut source = rig.started(Pass::Next);
        for version in [1, 2] {
            rig.deliver_one(&mut *source);
            rig.write("out/big", noise(version, MIB + 1));
            rig.deliver_one(&mut *source);
        }
        rig.deliver(&mut *source).unwrap();
        assert_eq!(rig.names("in"), NOTHING);
        match &rig.remarks[..] {
            [Remark::Missed(error)] if one_off => assert!(error.cause.contains("keeps changing")),
            [Remark::Note(_), Remark::LookAgain(_)] if !one_off => assert_eq!(rig.run(), ["big"]),
            remarks => panic!("{remarks:?}"),
        }
    }
}

#[test]
fn a_file_under_a_busy_writer_arrives_as_one_version_or_not_at_all() {
    let mut rig = Rig::new();
    rig.write("out/hot", vec![0; 2 * MIB]);
    let (hot, stop) = (File::options().write(true).open(rig.path("out/hot")).unwrap(), AtomicBool::new(false));
    let versions = std::thread::scope(|scope| {
        scope.spawn(|| {
            for version in (1..=200).take_while(|_| !stop.load(Ordering::Relaxed)) {
                hot.write_all_at(&vec![version; 2 * MIB], 0).unwrap();
                std::thread::sleep(Duration::from_millis(u64::from(version % 8) * 9));
            }
        });
        let seen: Vec<_> = (0..8).filter_map(|_| rig.run().pop().map(|_| rig.read("in/hot"))).collect();
        stop.store(true, Ordering::Relaxed);
        seen
    });
    assert!(versions.iter().all(|content| *content == vec![content[0]; 2 * MIB]));
    rig.run();
    assert_eq!(rig.tree("in"), rig.tree("out"));
}

#[test]
fn no_cursor_passes_a_batch_that_was_lost_to_a_failing_ledger() {
    let mut rig = Rig::new();
    rig.write("out/a", "1");
    rig.write("out/b", "2");
    let mut source = rig.started(Pass::Next);
    fs::remove_file(rig.path("out/b")).unwrap();
    let ledger = rusqlite::Connection::open(rig.path("data/ledger")).unwrap();
    ledger.execute_batch("CREATE TRIGGER jam BEFORE DELETE ON lines BEGIN SELECT RAISE(ABORT, 'jammed'); END").unwrap();
    assert_fails(source.read(), ErrorKind::Other, "jammed");

    ledger.execute_batch("DROP TRIGGER jam").unwrap();
    assert_fails(source.read(), ErrorKind::Other, "jammed");
    source.start(&rig.cursor, Pass::Next).unwrap();
    assert_eq!(rig.deliver(&mut *source).unwrap(), ["a"]);
}
