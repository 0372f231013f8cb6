//! `data/oversight.db`: the commands that were taken, the notices that the monitor has yet to confirm, and the earlier
//! versions of jobs. A node that has no monitor never creates it.

use std::sync::atomic::{AtomicU64, Ordering};

use ferry_protocol::StreamId;
use ferry_protocol::monitor::{Answer, Event, Version};
use jiff::Timestamp;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Transaction, params};

use super::stream::encode;
use crate::database::Database;
use crate::{Folder, Result};

const DATABASE: Database = Database { name: "oversight.db", migrations: &[SCHEMA] };
const SCHEMA: &str = "
    CREATE TABLE bookmarks(place INTEGER PRIMARY KEY, stream TEXT NOT NULL UNIQUE, bookmark BLOB NOT NULL);
    CREATE TABLE claims(
        place INTEGER PRIMARY KEY, monitor TEXT NOT NULL, id INTEGER NOT NULL, expires TEXT NOT NULL,
        is_answered INTEGER NOT NULL DEFAULT 0, UNIQUE(monitor, id, expires));
    CREATE TABLE notices(place INTEGER PRIMARY KEY AUTOINCREMENT, monitor TEXT, event BLOB NOT NULL);
    CREATE TABLE versions(
        place INTEGER PRIMARY KEY, job TEXT NOT NULL, number INTEGER NOT NULL, time INTEGER NOT NULL,
        author TEXT NOT NULL, toml TEXT NOT NULL, UNIQUE(job, number));";

/// Each table keeps this many of its newest rows.
const BOOKMARKS: (&str, u32) = ("bookmarks", 32);
const CLAIMS: (&str, u32) = ("claims", 10_000);
const NOTICES: (&str, u32) = ("notices", 10_000);
const VERSIONS: (&str, u32) = ("versions", 2000);
const VERSIONS_OF_A_JOB: u32 = 20;

pub(super) struct Ledger {
    folder: Folder,
    connection: Mutex<Option<Connection>>,
    last_notice: AtomicU64,
}

/// The right and the duty to carry out one command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Claim(i64);

impl Ledger {
    pub(super) fn new(folder: &Folder) -> Self {
        Self { folder: folder.clone(), connection: Mutex::default(), last_notice: AtomicU64::new(0) }
    }

    pub(super) fn bookmark(&self, stream: StreamId) -> Result<Vec<u8>> {
        let sql = "SELECT bookmark FROM bookmarks WHERE stream = ?1";
        self.with(|it| Ok(it.query_row(sql, [stream.to_string()], |row| row.get(0)).optional()?.unwrap_or_default()))
    }

    /// Moves a stream's bookmark past a message, and claims its `command` unless that has come before.
    pub(super) fn claim(
        &self,
        monitor: &str,
        (stream, bookmark): (StreamId, &[u8]),
        command: Option<(u64, Timestamp)>,
    ) -> Result<Option<Claim>> {
        self.with(|it| {
            let sql = "INSERT OR REPLACE INTO bookmarks(stream, bookmark) VALUES (?1, ?2)";
            it.execute(sql, params![stream.to_string(), bookmark])?;
            trim(it, BOOKMARKS)?;
            let Some((id, expires)) = command else { return Ok(None) };
            let sql = "INSERT OR IGNORE INTO claims(monitor, id, expires) VALUES (?1, ?2, ?3)";
            let is_new = it.execute(sql, params![monitor, id.cast_signed(), expires.to_string()])? > 0;
            let claim = is_new.then(|| Claim(it.last_insert_rowid()));
            trim(it, CLAIMS).map(|()| claim)
        })
    }

    /// The claims that a restart finds without an answer.
    pub(super) fn unanswered(&self) -> Result<Vec<Claim>> {
        if !DATABASE.path(&self.folder).exists() {
            return Ok(Vec::new());
        }
        let sql = "SELECT place FROM claims WHERE NOT is_answered";
        self.with(|it| it.prepare(sql)?.query_map([], |row| row.get(0).map(Claim))?.collect())
    }

    /// Posts a command's answer, for the monitor that sent it and no other.
    pub(super) fn answer(&self, Claim(claim): Claim, answer: Answer) -> Result<()> {
        self.with(|it| {
            let sql = "UPDATE claims SET is_answered = 1 WHERE place = ?1 AND NOT is_answered RETURNING monitor, id";
            let asked = it.query_row(sql, [claim], |row| Ok((row.get::<_, String>(0)?, row.get::<_, i64>(1)?)));
            let Some((monitor, id)) = asked.optional()? else { return Ok(()) };
            self.insert_notice(it, Some(&monitor), &Event::Answer { command: id.cast_unsigned(), answer })
        })
    }

    pub(super) fn post(&self, event: &Event) -> Result<()> {
        self.with(|it| self.insert_notice(it, None, event))
    }

    /// The number of the newest notice that there has ever been. Reads nothing.
    pub(super) fn last_notice(&self) -> u64 {
        self.last_notice.load(Ordering::Acquire)
    }

    /// The first notice after `place`, with its number. Its event is `None` if it is for another monitor.
    pub(super) fn notice_after(&self, place: u64, monitor: &str) -> Result<Option<(u64, Option<Vec<u8>>)>> {
        let sql = "SELECT place, iif(monitor IS NULL OR monitor = ?2, event, NULL) FROM notices WHERE place > ?1
                   ORDER BY place LIMIT 1";
        let read = |row: &rusqlite::Row<'_>| Ok((row.get::<_, i64>(0)?.cast_unsigned(), row.get(1)?));
        self.with(|it| it.query_row(sql, params![place.cast_signed(), monitor], read).optional())
    }

    pub(super) fn forget_notices(&self, up_to: u64) -> Result<()> {
        self.with(|it| it.execute("DELETE FROM notices WHERE place <= ?1", [up_to.cast_signed()]).map(drop))
    }

    /// Adds `toml` to a job's versions, unless it is the newest already.
    pub(super) fn keep_version(&self, job: &str, toml: &str, by: &str) -> Result<()> {
        self.with(|it| {
            let sql = "SELECT number, toml = ?2 FROM versions WHERE job = ?1 ORDER BY number DESC LIMIT 1";
            let newest = it.query_row(sql, [job, toml], |row| Ok((row.get::<_, i64>(0)?, row.get(1)?))).optional()?;
            let (newest, false) = newest.unwrap_or_default() else { return Ok(()) };
            let sql = "INSERT INTO versions(job, number, time, author, toml) VALUES (?1, ?2, ?3, ?4, ?5)";
            it.execute(sql, params![job, newest + 1, Timestamp::now().as_millisecond(), by, toml])?;
            let sql = "DELETE FROM versions WHERE job = ?1 AND number <= ?2 - ?3";
            it.execute(sql, params![job, newest + 1, VERSIONS_OF_A_JOB])?;
            trim(it, VERSIONS)
        })
    }

    /// Newest first.
    pub(super) fn versions(&self, job: &str) -> Result<Vec<Version>> {
        let sql = "SELECT number, time, author FROM versions WHERE job = ?1 ORDER BY number DESC";
        let read = |row: &rusqlite::Row<'_>| {
            let time = Timestamp::from_millisecond(row.get(1)?).unwrap_or_default();
            Ok(Version { number: row.get::<_, i64>(0)?.cast_unsigned(), time, by: row.get(2)? })
        };
        self.with(|it| it.prepare(sql)?.query_map([job], read)?.collect())
    }

    pub(super) fn version(&self, job: &str, number: u64) -> Result<Option<String>> {
        let sql = "SELECT toml FROM versions WHERE job = ?1 AND number = ?2";
        self.with(|it| it.query_row(sql, params![job, number.cast_signed()], |row| row.get(0)).optional())
    }

    fn insert_notice(&self, it: &Transaction<'_>, monitor: Option<&str>, event: &Event) -> rusqlite::Result<()> {
        let event = encode(event).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        it.execute("INSERT INTO notices(monitor, event) VALUES (?1, ?2)", params![monitor, event])?;
        trim(it, NOTICES)
    }

    /// Does `work` in one synced transaction.
    fn with<T>(&self, work: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>) -> Result<T> {
        let mut connection = self.connection.lock();
        let connection = match &mut *connection {
            Some(connection) => connection,
            absent => absent.insert(DATABASE.open(&self.folder)?),
        };
        let transact = || {
            let transaction = connection.transaction()?;
            let outcome = work(&transaction)?;
            let sql = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence";
            let last_notice: i64 = transaction.query_row(sql, [], |row| row.get(0))?;
            transaction.commit()?;
            self.last_notice.store(last_notice.cast_unsigned(), Ordering::Release);
            Ok(outcome)
        };
        transact().map_err(|error| DATABASE.unusable(error))
    }
}

fn trim(it: &Transaction<'_>, (table, keep): (&str, u32)) -> rusqlite::Result<()> {
    it.execute(&format!("DELETE FROM {table} WHERE place <= (SELECT max(place) FROM {table}) - {keep}"), []).map(drop)
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    fn open(root: &TempDir) -> Ledger {
        let folder = Folder::new(root.path()).unwrap();
        std::fs::create_dir_all(folder.data()).unwrap();
        Ledger::new(&folder)
    }

    #[test]
    fn a_command_is_claimed_once_and_answered_once_whichever_stream_brings_it() {
        let (root, now) = (TempDir::new().unwrap(), Timestamp::now());
        let claim = |stream, command| open(&root).claim("hq", (StreamId(stream), b"here"), Some(command)).unwrap();
        let first = claim(1, (u64::MAX, now)).unwrap();
        assert_eq!(claim(2, (u64::MAX, now)), None);
        // A monitor that was wiped may use a number again.
        let second = claim(2, (u64::MAX, Timestamp::MAX)).unwrap();

        let (ledger, done) = (open(&root), || Answer::Done { summary: "done".into() });
        assert_eq!(ledger.bookmark(StreamId(2)).unwrap(), b"here");
        (0..2).for_each(|_| ledger.answer(first, done()).unwrap());
        assert_eq!((ledger.unanswered().unwrap(), ledger.last_notice()), (vec![second], 1));
        let event = encode(&Event::Answer { command: u64::MAX, answer: done() }).unwrap();
        assert_eq!(ledger.notice_after(0, "hq").unwrap(), Some((1, Some(event))));
        assert_eq!(ledger.notice_after(0, "another").unwrap(), Some((1, None)));
    }

    #[test]
    fn only_the_latest_versions_are_kept() {
        let root = TempDir::new().unwrap();
        let ledger = open(&root);
        for text in (1..=25).chain([25]) {
            ledger.keep_version("docs", &text.to_string(), "ann").unwrap();
        }
        let numbers: Vec<_> = ledger.versions("docs").unwrap().iter().map(|version| version.number).collect();
        assert_eq!(numbers, Vec::from_iter((6..=25).rev()));
        assert_eq!([5, 6].map(|number| ledger.version("docs", number).unwrap()), [None, Some("6".into())]);
    }
}
