//! Runs the monitor beside its node, for as long as the files ask for it. Nothing that goes wrong here stops data.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use ferry_monitor::{Config, Monitor};
use ferry_node::check::Report;
use ferry_node::config::{ConfigError, MonitorTable};
use ferry_node::{Error, Finding, Folder, Seat};
use ferry_pipeline::ErrorKind;
use tokio::task::{JoinHandle, block_in_place};

/// After a monitor could not start, for one because its port was taken.
const RETRY: Duration = Duration::from_secs(3);
/// A monitor that has served for this long has started.
const START_TIME: Duration = Duration::from_secs(1);

/// This node's `[monitor]` table, if it has one.
pub(crate) fn config(folder: &Folder) -> Result<Option<Config>> {
    Ok(MonitorTable::read(folder).and_then(|table| table.as_ref().map(read).transpose()).map_err(Error::from)?)
}

pub(crate) fn is_usage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(ferry_monitor::Error::is_usage)
}

/// Adds the `[monitor]` table to what `ferry check` has found.
pub(crate) fn check(folder: &Folder, offline: bool, report: &mut Report) {
    match report.monitor.as_ref().map(read) {
        None => {}
        Some(Err(error)) => report.errors.push(error),
        Some(Ok(config)) => {
            let finding = match (!offline).then(|| config.check(folder.path())) {
                Some(Err(error)) => {
                    Finding::Fault(ferry_pipeline::Error::new(ErrorKind::Config, error.to_string(), ""))
                }
                _ => Finding::Fine(format!("the page is at {}", config.url())),
            };
            report.findings.push(("monitor".into(), finding));
            let remedy = "free that address, or change `listen` under [monitor]";
            report.try_listening("monitor", &config.listen.to_string(), remedy);
            let callers = if config.listen.ip().is_loopback() { "this machine" } else { "browsers" };
            report.openings.push(format!("in:  TCP to {} from {callers} (the monitor)", config.listen));
        }
    }
}

/// Never returns.
pub(crate) async fn host(folder: PathBuf, mut seat: Seat) {
    loop {
        let failure = match seat.table().as_ref().map(read) {
            None => None,
            Some(Err(error)) => Some(error.to_string()),
            Some(Ok(config)) => match run(&folder, config, &mut seat).await {
                Ok(()) => continue,
                Err(error) => Some(error.to_string()),
            },
        };
        seat.set_trouble(failure.map(|failure| format!("the monitor cannot start: {failure}")));
        let _ = tokio::time::timeout(RETRY, seat.edited()).await;
    }
}

/// Follows edits until the monitor is no longer wanted. It records from the start, even while it cannot serve.
async fn run(folder: &Path, config: Config, seat: &mut Seat) -> Result<()> {
    let monitor = block_in_place(|| Monitor::open(folder, config))?;
    seat.set_recorder(Some(Arc::clone(&monitor) as _));
    let serve = |seat: &Seat| tokio::spawn(Arc::clone(&monitor).serve(seat.switchboard(), std::future::pending()));
    let (mut server, mut failure, mut refused) = (Some(serve(seat)), None, None);
    loop {
        let patience = if server.is_some() { START_TIME } else { RETRY };
        tokio::select! {
            cause = fail(&mut server) => (server, failure) = (None, Some(format!("the monitor does not serve: {cause}"))),
            () = tokio::time::sleep(patience), if failure.is_some() => match server {
                Some(_) => failure = None,
                None => server = Some(serve(seat)),
            },
            () = seat.edited() => match seat.table().as_ref().map(read) {
                None => break,
                Some(Err(error)) => refused = Some(format!("the monitor keeps its settings: {error}")),
                Some(Ok(config)) => {
                    monitor.reconfigure(config);
                    refused = None;
                }
            },
        }
        seat.set_trouble(failure.clone().or(refused.clone()));
    }
    seat.set_recorder(None);
    server.inspect(JoinHandle::abort);
    tracing::info!("the monitor has stopped, since the configuration no longer asks for it");
    Ok(())
}

/// Completes when the server does, with the cause.
async fn fail(server: &mut Option<JoinHandle<ferry_monitor::Result<()>>>) -> String {
    let Some(server) = server else { return std::future::pending().await };
    match server.await {
        Ok(Err(error)) => error.to_string(),
        Ok(Ok(())) | Err(_) => "it hit a bug in Ferry; report it with the node's log".into(),
    }
}

fn read(table: &MonitorTable) -> Result<Config, ConfigError> {
    let config: Config = table.parse()?;
    config.validate().map(|()| config).map_err(|message| table.error(message))
}
