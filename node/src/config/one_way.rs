//! What a one-way path rules out.

use ferry_pipeline::rows::Input;
use ferry_protocol::NodeId;
use ferry_protocol::stream::Course;

use super::Setup;
use super::document::{ConfigError, Document};
use super::job::{Job, Origin};

impl Setup {
    /// Whether packets get from here to `node`, and none can come back.
    pub(crate) fn is_one_way(&self, node: &str) -> bool {
        self.network.topology.course(NodeId::of(&self.network.me), NodeId::of(node)) == Course::OneWay
    }

    /// For anything that needs an answer.
    pub(crate) fn check_way_back(&self, node: &str) -> Result<(), String> {
        let remedy = "`ferry status` and `ferry history` there show what has arrived";
        let refusal = || format!("the path to {node} is one-way, so no answer can come back; {remedy}");
        if self.is_one_way(node) { Err(refusal()) } else { Ok(()) }
    }

    /// Refuses a job that would act on what nobody has confirmed.
    pub(crate) fn check_receipts(&self, job: &Job) -> Result<(), String> {
        let Some(to) = job.to.iter().find(|to| job.needs_receipts() && self.is_one_way(&to.node)) else {
            return Ok(());
        };
        if job.sharing.is_some() {
            return Err(format!(
                "workers need receipts, and the path to {} is one-way; remove `cluster = true`",
                to.node
            ));
        }
        let (deed, remedy) = match job.deletes_at_source() {
            true => ("deletes at its source", "have it keep what it sends"),
            false => {
                ("runs [[after_run]]", "if those may run unconfirmed, put them in a job that runs `after` this one")
            }
        };
        Err(format!("the job {deed} once a receipt comes, and the path to {} is one-way; {remedy}", to.node))
    }

    pub(super) fn admit(&self, job: Job, document: &Document) -> Result<Job, ConfigError> {
        let at_target = |message| document.error_at_key(&["target".to_owned(), "to".to_owned()], message);
        self.check_receipts(&job).map(|()| job).map_err(at_target)
    }
}

impl Job {
    /// Whether it does anything that only an applied run permits.
    pub(crate) fn needs_receipts(&self) -> bool {
        self.deletes_at_source() || !self.after_run.is_empty() || self.sharing.is_some()
    }

    pub(crate) fn refuses_reload(&self) -> bool {
        self.archives() || (self.appends() && !self.profile().reload_skips)
    }

    /// What applications post is the node's own to delete: the spool takes its place.
    fn deletes_at_source(&self) -> bool {
        let needs = match &self.source {
            _ if self.posts.is_some() => Vec::new(),
            Origin::Files(files, _) => files.needs(),
            Origin::Rows(flow) if let Input::Feed(feed) = &flow.input => feed.needs(),
            Origin::Rows(_) | Origin::Nothing => Vec::new(),
        };
        self.deletes_rows() || needs.iter().any(|need| matches!(need.change, Some(("after_send", _))))
    }
}
