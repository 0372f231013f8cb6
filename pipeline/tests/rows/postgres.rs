//! What is particular to PostgreSQL.

use ferry_pipeline::{ErrorKind, Finding, Pass};
use ferry_test_servers::Postgres;

use crate::fixtures::{Db, Job, apply, database, read, read_all};

fn pair() -> Option<(Db, Db)> {
    Db::postgres().zip(Db::postgres())
}

fn faults(findings: Vec<Finding>) -> Vec<String> {
    let fault = |finding| if let Finding::Fault(error) = finding { Some(error.to_string()) } else { None };
    findings.into_iter().filter_map(fault).collect()
}

#[test]
fn a_server_that_stops_is_unavailable_until_it_returns() {
    let Some(mut server) = Postgres::start() else { return };
    let (mut source, target) = (Db::connect(server.new_database(), None), Db::connect(server.new_database(), None));
    source.run("CREATE TABLE item (id int PRIMARY KEY, code text); CREATE TABLE later (id int)");
    source.fill("item", 3500);
    let job = Job::new(&source, &target);
    let (mut reading, mut sink) = (job.start(&[], Pass::Next).unwrap(), job.sink());
    let (first, cursor) = read(reading.as_mut()).unwrap().unwrap();
    apply(sink.as_mut(), [&first]).unwrap();
    let (second, _) = read(reading.as_mut()).unwrap().unwrap();
    sink.stage(1, &second).unwrap();

    server.stop();
    assert_eq!(read_all(reading.as_mut()).unwrap_err().kind, ErrorKind::Unavailable);
    assert!(reading.read().is_err(), "a broken pass looks complete");
    assert_eq!(sink.commit(2, &[]).unwrap_err().kind, ErrorKind::Unavailable);
    job.assert_refused(ErrorKind::Unavailable, &["127.0.0.1"]);
    assert_eq!(job.inbox.open(&job.writer).err().unwrap().kind, ErrorKind::Unavailable);
    assert_eq!(faults(job.source.database.check()).len(), 1);

    server.restart();
    reading.start(&cursor, Pass::Resume).unwrap();
    apply(job.sink().as_mut(), read_all(reading.as_mut()).unwrap().iter().map(|(batch, _)| batch)).unwrap();
    assert!(Db::connect(target.url, None).rows("item") == Db::connect(source.url, None).rows("item"));
}

#[test]
fn a_run_reads_one_snapshot_and_readers_keep_theirs() {
    let Some((mut source, mut target)) = pair() else { return };
    source.run("CREATE TABLE a (id int); CREATE TABLE b (id int); INSERT INTO b VALUES (1)");
    target.run("CREATE TABLE b (id int); INSERT INTO b VALUES (0); GRANT SELECT ON b TO PUBLIC");
    let job = Job::new(&source, &target);
    let mut reading = job.start(&[], Pass::Next).unwrap();
    source.run("UPDATE b SET id = 2");
    target.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT * FROM b");

    apply(job.sink().as_mut(), read_all(reading.as_mut()).unwrap().iter().map(|(batch, _)| batch)).unwrap();
    assert_eq!(target.rows("b"), ["0"]);
    target.run("COMMIT");
    assert_eq!(target.query("SELECT id, has_table_privilege('public', 'b', 'SELECT') FROM b"), ["1|t"]);
}

#[test]
fn a_table_reloaded_as_the_run_starts_is_not_taken_for_empty() {
    let Some((mut source, target)) = pair() else { return };
    source.run("CREATE TABLE price AS SELECT 1 AS id");
    source.run("BEGIN; TRUNCATE price; INSERT INTO price VALUES (2)");
    let job = Job::new(&source, &target);
    std::thread::scope(|scope| {
        let run = scope.spawn(|| job.assert_refused(ErrorKind::Unavailable, &["price changed"]));
        let waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))";
        while source.query(waiting).is_empty() && !run.is_finished() {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        source.run("COMMIT");
    });
    assert_eq!(job.run().unwrap()[0].rows, Some(1));
}

#[test]
fn any_key_resumes() {
    let Some((mut source, mut target)) = pair() else { return };
    source.run(
        "CREATE TYPE mood AS ENUM ('sad', 'glad');
         CREATE TABLE odd (a mood, b bytea, c real, d timestamptz, e bool, f char(5), g int[], filler text,
                           PRIMARY KEY (a, b, c, d, e, f, g));
         INSERT INTO odd SELECT (ARRAY['sad', 'glad'])[i % 2 + 1]::mood, '\\x5c27', 0.1, '2024-05-06', true, 'a\\''',
                                ARRAY[i], repeat('x', 1000) FROM generate_series(1, 3500) i",
    );
    let job = Job::new(&source, &target);
    let (mut cursor, mut sink) = (Vec::new(), job.sink());
    for _ in 0..4 {
        let (batch, next) = read(job.start(&cursor, Pass::Resume).unwrap().as_mut()).unwrap().unwrap();
        apply(sink.as_mut(), [&batch]).unwrap();
        cursor = next;
    }
    assert!(target.rows("odd") == source.rows("odd"));
}

#[test]
fn unusual_tables_are_copied_once() {
    let Some((mut source, mut target)) = pair() else { return };
    let schema = "
        CREATE SCHEMA hr; CREATE TYPE hr.mood AS ENUM ('', 'it''s blue'); CREATE DOMAIN hr.code AS varchar(3);
        CREATE TABLE hr.staff (id int GENERATED ALWAYS AS IDENTITY, twice int GENERATED ALWAYS AS (id * 2) STORED,
                               mood hr.mood, code hr.code) PARTITION BY RANGE (id);
        CREATE TABLE hr.staff_all PARTITION OF hr.staff DEFAULT;
        CREATE TABLE hr.base (id int); CREATE TABLE hr.derived () INHERITS (hr.base);";
    source.run(schema);
    source.run("INSERT INTO hr.staff (mood, code) VALUES ('it''s blue', 'abc'); INSERT INTO hr.derived VALUES (1)");
    source.run("CREATE TABLE hr.till AS SELECT 1234.5::money AS cash");
    target.run(schema);
    let mut job = Job::new(&source, &target);
    job.source.tables = vec!["hr.*".into()];
    assert!(matches!(&job.source.check()[..], [Finding::Fine(_), Finding::Warning(text)] if text.contains("hr.mood")));

    for schema in ["hr", "hr", "fresh"] {
        job.target.naming.schema = Some(schema.into());
        assert_eq!(job.run().unwrap().len(), 4);
        assert_eq!(target.rows(&format!("{schema}.staff")), ["1|2|it's blue|abc"]);
        assert_eq!(target.rows(&format!("{schema}.till")), ["1234.50"]);
    }
    assert_eq!(target.rows("hr.base"), ["1"]);
    job.target.naming.schema = Some("pg_catalog".into());
    job.assert_refused(ErrorKind::NotAllowed, &["own schemas"]);
    job.target.naming.schema = Some("hr".into());
    job.inbox.tables = Some(vec!["*".into()]);
    job.assert_refused(ErrorKind::NotAllowed, &["hr.base"]);
}

#[test]
fn a_name_that_would_be_cut_short_is_refused() {
    let (mut source, Some(mut target)) = (Db::sqlite(), Db::postgres()) else { return };
    let name = "仓库每日入库出库数量汇总统计结果备注说明字段";
    source.run(&format!("CREATE TABLE store ({name}甲 int, {name}乙 int)"));
    Job::new(&source, &target).assert_refused(ErrorKind::BadData, &["store", name, "63 bytes"]);
    assert!(target.tables().is_empty());
}

#[test]
fn a_trigger_can_neither_swallow_rows_nor_leak_them() {
    let Some((mut source, mut target)) = pair() else { return };
    source.run("CREATE TABLE person AS SELECT 'confidential' AS name");
    let function =
        |body| format!("CREATE OR REPLACE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {body}; END$$");
    target.run(&function("RETURN NULL"));
    target.run(
        "CREATE TABLE person (name text); CREATE TRIGGER t BEFORE INSERT ON person FOR EACH ROW EXECUTE FUNCTION f()",
    );
    let job = Job::new(&source, &target);
    job.assert_refused(ErrorKind::BadData, &["person", "0 rows, not the 1"]);
    target.run(&function("RAISE '%', NEW.name USING ERRCODE = '42501'"));
    assert!(!job.assert_refused(ErrorKind::NotAllowed, &["person"]).cause.contains("confidential"));
}

#[test]
fn check_names_missing_grants_and_those_it_names_suffice() {
    let Some((mut source, mut target)) = pair() else { return };
    source.run("CREATE ROLE clerk LOGIN; CREATE TABLE pay AS SELECT 1 AS id");
    target.run("CREATE TABLE pay (id int); REVOKE CREATE ON SCHEMA public FROM PUBLIC");
    let mut job = Job::new(&source, &target);
    job.source.database = database(&source.url.replace("ferry@", "clerk@"));
    job.inbox.database = database(&target.url.replace("ferry@", "clerk@"));
    job.inbox.tables = Some(vec!["pay".into()]);
    assert!(faults(job.source.check()).concat().contains("SELECT"));
    let missing = faults(job.inbox.check());
    assert!(missing[0].contains("grant CREATE on schema public") && missing[1].contains("SELECT, INSERT and DELETE"));

    source.run("GRANT SELECT ON pay TO clerk");
    target.run("GRANT CREATE ON SCHEMA public TO clerk; GRANT SELECT, INSERT, DELETE ON pay TO clerk");
    assert_eq!([faults(job.source.check()), faults(job.inbox.check())].concat(), [""; 0]);
    job.run().unwrap();
    assert_eq!(target.rows("pay"), ["1"]);

    source.run("ALTER TABLE pay ENABLE ROW LEVEL SECURITY");
    job.assert_refused(ErrorKind::NotAllowed, &["row-level security"]);
}

/// These types take the binary format of `COPY`, in which Ferry does the spelling. The server's own is the judge.
#[test]
fn numbers_and_times_are_spelled_and_read_as_the_server_does_it() {
    let (Some(mut source), Some(mut target), Some(mut as_text)) = (Db::postgres(), Db::postgres(), Db::postgres())
    else {
        return;
    };
    source.run(
        "SELECT setseed(0.5);
         CREATE TABLE plain AS SELECT n, (random() * 1e15 - 5e14)::numeric * 10::numeric ^ (n % 60 - 40) AS free,
             round((random() * 2 - 1)::numeric * 10::numeric ^ (n % 9), n % 7) AS scaled, (n % 3 * 10000)::numeric(9, 2) AS fixed,
             date '0001-01-01' + (random() * 3652058)::int AS day,
             timestamp '1900-01-01' + random() * interval '200 years' AS wall,
             date_trunc('milliseconds', timestamptz '0001-01-02' + random() * interval '9990 years') AS instant
         FROM generate_series(1, 3000) n;
         CREATE TABLE odd AS SELECT * FROM plain LIMIT 0;
         INSERT INTO odd VALUES (1, 'NaN', 'Infinity', 0, 'infinity', '-infinity', 'infinity'),
             (2, '-Infinity', 1e-300, -0.01, '-infinity', '4713-01-01 00:00:00.1 BC', '0001-12-31 23:59:59+00 BC'),
             (3, 1e300, 0.000, NULL, '5874897-12-31', '294276-12-31 23:59:59.999999', '10000-01-01 00:00+00'),
             (4, 10000, 0.0001, 9999, '0001-02-29 BC', '1999-12-31 23:59:59.999999', '2000-01-01 00:00+00');
         CREATE TABLE mixed AS (TABLE plain LIMIT 2000) UNION ALL TABLE odd UNION ALL (TABLE plain OFFSET 2000)",
    );
    let texts = "(n int, free text, scaled text, fixed text, day text, wall text, instant text)";
    as_text.run(&format!("CREATE TABLE plain {texts}; CREATE TABLE odd {texts}; CREATE TABLE mixed {texts}"));
    Job::new(&source, &target).run().unwrap();
    Job::new(&source, &as_text).run().unwrap();

    [&mut source, &mut target].into_iter().for_each(|side| side.run("SET timezone = 'UTC'"));
    for table in ["plain", "odd", "mixed"] {
        assert_eq!(as_text.rows(table), source.rows(table));
        assert_eq!(target.rows(table), source.rows(table));
    }
}
