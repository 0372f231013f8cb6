//! `data/posts/`: a folder of waiting posts for each job, and the idempotency keys.
//!
//! A body is written and synced in `.drafts/`, and then renamed. A key is committed before that rename and names the
//! draft, so after a crash a draft with a key is renamed and any other is dropped: a key never stands for a lost post.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use bytesize::ByteSize;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, params};
use tempfile::TempPath;

use super::refusal::Refusal;
use crate::Folder;
use crate::database::Database;

const DRAFTS: &str = ".drafts";
const MAX_WAITING: u64 = 100_000;
const KEEP_KEYS: SignedDuration = SignedDuration::from_hours(7 * 24);
/// The job deletes what it has delivered without a word, so its folder is counted again after this long.
const COUNT_EVERY: Duration = Duration::from_secs(2);
const KEYS: Database = Database { name: "posts/.keys.db", migrations: &[SCHEMA] };
const SCHEMA: &str = "
    CREATE TABLE keys(
        job TEXT, key TEXT, time INTEGER NOT NULL, digest TEXT NOT NULL, draft TEXT NOT NULL, name TEXT NOT NULL,
        PRIMARY KEY (job, key));
    CREATE INDEX keys_by_time ON keys(time);";

pub(crate) struct Store {
    folder: Folder,
    /// `None` until the first post, so that other nodes have no such files.
    open: Mutex<Option<Books>>,
    /// Why the endpoint does not listen.
    pub(crate) trouble: Mutex<Option<String>>,
}

struct Books {
    keys: Connection,
    backlogs: HashMap<String, Backlog>,
}

struct Backlog {
    posts: u64,
    bytes: u64,
    /// The highest number in a name.
    latest: i64,
    counted: Instant,
}

/// A body, which is deleted when this is dropped.
pub(super) struct Draft {
    pub(super) path: TempPath,
    pub(super) hasher: blake3::Hasher,
}

pub(super) struct Post<'a> {
    pub(super) job: &'a str,
    /// Rows have none, and get one that sorts after all before them.
    pub(super) name: Option<&'a str>,
    pub(super) key: Option<&'a str>,
}

impl Draft {
    fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

impl Store {
    /// Finishes the posts that a crash interrupted.
    pub(crate) fn recover(folder: Folder) -> Self {
        let store = Self { folder, open: Mutex::default(), trouble: Mutex::default() };
        if store.folder.posts(DRAFTS).exists() {
            // That is logged, and the next post tries again.
            let _ = store.with(|_| Ok(()));
        }
        store
    }

    /// A post that repeats one that was taken needs no room.
    pub(super) fn check_room(&self, job: &str, key: Option<&str>, most: u64) -> Result<(), Refusal> {
        self.with(|books| {
            let &mut Backlog { posts, bytes, .. } = books.backlog(job, &self.folder.posts(job));
            if (posts < MAX_WAITING && bytes < most) || books.digest_of(job, key)?.is_some() {
                return Ok(());
            }
            let message = format!("{posts} posts of {} are waiting to be delivered; try again later", ByteSize(bytes));
            Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message))
        })
    }

    pub(super) fn draft(&self) -> io::Result<(File, Draft)> {
        let mut builder = tempfile::Builder::new();
        let builder = builder.prefix("post-").rand_bytes(24).suffix(".jsonl");
        let (file, path) = builder.tempfile_in(self.folder.posts(DRAFTS))?.into_parts();
        Ok((file, Draft { path, hasher: blake3::Hasher::new() }))
    }

    /// Makes the post durable. Returns false if its key shows that it has been taken before.
    pub(super) fn keep(&self, &Post { job, name, key }: &Post<'_>, draft: Draft) -> Result<bool, Refusal> {
        let (folder, digest) = (self.folder.posts(job), format!("{} {}", draft.hasher.finalize(), name.unwrap_or("")));
        self.with(|books| {
            match books.digest_of(job, key)? {
                Some(known) if known == digest => return Ok(false),
                Some(_) => {
                    let message = "this Idempotency-Key came with another post before; give each post its own";
                    return Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, message));
                }
                None => {}
            }
            let (backlog, now) = (books.backlog(job, &folder), Timestamp::now());
            backlog.latest = now.as_microsecond().max(backlog.latest.saturating_add(1));
            let name = name.map_or_else(|| format!("{:020}.jsonl", backlog.latest), str::to_owned);
            if !fs::symlink_metadata(folder.join(&name)).is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
                let message = "an earlier post of this name is still on its way; try again, or use another name";
                return Err(Refusal::new(StatusCode::CONFLICT, message));
            }
            (backlog.posts, backlog.bytes) = (backlog.posts + 1, backlog.bytes + draft.hasher.count());

            if key.is_some() {
                File::open(self.folder.posts(DRAFTS))?.sync_all()?;
                let transaction = books.keys.transaction()?;
                transaction.execute("DELETE FROM keys WHERE time < ?1", [(now - KEEP_KEYS).as_second()])?;
                let values = params![job, key, now.as_second(), digest, draft.name(), name];
                transaction.execute("INSERT INTO keys VALUES (?1, ?2, ?3, ?4, ?5, ?6)", values)?;
                transaction.commit()?;
            }
            let draft = draft.path.keep().map_err(io::Error::from)?;
            if let Err(error) = put(&draft, &folder, &name) {
                // Unless the key goes, the draft must stay for it.
                books.keys.execute("DELETE FROM keys WHERE job = ?1 AND key = ?2", params![job, key])?;
                let _ = fs::remove_file(&draft);
                return Err(error.into());
            }
            // The job may have the post by now, so its key stays whatever happens.
            sync_way(&folder, &name)?;
            Ok(true)
        })
    }

    fn with<T>(&self, work: impl FnOnce(&mut Books) -> Result<T, Refusal>) -> Result<T, Refusal> {
        match &mut *self.open.lock() {
            Some(books) => work(books),
            closed => work(closed.insert(Books::open(&self.folder)?)),
        }
    }
}

impl Books {
    fn open(folder: &Folder) -> Result<Self, Refusal> {
        let drafts = folder.posts(DRAFTS);
        fs::create_dir_all(&drafts)?;
        File::open(folder.data())?.sync_all()?;
        let keys = KEYS.open(folder).map_err(Refusal::of_the_node)?;
        for draft in drafts.read_dir()? {
            let (draft, read) = (draft?, |row: &rusqlite::Row<'_>| <(String, String)>::try_from(row));
            let sql = "SELECT job, name FROM keys WHERE draft = ?1";
            match keys.query_row(sql, [draft.file_name().to_string_lossy()], read).optional()? {
                Some((job, name)) => {
                    put(&draft.path(), &folder.posts(&job), &name)?;
                    sync_way(&folder.posts(&job), &name)?;
                }
                None => fs::remove_file(draft.path())?,
            }
        }
        Ok(Self { keys, backlogs: HashMap::new() })
    }

    fn digest_of(&self, job: &str, key: Option<&str>) -> rusqlite::Result<Option<String>> {
        let mut query = self.keys.prepare_cached("SELECT digest FROM keys WHERE job = ?1 AND key = ?2")?;
        query.query_row(params![job, key], |row| row.get(0)).optional()
    }

    fn backlog(&mut self, job: &str, folder: &Path) -> &mut Backlog {
        let backlog = self.backlogs.entry(job.to_owned()).or_insert_with(|| Backlog::count(folder, 0));
        if backlog.counted.elapsed() >= COUNT_EVERY {
            *backlog = Backlog::count(folder, backlog.latest);
        }
        backlog
    }
}

impl Backlog {
    fn count(folder: &Path, mut latest: i64) -> Self {
        let (mut posts, mut bytes) = (0, 0);
        for file in walkdir::WalkDir::new(folder).min_depth(1).contents_first(true).into_iter().flatten() {
            if file.file_type().is_dir() {
                // The job leaves the folders that it has emptied.
                let _ = fs::remove_dir(file.path());
                continue;
            }
            (posts, bytes) = (posts + 1, bytes + file.metadata().map_or(0, |found| found.len()));
            let number = file.path().file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            latest = latest.max(number.unwrap_or_default());
        }
        Self { posts, bytes, latest, counted: Instant::now() }
    }
}

/// Renames `draft` to `name` below `folder`.
fn put(draft: &Path, folder: &Path, name: &str) -> io::Result<()> {
    let place = folder.join(name);
    fs::create_dir_all(place.parent().unwrap_or(folder))?;
    fs::rename(draft, &place)
}

/// Syncs each folder on the way to `name`.
fn sync_way(folder: &Path, name: &str) -> io::Result<()> {
    let (place, top) = (folder.join(name), folder.parent().unwrap_or(folder));
    place.ancestors().skip(1).take_while(|it| it.starts_with(top)).try_for_each(|it| File::open(it)?.sync_all())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_before_the_rename_loses_no_post_whose_key_is_known() {
        let root = tempfile::tempdir().unwrap();
        let folder = Folder::new(root.path()).unwrap();
        let (store, post) = (Store::recover(folder.clone()), Post { job: "j", name: Some("a/b"), key: Some("k") });
        store.check_room("j", None, 1).unwrap();
        let draft = store.draft().unwrap().1;
        let before = draft.path.to_path_buf();
        assert!(store.keep(&post, draft).unwrap());
        fs::rename(folder.posts("j/a/b"), before).unwrap();
        store.draft().unwrap().1.path.keep().unwrap();

        let store = Store::recover(folder.clone());
        assert!(folder.posts("j/a/b").exists() && folder.posts(DRAFTS).read_dir().unwrap().next().is_none());
        assert!(!store.keep(&post, store.draft().unwrap().1).unwrap());
    }

    #[test]
    fn keys_from_a_later_version_are_left_alone() {
        let root = tempfile::tempdir().unwrap();
        let folder = Folder::new(root.path()).unwrap();
        Store::recover(folder.clone()).check_room("j", None, 1).unwrap();
        Connection::open(KEYS.path(&folder)).unwrap().execute_batch("PRAGMA user_version = 99").unwrap();
        assert!(Store::recover(folder).check_room("j", None, 1).is_err());
    }
}
