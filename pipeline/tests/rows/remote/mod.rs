//! Files on servers. This file is the rig. `conformance` holds every kind of place to the same promises, `cuts` breaks
//! the line, and `servers` has what is peculiar to one protocol.

mod conformance;
mod cuts;
mod servers;

use std::fs;
use std::path::{Path, PathBuf};

use ferry_pipeline::connect::{Connection, Inbox, Origin, Settings, Shared};
use ferry_pipeline::rows::{Flow, Write};
use ferry_pipeline::{Cursor, Error, Finding, Pass, Remark, Result, Sink, Source, Writer};
use ferry_test_servers::remote::{Place, Protocol};
use tempfile::TempDir;

const MIB: usize = 1 << 20;
const NOTHING: [&str; 0] = [];

/// Makes a test of each function for each protocol. A function takes a [`Place`].
macro_rules! on {
    ([$($module:ident = $protocol:ident),*], $tests:tt) => {
        $(mod $module { super::on!(@each $protocol, $tests); })*
    };
    (@each $protocol:ident, [$($test:ident),* $(,)?]) => {
        $(#[test]
        fn $test() {
            if let Some(place) = super::Place::on(super::Protocol::$protocol) {
                super::$test(&place);
            }
        })*
    };
}
use on;

/// One job, with a node's state for both of its ends.
struct Rig {
    home: TempDir,
    origin: Origin,
    inbox: Shared<dyn Inbox>,
    cursor: Cursor,
    epoch: u64,
    small_batches: Option<u64>,
    /// Of the latest run.
    remarks: Vec<Remark>,
}

/// A URL, and where relative paths start. With no URL, it is that local folder.
type End<'e> = (&'e str, &'e Path);

impl Rig {
    /// From `out` in the place to the local `in`. `keys` are further lines of the `[source]`.
    fn reading(place: &Place, keys: &str) -> Self {
        Self::between(Some((&place.url, &place.path(""))), keys, None, "")
    }

    /// From the local `out` to `in` in the place.
    fn writing(place: &Place, source_keys: &str, inbox_keys: &str) -> Self {
        Self::between(None, source_keys, Some((&place.url, &place.path(""))), inbox_keys)
    }

    fn between(from: Option<End<'_>>, source_keys: &str, to: Option<End<'_>>, inbox_keys: &str) -> Self {
        let home = TempDir::new().unwrap();
        fs::create_dir(home.path().join("out")).unwrap();
        let [from, to] = [from, to].map(|end| end.unwrap_or(("", home.path())));
        let with = |keys: &str, key: &str, value: &str| match keys.contains(key) {
            true => keys.to_owned(),
            false => format!("{keys}\n{key} = \"{value}\""),
        };
        let (source, inbox) = (with(&with(source_keys, "path", "out"), "settle", "0s"), with(inbox_keys, "path", "in"));
        let origin = connection(from.0).source(&Settings::parse(&source, from.1).unwrap()).unwrap();
        let inbox = connection(to.0).inbox(&Settings::parse(&inbox, to.1).unwrap()).unwrap();
        Self { home, origin, inbox, cursor: Cursor::new(), epoch: 1, small_batches: None, remarks: Vec::new() }
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.home.path().join(name)
    }

    fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn flow(&self) -> Flow {
        let Origin::Rows(input) = &self.origin else { panic!("the job sends files") };
        let mut flow = Flow::new(input.clone());
        flow.target.write = Some(Write::Append);
        flow
    }

    fn source(&self) -> Box<dyn Source> {
        fs::create_dir_all(self.path("job")).unwrap();
        match &self.origin {
            Origin::Files(files) => {
                files.open(&self.path("job"), self.small_batches, ferry_pipeline::Share::WHOLE).unwrap()
            }
            Origin::Rows(_) => self.flow().open(&self.path("job")).unwrap(),
        }
    }

    fn started(&self, pass: Pass) -> Box<dyn Source> {
        let mut source = self.source();
        source.start(&self.cursor, pass).unwrap();
        source
    }

    fn sink(&self) -> Result<Box<dyn Sink>> {
        let stream = format!("{:032x}", self.epoch);
        let writer = Writer { stream, origin: "plant".into(), job: "docs".into(), shard: 0, epoch: self.epoch };
        self.inbox.open(&self.path("data").join(self.inbox.state_name()), &writer)
    }

    /// Stages up to `most` batches. Returns the open sink, its next number, and the names of what was finished.
    fn stage(&mut self, source: &mut dyn Source, most: usize) -> Result<(Box<dyn Sink>, u64, Vec<String>)> {
        let (mut sink, mut sent, mut cursor) = (self.sink()?, Vec::new(), self.cursor.clone());
        let mut number = sink.position().staged;
        for read in std::iter::from_fn(|| source.read().transpose()).take(most) {
            let (batch, after) = read?;
            sent.extend(batch.finished().into_iter().map(|item| item.name));
            sink.stage(number, &batch)?;
            (number, cursor) = (number + 1, after);
        }
        (self.cursor, self.remarks) = (cursor, source.take_remarks());
        Ok((sink, number, sent))
    }

    /// Stages and commits up to `most` batches, without confirming them.
    fn deliver(&mut self, source: &mut dyn Source, most: usize) -> Result<Vec<String>> {
        let (mut sink, number, sent) = self.stage(source, most)?;
        sink.commit(number, b"").map(|()| sent)
    }

    fn try_pass(&mut self, pass: Pass) -> Result<Vec<String>> {
        let mut source = self.source();
        source.start(&self.cursor, pass)?;
        let sent = self.deliver(&mut *source, usize::MAX)?;
        source.confirm(&self.cursor)?;
        self.remarks.extend(source.take_remarks());
        Ok(sent)
    }

    #[track_caller]
    fn run(&mut self) -> Vec<String> {
        self.try_pass(Pass::Next).unwrap()
    }

    fn missed(&self) -> Vec<String> {
        let missed = |remark: &Remark| if let Remark::Missed(error) = remark { Some(error.to_string()) } else { None };
        self.remarks.iter().filter_map(missed).collect()
    }

    /// All that `ferry check` would say of the job's two ends.
    fn check(&self) -> Vec<Finding> {
        let source = if let Origin::Files(files) = &self.origin { files.check() } else { self.flow().check() };
        [source, self.inbox.check()].concat()
    }
}

fn try_connection(url: &str) -> std::result::Result<Connection, String> {
    let keys = format!("url = {url:?}");
    Connection::parse(&Settings::parse(&keys, Path::new("/")).unwrap()).map_err(|flaw| flaw.message)
}

fn connection(url: &str) -> Connection {
    if url.is_empty() { Connection::local() } else { try_connection(url).unwrap() }
}

fn with_option(url: &str, option: &str) -> String {
    format!("{url}{}{option}", if url.contains('?') { '&' } else { '?' })
}

fn fault(findings: Vec<Finding>) -> Option<Error> {
    findings.into_iter().find_map(|finding| if let Finding::Fault(error) = finding { Some(error) } else { None })
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&seed.to_be_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

#[track_caller]
fn assert_says(error: impl ToString, words: &[&str]) {
    let text = error.to_string();
    assert!(words.iter().all(|words| text.contains(words)), "expected {words:?} in: {text}");
    assert!(!text.contains(ferry_test_servers::remote::PASSWORD), "{text}");
}
