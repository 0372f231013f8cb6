//! The short commands to a running node.

use std::path::PathBuf;

use anyhow::Result;
use ferry_node::config::{Options, Target};
use ferry_node::control::{Client, Reply, Request, Resend};
use ferry_node::report::{State, count, printable};
use ferry_node::{Error, Folder};

use crate::progress;
use crate::terminal::{self, complain, say};

pub(crate) fn send(folder: &Folder, paths: Vec<PathBuf>, to: Target, wait: bool) -> Result<()> {
    let paths = paths.into_iter().map(existing).collect::<Result<_>>()?;
    progress::follow(folder, &Request::Send { paths, to, wait }, if wait { State::Applied } else { State::Spooled })
}

pub(crate) fn run(folder: &Folder, job: String, options: Options, wait: bool) -> Result<()> {
    progress::follow(folder, &Request::Run { job, options }, if wait { State::Applied } else { State::Queued })
}

/// For a request that the node answers with a summary.
pub(crate) fn order(folder: &Folder, request: &Request) -> Result<()> {
    let Reply::Done(summary) = ask(folder, request)? else { return Err(Error::Interrupted.into()) };
    Ok(say!("{summary}")?)
}

pub(crate) fn retire(folder: &Folder, job: &str) -> Result<()> {
    let Reply::Retired { removed } = ask(folder, &Request::Retire { job: job.to_owned() })? else {
        return Err(Error::Interrupted.into());
    };
    removed.iter().try_for_each(|what| say!("{}", printable(what)))?;
    Ok(say!("{job} is retired; delete its file, or `ferry run {job}` to start it afresh")?)
}

pub(crate) fn cancel(folder: &Folder, job: &str) -> Result<()> {
    match ask(folder, &Request::Cancel { job: job.to_owned() })? {
        Reply::Cancelled { runs: 0 } => Ok(say!("{job} has no run queued")?),
        Reply::Cancelled { runs } => {
            Ok(say!("cancelled {} of {job}; what was already applied stays", count(runs as u64, "run"))?)
        }
        _ => Err(Error::Interrupted.into()),
    }
}

pub(crate) fn trace(folder: &Folder, node: &str) -> Result<()> {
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

pub(crate) fn resend(folder: &Folder, choice: Resend) -> Result<()> {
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

/// Prints the node's warnings, and returns its first other reply.
fn ask(folder: &Folder, request: &Request) -> Result<Reply> {
    for reply in Client::ask(folder, request)? {
        match reply? {
            Reply::Warning(warning) => complain("warning", warning),
            answer => return Ok(answer),
        }
    }
    Err(Error::Interrupted.into())
}

/// The path as the node must see it. A link that is named outright is sent as what it points to.
fn existing(path: PathBuf) -> Result<std::ffi::OsString> {
    let resolved = path
        .canonicalize()
        .and_then(|real| if path.file_name().is_some() { std::path::absolute(&path) } else { Ok(real) });
    let unreadable = |cause| Error::Failed(format!("cannot read {}: {cause}; check the name", path.display()));
    Ok(resolved.map_err(unreadable)?.into())
}
