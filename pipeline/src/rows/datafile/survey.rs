//! The first of a file's two readings. It settles the columns and their types from every row, not from a sample, and
//! finds any fault before a row is sent.

use std::borrow::Cow;

use super::read::{DataFile, Heading, Record, Scan};
use super::spelling::{self, Habit};
use super::{Format, config};
use crate::Result;
use crate::rows::schema::{Column, Kind, Name, Table, Type};

/// What a sheet holds.
pub(in crate::rows) struct Survey {
    pub sheet: String,
    pub table: Table,
    /// For each of the reader's columns, unless it is left out.
    pub routes: Vec<Option<Route>>,
    pub rows: u64,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy)]
pub(in crate::rows) struct Route {
    pub column: usize,
    /// How to read text, if the user has declared the column's type.
    pub habit: Option<Habit>,
}

/// Under a declared type. `Some(None)` is NULL.
pub(in crate::rows) fn spell(kind: Kind, text: &str, data_type: Type, habit: Habit) -> Option<Option<Cow<'_, str>>> {
    if data_type.kind != Kind::Text && text.trim().is_empty() {
        return Some(None);
    }
    // The file's own numbers are in nobody's spelling.
    spelling::read(text, data_type, if kind == Kind::Text { habit } else { Habit::American }).map(Some)
}

/// What one column's cells have shown so far.
struct Evidence {
    declared: Option<Type>,
    /// The same, as the user wrote it.
    setting: String,
    /// The habits under which every cell so far can be read.
    habits: Vec<Habit>,
    /// The first line that they read differently.
    doubt: Option<u64>,
    kind: Option<Kind>,
    /// The first line whose cell has nothing in common with those above.
    stranger: Option<u64>,
    is_key: bool,
}

impl Survey {
    /// `None` if there is not even a header.
    pub(in crate::rows) fn of(file: &DataFile, sheet: String, table: String) -> Result<Option<Self>> {
        let (mut columns, mut rows, mut keyless_line) = (Vec::<Evidence>::new(), 0, 0);
        let mut each = |headings: &[Heading], record: &Record| {
            add_columns(&mut columns, headings, file)?;
            let mut keys = 0;
            for (index, kind, text) in record.cells() {
                let has_value = columns[index].weigh(file, &headings[index].name, record.line, kind, text)?;
                keys += usize::from(has_value && columns[index].is_key);
            }
            rows += 1;
            if keys < file.reading.key.len() && keyless_line == 0 {
                keyless_line = record.line;
            }
            Ok(())
        };
        let mut scan = Scan::new(file, &mut each);
        file.read(&sheet, &mut scan)?;
        let Scan { headings, mut notes, .. } = scan;
        if headings.is_empty() {
            return Ok(None);
        }
        add_columns(&mut columns, &headings, file)?;

        let mut table = Table::new(Name { schema: None, table }, Vec::new(), Vec::new());
        let mut routes = Vec::new();
        for (heading, evidence) in headings.into_iter().zip(columns) {
            if heading.is_blank && evidence.kind.is_none() {
                routes.push(None);
                continue;
            }
            routes.push(Some(Route { column: table.columns.len(), habit: evidence.habit(file, &heading.name)? }));
            if let (Some(line), None) = (evidence.stranger, evidence.declared) {
                let (file, column) = (&file.name, &heading.name);
                notes.push(format!(
                    "{file:?}: column {column} is read as text, as row {line} has a value of another type"
                ));
            }
            let found = Type::of(evidence.kind.unwrap_or(Kind::Text));
            let nullable = !evidence.is_key && (heading.nullable || evidence.declared.is_some());
            let data_type = evidence.declared.or(heading.data_type).unwrap_or(found);
            table.columns.push(Column { nullable, ..Column::new(heading.name, data_type) });
        }
        if file.reading.is_fixed {
            table.columns = fix_columns(file, &table.columns, &mut routes)?;
        }
        let position = |name: &String, setting: &str| {
            let absent = || file.fault(format!("has no column {name:?}"), &format!("correct `{setting}`"));
            table.columns.iter().position(|column| is_same(&column.name, name)).ok_or_else(absent)
        };
        file.reading.types.keys().try_for_each(|name| position(name, "types").map(drop))?;
        table.key = file.reading.key.iter().map(|name| position(name, "key")).collect::<Result<_>>()?;
        if keyless_line > 0 {
            return Err(file.fault_at(keyless_line, "a column of the key is empty", "fill it in, or correct `key`"));
        }
        table
            .validate()
            .map_err(|error| file.fault(format!("cannot be read: {}", error.cause), "correct its header"))?;
        Ok(Some(Self { sheet, table, routes, rows, notes }))
    }
}

/// The columns that `types` lists, with the key first. The routes to those `found` are led to them.
fn fix_columns(file: &DataFile, found: &[Column], routes: &mut [Option<Route>]) -> Result<Vec<Column>> {
    let column = |(name, setting): (&String, &String)| {
        let nullable = !file.reading.key.iter().any(|key| is_same(key, name));
        Ok(Column { nullable, ..Column::new(name, config::declared(name, setting)?.0) })
    };
    let mut columns: Vec<_> = file.reading.types.iter().map(column).collect::<Result<_>>()?;
    columns.sort_by_key(|column| column.nullable);
    for route in routes.iter_mut().flatten() {
        let name = &found[route.column].name;
        let unlisted = || file.fault(format!("has the unknown column {name:?}"), "leave it out, or add it to `types`");
        route.column = columns.iter().position(|column| is_same(&column.name, name)).ok_or_else(unlisted)?;
    }
    Ok(columns)
}

fn add_columns(columns: &mut Vec<Evidence>, headings: &[Heading], file: &DataFile) -> Result<()> {
    for Heading { name, .. } in &headings[columns.len()..] {
        let setting = file.reading.types.iter().find(|(column, _)| is_same(column, name)).map(|(_, setting)| setting);
        let declared = setting.map(|setting| config::declared(name, setting)).transpose()?;
        columns.push(Evidence {
            declared: declared.map(|(data_type, _)| data_type),
            habits: declared.and_then(|(_, habit)| habit).map_or(vec![Habit::American, Habit::European], |it| vec![it]),
            setting: setting.cloned().unwrap_or_default(),
            doubt: None,
            stranger: None,
            kind: None,
            is_key: file.reading.key.iter().any(|column| is_same(column, name)),
        });
    }
    Ok(())
}

impl Evidence {
    /// Returns whether the cell has a value.
    fn weigh(&mut self, file: &DataFile, name: &str, line: u64, kind: Kind, text: &str) -> Result<bool> {
        let earlier = self.kind.unwrap_or(kind);
        self.kind = Some(common(earlier, kind));
        if earlier != kind && self.kind == Some(Kind::Text) {
            self.stranger.get_or_insert(line);
        }
        let is_long_code = || (16..=20).contains(&text.trim_start_matches('-').len()) && !text.contains('.');
        if file.format == Format::Xlsx
            && kind == Kind::Float64
            && is_long_code()
            && self.declared.is_none_or(|declared| declared.kind != Kind::Float64)
        {
            let problem = format!("column {name} has a number of over 15 digits, and Excel keeps no more than that");
            let remedy = "format the column as text and enter it again, or declare it as \"float\" in `types`";
            return Err(file.fault_at(line, problem, remedy));
        }
        let Some(declared) = self.declared else { return Ok(true) };
        let mut readings = Vec::new();
        self.habits.retain(|&habit| spell(kind, text, declared, habit).map(|value| readings.push(value)).is_some());
        match &readings[..] {
            [] => {
                let setting = &self.setting;
                let problem = format!("the value of column {name} is no {setting}, or is not spelled like those above");
                return Err(file.fault_at(line, problem, "correct it, or declare the column as \"text\" in `types`"));
            }
            // `1.234` alone casts no doubt: it is how programs write.
            [one, other] if one != other && (text.contains(',') || !is_number(declared.kind)) => {
                self.doubt.get_or_insert(line);
            }
            _ => {}
        }
        Ok(readings[0].is_some())
    }

    fn habit(&self, file: &DataFile, name: &str) -> Result<Option<Habit>> {
        let Some(declared) = self.declared else { return Ok(None) };
        let (Some(line), [_, _]) = (self.doubt, &self.habits[..]) else { return Ok(self.habits.first().copied()) };
        let (doubt, one, other) = match is_number(declared.kind) {
            true => ("the comma may mark thousands or decimals", "point", "comma"),
            false => ("the day or the month may come first", "dmy", "mdy"),
        };
        let setting = &self.setting;
        let remedy = format!("declare it as \"{setting} {one}\" or \"{setting} {other}\" in `types`");
        Err(file.fault_at(line, format!("in column {name} {doubt}"), &remedy))
    }
}

/// Settings name columns in either case, as headers that people retype change theirs.
pub(in crate::rows) fn is_same(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

fn is_number(kind: Kind) -> bool {
    matches!(kind, Kind::Int64 | Kind::Decimal | Kind::Float64)
}

/// The narrowest kind that holds the values of both.
pub(in crate::rows) fn common(one: Kind, other: Kind) -> Kind {
    match (one, other) {
        _ if one == other => one,
        (Kind::Int64, wider) | (wider, Kind::Int64) if is_number(wider) => wider,
        (Kind::Date, Kind::Timestamp) | (Kind::Timestamp, Kind::Date) => Kind::Timestamp,
        _ => Kind::Text,
    }
}
