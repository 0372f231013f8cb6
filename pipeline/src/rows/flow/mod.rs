//! A job's rows from its input, through its steps, to the names and terms under which they arrive.
//!
//! `run` is the source that a node reads. It pulls batches through a `chain` of steps, each planned once for each
//! table. Only `engine` needs DataFusion, and it is given only the columns that an expression names: all others pass
//! as the arrays in which they came.

mod beside;
mod cast;
mod chain;
mod columns;
mod dedupe;
mod edit;
#[cfg_attr(not(feature = "steps"), path = "no_engine.rs")]
mod engine;
mod input;
mod kin;
mod lookup;
mod manner;
mod mask;
mod moment;
mod place;
mod preview;
mod recipe;
mod run;
mod site;
mod step;
mod store;
mod target;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use beside::Beside;
pub(super) use cast::{convert, type_name};
pub use input::Input;
pub(super) use kin::Kin;
pub use preview::Stage;
pub(super) use preview::show;
pub use step::Step;
pub use target::{Naming, Target};

use super::database::findings;
use super::pattern::{Pattern, matches_loosely};
use super::schema::{Name, Table};
use super::terms::{Terms, Write};
use super::{Database, Feed, Mode, OnError, Survey};
use crate::connect::Gait;
use crate::{Error, ErrorKind, Finding, Pass, Result, Source};
use chain::Purpose;
use run::Run;
use step::Action;

#[derive(Debug, Clone, PartialEq)]
pub struct Flow {
    pub input: Input,
    pub steps: Vec<Step>,
    pub target: Target,
    pub surroundings: Surroundings,
}

/// What steps may refer to.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Surroundings {
    pub connections: BTreeMap<String, Database>,
    /// Relative paths start here.
    pub folder: PathBuf,
    /// The values of `:name`.
    pub params: BTreeMap<String, String>,
}

impl Flow {
    /// Copies `input` as it is.
    pub fn new(input: Input) -> Self {
        Self { input, steps: Vec::new(), target: Target::default(), surroundings: Surroundings::default() }
    }

    /// Finds the mistakes that show without touching a database or file. Parameters may still be unset.
    pub fn validate(&self) -> Result<()> {
        self.input.validate(self.target.write)?;
        if self.is_archive() {
            self.validate_archive()?;
        }
        self.target.validate(&self.input)?;
        self.labelled_steps()
            .try_for_each(|(label, step)| self.validate_step(step).map_err(|error| blame(&label, error)))
    }

    /// Tries the input, and plans the steps against its tables.
    pub fn check(&self) -> Vec<Finding> {
        findings(self.validate().map(|()| {
            let mut found = self.input.check();
            if !found.iter().any(|finding| matches!(finding, Finding::Fault(_))) {
                found.extend(findings(self.check_plan()));
            }
            found
        }))
    }

    /// `state` is a folder that belongs to this job alone, and outlives the process.
    pub fn open(&self, state: &Path) -> Result<Box<dyn Source>> {
        self.validate()?;
        let mut flow = self.clone();
        let needs_every_table = self.has_sql() || (self.target.naming.gathers() && self.write() == Write::Replace);
        if let Input::Tables(tables) = &mut flow.input {
            tables.appends = self.write() == Write::Append;
            tables.archiving.gathered = self.is_archive() && self.target.naming.gathers();
            if needs_every_table {
                tables.reload_only.clear();
            }
        }
        if let Input::Feed(Feed { usage, .. }) = &mut flow.input {
            usage.appends = self.write() == Write::Append;
            usage.quarantines = self.target.on_error == OnError::Quarantine;
            usage.gathered = self.target.naming.gathers();
        }
        let input = flow.input.open(state)?;
        Ok(Box::new(Run::new(flow, input, state, Purpose::Run)))
    }

    /// Why its rows cannot be shared out among several nodes, if they cannot.
    pub fn why_unsplittable(&self) -> Option<&'static str> {
        match &self.input {
            Input::Feed(_) => Some("only a database's tables and files as they are can be split"),
            Input::Tables(tables) if tables.query.is_some() => Some("a query cannot be split"),
            Input::Tables(tables) if tables.mode.follows_changes() => Some("changes must stay in their order"),
            _ if self.steps.iter().any(|step| step.action.remembers()) => Some("`sql` and `dedupe` need all the rows"),
            Input::Tables(_) => None,
        }
    }

    /// Looks at the tables that a run in `shards` will read. `None` if it reads something else.
    pub fn survey(&self, shards: u32) -> Result<Option<Survey>> {
        let Input::Tables(tables) = &self.input else { return Ok(None) };
        // No shard sees all the tables, and so none would notice two that clash.
        self.describe()?;
        Survey::take(tables, shards).map(Some)
    }

    /// A hash of the tables that a run would send now, with their columns and keys.
    pub fn hash_tables(&self) -> Result<String> {
        let mut hasher = blake3::Hasher::new();
        self.describe()?.iter().for_each(|(table, _)| _ = hasher.update(&table.encode()));
        Ok(hasher.finalize().to_hex()[..16].to_owned())
    }

    /// Passes every row through the steps, and sends none. `scratch` is an empty folder.
    pub fn rehearse(&self, scratch: &Path) -> Result<()> {
        let mut source = self.snapshot(scratch)?;
        source.start(&[], Pass::Next)?;
        while source.read()?.is_some() {}
        Ok(())
    }

    /// All rows as they should now stand at the target, without `load_time`.
    pub(in crate::rows) fn snapshot(&self, scratch: &Path) -> Result<Box<dyn Source>> {
        self.validate()?;
        let mut flow = self.clone();
        flow.target.load_time = None;
        Ok(Box::new(Run::new(flow, self.input.snapshot()?, scratch, Purpose::Snapshot)))
    }

    /// The target tables as a run would send them: one entry for each load, so several for a table of several parts.
    pub(in crate::rows) fn describe(&self) -> Result<Vec<(Table, Terms)>> {
        self.validate()?;
        preview::describe(self, self.input.describe()?)
    }

    fn check_plan(&self) -> Result<Vec<Finding>> {
        let tables = self.input.describe()?;
        let mut found: Vec<_> =
            self.idle_pattern(&tables)?.map(|idle| Finding::Warning(idle.cause)).into_iter().collect();
        preview::describe(self, tables)?;
        found.extend(self.check_losses()?);
        if !self.steps.is_empty() {
            found.push(Finding::Fine("the steps fit the source's tables".into()));
        }
        Ok(found)
    }

    fn validate_step(&self, step: &Step) -> Result<()> {
        Pattern::validate(&step.tables)?;
        match &step.action {
            Action::Filter(condition) => engine::validate_expression(condition),
            Action::Derive(columns) => columns.values().try_for_each(|text| engine::validate_expression(text)),
            Action::Cast(types) => types.values().try_for_each(|name| cast::parse_type(name).map(drop)),
            Action::Lookup(lookup) => lookup.from.input(self).map(drop),
            Action::Sql(_) if self.input.mode() != Mode::Full => {
                Err(invalid("`sql` needs whole tables", "use mode \"full\", or a `lookup` in place of the join"))
            }
            Action::Sql(sql) => {
                sql.sources.values().try_for_each(|other| other.input(self).map(drop))?;
                engine::validate_query(&sql.query)
            }
            Action::Rename(_) | Action::Select(_) | Action::Drop(_) | Action::Mask(_) | Action::Dedupe(_) => Ok(()),
        }
    }

    /// A misspelt pattern would let a table slip past its mask, so one that matches no table of a database is an
    /// error. Files come and go: there, it is only returned.
    fn idle_pattern(&self, tables: &[Table]) -> Result<Option<Error>> {
        let mut names: Vec<_> = tables.iter().map(|table| table.name.clone()).collect();
        for (label, step) in self.labelled_steps() {
            for pattern in &step.tables {
                if !names.iter().any(|name| matches_loosely(pattern, name)) {
                    let remedy = site::suggest(pattern, names.iter().map(|name| name.table.as_str()));
                    let error = blame(&label, invalid(format!("none of the job's tables matches {pattern:?}"), remedy));
                    return if !matches!(self.input, Input::Tables(_)) { Ok(Some(error)) } else { Err(error) };
                }
            }
            if let Action::Sql(sql) = &step.action {
                names.extend(sql.name.clone().map(|table| Name { schema: None, table }));
            }
        }
        Ok(None)
    }

    /// Each with a label such as `2 derive`.
    fn labelled_steps(&self) -> impl Iterator<Item = (String, &Step)> {
        (1..).zip(&self.steps).map(|(number, step)| (format!("{number} {}", step.action.name()), step))
    }

    fn has_sql(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Sql(_)))
    }

    /// Whether the input has every change, and not only the rows as they now stand.
    fn reads_log(&self) -> bool {
        self.input.mode() == Mode::Log
    }

    /// Whether a pass can be extended without end.
    fn is_stream(&self) -> bool {
        matches!(self.input.profile().gait, Gait::Resumable | Gait::Endless)
    }

    /// How the job writes, once any first copy is done.
    fn write(&self) -> Write {
        self.target.write.unwrap_or(if self.input.mode() == Mode::Full { Write::Replace } else { Write::Merge })
    }
}

fn invalid(cause: impl Into<String>, remedy: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, cause, remedy)
}

fn blame(label: &str, error: Error) -> Error {
    Error { cause: format!("step {label}: {}", error.cause), ..error }
}
