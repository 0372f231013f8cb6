//! The monitor of a large network beside that of a small one, and how soon an alert arrives.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::Client;
use tokio::runtime::Runtime;

use crate::crowd::Crowd;
use crate::ferry::Ferry;
use crate::figure::{Figure, median};
use crate::{free_port, succeed};

const ROUNDS: usize = 101;
const REQUESTS: [&str; 16] = [
    "overview",
    "nodes?limit=1000",
    "jobs",
    "runs?limit=20",
    "runs?node=plant-2&job=job-1&limit=20",
    "series",
    "alerts?limit=25",
    "logs?limit=100",
    "logs?limit=100&q=applied",
    "logs?limit=100&q=deadlock",
    "logs?limit=100&q=timeout",
    "logs?limit=100&q=订单",
    "logs?limit=100&q=库",
    "logs?limit=100&q=applied&level=warn",
    "logs?limit=100&q=refused&node=plant-2",
    "logs?limit=100&level=error",
];

pub(crate) fn pages(root: &Path) -> Result<Vec<Figure>> {
    let runtime = Runtime::new()?;
    let gather = |name, nodes, lines| Crowd::gather(&runtime, &root.join(name), nodes, lines);
    let crowds = [gather("small", 3, 1000)?, gather("large", 200, 1_000_000)?];
    // Lets alerts be raised for what was stored.
    std::thread::sleep(Duration::from_secs(10));

    let client = Client::builder().no_proxy().build()?;
    let mut worst = 0.0f64;
    for request in REQUESTS {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (Crowd { url, token, .. }, times) in crowds.iter().zip(&mut times) {
                let began = Instant::now();
                client.get(format!("{url}/api/v1/{request}")).bearer_auth(token).send()?.error_for_status()?.bytes()?;
                times.push(1e3 * began.elapsed().as_secs_f64());
            }
        }
        let [small, large] = times.map(|times| median(&times));
        println!("  {request:<52}{small:>7.2} ms{large:>7.2} ms  {:.2}x", large / small);
        worst = worst.max(large / small);
    }

    let mut browser = Command::new("npx");
    browser.args(["playwright", "test", "--config", "bench"]).current_dir("monitor/web");
    let report = succeed(browser.env("FERRY_LOGINS", crowds.map(|crowd| crowd.login).join(" ")))?;
    print!("{report}");
    let ratios = report.lines().filter_map(|line| line.rsplit(' ').next()?.strip_suffix('x')?.parse().ok());
    let worst_view = ratios.reduce(f64::max).context("no page loads")?;
    let against = |what| format!("The worst of {what}, at 200 nodes and a million lines against 3 and a thousand");
    Ok(vec![
        Figure::alone(against("16 requests"), worst, "×").at_most(3.0),
        Figure::alone(against("8 views in Chromium"), worst_view, "×").at_most(3.0),
    ])
}

/// From before `ferry run` starts at the plant until hq has called the webhook.
pub(crate) fn alert(root: &Path) -> Result<Vec<Figure>> {
    let (ferry, webhook) = (Ferry::start(root)?, TcpListener::bind("127.0.0.1:0")?);
    ferry.watch(&format!(
        "[monitor]\nlisten = '127.0.0.1:{}'\n[[monitor.alerts]]\nkind = 'webhook'\nurl = 'http://{}/'\n",
        free_port()?,
        webhook.local_addr()?
    ))?;
    let mut times = Vec::new();
    for round in 0..5 {
        let (job, down) = (format!("failing{round}"), format!("postgres://ferry@127.0.0.1:{}/erp", free_port()?));
        ferry.table_job(&job, &down, &format!("sqlite:{job}"))?;
        // Long enough for the nodes to fall idle, and for this not to be grouped with the last failure.
        std::thread::sleep(Duration::from_secs(15));
        let began = Instant::now();
        ensure!(ferry.command(&["run", &job]).is_err(), "the run did not fail");
        while !take_call(&webhook)?.contains(&job) {}
        times.push(began.elapsed().as_secs_f64());
    }
    Ok(vec![Figure::alone("From a failure two hops away to the webhook", median(&times), " s").at_most(5.0)])
}

fn take_call(webhook: &TcpListener) -> Result<String> {
    let mut call = BufReader::new(webhook.accept()?.0);
    let head: Vec<_> = call.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).context("no length")?.parse()?;
    let body = std::io::read_to_string(call.by_ref().take(length))?;
    call.get_mut().write_all(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n")?;
    Ok(body)
}
