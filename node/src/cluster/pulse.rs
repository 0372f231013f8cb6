//! Staying in touch: writing this worker's pulse, and reading all that the others write.
//!
//! A pulse that comes back proves that the view is no older than it. This worker is sure of its claims for most of a
//! lease from when it sent that pulse, which is before any other can have given it up.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use async_nats::Client;
use async_nats::jetstream::kv::Operation;
use futures_util::StreamExt;
use tokio::time::{MissedTickBehavior, interval};

use super::records::{Offer, Pulse};
use super::store::{self, PATIENCE, Store, Streams, damaged, trouble};
use super::view::{View, pulse_key};
use super::{Cluster, charter};
use crate::courier::Harbour;
use crate::{Error, Result};

const BEATS_PER_LEASE: u32 = 10;
const SURE_BEATS: u32 = 8;
const PAUSE: Duration = Duration::from_millis(500);

/// The pulses that have not come back, each with its beat and when it was sent.
type Sent = parking_lot::Mutex<VecDeque<(u64, Instant)>>;

/// Never returns.
pub(super) async fn stay_in_touch(cluster: &Cluster, harbour: &Harbour) {
    let mut client = None;
    loop {
        let Err(error) = cluster.attend(harbour, &mut client).await else { continue };
        let problem = error.to_string();
        if cluster.state.lock().problem.replace(problem.clone()).as_ref() != Some(&problem) {
            tracing::warn!("cluster: {problem}");
        }
        tokio::time::sleep(PAUSE).await;
    }
}

impl Cluster {
    /// Returns when the routes have changed, since that may call for invitations.
    async fn attend(&self, harbour: &Harbour, client: &mut Option<Client>) -> Result<()> {
        let client = match client.take_if(|it| it.connection_state() != async_nats::connection::State::Connected) {
            None if let Some(client) = client => client,
            _ => client.insert(store::connect(&self.nats, &self.me.node).await?),
        };
        let mut setup = harbour.setup.clone();
        let (network, name) = (setup.borrow_and_update().network.clone(), self.config.name.as_deref());
        let store = Arc::new(charter::join(Streams::open(client, &self.nats, name).await?, name, &network).await?);
        let sent = Sent::default();
        tokio::select! {
            Err(error) = self.listen(&store, &sent, harbour) => Err(error),
            Err(error) = self.beat(&store, &sent, harbour) => Err(error),
            _ = setup.changed() => Ok(()),
        }
    }

    async fn beat(&self, store: &Store, sent: &Sent, harbour: &Harbour) -> Result<Infallible> {
        let mut ticks = interval(self.config.lease / BEATS_PER_LEASE);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let pulse = self.pulse(harbour);
            sent.lock().push_back((pulse.beat, Instant::now()));
            self.write_pulse(store, &pulse).await?;
        }
    }

    pub(super) fn pulse(&self, harbour: &Harbour) -> Pulse {
        let offer = |(name, duty): (String, super::Duty)| {
            let is_ready = duty.is_ready(harbour) && !self.is_shy(&name);
            (name, Offer { recipe: duty.job.recipe, is_ready })
        };
        Pulse {
            worker: self.me.clone(),
            beat: self.beats.fetch_add(1, Ordering::Relaxed),
            lease: self.config.lease,
            has_left: self.has_left.load(Ordering::Relaxed),
            slots: self.config.slots,
            offers: self.duties().into_iter().map(offer).collect(),
            work: self.work.lock().values().cloned().collect(),
        }
    }

    pub(super) async fn write_pulse(&self, store: &Store, pulse: &Pulse) -> Result<()> {
        let (key, json) = (pulse_key(&self.me.node), serde_json::to_vec(pulse).map_err(trouble)?);
        store.streams.records.put(&key, store.seal(&key, &json)?.into()).await.map(drop).map_err(trouble)
    }

    async fn listen(&self, store: &Arc<Store>, sent: &Sent, harbour: &Harbour) -> Result<Infallible> {
        let period = self.config.lease / BEATS_PER_LEASE;
        let mut entries = store.streams.records.watch_with_history(">").await.map_err(trouble)?;
        // The old view stays in force until this one is whole.
        let mut fresh = Some(View::default());
        loop {
            let entry = tokio::time::timeout(period + PATIENCE, entries.next()).await;
            let entry = entry.map_err(trouble)?.ok_or(Error::Interrupted)?.map_err(trouble)?;
            if entry.operation != Operation::Put || entry.key == charter::KEY {
                continue;
            }
            let (json, mut state) = (store.open(&entry.key, &entry.value)?, self.state.lock());
            let heard = fresh.as_mut().unwrap_or(&mut state.view).take_in(&entry.key, entry.revision, &json);
            let Some((worker, beat)) = heard.map_err(|_| damaged(&entry.key))? else {
                state.news += 1;
                self.has_news.notify_all();
                // It may be a pause, which the scheduler applies.
                harbour.run_ended.notify_one();
                continue;
            };
            let mut sent = sent.lock();
            let Some(at) = sent.iter().position(|(it, _)| worker == self.me && *it == beat) else { continue };
            if let Some(mut fresh) = fresh.take() {
                fresh.inherit(&state.view);
                (state.view, state.store) = (fresh, Some(Arc::clone(store)));
                harbour.run_ended.notify_one();
            }
            state.view.age(&self.me.node, period);
            state.sure_until = sent.drain(..=at).next_back().map(|(_, sent)| sent + period * SURE_BEATS);
            if state.problem.take().is_some() {
                tracing::info!("cluster: this node is a worker of {}", store.name);
            }
        }
    }
}
