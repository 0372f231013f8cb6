//! Each parser that is Ferry's own, as a function of any bytes. None may panic, hang or take much memory.
//!
//! Seals and checksums are made right, or stepped around, so that what lies behind them is reached: a neighbour with a
//! good key may still send anything.

mod wire;

use ferry_pipeline::rows::{Database, InboxConfig};
use ferry_pipeline::{Batch, Writer};
use ferry_protocol::monitor::{Command, Event};
use tempfile::TempDir;

/// `None` if it refuses the bytes.
pub type Parser = fn(&[u8]) -> Option<()>;

/// Each has a folder of that name in `seeds/`.
pub const PARSERS: [(&str, Parser); 10] = [
    ("frames", wire::frames),
    ("packets", wire::packets),
    ("bodies", wire::bodies),
    ("segments", segments),
    ("messages", ferry_node::testing::read_message),
    ("inbox", inbox),
    ("events", events),
    ("pgoutput", ferry_pipeline::testing::read_pgoutput),
    ("binlog", ferry_pipeline::testing::read_binlog),
    ("import", import),
];

fn segments(records: &[u8]) -> Option<()> {
    ferry_transport::testing::recover(scratch().path(), records)
}

/// A batch, all the way into a database.
fn inbox(bytes: &[u8]) -> Option<()> {
    let (batch, folder) = (Batch::decode(bytes.to_vec().into()).ok()?, scratch());
    let inbox = InboxConfig::new(Database::parse("sqlite:target.db", folder.path()).expect("a sound URL"));
    let writer = Writer { stream: "0".repeat(32), origin: "plant".into(), job: "job".into(), shard: 0, epoch: 1 };
    let mut sink = inbox.open(&writer).expect("a new database");
    sink.stage(0, &batch).and_then(|()| sink.commit(1, &[])).ok()
}

/// What is read must be fit to store.
fn events(json: &[u8]) -> Option<()> {
    let event = serde_json::from_slice::<Event>(json).map(|event| serde_json::to_vec(&event));
    let written = event.or_else(|_| serde_json::from_slice::<Command>(json).map(|it| serde_json::to_vec(&it))).ok()?;
    written.map(drop).ok()
}

fn import(file: &[u8]) -> Option<()> {
    let folder = scratch();
    let path = folder.path().join("job");
    std::fs::write(&path, file).expect("room for a small file");
    for job in ferry_import::import(&path, &ferry_import::Options::default()).ok()? {
        assert!(job.toml.parse::<toml::Table>().is_ok(), "an import wrote what is not TOML:\n{}", job.toml);
    }
    Some(())
}

fn scratch() -> TempDir {
    TempDir::new().expect("a temporary folder")
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;

    /// A seed that is refused leads nowhere. One called `crash-…` once did harm, and need only do none.
    #[test]
    fn each_parser_takes_its_seeds() {
        for (name, parser) in PARSERS {
            let seeds = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name)).unwrap();
            for seed in seeds.map(Result::unwrap) {
                let is_taken = parser(&fs::read(seed.path()).unwrap()).is_some();
                assert!(is_taken || seed.file_name().to_string_lossy().starts_with("crash-"), "{seed:?} is refused");
            }
        }
    }
}
