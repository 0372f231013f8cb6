//! Documents from one index into another, on a real OpenSearch.

use ferry_pipeline::rows::Flow;
use ferry_pipeline::testing::{SearchInbox, SearchSource};
use ferry_pipeline::{Account, Cursor, Finding, Pass, Remark, Shed, Source};
use ferry_test_servers::OpenSearch;
use serde_json::json;

use crate::fixtures::{Db, Job, apply, read};
use crate::search::{all_ids, cluster, server};

/// Does what a node would, one piece at a time. Its targets are its indexes with `cold-` before them.
struct Mover {
    server: &'static OpenSearch,
    config: SearchSource,
    job: Job,
    source: Option<Box<dyn Source>>,
    /// That of the last chunk that was applied.
    cursor: Cursor,
}

impl Mover {
    /// Archives the documents with `cold: true`.
    fn new(pattern: &str) -> Option<Self> {
        let (server, db) = (server()?, Db::sqlite());
        let query = Some(json!({"term": {"cold": true}}).to_string());
        let source = SearchSource::new(cluster(&server.url()), vec![pattern.into()]);
        let config = SearchSource { query, archives: true, ..source };
        Some(Self { server, config, job: Job::new(&db, &db), source: None, cursor: Cursor::new() })
    }

    fn flow(&self) -> Flow {
        Flow { target: self.job.target.clone(), ..Flow::new(self.config.clone().into()) }
    }

    fn put(&self, index: &str, ids: impl IntoIterator<Item = u32>, is_cold: bool, version: u32) {
        let lines = |id| format!("{}\n{}\n", json!({"index": {"_id": id}}), json!({"cold": is_cold, "v": version}));
        self.server.call("POST", &format!("{index}/_bulk"), &ids.into_iter().map(lines).collect::<String>());
    }

    fn version(&self, index: &str, id: u32) -> Option<u64> {
        self.server.call("GET", &format!("{index}/_doc/{id}"), "")["_source"]["v"].as_u64()
    }

    fn source(&mut self) -> &mut dyn Source {
        let flow = self.flow();
        self.source.get_or_insert_with(|| flow.open(self.job.state.path()).unwrap()).as_mut()
    }

    fn start(&mut self, pass: Pass) {
        let cursor = self.cursor.clone();
        self.source().start(&cursor, pass).unwrap();
    }

    /// Applies at most this many chunks, and confirms none.
    fn send(&mut self, chunks: usize) {
        let inbox = SearchInbox { prefix: "cold-".into(), ..SearchInbox::new(cluster(&self.server.url())) };
        let mut sink = inbox.open(&self.job.state.path().join("inbox"), &self.job.writer).unwrap();
        for _ in 0..chunks {
            let Some((batch, cursor)) = read(self.source()).unwrap() else { return };
            apply(sink.as_mut(), [&batch]).unwrap();
            self.cursor = cursor;
        }
    }

    fn shed(&mut self) {
        let cursor = self.cursor.clone();
        self.source().confirm(&cursor).unwrap();
        while self.source().shed().unwrap() != Shed::Done {}
    }

    fn run(&mut self) {
        self.start(Pass::Next);
        self.send(usize::MAX);
        self.shed();
    }

    /// Read, written, rejected, deleted and kept.
    fn accounts(&mut self) -> Vec<[u64; 5]> {
        let numbers = |Account { read, written, rejected, deleted, kept, .. }| [read, written, rejected, deleted, kept];
        self.source().take_accounts().into_iter().map(numbers).collect()
    }
}

#[test]
fn documents_arrive_as_they_were_with_their_routing_and_their_mapping() {
    let Some(mut mover) = Mover::new("exact-*") else { return };
    let server = mover.server;
    let properties = json!({"cold": {"type": "boolean"}, "t": {"type": "text", "analyzer": "own"}});
    let mappings = json!({"dynamic": "false", "_routing": {"required": true}, "properties": properties});
    let settings = json!({"number_of_shards": 3, "analysis": {"analyzer": {"own": {"tokenizer": "standard"}}}});
    server.call("PUT", "exact-1", &json!({"mappings": mappings, "settings": settings}).to_string());
    let documents = [
        (
            "a%2Fb%20%E6%B8%AF?routing=r%261",
            r#"{"z":1.10, "cold":true,"n":123456789012345678901234567890,"t":"\u6e2f"}"#,
        ),
        ("lines?routing=2", "{\n  \"cold\" : true,\r\n  \"n\" : 1e2\n}"),
    ];
    for (address, source) in documents.into_iter().chain([("hot?routing=3", r#"{"cold":false}"#)]) {
        server.call("PUT", &format!("exact-1/_doc/{address}&refresh"), source);
    }
    assert_eq!(mover.config.census(), Ok(vec![("exact-1".into(), 2)]));
    assert_eq!(mover.flow().preview(5).unwrap()[0].rows.len(), 2);
    mover.run();

    for (address, source) in documents {
        assert_eq!(server.call_raw("GET", &format!("cold-exact-1/_source/{address}"), ""), source);
    }
    assert_eq!(server.call("GET", &format!("cold-exact-1/_doc/{}", documents[0].0), "")["_routing"], "r&1");
    assert_eq!(server.call("GET", "cold-exact-1", "")["cold-exact-1"]["mappings"], mappings);
    assert_eq!(all_ids(server, "exact-1"), ["hot"]);
    assert_eq!(mover.accounts(), [[2, 2, 0, 2, 0]]);
}

#[test]
fn a_copy_deletes_nothing_and_misses_nothing_among_many() {
    let Some(mut mover) = Mover::new("many") else { return };
    mover.config.archives = false;
    // More than one search may look at lie between the two stretches.
    mover.put("many", 0..200, true, 1);
    mover.put("many", 1000..22_000, false, 1);
    mover.put("many", 200..300, true, 1);
    mover.config.small_batches = Some((100, usize::MAX));
    mover.start(Pass::Next);
    mover.send(1);
    mover.put("many", [250], true, 2);
    mover.server.call("POST", "many/_refresh", "");
    mover.send(usize::MAX);
    mover.shed();
    assert_eq!((all_ids(mover.server, "cold-many").len(), mover.version("cold-many", 250)), (300, Some(2)));
    assert_eq!(mover.config.census(), Ok(vec![("many".into(), 300)]));
}

#[test]
fn a_crash_loses_nothing_and_only_what_was_confirmed_is_deleted() {
    let Some(mut mover) = Mover::new("crash-*") else { return };
    mover.server.call("PUT", "crash-a", r#"{"settings": {"number_of_shards": 2}}"#);
    mover.put("crash-a", 0..25, true, 1);
    mover.put("crash-b", 0..5, true, 1);
    mover.config.small_batches = Some((10, usize::MAX));
    mover.start(Pass::Next);
    mover.send(1);
    read(mover.source()).unwrap().expect("a chunk that never arrives");
    assert_eq!(mover.source().shed(), Ok(Shed::Done));

    mover.source = None;
    mover.shed();
    assert_eq!([all_ids(mover.server, "crash-*").len(), all_ids(mover.server, "cold-crash-*").len()], [20, 10]);
    mover.start(Pass::Resume);
    mover.send(usize::MAX);
    mover.shed();
    assert_eq!([all_ids(mover.server, "crash-*").len(), all_ids(mover.server, "cold-crash-*").len()], [0, 30]);
    assert_eq!(mover.accounts(), [[15, 25, 0, 25, 0], [5, 5, 0, 5, 0]]);
}

#[test]
fn a_document_that_changed_is_moved_again_or_retracted() {
    let Some(mut mover) = Mover::new("race") else { return };
    mover.put("race", 1..=4, true, 1);
    mover.start(Pass::Next);
    mover.send(usize::MAX);
    mover.put("race", [1], true, 2);
    mover.put("race", [2], false, 2);
    mover.server.call("DELETE", "race/_doc/3", "");
    mover.shed();
    assert_eq!(all_ids(mover.server, "race"), ["1", "2"]);
    assert_eq!((mover.accounts(), mover.source().take_remarks()), (vec![[4, 4, 0, 2, 2]], vec![Remark::Outdated]));

    mover.run();
    assert_eq!(all_ids(mover.server, "race"), ["2"]);
    assert_eq!(all_ids(mover.server, "cold-race"), ["1", "3", "4"]);
    assert_eq!((mover.version("cold-race", 1), mover.accounts()), (Some(2), vec![[1, 1, 0, 1, 0]]));
}

#[test]
fn after_a_deletion_that_was_cut_off_a_changed_document_is_taken_for_a_new_one() {
    let Some(mut mover) = Mover::new("cut") else { return };
    let server = mover.server;
    let block = |is_on| server.call("PUT", "cut/_settings", &json!({"index.blocks.write": is_on}).to_string());
    mover.put("cut", 1..=3, true, 1);
    mover.start(Pass::Next);
    mover.send(usize::MAX);
    block(true);
    let cursor = mover.cursor.clone();
    mover.source().confirm(&cursor).unwrap();
    assert!(mover.source().shed().unwrap_err().remedy.contains("block"));

    // As if the attempt had deleted two, and the application had used one of their ids again.
    block(false);
    for id in [1, 2] {
        server.call("DELETE", &format!("cut/_doc/{id}"), "");
    }
    mover.put("cut", [2], true, 2);
    mover.source = None;
    mover.shed();
    mover.run();
    assert_eq!(all_ids(server, "cut"), ["2"]);
    assert_eq!([1, 2, 3].map(|id| mover.version("cold-cut", id)), [Some(1); 3]);
    assert_eq!(mover.accounts(), [[1, 0, 1, 2, 1]]);
}

#[test]
fn no_document_takes_the_place_of_an_archived_one() {
    let Some(mut mover) = Mover::new("twin-*") else { return };
    mover.job.target.naming.table = Some("twins".into());
    mover.put("twin-a", [1, 2], true, 1);
    mover.put("twin-b", [1, 3], true, 2);
    mover.run();
    assert_eq!(mover.accounts(), [[2, 2, 0, 2, 0], [2, 1, 1, 1, 0]]);
    assert!(matches!(&mover.source().take_remarks()[..], [Remark::Missed(error)] if error.cause.contains("twin-b")));

    mover.put("twin-a", [2], true, 3);
    mover.run();
    assert_eq!(all_ids(mover.server, "twin-*"), ["1", "2"]);
    assert_eq!([1, 2, 3].map(|id| mover.version("cold-twins", id)), [Some(1), Some(1), Some(2)]);
}

#[test]
fn nothing_is_deleted_from_an_index_that_was_made_anew_or_after_a_fresh_start() {
    let Some(mut mover) = Mover::new("anew") else { return };
    mover.put("anew", [1], true, 1);
    mover.start(Pass::Next);
    mover.send(usize::MAX);
    mover.server.call("DELETE", "anew", "");
    mover.put("anew", [1, 2], true, 2);
    mover.shed();
    assert_eq!(all_ids(mover.server, "anew"), ["1", "2"]);

    mover.start(Pass::Next);
    mover.send(usize::MAX);
    let cursor = std::mem::take(&mut mover.cursor);
    mover.source().confirm(&cursor).unwrap();
    mover.start(Pass::Reload);
    assert_eq!(mover.source().shed(), Ok(Shed::Done));
    assert_eq!(all_ids(mover.server, "anew"), ["1", "2"]);
}

#[test]
fn what_cannot_be_moved_safely_is_refused_beforehand() {
    let Some(server) = server() else { return };
    server.call("PUT", "unfit-pruned", r#"{"mappings": {"_source": {"excludes": ["x"]}}}"#);
    server.call("PUT", "unfit-frozen", r#"{"settings": {"blocks.write": true}}"#);
    server.call("PUT", "unfit-fine", r#"{"aliases": {"unfit-alias": {}}}"#);
    for (index, query, words) in [
        ("unfit-pruned", r#"{"match_all": {}}"#, "deleting would lose"),
        ("unfit-frozen", r#"{"match_all": {}}"#, "index.blocks.write"),
        ("unfit-alias", r#"{"match_all": {}}"#, "for an alias"),
        ("unfit-fine", r#"{"rnage": {}}"#, "unknown query [rnage]"),
        ("unfit-fine", r#"{"match_all": {}}, "size": 1"#, "not a JSON object"),
    ] {
        let mut config = SearchSource::new(cluster(&server.url()), vec![index.into()]);
        (config.archives, config.query) = (true, Some(query.into()));
        let found = config.check();
        assert!(matches!(&found[..], [Finding::Fault(error)] if error.to_string().contains(words)), "{found:?}");
    }
}
