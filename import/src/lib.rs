//! Turns DataX jobs and Kettle transformations and jobs into Ferry's.
//!
//! A file is read into a tree of settings that remembers which of them were looked at. A translator takes what it
//! understands, and whatever is left becomes a *gap*, so nothing can be dropped by oversight. A job with a gap is still
//! written as far as it goes, under a key that makes a node refuse it. `docs/import.md` is the manual.

mod connection;
mod datax;
mod error;
mod files;
mod job;
mod kettle;
mod plan;
mod read;
mod sql;
mod variables;

use std::collections::BTreeMap;
use std::path::Path;

pub use error::Error;
use error::Problem;
use plan::Plan;
use variables::{Spelling, Variables};

/// What the old file cannot know.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// This node's name for the connection that is read.
    pub connection: Option<String>,
    /// The node and the inbox that are written to.
    pub to: Option<(String, String)>,
    /// The target's unique key, which a DataX job that merges does not name.
    pub key: Vec<String>,
    /// Values of the file's variables, which win over its own.
    pub variables: BTreeMap<String, String>,
}

/// One job's file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Imported {
    /// Valid for a job, and unlike the others of its import.
    pub name: String,
    pub toml: String,
    /// What could not be translated. If there is any, a node refuses the job.
    pub gaps: Vec<String>,
    /// Tuning that is left out, and differences that need no decision.
    pub notes: Vec<String>,
}

/// Translates a file and those that it calls. There is at least one job, and each comes after those that it follows.
pub fn import(path: &Path, options: &Options) -> Result<Vec<Imported>, Error> {
    let file = read::file(path)?;
    let mut plan = Plan::default();
    let variables = |spelling| Variables::new(spelling, options.variables.clone());
    let outcome = match file.name() {
        read::JSON => datax::import(&file, path, &variables(Spelling::DataX), &options.key, &mut plan),
        "transformation" | "job" => kettle::import(&file, path, variables(Spelling::Kettle), &mut plan),
        _ => Err(Problem::Foreign),
    };
    outcome.map_err(|problem| problem.of(path))?;
    if !options.key.is_empty() && file.name() != read::JSON {
        plan.findings.about("");
        plan.findings.note("--key is not used, since Kettle's steps name their own");
    }
    Ok(plan.finish(path, options))
}

/// For integration tests.
#[doc(hidden)]
pub mod testing {
    pub use crate::error::Problem;

    pub fn problem_of(error: crate::Error) -> Problem {
        error.problem
    }
}
