//! One attempt at one shard: a courier of its own, which ends with its only run.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;

use super::{Courier, Errand, Handle, Harbour, Order, Task, Term};
use crate::Result;
use crate::config::{Job, Options};
use crate::history::{Occasion, Request};
use crate::report::Run;

/// Dropping it calls it off.
pub(crate) struct Attempt {
    pub(crate) courier: Handle,
    pub(crate) view: watch::Receiver<Run>,
}

impl Attempt {
    /// `job` is as it stands for the shard, and `as_of` decides its `:today`.
    pub(crate) fn start(
        harbour: &Arc<Harbour>,
        name: &str,
        job: Job,
        term: Term,
        options: &Options,
        as_of: Timestamp,
    ) -> Result<Self> {
        let occasion = Occasion { due: Some(as_of), ..Occasion::default() };
        let run = harbour.history.accept(&Request::Shard { name: name.to_owned() }, &job.to, occasion)?;
        let mut errand = Errand::new(run, Task::Send(Options { shard: None, ..options.clone() }));
        errand.is_shard = true;
        let view = errand.subscribe();
        let mut courier = Courier::new(Arc::clone(harbour), name.to_owned(), Some(Arc::new(job)), None);
        courier.board.lock().add(errand);
        (courier.term, courier.is_attempt) = (Some(term), true);
        Ok(Self { courier: courier.start()?, view })
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.courier.order(Order::Quit);
    }
}
