//! An archive's way through a flow: what steps may do to a family, and what it is called afterwards.
//!
//! The source deletes whatever was applied, so no step may leave a row out. A record is found and replaced by its key
//! and its links, so those columns may be renamed, and nothing else.

use std::sync::Arc;

use super::preview::{self, Load};
use super::step::{Action, Missing};
use super::{Flow, Input, blame, invalid};
use crate::rows::family::{Child, Family};
use crate::rows::schema::{Name, Table};
use crate::rows::terms::{OnError, Terms, Write};
use crate::rows::{Mode, SourceConfig};
use crate::{Error, Finding, Result};

/// A family before and after the steps and the naming. Its tables are in the order of [`Family::tables`].
#[derive(Debug, Clone)]
pub(in crate::rows) struct Kin {
    pub source: (Family, Vec<Table>),
    pub target: (Family, Vec<Table>),
    /// Those of the root's loads.
    pub terms: Terms,
    /// For each column of each target table, the source's column that it carries unchanged.
    pub columns: Vec<Vec<Option<usize>>>,
}

impl Flow {
    /// The job's database source as a run would open it, if it archives.
    pub(in crate::rows) fn archive_source(&self) -> Option<SourceConfig> {
        let Input::Tables(tables) = &self.input else { return None };
        let mut tables = self.is_archive().then(|| tables.clone())?;
        tables.archiving.gathered = self.target.naming.gathers();
        Some(tables)
    }

    /// One for each root table. Outside an archive every table is a root, and has no children.
    pub(in crate::rows) fn kin(&self) -> Result<Vec<Kin>> {
        self.validate()?;
        let families = match (&self.input, self.archive_source()) {
            (_, Some(archive)) => archive.families()?,
            (Input::Tables(tables), _) if tables.query.is_none() && !self.has_sql() => {
                tables.describe()?.into_iter().map(|table| (Family::of(table.name.clone()), vec![table])).collect()
            }
            _ => {
                let cause = "the job's rows are not those of a database's tables";
                return Err(invalid(cause, "choose a job that names `tables`, and has no `sql` step"));
            }
        };
        let mut described = preview::describe_loads(self, self.loads_of(&families))?.into_iter();
        let kin = |(family, sources): (Family, Vec<Table>)| {
            let (targets, terms): (Vec<_>, Vec<_>) = described.by_ref().take(sources.len()).unzip();
            let columns = sources.iter().zip(&targets).map(|(source, target)| self.lineage(source, target)).collect();
            let (target, terms) = ((self.rename(&family)?, targets), terms.into_iter().next().unwrap_or_default());
            Ok(Kin { source: (family, sources), target, terms, columns })
        };
        families.into_iter().map(kin).collect()
    }

    /// Whether some of the input's rows may never reach the target.
    pub(in crate::rows) fn drops_rows(&self) -> bool {
        self.steps.iter().any(|step| step.action.drops_rows())
    }

    pub(super) fn is_archive(&self) -> bool {
        self.input.mode() == Mode::Archive
    }

    pub(super) fn loads_of(&self, families: &[(Family, Vec<Table>)]) -> Vec<Load> {
        let loads = families.iter().flat_map(|(family, tables)| {
            let family = self.is_archive().then(|| Arc::new(family.clone()));
            tables.iter().map(move |table| (table.clone(), family.clone()))
        });
        loads.collect()
    }

    pub(super) fn validate_archive(&self) -> Result<()> {
        if self.target.write.is_some_and(|write| write != Write::Merge) {
            let cause = "an archive is merged, so that a unit which is sent again replaces its earlier version";
            return Err(invalid(cause, "remove the target's `write`"));
        }
        if self.target.on_error == OnError::Quarantine {
            let cause = "an archive cannot do without a row that goes to quarantine";
            return Err(invalid(cause, "remove `on_error`, so that such a row stops the job and stays in the source"));
        }
        let remedy = "choose the rows with the source's `where`, and remove the step";
        match self.labelled_steps().find(|(_, step)| step.action.drops_rows()) {
            Some((label, _)) => Err(blame(&label, invalid("an archive's units must arrive whole", remedy))),
            None => Ok(()),
        }
    }

    /// Warns of the columns whose values are gone for good once the source deletes.
    pub(super) fn check_losses(&self) -> Result<Vec<Finding>> {
        let Some(archive) = self.archive_source().filter(|it| !it.archiving.only_copies && !self.steps.is_empty())
        else {
            return Ok(Vec::new());
        };
        let warning = |table: Table| {
            let names = table.columns.iter().map(|column| column.name.as_str());
            let lost: Vec<_> = names.filter(|name| self.follow(&table.name, name).is_err()).collect();
            let (name, lost) = (&table.name, (!lost.is_empty()).then(|| lost.join(", "))?);
            Some(Finding::Warning(format!(
                "steps change or leave out these columns of table {name}, whose rows are then deleted: {lost}"
            )))
        };
        Ok(archive.families()?.into_iter().flat_map(|(_, tables)| tables).filter_map(warning).collect())
    }

    /// The family under the names that its tables and links have at the target.
    pub(super) fn rename(&self, family: &Family) -> Result<Family> {
        let (naming, sources) = (&self.target.naming, family.tables().collect::<Vec<_>>());
        let link = |table: &Name, column: &String| {
            self.follow(table, column).map_err(|label| blame(&label, must_stay(table, column, "links its rows")))
        };
        let mut renamed = Family::of(naming.name(&family.root));
        for child in &family.children {
            let name = naming.child_name(&child.name);
            if let Some(rival) = renamed.place_of(&name) {
                let cause = format!("tables {} and {} would both become {name}", sources[rival], child.name);
                return Err(invalid(cause, "tell them apart with {schema} and {table} in the target's `table`"));
            }
            let pair = |(own, parents): &(_, _)| Ok((link(&child.name, own)?, link(sources[child.parent], parents)?));
            let on = child.on.iter().map(pair).collect::<Result<_>>()?;
            renamed.children.push(Child { name, parent: child.parent, on });
        }
        Ok(renamed)
    }

    /// The target's name for a column, or the label of the step that changes or drops it.
    fn follow(&self, table: &Name, column: &str) -> std::result::Result<String, String> {
        let mut steps = self.labelled_steps().filter(|(_, step)| step.covers(table));
        let name = steps.try_fold(column, |name, (label, step)| step.action.carries(name).ok_or(label))?;
        Ok(self.target.naming.column(name))
    }

    fn lineage(&self, source: &Table, target: &Table) -> Vec<Option<usize>> {
        let names: Vec<_> = source.columns.iter().map(|column| self.follow(&source.name, &column.name).ok()).collect();
        target.columns.iter().map(|column| names.iter().position(|name| name.as_ref() == Some(&column.name))).collect()
    }
}

impl Action {
    /// Refuses a step that would change the key of an archive's table.
    pub(super) fn check_spares_key(&self, table: &Table) -> Result<()> {
        let changed = table.key_columns().find(|column| self.carries(&column.name).is_none());
        changed.map_or(Ok(()), |column| Err(must_stay(&table.name, &column.name, "is in its key")))
    }

    fn drops_rows(&self) -> bool {
        match self {
            Self::Filter(_) | Self::Dedupe(_) | Self::Sql(_) => true,
            Self::Lookup(lookup) => lookup.missing == Missing::Drop,
            Self::Derive(_) | Self::Rename(_) | Self::Select(_) | Self::Drop(_) | Self::Cast(_) | Self::Mask(_) => {
                false
            }
        }
    }

    /// The name under which a column's values leave the step, unless it changes or drops them.
    fn carries<'a>(&'a self, column: &'a str) -> Option<&'a str> {
        let is_it = |name: &String| name == column;
        let stays = match self {
            Self::Rename(names) => return Some(names.get(column).map_or(column, String::as_str)),
            Self::Filter(_) | Self::Dedupe(_) => true,
            Self::Select(names) => names.iter().any(is_it),
            Self::Drop(names) => !names.iter().any(is_it),
            Self::Derive(columns) | Self::Cast(columns) => !columns.contains_key(column),
            Self::Mask(mask) => !mask.columns().any(is_it),
            Self::Lookup(lookup) => !lookup.add.contains_key(column),
            Self::Sql(_) => false,
        };
        stays.then_some(column)
    }
}

fn must_stay(table: &Name, column: &str, why: &str) -> Error {
    let cause = format!("an archive needs column {column} of table {table} as it is, because it {why}");
    invalid(cause, "leave it alone or only rename it; `derive` can add a changed copy")
}
