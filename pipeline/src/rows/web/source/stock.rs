//! The rows that a pass will send, as JSON Lines on disk, and the table that they make.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Write as _};
use std::ops::Range;
use std::path::Path;

use ferry_platform::disk::FileExt;

use super::config::WebSource;
use crate::files::OrCannot;
use crate::rows::datafile::{DataFile, Members, Survey, common, declared, is_same};
use crate::rows::schema::{Column, MAX_COLUMNS, Name, Table, Type};
use crate::rows::web::invalid;
use crate::rows::{Format, Reading};
use crate::{Error, ErrorKind, Result};

pub(super) struct Stock<'a> {
    source: &'a WebSource,
    scratch: &'a Path,
    file: BufWriter<File>,
    length: u64,
    pub rows: u64,
    /// For each member's name, whether any row has a value there.
    members: HashMap<String, bool>,
}

impl<'a> Stock<'a> {
    pub(super) fn new(source: &'a WebSource, scratch: &'a Path) -> Result<Self> {
        let file = tempfile::tempfile_in(scratch).or_cannot("write to", scratch.display())?;
        Ok(Self {
            source,
            scratch,
            file: BufWriter::with_capacity(64 << 10, file),
            length: 0,
            rows: 0,
            members: HashMap::new(),
        })
    }

    /// Returns the row's place.
    pub(super) fn push(&mut self, line: &str, Members(members): &Members<'_>) -> Result<Range<u64>> {
        for (name, value) in members {
            let has_value = value.get() != "null";
            match self.members.get_mut(&*name.0) {
                Some(had_value) => *had_value |= has_value,
                None => drop(self.members.insert(name.0.to_string(), has_value)),
            }
        }
        if self.members.len() > MAX_COLUMNS {
            let cause = format!("the rows have more than {MAX_COLUMNS} columns");
            return Err(Error::new(ErrorKind::BadData, cause, "check `rows`, or ask for fewer"));
        }
        let place = self.length..self.length + line.len() as u64;
        (self.rows, self.length) = (self.rows + 1, place.end + 1);
        writeln!(self.file, "{line}").or_cannot("write to", self.scratch.display()).map(|()| place)
    }

    /// Makes a blank line of a row.
    pub(super) fn withdraw(&mut self, place: Range<u64>) -> Result<()> {
        let blanks = vec![b' '; (place.end - place.start) as usize];
        self.rows -= 1;
        let written = self.file.flush().and_then(|()| self.file.get_ref().write_all_at(&blanks, place.start));
        written.or_cannot("write to", self.scratch.display())
    }

    /// Services leave out what is NULL, so the table keeps the columns that it is `known` to have, and those in
    /// `types`. One that `reloads` keeps only their types. `None` if nothing says what its columns are.
    pub(super) fn survey(self, known: Option<Table>, reloads: bool) -> Result<Option<(DataFile, Survey)>> {
        let Self { source, scratch, file, members, rows, .. } = self;
        let (mut types, mut absent) = (source.reading.types.clone(), Vec::new());
        for (name, setting) in types.extract_if(.., |name, _| !members.keys().any(|member| is_same(member, name))) {
            absent.push(Column::new(&name, declared(&name, &setting)?.0));
        }
        let reading = Reading { types, key: source.reading.key.clone(), ..Reading::default() };
        let file = file.into_inner().map_err(|error| error.into_error()).or_cannot("write to", scratch.display())?;
        let file = DataFile { file, name: format!("the rows of {}", source.table), format: Format::Jsonl, reading };

        let mut survey = match (Survey::of(&file, String::new(), source.table.clone())?, &known) {
            (Some(survey), _) => survey,
            (None, Some(known)) if rows == 0 => {
                let key = source.reading.key.iter().filter_map(|name| known.find_column(name)).collect();
                let table = Table::new(Name { schema: None, table: source.table.clone() }, known.columns.clone(), key);
                Survey { sheet: String::new(), table, routes: Vec::new(), rows, notes: Vec::new() }
            }
            (None, _) if rows == 0 => return Ok(None),
            (None, _) => return Err(invalid(format!("{} have no members", file.name), "check `rows` or `record`")),
        };
        let (columns, known) = (&mut survey.table.columns, known.map_or(Vec::new(), |known| known.columns));
        for column in absent {
            let old = known.iter().find(|old| is_same(&old.name, &column.name));
            if old.is_none() {
                survey.notes.push(format!("no row of {} has {}, which `types` names", source.table, column.name));
            }
            if !columns.iter().any(|it| is_same(&it.name, &column.name)) {
                columns.push(Column { name: old.map_or(column.name.clone(), |old| old.name.clone()), ..column });
            }
        }
        let is_declared = |column: &str| source.reading.types.keys().any(|name| is_same(name, column));
        let is_empty = |column: &str| members.get(column) == Some(&false);
        let is_new = |column: &str| !known.iter().any(|old| is_same(&old.name, column));
        let untyped = columns.iter().map(|it| &*it.name).filter(|it| is_empty(it) && is_new(it) && !is_declared(it));
        let untyped = untyped.collect::<Vec<_>>().join(", ");
        if !untyped.is_empty() {
            let table = &source.table;
            survey
                .notes
                .push(format!("no row of {table} has a value in {untyped}; that stays text unless `types` names it"));
        }
        // A target does not follow a type that narrows, so one run's rows can only widen it.
        for old in known {
            match columns.iter_mut().find(|column| is_same(&column.name, &old.name)) {
                Some(_) if is_declared(&old.name) => {}
                Some(column) if is_empty(&column.name) || rows == 0 => column.data_type = old.data_type,
                Some(column) => column.data_type = Type::of(common(old.data_type.kind, column.data_type.kind)),
                None if reloads && rows > 0 => {}
                None => columns.push(Column { nullable: true, ..old }),
            }
        }
        survey.table.validate()?;
        Ok(Some((file, survey)))
    }
}
