//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use ferry_node::config::{Options, Target};
use ferry_node::lookup::Choice;
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Moves files and database rows between network segments that cannot reach each other.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 done, 1 the work failed, 2 wrong usage or configuration.")]
pub(crate) struct Cli {
    /// The node's folder, which holds node.toml, routes.toml, jobs/, the key and data/
    #[arg(short = 'C', value_name = "DIR", default_value = ".", global = true)]
    pub(crate) folder: PathBuf,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run three nodes and the monitor on this machine, with live jobs to watch
    #[cfg(feature = "monitor")]
    Demo {
        /// Exit after checking the result
        #[arg(long)]
        once: bool,
        /// Show three workers that share a job, and one that dies; needs nats-server
        #[arg(long)]
        cluster: bool,
        /// The monitor's port on 127.0.0.1; by default any that is free
        #[arg(long, default_value_t = 0, hide_default_value = true)]
        port: u16,
    },
    /// Create a node's folder, node.toml and key, and print its lines for routes.toml
    Init {
        /// The node's name, such as plant, dmz or hq
        name: String,
    },
    /// Print the node's public key
    Key {
        #[command(subcommand)]
        action: Option<KeyAction>,
    },
    /// Validate the files, try what they name, and list the firewall openings needed
    Check {
        /// Read the files only
        #[arg(long)]
        offline: bool,
    },
    /// Run the node in the foreground
    Node,
    /// Send files or folders, and wait until they are applied, or sent if the path is one-way
    Send {
        /// A folder keeps its name
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        #[arg(value_name = "NODE:INBOX")]
        to: Target,
        /// Return once everything is spooled on this node
        #[arg(long)]
        no_wait: bool,
    },
    /// Run a job now, and wait until it is applied, or sent if the path is one-way
    Run {
        /// The name of a file in jobs/, without .toml
        job: String,
        /// Return once the node has accepted the run
        #[arg(long)]
        no_wait: bool,
        /// Send everything afresh, whatever was sent before
        #[arg(long)]
        reload: bool,
        /// Reload only this table; may be repeated
        #[arg(long = "table", value_name = "TABLE", requires = "reload")]
        tables: Vec<String>,
        /// Do only share I of N of the work, while a scheduler has other nodes do the rest
        #[arg(long, value_name = "I/N", value_parser = share)]
        shard: Option<(u32, u32)>,
        /// Publish the shard only with others that name the same round, such as the scheduler's run
        #[arg(long, value_name = "NAME", requires = "shard")]
        round: Option<String>,
        #[command(flatten)]
        params: Params,
    },
    /// Hold a job and what it has spooled, even across a restart
    Pause(Scope),
    /// Let a paused job go on
    Resume(Scope),
    /// End a job's current run, with no retry
    Stop(Scope),
    /// Show a job's first rows after each step, and the DDL that its target needs; writes nothing
    Preview(PreviewArgs),
    /// Compare a job's source with its target, across the relays
    Verify(VerifyArgs),
    /// Find a row with its children, live or archived, and print it as JSON
    Lookup {
        #[command(flatten)]
        unit: UnitArgs,
        /// Show the archive's copy, even if a live row has the key
        #[arg(long)]
        archived: bool,
    },
    /// Put an archived row back into the source, with its children
    Restore {
        #[command(flatten)]
        unit: UnitArgs,
        /// Restore although the steps of earlier runs masked, dropped or changed columns
        #[arg(long)]
        force: bool,
    },
    /// List, retry or skip what this node's inboxes could not apply
    Rejects {
        #[command(subcommand)]
        action: RejectsAction,
    },
    /// Remove a job's triggers, log table or replication slot from its source, and forget what it has sent
    Retire { job: String },
    /// Copy tables or data files on this machine, with no node
    Copy(crate::copy::CopyArgs),
    /// Turn a DataX job, or a Kettle transformation or job, into Ferry's
    Import(crate::import::ImportArgs),
    /// Show links, queues, runs and errors
    Status {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Show the record of deliveries, with counts and hashes
    History(HistoryArgs),
    /// Show the hops to a node, with round-trip times
    Trace { node: String },
    /// Manage the monitor's logins
    #[cfg(feature = "monitor")]
    User {
        #[command(subcommand)]
        action: crate::access::UserAction,
    },
    /// Manage the monitor's tokens, for scripts and Prometheus
    #[cfg(feature = "monitor")]
    Token {
        #[command(subcommand)]
        action: crate::access::TokenAction,
    },
    /// Drop what a job, or a send, has queued
    Cancel {
        /// A job, or a name like send-12 from `ferry status`
        job: String,
        /// At the far end of a one-way path: give up on what is missing of this node's job, and drop what waits for it
        #[arg(long, value_name = "NODE")]
        origin: Option<String>,
    },
    /// Send kept packets again over a one-way path
    Resend {
        /// A job, or a name like send-12 from `ferry status`
        job: String,
        /// The first packet to send, as the destination names it; by default the oldest that is kept
        #[arg(long, value_name = "N")]
        from: Option<u64>,
        /// The first packet not to send; by default all the rest go
        #[arg(long, value_name = "N")]
        until: Option<u64>,
    },
    /// Print a script with which a shell completes these commands
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command into a folder
    Man {
        /// Such as /usr/local/share/man/man1
        #[arg(value_name = "FOLDER")]
        into: PathBuf,
    },
}

impl Command {
    pub(crate) fn makes_the_nodes_files(&self) -> bool {
        match self {
            Self::Init { .. } | Self::Node => true,
            #[cfg(feature = "monitor")]
            Self::User { .. } | Self::Token { .. } => true,
            _ => false,
        }
    }
}

#[derive(Subcommand)]
pub(crate) enum KeyAction {
    /// Make a new key; the node changes to it when routes.toml does
    Rotate,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Scope {
    /// A job, or a name like send-12 from `ferry status`
    pub(crate) job: Option<String>,
    /// The emergency brake, for every job and send: `pause` and `stop` put it on, `resume` takes it off
    #[arg(long)]
    all: bool,
}

#[derive(Args)]
pub(crate) struct Params {
    /// Give one of the job's [params] another value; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    params: Vec<(String, String)>,
}

impl From<Params> for Options {
    fn from(Params { params }: Params) -> Self {
        Self { params: params.into_iter().collect(), ..Self::default() }
    }
}

fn share(text: &str) -> Result<(u32, u32), &'static str> {
    let share = text.split_once('/').and_then(|(which, of)| which.parse().ok().zip(of.parse().ok()));
    share.filter(|(which, of)| (1..=*of).contains(which)).ok_or("write which share of how many, from 1, like 2/4")
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let time = text.parse().or_else(|_| TimeZone::system().to_timestamp(text.parse()?));
    time.map_err(|_| "write a time like 2027-01-05, \"2027-01-05 08:00\" or 2027-01-05T08:00:00Z")
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a name, = and a value, like day=2027-01-05")?;
    Ok((name.to_owned(), value.to_owned()))
}

#[derive(Args)]
pub(crate) struct PreviewArgs {
    pub(crate) job: String,
    /// How many rows of each table to show
    #[arg(long, default_value_t = 10)]
    pub(crate) rows: u16,
    #[command(flatten)]
    pub(crate) params: Params,
}

#[derive(Args)]
pub(crate) struct VerifyArgs {
    pub(crate) job: String,
    /// Send the rows that differ, delete those that are extra, and compare again
    #[arg(long)]
    pub(crate) repair: bool,
    /// Print each comparison as one line of JSON
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) params: Params,
}

#[derive(Args)]
pub(crate) struct UnitArgs {
    job: String,
    /// One value for each column of the root table's key
    #[arg(required = true, allow_negative_numbers = true)]
    pub(crate) key: Vec<String>,
    /// The root table, if the job has several
    #[arg(long)]
    table: Option<String>,
    /// How long to wait for the source and the archives in all
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl From<UnitArgs> for Choice {
    fn from(UnitArgs { job, key, table, timeout }: UnitArgs) -> Self {
        Self { job, table, key, patience: timeout }
    }
}

#[derive(Subcommand)]
pub(crate) enum RejectsAction {
    /// Show each rejected row with its cause, and each stream that is stopped
    List {
        #[command(flatten)]
        choice: RejectsArgs,
        /// Print the rows as a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Try to apply rejected rows again
    Retry(RejectsArgs),
    /// Give rejected rows up; a job that one of them stops goes on without it
    Skip(RejectsArgs),
}

#[derive(Args)]
pub(crate) struct RejectsArgs {
    /// Numbers from `ferry rejects list`; the default is all
    #[arg(value_name = "ID")]
    pub(crate) ids: Vec<u64>,
    /// Only this inbox's database
    #[arg(long)]
    pub(crate) inbox: Option<String>,
    /// Only the rows that this node sent
    #[arg(long, value_name = "NODE")]
    pub(crate) origin: Option<String>,
    /// Only this job's rows
    #[arg(long)]
    pub(crate) job: Option<String>,
    /// Only this table's rows
    #[arg(long)]
    pub(crate) table: Option<String>,
}

#[derive(Args)]
pub(crate) struct HistoryArgs {
    /// Only this job's deliveries
    #[arg(long)]
    pub(crate) job: Option<String>,
    /// Only deliveries from this time on, like 2027-01-05 or "2027-01-05 08:00"; local unless it ends in Z or an offset
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub(crate) since: Option<Timestamp>,
    /// In place of deliveries: the rows that each run of an archive has read, written, deleted, kept and rejected
    #[arg(long)]
    pub(crate) accounts: bool,
    /// Print a JSON array
    #[arg(long, conflicts_with = "csv")]
    pub(crate) json: bool,
    /// Print CSV with a header
    #[arg(long)]
    pub(crate) csv: bool,
}
