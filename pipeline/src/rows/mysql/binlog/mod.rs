//! Follows the binary log of MySQL or MariaDB, as a replica would.
//!
//! A `tail` takes events from a `feed`. Its `interpreter` groups them into transactions, and `watch` turns their rows
//! into a job's. The driver only frames the events: its own decoding allocates for every value, and knows only MySQL.

mod bytes;
mod charset;
mod check;
mod definition;
mod feed;
pub(crate) mod fuzzing;
mod interpreter;
mod jsonb;
mod log;
mod map;
mod place;
mod rows;
mod snapshot;
mod spelling;
mod statement;
mod tail;
mod tokens;
mod value;
mod watch;

pub(super) use log::Binlog;

use crate::{Error, ErrorKind};

const RELOAD: &str = "run the job with --reload, to copy its tables afresh";

fn malformed(what: &str) -> Error {
    Error::new(ErrorKind::BadData, format!("the binary log holds {what} that Ferry cannot read"), RELOAD)
}
