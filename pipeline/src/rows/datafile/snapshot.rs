//! All of a source's files as they are now, with nothing remembered.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::config::DataSource;
use super::load::changed;
use super::read::DataFile;
use super::source::Supply;
use crate::files::{Include, OrCannot, Stamp};
use crate::{Error, ErrorKind, Pass, Result};

pub(super) struct Snapshot {
    config: DataSource,
    unread: VecDeque<PathBuf>,
    /// The file being read, as it was when it was opened.
    latest: Option<(String, File, Stamp)>,
}

impl Snapshot {
    pub(super) fn new(config: DataSource) -> Self {
        Self { config, unread: VecDeque::new(), latest: None }
    }

    /// In the order of their names. Links inside a folder are not followed.
    pub(super) fn paths(config: &DataSource) -> Result<Vec<PathBuf>> {
        if !fs::metadata(&config.path).or_cannot("read", config.path.display())?.is_dir() {
            return Ok(vec![config.path.clone()]);
        }
        let include = Include::new(&config.include)?;
        let (mut paths, mut folders) = (Vec::new(), vec![config.path.clone()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(&folder).or_cannot("read the folder", folder.display())? {
                let found = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)));
                let (path, kind) = found.or_cannot("read the folder", folder.display())?;
                let name = path.strip_prefix(&config.path).unwrap_or(&path);
                if kind.is_dir() {
                    folders.push(path);
                } else if kind.is_file() && include.matches_path(name) && config.takes(name) {
                    paths.push(path);
                }
            }
        }
        paths.sort();
        Ok(paths)
    }

    pub(super) fn open(config: &DataSource, path: &Path) -> Result<DataFile> {
        let name = path.display().to_string();
        // A pipe cannot be read twice, and opening one may wait for ever.
        if !fs::metadata(path).or_cannot("read", &name)?.is_file() {
            return Err(Error::new(ErrorKind::Config, format!("{name:?} is not a file"), "save it as one first"));
        }
        let file = File::open(path).or_cannot("read", &name)?;
        Ok(DataFile { file, name, format: config.format, reading: config.reading.clone() })
    }
}

impl Supply for Snapshot {
    fn start(&mut self, _from: &[u8], _pass: Pass) -> Result<()> {
        self.latest = None;
        self.unread = Self::paths(&self.config)?.into();
        Ok(())
    }

    fn next(&mut self) -> Result<Option<DataFile>> {
        let stamp = |file: &File, name: &str| file.metadata().map(|it| Stamp::of(&it)).or_cannot("read", name);
        // The last batch of a load waits for this, so a mixture of two versions is never finished.
        if let Some((name, file, before)) = self.latest.take()
            && !stamp(&file, &name)?.resembles(&before)
        {
            return Err(changed(&name));
        }
        let Some(path) = self.unread.pop_front() else { return Ok(None) };
        let data = Self::open(&self.config, &path)?;
        let file = data.file.try_clone().or_cannot("read", &data.name)?;
        self.latest = Some((data.name.clone(), file, stamp(&data.file, &data.name)?));
        Ok(Some(data))
    }

    fn found_nothing(&mut self, file: &DataFile) -> Result<()> {
        Err(file.fault("is empty: it names no columns", "export it again"))
    }
}
