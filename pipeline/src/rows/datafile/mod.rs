//! Rows in data files: CSV, Excel, JSON, XML and Parquet. `docs/data-files.md` is the manual.
//!
//! A file is read twice, by the readers in `read/`: a `survey` settles its table and finds its faults, and a `load`
//! makes batches. `source` joins the loads of a job's `arrivals`, or of a `snapshot`, into a unit.
//!
//! A unit is written, by the writers in `write/`, from its `spooled` tables once it is complete. `sink` does that
//! exactly once for an inbox, and `export` for a one-off copy. `remote` reads and writes on a server.

mod arrivals;
mod config;
pub(crate) mod connect;
mod export;
mod format;
mod load;
mod naming;
mod read;
mod remote;
mod sink;
mod snapshot;
mod source;
mod spelling;
mod spooled;
mod survey;
mod write;

pub use config::{DataInbox, DataSource, Reading};
pub use export::Export;
pub use format::Format;

// What other connectors share with data files.
pub(super) use config::declared;
pub(super) use load::{Load, push_text};
pub(super) use read::{DataFile, Heading, Members, Record, Scan, encoding, json_cell};
pub(super) use spelling::{Habit, read as read_spelled, without_exponent};
pub(super) use survey::{Survey, common, is_same, spell};
pub(super) use write::{is_bare, text_of, unscaled};
