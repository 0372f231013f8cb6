//! What each of the monitor's actions does.

use std::cell::Cell;
use std::time::{Duration, Instant};

use ferry_pipeline::rows::Browse;
use ferry_protocol::monitor::{self, Action, Answer, RejectChoice};
use jiff::Timestamp;

use super::telling::tidy;
use super::{design, lookups};
use crate::config::Options;
use crate::control::Reply;
use crate::daemon::Node;
use crate::history::{Filter, History};
use crate::inspect::Inspection;
use crate::report::{Trigger, count};
use crate::{Error, Result, rejects};

const MAX_REJECTS: usize = 200;
const MAX_DELIVERIES: usize = 2000;
const DELIVERY_BYTES: usize = 256 << 10;
/// For how long a verify waits for a target that cannot be reached, or a run that is held.
const VERIFY_PATIENCE: Duration = Duration::from_mins(5);

pub(super) type Work = Box<dyn FnOnce(&Node) -> Result<Answer> + Send>;

/// An action, once all that is quick about it is done.
pub(super) enum Begun {
    Answered(Answer),
    /// A job has its order, and only the outcome is awaited.
    Ordered(Work),
    /// Somebody waits for it, so it is given up after a while.
    Question(Work),
    /// It takes as long as the data is large.
    Labour(Work),
}

/// The job that an action is about, and what completes "asks to".
pub(super) fn describe(action: &Action) -> (Option<&str>, &'static str) {
    let (job, deed) = match action {
        Action::Run { job, reload: true, .. } => (Some(job), "reload it"),
        Action::Run { job, params, .. } if !params.is_empty() => (Some(job), "run it with other parameters"),
        Action::Run { job, .. } => (Some(job), "run it"),
        Action::Stop { job: None } => (None, "stop all jobs"),
        Action::Stop { job } => (job.as_ref(), "stop it"),
        Action::Pause { job: None } => (None, "pause all jobs"),
        Action::Pause { job } => (job.as_ref(), "pause it"),
        Action::Resume { job: None } => (None, "release the brake"),
        Action::Resume { job } => (job.as_ref(), "resume it"),
        Action::Cancel { job } => (Some(job), "cancel it"),
        Action::Verify { job, repair: true } => (Some(job), "repair it"),
        Action::Verify { job, .. } => (Some(job), "verify it"),
        Action::Retire { job } => (Some(job), "retire it"),
        Action::ListRejects(_) => (None, "list rejects"),
        Action::RetryRejects(_) => (None, "retry rejects"),
        Action::SkipRejects(_) => (None, "skip rejects"),
        Action::ListDeliveries { .. } => (None, "list deliveries"),
        Action::ListKeys { job } => (Some(job), "list its keys"),
        Action::Lookup { job, .. } => (Some(job), "look up a unit"),
        Action::Browse { job, .. } => (Some(job), "browse its units"),
        Action::ListTables { .. } => (None, "list tables"),
        Action::DescribeTable { .. } => (None, "describe a table"),
        Action::ReadJob { job, .. } => (Some(job), "show its file"),
        Action::CheckJob { job, .. } => (Some(job), "check a draft"),
        Action::PreviewJob { job, .. } => (Some(job), "preview a draft"),
        Action::DeployJob { job, .. } => (Some(job), "deploy it"),
        Action::RemoveJob { job } => (Some(job), "remove it"),
        Action::Unknown => (None, "do something unknown"),
    };
    (job.map(|job| &job[..job.floor_char_boundary(100)]), deed)
}

/// Must not wait for anything but this node's own disk: the brake may be next in line.
pub(super) fn begin(node: &Node, monitor: &str, by: &str, action: Action) -> Result<Begun> {
    use Begun::{Answered, Labour, Ordered, Question};
    let monitor = monitor.to_owned();
    Ok(match action {
        Action::Run { job, reload, tables, params } => {
            if !params.is_empty() {
                // Other values choose other rows, which is as good as an edit.
                design::open(node, &job)?;
            }
            if !reload && !tables.is_empty() {
                return Err(Error::Usage("`tables` limits a reload; ask for one, or leave them out".into()));
            }
            let run = node.jobs.lock().run(
                &job,
                Options { reload, tables, params, ..Options::default() },
                Trigger::Monitor,
            )?;
            Answered(Answer::Started { run: run.borrow().id })
        }
        Action::Pause { job } => Answered(done(node.jobs.lock().pause(job.as_deref())?)),
        Action::Resume { job } => Answered(done(node.jobs.lock().resume(job.as_deref())?)),
        Action::Stop { job } => {
            let stopping = node.jobs.lock().stop(job.as_deref())?;
            Ordered(Box::new(move |_| stopping.wait().map(done)))
        }
        Action::Cancel { job } => {
            let outcome = node.jobs.lock().cancel(&job)?;
            Ordered(Box::new(move |_| {
                let runs = count(outcome.blocking_recv().unwrap_or(Ok(0))? as u64, "run");
                Ok(done(format!("cancelled {runs} of {job}; what was already applied stays")))
            }))
        }
        Action::Retire { job } => {
            let outcome = node.jobs.lock().retire(&job)?;
            Ordered(Box::new(move |_| {
                let removed = outcome.blocking_recv().unwrap_or(Err(Error::Interrupted))?;
                Ok(done([vec![format!("{job} is retired")], removed].concat().join("; ")))
            }))
        }
        Action::Verify { job, repair } => Labour(Box::new(move |node| verify(node, &job, repair))),
        Action::ListRejects(choice) => Question(Box::new(move |node| list_rejects(node, choice))),
        Action::RetryRejects(choice) => Labour(Box::new(move |node| {
            let (applied, left) = rejects::settle(node, rejects::Action::Retry, &choice)?;
            Ok(done(format!("applied {}, and {left} still rejected", count(applied, "row"))))
        })),
        Action::SkipRejects(choice) => Labour(Box::new(move |node| {
            let (skipped, _) = rejects::settle(node, rejects::Action::Skip, &choice)?;
            Ok(done(format!("skipped {}", count(skipped, "row"))))
        })),
        Action::ListDeliveries { job, since, after } => {
            Question(Box::new(move |node| list_deliveries(node, Filter { job, since }, after.as_deref())))
        }
        Action::ListKeys { job } => lookups::begin(monitor, job, |lookup| Ok(Answer::Keys { tables: lookup.keys() })),
        Action::Lookup { job, table, key } => {
            lookups::begin(monitor, job, move |lookup| lookup.find(table.as_deref(), &key, false).map(Answer::Units))
        }
        Action::Browse { job, table, from, to, after, limit } => {
            let browse = Browse { table, from, to, after, limit: limit.unwrap_or(lookups::USUAL_LIMIT).into() };
            lookups::begin(monitor, job, move |lookup| lookup.browse(&browse).map(Answer::Units))
        }
        Action::ListTables { connection } => Question(Box::new(move |node| design::list_tables(node, &connection))),
        Action::DescribeTable { connection, table } => {
            Question(Box::new(move |node| design::describe_table(node, &connection, &table)))
        }
        Action::CheckJob { job, toml } => Question(Box::new(move |node| design::check(node, &monitor, &job, &toml))),
        Action::PreviewJob { job, toml, rows } => {
            Question(Box::new(move |node| design::preview(node, &monitor, &job, &toml, rows.into())))
        }
        Action::ReadJob { job, version } => Answered(design::read(node, &job, version)?),
        Action::DeployJob { job, toml, replaces } => Answered(design::deploy(node, by, &job, &toml, replaces)?),
        Action::RemoveJob { job } => Answered(design::remove(node, &job)?),
        Action::Unknown => return Err(Error::Failed("the node does not know this command; upgrade it".into())),
    })
}

pub(super) fn done(summary: String) -> Answer {
    Answer::Done { summary: tidy(&summary) }
}

fn verify(node: &Node, job: &str, repair: bool) -> Result<Answer> {
    let unhindered = Cell::new(Instant::now());
    let listen = |reply| match reply {
        Reply::Waiting(Some(obstacle)) if unhindered.get().elapsed() > VERIFY_PATIENCE => {
            Err(Error::Failed(format!("the verify gave up, since {obstacle}")))
        }
        Reply::Waiting(Some(_)) => Ok(()),
        _ => {
            unhindered.set(Instant::now());
            Ok(())
        }
    };
    let results = Inspection::heard_by(node, job, Options::default(), listen)?.verify_all(repair)?;
    Ok(Answer::Verified { results })
}

fn list_rejects(node: &Node, choice: RejectChoice) -> Result<Answer> {
    let (databases, filter) = (rejects::databases(node, &choice)?, rejects::filter(&choice));
    let (mut rejects, mut total) = (Vec::new(), 0);
    for (inbox, config) in databases {
        config.rejects_without_rows(&filter, &mut |reject| {
            total += 1;
            // One that stops a job matters more than any number in quarantine.
            if rejects.len() < if reject.stops_job { 2 * MAX_REJECTS } else { MAX_REJECTS } {
                rejects.push(monitor::Reject {
                    id: reject.id,
                    inbox: inbox.clone(),
                    time: reject.time,
                    origin: reject.origin,
                    job: reject.job,
                    table: reject.table,
                    column: reject.column,
                    cause: tidy(&reject.cause),
                    stops_job: reject.stops_job,
                });
            }
            Ok(())
        })?;
    }
    node.oversight.census.doubt_all();
    Ok(Answer::Rejects { rejects, total })
}

/// Ends a walk through the history: with nothing when the page is full.
struct Halt(Option<Error>);

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self(Some(error))
    }
}

/// A page starts at a millisecond, after those of its deliveries that earlier pages had.
fn list_deliveries(node: &Node, filter: Filter, after: Option<&str>) -> Result<Answer> {
    let parse = |after: &str| {
        let (time, passed) = after.split_once('+')?;
        Some((Timestamp::from_millisecond(time.parse().ok()?).ok()?, passed.parse::<u64>().ok()?))
    };
    let malformed = || Error::Usage("`after` is not the `next` of a page; start from the first".into());
    let start = after.map(|after| parse(after).ok_or_else(malformed)).transpose()?;
    let filter = Filter { since: start.map(|(time, _)| time).or(filter.since), ..filter };

    let (mut deliveries, mut bytes, mut place) = (Vec::new(), 0, (Timestamp::MIN, 0));
    // On a connection of its own, so that no run waits for it.
    let walked = History::read(&node.harbour.folder)?.map_or(Ok(()), |history| {
        history.deliveries(&filter, |delivery| {
            if deliveries.len() >= MAX_DELIVERIES || bytes >= DELIVERY_BYTES {
                return Err(Halt(None));
            }
            place = (delivery.time, if place.0 == delivery.time { place.1 + 1 } else { 1 });
            if start.is_none_or(|start| place > start) {
                bytes += delivery.name.len();
                deliveries.push(delivery);
            }
            Ok(())
        })
    });
    let next = match walked {
        Ok(()) => None,
        Err(Halt(None)) => Some(format!("{}+{}", place.0.as_millisecond(), place.1)),
        Err(Halt(Some(error))) => return Err(error),
    };
    Ok(Answer::Deliveries { deliveries, next })
}
