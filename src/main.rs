//! The `ferry` command: arguments, terminal output and wiring.

#[cfg(feature = "monitor")]
mod access;
mod cli;
mod copy;
#[cfg(feature = "monitor")]
mod demo;
mod history;
mod import;
mod lookup;
mod manual;
#[cfg_attr(not(feature = "monitor"), path = "no_monitor.rs")]
mod monitor;
mod preview;
mod progress;
mod rejects;
mod setup;
mod status;
mod terminal;
mod verify;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use ferry_node::config::Options;
use ferry_node::control::{Client, Reply, Request, Resend};
use ferry_node::report::{State, count, printable};
use ferry_node::{Error, Folder, LogBook};
use ferry_platform::process::stop_signal;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use cli::{Cli, Command, KeyAction};
use terminal::{complain, say};

fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()) else { return ExitCode::SUCCESS };
    // As in `ferry history | head`.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    complain("error", format_args!("{error:#}"));
    let is_usage = error.downcast_ref().is_some_and(Error::is_usage) || monitor::is_usage(&error);
    ExitCode::from(if is_usage { 2 } else { 1 })
}

fn run(Cli { folder, command }: Cli) -> Result<()> {
    let folder = Folder::new(&folder)?;
    match command {
        #[cfg(feature = "monitor")]
        Command::Demo { once, cluster, port } => demo::run(once, cluster, port),
        Command::Init { name } => setup::init(&folder, &name),
        Command::Key { action: None } => Ok(say!("{}", ferry_node::keys::newest(&folder)?)?),
        Command::Key { action: Some(KeyAction::Rotate) } => setup::rotate(&folder),
        Command::Check { offline } => setup::check(&folder, offline),
        Command::Copy(args) => copy::run(args),
        Command::Import(args) => import::run(args),
        Command::Node => node(folder),
        Command::Send { paths, to, no_wait } => {
            let paths = paths.into_iter().map(existing).collect::<Result<_>>()?;
            let until = if no_wait { State::Spooled } else { State::Applied };
            progress::follow(&folder, &Request::Send { paths, to, wait: !no_wait }, until)
        }
        Command::Run { job, no_wait, reload, tables, shard, round, params } => {
            let request = Request::Run { job, options: Options { reload, tables, shard, round, ..params.into() } };
            progress::follow(&folder, &request, if no_wait { State::Queued } else { State::Applied })
        }
        Command::Pause(scope) => steer(&folder, &Request::Pause { job: scope.job }),
        Command::Resume(scope) => steer(&folder, &Request::Resume { job: scope.job }),
        Command::Stop(scope) => steer(&folder, &Request::Stop { job: scope.job }),
        #[cfg(feature = "monitor")]
        Command::User { action } => access::user(&folder, action),
        #[cfg(feature = "monitor")]
        Command::Token { action } => access::token(&folder, action),
        Command::Preview(args) => preview::show(&folder, args),
        Command::Verify(args) => verify::run(&folder, args),
        Command::Lookup { unit, archived } => lookup::run(&folder, unit, archived),
        Command::Restore { unit, force } => lookup::restore(&folder, unit, force),
        Command::Rejects { action } => rejects::run(&folder, action),
        Command::Retire { job } => retire(&folder, &job),
        Command::Status { json } => status::show(&folder, json),
        Command::History(args) => history::show(&folder, args),
        Command::Trace { node } => trace(&folder, &node),
        Command::Cancel { job, origin: None } => cancel(&folder, &job),
        Command::Cancel { job, origin: Some(origin) } => steer(&folder, &Request::CancelArriving { origin, job }),
        Command::Resend { job, from, until } => resend(&folder, Resend { job, from, until }),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { into } => manual::pages(&into),
    }
}

fn node(folder: Folder) -> Result<()> {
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

/// The path as the node must see it. A link that is named outright is sent as what it points to.
fn existing(path: PathBuf) -> Result<std::ffi::OsString> {
    let resolved = path
        .canonicalize()
        .and_then(|real| if path.file_name().is_some() { std::path::absolute(&path) } else { Ok(real) });
    let unreadable = |cause| Error::Failed(format!("cannot read {}: {cause}; check the name", path.display()));
    Ok(resolved.map_err(unreadable)?.into())
}

fn trace(folder: &Folder, node: &str) -> Result<()> {
    let mut hops = 0;
    for reply in Client::ask(folder, &Request::Trace { node: node.to_owned() })? {
        match reply? {
            Reply::Hop { node, round_trip } => {
                hops += 1;
                let time =
                    round_trip.map_or("no answer".to_owned(), |time| format!("{:.1} ms", time.as_secs_f64() * 1e3));
                say!("{hops:>3}  {node:<16} {time}")?;
            }
            other => terminal::warn_of(&other),
        }
    }
    if hops == 0 { Err(Error::Interrupted.into()) } else { Ok(()) }
}

fn steer(folder: &Folder, request: &Request) -> Result<()> {
    for reply in Client::ask(folder, request)? {
        match reply? {
            Reply::Done(summary) => return Ok(say!("{summary}")?),
            other => terminal::warn_of(&other),
        }
    }
    Err(Error::Interrupted.into())
}

fn resend(folder: &Folder, choice: Resend) -> Result<()> {
    let mut waiting = progress::Waiting::default();
    for reply in Client::ask(folder, &Request::Resend(choice))? {
        match reply {
            Ok(Reply::Done(summary)) => return Ok(say!("{summary}")?),
            Ok(Reply::Waiting(why)) => waiting.worth_saying(why).into_iter().for_each(|why| complain("waiting", why)),
            Err(Error::Interrupted) => break,
            other => terminal::warn_of(&other?),
        }
    }
    anyhow::bail!("the node stopped before all was sent; run this again when it is back")
}

fn retire(folder: &Folder, job: &str) -> Result<()> {
    for reply in Client::ask(folder, &Request::Retire { job: job.to_owned() })? {
        match reply? {
            Reply::Retired { removed } => {
                removed.iter().try_for_each(|what| say!("{}", printable(what)))?;
                return Ok(say!("{job} is retired; delete its file, or `ferry run {job}` to start it afresh")?);
            }
            other => terminal::warn_of(&other),
        }
    }
    Err(Error::Interrupted.into())
}

fn cancel(folder: &Folder, job: &str) -> Result<()> {
    for reply in Client::ask(folder, &Request::Cancel { job: job.to_owned() })? {
        match reply? {
            Reply::Cancelled { runs: 0 } => return Ok(say!("{job} has no run queued")?),
            Reply::Cancelled { runs } => {
                return Ok(say!("cancelled {} of {job}; what was already applied stays", count(runs as u64, "run"))?);
            }
            other => terminal::warn_of(&other),
        }
    }
    Err(Error::Interrupted.into())
}
