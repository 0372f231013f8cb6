//! `ferry preview`: a job's first rows after each step. It needs no running node, and writes nothing.

use ferry_pipeline::rows::Input;
pub use ferry_pipeline::rows::Stage;

use crate::config::{Options, Snapshot, no_such_job};
use crate::{Error, Folder, Result};

pub struct Preview {
    pub stages: Vec<Stage>,
    /// For an archive.
    pub census: Option<Census>,
}

/// What a run would take now.
pub struct Census {
    /// How many rows of each table.
    pub tables: Vec<(String, u64)>,
    pub deletes: bool,
}

pub fn preview(folder: &Folder, name: &str, options: &Options, rows: usize) -> Result<Preview> {
    let snapshot = Snapshot::take(folder);
    let setup = snapshot.setup(folder)?;
    let jobs = snapshot.jobs(folder, &setup)?;
    let unknown = || no_such_job(name, jobs.keys().map(String::as_str));
    let job = jobs.get(name).ok_or_else(|| Error::Usage(unknown()))?.clone()?;
    job.check_options(options).map_err(Error::Usage)?;
    let job = job.for_run_now(options);
    let flow = job.flow().ok_or_else(|| Error::Usage(format!("job {name} reads no rows, so it has none to show")))?;
    let stages = flow.preview(rows)?;
    let tables = match &flow.input {
        Input::Tables(source) if job.archives() => Some(source.census()?),
        Input::Feed(source) if job.archives() => Some(source.census()?),
        _ => None,
    };
    Ok(Preview { stages, census: tables.map(|tables| Census { tables, deletes: job.deletes_rows() }) })
}
