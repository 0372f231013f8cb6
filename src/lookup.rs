//! `ferry lookup` and `ferry restore`.

use anyhow::{Result, bail};
use ferry_node::control::{Client, Reply, Request};
use ferry_node::{Error, Folder};
use ferry_protocol::monitor::{Problem, Unit, Units, Unsearched, Whereabouts};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::cli::UnitArgs;
use crate::terminal::{self, complain, say};

/// What is printed, found or not.
#[derive(Serialize)]
struct Outcome<'a> {
    found: Option<Whereabouts>,
    at: Option<&'a str>,
    table: Option<&'a str>,
    key: &'a [String],
    unit: Option<&'a RawValue>,
    unsearched: &'a [Unsearched],
}

pub(crate) fn run(folder: &Folder, args: UnitArgs, skips_live: bool) -> Result<()> {
    let key = args.key.clone();
    for reply in Client::ask(folder, &Request::Lookup { choice: args.into(), skips_live })? {
        match reply? {
            Reply::Units(units) => return show(&key, &units, skips_live),
            other => terminal::warn_of(&other),
        }
    }
    bail!("the node stopped before it could answer; try again when it is back")
}

fn show(key: &[String], Units { units, unsearched, .. }: &Units, skips_live: bool) -> Result<()> {
    if units.len() > 1 {
        let tables = units.iter().map(|unit| unit.table.as_str()).collect::<Vec<_>>().join(", ");
        bail!(Error::Usage(format!("each of the tables {tables} has a unit with this key; choose one with --table")));
    }
    let unit: Option<&Unit> = units.first();
    let outcome = Outcome {
        found: unit.map(|unit| unit.found),
        at: unit.map(|unit| unit.at.as_str()),
        table: unit.map(|unit| unit.table.as_str()),
        key: unit.map_or(key, |unit| &unit.key),
        unit: unit.and_then(|unit| unit.document.as_deref()).map(serde_json::from_str).transpose()?,
        unsearched,
    };
    say!("{}", serde_json::to_string(&outcome)?)?;
    for Unsearched { place, problem: Problem { cause, remedy } } in unsearched {
        let place = if *place == Whereabouts::Live { "the live database" } else { "an archive" };
        complain("warning", format!("{place} was not searched: {cause}; {remedy}").trim_end_matches("; "));
    }
    match unit {
        Some(_) => Ok(()),
        None if !unsearched.is_empty() => bail!("the unit may exist, since not every place could be searched"),
        None if skips_live => bail!("no archived unit has this key"),
        None => bail!("no unit has this key, live or archived"),
    }
}

pub(crate) fn restore(folder: &Folder, args: UnitArgs, force: bool) -> Result<()> {
    crate::steer::order(folder, &Request::Restore { choice: args.into(), force }).map_err(|error| {
        match error.downcast_ref() {
            Some(Error::Interrupted) => {
                anyhow::anyhow!("the node stopped; `ferry lookup` will say where the unit is now")
            }
            _ => error,
        }
    })
}
