//! All nodes' log lines, and the search through them.
//!
//! Lines are indexed some hundreds at a time, which costs far less than one by one. A search reads the newest lines
//! directly: those that are not indexed yet, and more for as long as many match. Then it turns to the index.

use ferry_protocol::monitor::{Level, LogLine};
use jiff::Timestamp;
use rusqlite::{Connection, Row};

use super::grams::{Terms, fold};
use super::ingest::NAME_SIZE;
use crate::Result;
use crate::api::views::LogRecord;
use crate::database::time;
use crate::text::clip;

const LINE_SIZE: usize = 4096;
const INDEX_BATCH: i64 = 512;
/// Reading on is quicker than the index while about one line in so many matches.
const MISSES_PER_MATCH: usize = 16;
/// After reading this many lines in vain, a search returns what it has, with a cursor to go on from.
const MOST_MISSES: usize = 100_000;
const LEVELS: [Level; 3] = [Level::Info, Level::Warn, Level::Error];
const COLUMNS: &str = "id, node, job, level, time, text";

#[derive(Debug, Clone, Default)]
pub(crate) struct Search {
    /// Found anywhere in a line, in either case.
    pub(crate) text: String,
    pub(crate) node: Option<String>,
    pub(crate) job: Option<String>,
    /// This and worse.
    pub(crate) level: Level,
    pub(crate) before: Option<i64>,
}

/// A row of [`COLUMNS`].
struct Line<'a> {
    id: i64,
    node: &'a str,
    job: Option<&'a str>,
    level: Level,
    time: i64,
    text: &'a str,
}

impl<'a> Line<'a> {
    fn read(row: &'a Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            node: row.get_ref(1)?.as_str()?,
            job: row.get_ref(2)?.as_str_or_null()?,
            level: LEVELS.get(usize::from(row.get::<_, u8>(3)?)).copied().unwrap_or_default(),
            time: row.get(4)?,
            text: row.get_ref(5)?.as_str()?,
        })
    }
}

pub(super) fn insert(writer: &Connection, node: &str, line: LogLine, now: Timestamp) -> Result<()> {
    let (job, text) = (line.job.as_ref().map(|job| clip(job, NAME_SIZE)), clip(&line.text, LINE_SIZE));
    let mut insert =
        writer.prepare_cached("INSERT INTO logs(node, job, level, time, received, text) VALUES (?, ?, ?, ?, ?, ?)")?;
    insert.execute((
        node,
        job.as_deref(),
        line.level as u8,
        line.time.as_millisecond(),
        now.as_millisecond(),
        &*text,
    ))?;
    Ok(())
}

pub(super) fn count(writer: &Connection, node: &str, more: i64) -> Result<()> {
    writer.prepare_cached("UPDATE usage SET log_lines = log_lines + ? WHERE node = ?")?.execute((more, node))?;
    Ok(())
}

/// Takes ids with their nodes.
pub(super) fn remove(writer: &Connection, lines: &[(i64, String)]) -> Result<()> {
    let mark = mark(writer)?;
    for (id, node) in lines {
        writer.prepare_cached("DELETE FROM logs WHERE id = ?")?.execute([id])?;
        count(writer, node, -1)?;
    }
    // Apart from the others, since a statement between two of these may make FTS5 write out what it has buffered.
    for (id, _) in lines.iter().filter(|(id, _)| *id <= mark) {
        writer.prepare_cached("DELETE FROM log_terms WHERE rowid = ?")?.execute([id])?;
    }
    Ok(())
}

/// Indexes the newest lines, if enough have gathered.
pub(super) fn index(writer: &Connection) -> Result<()> {
    let mark = mark(writer)?;
    let newest: i64 = writer.prepare_cached("SELECT coalesce(max(id), 0) FROM logs")?.query_one([], |it| it.get(0))?;
    if newest - mark < INDEX_BATCH {
        return Ok(());
    }
    let mut select = writer.prepare_cached(&format!("SELECT {COLUMNS} FROM logs WHERE id > ? ORDER BY id"))?;
    let mut insert = writer.prepare_cached("INSERT INTO log_terms(rowid, terms) VALUES (?, ?)")?;
    let (mut rows, mut folded) = (select.query([mark])?, String::new());
    while let Some(row) = rows.next()? {
        let line = Line::read(row)?;
        fold(line.text, &mut folded);
        let terms = Terms::of_line(&folded).labelled(Some(line.node), line.job).at(&LEVELS[..=line.level as usize]);
        insert.execute((line.id, terms.spell()))?;
    }
    writer.prepare_cached("UPDATE log_mark SET id = ?")?.execute([newest])?;
    Ok(())
}

/// The last line that is indexed.
fn mark(reader: &Connection) -> Result<i64> {
    Ok(reader.prepare_cached("SELECT id FROM log_mark")?.query_one([], |row| row.get(0))?)
}

/// The newest `limit` matches, and the `before` with which to ask for more, if there may be more.
pub(crate) fn search(reader: &Connection, search: &Search, limit: usize) -> Result<(Vec<LogRecord>, Option<i64>)> {
    let mut hunt = Hunt::new(search, limit);
    let mark = mark(reader)?;
    let terms =
        Terms::of_search(&hunt.text).labelled(search.node.as_deref(), search.job.as_deref()).at(&[search.level]);

    let of_node = if search.node.is_some() { "node = ?2" } else { "?2 IS NULL" };
    let mut select =
        reader.prepare_cached(&format!("SELECT {COLUMNS} FROM logs WHERE id < ?1 AND {of_node} ORDER BY id DESC"))?;
    let mut rows = select.query((hunt.before, &search.node))?;
    let mut indexed_misses = 0;
    while !hunt.is_over() && indexed_misses <= MISSES_PER_MATCH * (hunt.found.len() + 1) {
        let Some(row) = rows.next()? else { return Ok((hunt.found, None)) };
        let line = Line::read(row)?;
        indexed_misses += usize::from(!hunt.examine(&line) && line.id <= mark);
    }

    if !hunt.is_over() {
        let mut select = reader.prepare_cached(&format!(
            "SELECT {COLUMNS} FROM log_terms CROSS JOIN logs ON id = log_terms.rowid
             WHERE log_terms MATCH ? AND log_terms.rowid < ? ORDER BY log_terms.rowid DESC"
        ))?;
        let mut rows = select.query((terms.spell(), hunt.before))?;
        while !hunt.is_over() {
            let Some(row) = rows.next()? else { return Ok((hunt.found, None)) };
            hunt.examine(&Line::read(row)?);
        }
    }
    // One match too many shows that there are more, and begins the next page.
    let next = hunt.before + i64::from(hunt.found.len() > limit);
    hunt.found.truncate(limit);
    Ok((hunt.found, Some(next)))
}

struct Hunt<'a> {
    search: &'a Search,
    /// Folded.
    text: String,
    limit: usize,
    /// The last line that was examined.
    before: i64,
    found: Vec<LogRecord>,
    misses: usize,
    scratch: String,
}

impl<'a> Hunt<'a> {
    fn new(search: &'a Search, limit: usize) -> Self {
        let (mut text, before) = (String::new(), search.before.unwrap_or(i64::MAX));
        fold(&search.text, &mut text);
        Self { search, text, limit, before, found: Vec::new(), misses: 0, scratch: String::new() }
    }

    fn is_over(&self) -> bool {
        self.found.len() > self.limit || self.misses >= MOST_MISSES
    }

    /// Says whether it matches.
    fn examine(&mut self, &Line { id, node, job, level, time: milliseconds, text }: &Line<'_>) -> bool {
        self.before = id;
        let is_match = level >= self.search.level
            && self.search.node.as_deref().is_none_or(|wanted| wanted == node)
            && self.search.job.as_deref().is_none_or(|wanted| Some(wanted) == job)
            && self.is_in(text);
        if is_match {
            let (node, job, text) = (node.to_owned(), job.map(str::to_owned), text.to_owned());
            self.found.push(LogRecord { id, node, time: time(milliseconds), level, job, text });
        } else {
            self.misses += 1;
        }
        is_match
    }

    fn is_in(&mut self, text: &str) -> bool {
        self.text.is_empty() || {
            fold(text, &mut self.scratch);
            self.scratch.contains(&self.text)
        }
    }
}
