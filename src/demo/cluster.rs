//! `ferry demo --cluster`: three workers share a table through a local NATS, and one of them is killed.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use console::style;
use ferry_node::report::Cluster;
use ferry_protocol::monitor::ShardState;

use super::network::{Blueprint, Network, examples};
use super::{LOGIN, deliver, proof, step};
use crate::terminal::say;

const WORKERS: [&str; 3] = ["plant-1", "plant-2", "plant-3"];
const BLUEPRINT: Blueprint = Blueprint {
    nodes: &["dmz", WORKERS[0], WORKERS[1], WORKERS[2], "hq"],
    routes: include_str!("../../examples/cluster/routes.toml"),
    files: &[("hq/node.toml", include_str!("../../examples/cluster/hq/node.toml"))],
};
const WORKER: [(&str, &str); 2] = examples!("cluster/worker/": "node.toml", "jobs/meters.toml");
const METERS: &str = "
    CREATE TABLE meters(id INTEGER PRIMARY KEY, serial TEXT NOT NULL);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 120000)
    INSERT INTO meters SELECT i, hex(randomblob(24)) FROM n";
const PATIENCE: Duration = Duration::from_secs(60);

/// Returns the nodes, all running again.
pub(super) fn show(port: u16) -> Result<Network> {
    let [leader, victim, _] = WORKERS;
    let mut network = Network::create(&BLUEPRINT, port)?;
    rusqlite::Connection::open(network.path("erp.db"))?.execute_batch(METERS)?;
    step("NATS starts, then three workers in the plant, the dmz and hq")?;
    let url = start_nats(&mut network)?;
    for (worker, (path, text)) in WORKERS.into_iter().flat_map(|worker| WORKER.map(|file| (worker, file))) {
        std::fs::write(network.path(worker).join(path), text.replace(leader, worker).replace("${NATS_URL}", &url))?;
    }
    network.start()?;
    await_cluster(&network, "the workers to meet", |it| it.problem.is_none() && it.workers.len() == WORKERS.len())?;
    let link = style(network.output("hq", LOGIN)?).cyan().underlined();
    step(&format!("The monitor is at http://{}. This link signs you in, once", network.monitor))?;
    say!("  {link}")?;

    step("ferry run meters: the table is cut into shards, and each worker takes two at a time")?;
    let folder = network.folder(leader)?;
    std::thread::scope(|scope| {
        let run = scope.spawn(|| deliver(&folder, "meters"));
        let is_busy = |cluster: &Cluster| {
            let mut shards = cluster.jobs.iter().flat_map(|job| &job.shards);
            shards.any(|it| it.state == ShardState::Running && it.worker.as_deref() == Some(victim) && it.rows > 0)
        };
        let killed = await_cluster(&network, "a shard to begin", is_busy).and_then(|cluster| {
            crate::status::show_cluster(&cluster)?;
            step(&format!("kill -9 {victim}: when its lease runs out, the others do its shards again"))?;
            network.kill(victim);
            Ok(())
        });
        run.join().ok().context("the run was cut short")?.and(killed)
    })?;
    proof::databases(&network.path("erp.db"), &network.path("hq").join("warehouse.db"))?;
    say!(
        "\n{} hq got each row once, and showed none until all shards were in.",
        style("Both sides match.").green().bold()
    )?;

    step(&format!("{victim} starts again. Try these, and watch the job in the monitor"))?;
    network.spawn(victim)?;
    let (ferry, folder) = (std::env::current_exe()?, network.path(victim));
    ["run meters --no-wait", "status", "pause meters"]
        .iter()
        .try_for_each(|command| say!("  {} -C {} {command}", ferry.display(), folder.display()))?;
    Ok(network)
}

/// Returns its URL.
fn start_nats(network: &mut Network) -> Result<String> {
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let start = |program: &str| {
        let mut server = Command::new(program);
        server
            .args(["--jetstream", "--addr=127.0.0.1", &format!("--port={port}"), "--store_dir"])
            .arg(network.path("nats"));
        server.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    };
    // Debian puts it where only root's PATH looks.
    let server = start("nats-server").or_else(|_| start("/usr/sbin/nats-server"));
    network.adopt(
        "nats",
        server.context("this demo needs `nats-server`; install it, as with `apt install nats-server`")?,
    )?;
    Ok(format!("nats://127.0.0.1:{port}"))
}

fn await_cluster(network: &Network, what: &str, holds: impl Fn(&Cluster) -> bool) -> Result<Cluster> {
    let (folder, began) = (network.folder(WORKERS[0])?, Instant::now());
    loop {
        let cluster = ferry_node::control::Client::status(&folder)?.cluster.unwrap_or_default();
        if holds(&cluster) {
            return Ok(cluster);
        }
        ensure!(began.elapsed() < PATIENCE, "waited in vain for {what}; {}", cluster.problem.unwrap_or_default());
        std::thread::sleep(Duration::from_millis(50));
    }
}
