//! `ferry demo`: three real nodes and the monitor on loopback, set up from `routes.toml` and `examples/`.

mod cluster;
mod factory;
mod network;
mod proof;
mod sample;
mod witness;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use console::style;
use ferry_node::Folder;
use ferry_node::control::Request;
use ferry_node::report::State;

use crate::terminal::{say, section};
use factory::Factory;
use network::{Blueprint, Network, examples};

const BLUEPRINT: Blueprint = Blueprint {
    nodes: &["dmz", "plant", "hq"],
    routes: include_str!("../../routes.toml"),
    files: &examples!("":
        "plant/node.toml",
        "plant/jobs/reports.toml",
        "plant/jobs/outbox.toml",
        "plant/jobs/erp.toml",
        "plant/jobs/readings.toml",
        "plant/jobs/stock.toml",
        "plant/jobs/quality.toml",
        "plant/jobs/prices.toml",
        "plant/jobs/shipments.toml",
        "dmz/node.toml",
        "hq/node.toml"
    ),
};
/// The jobs whose results are compared, and what they move.
const PROVEN: [(&str, &str); 2] = [("reports", "a folder"), ("erp", "a SQLite database")];
const TO_WATCH: [[&str; 2]; 5] = [
    ["readings", "runs every 15 seconds"],
    ["stock", "follows a table that the demo keeps changing"],
    ["quality", "is slowed down by `rate`, so that you can watch its progress"],
    ["shipments", "has archived the year 2024: on the Lookup page, 17 is in the archive and 170 is live"],
    ["prices", "has failed: see why, and mend it with the button beside the error"],
];
const LOGIN: &str = "user link demo --role admin";
const LOOKUP: &str = "lookup shipments 17";
const SHIFT_STEP: Duration = Duration::from_secs(1);

pub(crate) fn run(once: bool, is_cluster: bool, port: u16) -> Result<()> {
    // From here on Ctrl-C ends the demo through its destructors, which stop the nodes and remove their folders.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let stop = runtime.block_on(async { ferry_platform::process::stop_signal() })?;
    if is_cluster {
        let _network = cluster::show(port)?;
        if !once {
            step("The nodes keep running until Ctrl-C")?;
            runtime.block_on(stop);
        }
        return Ok(());
    }

    let mut network = Network::create(&BLUEPRINT, port)?;
    let [plant, hq] = ["plant", "hq"].map(|name| network.path(name));
    sample::reports(&plant.join("reports"))?;
    sample::database(&plant.join("erp.db"))?;
    sample::shipments(&plant.join("dispatch.db"))?;
    let factory = Factory::create(&plant.join("mes.db"))?;
    std::fs::create_dir(plant.join("outbox"))?;

    step("Three nodes start. Plant and hq each dial the dmz, and have no other link")?;
    network.start()?;
    let link = style(network.output("hq", LOGIN)?).cyan().underlined();
    step(&format!("The monitor is at http://{}. This link signs you in, once", network.monitor))?;
    say!("  {link}")?;

    prove(&network)?;
    prove_archive(&network)?;
    if once {
        return Ok(());
    }

    let folder = network.folder("plant")?;
    break_prices(&folder, &factory, &hq.join("operations.db"))?;
    network.output("plant", "run quality --no-wait")?;
    section("Jobs to watch in the monitor", TO_WATCH.map(|row| row.map(String::from).to_vec()))?;
    step("In another terminal, try")?;
    let (ferry, plant, hq) = (std::env::current_exe()?, plant.display(), hq.display());
    say!("  cp SOME-FILE {plant}/outbox/    # it moves to {hq}/dropped/")?;
    say!("  {} -C {plant} restore shipments 17    # back from hq's archive", ferry.display())?;
    say!("  {} -C {plant} status\n  {0} -C {hq} {LOGIN}    # another link", ferry.display())?;
    step("The nodes keep running until Ctrl-C. Open")?;
    say!("  {link}")?;

    runtime.block_on(async {
        tokio::pin!(stop);
        while tokio::time::timeout(SHIFT_STEP, &mut stop).await.is_err() {
            factory.work()?;
        }
        Ok(())
    })
}

/// Moves a folder and a database, and checks both the result and the monitor's record of it.
fn prove(network: &Network) -> Result<()> {
    let folder = network.folder("plant")?;
    step("ferry trace hq: the hops from plant")?;
    crate::steer::trace(&folder, "hq")?;
    for (job, what) in PROVEN {
        step(&format!("ferry run {job}: {what} goes from plant to hq"))?;
        deliver(&folder, job)?;
    }

    let [plant, hq] = ["plant", "hq"].map(|name| network.path(name));
    proof::folders(&plant.join("reports"), &hq.join("reports"))?;
    proof::databases(&plant.join("erp.db"), &hq.join("warehouse.db"))?;
    let relayed = ferry_node::control::Client::status(&network.folder("dmz")?)?.transport.links;
    let relayed = relayed.iter().filter(|link| link.neighbour == "hq").map(|link| link.sent).sum();
    say!(
        "\n{} The dmz relayed {} of sealed packets.",
        style("Both sides match.").green().bold(),
        bytesize::ByteSize(relayed)
    )?;

    witness::await_record(network, &PROVEN.map(|(job, _)| job))?;
    Ok(say!("The monitor has heard from {} nodes, and recorded both runs.", network.nodes.len())?)
}

/// Archives old rows with their children, checks that each is in just one place, and finds one of them again.
fn prove_archive(network: &Network) -> Result<()> {
    let (live, archive) = (network.path("plant").join("dispatch.db"), network.path("hq").join("archive.db"));
    let before = proof::digest_tables(&[&live])?;
    step("ferry run shipments: those of 2024 move to hq's archive, with their parcels and scans")?;
    deliver(&network.folder("plant")?, "shipments")?;
    proof::archive(before, &live, &archive, sample::IS_OLD)?;
    say!("\n{}", style("Each row is in just one place.").green().bold())?;

    step(&format!("ferry {LOOKUP}: plant no longer has it, and asks hq"))?;
    let printed = network.output("plant", LOOKUP)?;
    say!("  {printed}")?;
    let answer: serde_json::Value = serde_json::from_str(&printed)?;
    ensure!(answer["found"] == "archive", "the lookup did not find it in the archive");
    Ok(())
}

/// Leaves a job with a real error, which a reload mends.
fn break_prices(plant: &Folder, factory: &Factory, target: &Path) -> Result<()> {
    step("ferry run prices: it works, then somebody at hq drops the table, and the next run fails")?;
    deliver(plant, "prices")?;
    rusqlite::Connection::open(target)?.execute_batch("DROP TABLE prices")?;
    factory.raise_prices()?;
    match deliver(plant, "prices") {
        Ok(()) => bail!("prices did not notice that its table is gone"),
        Err(error) => Ok(say!("{} {error}", style("error:").red().bold())?),
    }
}

fn deliver(folder: &Folder, job: &str) -> Result<()> {
    let request = Request::Run { job: job.to_owned(), options: Default::default() };
    crate::progress::follow(folder, &request, State::Applied)
}

fn step(what: &str) -> std::io::Result<()> {
    say!("\n{}", style(what).bold())
}
