//! A job's streams, one for each target, which all carry the same messages under the same numbers.

use std::collections::BTreeMap;
use std::time::Instant;

use ferry_protocol::wire::{Reason, Refusal};
use ferry_transport::{Breach, Commit, Outgoing, Standing, Writer};

use super::one_way::visible;
use super::place::{Place, Start};
use super::{Harbour, Term};
use crate::Result;
use crate::config::{Target, Targets};
use crate::history::End;
use crate::message::{Hints, Label, Predecessor, Purpose, decode_remark};

pub(super) struct Passage {
    /// In the order of the job's targets. Never empty.
    legs: Vec<Leg>,
    pub(super) epoch: u64,
    pub(super) began: Instant,
    /// How many applied messages the history and the source have been told of.
    pub(super) confirmed: Option<u64>,
    /// The source was held or busy, and has yet to be told.
    pub(super) owes_source: bool,
    /// As it is shown, so that it can be taken down again.
    pub(super) refusal: Option<String>,
}

struct Leg {
    stream: Outgoing,
    end: End,
}

/// Where the slowest stream stands, and the trouble of any.
pub(super) struct Situation {
    pub(super) spooled: Commit,
    pub(super) staged: Commit,
    pub(super) applied: Commit,
    pub(super) applied_messages: u64,
    /// Some stream has only sent what is called applied here.
    pub(super) is_presumed: bool,
    /// Each with the message whose unit had them.
    pub(super) rejects: Vec<(u64, String)>,
    pub(super) refusal: Option<(Target, Refusal)>,
    /// With how many messages that stream had seen applied.
    pub(super) breach: Option<(End, Breach, u64)>,
}

impl Situation {
    /// Whether the source may hold the only copy of something that lies before `applied`.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.is_presumed || Place::is_in_doubt(&self.applied)
    }
}

impl Passage {
    pub(super) fn open(
        harbour: &Harbour,
        job: &str,
        to: &Targets,
        epoch: u64,
        place: &Place,
        refuses_reload: bool,
        term: Option<&Term>,
    ) -> Result<Self> {
        let hints = Hints { follows: !place.predecessors.is_empty(), refuses_reload, ..Hints::default() };
        let (hints, first) = term.map_or((hints, 0), |term| (term.hints(hints), term.lane));
        let place = Place { targets: to.len() as u32, ..place.clone() };
        let mut streams = Vec::new();
        for (shard, Target { node, inbox }) in (first..).zip(to.iter()) {
            let (inbox, job, cluster) = (inbox.clone(), job.to_owned(), term.map(|term| term.sender.clone()));
            let label = Label { inbox, job, shard, epoch, purpose: Purpose::Data, hints, cluster };
            let stream = harbour.transport.open(node, label.encode(), place.encode());
            let undo = |_: &_| streams.iter().for_each(|(stream, _): &(Outgoing, _)| drop(stream.close()));
            streams.push((stream.inspect_err(undo)?, label));
        }
        Ok(Self::new(harbour, streams))
    }

    /// The newest whole set among a job's streams. The node stopped before it could close the others.
    pub(super) fn recover(harbour: &Harbour, streams: Vec<(Outgoing, Label)>) -> Result<Option<Self>> {
        let (mut sets, mut newest) = (BTreeMap::<_, Vec<_>>::new(), None);
        streams.into_iter().for_each(|(stream, label)| sets.entry(label.epoch).or_default().push((stream, label)));
        for passage in sets.into_values().rev().map(|streams| Self::new(harbour, streams)) {
            let place = Place::of(&passage.situation().spooled)?;
            harbour.history.reserve(place.run)?;
            if newest.is_none() && place.targets as usize == passage.legs.len() {
                newest = Some(passage);
            } else {
                passage.close(harbour)?;
            }
        }
        Ok(newest)
    }

    fn new(harbour: &Harbour, mut streams: Vec<(Outgoing, Label)>) -> Self {
        streams.sort_by_key(|(_, label)| label.shard);
        let epoch = streams[0].1.epoch;
        let legs = streams.into_iter().map(|(stream, label)| {
            stream.reckon_visible(visible);
            let to = Target { node: stream.destination().to_owned(), inbox: label.inbox };
            Leg {
                end: End { stream: stream.id(), is_incoming: false, origin: harbour.me.clone(), to, job: label.job },
                stream,
            }
        });
        Self { legs: legs.collect(), epoch, began: Instant::now(), confirmed: None, owes_source: false, refusal: None }
    }

    pub(super) fn streams(&self) -> impl Iterator<Item = &Outgoing> {
        self.legs.iter().map(|leg| &leg.stream)
    }

    pub(super) fn ends(&self) -> impl Iterator<Item = &End> {
        self.legs.iter().map(|leg| &leg.end)
    }

    /// Puts the messages below `applied` on record.
    pub(super) fn stamp(&self, harbour: &Harbour, applied: u64) -> Result<()> {
        self.legs.iter().try_for_each(|Leg { stream, end }| match stream.standing().is_presumed {
            true => harbour.history.stamp_unconfirmed(end, applied),
            false => harbour.history.stamp(end, applied),
        })
    }

    pub(super) fn targets(&self) -> Targets {
        Targets(self.ends().map(|end| end.to.clone()).collect())
    }

    pub(super) fn writers(&mut self) -> Vec<Writer> {
        self.legs.iter_mut().map(|leg| leg.stream.writer()).collect()
    }

    /// Where a new set of streams starts: at what was last applied. With `is_exact`, a destination must have applied no
    /// more either.
    pub(super) fn sequel(&self, start: Start, is_exact: bool) -> Result<Place> {
        let (situation, epoch) = (self.situation(), self.epoch);
        let place = Place::of(&situation.applied)?;
        let predecessors = match situation.applied_messages {
            _ if start == Start::Reload => Vec::new(),
            0 if !is_exact || !place.predecessors.is_empty() => place.predecessors.clone(),
            applied => {
                self.streams().map(|stream| Predecessor { stream: stream.id(), epoch, applied, is_exact }).collect()
            }
        };
        Ok(Place { began_presumed: situation.is_in_doubt(), ..place.rewound(start, predecessors) })
    }

    pub(super) fn situation(&self) -> Situation {
        let all: Vec<_> = self.legs.iter().map(|leg| (&leg.end, leg.stream.standing())).collect();
        let slowest = |pick: fn(&Standing) -> &Commit| {
            all.iter()
                .map(|(_, standing)| pick(standing))
                .min_by_key(|commit| commit.mark.messages)
                .cloned()
                .unwrap_or_default()
        };
        let spooled = slowest(|standing| &standing.spooled);
        let breach = all.iter().find_map(|(end, standing)| {
            let is_ahead = standing.spooled.mark.messages != spooled.mark.messages;
            let uneven =
                || is_ahead.then(|| Breach::Damaged("its last messages were spooled for only some targets".into()));
            Some((End::clone(end), standing.breach.clone().or_else(uneven)?, standing.applied_messages))
        });
        let refusals = all.iter().filter_map(|(end, standing)| Some((end.to.clone(), standing.refusal.clone()?)));
        let rejects = all.iter().filter_map(|(end, standing)| {
            let (at, summary) = decode_remark(&standing.remark)?;
            Some((at, end.to.tell_of_rejects(&summary)))
        });
        Situation {
            staged: slowest(|standing| &standing.staged),
            applied: slowest(|standing| &standing.applied),
            applied_messages: all.iter().map(|(_, standing)| standing.applied_messages).min().unwrap_or_default(),
            is_presumed: all.iter().any(|(_, standing)| standing.is_presumed),
            rejects: rejects.collect(),
            refusal: refusals.min_by_key(|(_, refusal)| match refusal.reason {
                // No run may take the place of one that a target has begun to show.
                Reason::FOLLOW_UP | Reason::MIDWAY => 0,
                Reason::UNAVAILABLE => 2,
                _ => 1,
            }),
            spooled,
            breach,
        }
    }

    /// Whether all that is spooled has been applied.
    pub(super) fn is_settled(&self) -> bool {
        self.streams().map(Outgoing::standing).all(|it| it.applied_messages == it.spooled.mark.messages)
    }

    pub(super) fn close(&self, harbour: &Harbour) -> Result<()> {
        self.streams().try_for_each(Outgoing::close)?;
        self.ends().try_for_each(|end| harbour.history.retract(end, 0))
    }
}
