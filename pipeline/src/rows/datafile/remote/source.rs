//! Rows out of files on a server.

use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;

use crate::connect::{Need, Profile};
use crate::files::{AfterSend, Name, OrCannot, WholeFiles};
use crate::remote::{self, Folder};
use crate::rows::Write;
use crate::rows::datafile::arrivals::Arrivals;
use crate::rows::datafile::read::DataFile;
use crate::rows::datafile::source::{FileRows, Supply, surveys};
use crate::rows::datafile::{DataSource, Format};
use crate::rows::feed::{RowFeed, Usage};
use crate::rows::schema::Table;
use crate::{Finding, Pass, Remark, Result, Source};

#[derive(Debug, PartialEq)]
pub(in crate::rows::datafile) struct RemoteSource {
    folder: Folder,
    /// The one file to read, if the job names one.
    only: Option<Name>,
    /// Its `path` is as the job wrote it.
    config: DataSource,
}

impl RemoteSource {
    /// A `path` with a data file's extension is one file.
    pub(in crate::rows::datafile) fn new(server: &Folder, config: DataSource) -> Result<Self> {
        let path = &config.path;
        let whole = server.below(&path.to_string_lossy())?;
        let (Some(_), Some(parent), Some(leaf)) = (Format::of_path(path), path.parent(), path.file_name()) else {
            return Ok(Self { folder: whole, only: None, config });
        };
        let only = Some(Name::inside(None, leaf.as_encoded_bytes())?);
        Ok(Self { folder: server.below(&parent.to_string_lossy())?, only, config })
    }

    fn arrivals(&self, config: &DataSource, state: &Path) -> Result<Arrivals> {
        let files =
            |ledger: &Path| WholeFiles::open_remote(&self.folder, self.only.clone(), &config.as_folder(), ledger);
        Arrivals::open_with(config, state, self.only.is_none(), files)
    }

    fn everything(&self) -> Result<Everything> {
        let config = DataSource { settle: Duration::ZERO, after_send: AfterSend::Keep, ..self.config.clone() };
        let state = TempDir::new().or_cannot("create", "a temporary folder")?;
        Ok(Everything { arrivals: self.arrivals(&config, state.path())?, _state: state })
    }
}

impl RowFeed for RemoteSource {
    fn profile(&self) -> Profile {
        let only = self.only.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
        Profile { path: None, identity: self.folder.place() + &only, ..self.config.profile() }
    }

    fn needs(&self) -> Vec<Need> {
        vec![remote::need(&self.config.path, self.config.after_send)]
    }

    fn validate(&self, usage: &Usage, write: Option<Write>) -> Result<()> {
        RowFeed::validate(&self.config, usage, write)
    }

    fn check(&self, _: &Usage) -> Vec<Finding> {
        vec![self.folder.check_source(self.config.after_send == AfterSend::Delete)]
    }

    fn open(&self, usage: &Usage, state: &Path) -> Result<Box<dyn Source>> {
        Ok(Box::new(FileRows::new(self.arrivals(&self.config, state)?, None, Write::Replace, usage.small_batches)))
    }

    fn snapshot(&self, _: &Usage) -> Result<Box<dyn Source>> {
        Ok(Box::new(FileRows::new(self.everything()?, None, Write::Replace, None)))
    }

    fn describe(&self, _: &Usage) -> Result<Vec<Table>> {
        let (mut files, mut tables) = (self.everything()?, Vec::new());
        files.start(&[], Pass::Next)?;
        while let Some(file) = files.next()? {
            tables.extend(surveys(&file, None)?.into_iter().map(|survey| survey.table));
        }
        Ok(tables)
    }
}

/// All the files that are there now, by a ledger that is thrown away. It fails if one cannot be read.
struct Everything {
    arrivals: Arrivals,
    _state: TempDir,
}

impl Supply for Everything {
    fn start(&mut self, _from: &[u8], _pass: Pass) -> Result<()> {
        self.arrivals.start(&[], Pass::Next)
    }

    fn next(&mut self) -> Result<Option<DataFile>> {
        let next = self.arrivals.next()?;
        let missed = |remark| if let Remark::Missed(error) = remark { Some(error) } else { None };
        self.arrivals.take_remarks().into_iter().find_map(missed).map_or(Ok(next), Err)
    }

    fn found_nothing(&mut self, _file: &DataFile) -> Result<()> {
        Ok(())
    }
}
