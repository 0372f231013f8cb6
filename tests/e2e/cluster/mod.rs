//! Several workers that share a real NATS, and shards that a scheduler hands out without one.

mod changes;
mod control;
mod failures;
mod guards;
mod lone_shards;
mod modes;
mod relief;

use ferry_protocol::monitor::{Cluster, ClusterJob, ShardState};
use ferry_test_servers::{Nats, Postgres};

use crate::harness::{Database, Node, Routes, postgres, skip, wait_for};

const WORKERS: [&str; 3] = ["one", "two", "three"];
const ALLOWED: &str = r#"allow = ["one", "two", "three"]"#;

/// Three workers that read one database, each with a link to hq, which has the inbox `rows` on another.
struct Crew {
    workers: [Node; 3],
    hq: Node,
    source: Database,
    target: Database,
    _server: Postgres,
}

fn nats(start: fn() -> Option<Nats>) -> Option<Nats> {
    let nats = start();
    if nats.is_none() {
        skip("nats-server is not installed");
    }
    nats
}

impl Crew {
    /// With one NATS server, and none of the nodes started.
    fn with_nats() -> Option<(Self, Nats)> {
        let nats = nats(Nats::start)?;
        Some((Self::joining(&nats)?, nats))
    }

    fn joining(nats: &Nats) -> Option<Self> {
        Self::new(&format!("[cluster]\nurl = \"{}\"\nlease = \"3s\"", nats.url()))
    }

    fn new(settings: &str) -> Option<Self> {
        let server = postgres()?;
        let [source, target] = [(); 2].map(|()| Database::Postgres(server.new_database()));
        let crew = Self { workers: WORKERS.map(Node::new), hq: Node::new("hq"), source, target, _server: server };
        crew.route("");
        for worker in &crew.workers {
            worker.configure(&format!("[connections.source]\nurl = \"{}\"\n{settings}", crew.source.url()));
        }
        crew.hq.configure(&format!("[connections.target]\nurl = \"{}\"", crew.target.url()));
        crew.hq.configure(&format!("[inboxes.rows]\nconnection = \"target\"\n{ALLOWED}"));
        Some(crew)
    }

    /// `link` is for each worker's.
    fn route(&self, link: &str) {
        let routes = Routes::new(&self.workers.iter().chain([&self.hq]).collect::<Vec<_>>());
        self.workers.iter().fold(routes, |routes, worker| routes.link(worker, &self.hq, link)).install();
    }

    /// The job `sync`, on every worker.
    fn job(&self, top: &str, source: &str, target: &str) {
        let job = format!("{top}\n[source]\nconnection = \"source\"\n{source}\n[target]\nto = \"hq:rows\"\n{target}\n");
        self.workers.iter().for_each(|worker| _ = worker.write("jobs/sync.toml", &job));
    }

    fn start(&self) {
        self.start_only(&self.workers.each_ref());
    }

    fn start_only(&self, workers: &[&Node]) {
        self.hq.start();
        workers.iter().for_each(|worker| worker.start());
        for worker in workers {
            worker.wait_for_link(&self.hq, true);
            wait_for("the workers to meet", || {
                let is_whole = |it: Cluster| it.problem.is_none() && it.workers.len() == workers.len();
                worker.status().cluster.is_none_or(is_whole)
            });
        }
    }

    fn named(&self, name: &str) -> &Node {
        self.workers.iter().find(|worker| worker.name == name).unwrap()
    }

    /// Creates `item`, with a key and text that does not compress well.
    fn fill(&self, rows: u32) {
        self.source.execute("CREATE TABLE item(id bigint PRIMARY KEY, version int NOT NULL DEFAULT 0, code text)");
        self.add(1, rows);
    }

    fn add(&self, from: u32, to: u32) {
        self.source.execute(&format!(
            "INSERT INTO item(id, code) SELECT i, md5(i::text) || md5((-i)::text) FROM generate_series({from}, {to}) i"
        ));
    }

    #[track_caller]
    fn assert_same(&self, table: &str) {
        assert_eq!(digest(&self.target, table), digest(&self.source, table), "table {table}");
    }

    #[track_caller]
    fn wait_until_same(&self, table: &str) {
        wait_for("the tables to match", || digest(&self.target, table) == digest(&self.source, table));
    }
}

/// The number and a hash of the rows, or `None` without such a table.
fn digest(database: &Database, table: &str) -> Option<String> {
    let sql =
        format!("SELECT count(*) || ' ' || coalesce(md5(string_agg(t::text, '' ORDER BY t::text)), '') FROM {table} t");
    database.tables().contains(&table.to_owned()).then(|| database.column(&sql).concat())
}

/// The job as `worker` sees it, while it has a run or follows changes.
fn seen_by(worker: &Node) -> ClusterJob {
    worker.status().cluster.unwrap().jobs.pop().unwrap_or_default()
}

/// Until `worker` has read some of a shard, as `onlooker` sees it.
#[track_caller]
fn wait_until_busy(worker: &Node, onlooker: &Node) {
    wait_for(&format!("{} to work on a shard", worker.name), || {
        let mut shards = seen_by(onlooker).shards.into_iter();
        shards.any(|it| it.state == ShardState::Running && it.worker.as_deref() == Some(worker.name) && it.bytes > 0)
    });
}

fn has_no_run(worker: &Node) -> bool {
    seen_by(worker).run.is_none()
}
