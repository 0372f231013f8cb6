//! Inboxes that write topics. The broker is librdkafka's mock, and kcat reads the messages.

use ferry_pipeline::rows::{Flow, Mode, OnError, Write};
use ferry_pipeline::testing::{Envelope, KafkaInbox, LogSource, Syntax};
use ferry_pipeline::{Cursor, ErrorKind, Pass, Result, Sink};
use ferry_test_servers::MockKafka;
use serde_json::{Value, json};

use crate::fixtures::{Db, Job, apply, read_all};
use crate::kafka::{Consumer, brokers};

/// A job from a database into topics.
pub(crate) struct Publisher {
    job: Job,
    inbox: KafkaInbox,
    cursor: Cursor,
}

impl Publisher {
    pub(crate) fn new(source: &Db, url: &str, envelope: Envelope) -> Self {
        Self { job: Job::new(source, source), inbox: KafkaInbox::new(brokers(url), envelope), cursor: Cursor::new() }
    }

    fn in_mode(mut self, mode: Mode) -> Self {
        (self.job.source.mode, self.job.source.owner) = (mode, "plant/sync".into());
        self
    }

    fn sink(&self) -> Box<dyn Sink> {
        self.inbox.open(&self.job.state.path().join("inbox"), &self.job.writer).unwrap()
    }

    pub(crate) fn run(&mut self) -> Result<()> {
        let batches = read_all(self.job.start(&self.cursor, Pass::Next)?.as_mut())?;
        apply(self.sink().as_mut(), batches.iter().map(|(batch, _)| batch))?;
        self.cursor = batches.last().map_or(&self.cursor, |(_, cursor)| cursor).clone();
        Ok(())
    }
}

/// The messages that a copy of one row, an update and a deletion make: those with no key, and then the others.
fn life_of_a_row(envelope: Envelope) -> Option<Vec<(Value, Value)>> {
    let (kafka, mut source) = (MockKafka::start(1)?, Db::postgres()?);
    source.run(
        r"CREATE TABLE t (id int PRIMARY KEY, price numeric(6,2), at timestamp, raw bytea);
          INSERT INTO t VALUES (1, 123.45, '2018-06-20 15:13:16.945104', '\x00ff')",
    );
    let mut publisher = Publisher::new(&source, &kafka.url(), envelope).in_mode(Mode::Trigger);
    (publisher.inbox.prefix, publisher.job.target.naming.schema) = ("erp.".into(), Some("shop".into()));
    for change in ["SELECT 1", "UPDATE t SET price = -price", "DELETE FROM t"] {
        source.run(change);
        publisher.run().unwrap();
    }
    let mut messages = kafka.consume("erp.shop.t");
    messages.sort_by_key(|message| !message.key.is_empty());
    let parse = |text: &str| if text.is_empty() { Value::Null } else { serde_json::from_str(text).unwrap() };
    Some(messages.iter().map(|message| (parse(&message.key), parse(&message.value))).collect())
}

fn all(messages: &[(Value, Value)], pointer: &str) -> Value {
    messages.iter().map(|(_, value)| value.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn debeziums_envelope_has_its_schema_and_its_tombstone() {
    let Some(messages) = life_of_a_row(Envelope::Debezium) else { return };
    assert_eq!(all(&messages, "/payload/op"), json!(["t", "r", "u", "d", null]));
    assert_eq!(all(&messages, "/payload/after/price"), json!([null, "MDk=", "z8c=", null, null]));
    let (key, value) = &messages[1];
    assert!(messages[1..].iter().all(|(other, _)| other == key) && key["payload"] == json!({"id": 1}));
    assert_eq!(value["payload"]["after"], json!({"id": 1, "price": "MDk=", "at": 1529507596945104_i64, "raw": "AP8="}));
    assert_eq!([&value["payload"]["source"]["schema"], &value["payload"]["source"]["table"]], ["shop", "t"]);
    let fields = &value["schema"]["fields"][1]["fields"];
    assert_eq!([&fields[1]["parameters"]["scale"], &fields[2]["name"]], ["2", "io.debezium.time.MicroTimestamp"]);
    assert_eq!((&messages[3].1["payload"]["before"]["id"], &messages[4].1), (&json!(1), &Value::Null));
}

#[test]
fn canals_envelope_has_strings_and_their_types() {
    let Some(messages) = life_of_a_row(Envelope::Canal) else { return };
    assert_eq!(all(&messages, "/type"), json!(["TRUNCATE", "INSERT", "UPDATE", "DELETE"]));
    let value = &messages[1].1;
    assert_eq!(
        value["data"],
        json!([{"id": "1", "price": "123.45", "at": "2018-06-20 15:13:16.945104", "raw": "\0ÿ"}])
    );
    assert_eq!(
        [&value["pkNames"][0], &value["mysqlType"]["price"], &value["database"]],
        ["id", "decimal(6,2)", "shop"]
    );
}

#[test]
fn maxwells_envelope_sends_a_copy_as_a_bootstrap() {
    let Some(messages) = life_of_a_row(Envelope::Maxwell) else { return };
    let kinds = json!(["bootstrap-start", "bootstrap-complete", "bootstrap-insert", "update", "delete"]);
    assert_eq!(all(&messages, "/type"), kinds);
    assert_eq!(messages[3].0, json!({"database": "shop", "table": "t", "pk.id": 1}));
    assert_eq!(
        messages[3].1["data"],
        json!({"id": 1, "price": -123.45, "at": "2018-06-20 15:13:16.945104", "raw": "AP8="})
    );
}

#[test]
fn a_log_goes_through_topics_into_another_database() {
    let (Some(kafka), Some(mut source), Some(target)) = (MockKafka::start(1), Db::postgres(), Db::postgres()) else {
        return;
    };
    source.run(
        "CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL;
         INSERT INTO t VALUES (1, 'a'); INSERT INTO bag VALUES (1), (1), (1)",
    );
    let mut publisher = Publisher::new(&source, &kafka.url(), Envelope::Debezium).in_mode(Mode::Log);
    publisher.run().unwrap();
    source
        .run("TRUNCATE t; INSERT INTO t SELECT n, 'b' FROM generate_series(2, 20) n; UPDATE t SET id = 0 WHERE id = 2");
    source.run("UPDATE t SET v = 'c' WHERE id = 3; UPDATE bag SET n = 2 WHERE ctid = (SELECT min(ctid) FROM bag)");
    publisher.run().unwrap();
    publisher.job.source.retire().unwrap();

    let messages = kafka.consume("plant.t");
    let count = |op| messages.iter().filter(|it| it.value.contains(&format!(r#""op":"{op}""#))).count();
    assert_eq!(["t", "r", "c", "u", "d"].map(count), [2, 1, 20, 1, 1]);
    let mut consumer = Consumer::new(&kafka.url(), Envelope::Debezium, "plant.*", target);
    consumer.run();
    assert_eq!(["t", "bag"].map(|it| consumer.target.rows(it)), ["t", "bag"].map(|it| source.rows(it)));
}

#[test]
fn keys_go_to_the_partitions_that_java_would_choose() {
    let (Some(kafka), mut source) = (MockKafka::start(3), Db::sqlite()) else { return };
    source.run("CREATE TABLE t (k TEXT PRIMARY KEY)");
    (0..60).for_each(|n| source.run(&format!("INSERT INTO t VALUES ('{}{n}')", "港".repeat(n % 7))));
    Publisher::new(&source, &kafka.url(), Envelope::Canal).run().unwrap();
    let mut ours = kafka.consume("plant.t");
    ours.retain(|message| !message.key.is_empty());
    kafka.produce("theirs", &[], &ours.iter().map(|it| (&it.key, &it.value)).collect::<Vec<_>>());
    assert_eq!((ours.len(), ours[0].partition, ours[59].partition), (60, 0, 3));
    assert_eq!(ours, kafka.consume("theirs"));
}

#[test]
fn values_come_back_from_each_envelope_as_they_went() {
    let (Some(kafka), Some(mut source)) = (MockKafka::start(1), Db::postgres()) else { return };
    source.run(
        r#"CREATE TABLE t (id bigint PRIMARY KEY, n numeric, f float8, s text, b bytea, d date, at timestamp, j json);
           INSERT INTO t VALUES
               (-9223372036854775808, -1e-30, 1e300, E'"港\n', '\x00ff', '0001-01-01', '9999-12-31 23:59:59.999999', '[1]'),
               (2, 1e40, 'NaN', '', '', '1969-12-31', '1969-12-31 23:59:59.5', '{"a": null}'),
               (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"#,
    );
    for (envelope, prefix) in [(Envelope::Debezium, "d"), (Envelope::Canal, "c"), (Envelope::Maxwell, "m")] {
        let mut publisher = Publisher::new(&source, &kafka.url(), envelope);
        publisher.inbox.prefix = prefix.into();
        let mut consumer = Consumer::new(&kafka.url(), envelope, &format!("{prefix}plant.t"), Db::postgres().unwrap());
        if envelope == Envelope::Maxwell {
            let types = [("n", "decimal"), ("f", "float"), ("b", "binary"), ("j", "json")];
            consumer.source.types = types.map(|(column, name)| (column.into(), name.into())).into();
        }
        // The second copy follows a truncation.
        (0..2).for_each(|_| publisher.run().unwrap());
        consumer.run();
        assert_eq!(consumer.target.rows("t"), source.rows("t"), "{envelope:?}");
    }
}

#[test]
fn a_unit_is_published_only_once_it_is_whole_and_survives_a_crash_midway() {
    let (Some(kafka), mut source) = (MockKafka::start(1), Db::sqlite()) else { return };
    source.run("CREATE TABLE t (id INTEGER PRIMARY KEY, code TEXT)");
    source.fill("t", 2500);
    let publisher = Publisher::new(&source, &kafka.url(), Envelope::Canal);
    let batches = publisher.job.batches().unwrap();
    let mut sink = publisher.sink();
    apply(sink.as_mut(), &batches[..2]).unwrap();
    sink.abort().unwrap();
    apply(sink.as_mut(), &batches[..1]).unwrap();
    sink.stage(3, &batches[1]).unwrap();
    assert_eq!(kafka.topics(), [""; 0]);

    let mut sink = publisher.sink();
    assert_eq!((sink.position().staged, sink.position().applied), (3, 2));
    apply(sink.as_mut(), &batches[1..]).unwrap();
    assert_eq!(publisher.sink().position().applied, 2 + batches.len() as u64);
    assert_eq!(kafka.consume("plant.t").len(), 1 + 2500);
    let files = std::fs::read_dir(publisher.job.state.path().join("inbox")).unwrap();
    assert!(files.map(|file| file.unwrap().file_name()).all(|name| name.to_str().unwrap().starts_with("journal")));

    Publisher { job: publisher.job.next_epoch(), inbox: publisher.inbox.clone(), cursor: Cursor::new() }.sink();
    assert!(publisher.sink().position().closed);
}

#[test]
fn nothing_of_a_refused_unit_is_published() {
    let (Some(kafka), mut source) = (MockKafka::start(1), Db::sqlite()) else { return };
    source.run("CREATE TABLE a (n INTEGER); CREATE TABLE b (n INTEGER, s TEXT); INSERT INTO a VALUES (1)");
    let assert_refused = |source: &Db, change: fn(&mut Publisher), kind, words: &str| {
        let mut publisher = Publisher::new(source, &kafka.url(), Envelope::Debezium);
        change(&mut publisher);
        let error = publisher.run().unwrap_err();
        assert!(error.kind == kind && error.to_string().contains(words), "{error:?}");
    };
    assert_refused(&source, |it| it.inbox.tables = Some(vec!["a".into()]), ErrorKind::NotAllowed, "table plant.b");
    assert_refused(&source, |it| it.inbox.create = false, ErrorKind::NotAllowed, "no topic plant.a");
    assert_refused(&source, |it| it.job.target.naming.schema = Some("港".into()), ErrorKind::Config, "港.a");
    assert_refused(&source, |it| it.job.target.origin_column = Some("o".into()), ErrorKind::Config, "origin_column");
    source.run("CREATE TABLE cold (id INTEGER PRIMARY KEY); INSERT INTO cold VALUES (1)");
    let archives = |Publisher { job: Job { source, .. }, .. }: &mut Publisher| {
        (source.mode, source.tables, source.settings.filter) = (Mode::Archive, vec!["cold".into()], Some("id".into()));
    };
    assert_refused(&source, archives, ErrorKind::Config, "cannot keep the archive");
    source.run("INSERT INTO b VALUES (1, hex(zeroblob(600000)))");
    assert_refused(&source, |_| (), ErrorKind::Config, "`max_message`");
    source.run("UPDATE b SET n = 'text', s = ''");
    assert_refused(&source, |_| (), ErrorKind::BadData, "column n of table b");
    assert_eq!(kafka.topics(), [""; 0]);
}

#[test]
fn no_row_is_published_while_the_topic_for_rejects_is_absent() {
    let Some(kafka) = MockKafka::start(1) else { return };
    let (source, folder) = (Db::sqlite(), tempfile::tempdir().unwrap());
    let mut publisher = Publisher::new(&source, &kafka.url(), Envelope::Canal);
    (publisher.inbox.create, publisher.inbox.max_message) = (false, 4 << 10);
    kafka.produce("plant.app", &[], &[("earlier", "message")]);

    let log = folder.path().join("app.log");
    std::fs::write(&log, "1\n".repeat(100) + "no number\n").unwrap();
    let mut flow = Flow::new(LogSource::new(log, Syntax::Regex(r"^(?<n>\d+)$".into())).into());
    (flow.target.write, flow.target.on_error) = (Some(Write::Append), OnError::Quarantine);
    let mut lines = flow.open(&folder.path().join("state")).unwrap();
    lines.start(&[], Pass::Next).unwrap();
    let batches = read_all(lines.as_mut()).unwrap();

    let error = apply(publisher.sink().as_mut(), batches.iter().map(|(batch, _)| batch)).unwrap_err();
    assert!(error.cause.contains("no topic plant.app_rejects"), "{error:?}");
    assert_eq!(kafka.consume("plant.app").len(), 1);
}
