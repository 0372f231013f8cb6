//! What a job or an inbox says about files, and the health checks of both.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ferry_platform::permissions::{self, Access};
use serde::Deserialize;

use super::disk::OrCannot;
use super::sink::FileSink;
use super::source::{FileSource, Include, Roots};
use super::tree::Tree;
use crate::{Finding, Result, Share, Sink, Source, Writer};

#[derive(Debug, Clone, PartialEq)]
pub struct SourceConfig {
    pub selection: Selection,
    /// Glob patterns. One without a `/` matches a file's own name at any depth. None at all means everything.
    pub include: Vec<String>,
    /// For how long a file must have been left alone before it is sent.
    pub settle: Duration,
    pub after_send: AfterSend,
    /// About how many bytes fill a batch, if fewer than usual.
    pub small_batches: Option<u64>,
    /// Files are shared out by their names.
    pub share: Share,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Selection {
    /// A job's folder. Names start below it.
    Below(PathBuf),
    /// The files and folders of one `ferry send`. Each keeps its own name.
    Paths(Vec<PathBuf>),
}

/// What becomes of a source's file once the destination shows it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AfterSend {
    #[default]
    Keep,
    Delete,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct InboxConfig {
    pub path: PathBuf,
    pub existing: Existing,
}

/// What happens when a file arrives under a name that is taken.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Existing {
    #[default]
    Replace,
    /// The new file is dropped.
    Keep,
    /// The new file gets a number: `report.1.pdf`.
    Rename,
}

impl Selection {
    pub(super) fn paths(&self) -> &[PathBuf] {
        match self {
            Self::Below(folder) => std::slice::from_ref(folder),
            Self::Paths(paths) => paths,
        }
    }
}

impl SourceConfig {
    /// Finds the faults that show without a look at the disk.
    pub fn validate(&self) -> Result<()> {
        Include::new(&self.include)?;
        Roots::new(&self.selection).map(drop)
    }

    pub(crate) fn check(&self) -> Vec<Finding> {
        if let Err(fault) = self.validate() {
            return vec![Finding::Fault(fault)];
        }
        self.selection.paths().iter().map(|path| self.check_path(path).unwrap_or_else(Finding::Fault)).collect()
    }

    fn check_path(&self, path: &Path) -> Result<Finding> {
        let shown = path.display();
        if matches!(self.selection, Selection::Below(_)) {
            Tree::open(path).or_cannot("read the folder", &shown)?;
        }
        permissions::check(path, Access::READ_OK).or_cannot("read", &shown)?;
        if self.after_send == AfterSend::Delete && path.is_dir() {
            permissions::check(path, Access::WRITE_OK).or_cannot("delete files in", &shown)?;
        }
        Ok(Finding::Fine(format!("\"{shown}\" can be read")))
    }

    /// `ledger` is a file, private to this job, in which the source remembers what it has sent.
    pub(super) fn open(&self, ledger: &Path) -> Result<Box<dyn Source>> {
        Ok(Box::new(FileSource::open(self, ledger)?))
    }
}

impl InboxConfig {
    pub(crate) fn check(&self) -> Vec<Finding> {
        vec![self.check_path().unwrap_or_else(Finding::Fault)]
    }

    fn check_path(&self) -> Result<Finding> {
        let shown = self.path.display();
        let nearest = self.path.ancestors().find(|path| fs::symlink_metadata(path).is_ok()).unwrap_or(Path::new("."));
        Tree::open(nearest).or_cannot("open the inbox", &shown)?;
        permissions::check(nearest, Access::WRITE_OK | Access::EXEC_OK).or_cannot("write to the inbox", &shown)?;
        let state = if nearest == self.path { "can be written" } else { "will be created" };
        Ok(Finding::Fine(format!("\"{shown}\" {state}")))
    }

    /// `journal` is one file for all the inboxes of a node.
    ///
    /// Finishes a commit that a crash interrupted. A sink that is still open for the same stream fails from then on.
    pub(super) fn open(&self, journal: &Path, writer: &Writer) -> Result<Box<dyn Sink>> {
        Ok(Box::new(FileSink::open(self, journal, writer)?))
    }
}
