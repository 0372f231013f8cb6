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
mod node;
mod preview;
mod progress;
mod rejects;
mod setup;
mod status;
mod steer;
mod terminal;
mod verify;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use ferry_node::config::Options;
use ferry_node::control::{Request, Resend};
use ferry_node::{Error, Folder};

use cli::{Cli, Command, KeyAction};
use terminal::{complain, say};

/// glibc's keeps each thread's high-water mark, so a node's memory would climb for hours.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    if command.makes_the_nodes_files() {
        folder.check_owner()?;
    }
    match command {
        #[cfg(feature = "monitor")]
        Command::Demo { once, cluster, port } => demo::run(once, cluster, port),
        Command::Init { name } => setup::init(&folder, &name),
        Command::Key { action: None } => Ok(say!("{}", ferry_node::keys::newest(&folder)?)?),
        Command::Key { action: Some(KeyAction::Rotate) } => setup::rotate(&folder),
        Command::Check { offline } => setup::check(&folder, offline),
        Command::Copy(args) => copy::run(args),
        Command::Import(args) => import::run(args),
        Command::Node => node::run(folder),
        Command::Send { paths, to, no_wait } => steer::send(&folder, paths, to, !no_wait),
        Command::Run { job, no_wait, reload, tables, shard, round, params } => {
            steer::run(&folder, job, Options { reload, tables, shard, round, ..params.into() }, !no_wait)
        }
        Command::Pause(scope) => steer::order(&folder, &Request::Pause { job: scope.job }),
        Command::Resume(scope) => steer::order(&folder, &Request::Resume { job: scope.job }),
        Command::Stop(scope) => steer::order(&folder, &Request::Stop { job: scope.job }),
        #[cfg(feature = "monitor")]
        Command::User { action } => access::user(&folder, action),
        #[cfg(feature = "monitor")]
        Command::Token { action } => access::token(&folder, action),
        Command::Preview(args) => preview::show(&folder, args),
        Command::Verify(args) => verify::run(&folder, args),
        Command::Lookup { unit, archived } => lookup::run(&folder, unit, archived),
        Command::Restore { unit, force } => lookup::restore(&folder, unit, force),
        Command::Rejects { action } => rejects::run(&folder, action),
        Command::Retire { job } => steer::retire(&folder, &job),
        Command::Status { json } => status::show(&folder, json),
        Command::History(args) => history::show(&folder, args),
        Command::Trace { node } => steer::trace(&folder, &node),
        Command::Cancel { job, origin: None } => steer::cancel(&folder, &job),
        Command::Cancel { job, origin: Some(origin) } => {
            steer::order(&folder, &Request::CancelArriving { origin, job })
        }
        Command::Resend { job, from, until } => steer::resend(&folder, Resend { job, from, until }),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { into } => manual::pages(&into),
    }
}
