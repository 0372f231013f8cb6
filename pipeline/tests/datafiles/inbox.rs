//! An inbox with a `format`. Dropping a sink stands in for a crash.

use std::fs;

use ferry_pipeline::rows::{DataSource, Format, Write};
use ferry_pipeline::testing::DataInbox;
use ferry_pipeline::{Batch, Sink, Writer};

use crate::fixtures::*;

fn open(folder: &Folder, job: &str, epoch: u64) -> Box<dyn Sink> {
    let stream = format!("{:016x}{epoch:016x}", job.len());
    let writer = Writer { stream, origin: "plant".into(), job: job.into(), shard: 0, epoch };
    let inbox = DataInbox { path: folder.path("out"), format: Format::Csv, encoding: Some("gbk".into()) };
    inbox.open(&folder.path("journal"), &writer).unwrap()
}

fn unit(table: &str, write: Write, content: &str) -> Vec<Batch> {
    let folder = Folder::new();
    let source = DataSource::file(folder.put("in.csv", content)).unwrap();
    batches(source.snapshot_as(Some(table.into()), write).unwrap().as_mut()).unwrap()
}

#[test]
fn a_unit_arrives_once_and_whole_whenever_the_sink_dies() {
    let content = format!("n\r\n{}", format!("{}\r\n", "x".repeat(1000)).repeat(2500));
    let (folder, batches) = (Folder::new(), unit("t", Write::Append, &content));
    assert_eq!(batches.len(), 3);
    for (number, batch) in (0..).zip(&batches) {
        open(&folder, "job", 1).stage(number, batch).unwrap();
        let mut sink = open(&folder, "job", 1);
        assert_eq!((sink.position().staged, sink.position().applied), (number, 0));
        assert!(folder.names("out").is_empty());
        apply(sink.as_mut(), std::slice::from_ref(batch)).unwrap();
    }
    assert!(fs::read_to_string(folder.path("out/t.000001.csv")).unwrap() == content);

    fs::remove_file(folder.path("out/t.000001.csv")).unwrap();
    let mut sink = open(&folder, "job", 1);
    assert_eq!(sink.position().applied, 3);
    apply(sink.as_mut(), &unit("t", Write::Append, "n\n1")).unwrap();
    assert_eq!(folder.names("out"), ["t.000002.csv"]);
    assert!(folder.names("journal").iter().all(|name| name.starts_with("journal.db")));
}

#[test]
fn a_rename_that_was_committed_is_made_at_the_next_opening() {
    let folder = Folder::new();
    folder.put("out/t.csv/in-the-way", "");
    assert_refused(apply(open(&folder, "job", 1).as_mut(), &unit("t", Write::Replace, "n\n港")), &["t.csv"]);
    fs::remove_dir_all(folder.path("out/t.csv")).unwrap();
    assert_eq!(open(&folder, "job", 1).position().applied, 1);
    assert_eq!(fs::read(folder.path("out/t.csv")).unwrap(), b"n\r\n\xb8\xdb\r\n");
}

#[test]
fn a_replaced_file_belongs_to_one_job_and_outlasts_a_refusal() {
    let folder = Folder::new();
    let mut sink = open(&folder, "job", 1);
    apply(sink.as_mut(), &unit("t", Write::Replace, "n\n1")).unwrap();
    apply(sink.as_mut(), &unit("t", Write::Replace, "n\n2")).unwrap();
    assert_refused(apply(sink.as_mut(), &unit("t", Write::Replace, "n\nsecret🚢")), &["column n", "GBK"]);
    assert_refused(
        apply(open(&folder, "other", 1).as_mut(), &unit("t", Write::Replace, "n\n3")),
        &["job job of plant"],
    );
    assert_eq!(fs::read_to_string(folder.path("out/t.csv")).unwrap(), "n\r\n2\r\n");
}

#[test]
fn a_newer_sink_or_stream_shuts_out_the_older() {
    let (folder, batches) = (Folder::new(), unit("t", Write::Append, "n\n1"));
    let mut older = open(&folder, "job", 1);
    older.stage(0, &batches[0]).unwrap();
    open(&folder, "job", 1);
    assert_refused(older.commit(1, b""), &["another writer"]);
    open(&folder, "job", 2);
    assert!(open(&folder, "job", 1).position().closed && folder.names("out").is_empty());
}

#[test]
fn a_table_stays_in_the_folder_and_a_merge_says_what_each_row_is() {
    let folder = Folder::new();
    apply(open(&folder, "job", 1).as_mut(), &unit("../up", Write::Merge, "n\n1")).unwrap();
    let written = fs::read_to_string(folder.path("out/%2E%2E%2Fup.000001.csv")).unwrap();
    assert_eq!(written, "n,_ferry_deleted\r\n1,false\r\n");
}
