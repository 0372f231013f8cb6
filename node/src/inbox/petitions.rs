//! Granting a cluster's petitions.

use ferry_pipeline::rows::{Gathered, InboxConfig, Roll};
use ferry_pipeline::{ErrorKind, Result};
use ferry_protocol::StreamId;

use super::{Porter, local_id};
use crate::config::{Inbox, Target, stable_text};
use crate::history::{End, Finished};
use crate::message::Label;
use crate::petition::{Petition, Ruling};
use crate::talk::{Answer, as_pipeline_error};

impl Porter {
    /// An error has the cluster ask again.
    pub(super) fn rule(&self, label: &Label, inbox: &Inbox, petition: &[u8]) -> Answer {
        let ruling = match (serde_json::from_slice(petition), inbox.store.tables()) {
            (Ok(Petition::Handover { stream, shard, epoch }), _) => {
                let cursor = self.hand_over(stream, &Label { shard, epoch, ..label.clone() }, inbox);
                Ruling::Cursor(cursor.map_err(|error| error.to_string())?)
            }
            (Ok(Petition::Gather { run, roll }), Some(tables)) => match self.gather(label, inbox, tables, run, &roll) {
                Err(error) if roll.withdraws || matches!(error.kind, ErrorKind::Unavailable | ErrorKind::DiskFull) => {
                    return Err(error.to_string());
                }
                ruling => ruling.unwrap_or_else(|error| Ruling::Refused(error.to_string())),
            },
            (Ok(Petition::Gather { roll, .. }), None) if roll.withdraws => Ruling::Gathered(Gathered::Withdrawn, None),
            (Ok(Petition::Gather { .. }), None) => {
                Ruling::Refused("it is not a database, so it holds no shards".into())
            }
            (Err(_), _) => return Err("a petition is of an unknown form; upgrade the destination".into()),
        };
        serde_json::to_vec(&ruling).map_err(|error| error.to_string())
    }

    fn hand_over(&self, stream: StreamId, label: &Label, inbox: &Inbox) -> Result<Vec<u8>> {
        let writer = self.writer(local_id(self.sender(label), stream), label);
        inbox.open(&self.inboxes.folder, &writer)?.close()?;
        // Only a sink that is opened now is sure to know of the last commit.
        Ok(self.cursor_in(&inbox.open(&self.inboxes.folder, &writer)?.position().bookmark))
    }

    /// The round is on record as a stream of one message, so that a repeated petition finishes what a crash cut short.
    fn gather(&self, label: &Label, inbox: &Inbox, tables: &InboxConfig, run: u64, roll: &Roll) -> Result<Ruling> {
        let (history, origin) = (&self.inboxes.history, self.sender(label).to_owned());
        let stream = round_id(&origin, &label.job, &roll.parts);
        let to = Target { node: self.setup.borrow().network.me.clone(), inbox: label.inbox.clone() };
        let end = End { stream, is_incoming: true, origin, to, job: label.job.clone() };
        let expect = |items| {
            history.expect(&end, &[Finished { run, message: 0, items }])?;
            if inbox.after_delivery.is_empty() {
                Ok(())
            } else {
                history.earmark(&end).and_then(|()| history.owe(&end, 0, run))
            }
        };
        let gathered =
            tables.gather(&self.writer(stream, label), roll, &mut |items| expect(items).map_err(as_pipeline_error))?;
        let Gathered::Published { rejected, .. } = &gathered else {
            return history.retract(&end, 0).map(|()| Ruling::Gathered(gathered, None)).map_err(as_pipeline_error);
        };
        history.stamp(&end, 1).map_err(as_pipeline_error)?;
        self.inboxes.oversight.census.note(&label.inbox, rejected.is_some());
        tracing::info!("inbox {}: run {run} of {}'s job {} is published", label.inbox, end.origin, label.job);
        let trouble = self.follow_up(&end, &inbox.after_delivery, 1).err().map(|refusal| refusal.to_string());
        Ok(Ruling::Gathered(gathered, trouble))
    }
}

/// The stream under which the history and the inbox know a round.
fn round_id(origin: &str, job: &str, parts: &[(u32, u64)]) -> StreamId {
    local_id(&format!("{origin}/{job}/{}", stable_text(&parts)), StreamId(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_of_a_round_is_pinned() {
        assert_eq!(
            round_id("plant", "meters", &[(16, 1000), (32, 1016)]),
            StreamId(0x48b3965446d77a2594b9c0a9e3da07f5)
        );
    }
}
