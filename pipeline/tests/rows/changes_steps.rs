//! Steps on a live stream.

use std::time::Duration;

use ferry_pipeline::Pass;
use ferry_pipeline::rows::Format;
use ferry_pipeline::testing::DataInbox;

use crate::changes::Stream;
use crate::fixtures::{Db, apply, read_all};

/// Spools the next unit without starting a pass, unless the source asks for one.
fn extend(stream: &mut Stream) {
    let before = stream.spool.len();
    for _ in 0..100 {
        match stream.source.extend(Duration::from_millis(100)).unwrap() {
            Some(_) => stream.spool.extend(read_all(stream.source.as_mut()).unwrap()),
            None => stream.read().unwrap(),
        }
        if stream.spool.len() > before {
            return;
        }
    }
    panic!("nothing came");
}

#[test]
fn an_extended_pass_begins_again_at_its_last_unit() {
    let (Some(mut source), mut target) = (Db::postgres(), Db::sqlite()) else { return };
    source.run("CREATE TABLE a (id int PRIMARY KEY, mail text); CREATE TABLE b (id int PRIMARY KEY, mail text)");
    let mut stream =
        Stream::new(&source, &target, "dedupe = ['mail']", |job| job.flow.target.load_time = Some("at".into()));
    source.run("INSERT INTO a VALUES (1, 'x'), (2, 'x'); UPDATE a SET id = 3 WHERE id = 1");
    extend(&mut stream);
    assert!(stream.source.changed_at().is_some());
    stream.apply(usize::MAX).unwrap();
    stream.source.confirm(&stream.spool.last().unwrap().1).unwrap();
    assert_eq!(target.query("SELECT id FROM a"), ["3"]);

    let before = stream.spool.len();
    source.run("INSERT INTO a VALUES (4, 'y'); INSERT INTO b VALUES (5, 'z')");
    extend(&mut stream);
    stream.spool.truncate(before + 1);
    stream.source.start(&stream.spool[before].1, Pass::Resume).unwrap();
    let again = read_all(stream.source.as_mut()).unwrap();
    assert_eq!(again.iter().map(|(batch, _)| batch.tally().rows).sum::<u64>(), 2);
    stream.spool.extend(again);
    stream.apply(usize::MAX).unwrap();
    assert_eq!(
        target.query("SELECT count(DISTINCT at), count(*) FROM (SELECT at FROM a UNION ALL SELECT at FROM b)"),
        ["2|3"]
    );
}

#[cfg(feature = "steps")]
#[test]
fn now_moves_on_with_each_unit() {
    let (Some(mut source), mut target) = (Db::postgres(), Db::sqlite()) else { return };
    source.run("CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (0)");
    let mut stream = Stream::new(&source, &target, "derive = { seen = 'now()' }", |_| ());
    for id in 1..3 {
        source.run(&format!("INSERT INTO a VALUES ({id})"));
        extend(&mut stream);
    }
    stream.apply(usize::MAX).unwrap();
    assert_eq!(target.query("SELECT count(DISTINCT seen) FROM a"), ["3"]);
}

#[cfg(feature = "steps")]
#[test]
fn a_deletion_without_a_key_goes_through_the_steps_whole() {
    let (Some(mut source), mut target) = (Db::postgres(), Db::sqlite()) else { return };
    source.run(
        "CREATE TABLE bag (n int, secret text); ALTER TABLE bag REPLICA IDENTITY FULL;
         CREATE TABLE word (n int PRIMARY KEY, word text); INSERT INTO word VALUES (1, 'one'), (2, 'two');
         INSERT INTO bag VALUES (0, 'a'), (1, 'b'), (1, 'c'), (2, 'd')",
    );
    let steps = "filter = 'n > 0'
                 derive = { twice = 'n * 2', same = 'n' }
                 lookup = { from = { table = 'word' }, on = { n = 'n' }, add = { word = 'word' } }
                 drop = ['secret']";
    let mut stream = Stream::new(&source, &target, steps, |job| job.tables().tables = vec!["bag".into()]);
    stream.follow(&mut source, &["DELETE FROM bag WHERE secret IN ('a', 'b')", "UPDATE bag SET n = 0 WHERE n = 2"]);
    assert_eq!(target.rows("bag"), ["1|1|2|one"]);

    for step in ["dedupe = []", "derive = { at = 'now()' }"] {
        let mut job = crate::steps::Stepped::new(&source, &target, step);
        job.flow.input = stream.job.flow.input.clone();
        assert!(job.flow.outline().unwrap_err().cause.contains("has no key"));
    }
}

#[test]
fn a_folder_gets_another_file_where_a_unit_truncates_its_table() {
    let (Some(mut source), target) = (Db::postgres(), Db::sqlite()) else { return };
    source.run("CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL; INSERT INTO bag VALUES (1)");
    let mut stream = Stream::new(&source, &target, "", |_| ());
    stream.follow(&mut source, &["TRUNCATE bag; INSERT INTO bag VALUES (2); UPDATE bag SET n = 3"]);
    let folder = tempfile::tempdir().unwrap();
    let inbox = DataInbox { path: folder.path().join("out"), format: Format::Csv, encoding: None };
    let mut sink = inbox.open(&folder.path().join("journal"), &stream.job.job.writer).unwrap();
    apply(sink.as_mut(), stream.spool.iter().map(|(batch, _)| batch)).unwrap();
    let lines =
        |name| std::fs::read_to_string(inbox.path.join(name)).unwrap().lines().skip(1).collect::<Vec<_>>().join(" ");
    assert_eq!([lines("bag.csv"), lines("bag.000001.csv")], ["", "2,false 2,true 3,false"]);
}
