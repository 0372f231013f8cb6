//! What a courier commits to the spool with its messages: all that it needs to go on after a crash.

use ferry_pipeline::{Pass, Tally};
use ferry_protocol::wire;
use ferry_transport::Commit;
use serde::{Deserialize, Serialize};

use crate::config::Fingerprint;
use crate::message::Predecessor;
use crate::{Error, Result};

const VERSION: u8 = 1;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Place {
    /// Of the job that began the stream.
    pub(super) fingerprint: Fingerprint,
    /// How many streams carry these messages.
    pub(super) targets: u32,
    /// One for each of them, or none, until their first messages have named them.
    pub(super) predecessors: Vec<Predecessor>,
    /// The latest run to have written anything, or 0.
    pub(super) run: u64,
    pub(super) is_mid_run: bool,
    /// The number of that run's first message.
    pub(super) began: u64,
    /// How the next run must begin. It holds until one has read to its end.
    pub(super) start: Start,
    pub(super) tally: Tally,
    /// How many things the run has had to leave out, and why it left out the first.
    pub(super) missed: (u64, String),
    /// Items from this message on are lost if the run stops here.
    pub(super) open_from: Option<u64>,
    pub(super) cursor: Vec<u8>,
    /// The stream began at a cursor that no receipt vouched for. If so, a 1 follows the other fields.
    #[serde(skip)]
    pub(super) began_presumed: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Start {
    #[default]
    Next,
    Resync,
    Reload,
}

impl Place {
    pub(super) fn of(commit: &Commit) -> Result<Self> {
        Self::decode(&commit.cursor)
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        match wire::decode(bytes) {
            Ok(((VERSION, place), rest)) => Ok(Self { began_presumed: rest.first() == Some(&1), ..place }),
            _ => {
                Err(Error::Failed("the spool was written by a later version of Ferry; upgrade this node again".into()))
            }
        }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        wire::encode(&(VERSION, self), &mut bytes);
        bytes.extend(self.began_presumed.then_some(1));
        bytes
    }

    /// Whether the cursor at `commit` covers what may never have arrived, even with a receipt for that commit.
    ///
    /// That ends once the destination has accepted what the stream follows, or a reload has sent everything again.
    pub(super) fn is_in_doubt(commit: &Commit) -> bool {
        Self::of(commit).is_ok_and(|it| it.began_presumed && (commit.mark.messages == 0 || it.start == Start::Reload))
    }

    /// What the run has had to leave out.
    pub(super) fn omissions(&self) -> Option<String> {
        match &self.missed {
            (0, _) => None,
            (1, cause) => Some(cause.clone()),
            (missed, cause) => Some(format!("{cause} (and {} more left out; see the node's log)", missed - 1)),
        }
    }

    /// Whether all of `run` lies before this place.
    pub(super) fn is_past(&self, run: u64) -> bool {
        run < self.run || (run == self.run && !self.is_mid_run)
    }

    /// Where `run` starts from here, and how. `messages` came before it.
    pub(super) fn begin(self, run: u64, reload: bool, messages: u64) -> (Self, Pass) {
        if self.run == run && self.is_mid_run {
            return (self, Pass::Resume);
        }
        let start = if reload { Start::Reload } else { self.start };
        let pass = match start {
            Start::Next => Pass::Next,
            Start::Resync => Pass::Resync,
            Start::Reload => Pass::Reload,
        };
        let (owed, predecessors) = (self.start, self.predecessors.clone());
        (Self { run, is_mid_run: true, began: messages, ..self.rewound(owed, predecessors) }, pass)
    }

    /// The same place in the source, as the start of new streams.
    pub(super) fn rewound(self, start: Start, predecessors: Vec<Predecessor>) -> Self {
        let Self { fingerprint, targets, cursor, began_presumed, .. } = self;
        Self {
            start: start.max(self.start),
            fingerprint,
            targets,
            predecessors,
            cursor,
            began_presumed,
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_are_pinned() {
        let tally = Tally { files: 1, tables: 2, rows: 3, bytes: 4 };
        let (missed, cursor) = ((1, "x".into()), vec![0xcc]);
        let place = Place {
            fingerprint: Fingerprint { source: 0xff, target: 0xee },
            targets: 1,
            predecessors: Vec::new(),
            began: 3,
            open_from: Some(5),
            run: 9,
            is_mid_run: true,
            start: Start::Resync,
            tally,
            missed,
            cursor,
            began_presumed: false,
        };
        let pinned = [
            "01 00000000000000ff 00000000000000ee 00000001 0000000000000000",
            "0000000000000009 01 0000000000000003 00000001",
            "0000000000000001 0000000000000002 0000000000000003 0000000000000004",
            "0000000000000001 0000000000000001 78",
            "01 0000000000000005 0000000000000001 cc",
        ];
        let cursor = hex::decode(pinned.concat().replace(' ', "")).unwrap();
        assert_eq!(place.encode(), cursor);
        assert_eq!(Place::of(&Commit { cursor, ..Commit::default() }).unwrap(), place);
    }
}
