//! The line to the server breaks. The tap cannot follow FTP's data connections under TLS.

use ferry_pipeline::ErrorKind;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

on!(
    [ftp = Ftp, sftp = Sftp, s3 = S3],
    [
        a_download_goes_on_where_it_was_cut,
        an_upload_goes_on_where_it_was_cut,
        an_upload_that_the_server_lost_is_made_again,
        whichever_reply_is_lost_a_file_arrives_once,
        whichever_reply_is_lost_rows_arrive_once,
    ]
);

on!(
    [ftp_disk = Ftp, sftp_disk = Sftp],
    [
        a_server_that_comes_back_with_less_loses_nothing,
        a_source_keeps_to_its_folder,
        a_file_that_was_out_of_sight_at_its_deleting_is_not_sent_again,
    ]
);

fn a_download_goes_on_where_it_was_cut(place: &Place) {
    let big = noise(4, 32 * MIB);
    place.put("out/big", &big);
    let mut rig = Rig::reading(place, "");
    let mut source = rig.started(Pass::Next);
    place.tap.cut_after_bytes(3 * MIB + 9, false);
    rig.deliver(&mut *source, 28).unwrap();
    assert_eq!(place.tap.cuts(), 1, "one cut is mended at once");

    drop(source);
    place.tap.cut_after_bytes(0, true);
    assert_eq!(rig.try_pass(Pass::Resume).unwrap_err().kind, ErrorKind::Unavailable);
    place.tap.mend();
    let before = place.tap.bytes();
    assert_eq!(rig.try_pass(Pass::Resume).unwrap(), ["big"]);
    assert!(rig.read("in/big") == big);
    assert!(place.tap.bytes() - before < 6 * MIB, "{} bytes for the last 4 MiB", place.tap.bytes() - before);
}

/// The inbox checks the hash, which the source takes up from its cursor.
#[test]
fn a_download_goes_on_from_any_byte() {
    let Some(place) = Place::on(Protocol::S3) else { return };
    let (mut rig, big, mut random) = (Rig::reading(&place, ""), noise(8, 9 * MIB), StdRng::seed_from_u64(8));
    place.put("out/big", &big);
    let mut sent = rig.deliver(&mut *rig.started(Pass::Next), 1).unwrap();
    while sent.is_empty() {
        rig.small_batches = Some([1, random.random_range(1..MIB as u64), MIB as u64][random.random_range(0..3)]);
        let mut source = rig.source();
        assert!(source.start(&rig.cursor, Pass::Resume).unwrap().bytes < big.len() as u64, "it began again");
        sent = rig.deliver(&mut *source, random.random_range(1..3)).unwrap();
        assert_eq!(rig.remarks, []);
    }
    assert!(rig.read("in/big") == big);
}

fn an_upload_goes_on_where_it_was_cut(place: &Place) {
    let (mut rig, big) = (Rig::writing(place, "", ""), noise(5, 20 * MIB));
    place.put("in/big", "old");
    rig.write("out/big", &big);
    place.tap.cut_after_bytes(18 * MIB, true);
    assert_eq!(rig.try_pass(Pass::Next).unwrap_err().kind, ErrorKind::Unavailable);
    assert_eq!(rig.sink().err().unwrap().kind, ErrorKind::Unavailable);
    assert_eq!(place.get("in/big").unwrap(), b"old");

    place.tap.mend();
    let before = place.tap.bytes();
    assert_eq!(rig.sink().unwrap().position().applied, 20);
    assert!(place.get("in/big").unwrap() == big);
    assert!(place.tap.bytes() - before < 8 * MIB, "{} bytes for the last 2 MiB", place.tap.bytes() - before);
    assert_eq!(place.names("in"), ["big"]);
}

fn an_upload_that_the_server_lost_is_made_again(place: &Place) {
    let (mut rig, big) = (Rig::writing(place, "", ""), noise(6, 3 * MIB));
    for (name, is_damaged) in [("lost", false), ("damaged", true)] {
        rig.write(format!("out/{name}"), &big);
        place.tap.cut_after_bytes(2 * MIB + MIB / 2, true);
        rig.try_pass(Pass::Next).unwrap_err();
        let hidden = format!("in/{}", place.names("in")[0]);
        match place.get(&hidden).filter(|_| is_damaged) {
            // As after a power cut, which keeps a file's length and not its last blocks.
            Some(held) => fs::write(place.path(hidden), vec![0; held.len()]).unwrap(),
            None => place.lose_uploads("in"),
        }
        place.tap.mend();
        rig.sink().unwrap();
        assert!(place.take(&format!("in/{name}")).unwrap() == big, "{name}");
        assert_eq!(place.names("in"), NOTHING);
    }
}

fn whichever_reply_is_lost_a_file_arrives_once(place: &Place) {
    lose_each_reply(place, Rig::writing(place, "", ""));
}

fn whichever_reply_is_lost_rows_arrive_once(place: &Place) {
    lose_each_reply(place, Rig::writing(place, "format = \"csv\"", "format = \"csv\""));
}

/// Loses each of a commit's last replies in turn. A consumer empties the inbox after each crash, and each recovery.
fn lose_each_reply(place: &Place, mut rig: Rig) {
    const LAST: usize = 8;
    let consume = || -> Vec<_> {
        let shown = place.names("in").into_iter().filter(|name| !name.starts_with(".ferry-"));
        shown.map(|name| place.take(&format!("in/{name}")).unwrap()).collect()
    };
    place.put("in/first", "");
    consume();
    // Returns how many replies were heard, and whether a failed commit had shown the file.
    let mut deliver = |round: usize, heard: usize| {
        let content = format!("n\r\n{round}\r\n");
        rig.write("out/t.csv", &content);
        let (mut sink, number, _) = rig.stage(&mut *rig.started(Pass::Next), usize::MAX).unwrap();
        let before = place.tap.replies();
        place.tap.lose_reply(heard);
        let is_committed = sink.commit(number, b"").is_ok();
        let (replies, early) = (place.tap.replies() - before, consume());
        let was_in_doubt = !is_committed && !early.is_empty();
        drop(sink);
        place.tap.mend();
        assert_eq!(rig.sink().unwrap().position().applied, number);
        assert_eq!([early, consume()].concat(), [content.into_bytes()], "after {heard} replies");
        (replies, was_in_doubt)
    };
    let (all, _) = deliver(0, usize::MAX);
    for heard in all.saturating_sub(LAST)..all - 1 {
        deliver(heard + 1, heard);
    }
    // The count varies a little from one commit to the next.
    let mut near_the_end = [all - 1, all, all - 2].into_iter().cycle().take(30);
    assert!(near_the_end.any(|heard| deliver(0, heard).1), "the reply to the rename itself was never lost");
    // Only S3 names an upload itself, in a reply that can be lost.
    assert!(place.url.starts_with("s3") || place.names("in").is_empty());
}

/// After each of a commit's last replies is lost, the server comes back without the inbox, and then with a short file.
fn a_server_that_comes_back_with_less_loses_nothing(place: &Place) {
    let (mut rig, inbox, away) = (Rig::writing(place, "", ""), place.path("in"), place.path("away"));
    place.put("in/first", "");
    let mut commit = |round: usize, heard: usize| {
        let (name, content) = (format!("f{round}"), noise(round as u64, 9000));
        rig.write(format!("out/{name}"), &content);
        let (mut sink, number, _) = rig.stage(&mut *rig.started(Pass::Next), usize::MAX).unwrap();
        let before = place.tap.replies();
        place.tap.lose_reply(heard);
        let _ = sink.commit(number, b"");
        let replies = place.tap.replies() - before;
        drop(sink);
        place.tap.mend();
        for hidden in place.names("in").iter().filter(|name| name.starts_with(".ferry-")) {
            fs::write(inbox.join(hidden), &content[..4096]).unwrap();
        }

        fs::rename(&inbox, &away).unwrap();
        let _ = rig.sink();
        let elsewhere = place.get(&format!("in/{name}"));
        let _ = fs::remove_dir_all(&inbox);
        fs::rename(&away, &inbox).unwrap();
        assert_eq!(rig.sink().unwrap().position().applied, number);
        let copies: Vec<_> = elsewhere.into_iter().chain(place.get(&format!("in/{name}"))).collect();
        assert!(copies == [content], "{} copies after {heard} replies", copies.len());
        replies
    };
    let all = commit(0, usize::MAX);
    (all.saturating_sub(8)..all).for_each(|heard| _ = commit(heard + 1, heard));
}

fn a_source_keeps_to_its_folder(place: &Place) {
    place.put("out/a", "a");
    place.put("private/deep/b", "b");
    std::os::unix::fs::symlink("../private", place.path("out/link")).unwrap();
    for (keys, words) in [
        ("path = 'out/link/deep'", "a link leads there"),
        ("path = 'typo/a.csv'\nformat = 'csv'\nafter_send = 'delete'", "it is not there"),
    ] {
        assert_says(Rig::reading(place, keys).try_pass(Pass::Next).unwrap_err(), &[words]);
    }

    // A slow clock makes a file that is still being written look old.
    let file = fs::File::options().write(true).open(place.path("out/a")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 30)).unwrap();
    let mut rig = Rig::reading(place, "settle = '10m'\nafter_send = 'delete'");
    assert_eq!(rig.run(), NOTHING);
    let waits = |remark: &Remark| matches!(remark, Remark::LookAgain(wait) if wait.as_secs() > 500);
    assert!(rig.remarks.iter().any(waits), "{:?}", rig.remarks);
}

fn a_file_that_was_out_of_sight_at_its_deleting_is_not_sent_again(place: &Place) {
    place.put("out/a", "one");
    let mut rig = Rig::reading(place, "after_send = 'delete'");
    assert_eq!(rig.deliver(&mut *rig.started(Pass::Next), usize::MAX).unwrap(), ["a"]);
    std::fs::rename(place.path("out/a"), place.path("away")).unwrap();
    rig.source().confirm(&rig.cursor).unwrap();
    std::fs::rename(place.path("away"), place.path("out/a")).unwrap();
    assert_eq!(rig.run(), NOTHING);
}
