//! Finding a job's units in its source and, across relays, in its inboxes; and putting one back.

use std::cell::Cell;
use std::time::{Duration, Instant};

use ferry_pipeline::ErrorKind;
use ferry_pipeline::rows::{Archive, Audience, Browse, Finder, Found, Gap, Page, Restored, Whereabouts};
use ferry_protocol::monitor::{self, Column, KeyedTable, Unit, Units, Unsearched};
use serde::{Deserialize, Serialize};

use crate::config::{Job, Options, Target};
use crate::daemon::Node;
use crate::oversight::problem;
use crate::report::count;
use crate::talk::{Conversation, as_pipeline_error};
use crate::{Error, Result};

/// For how long an inbox may be unreachable before it is given up, so that a link may come back.
const OUTAGE: Duration = Duration::from_secs(3);
/// Of the documents on a page for the monitor. Quoted as text, they may take twice this in its event.
const PAGE_BYTES: usize = monitor::MAX_EVENT * 3 / 8;

/// Which unit a command means.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub job: String,
    /// The default is each of the job's root tables.
    pub table: Option<String>,
    pub key: Vec<String>,
    /// A quarter is for the live database, and the inboxes share the rest.
    pub patience: Duration,
}

/// One request's work, on a thread of its own.
pub(crate) struct Lookup<'a> {
    node: &'a Node,
    name: &'a str,
    audience: Audience,
    finder: Finder<'a>,
}

impl<'a> Lookup<'a> {
    pub(crate) fn for_owner(node: &'a Node, name: &'a str, patience: Duration) -> Result<Self> {
        let job = node.jobs.lock().definition(name)?;
        Self::new(node, name, &job, Audience::Owner, patience)
    }

    pub(crate) fn new(
        node: &'a Node,
        name: &'a str,
        job: &Job,
        audience: Audience,
        patience: Duration,
    ) -> Result<Self> {
        let job = job.for_run_now(&Options::default());
        let no_rows = || Error::Usage(format!("job {name} sends files, not rows; `ferry history` lists them"));
        let ways_back = job.to.iter().map(|to| node.setup.borrow().check_way_back(&to.node));
        ways_back.reduce(std::result::Result::or).transpose().map_err(Error::Usage)?;
        let share = (patience - patience / 4) / job.to.len().max(1) as u32;
        let archives = job.to.iter().map(|to| archive(node, name, job.clone(), to.clone(), share)).collect();
        let state = node.harbour.folder.ledger(name);
        let finder = job.flow().ok_or_else(no_rows)?.finder(&state, archives, audience, patience / 4);
        Ok(Self { node, name, audience, finder: finder.map_err(blame)? })
    }

    pub(crate) fn keys(&self) -> Vec<KeyedTable> {
        let column = |(name, data_type)| Column { name, data_type };
        self.finder
            .keys()
            .map(|(table, key)| KeyedTable { table, key: key.into_iter().map(column).collect() })
            .collect()
    }

    pub(crate) fn find(self, table: Option<&str>, key: &[String], skips_live: bool) -> Result<Units> {
        let Page { found, gaps, .. } = self.finder.find(table, key, skips_live).map_err(blame)?;
        let mut room = if self.audience == Audience::Owner { usize::MAX } else { PAGE_BYTES };
        let me = &self.node.harbour.me;
        let units = found.into_iter().map(|found| unit(me, found, &mut room)).collect();
        Ok(Units { units, next: None, unsearched: gaps.iter().map(unsearched).collect() })
    }

    /// A page ends early rather than leave out a document that the next has room for.
    pub(crate) fn browse(self, browse: &Browse) -> Result<Units> {
        let Page { found, mut has_more, gaps } = self.finder.browse(browse).map_err(blame)?;
        let (mut units, mut last, mut room) = (Vec::new(), None, PAGE_BYTES);
        for found in found {
            if (room + 1..=PAGE_BYTES).contains(&found.document.len()) {
                has_more = true;
                break;
            }
            last = Some(found.bookmark.clone());
            units.push(unit(&self.node.harbour.me, found, &mut room));
        }
        Ok(Units { units, next: last.filter(|_| has_more), unsearched: gaps.iter().map(unsearched).collect() })
    }

    /// Says what it did.
    pub(crate) fn restore(self, table: Option<&str>, key: &[String], force: bool) -> Result<String> {
        if self.node.jobs.lock().definition(self.name)?.sharing.is_some() {
            let remedy = "`ferry lookup` prints the unit, to be inserted under a new key";
            return Err(Error::Usage(format!("a cluster's archive cannot restore a unit; {remedy}")));
        }
        let Restored { table, from, rows } = self.finder.restore(table, key, force).map_err(blame)?;
        let summary = format!("restored a unit of {table}, {}, from {from}", count(rows, "row"));
        tracing::info!("job {}: {summary}", self.name);
        Ok(format!("{summary}; the next run archives it again if it still matches the job's `where`"))
    }
}

/// Opens no stream until there is a question, and `patience` counts from then.
fn archive<'a>(node: &'a Node, job: &'a str, definition: Job, to: Target, patience: Duration) -> Archive<'a> {
    let (name, mut open, mut failure) = (to.to_string(), None, None);
    let ask = move |question| {
        let (conversation, began) = match &mut open {
            Some(open) => open,
            None => {
                let conversation =
                    Conversation::open(&node.harbour, job, &definition, &to).map_err(as_pipeline_error)?;
                open.insert((conversation, Instant::now()))
            }
        };
        // An inbox that was given up is not waited for again, table after table.
        failure.clone().map_or(Ok(()), Err)?;
        let (unhindered, is_given_up) = (Cell::new(Instant::now()), Cell::new(false));
        let keep_waiting = |obstacle: Option<String>| {
            if obstacle.is_none() {
                unhindered.set(Instant::now());
            }
            is_given_up.set(began.elapsed() > patience || unhindered.get().elapsed() > OUTAGE);
            let why = match obstacle {
                _ if !is_given_up.get() => return Ok(()),
                Some(obstacle) => {
                    format!("{to} cannot be asked, since {}", obstacle.split("; ").next().unwrap_or_default())
                }
                None => format!("{to} has not answered within {patience:.0?}"),
            };
            Err(Error::Failed(format!("{why}; check it with `ferry trace {}`, and try again", to.node)))
        };
        let answer = conversation.ask(question, &keep_waiting);
        failure = answer.as_ref().err().filter(|_| is_given_up.get()).cloned();
        answer
    };
    Archive { name, ask: Box::new(ask) }
}

/// Leaves the document out unless there is `room` for it.
fn unit(me: &str, Found { table, key, whereabouts, document, hidden, .. }: Found, room: &mut usize) -> Unit {
    let document = Some(document).filter(|document| document.len() <= *room);
    *room -= document.as_ref().map_or(0, String::len);
    let found = place(&whereabouts);
    let at = if let Whereabouts::Archive(name) = whereabouts { name } else { me.to_owned() };
    Unit { table, key, found, at, document, hidden }
}

fn unsearched(Gap { whereabouts, error }: &Gap) -> Unsearched {
    Unsearched { place: place(whereabouts), problem: problem(error) }
}

fn place(whereabouts: &Whereabouts) -> monitor::Whereabouts {
    match whereabouts {
        Whereabouts::Live => monitor::Whereabouts::Live,
        Whereabouts::Archive(_) => monitor::Whereabouts::Archive,
    }
}

fn blame(error: ferry_pipeline::Error) -> Error {
    if error.kind == ErrorKind::Config { Error::Usage(error.to_string()) } else { error.into() }
}
