//! The node's half of the job designer. Nothing here reaches beyond the exports.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use ferry_pipeline::rows::{self, Database};
use ferry_pipeline::{ErrorKind, Finding};
use ferry_protocol::monitor::{Answer, Column, Flaw, Stage};

use super::actions::done;
use super::stream::size;
use super::telling::tidy;
use crate::config::{Draft, Job, OpenJob, Options, Origin, Setup, Snapshot, check_name, hash_job};
use crate::daemon::Node;
use crate::{Error, Result};

const MAX_TEXT: usize = 256 << 10;
/// Each costs a thread.
const MAX_JOBS: usize = 1000;
const MAX_FLAWS: usize = 20;
const NEXT_RUNS: usize = 5;
const MAX_ROWS: usize = 100;
const MAX_CELL: usize = 200;
const PREVIEW_BYTES: usize = 1 << 20;

pub(super) fn list_tables(node: &Node, connection: &str) -> Result<Answer> {
    let setup = current(node);
    let database = exported(&setup, connection)?;
    let listed =
        |(short, full)| [short, full].into_iter().find(|name: &String| setup.oversight.exports.lists(database, name));
    Ok(Answer::Tables { tables: database.tables()?.into_iter().filter_map(listed).collect() })
}

pub(super) fn describe_table(node: &Node, connection: &str, table: &str) -> Result<Answer> {
    let setup = current(node);
    let database = exported(&setup, connection)?;
    if !setup.oversight.exports.lists(database, table) {
        return Err(Error::Usage(format!("{} does not export the table {table:?}; choose another", setup.network.me)));
    }
    let (columns, key) = database.columns(table)?;
    Ok(Answer::Table { columns: columns.into_iter().map(column).collect(), key })
}

/// Also tries the source, if it answers.
pub(super) fn check(node: &Node, monitor: &str, name: &str, toml: &str) -> Result<Answer> {
    let setup = current(node);
    let job = match try_draft(node, &setup, name, toml) {
        Ok((_, job)) => job.for_run_now(&Options::default()),
        Err(flaw) => return Ok(flawed(flaw)),
    };
    let findings = match &job.source {
        Origin::Files(source, _) => source.check(),
        Origin::Rows(_) if job.profile().names_may_be_values && !setup.oversight.exports.may_show(&job, monitor) => {
            Vec::new()
        }
        Origin::Rows(flow) => flow.check(),
        Origin::Nothing => Vec::new(),
    };
    let flaws = findings.into_iter().filter_map(|finding| match finding {
        Finding::Fault(fault) if fault.kind != ErrorKind::Unavailable => Some(fault),
        _ => None,
    });
    let flaws = flaws.take(MAX_FLAWS).map(|fault| Flaw { line: None, message: tidy(&fault.to_string()) });
    Ok(Answer::Checked { flaws: flaws.collect(), next_runs: job.next_runs(NEXT_RUNS) })
}

/// Where rows may not go to the monitor, none is sent through the steps, so no error can depend on one.
pub(super) fn preview(node: &Node, monitor: &str, name: &str, toml: &str, rows: usize) -> Result<Answer> {
    let setup = current(node);
    let (_, job) = try_draft(node, &setup, name, toml).map_err(|flaw| Error::Usage(flaw.message))?;
    let job = job.for_run_now(&Options::default());
    let flow = job.flow().ok_or_else(|| Error::Usage(format!("job {name} reads no rows, so it has none to show")))?;
    let may_show = setup.oversight.exports.may_show(&job, monitor);
    if !may_show && job.profile().names_may_be_values {
        let cause = format!("with `header_row`, the columns' names may be values, which may not go to {monitor}");
        return Err(Error::Usage(format!("{cause}; use `ferry preview` on {}", setup.network.me)));
    }
    let stages = if may_show { flow.preview(rows.clamp(1, MAX_ROWS))? } else { flow.outline()? };
    let mut stages: Vec<_> = stages.into_iter().map(|it| stage(it, may_show)).collect();
    let mut most = rows;
    while most > 0 && size(&stages) > PREVIEW_BYTES {
        most /= 2;
        stages.iter_mut().flat_map(|stage| &mut stage.rows).for_each(|rows| rows.truncate(most));
    }
    Ok(Answer::Preview { stages })
}

pub(super) fn read(node: &Node, name: &str, version: Option<u64>) -> Result<Answer> {
    let (ledger, file) = (&node.oversight.ledger, open(node, name)?);
    let hash = file.as_ref().map(|file| hash_job(&file.toml)).unwrap_or_default();
    let gone = |number| Error::Usage(format!("version {number} of job {name} is not kept; choose another"));
    let toml = match version {
        Some(number) => ledger.version(name, number)?.ok_or_else(|| gone(number))?,
        None => file.ok_or_else(|| absent(node, name))?.toml,
    };
    Ok(Answer::Job { toml, hash, versions: ledger.versions(name)? })
}

pub(super) fn deploy(node: &Node, by: &str, name: &str, toml: &str, replaces: Option<String>) -> Result<Answer> {
    let (me, ledger) = (&node.harbour.me, &node.oversight.ledger);
    let draft = match try_draft(node, &current(node), name, toml) {
        Ok((draft, _)) => draft,
        Err(flaw) => return Ok(flawed(flaw)),
    };
    let old = open(node, name)?;
    let conflict = match (&old, replaces) {
        (Some(_), None) => Some(format!("{me} already has a job {name}; open that one, or choose another name")),
        (None, Some(_)) => Some(format!("job {name} was removed while you edited it; deploy it as a new job")),
        (Some(old), Some(hash)) if hash != hash_job(&old.toml) => {
            Some(format!("job {name} was changed while you edited it; open it again, and repeat your edit"))
        }
        (None, None) if Snapshot::take(&node.harbour.folder).count_jobs() >= MAX_JOBS => {
            Some(format!("{me} has {MAX_JOBS} jobs already; remove one"))
        }
        _ => None,
    };
    conflict.map_or(Ok(()), |conflict| Err(Error::Usage(conflict)))?;

    old.iter().try_for_each(|old| keep(node, name, old))?;
    let path = old.map_or_else(|| draft.path(), |old| old.path);
    write(&node.harbour.folder.jobs(), &path, draft.text()).map_err(Error::io(&path))?;
    node.reload();
    ledger.keep_version(name, draft.toml(), by)?;
    read(node, name, None)
}

pub(super) fn remove(node: &Node, name: &str) -> Result<Answer> {
    let file = open(node, name)?.ok_or_else(|| absent(node, name))?;
    keep(node, name, &file)?;
    fs::remove_file(&file.path).and_then(|()| sync(&node.harbour.folder.jobs())).map_err(Error::io(&file.path))?;
    node.reload();
    Ok(done(format!("job {name} is removed; what it has spooled is still delivered")))
}

/// The job's file, if it has one. Fails unless the monitor may see and change it.
pub(super) fn open(node: &Node, name: &str) -> Result<Option<OpenJob>> {
    let folder = &node.harbour.folder;
    check_name("a job", name)
        .and_then(|()| Snapshot::take(folder).open_job(name, folder, &current(node)))
        .map_err(Error::Usage)
}

fn try_draft(node: &Node, setup: &Setup, name: &str, toml: &str) -> std::result::Result<(Draft, Job), Flaw> {
    let (folder, whole) = (&node.harbour.folder, |message| Flaw { line: None, message });
    check_name("a job", name).map_err(whole)?;
    if toml.len() > MAX_TEXT {
        return Err(whole(format!("the job is over the limit of {} KiB; split it", MAX_TEXT >> 10)));
    }
    let draft = Draft::new(folder, name, toml);
    let job = Snapshot::take(folder).try_job(name, &draft, folder, setup)?;
    Ok((draft, job))
}

fn flawed(flaw: Flaw) -> Answer {
    Answer::Checked { flaws: vec![Flaw { message: tidy(&flaw.message), ..flaw }], next_runs: Vec::new() }
}

/// A text that is not among the versions yet was written here.
fn keep(node: &Node, name: &str, file: &OpenJob) -> Result<()> {
    node.oversight.ledger.keep_version(name, &file.toml, &format!("node {}", node.harbour.me))
}

/// The draft has a hidden name until it is whole and durable.
fn write(jobs: &Path, path: &Path, text: &str) -> std::io::Result<()> {
    fs::create_dir_all(jobs)?;
    let draft = jobs.join(".deploying");
    let mut file = File::create(&draft)?;
    path.metadata().map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(&draft, path)?;
    sync(jobs)
}

fn sync(folder: &Path) -> std::io::Result<()> {
    File::open(folder)?.sync_all()
}

fn stage(rows::Stage { table, step, columns, rows }: rows::Stage, may_show: bool) -> Stage {
    let cell = |mut text: String| {
        if let Some((end, _)) = text.char_indices().nth(MAX_CELL) {
            text.replace_range(end.., "…");
        }
        text
    };
    let rows = rows.into_iter().map(|row| row.into_iter().map(|text| text.map(cell)).collect());
    Stage { table, step, columns: columns.into_iter().map(column).collect(), rows: may_show.then(|| rows.collect()) }
}

fn column((name, data_type): (String, String)) -> Column {
    Column { name, data_type }
}

fn exported<'a>(setup: &'a Setup, connection: &str) -> Result<&'a Database> {
    setup.oversight.exports.database(connection).ok_or_else(|| {
        let me = &setup.network.me;
        Error::Usage(format!("{me} exports no connection {connection:?}; add it to [[exports]] in node.toml there"))
    })
}

fn absent(node: &Node, name: &str) -> Error {
    Error::Usage(format!("{} has no job {name}; check the name", node.harbour.me))
}

fn current(node: &Node) -> Arc<Setup> {
    Arc::clone(&node.setup.borrow())
}
