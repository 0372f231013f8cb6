//! An inbox for Hive, filled by real jobs.

use std::fs;
use std::path::Path;
use std::time::Duration;

use ferry_pipeline::rows::{
    Archive, Audience, Children, Database, Flow, Format, Input, Mode, Outlook, SourceConfig, Write,
};
use ferry_pipeline::testing::{ByTable, DataInbox, HiveInbox};
use ferry_pipeline::{Batch, Pass, Result, Shed, Writer};

use crate::fixtures::*;

/// A job, and the inbox that it writes to.
pub(crate) struct Job {
    pub flow: Flow,
    pub inbox: HiveInbox,
    pub folder: Folder,
    cursor: Vec<u8>,
}

impl Job {
    pub(crate) fn new(url: &str, tables: &[&str], partition_by: &[&str]) -> Self {
        let folder = Folder::new();
        let mut source = SourceConfig::new(Database::parse(url, &folder.path("")).unwrap());
        source.tables = tables.iter().map(ToString::to_string).collect();
        let partition_by = ByTable::All(partition_by.iter().map(ToString::to_string).collect());
        let inbox = HiveInbox { partition_by, ..HiveInbox::new(folder.path("cold")) };
        Self { flow: Flow::new(Input::Tables(source)), inbox, folder, cursor: Vec::new() }
    }

    fn on_sqlite(sql: &str, partition_by: &[&str]) -> Self {
        let job = Self::new("sqlite:shop.db", &["orders"], partition_by);
        job.execute(sql);
        job
    }

    /// Of the orders up to 2024, with their items.
    pub(crate) fn archiving(mut self) -> Self {
        let Input::Tables(source) = &mut self.flow.input else { unreachable!() };
        (source.mode, source.settings.filter) = (Mode::Archive, Some("closed < '2025-01-01'".into()));
        let on = [("order_id".into(), "id".into())].into();
        source.archiving.children = vec![Children { table: "item".into(), on, children: Vec::new() }];
        self
    }

    fn execute(&self, sql: &str) {
        rusqlite::Connection::open(self.folder.path("shop.db")).unwrap().execute_batch(sql).unwrap();
    }

    fn writer() -> Writer {
        Writer { stream: "0".repeat(32), origin: "plant".into(), job: "old".into(), shard: 0, epoch: 1 }
    }

    pub(crate) fn run(&mut self) -> Result<()> {
        let mut source = self.flow.open(&self.folder.path("ledger"))?;
        let (batches, mut cursors): (Vec<Batch>, Vec<_>) =
            pass(source.as_mut(), &self.cursor, Pass::Next)?.into_iter().unzip();
        apply(self.inbox.open(&self.folder.path("journal"), &Self::writer())?.as_mut(), &batches)?;
        self.cursor = cursors.pop().unwrap_or_default();
        source.confirm(&self.cursor)?;
        while source.shed()? != Shed::Done {}
        Ok(())
    }

    fn ask(&self, question: &[u8]) -> Result<Vec<u8>> {
        self.inbox.answer(&self.folder.path("journal"), &Self::writer(), question)
    }

    fn preview(&self) -> Outlook {
        self.flow.appraise(&mut |question| self.ask(&question)).unwrap()
    }

    fn look_up(&self, key: &str) -> Vec<String> {
        let archive = Archive { name: "hq:cold".into(), ask: Box::new(|question| self.ask(&question)) };
        let (state, patience) = (self.folder.path("ledger"), Duration::from_secs(60));
        let finder = self.flow.finder(&state, vec![archive], Audience::Owner, patience).unwrap();
        let page = finder.find(None, &[key.into()], false).unwrap();
        page.found.into_iter().map(|it| it.document).chain(page.gaps.iter().map(|it| it.error.to_string())).collect()
    }

    pub(crate) fn script(&self, table: &str) -> String {
        fs::read_to_string(self.inbox.path.join(table).join("_create.sql")).unwrap()
    }

    /// Each row that Hive would see of the table: its file, and its value in the column.
    fn stored(&self, table: &str, column: &str) -> Vec<String> {
        fn walk(folder: &Path, below: &str, column: &str, out: &mut Vec<String>) {
            for entry in fs::read_dir(folder.join(below)).unwrap().map(|entry| entry.unwrap()) {
                let name = entry.file_name().into_string().unwrap();
                if entry.path().is_dir() {
                    walk(folder, &format!("{below}{name}/"), column, out);
                } else if !name.starts_with('_') {
                    let value = |row: String| serde_json::from_str::<serde_json::Value>(&row).unwrap()[column].clone();
                    let rows = as_json(&load(&entry.path(), Default::default()).unwrap());
                    out.extend(rows.into_iter().map(|row| format!("{below}{name} {}", value(row))));
                }
            }
        }
        let mut rows = Vec::new();
        walk(&self.inbox.path.join(table), "", column, &mut rows);
        rows.sort();
        rows
    }
}

const SHOP: &str = "
    CREATE TABLE orders (id INTEGER PRIMARY KEY, region TEXT, closed DATETIME, \"Net €\" NUMERIC(8,2));
    CREATE TABLE item (order_id INTEGER REFERENCES orders, region TEXT, sku TEXT);
    CREATE INDEX by_order ON item (order_id);
    INSERT INTO orders VALUES (1, 'a/b', '2024-05-06T03:20', 1.5), (2, NULL, '2024-06-01 00:00:00', 2),
        (3, 'a/b', '2025-01-01 00:00:00', NULL);
    INSERT INTO item VALUES (1, 'x', 'nut'), (1, 'x', 'nut'), (2, 'y', 'bolt'), (3, 'z', 'live')";

#[test]
fn children_follow_their_root_and_come_back_as_they_were_sent() {
    let mut job = Job::on_sqlite(SHOP, &["Region", "month(closed)"]).archiving();
    let live = job.look_up("1");
    job.run().unwrap();
    assert_eq!(
        job.stored("item", "sku"),
        [
            "orders_region=__HIVE_DEFAULT_PARTITION__/closed_month=2024-06/part-000001.parquet \"bolt\"",
            "orders_region=a%2Fb/closed_month=2024-05/part-000002.parquet \"nut\"",
            "orders_region=a%2Fb/closed_month=2024-05/part-000002.parquet \"nut\"",
        ]
    );
    assert_eq!(job.folder.names("cold"), ["item", "orders"]);

    // The tables' folders are all that a lookup needs.
    fs::remove_dir_all(job.folder.path("journal")).unwrap();
    assert!(live[0].contains("\"2024-05-06T03:20\""), "{live:?}");
    assert_eq!(job.look_up("1"), live);
    job.inbox.read_back = false;
    assert!(job.look_up("1")[0].contains("read_back"));
}

#[test]
fn a_preview_shows_the_ddl_that_a_run_writes_and_what_changes_in_it() {
    let mut job = Job::on_sqlite(SHOP, &["region", "year(closed)"]);
    job.inbox.location = Some("hdfs://nn/it's/".into());
    job.flow.target.naming.schema = Some("ODS".into());
    let Outlook { ddl, warnings, faults } = job.preview();
    let create = "CREATE EXTERNAL TABLE IF NOT EXISTS `ods`.`orders` (\n  `id` BIGINT,\n  `closed` TIMESTAMP,\n  \
                  `net__` DECIMAL(8,2)\n)\nPARTITIONED BY (`region` STRING, `closed_year` INT)\nSTORED AS PARQUET\n\
                  LOCATION 'hdfs://nn/it\\047s/ods.orders'";
    assert_eq!(ddl, ["CREATE DATABASE IF NOT EXISTS `ods`", create, "MSCK REPAIR TABLE `ods`.`orders`"]);
    assert_eq!(warnings, ["column Net € of table ODS.orders is net__ in Hive"]);
    assert!(faults.is_empty() && !job.inbox.path.exists());
    job.run().unwrap();
    assert!(job.script("ods.orders").ends_with(&(ddl.join(";\n") + ";\n")));

    job.execute("ALTER TABLE orders ADD note TEXT");
    assert!(job.preview().warnings[1].contains("drop it in Hive"));
    job.run().unwrap();
    assert!(job.script("ods.orders").contains("`note` STRING"));
}

#[test]
fn only_a_replace_partitions_a_table_anew() {
    let mut job = Job::on_sqlite(SHOP, &["year(closed)"]);
    job.run().unwrap();
    (job.inbox.partition_by, job.flow.target.write) = (ByTable::default(), Some(Write::Append));
    assert!(job.preview().faults[0].contains("partitions by [year(closed)]"));
    assert_refused(job.run(), &["partitions by [year(closed)]"]);

    job.flow.target.write = Some(Write::Replace);
    job.run().unwrap();
    assert_eq!(job.folder.names("cold/orders"), ["_create.sql", "_ferry.json", "part-000003.parquet"]);
    assert_eq!(job.stored("orders", "id").len(), 3);
}

#[test]
fn what_hive_would_not_show_exactly_is_refused_and_changes_nothing() {
    for (change, words) in [
        ("UPDATE orders SET closed = 'secret' WHERE id = 3", ["column closed", "TIMESTAMP"]),
        ("UPDATE orders SET \"Net €\" = 1.255 WHERE id = 1", ["column net__", "DECIMAL(8,2)"]),
        ("UPDATE orders SET region = '' WHERE id = 1", ["column region", "NULL in Hive"]),
        ("UPDATE orders SET region = 'secret' || hex(zeroblob(200))", ["orders", "too long"]),
        ("ALTER TABLE orders ADD \"net $\" TEXT", ["two columns", "net__"]),
        ("ALTER TABLE orders DROP region", ["column region", "lacks"]),
    ] {
        let mut job = Job::on_sqlite(SHOP, &["region"]);
        job.run().unwrap();
        let before = job.stored("orders", "closed");
        job.execute(change);
        assert_refused(job.run(), &words);
        assert_eq!((job.stored("orders", "closed"), job.folder.names("cold")), (before, vec!["orders".into()]));
    }
}

#[test]
fn an_inbox_takes_only_its_tables_and_no_folder_of_another_program() {
    let mut job = Job::on_sqlite(SHOP, &[]);
    job.inbox.tables = Some(vec!["item*".into()]);
    assert_refused(job.run(), &["does not accept table orders"]);
    job.inbox.tables = None;
    job.folder.put("cold/orders/theirs.parquet", "");
    assert_refused(job.run(), &["_ferry.json", "not empty"]);
}

#[test]
fn a_rule_that_can_never_apply_is_found_without_a_job() {
    for rules in [&["week(closed)"][..], &["month(closed"], &["day()"], &["a", "A"]] {
        assert_refused(Job::new("sqlite:shop.db", &[], rules).inbox.validate(), &["partition_by"]);
    }
}

#[test]
fn plain_parquet_files_refuse_an_archive() {
    let job = Job::on_sqlite(SHOP, &[]).archiving();
    let batches = batches(job.flow.open(&job.folder.path("ledger")).unwrap().as_mut()).unwrap();
    let inbox = DataInbox { path: job.folder.path("out"), format: Format::Parquet, encoding: None };
    let mut sink = inbox.open(&job.folder.path("journal"), &Job::writer()).unwrap();
    assert_refused(apply(sink.as_mut(), &batches), &["format = \"hive\""]);
}
