//! `ferry node`: the log, the runtime, and the monitor beside the node.

use std::io::{self, IsTerminal};

use anyhow::Result;
use ferry_node::report::printable;
use ferry_node::{Folder, LogBook};
use ferry_platform::process::stop_signal;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::monitor;

pub(crate) fn run(folder: Folder) -> Result<()> {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let fields = debug_fn(|line, _, value| line.write_str(&printable(&format!("{value:?}"))));
    let logs = LogBook::default();
    // It tells of every try to connect. The node says what matters of that.
    let quiet = Targets::new().with_default(LevelFilter::INFO).with_target("async_nats", LevelFilter::OFF);
    log.with_ansi(io::stderr().is_terminal()).fmt_fields(fields).finish().with(logs.clone()).with(quiet).init();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(4096)
        .enable_all()
        .build()?;
    let path = folder.path().to_owned();
    let on_start = |seat| _ = tokio::spawn(monitor::host(path, seat));
    let outcome =
        runtime.block_on(async { anyhow::Ok(ferry_node::serve(folder, logs, on_start, stop_signal()?).await?) });
    // Any moment is safe to stop at, so no thread is waited for. Those that use the runtime must find it to the end.
    std::mem::forget(runtime);
    outcome
}
