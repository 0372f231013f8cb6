//! Growing logs, on real files.

mod formats;
mod rejects;
mod rotation;

use std::fs::{self, File};
use std::io::Write;

use ferry_pipeline::rows::{Export, Format};
use ferry_pipeline::testing::{LogSource, Syntax};
use ferry_pipeline::{Batch, Cursor, Pass, Remark, Source};
use serde_json::Value;

use crate::fixtures::{Folder, apply, as_json, pass};

/// A job that reads the folder `logs`.
struct Job {
    folder: Folder,
    config: LogSource,
    source: Box<dyn Source>,
    cursor: Cursor,
}

impl Job {
    fn new(syntax: Syntax, adjust: impl FnOnce(&mut LogSource)) -> Self {
        let folder = Folder::new();
        fs::create_dir(folder.path("logs")).unwrap();
        let mut config = LogSource::new(folder.path("logs"), syntax);
        adjust(&mut config);
        let source = config.open(&folder.path("state")).unwrap();
        Self { folder, config, source, cursor: Vec::new() }
    }

    /// Each line is a row of one column.
    fn of_lines(adjust: impl FnOnce(&mut LogSource)) -> Self {
        Self::new(Syntax::Regex("(?<line>.+)".into()), adjust)
    }

    fn log(&self, name: &str) -> std::path::PathBuf {
        self.folder.path("logs").join(name)
    }

    fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        File::options().create(true).append(true).open(self.log(name)).unwrap().write_all(content.as_ref()).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.log(from), self.log(to)).unwrap();
    }

    fn restart(&mut self) {
        self.source = self.config.open(&self.folder.path("state")).unwrap();
    }

    fn run(&mut self) -> Vec<Batch> {
        let (batches, cursors): (_, Vec<_>) =
            pass(self.source.as_mut(), &self.cursor, Pass::Next).unwrap().into_iter().unzip();
        if let Some(cursor) = cursors.last() {
            self.cursor.clone_from(cursor);
            self.source.confirm(cursor).unwrap();
        }
        batches
    }

    fn lines(&mut self) -> Vec<String> {
        lines(&self.run())
    }

    fn remarks(&mut self) -> Vec<Remark> {
        self.source.take_remarks()
    }
}

/// The rows, and then the rejects, of each batch, as a folder of files gets them.
fn objects(batches: &[Batch]) -> Vec<Value> {
    let mut text = String::new();
    for batch in batches.chunks(1) {
        let (folder, format) = (Folder::new(), Format::Jsonl);
        let path = folder.path("out");
        let export = Export { path, is_folder: true, format, encoding: None, separator: None, write: None };
        apply(export.open().unwrap().as_mut(), batch).unwrap();
        text.extend(folder.names("out").iter().map(|name| fs::read_to_string(export.path.join(name)).unwrap()));
    }
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn lines(batches: &[Batch]) -> Vec<String> {
    let line = |row: String| serde_json::from_str::<Value>(&row).unwrap()["line"].as_str().unwrap().to_owned();
    as_json(batches).into_iter().map(line).collect()
}
