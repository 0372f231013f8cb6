//! How many rejects each inbox holds. Asking never waits: a count is made in the background, for the next to ask.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_pipeline::rows::InboxConfig;
use parking_lot::Mutex;

/// For changes that were not made through this node.
const STALE: Duration = Duration::from_mins(5);
const LEAST_REST: Duration = Duration::from_secs(1);
/// A database spends at most one part in this many on being counted.
const DUTY: u32 = 20;

#[derive(Default)]
pub(crate) struct Census(Mutex<BTreeMap<String, Count>>);

struct Count {
    rejects: u64,
    is_doubted: bool,
    /// No count begins before then. `None` while one is being made.
    rests_until: Option<Instant>,
}

impl Census {
    /// An inbox has committed or refused something. That matters if it has, or had, any rejects.
    pub(crate) fn note(&self, inbox: &str, may_have_added: bool) {
        if let Some(count) = self.0.lock().get_mut(inbox) {
            count.is_doubted |= may_have_added || count.rejects > 0 || count.rests_until.is_none();
        }
    }

    pub(crate) fn doubt_all(&self) {
        self.0.lock().values_mut().for_each(|count| count.is_doubted = true);
    }

    /// The last count. It stands while the database cannot be asked.
    pub(super) fn rejects(self: &Arc<Self>, inbox: &str, config: &InboxConfig, strangers: Vec<String>) -> u64 {
        let (mut counts, now) = (self.0.lock(), Instant::now());
        let count = counts.entry(inbox.to_owned());
        let count = count.or_insert(Count { rejects: 0, is_doubted: true, rests_until: Some(now) });
        if count.rests_until.is_some_and(|until| now >= if count.is_doubted { until } else { until + STALE }) {
            let (census, inbox, config) = (Arc::clone(self), inbox.to_owned(), config.clone());
            if crate::thread::spawn("census", move || census.count(&inbox, &config, &strangers)).is_ok() {
                (count.is_doubted, count.rests_until) = (false, None);
            }
        }
        count.rejects
    }

    fn count(&self, inbox: &str, config: &InboxConfig, strangers: &[String]) {
        let began = Instant::now();
        let rejects = config.count_rejects(&|origin| strangers.iter().all(|stranger| stranger != origin));
        let rest = (began.elapsed() * DUTY).clamp(if rejects.is_ok() { LEAST_REST } else { LEAST_REST * DUTY }, STALE);
        if let Some(count) = self.0.lock().get_mut(inbox) {
            count.is_doubted |= rejects.is_err();
            (count.rejects, count.rests_until) = (rejects.unwrap_or(count.rejects), Some(Instant::now() + rest));
        }
    }
}
