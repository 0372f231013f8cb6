//! Inboxes that write indexes, on a real OpenSearch.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use ferry_pipeline::rows::{Archive, Audience, Browse, Children, Finder, Mode, Whereabouts, Write};
use ferry_pipeline::testing::{Cluster, SearchInbox};
use ferry_pipeline::{Cursor, ErrorKind, Finding, Pass, Result, Shed, Sink};
use ferry_test_servers::{Certificates, OpenSearch};
use serde_json::{Value as Json, json};

use crate::fixtures::{Db, Job, apply, read_all};

/// All tests share it, so each names its own indexes.
pub(crate) fn server() -> Option<&'static OpenSearch> {
    static SHARED: LazyLock<Option<OpenSearch>> = LazyLock::new(OpenSearch::start);
    SHARED.as_ref()
}

pub(crate) fn cluster(url: &str) -> Cluster {
    Cluster::parse(url, Path::new("/")).unwrap()
}

/// Of the documents that the query matches, sorted.
pub(crate) fn ids(server: &OpenSearch, index: &str, query: Json) -> Vec<String> {
    server.call("POST", &format!("{index}/_refresh"), "");
    let body = json!({"size": 10_000, "_source": false, "query": query}).to_string();
    let found = server.call("POST", &format!("{index}/_search"), &body);
    let hits = found["hits"]["hits"].as_array().unwrap();
    let mut ids: Vec<_> = hits.iter().map(|hit| hit["_id"].as_str().unwrap().to_owned()).collect();
    ids.sort();
    ids
}

pub(crate) fn all_ids(server: &OpenSearch, index: &str) -> Vec<String> {
    ids(server, index, json!({"match_all": {}}))
}

/// Without Ferry's own fields.
fn document(server: &OpenSearch, index: &str, id: &str) -> Json {
    let mut source = server.call("GET", &format!("{index}/_source/{id}"), "");
    source.as_object_mut().unwrap().remove("_ferry");
    source
}

/// A job from a database into indexes.
struct Indexer {
    job: Job,
    inbox: SearchInbox,
    cursor: Cursor,
}

impl Indexer {
    fn new(source: &Db, url: &str, prefix: &str) -> Self {
        let inbox = SearchInbox { prefix: prefix.into(), ..SearchInbox::new(cluster(url)) };
        let mut job = Job::new(source, source);
        job.source.owner = "plant/sync".into();
        Self { job, inbox, cursor: Cursor::new() }
    }

    fn sink(&self) -> Box<dyn Sink> {
        self.inbox.open(&self.job.state.path().join("inbox"), &self.job.writer).unwrap()
    }

    fn run(&mut self) -> Result<()> {
        let mut source = self.job.start(&self.cursor, Pass::Next)?;
        let batches = read_all(source.as_mut())?;
        apply(self.sink().as_mut(), batches.iter().map(|(batch, _)| batch))?;
        self.cursor = batches.last().map_or(&self.cursor, |(_, cursor)| cursor).clone();
        source.confirm(&self.cursor)?;
        while source.shed()? != Shed::Done {}
        Ok(())
    }

    fn finder(&self) -> Finder<'_> {
        let Job { state, writer, .. } = &self.job;
        let ask = Box::new(|question: Vec<u8>| self.inbox.answer(&state.path().join("inbox"), writer, &question));
        let archives = vec![Archive { name: "cold".into(), ask }];
        self.job.flow().finder(state.path(), archives, Audience::Owner, Duration::from_secs(60)).unwrap()
    }
}

#[test]
fn a_unit_is_one_document_and_is_found_again_in_the_order_of_keys() {
    let (Some(server), mut source) = (server(), Db::sqlite()) else { return };
    source.run(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, note TEXT);
         CREATE TABLE items (id INTEGER PRIMARY KEY, order_id INT, sku TEXT, n INT);
         INSERT INTO orders VALUES (-3, NULL), (9, 'late parcel'), (10, ''), (100, 'live');
         INSERT INTO items VALUES (1, 9, 'a', 1), (2, 9, 'b', 2), (3, 10, 'a', 2)",
    );
    let mut indexer = Indexer::new(&source, &server.url(), "unit-");
    let config = &mut indexer.job.source;
    (config.mode, config.tables, config.settings.filter) =
        (Mode::Archive, vec!["orders".into()], Some("id < 99".into()));
    let on = [("order_id".into(), "id".into())].into();
    config.archiving.children = vec![Children { table: "items".into(), on, children: Vec::new() }];
    indexer.run().unwrap();

    assert_eq!(source.rows("orders"), ["100|live"]);
    assert_eq!(all_ids(server, "unit-*"), ["-3", "10", "9"]);
    let items = json!([{"id": 1, "order_id": 9, "sku": "a", "n": 1}, {"id": 2, "order_id": 9, "sku": "b", "n": 2}]);
    let unit = json!({"id": 9, "note": "late parcel", "items": items});
    assert_eq!(document(server, "unit-orders", "9"), unit);
    let one_item = json!({"bool": {"filter": [{"term": {"items.sku": "a"}}, {"term": {"items.n": 2}}]}});
    assert_eq!(ids(server, "unit-orders", json!({"nested": {"path": "items", "query": one_item}})), ["10"]);
    assert_eq!(ids(server, "unit-orders", json!({"match": {"note": "parcel"}})), ["9"]);

    let found = indexer.finder().find(None, &["9".into()], false).unwrap().found.remove(0);
    assert_eq!(found.whereabouts, Whereabouts::Archive("cold".into()));
    assert_eq!(serde_json::from_str::<Json>(&found.document).unwrap(), unit);
    let page = |browse: Browse| {
        let page = indexer.finder().browse(&Browse { limit: 2, ..browse }).unwrap();
        assert_eq!(page.gaps, []);
        (page.found.iter().map(|it| it.key.concat()).collect::<Vec<_>>(), page.found.last().unwrap().bookmark.clone())
    };
    let (first, bookmark) = page(Browse::default());
    assert_eq!(first, ["-3", "9"]);
    assert_eq!(page(Browse { after: Some(bookmark), ..Browse::default() }).0, ["10", "100"]);
    assert_eq!(page(Browse { from: vec!["9".into()], to: vec!["9".into()], ..Browse::default() }).0, ["9"]);
}

#[test]
fn every_value_is_kept_exactly_and_the_usual_ones_are_searchable() {
    let (Some(server), Some(mut source)) = (server(), Db::postgres()) else { return };
    source.run(
        r#"CREATE TABLE "T" (k text PRIMARY KEY, sum numeric, f float8, at timestamptz, day date, raw bytea, j json,
                             a int[], "a.b" bool, _id bigint, " " text);
           INSERT INTO "T" VALUES
             ('plain', 12.50, 0.5, '2024-05-06 11:20:00.5+08', '2024-05-06', '\x00ff', '{"x":  1}', '{1}', true, 1, 'x'),
             ('odd', 'NaN', '-Infinity', 'infinity', '0044-03-15 BC', '', '[{"x": "y"}]', '{}', NULL,
              9223372036854775807, repeat('港', 40000)),
             ('', 1e400 + 0.1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"#,
    );
    Indexer::new(&source, &server.url(), "values-").run().unwrap();

    let mut plain = document(server, "values-t", "plain");
    assert!(plain["at"].take().as_str().unwrap().starts_with("2024-05-06 03:20:00.5"));
    let expected = json!({"k": "plain", "sum": "12.50", "f": 0.5, "at": null, "day": "2024-05-06", "raw": "AP8=",
        "j": "{\"x\":  1}", "a": "{1}", "a%2Eb": true, "%5Fid": 1, "%20": "x"});
    assert_eq!(plain, expected);
    let odd = json!({"k": "odd", "sum": "NaN", "f": "-Infinity", "at": "infinity", "day": "0044-03-15 BC", "raw": "",
        "j": "[{\"x\": \"y\"}]", "a": "{}", "a%2Eb": null, "%5Fid": i64::MAX, "%20": "港".repeat(40000)});
    assert_eq!(document(server, "values-t", "odd"), odd);
    assert_eq!(all_ids(server, "values-t").len(), 3);
    for range in
        [json!({"sum": {"gt": 9}}), json!({"at": {"gte": "2024-05-06T03:20:00Z"}}), json!({"day": {"lt": "now"}})]
    {
        assert_eq!(ids(server, "values-t", json!({"range": range})), ["plain"], "{range}");
    }
}

#[test]
fn a_replace_sweeps_only_its_own_origin_and_maps_new_columns() {
    let (Some(server), mut source) = (server(), Db::sqlite()) else { return };
    source.run("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1), (2, 'two'), (3, x'00')");
    let mut plant = Indexer::new(&source, &server.url(), "swept-");
    plant.job.target.origin_column = Some("site".into());
    let mut depot = Indexer { job: plant.job.next_epoch(), inbox: plant.inbox.clone(), cursor: Cursor::new() };
    depot.job.writer.origin = "depot".into();
    plant.run().and_then(|()| depot.run()).unwrap();

    source.run("DELETE FROM t WHERE id = 1; ALTER TABLE t ADD word TEXT DEFAULT 'new'");
    plant.run().unwrap();
    assert_eq!(all_ids(server, "swept-t"), ["depot|1", "depot|2", "depot|3", "plant|2", "plant|3"]);
    assert_eq!(ids(server, "swept-t", json!({"match": {"word": "new"}})), ["plant|2", "plant|3"]);
    assert_eq!(document(server, "swept-t", "depot%7C3"), json!({"id": 3, "n": ["bytes", "AA=="], "site": "depot"}));
}

#[test]
fn changes_follow_keys_and_rows_without_one_are_all_kept() {
    let (Some(server), mut source) = (server(), Db::sqlite()) else { return };
    source.run("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)");
    let mut indexer = Indexer::new(&source, &server.url(), "changed-");
    indexer.job.source.mode = Mode::Trigger;
    indexer.run().unwrap();
    source.run("DELETE FROM t WHERE id = 1; UPDATE t SET id = 4 WHERE id = 2; UPDATE t SET n = NULL WHERE id = 3");
    indexer.run().unwrap();
    assert_eq!(all_ids(server, "changed-t"), ["3", "4"]);
    assert_eq!(document(server, "changed-t", "3"), json!({"id": 3, "n": null}));

    let mut source = Db::sqlite();
    source.run("CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (1)");
    let mut indexer = Indexer::new(&source, &server.url(), "appended-");
    indexer.job.target.write = Some(Write::Append);
    indexer.run().and_then(|()| indexer.run()).unwrap();
    assert_eq!(all_ids(server, "appended-t").len(), 4);
}

#[test]
fn an_index_that_would_lose_or_refuse_a_value_stops_the_job_without_showing_it() {
    let (Some(server), mut source) = (server(), Db::sqlite()) else { return };
    source.run("CREATE TABLE t (id INT PRIMARY KEY, n TEXT); INSERT INTO t VALUES (1, '7'), (2, 'hunter2')");
    for (prefix, definition, words) in [
        ("strict-", json!({"mappings": {"dynamic": "strict", "properties": {"n": {"type": "byte"}}}}), "in field n"),
        ("lazy-", json!({"settings": {"translog.durability": "async"}}), "before they are on disk"),
        ("pruned-", json!({"mappings": {"_source": {"excludes": ["n"]}}}), "all of `_source`"),
    ] {
        server.call("PUT", &format!("{prefix}t"), &definition.to_string());
        let mut indexer = Indexer::new(&source, &server.url(), prefix);
        let error = indexer.run().unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
        assert_eq!(indexer.sink().position().applied, 0);
    }
    server.call("PUT", "lazy-t/_alias/alias-t", "");
    assert!(Indexer::new(&source, &server.url(), "alias-").run().unwrap_err().cause.contains("is an alias"));
}

#[test]
fn items_that_are_refused_with_429_are_sent_again() {
    let (Some(server), mut source) = (server(), Db::sqlite()) else { return };
    source.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
    let mut indexer = Indexer::new(&source, &server.url(), "busy-");
    indexer.run().unwrap();
    source.run("INSERT INTO t VALUES (2)");
    let block = |it: Json| {
        server.call("PUT", "busy-t/_settings", &json!({"index.blocks.read_only_allow_delete": it}).to_string())
    };
    block(true.into());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(500));
            block(Json::Null);
        });
        indexer.run().unwrap();
    });
    assert_eq!(all_ids(server, "busy-t"), ["1", "2"]);
}

#[test]
fn tls_logins_and_a_limit_on_requests_are_met_at_a_proxy() {
    let (Some(server), mut source, certificates) = (server(), Db::sqlite(), Certificates::issue()) else { return };
    source.run("CREATE TABLE t (id INT PRIMARY KEY, text TEXT)");
    source.fill("t", 300);
    let tls = format!("sslmode=verify-full&sslrootcert={}", certificates.path("ca.pem").display());
    for (prefix, header, user, key) in
        [("basic-", "Basic bWU6cEB3", "me:p%40w@", ""), ("key-", "ApiKey aGk=", "", "&api_key=aGk=")]
    {
        let Some(proxy) = server.behind_proxy(&certificates, header) else { return };
        let place = format!("127.0.0.1:{}", proxy.port());
        let url = format!("elasticsearch://{user}{place}?{tls}{key}");
        assert!(matches!(&cluster(&url).check()[0], Finding::Fine(said) if said.contains("OpenSearch 3.")));
        Indexer::new(&source, &url, prefix).run().unwrap();
        assert_eq!(all_ids(server, &format!("{prefix}t")).len(), 300);

        let stranger = cluster(&format!("opensearch://me:wrong@{place}?{tls}")).check();
        assert!(matches!(&stranger[..], [Finding::Fault(error)] if error.kind == ErrorKind::NotAllowed));
        let untrusted = cluster(&format!("opensearch://{user}{place}?sslmode=verify-full{key}")).check();
        assert!(matches!(&untrusted[..], [Finding::Fault(error)] if error.cause.contains("certificate")));
    }
}
