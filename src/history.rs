//! `ferry history`. It reads the record directly, so it works while the node is stopped.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use bytesize::ByteSize;
use ferry_node::Folder;
use ferry_node::history::{Delivery, Filter, History, RunAccount};
use ferry_node::report::{Run, count, printable};

use crate::cli::HistoryArgs;
use crate::progress::account;
use crate::terminal::local;

const DELIVERY_HEADER: [&str; 10] =
    ["time", "direction", "from", "to", "job", "run", "name", "rows", "bytes", "blake3"];
const ACCOUNT_HEADER: [&str; 10] =
    ["ended", "job", "run", "state", "table", "read", "written", "deleted", "kept", "rejected"];

type Each<'a, T> = &'a mut dyn FnMut(T) -> io::Result<()>;

pub(crate) fn show(folder: &Folder, HistoryArgs { job, since, accounts, json, csv }: HistoryArgs) -> Result<()> {
    let (history, filter) = (History::read(folder)?, Filter { job, since });
    let deliveries = |each: Each<'_, Delivery>| {
        history.iter().try_for_each(|history| history.deliveries(&filter, |delivery| anyhow::Ok(each(delivery)?)))
    };
    let runs = |each: Each<'_, Run>| {
        history.iter().try_for_each(|history| history.accounts(&filter, |run| anyhow::Ok(each(run)?)))
    };
    let lines = |each: Each<'_, RunAccount>| runs(&mut |run| RunAccount::all_of(&run).try_for_each(&mut *each));

    let mut out = BufWriter::new(io::stdout().lock());
    match (accounts, json, csv) {
        (false, true, _) => write_json(&mut out, |each| deliveries(&mut |it| each(serde_json::to_string(&it)?)))?,
        (true, true, _) => write_json(&mut out, |each| lines(&mut |it| each(serde_json::to_string(&it)?)))?,
        (_, _, true) => {
            let mut table = csv::WriterBuilder::new().has_headers(false).from_writer(&mut out);
            table.write_record(if accounts { ACCOUNT_HEADER } else { DELIVERY_HEADER })?;
            if accounts {
                lines(&mut |it| table.serialize(RunAccount { table: inert(&it.table), ..it }).map_err(io_error))?;
            } else {
                deliveries(&mut |it| table.serialize(Delivery { name: inert(&it.name), ..it }).map_err(io_error))?;
            }
            table.flush()?;
        }
        (false, ..) => {
            if !write_deliveries(&mut out, deliveries)? {
                writeln!(out, "No deliveries.")?;
            }
            write_accounts(&mut out, runs)?;
        }
        (true, ..) => {
            if !write_accounts(&mut out, runs)? {
                writeln!(out, "No runs of an archive.")?;
            }
        }
    }
    Ok(out.flush()?)
}

fn write_json(out: &mut impl Write, objects: impl FnOnce(Each<'_, String>) -> Result<()>) -> Result<()> {
    let mut separator = "";
    write!(out, "[")?;
    objects(&mut |object| write!(out, "{}\n  {object}", std::mem::replace(&mut separator, ",")))?;
    Ok(writeln!(out, "\n]")?)
}

/// Returns whether there were any.
fn write_deliveries(out: &mut impl Write, deliveries: impl FnOnce(Each<'_, Delivery>) -> Result<()>) -> Result<bool> {
    let mut last = None;
    deliveries(&mut |Delivery { time, direction, from, to, job, run, name, rows, bytes, blake3 }| {
        let heading = format!("Run {run} of {job}, {direction}: {from} → {to}");
        if last.as_ref() != Some(&heading) {
            writeln!(out, "{}", last.insert(heading))?;
        }
        let size = rows.map_or_else(|| ByteSize(bytes).to_string(), |rows| count(rows, "row"));
        writeln!(out, "  {}  {blake3:.16}  {size:>14}  {}", local(time), printable(&name))
    })?;
    Ok(last.is_some())
}

/// Returns whether there were any.
fn write_accounts(out: &mut impl Write, runs: impl FnOnce(Each<'_, Run>) -> Result<()>) -> Result<bool> {
    let mut has_any = false;
    runs(&mut |Run { id, job, state, ended, accounts, .. }| {
        has_any = true;
        let outcome = ended.map_or("under way".to_owned(), |ended| format!("{state} at {}", local(ended)));
        writeln!(out, "Run {id} of {job}, {outcome}: rows at the source")?;
        accounts.iter().try_for_each(|it| writeln!(out, "  {}", printable(&account(it))))
    })?;
    Ok(has_any)
}

/// A name that a spreadsheet would take for a formula gets an apostrophe in front.
fn inert(name: &str) -> String {
    let is_formula = name.starts_with(['\t', '\r', '\n']) || name.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{name}", if is_formula { "'" } else { "" })
}

fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
