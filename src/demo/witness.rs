//! Asking the monitor what it saw, through its API, as any script would.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use reqwest::blocking::Client;
use serde_json::Value;

use super::network::Network;

const PATIENCE: Duration = Duration::from_secs(60);

/// Returns once the monitor has heard from every node, and holds an applied run of each of plant's `jobs`.
pub(super) fn await_record(network: &Network, jobs: &[&str]) -> Result<()> {
    let token = network.output("hq", "token create demo-check --role viewer")?;
    let client = Client::builder().no_proxy().tls_certs_only([]).build()?;
    let list = |path: &str| -> Result<Vec<Value>> {
        let request = client.get(format!("http://{}/api/v1/{path}", network.monitor)).bearer_auth(&token);
        let mut list: Value = request.send()?.error_for_status()?.json()?;
        Ok(serde_json::from_value(list["items"].take())?)
    };
    let check = || -> Result<()> {
        let heard = list("nodes")?.iter().filter(|node| node["heard"].is_string()).count();
        ensure!(heard == network.nodes.len(), "it has heard from {heard} nodes");
        jobs.iter().try_for_each(|job| {
            ensure!(!list(&format!("runs?node=plant&job={job}&state=applied"))?.is_empty(), "it has no run of {job}");
            Ok(())
        })
    };

    let began = Instant::now();
    while let Err(error) = check() {
        ensure!(began.elapsed() < PATIENCE, "the monitor has not seen it all: {error:#}");
        std::thread::sleep(Duration::from_millis(100));
    }
    network.output("hq", "token revoke demo-check").map(drop)
}
