//! The end of a one-off copy: a file, a folder of files, or JSON Lines as they come. Nothing is remembered.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use ferry_platform::permissions;
use tempfile::TempPath;

use super::format::Format;
use super::naming::{file_name, stem};
use super::read::separator;
use super::write::{Content, JsonLines, Writing, several_tables};
use crate::files::{OrCannot, RESERVED_PREFIX};
use crate::rows::schema::Name;
use crate::rows::spooling::{Spool, out_of_turn, rows_of, sync_folder};
use crate::rows::terms::Write;
use crate::{Batch, Error, ErrorKind, Position, Result, Sink};

/// Where a one-off copy writes its tables.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Export {
    pub path: PathBuf,
    /// Each table gets a file in `path`, which is created if need be.
    pub is_folder: bool,
    pub format: Format,
    pub encoding: Option<String>,
    pub separator: Option<String>,
    /// What to do about a file that exists. `None` refuses it. Appending adds a numbered file to a folder.
    pub write: Option<Write>,
}

impl Export {
    pub fn open(&self) -> Result<Box<dyn Sink>> {
        let invalid = |cause: String, remedy: &str| Err(Error::new(ErrorKind::Config, cause, remedy));
        let (mut writing, shown) = (Writing::new(self.format, self.encoding.as_deref())?, self.path.display());
        let extension = self.path.extension().unwrap_or_default().to_ascii_lowercase();
        writing.separator = match (&self.separator, extension.to_str().filter(|_| !self.is_folder)) {
            (Some(setting), _) => separator(setting)?,
            (_, Some("xls" | "xlsm")) => return invalid(format!("Ferry cannot write \"{shown}\""), "name it .xlsx"),
            (_, Some("tsv")) => b'\t',
            (_, Some("psv")) => b'|',
            _ => b',',
        };
        match self.write {
            Some(Write::Merge) => return invalid("files cannot be merged into".into(), "use --write replace"),
            Some(Write::Append) if !self.is_folder => {
                return invalid(
                    format!("\"{shown}\" cannot be appended to"),
                    "copy to a folder, which gets numbered files",
                );
            }
            None if !self.is_folder && self.path.exists() => return Err(taken(&self.path)),
            _ => {}
        }
        // The folder itself is created only once there is something to put in it.
        let mut above = self.path.ancestors().skip((!self.is_folder).into());
        let scratch = above.find(|path| !self.is_folder || path.exists()).filter(|path| *path != Path::new(""));
        let scratch = scratch.unwrap_or(Path::new(".")).to_owned();
        let file = tempfile::tempfile_in(&scratch).or_cannot("write in", scratch.display())?;
        let spool = Spool { file, name: shown.to_string(), length: 0 };
        let (position, finished) = (Position::default(), Vec::new());
        Ok(Box::new(Exporting { config: self.clone(), writing, scratch, spool, first: None, finished, position }))
    }

    /// Prints each row as it comes, so a failure leaves those before it printed.
    pub fn json_lines(out: impl io::Write + Send + 'static) -> Box<dyn Sink> {
        Box::new(Printing { out, position: Position::default() })
    }
}

fn taken(path: &Path) -> Error {
    Error::new(ErrorKind::NotAllowed, format!("\"{}\" exists already", path.display()), "add --write to replace it")
}

struct Exporting {
    config: Export,
    writing: Writing,
    /// The nearest folder that exists.
    scratch: PathBuf,
    spool: Spool,
    first: Option<Name>,
    /// Each hidden file, which goes if it is dropped, and the name that it is to get.
    finished: Vec<(TempPath, PathBuf)>,
    position: Position,
}

impl Exporting {
    fn path_for(&self, table: &Name) -> Result<PathBuf> {
        let Export { path, is_folder, format, write, .. } = &self.config;
        if !is_folder {
            return Ok(path.clone());
        }
        let stem = stem(table, None)?;
        let mut number = (*write == Some(Write::Append)).then_some(1);
        loop {
            let path = path.join(file_name(&stem, number, *format));
            match (path.exists(), write) {
                (true, None) => return Err(taken(&path)),
                (true, Some(Write::Append)) => number = number.map(|number| number + 1),
                _ => return Ok(path),
            }
        }
    }

    fn write(&self, tables: &[&dyn Content]) -> Result<(TempPath, PathBuf)> {
        let path = self.path_for(&tables.first().ok_or_else(out_of_turn)?.table().name)?;
        let permissions = fs::metadata(&path).map_or(permissions::of_a_new_file(), |old| old.permissions());
        let hidden =
            tempfile::Builder::new().prefix(RESERVED_PREFIX).permissions(permissions).tempfile_in(&self.scratch);
        let hidden = hidden.or_cannot("write in", self.scratch.display())?;
        self.writing.write(tables, hidden.as_file(), &path.display().to_string())?;
        Ok((hidden.into_temp_path(), path))
    }
}

impl Sink for Exporting {
    fn position(&self) -> &Position {
        &self.position
    }

    fn stage(&mut self, _number: u64, batch: &Batch) -> Result<()> {
        let batch = rows_of(batch)?;
        if batch.begins_unit {
            self.abort()?;
        }
        if batch.begins_load {
            self.path_for(&batch.table.name)?;
            let holds_one = !self.config.is_folder && self.config.format != Format::Xlsx;
            if holds_one && *self.first.get_or_insert_with(|| batch.table.name.clone()) != batch.table.name {
                return Err(several_tables(&self.spool.name));
            }
        }
        self.spool.push(batch)?;
        if batch.ends_unit {
            let tables = self.spool.tables("")?;
            let tables: Vec<&dyn Content> = tables.iter().map(|table| table as _).collect();
            let files = tables.chunks(if self.config.is_folder { 1 } else { usize::MAX });
            self.finished = files.map(|tables| self.write(tables)).collect::<Result<_>>()?;
        }
        Ok(())
    }

    fn commit(&mut self, staged: u64, _bookmark: &[u8]) -> Result<()> {
        self.position.staged = staged;
        if self.finished.is_empty() {
            return Ok(());
        }
        let folder = if self.config.is_folder { &self.config.path } else { &self.scratch };
        fs::create_dir_all(folder).or_cannot("create", folder.display())?;
        for (hidden, path) in self.finished.drain(..) {
            let replaces = self.config.write == Some(Write::Replace);
            let renamed = if replaces { hidden.persist(&path) } else { hidden.persist_noclobber(&path) };
            renamed.or_cannot("write", path.display())?;
        }
        self.position.applied = staged;
        sync_folder(folder)
    }

    fn abort(&mut self) -> Result<()> {
        (self.spool.length, self.first) = (0, None);
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.finished.clear();
        self.position.closed = true;
        Ok(())
    }
}

struct Printing<W> {
    out: W,
    position: Position,
}

impl<W: io::Write + Send> Sink for Printing<W> {
    fn position(&self) -> &Position {
        &self.position
    }

    fn stage(&mut self, _number: u64, batch: &Batch) -> Result<()> {
        let batch = rows_of(batch)?;
        let Some(rows) = &batch.rows else { return Ok(()) };
        let printed = self.out.write_all(JsonLines::new(&batch.table).of(rows.count, &rows.columns)?);
        // As in `ferry copy FILE - | head`.
        self.position.closed = printed.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
        if self.position.closed { Ok(()) } else { printed.or_cannot("write to", "standard output") }
    }

    fn commit(&mut self, staged: u64, _bookmark: &[u8]) -> Result<()> {
        (self.position.staged, self.position.applied) = (staged, staged);
        self.out.flush().or_cannot("write to", "standard output")
    }

    fn abort(&mut self) -> Result<()> {
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.position.closed = true;
        Ok(())
    }
}
