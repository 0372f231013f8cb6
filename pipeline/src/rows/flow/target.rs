//! The names and terms under which rows arrive.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;

use super::{Flow, Input, invalid};
use crate::rows::Mode;
use crate::rows::feed::unstated_write;
use crate::rows::schema::{Column, Kind, Name, Table, Type};
use crate::rows::terms::{OnError, Terms, Write};
use crate::{Error, ErrorKind, Result};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Target {
    pub naming: Naming,
    /// `None` leaves it to the input's mode.
    pub write: Option<Write>,
    pub on_error: OnError,
    pub origin_column: Option<String>,
    /// A column to add, with the time at which the run began.
    pub load_time: Option<String>,
}

/// The names that tables get at the target.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Naming {
    /// The default is the target database's default schema, whatever the source's was.
    pub schema: Option<String>,
    /// A template in which `{table}` and `{schema}` stand for the source's. The default is `{table}`.
    pub table: Option<String>,
    /// Puts the names of tables and columns in lower case.
    pub lowercase: bool,
}

impl Target {
    pub(super) fn validate(&self, input: &Input) -> Result<()> {
        self.naming.validate()?;
        let (is_query, is_filtered) = match input {
            Input::Tables(tables) => {
                let mut settings = tables.table.values().chain([&tables.settings]);
                (tables.query.is_some(), settings.any(|settings| settings.filter.is_some()))
            }
            Input::Feed(_) => (false, false),
        };
        if is_query && !self.naming.gathers() {
            return Err(invalid("a query's rows have no table to go to", "name one in the target's `table`"));
        }
        match self.write {
            None if is_query => Err(unstated_write("a query")),
            None if is_filtered && input.mode() != Mode::Archive => Err(unstated_write("`where`")),
            Some(Write::Replace) if input.mode() != Mode::Full => Err(invalid(
                "`write = \"replace\"` would leave only the rows that changed last",
                "use \"merge\" or \"append\", or mode \"full\"",
            )),
            _ => Ok(()),
        }
    }
}

impl Naming {
    fn validate(&self) -> Result<()> {
        let invalid = |cause: &str, remedy| Err(Error::new(ErrorKind::Config, cause, remedy));
        let sample = self.name(&Name { schema: Some("s".into()), table: "t".into() });
        if sample.table.is_empty() || sample.schema.as_deref() == Some("") {
            return invalid("the target's `table` or `schema` is empty", "give it a name, or leave the key out");
        }
        if sample.table.contains(['{', '}']) {
            return invalid("the target's `table` has an unknown placeholder", "use only {table} and {schema}");
        }
        if sample.is_ferrys() {
            return invalid("the target's `table` starts with _ferry, like Ferry's own tables", "choose another name");
        }
        Ok(())
    }

    /// Whether several of the source's tables can be meant for one target.
    pub(super) fn gathers(&self) -> bool {
        self.table.as_ref().is_some_and(|template| !template.contains("{table}"))
    }

    pub(super) fn column(&self, source: &str) -> String {
        if self.lowercase { source.to_lowercase() } else { source.into() }
    }

    /// A name that gathers is for an archive's roots. Their children keep their own.
    pub(super) fn child_name(&self, source: &Name) -> Name {
        if self.gathers() { Self { table: None, ..self.clone() }.name(source) } else { self.name(source) }
    }

    pub(super) fn name(&self, source: &Name) -> Name {
        let schema = source.schema.as_deref().unwrap_or("main");
        let around = self.table.as_deref().unwrap_or("{table}").split("{table}");
        let table = around.map(|part| part.replace("{schema}", schema)).collect::<Vec<_>>().join(&source.table);
        Name { schema: self.schema.clone(), table: if self.lowercase { table.to_lowercase() } else { table } }
    }
}

/// Gives the loads of one pass their targets.
#[derive(Default)]
pub(super) struct Addresses {
    /// The source table that each target has been given to.
    taken: HashMap<Name, Name>,
}

impl Addresses {
    pub(super) fn assign(&mut self, flow: &Flow, source: &Table, terms: &Terms) -> Result<(Table, Terms)> {
        let (target, naming) = (&flow.target, &flow.target.naming);
        let name =
            if terms.is_child(&source.name) { naming.child_name(&source.name) } else { naming.name(&source.name) };
        let mut table = Table { name, ..source.clone() };
        if let Some(name) = &target.load_time {
            table.columns.push(Column::new(name, Type::of(Kind::Instant)));
        }
        table.columns.iter_mut().for_each(|column| column.name = naming.column(&column.name));
        table.validate()?;

        let mut terms =
            Terms { on_error: target.on_error, origin_column: target.origin_column.clone(), ..terms.clone() };
        terms.stamped = terms.from_log && target.load_time.is_some();
        terms.family = terms.family.map(|family| flow.rename(&family).map(Arc::new)).transpose()?;
        if naming.gathers() {
            if terms.part.is_empty() && terms.family.is_none() {
                terms.part = source.name.to_string();
            }
        } else if let Some(rival) = self.taken.insert(table.name.clone(), source.name.clone())
            && rival != source.name
        {
            let cause = format!("tables {rival} and {} would both become {}", source.name, table.name);
            return Err(invalid(cause, "exclude one, or tell them apart with {schema} in the target's `table`"));
        }
        Ok((table, terms))
    }
}
