//! `ferry preview`.

use anyhow::Result;
use console::truncate_str;
use ferry_node::config::{Options, Target};
use ferry_node::control::{Client, Reply, Request};
use ferry_node::preview::{Census, Preview, Stage, preview};
use ferry_node::report::{count, printable};
use ferry_node::{Error, Folder};
use ferry_pipeline::rows::Outlook;

use crate::cli::PreviewArgs;
use crate::terminal::{complain, say, section, warn_of};

const CELL_WIDTH: usize = 64;

pub(crate) fn show(folder: &Folder, PreviewArgs { job, rows, params }: PreviewArgs) -> Result<()> {
    let options = params.into();
    let Preview { stages, census } = preview(folder, &job, &options, rows.into())?;
    for Stage { table, step, columns, rows } in stages {
        let (names, types) = columns.into_iter().unzip();
        let cell = |cell: Option<String>| {
            cell.map_or("NULL".into(), |text| truncate_str(&printable(&text), CELL_WIDTH, "…").into())
        };
        let rows = rows.into_iter().map(|row| row.into_iter().map(cell).collect());
        section(&printable(&format!("{table}: {step}")), [names, types].into_iter().chain(rows))?;
    }
    if let Some(Census { tables, deletes }) = census {
        let heading =
            if deletes { "A run would now archive and delete" } else { "A run would now copy, and not delete" };
        section(heading, tables.into_iter().map(|(table, rows)| vec![table, count(rows, "row")]))?;
    }

    for reply in appraise(folder, &job, options)? {
        match reply {
            Reply::Outlook { to, outlook } => show_outlook(&to, outlook)?,
            Reply::Barred { to, cause } => complain("warning", format_args!("{to} would refuse it: {cause}")),
            other => warn_of(&other),
        }
    }
    Ok(())
}

fn show_outlook(to: &Target, Outlook { ddl, warnings, faults }: Outlook) -> Result<()> {
    say!("\n-- {to} {}", if ddl.is_empty() { "needs no DDL" } else { "needs this DDL" })?;
    for statement in ddl {
        say!("{};", statement.trim_end_matches(';').lines().map(printable).collect::<Vec<_>>().join("\n"))?;
    }
    warnings.iter().chain(&faults).for_each(|warning| complain("warning", format_args!("{to}: {warning}")));
    Ok(())
}

/// What the job's targets would make of it. A warning says why one could not be asked.
pub(crate) fn appraise(folder: &Folder, job: &str, options: Options) -> Result<Vec<Reply>, Error> {
    match Client::ask(folder, &Request::Appraise { job: job.to_owned(), options }) {
        Err(Error::NotRunning(_)) => Ok(vec![Reply::Warning(
            "start the node to learn whether the target takes this job, and what it needs".into(),
        )]),
        replies => replies?.filter(|reply| !matches!(reply, Ok(Reply::Waiting(_)))).collect(),
    }
}
