//! Staging a stream's batches in a sink, and choosing when to commit them.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ferry_pipeline::{Batch, ErrorKind, Sink, Tally};
use ferry_protocol::StreamId;
use ferry_protocol::wire::{Reason, Refusal};
use ferry_transport::Next;

use super::{IDLE, Porter, closed, local_id, talk};
use crate::Error;
use crate::config::{Inbox, Target};
use crate::history::{Changes, End, Finished, Sums};
use crate::message::{Label, Message, Predecessor, encode_remark};
use crate::report::describe;

/// A commit costs a sync, so it waits for this much, for this long, or for a lull.
const COMMIT_BYTES: usize = 32 << 20;
const COMMIT_AGE: Duration = Duration::from_secs(1);
const LULL: Duration = Duration::from_millis(50);
/// A job that follows changes may end a run every second, so runs of rows share a line.
const LOG_EVERY: Duration = Duration::from_secs(60);

/// An open sink, and what it has staged since its last commit.
struct Intake {
    sink: Box<dyn Sink>,
    end: End,
    label: Label,
    inbox: Inbox,
    finished: Vec<Finished>,
    changes: Changes,
    /// The changes that are visible, and not on record yet.
    applied: Sums,
    /// The last message ended a unit of changes, which somebody is waiting to see.
    is_urgent: bool,
    /// Items from this message on are lost if the run stops here.
    open_from: Option<u64>,
    /// The source's, at the last unit to have ended. Only a cluster's streams carry it.
    cursor: Vec<u8>,
    bytes: usize,
    since: Option<Instant>,
    /// Since the last line in the log.
    tally: Tally,
    logged: Option<Instant>,
}

enum Leave {
    Retired,
    /// The sink must be opened again.
    Interrupted,
}

impl Intake {
    /// How long to wait for another message before doing anything else.
    fn patience(&self) -> Duration {
        match self.since {
            None => IDLE,
            Some(_) if self.is_urgent => Duration::ZERO,
            Some(_) if self.sink.awaits_rest() => COMMIT_AGE / 2,
            Some(_) => LULL,
        }
    }

    fn is_due(&self) -> bool {
        // Between two units of changes, a commit has no half of one to set aside. So it does not wait to be forced.
        let share = if self.is_urgent { 2 } else { 1 };
        self.since
            .is_some_and(|since| self.bytes >= COMMIT_BYTES / share || since.elapsed() >= COMMIT_AGE / share as u32)
    }
}

impl Porter {
    pub(super) fn apply_data(&mut self, label: &Label) -> Result<(), Refusal> {
        loop {
            let mut intake = self.open(label)?;
            let outcome = self.take_all(&mut intake).map_err(|refusal| match refusal.reason {
                Reason::OTHER | Reason::BAD_DATA if intake.sink.is_midway() => {
                    Refusal::new(Reason::MIDWAY, refusal.to_string())
                }
                _ => refusal,
            });
            let recorded = self.record_changes(&mut intake);
            if let Leave::Retired = outcome? {
                // A refusal now would find no stream.
                recorded.unwrap_or_else(|refusal| tracing::warn!("inbox {}: {refusal}", label.inbox));
                return Ok(());
            }
            recorded?;
        }
    }

    fn take_all(&mut self, intake: &mut Intake) -> Result<Leave, Refusal> {
        loop {
            let next = self.incoming.next(intake.patience())?;
            if self.setup.has_changed().unwrap_or_default() && self.inbox(&intake.label)? != intake.inbox {
                return Ok(Leave::Interrupted);
            }
            match next {
                Next::Message { number, content } => {
                    intake.bytes += content.len();
                    intake.since.get_or_insert_with(Instant::now);
                    if let Some(leave) = self.take(intake, number, Message::decode(content)?)? {
                        return Ok(leave);
                    }
                    if intake.is_due() || intake.sink.wants_commit() {
                        self.commit(intake)?;
                    }
                }
                Next::Quiet if intake.since.is_some() => self.commit(intake)?,
                Next::Quiet if self.incoming.retire() => return Ok(Leave::Retired),
                Next::Quiet => {}
                Next::Closing => {
                    intake.sink.close().map_err(from_sink)?;
                    self.inboxes.history.retract(&intake.end, 0).map_err(from_history)?;
                    return Err(closed());
                }
            }
        }
    }

    fn take(&mut self, intake: &mut Intake, number: u64, message: Message<'_>) -> Result<Option<Leave>, Refusal> {
        match message {
            Message::Batch { run, batch, is_change, cursor } => {
                let is_database = intake.inbox.store.tables().is_some();
                if intake.label.hints.is_part && matches!(*batch, Batch::Rows(_)) && !is_database {
                    return Err(takes_no_shards());
                }
                match self.stage(intake.sink.as_mut(), (&intake.label, &intake.inbox), number, &batch) {
                    Some(staged) => staged.map_err(from_sink)?,
                    None => return Ok(Some(Leave::Interrupted)),
                }
                if !cursor.is_empty() {
                    intake.cursor = cursor.into_owned();
                }
                let (tally, mut items) = intake.changes.sift(run, number, &batch, is_change);
                intake.tally += tally;
                intake.is_urgent = is_change && !batch.awaits_more();
                intake.open_from = intake.open_from.or(Some(number)).filter(|_| batch.awaits_more());
                let declined = BTreeSet::from_iter(intake.sink.take_declined());
                // A shard's go on record when they are published.
                items.retain(|item| !declined.contains(&item.name) && !intake.label.hints.is_gathered);
                intake.finished.extend((!items.is_empty()).then_some(Finished { run, message: number, items }));
                self.show(|arrival| arrival.subject = batch.subject());
            }
            Message::End { run } => {
                if let Some(from) = intake.open_from.take() {
                    intake.finished.retain(|finished| finished.message < from);
                    self.inboxes.history.retract(&intake.end, from).map_err(from_history)?;
                }
                intake.sink.abort().map_err(from_sink)?;
                self.end_run(intake, number, run)?;
                intake.changes = Changes::default();
                let is_due = intake.logged.is_none_or(|logged| logged.elapsed() >= LOG_EVERY);
                if intake.tally.files > 0 || (is_due && !intake.label.hints.is_part) {
                    let (End { origin, to, job, .. }, tally) =
                        (&intake.end, describe(std::mem::take(&mut intake.tally)));
                    tracing::info!("inbox {}: run {run} of {origin}'s job {job} has ended: {tally}", to.inbox);
                    intake.logged = Some(Instant::now());
                }
                self.show(|arrival| arrival.subject = None);
            }
            Message::Follows { predecessor: Predecessor { stream, epoch, applied, is_exact }, .. } => {
                let label = Label { epoch: epoch.min(intake.label.epoch.saturating_sub(1)), ..intake.label.clone() };
                let sink = self.sink(local_id(self.sender(&label), stream), &label, &intake.inbox)?;
                let node = &intake.end.to.node;
                let cause = match sink.position().applied.cmp(&applied) {
                    Ordering::Less => {
                        format!("gap: {node} was restored from a backup, and lacks deliveries that it confirmed")
                    }
                    Ordering::Greater if is_exact => format!("{node} has appended rows that would now be sent again"),
                    _ => return Ok(None),
                };
                return Err(Refusal::new(Reason::GAP, cause));
            }
            Message::Question { .. } | Message::Answer { .. } => return Err(talk::out_of_place()),
        }
        Ok(None)
    }

    /// `number` is the message that ends it.
    fn end_run(&mut self, intake: &mut Intake, number: u64, run: u64) -> Result<(), Refusal> {
        if intake.inbox.after_delivery.is_empty() || intake.label.hints.is_gathered {
            return self.commit(intake).and_then(|()| self.record_changes(intake));
        }
        self.inboxes.history.owe(&intake.end, number, run).map_err(from_history)?;
        self.store(intake)?;
        self.record_changes(intake)?;
        self.follow_up(&intake.end, &intake.inbox.after_delivery, intake.sink.position().applied)?;
        self.report(intake);
        Ok(())
    }

    fn commit(&mut self, intake: &mut Intake) -> Result<(), Refusal> {
        self.store(intake).map(|()| self.report(intake))
    }

    fn store(&mut self, intake: &mut Intake) -> Result<(), Refusal> {
        let (history, (staged, bookmark)) = (&self.inboxes.history, self.incoming.bookmark());
        let finished = std::mem::take(&mut intake.finished);
        self.expect(intake, &finished)?;
        intake.sink.commit(staged, &[&bookmark[..], &intake.cursor].concat()).map_err(from_sink)?;
        (intake.bytes, intake.since) = (0, None);
        intake.applied.absorb(intake.changes.take());
        history.stamp(&intake.end, intake.sink.position().applied).map_err(from_history)
    }

    fn report(&mut self, intake: &Intake) {
        self.incoming.set_remark(&encode_remark(intake.sink.position().rejected.as_ref()));
        self.incoming.report(intake.sink.position().applied);
        self.has_stale_refusal = false;
        self.inboxes.oversight.census.note(&intake.label.inbox, intake.sink.position().rejected.is_some());
        self.show(|arrival| arrival.refusal = None);
    }

    fn record_changes(&self, intake: &mut Intake) -> Result<(), Refusal> {
        let Some(sums) = std::mem::take(&mut intake.applied).into_finished() else { return Ok(()) };
        let (history, applied) = (&self.inboxes.history, sums.message + 1);
        self.expect(intake, &[sums])?;
        history.stamp(&intake.end, applied).map_err(from_history)
    }

    fn expect(&self, Intake { end, inbox, .. }: &Intake, finished: &[Finished]) -> Result<(), Refusal> {
        self.inboxes.history.expect(end, finished).map_err(from_history)?;
        if inbox.after_delivery.is_empty() { Ok(()) } else { self.inboxes.history.earmark(end).map_err(from_history) }
    }

    pub(super) fn sink(&self, stream: StreamId, label: &Label, inbox: &Inbox) -> Result<Box<dyn Sink>, Refusal> {
        let writer = self.writer(stream, label);
        match inbox.store.tables() {
            _ if !label.hints.is_gathered => inbox.open(&self.inboxes.folder, &writer).map_err(from_sink),
            Some(tables) => tables.open_shard(&writer).map_err(from_sink),
            None => Err(takes_no_shards()),
        }
    }

    fn open(&mut self, label: &Label) -> Result<Intake, Refusal> {
        let inbox = self.inbox(label)?;
        let sink = self.sink(self.id, label, &inbox)?;
        let to = Target { node: self.setup.borrow().network.me.clone(), inbox: label.inbox.clone() };
        let (origin, position) = (self.sender(label).to_owned(), sink.position());
        let end = End { stream: self.id, is_incoming: true, origin, to, job: label.job.clone() };
        self.inboxes.history.stamp(&end, position.applied).map_err(from_history)?;
        if !label.hints.is_gathered {
            self.follow_up(&end, &inbox.after_delivery, position.applied)?;
        }
        self.incoming.set_remark(&encode_remark(position.rejected.as_ref()));
        self.incoming.seek(&position.bookmark, position.applied)?;
        if position.closed {
            self.incoming.report(position.applied);
            self.inboxes.history.retract(&end, 0).map_err(from_history)?;
            return Err(closed());
        }
        let open_from = Some(position.applied).filter(|&applied| applied < position.staged);
        Ok(Intake {
            cursor: self.cursor_in(&position.bookmark),
            sink,
            end,
            label: label.clone(),
            inbox,
            open_from,
            finished: Vec::new(),
            changes: Changes::default(),
            applied: Sums::default(),
            is_urgent: false,
            bytes: 0,
            since: None,
            tally: Tally::default(),
            logged: None,
        })
    }
}

fn takes_no_shards() -> Refusal {
    let remedy = "send to a database, or set `shards = 1` and do not append whole tables";
    Refusal::new(Reason::OTHER, format!("only a database can take rows from several workers; {remedy}"))
}

/// None of these reasons discards the stream's packets, so a corrected inbox needs no second transfer.
fn from_sink(error: ferry_pipeline::Error) -> Refusal {
    let reason = match error.kind {
        ErrorKind::Unavailable => Reason::UNAVAILABLE,
        ErrorKind::DiskFull => Reason::DISK_FULL,
        ErrorKind::BadData => Reason::BAD_DATA,
        _ => Reason::OTHER,
    };
    Refusal::new(reason, error.to_string())
}

pub(super) fn from_history(error: Error) -> Refusal {
    let is_full =
        matches!(&error, Error::History(cause) if cause.sqlite_error_code() == Some(rusqlite::ErrorCode::DiskFull));
    Refusal::new(if is_full { Reason::DISK_FULL } else { Reason::OTHER }, error.to_string())
}
