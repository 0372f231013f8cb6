//! Jobs that read topics. The broker is librdkafka's mock, and kcat writes the messages.

use std::path::Path;
use std::time::Duration;

use ferry_pipeline::rows::{Flow, Input, OnError, RejectFilter, Start, Target, Write};
use ferry_pipeline::testing::{Brokers, Envelope, KafkaSource};
use ferry_pipeline::{Batch, Cursor, Pass, Result, Source};
use ferry_test_servers::MockKafka;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::fixtures::{Db, Job, apply, notes, read};

/// A job from topics into a database. Each run is that of a new process.
pub(crate) struct Consumer {
    pub source: KafkaSource,
    pub job: Job,
    pub target: Db,
    pub notes: String,
    cursor: Cursor,
}

pub(crate) fn brokers(url: &str) -> Brokers {
    Brokers::parse(url, Path::new("/")).unwrap()
}

impl Consumer {
    pub(crate) fn new(url: &str, envelope: Envelope, topics: &str, target: Db) -> Self {
        let source = KafkaSource::new(brokers(url), envelope, vec![topics.into()]);
        Self { source, job: Job::new(&target, &target), target, notes: String::new(), cursor: Cursor::new() }
    }

    fn flow(&self) -> Flow {
        Flow { target: self.job.target.clone(), ..Flow::new(Input::from(self.source.clone())) }
    }

    fn start(&self, from: &[u8], pass: Pass) -> Result<Box<dyn Source>> {
        let mut source = self.flow().open(self.job.state.path())?;
        source.start(from, pass).map(|_| source)
    }

    /// Applies what the source yields until it ends or fails. Returns how many rows that was.
    fn drain(&mut self, source: &mut dyn Source) -> Result<u64> {
        let mut rows = 0;
        while let Some((batch, cursor)) = read(source)? {
            apply(self.job.sink().as_mut(), [&batch])?;
            (self.cursor, rows) = (cursor, rows + batch.tally().rows);
        }
        self.notes = notes(source);
        source.confirm(&self.cursor).map(|()| rows)
    }

    pub(crate) fn pass(&mut self, pass: Pass) -> Result<u64> {
        let mut source = self.start(&self.cursor, pass)?;
        self.drain(source.as_mut())
    }

    #[track_caller]
    pub(crate) fn run(&mut self) -> u64 {
        self.pass(Pass::Next).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_stops(&mut self, words: &[&str]) -> String {
        let error = self.pass(Pass::Next).unwrap_err().to_string();
        assert!(words.iter().all(|word| error.contains(word)), "{words:?} are not all in: {error}");
        error
    }
}

fn unkeyed(values: impl IntoIterator<Item = impl Into<String>>) -> Vec<(&'static str, String)> {
    values.into_iter().map(|value| ("", value.into())).collect()
}

#[test]
fn each_line_arrives_once_however_often_the_origin_dies() {
    let Some(kafka) = MockKafka::start(3) else { return };
    let mut consumer = Consumer::new(&kafka.url(), Envelope::Text, "web.*", Db::sqlite());
    consumer.job.target = Target { write: Some(Write::Append), ..Target::default() };
    consumer.job.target.naming.table = Some("lines".into());
    consumer.source.small_batches = Some((37, usize::MAX));
    for (round, codec) in ["none", "gzip", "snappy", "lz4", "zstd"].into_iter().enumerate() {
        let messages: Vec<_> = (0..100).map(|n| (n.to_string(), format!("{round}-{n}a\r\n{round}-{n}b\n"))).collect();
        kafka.produce(["web.a", "web.b"][round % 2], &["-z", codec], &messages);
    }
    kafka.produce("other", &[], &unkeyed(["not chosen"]));

    let (mut random, mut spool) = (StdRng::seed_from_u64(5), Vec::<(Batch, Cursor)>::new());
    let mut source = consumer.start(&[], Pass::Next).unwrap();
    while let Some(next) = read(source.as_mut()).unwrap() {
        spool.push(next);
        if random.random_bool(0.3) {
            spool.truncate(spool.len() - random.random_range(0..2));
            let (from, pass) = spool.last().map_or((&[][..], Pass::Next), |(_, cursor)| (cursor, Pass::Resume));
            source = consumer.start(from, pass).unwrap();
        }
    }
    apply(consumer.job.sink().as_mut(), spool.iter().map(|(batch, _)| batch)).unwrap();
    consumer.cursor = spool.pop().unwrap().1;
    assert_eq!(consumer.run(), 0);
    let counts = "SELECT count(*), count(DISTINCT line), count(time), max(line) FROM lines";
    assert_eq!(consumer.target.query(counts), ["1000|1000|1000|4-9b"]);
}

#[test]
fn a_waiting_source_finds_new_messages_and_new_topics() {
    let Some(kafka) = MockKafka::start(1) else { return };
    let mut consumer = Consumer::new(&kafka.url(), Envelope::Json, "app_*", Db::sqlite());
    (consumer.source.key, consumer.source.exclude) = (vec!["id".into()], vec!["*_tmp".into()]);
    let mut source = consumer.start(&[], Pass::Next).unwrap();
    assert_eq!(consumer.drain(source.as_mut()), Ok(0));
    assert!(consumer.notes.contains("\"app_*\""), "{}", consumer.notes);
    assert_eq!(source.extend(Duration::from_millis(60)), Ok(Some(false)));

    kafka.produce("app_tmp", &[], &unkeyed(["not JSON"]));
    for (message, rows) in [(r#"{"id":1,"v":"a"}"#, 1), (r#"[{"id":1,"v":"b"},{"id":2}]"#, 2)] {
        kafka.produce("app_1", &[], &unkeyed([message]));
        assert_eq!(source.extend(Duration::from_secs(30)), Ok(Some(true)));
        assert_eq!(consumer.drain(source.as_mut()), Ok(rows));
        let lag = jiff::Timestamp::now().duration_since(source.changed_at().unwrap());
        assert!((0..60).contains(&lag.as_secs()), "{lag}");
    }
    assert_eq!(consumer.target.rows("app_1"), ["1|b", "2|∅"]);
}

#[test]
fn plain_json_keeps_every_digit_and_grows_its_table() {
    let (Some(kafka), Some(target)) = (MockKafka::start(1), Db::postgres()) else { return };
    let mut consumer = Consumer::new(&kafka.url(), Envelope::Json, "events", target);
    consumer.source.types = [("events.day".into(), "date".into())].into();
    consumer.source.omit = vec!["secret".into()];
    kafka.produce("events", &[], &unkeyed([r#"{"n":1,"day":"2024/5/6","tags":["a"],"late":null,"secret":1}"#]));
    consumer.run();
    let more = "{\"ok\":true,\"n\":12345678901234567890.123456789,\"late\":7}\n{\"tags\":\"\\u6e2f\"}";
    kafka.produce("events", &[], &unkeyed([more]));
    consumer.run();
    let expected = ["12345678901234567890.123456789|∅|∅|7|t", "1|2024-05-06|[\"a\"]|∅|∅", "∅|∅|\"\\u6e2f\"|∅|∅"];
    assert_eq!(consumer.target.rows("events"), expected);

    kafka.produce("events", &[], &unkeyed([r#"{"n":"hunter2"}"#]));
    assert!(!consumer.assert_stops(&["column n of table events", "`types`"]).contains("hunter2"));
}

#[test]
fn a_bad_message_stops_the_job_where_it_is_or_becomes_a_reject() {
    let Some(kafka) = MockKafka::start(1) else { return };
    let mut consumer = Consumer::new(&kafka.url(), Envelope::Json, "t", Db::sqlite());
    consumer.job.target.write = Some(Write::Append);
    kafka.produce("t", &["-p", "2"], &unkeyed([r#"{"a":1}"#, r#"{"a":hunter2"#, r#"{"a":2,"a":3}"#, r#"{"a":4}"#]));
    for _ in 0..2 {
        let error = consumer.assert_stops(&["topic t, partition 2, offset 1", "not JSON", "quarantine"]);
        assert!(!error.contains("hunter2"));
        assert_eq!(consumer.target.rows("t"), ["1"]);
    }

    consumer.job.target.on_error = OnError::Quarantine;
    consumer.run();
    assert_eq!(consumer.target.rows("t"), ["1", "4"]);
    let mut rejects = Vec::new();
    let mut keep = |reject: ferry_pipeline::rows::Reject| {
        rejects.push(reject.row.to_string());
        Ok(())
    };
    consumer.job.inbox.rejects(&RejectFilter::default(), &mut keep).unwrap();
    assert!(matches!(&rejects[..], [one, two] if one.contains("hunter2") && two.contains("offset 2")), "{rejects:?}");
}

#[test]
fn messages_that_retention_removed_are_an_error_until_a_reload() {
    let Some(kafka) = MockKafka::start(1) else { return };
    let mut consumer = Consumer::new(&kafka.url(), Envelope::Text, "t", Db::sqlite());
    consumer.job.target.write = Some(Write::Append);
    kafka.produce("t", &["-p", "0"], &unkeyed(["kept"]));
    kafka.produce("t", &["-p", "1"], &unkeyed(["read"]));
    consumer.run();
    kafka.produce("t", &["-p", "1"], &unkeyed(vec!["x".repeat(500_000); 14]));
    consumer.assert_stops(&["partition 1 of topic t", "offset 1", "--reload"]);

    let remaining = kafka.consume("t").len() as u64 - 1;
    assert_eq!(consumer.pass(Pass::Reload), Ok(remaining));
    assert!(consumer.notes.contains("skips from offset 1"), "{}", consumer.notes);
    assert_eq!(consumer.target.query("SELECT line FROM t WHERE length(line) < 9"), ["kept", "read"]);
    assert_eq!(consumer.run(), 0);
}

#[test]
fn a_topic_that_was_made_anew_is_an_error_until_a_reload_even_if_it_is_empty() {
    let (Some(old), Some(new)) = (MockKafka::start(1), MockKafka::start(1)) else { return };
    let mut consumer = Consumer::new(&old.url(), Envelope::Json, "t", Db::sqlite());
    consumer.source.key = vec!["id".into()];
    old.produce("t", &["-p", "0"], &unkeyed([r#"{"id":1}"#]));
    consumer.run();
    consumer.source.brokers = brokers(&new.url());
    new.create("t");
    consumer.assert_stops(&["partition 0 of topic t", "--reload"]);
    assert_eq!([consumer.pass(Pass::Reload), consumer.pass(Pass::Next)], [Ok(0), Ok(0)]);
    assert_eq!(consumer.target.rows("t"), ["1"]);
}

#[test]
fn a_job_that_starts_now_misses_nothing_from_then_on() {
    let Some(kafka) = MockKafka::start(1) else { return };
    let mut consumer = Consumer::new(&kafka.url(), Envelope::Text, "t", Db::sqlite());
    (consumer.source.start, consumer.job.target.write) = (Start::Now, Some(Write::Append));
    kafka.produce("t", &[], &unkeyed(["old"]));
    assert_eq!(consumer.run(), 0);
    kafka.produce("t", &[], &unkeyed(["new"]));
    consumer.run();
    assert_eq!(consumer.target.query("SELECT line FROM t"), ["new"]);
}

#[test]
fn a_preview_shows_the_oldest_rows_under_all_their_columns() {
    let Some(kafka) = MockKafka::start(1) else { return };
    let consumer = Consumer::new(&kafka.url(), Envelope::Json, "t", Db::sqlite());
    kafka.produce("t", &["-p", "0"], &unkeyed([r#"{"a":1}"#, "?", r#"{"b":true}"#]));
    let stages = consumer.flow().preview(5).unwrap();
    assert_eq!(stages[0].rows, [[Some("1".to_owned()), None], [None, Some("true".to_owned())]]);
    assert!(format!("{:?}", consumer.flow().check()).contains("4 partitions"));
}
