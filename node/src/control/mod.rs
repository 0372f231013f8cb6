//! The socket over which commands talk to the running node. Only the node's owner can open it.
//!
//! A client writes one request as a line of JSON, and reads replies, one a line, until the node closes the socket.

mod client;
mod server;

use std::ffi::OsString;
use std::time::Duration;

use ferry_pipeline::Tally;
use ferry_pipeline::rows::{Outlook, Verdict};
use ferry_protocol::monitor::Units;
use serde::{Deserialize, Serialize};

pub use client::Client;
pub(crate) use server::serve;

pub use crate::one_way::resend::Resend;

use crate::config::{Options, Target};
use crate::lookup;
use crate::rejects::{Action, Choice};
use crate::report::{Arrival, Run, Status};

/// In the node's `data/`.
const SOCKET: &str = "control.sock";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Status,
    /// `paths` are absolute.
    Send {
        paths: Vec<OsString>,
        to: Target,
        wait: bool,
    },
    Run {
        job: String,
        options: Options,
    },
    /// Without a job, these three are about the whole node.
    Pause {
        job: Option<String>,
    },
    Resume {
        job: Option<String>,
    },
    Stop {
        job: Option<String>,
    },
    Cancel {
        job: String,
    },
    /// At the destination of a one-way path.
    CancelArriving {
        origin: String,
        job: String,
    },
    Resend(Resend),
    Retire {
        job: String,
    },
    Trace {
        node: String,
    },
    /// What a run would meet at the job's targets.
    Appraise {
        job: String,
        options: Options,
    },
    Verify {
        job: String,
        options: Options,
        repair: bool,
    },
    Lookup {
        choice: lookup::Choice,
        skips_live: bool,
    },
    Restore {
        choice: lookup::Choice,
        force: bool,
    },
    Rejects {
        action: Action,
        choice: Choice,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Status(Box<Status>),
    /// Repeated until the run is over.
    Progress(Box<Run>),
    /// What a pause, resume, stop, resend or restore did.
    Done(String),
    Cancelled {
        runs: usize,
    },
    Retired {
        removed: Vec<String>,
    },
    /// One for each node on the way, nearest first.
    Hop {
        node: String,
        round_trip: Option<Duration>,
    },
    Outlook {
        to: Target,
        outlook: Outlook,
    },
    /// In place of an outlook: the target lets this node in, and has no tables to tell of.
    Admitted(Target),
    /// In place of an outlook: the target would refuse any run.
    Barred {
        to: Target,
        cause: String,
    },
    Compared {
        to: Target,
        tables: Vec<Verdict>,
    },
    Repaired(Tally),
    /// The last reply to a verify.
    Verified {
        is_match: bool,
    },
    Units(Units),
    /// As text, so that no number loses a digit on the way.
    Reject {
        inbox: String,
        json: String,
    },
    /// A stream that an inbox refuses.
    Stopped(Arrival),
    /// The last reply about rejects: how many were applied or skipped, and how many a retry left.
    Rejects {
        done: u64,
        left: u64,
    },
    /// Repeated while the node waits for another, with the reason if it knows one.
    Waiting(Option<String>),
    Warning(String),
    Error {
        is_usage: bool,
        message: String,
    },
}
