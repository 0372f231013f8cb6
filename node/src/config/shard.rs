//! A job as it stands for one of its shards.

use ferry_pipeline::Share;
use ferry_pipeline::connect::Gait;
use ferry_pipeline::rows::{Input, Mode, Shard};

use super::job::{Job, Origin};

impl Job {
    /// Whether the cluster, and not this node alone, sees to its runs.
    pub(crate) fn is_led(&self) -> bool {
        self.sharing.as_ref().is_some_and(|sharing| sharing.is_led)
    }

    pub(crate) fn why_unsplittable(&self) -> Option<&'static str> {
        match &self.source {
            Origin::Rows(flow) => flow.why_unsplittable(),
            Origin::Files(..) if self.posts.is_none() => None,
            Origin::Files(..) | Origin::Nothing => Some("the job has no tables or folder to split"),
        }
    }

    /// Whether the target holds back each of so many shards, and publishes them together.
    ///
    /// What a shard has read is remembered only once it is published, and without NATS nobody would learn of that.
    pub(crate) fn is_gathered(&self, shards: u32) -> bool {
        let profile = self.profile();
        let can_wait = profile.gait == Gait::Whole || (profile.mode == Mode::Incremental && self.is_led());
        self.flow().is_some() && can_wait && (shards > 1 || (self.appends() && profile.gait == Gait::Whole))
    }

    /// The run's leader does its actions, and keeps its time.
    pub(crate) fn for_shard(&self, shard: Shard) -> Self {
        let mut job =
            Self { share: shard.share, watch: false, before_run: Vec::new(), after_run: Vec::new(), ..self.clone() };
        (job.timing.timeout, job.timing.retries) = (None, 0);
        if let Origin::Rows(flow) = &mut job.source
            && let Input::Tables(source) = &mut flow.input
        {
            source.shard = Some(shard);
        }
        job
    }

    /// For `ferry run --shard`.
    pub(super) fn check_share(&self, index: u32, count: u32) -> Result<(), String> {
        if index.checked_sub(1).and_then(|index| Share::new(index, count)).is_none() {
            return Err(format!(
                "there is no such shard; write I/N, with I from 1 to N and N up to {}",
                Share::MAX_COUNT
            ));
        }
        let has_origin_column = self.flow().is_some_and(|flow| flow.target.origin_column.is_some());
        match self.why_unsplittable() {
            _ if self.is_led() => Err("the cluster shares this job out by itself; run it without --shard".into()),
            Some(why) => Err(format!("{why}; run the job without --shard")),
            None if self.appends_what_is_new() => {
                Err("a shard that ran on another node last time would append its rows again; use a cluster".into())
            }
            None if has_origin_column && self.sharing.is_none() && !self.archives() => {
                Err("`origin_column` needs one name for all shards; set `cluster = true`, and a `name` in [cluster]"
                    .into())
            }
            None => Ok(()),
        }
    }
}
