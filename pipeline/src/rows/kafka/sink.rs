//! An inbox that writes each unit's rows to topics, at least once.
//!
//! - A unit is spooled in the journal's folder, so nothing of one that is cancelled or refused reaches a topic.
//! - When it ends, it is published, and only then may a commit move the position past it. A crash in between
//!   publishes the unit again.

use std::collections::HashSet;

use super::KafkaInbox;
use super::producer::Producer;
use super::write::Encoder;
use crate::rows::batch::RowBatch;
use crate::rows::spooling::{Journal, Outlet, Spool, empties, rejects_of};
use crate::rows::terms::Write;
use crate::{Result, Writer};

pub(super) struct KafkaOutlet {
    config: KafkaInbox,
    origin: String,
    producer: Option<Producer>,
}

impl KafkaOutlet {
    pub(super) fn new(config: &KafkaInbox, writer: &Writer) -> Self {
        Self { config: config.clone(), origin: writer.origin.clone(), producer: None }
    }
}

// The node retries a unit that is refused. If that came midway, each try would publish the first half again. So every
// message is made, and every topic found, before the first is sent.
impl Outlet for KafkaOutlet {
    fn admit(&self, batch: &RowBatch) -> Result<()> {
        batch.terms.refuse_archive("Kafka topics")?;
        Encoder::new(&self.config, &self.origin, &batch.table)?.each(batch, &mut |_, _| Ok(()))
    }

    fn take(&mut self, _: &Journal, _: u64, unit: Spool) -> Result<()> {
        let (config, origin) = (&self.config, &self.origin);
        let producer = match &mut self.producer {
            Some(producer) => producer,
            absent => absent.insert(Producer::connect(config)?),
        };
        let mut loads = Vec::new();
        unit.audit(|_, batch, load| {
            loads.extend(load);
            producer.prepare(&Encoder::topic(config, origin, &batch.table.name)?)?;
            if !batch.unread.is_empty() {
                producer.prepare(&Encoder::topic(config, origin, &rejects_of(batch)?.table.name)?)?;
            }
            Ok(())
        })?;

        let mut emptied = HashSet::new();
        let mut publish = |_, batch: RowBatch| {
            let encoder = Encoder::new(config, origin, &batch.table)?;
            let (topic, replaces) = (&encoder.topic, batch.terms.write == Write::Replace);
            if empties(&batch, topic.clone(), &mut emptied) {
                producer.announce(topic, encoder.truncation())?;
            }
            encoder.each(&batch, &mut |topic, message| producer.send(topic, message))?;
            let completion = encoder.completion().filter(|_| replaces && batch.ends_load.is_some());
            completion.map_or(Ok(()), |message| producer.announce(topic, message))
        };
        loads.into_iter().try_for_each(|range| unit.replay(range, &mut publish))?;
        producer.flush()
    }
}
