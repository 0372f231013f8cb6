//! Ordinary jobs into HBase. The gateway is a stand-in.

use std::path::Path;
use std::time::Duration;

use ferry_pipeline::rows::{Archive, Audience, Finder, Flow, Input, Mode, OnError, Outlook, Step, Write};
use ferry_pipeline::testing::{ByTable, Gateway, HBaseInbox, LogSource, Syntax};
use ferry_pipeline::{Batch, Cursor, ErrorKind, Finding, Pass, Result, Sink};
use ferry_test_servers::{HBaseFault, MockHBase};

use crate::fixtures::{Db, Job, apply, read_all};

/// A job from a database into HBase.
#[derive(Clone)]
pub(crate) struct Loader {
    pub job: Job,
    pub steps: Vec<Step>,
    pub inbox: HBaseInbox,
    cursor: Cursor,
}

impl Loader {
    pub(crate) fn new(source: &Db, hbase: &MockHBase) -> Self {
        let inbox = HBaseInbox::new(gateway(&hbase.url()));
        Self { job: Job::new(source, source), steps: Vec::new(), inbox, cursor: Cursor::new() }
    }

    pub(crate) fn keyed(mut self, template: &str) -> Self {
        self.inbox.row_key = ByTable::All(template.into());
        self
    }

    fn following(mut self, mode: Mode) -> Self {
        (self.job.source.mode, self.job.source.owner) = (mode, "plant/sync".into());
        self
    }

    /// Another node's job, into the same inbox.
    pub(crate) fn beside(&self, origin: &str, source: &Db) -> Self {
        let mut other = self.clone();
        other.job.source.database = crate::fixtures::database(&source.url);
        (other.job.writer.origin, other.job.writer.stream) = (origin.into(), format!("{:032x}", 99));
        other
    }

    pub(crate) fn flow(&self) -> Flow {
        Flow { steps: self.steps.clone(), ..self.job.flow() }
    }

    pub(crate) fn sink(&self) -> Box<dyn Sink> {
        self.inbox.open(&self.job.state.path().join("inbox"), &self.job.writer).unwrap()
    }

    pub(crate) fn deliver(&self, batches: &[Batch]) -> Result<()> {
        apply(self.sink().as_mut(), batches)
    }

    pub(crate) fn run(&mut self) -> Result<()> {
        let mut source = self.flow().open(self.job.state.path())?;
        source.start(&self.cursor, Pass::Next)?;
        let (batches, mut cursors): (Vec<_>, Vec<_>) = read_all(source.as_mut())?.into_iter().unzip();
        self.deliver(&batches)?;
        self.cursor = cursors.pop().unwrap_or(self.cursor.clone());
        Ok(())
    }

    fn ask(&self, question: &[u8]) -> Result<Vec<u8>> {
        self.inbox.answer(&self.job.state.path().join("inbox"), &self.job.writer, question)
    }

    pub(crate) fn outlook(&self) -> Outlook {
        self.flow().appraise(&mut |question| self.ask(&question)).unwrap()
    }

    pub(crate) fn finder(&self) -> Finder<'_> {
        let archives = vec![Archive { name: "hq:cold".into(), ask: Box::new(|it: Vec<u8>| self.ask(&it)) }];
        self.flow().finder(self.job.state.path(), archives, Audience::Owner, Duration::from_secs(60)).unwrap()
    }
}

fn gateway(url: &str) -> Gateway {
    Gateway::parse(url, Path::new("/")).unwrap()
}

/// Each row as its key and its cells, without Ferry's own.
pub(crate) fn rows(hbase: &MockHBase, table: &str) -> Vec<String> {
    let show = |(column, value): (String, Vec<u8>)| format!(" {column}={}", String::from_utf8_lossy(&value));
    let rows = hbase.rows(table).into_iter();
    rows.map(|(key, cells)| key + &cells.into_iter().filter(|it| it.0 != "d:_ferry").map(show).collect::<String>())
        .collect()
}

#[track_caller]
pub(crate) fn assert_refused<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.map(drop).unwrap_err();
    assert!(error.kind == kind && error.to_string().contains(words), "{words:?} is not in: {error:?}");
}

fn small_table() -> (MockHBase, Db, Loader) {
    let (hbase, mut source) = (MockHBase::start(), Db::sqlite());
    source.run("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b')");
    let loader = Loader::new(&source, &hbase).keyed("{id}");
    (hbase, source, loader)
}

#[test]
fn a_replace_leaves_just_the_sources_rows_and_what_is_not_ferrys() {
    let (hbase, mut source, mut loader) = small_table();
    hbase.create("t", &["d", "other"], &[]);
    loader.run().unwrap();
    hbase.put("t", "1", "other:seen", "yes");
    hbase.put("t", "theirs", "d:v", "x");
    source.run("DELETE FROM t WHERE id = 1; UPDATE t SET v = NULL; INSERT INTO t VALUES (3, '')");
    loader.run().unwrap();
    assert_eq!(rows(&hbase, "t"), ["1 other:seen=yes", "2 d:id=2", "3 d:id=3 d:v=", "theirs d:v=x"]);
    assert_eq!(hbase.open_scanners(), 0);
}

#[test]
fn changes_bring_deletions_new_keys_and_mapped_fields() {
    let (hbase, mut source, loader) = small_table();
    let mut loader = loader.following(Mode::Trigger).keyed("{id|salt:16}-{id|pad:4}");
    loader.steps = vec![toml::from_str("rename = { v = \"name\" }").unwrap()];
    loader.inbox.prefix = "cold:erp_".into();
    loader.run().unwrap();
    assert_eq!(rows(&hbase, "cold:erp_t"), ["07-0001 d:id=1 d:name=a", "13-0002 d:id=2 d:name=b"]);
    source.run("UPDATE t SET id = 3 WHERE id = 1; UPDATE t SET v = NULL WHERE id = 2");
    loader.run().unwrap();
    assert_eq!(rows(&hbase, "cold:erp_t"), ["11-0003 d:id=3 d:name=a", "13-0002 d:id=2"]);

    hbase.drop_table("cold:erp_t");
    source.run("DELETE FROM t");
    assert_refused(loader.run(), ErrorKind::Config, "has been dropped");
}

#[test]
fn a_log_brings_truncations_and_lost_columns() {
    let (hbase, Some(mut source)) = (MockHBase::start(), Db::postgres()) else { return };
    source.run(
        "CREATE TABLE t (id int PRIMARY KEY, v text, w text); INSERT INTO t VALUES (1, 'a', 'x');
         CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL; INSERT INTO bag VALUES (7)",
    );
    let mut loader = Loader::new(&source, &hbase).keyed("{id}").following(Mode::Log);
    loader.run().unwrap();
    source.run(
        "INSERT INTO t VALUES (2, 'b', 'x'); TRUNCATE t; INSERT INTO t VALUES (3, 'c', 'x'), (4, 'd', 'x');
         DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (3, 'again', 'x'); INSERT INTO bag VALUES (7)",
    );
    loader.run().unwrap();
    source.run("ALTER TABLE t DROP w");
    source.run("UPDATE t SET v = 'e' WHERE id = 4");
    loader.run().unwrap();
    assert_eq!(rows(&hbase, "t"), ["3 d:id=3 d:v=again d:w=x", "4 d:id=4 d:v=e"]);
    assert_eq!(rows(&hbase, "bag").len(), 2);

    source.run("DELETE FROM bag");
    assert_refused(loader.run(), ErrorKind::Config, "table bag has no key");
}

#[test]
fn a_unit_that_is_written_again_doubles_nothing() {
    let (hbase, mut source) = (MockHBase::start(), Db::sqlite());
    source.run("CREATE TABLE a (n INTEGER PRIMARY KEY, s TEXT); CREATE TABLE b (n INTEGER, s TEXT)");
    source.run("INSERT INTO b VALUES (1, 'twin'), (1, 'twin')");
    source.fill("a", 1500);
    let mut loader = Loader::new(&source, &hbase);
    loader.job.target.write = Some(Write::Append);
    let batches = loader.job.batches().unwrap();
    loader.deliver(&batches[..1]).unwrap();
    assert_eq!(hbase.tables(), [""; 0], "a unit waits until it is whole");

    hbase.fail("PUT /b/", HBaseFault::WriteOneRow);
    assert_refused(loader.deliver(&batches[1..]), ErrorKind::Unavailable, "write to table b");
    assert_eq!((loader.sink().position().applied, rows(&hbase, "b").len()), (0, 1));
    hbase.fail("PUT /a/", HBaseFault::Refuse(503));
    loader.deliver(&batches[1..]).unwrap();
    assert_eq!(loader.sink().position().applied, batches.len() as u64);
    assert_eq!(["a", "b"].map(|table| rows(&hbase, table).len()), [1500, 2]);
    assert!(hbase.take_requests().len() < 100, "rows go in batches");
}

#[test]
fn a_second_row_of_one_key_is_refused_unless_the_job_merges() {
    let (hbase, mut source, mut loader) = small_table();
    loader.job.target.write = Some(Write::Append);
    loader.run().unwrap();
    source.run("UPDATE t SET v = 'c'");
    assert_refused(loader.run(), ErrorKind::BadData, "have the same key");
    assert_eq!(rows(&hbase, "t"), ["1 d:id=1 d:v=a", "2 d:id=2 d:v=b"]);

    let mut loader = loader.keyed("{v}");
    (loader.job.source.settings.key, loader.job.target.write) = (vec!["v".into()], Some(Write::Replace));
    assert_refused(loader.run(), ErrorKind::BadData, "have the same key");
    loader.job.target.write = Some(Write::Merge);
    loader.job.target.naming.table = Some("merged".into());
    loader.run().unwrap();
    assert_eq!(rows(&hbase, "merged"), ["c d:id=2 d:v=c"]);
}

#[test]
fn keys_and_names_that_mean_something_in_a_url_stay_text() {
    let (hbase, mut source) = (MockHBase::start(), Db::sqlite());
    source.run(r#"CREATE TABLE t (k TEXT PRIMARY KEY, "a,b/c%2F+*" TEXT)"#);
    let keys = ["schema", "scanner", "", ".", "..", "a*", "a", "a,z", "a/d", "%41", "a+b", "a b", "港?&=#;", "/\\"];
    keys.iter().for_each(|key| source.run(&format!("INSERT INTO t VALUES ('{key}', 'x')")));
    let mut loader = Loader::new(&source, &hbase);
    loader.run().unwrap();
    source.run(r#"UPDATE t SET "a,b/c%2F+*" = NULL"#);
    loader.run().unwrap();
    let cells = hbase.rows("t").into_values().map(|cells| cells.len());
    assert_eq!(cells.collect::<Vec<_>>(), [2; 14]);

    source.run("DELETE FROM t");
    for key in keys {
        let page = loader.finder().find(None, &[key.into()], false).unwrap();
        assert_eq!((&page.gaps[..], &page.found[0].key[..]), (&[][..], &[key.to_owned()][..]));
    }
    loader.run().unwrap();
    assert_eq!(rows(&hbase, "t"), [""; 0]);
}

#[test]
fn a_sweep_outlasts_scanners_that_are_lost_or_cut_short() {
    let (hbase, mut source, mut loader) = small_table();
    source.run("INSERT INTO t VALUES (3, 'c'), (4, 'd')");
    loader.run().unwrap();
    source.run("DELETE FROM t WHERE id > 1");
    for fault in [HBaseFault::Refuse(404), HBaseFault::CutShort, HBaseFault::Refuse(410), HBaseFault::CutShort] {
        hbase.fail("GET /t/scanner/", fault);
    }
    loader.run().unwrap();
    hbase.take_requests();
    assert_eq!(rows(&hbase, "t"), ["1 d:id=1 d:v=a"]);
}

#[test]
fn a_table_is_one_jobs_unless_origins_share_it() {
    let (hbase, mut source, mut loader) = small_table();
    let mut theirs = Db::sqlite();
    theirs.run("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'z')");
    loader.run().unwrap();
    let mut rival = loader.beside("plant2", &theirs);
    assert_refused(rival.run(), ErrorKind::NotAllowed, "belongs to job sync of plant");
    let page = rival.finder().find(None, &["2".into()], false).unwrap();
    assert!(page.found.is_empty() && page.gaps[0].error.cause.contains("belongs to"));

    hbase.drop_table("t");
    for loader in [&mut rival, &mut loader] {
        loader.job.target.origin_column = Some("site".into());
        loader.run().unwrap();
    }
    source.run("DELETE FROM t WHERE id = 1");
    loader.run().unwrap();
    assert_eq!(rows(&hbase, "t"), ["plant#2 d:id=2 d:site=plant d:v=b", "plant2#1 d:id=1 d:site=plant2 d:v=z"]);
    assert!(rival.finder().find(None, &["2".into()], false).unwrap().found.is_empty());
}

#[test]
fn only_a_replace_changes_the_row_key() {
    let (hbase, _source, mut loader) = small_table();
    loader.run().unwrap();
    let mut loader = loader.keyed("{id|pad:3}");
    loader.job.target.write = Some(Write::Merge);
    assert_refused(loader.run(), ErrorKind::Config, "was written by the row key {id}");
    loader.job.target.write = Some(Write::Replace);
    loader.run().unwrap();
    assert_eq!(rows(&hbase, "t"), ["001 d:id=1 d:v=a", "002 d:id=2 d:v=b"]);
}

#[test]
fn a_preview_foretells_what_a_run_is_refused() {
    let (hbase, _source, loader) = small_table();
    assert_eq!(loader.outlook(), Outlook { ddl: vec!["create 't', 'd'".into()], ..Outlook::default() });
    assert!(!loader.job.state.path().join("inbox").exists());
    hbase.create("old_t", &["cf"], &[]);
    let check = |change: fn(&mut Loader), kind, words: &str| {
        let mut loader = loader.clone();
        change(&mut loader);
        assert!(loader.outlook().faults.concat().contains(words), "{words}");
        assert_refused(loader.run(), kind, words);
    };
    check(|it| it.inbox.tables = Some(vec!["a*".into()]), ErrorKind::NotAllowed, "does not accept table t");
    check(|it| it.inbox.create = false, ErrorKind::NotAllowed, "may not create");
    check(|it| it.inbox.prefix = "old_".into(), ErrorKind::Config, "alter 'old_t', 'd'");
    check(|it| it.inbox.row_key = ByTable::All("{v}".into()), ErrorKind::Config, "not in the key");
    check(|it| it.job.target.naming.table = Some("cold:t".into()), ErrorKind::Config, "no HBase table can be named");
    check(|it| it.job.target.origin_column = Some("v".into()), ErrorKind::Config, "another `origin_column`");
    assert_eq!(hbase.tables(), ["old_t"]);

    let mut loader = loader;
    (loader.inbox.prefix, loader.inbox.column_family, loader.inbox.create) = ("old_".into(), "cf".into(), false);
    assert_eq!(loader.outlook(), Outlook::default());
    loader.run().unwrap();
    assert_eq!(hbase.rows("old_t")["1"]["cf:v"], b"a");
}

#[test]
fn check_tries_the_login_and_a_dead_gateway_is_passed_over() {
    let (hbase, _source, mut loader) = small_table();
    hbase.demand_login("Basic bWU6cEB3");
    let [Finding::Fault(error)] = &loader.inbox.check()[..] else { panic!("a fault") };
    assert_eq!(error.kind, ErrorKind::NotAllowed);

    // It holds its port, and does not listen.
    let dead = tokio::net::TcpSocket::new_v4().unwrap();
    dead.bind(([127, 0, 0, 1], 0).into()).unwrap();
    loader.inbox.gateway = gateway(&hbase.url().replace("//", &format!("//me:p%40w@{},", dead.local_addr().unwrap())));
    assert!(matches!(&loader.inbox.gateway.check()[..], [Finding::Fine(text)] if !text.contains("p%40w")));
    loader.run().unwrap();
    assert_eq!(rows(&hbase, "t").len(), 2);

    loader.inbox.prefix = "hbase:".into();
    assert_refused(loader.inbox.validate(), ErrorKind::Config, "`prefix`");
}

#[test]
fn lines_that_do_not_parse_stop_the_job_or_get_a_table() {
    let (hbase, _source, loader) = small_table();
    let (logs, mut target) = (tempfile::tempdir().unwrap(), loader.job.target.clone());
    std::fs::write(logs.path().join("a.log"), "1\nodd\n").unwrap();
    (target.write, target.naming.table) = (Some(Write::Append), Some("lines".into()));
    let mut send = |on_error| {
        target.on_error = on_error;
        let input = Input::from(LogSource::new(logs.path(), Syntax::Regex(r"^(?<n>\d+)$".into())));
        let (flow, state) = (Flow { target: target.clone(), ..Flow::new(input) }, tempfile::tempdir().unwrap());
        let mut source = flow.open(state.path())?;
        source.start(&[], Pass::Next)?;
        apply(loader.sink().as_mut(), read_all(source.as_mut())?.iter().map(|(batch, _)| batch))
    };
    assert_refused(send(OnError::Stop), ErrorKind::BadData, "a.log, line 2");
    send(OnError::Quarantine).unwrap();
    assert!(matches!(&rows(&hbase, "lines")[..], [row] if row.contains(" d:n=1")));
    assert!(matches!(&rows(&hbase, "lines_rejects")[..], [row] if row.contains(" d:_ferry_text=odd")));
}
