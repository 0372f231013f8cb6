//! Debezium's, Canal's and Maxwell's messages, written here after their documentation, into databases.

use ferry_pipeline::Pass;
use ferry_pipeline::testing::Envelope;
use ferry_test_servers::MockKafka;

use crate::fixtures::Db;
use crate::kafka::Consumer;

const TOPIC: &str = "erp.HR.t";

fn setup(envelope: Envelope) -> Option<(MockKafka, Consumer)> {
    let kafka = MockKafka::start(1)?;
    let consumer = Consumer::new(&kafka.url(), envelope, "erp.*", Db::postgres()?);
    Some((kafka, consumer))
}

fn event(op: &str, before: &str, after: &str) -> String {
    let source = r#"{"connector":"oracle","ts_ms":1700000000000,"db":"ORCL","schema":"HR","table":"t","scn":"7"}"#;
    format!(r#"{{"before":{before},"after":{after},"source":{source},"op":"{op}","ts_ms":1,"transaction":null}}"#)
}

/// A message about the row with this key and value, without a schema.
fn change(op: &str, id: u32, v: &str) -> (String, String) {
    let row = format!(r#"{{"id":{id},"v":"{v}"}}"#);
    (format!(r#"{{"id":{id}}}"#), if op == "d" { event(op, &row, "null") } else { event(op, "null", &row) })
}

fn tombstone(id: u32) -> (String, String) {
    (format!(r#"{{"id":{id}}}"#), String::new())
}

#[test]
fn debeziums_types_arrive_exactly() {
    let Some((kafka, mut consumer)) = setup(Envelope::Debezium) else { return };
    let named = |kind, name| format!(r#""type":"{kind}","name":"io.debezium.{name}""#);
    let decimal = |scale| {
        let parameters = format!(r#"{{"scale":"{scale}","connect.decimal.precision":"10"}}"#);
        format!(r#""type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{parameters}"#)
    };
    let columns = [
        (
            named("struct", "data.VariableScaleDecimal"),
            r#"{"scale":3,"value":"AY7pD/bDc+DuTj8K0g=="}"#,
            "123456789012345678901234567.890",
        ),
        (decimal(2), r#""z8c=""#, "-123.45"),
        (decimal(-2), r#""DA==""#, "1200"),
        (named("int32", "time.Date"), "19849", "2024-05-06"),
        (named("int64", "time.Timestamp"), "-1", "1969-12-31 23:59:59.999"),
        (named("int64", "time.MicroTimestamp"), "1529507596945104", "2018-06-20 15:13:16.945104"),
        (named("int64", "time.NanoTimestamp"), "1529507596945104000", "2018-06-20 15:13:16.945104"),
        (named("int64", "time.MicroTime"), "12000500000", "03:20:00.5"),
        (named("string", "time.ZonedTimestamp"), r#""2024-05-06T03:20:00.5+08:00""#, "2024-05-05 19:20:00.5+00"),
        (named("string", "time.ZonedTime"), r#""03:20:00Z""#, "03:20:00+00"),
        (named("int64", "time.MicroDuration"), "-3661500000", "-01:01:01.5"),
        (named("string", "time.Interval"), r#""P1Y2M3DT4H5M6.78S""#, "1 year 2 mons 3 days 04:05:06.78"),
        (named("string", "data.Json"), r#""{\"a\": 1}""#, r#"{"a": 1}"#),
        (named("bytes", "data.Bits") + r#","parameters":{"length":"4"}"#, r#""BQ==""#, "0101"),
        (r#""type":"bytes""#.into(), r#""AP8=""#, "\\x00ff"),
        (r#""type":"int8""#.into(), "-7", "-7"),
        (r#""type":"float""#.into(), "0.1", "0.1"),
        (r#""type":"double""#.into(), r#""NaN""#, "NaN"),
        (r#""type":"boolean""#.into(), "true", "t"),
        (r#""type":"string""#.into(), r#""港\n""#, "港\n"),
        (r#""type":"array","items":{"type":"int32"}"#.into(), "[1,2]", "[1,2]"),
    ];
    let fields: Vec<_> = (0..).zip(&columns).map(|(n, it)| format!(r#"{{{},"field":"c{n}"}}"#, it.0)).collect();
    let values: Vec<_> = (0..).zip(&columns).map(|(n, it)| format!(r#""c{n}":{}"#, it.1)).collect();
    let row = |field| format!(r#"{{"type":"struct","fields":[{}],"field":"{field}"}}"#, fields.join(","));
    let schema = format!(r#"{{"type":"struct","fields":[{},{}]}}"#, row("before"), row("after"));
    let value =
        format!(r#"{{"schema":{schema},"payload":{}}}"#, event("r", "null", &format!("{{{}}}", values.join(","))));
    let key = format!(r#"{{"schema":{{"type":"struct","fields":[{}]}},"payload":{{{}}}}}"#, fields[0], values[0]);
    kafka.produce(TOPIC, &[], &[(&key, value)]);
    consumer.run();
    consumer.target.run("SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET IntervalStyle = 'postgres'");
    assert_eq!(consumer.target.rows("t"), [columns.map(|it| it.2).join("|")]);

    // In a compacted topic, this may be all that is left of a deletion.
    kafka.produce(TOPIC, &[], &[(&key, "")]);
    consumer.run();
    assert_eq!(consumer.target.rows("t"), [""; 0]);
}

#[test]
fn debeziums_changes_apply_in_order_even_if_some_are_repeated() {
    let Some((kafka, mut consumer)) = setup(Envelope::Debezium) else { return };
    let asides = [r#"{"ts_ms":1}"#, r#"{"source":{},"ddl":"x"}"#, r#"{"status":"BEGIN","id":"1","event_count":null}"#];
    kafka.produce("erp.transaction", &[], &asides.map(|it| ("", it)));
    kafka.produce(TOPIC, &[], &(1..=4).map(|id| change("c", id, "a")).collect::<Vec<_>>());
    consumer.run();
    assert!(consumer.notes.contains("HR.t have no schema"), "{}", consumer.notes);
    let rekeyed = (r#"{"id":6}"#.to_owned(), event("u", r#"{"id":4,"v":"a"}"#, r#"{"id":6,"v":"moved"}"#));
    let again = [change("c", 1, "a"), change("u", 1, "b"), change("c", 2, "a"), change("d", 2, "a"), tombstone(2)];
    kafka.produce(
        TOPIC,
        &[],
        &[&again[..], &[change("d", 3, "a"), tombstone(3), change("c", 5, "a"), rekeyed]].concat(),
    );
    consumer.run();
    assert_eq!(consumer.target.rows("t"), ["1|b", "5|a", "6|moved"]);

    // A truncation lies in one partition, and the rows around it in all.
    kafka.produce(TOPIC, &[], &(10..30).map(|id| change("c", id, "lost")).collect::<Vec<_>>());
    kafka.produce(TOPIC, &["-p", "1"], &[("", event("t", "null", "null"))]);
    kafka.produce(TOPIC, &[], &(25..45).map(|id| change("c", id, "kept")).collect::<Vec<_>>());
    for pass in [Pass::Next, Pass::Reload] {
        consumer.pass(pass).unwrap();
        assert_eq!(consumer.target.query("SELECT v, min(id), count(*) FROM t GROUP BY v"), ["kept|25|20"]);
    }
}

#[test]
fn a_table_without_a_key_keeps_its_duplicates_and_is_not_doubled_by_a_reload() {
    let Some((kafka, mut consumer)) = setup(Envelope::Debezium) else { return };
    let (one, two) = (r#"{"n":1}"#, r#"{"n":2}"#);
    let events = [("r", "null", one), ("c", "null", one), ("c", "null", one), ("u", one, two), ("d", one, "null")];
    kafka.produce(TOPIC, &["-p", "0"], &events.map(|(op, before, after)| ("", event(op, before, after))));
    for pass in [Pass::Next, Pass::Reload] {
        consumer.pass(pass).unwrap();
        assert_eq!(consumer.target.rows("t"), ["1", "2"]);
    }
    kafka.produce(TOPIC, &["-p", "0"], &[("", event("u", "null", one))]);
    consumer.assert_stops(&["HR.t has no key", "`key`"]);
}

#[test]
fn a_placeholder_never_overwrites_a_value() {
    let Some((kafka, mut consumer)) = setup(Envelope::Debezium) else { return };
    consumer.source.types = [("n".into(), "debezium.Decimal(9,2)".into())].into();
    let row = |n, body| format!(r#"{{"id":1,"n":"{n}","body":"{body}"}}"#);
    let (whole, partial) = (row("AA==", "long"), |n| row(n, "__debezium_unavailable_value"));
    let events =
        [event("c", "null", &whole), event("u", &whole, &partial("MDk=")), event("u", "null", &partial("z8c="))];
    kafka.produce(TOPIC, &[], &events.map(|event| (r#"{"id":1}"#, event)));
    consumer.assert_stops(&["offset 2", "column body", "placeholder", "`omit`"]);
    assert_eq!(consumer.target.rows("t"), ["1|123.45|long"]);

    consumer.source.omit = vec!["body".into()];
    consumer.run();
    assert_eq!(consumer.target.rows("t"), ["1|-123.45|long"]);
}

#[test]
fn canals_statements_apply_row_by_row() {
    let Some((kafka, mut consumer)) = setup(Envelope::Canal) else { return };
    let types = r#"{"id":"bigint(20) unsigned","price":"decimal(6,2)","at":"datetime","raw":"varbinary(4)"}"#;
    let message = |kind, data: &[String], old| {
        let (head, data) = (r#""database":"shop","table":"t","es":1,"ts":2,"id":3,"sql":"""#, data.join(","));
        let is_ddl = matches!(kind, "ALTER" | "TRUNCATE");
        let rest = format!(r#""pkNames":["id"],"mysqlType":{types},"data":[{data}],"old":{old}"#);
        ("", format!(r#"{{{head},"type":"{kind}","isDdl":{is_ddl},{rest}}}"#))
    };
    let row = |id: u64, price| format!(r#"{{"id":"{id}","price":{price},"at":"2024-05-06 03:20:00","raw":"\u0000ÿ"}}"#);
    let messages = [
        message("INSERT", &[row(9, "null")], "null"),
        message("TRUNCATE", &[], "null"),
        message("INSERT", &[row(1, "\"1.50\""), row(2, "null"), row(3, "null")], "null"),
        message("ALTER", &[], "null"),
        message("UPDATE", &[row(u64::MAX, "\"1.50\""), row(2, "\"2.0\"")], r#"[{"id":"1"},{"price":null}]"#),
        message("DELETE", &[row(3, "null")], "null"),
    ];
    kafka.produce(TOPIC, &["-p", "0"], &messages);
    consumer.run();
    consumer.target.run("SET DateStyle = 'ISO'");
    let expected = ["18446744073709551615|1.50", "2|2.00"].map(|it| format!("{it}|2024-05-06 03:20:00|\\x00ff"));
    assert_eq!(consumer.target.rows("t"), expected);

    kafka.produce(TOPIC, &[], &[change("c", 1, "a")]);
    consumer.assert_stops(&["not one of Canal's", "`envelope`"]);
}

#[test]
fn maxwells_keys_come_from_kafkas() {
    let Some((kafka, mut consumer)) = setup(Envelope::Maxwell) else { return };
    let message = |table, key: &str, kind, rest| {
        (key.to_owned(), format!(r#"{{"database":"shop","table":"{table}","type":"{kind}","ts":1,"xid":2{rest}}}"#))
    };
    let (hash, array) = (r#"{"database":"shop","table":"a","pk.id":1}"#, r#"["shop","b",[{"id":1}]]"#);
    let messages = [
        message("a", "", "bootstrap-start", r#","data":{}"#),
        message("a", hash, "bootstrap-insert", r#","data":{"id":1,"m":4.2341,"set":["x"]}"#),
        message("b", array, "insert", r#","data":{"id":1}"#),
        message("b", array, "insert", r#","data":{"id":1}"#),
        message("a", "", "table-alter", r#","old":{"columns":[]},"sql":"alter""#),
        message("a", hash, "update", r#","data":{"id":2,"m":5,"set":[]},"old":{"id":1}"#),
        message("a", hash, "insert", r#","data":{"id":3,"m":null,"set":null}"#),
        message("a", hash, "delete", r#","data":{"id":3,"m":null,"set":null}"#),
    ];
    kafka.produce("erp.maxwell", &["-p", "0"], &messages);
    consumer.run();
    assert_eq!([consumer.target.rows("a"), consumer.target.rows("b")], [["2|5|[]"], ["1"]]);
}

#[test]
fn two_databases_may_not_fill_one_table() {
    let Some((kafka, mut consumer)) = setup(Envelope::Debezium) else { return };
    kafka.produce(TOPIC, &[], &[change("c", 1, "first")]);
    consumer.run();
    let (key, value) = change("c", 1, "second");
    kafka.produce("erp.other.t", &[], &[(key, value.replace("ORCL", "OTHER"))]);
    consumer.assert_stops(&["ORCL and OTHER", "HR.t", "a job of its own"]);
    assert_eq!(consumer.target.rows("t"), ["1|first"]);
}

#[test]
fn a_key_whose_changes_would_go_unseen_is_remarked_on() {
    let Some((kafka, mut consumer)) = setup(Envelope::Debezium) else { return };
    consumer.source.key = vec!["v".into()];
    kafka.produce(TOPIC, &[], &[change("c", 1, "a"), change("u", 1, "a")]);
    consumer.run();
    assert!(consumer.notes.contains("lack the old row"), "{}", consumer.notes);
}

#[test]
fn a_name_that_postgres_keeps_for_itself_needs_a_step() {
    let Some((kafka, mut consumer)) = setup(Envelope::Json) else { return };
    kafka.produce("erp.boxes", &[], &[("", r#"{"xmin":1}"#)]);
    consumer.assert_stops(&["column xmin", "`rename`"]);
}
