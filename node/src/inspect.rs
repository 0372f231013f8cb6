//! Looking at a job's targets from its origin: what a run would meet there, and whether they match the source.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_pipeline::rows::{Comparison, Flow, Repair};
use ferry_protocol::monitor::Verification;
use ferry_protocol::stream::Course;
use ferry_protocol::wire::Reason;
use tokio::sync::{mpsc, watch};

use crate::config::{Job, Options, Target};
use crate::control::Reply;
use crate::daemon::Node;
use crate::oversight::{Oversight, verification};
use crate::report::{Run, State};
use crate::talk::{Conversation, Response, as_pipeline_error};
use crate::{Error, Result};

const GLANCE: Duration = Duration::from_millis(20);
/// Nothing shows whether anybody is at the other end of a folder.
const FOLDER_PATIENCE: Duration = Duration::from_secs(10);

/// One command's work, on a thread of its own. It stops when nobody listens any more.
pub(crate) struct Inspection<'a> {
    node: &'a Node,
    name: &'a str,
    job: Job,
    options: Options,
    listen: Box<dyn Fn(Reply) -> Result<()> + 'a>,
}

impl<'a> Inspection<'a> {
    pub(crate) fn new(
        node: &'a Node,
        name: &'a str,
        options: Options,
        replies: &'a mpsc::Sender<Reply>,
    ) -> Result<Self> {
        Self::heard_by(node, name, options, |reply| replies.blocking_send(reply).map_err(|_| Error::Interrupted))
    }

    /// An error from `listen` ends the work.
    pub(crate) fn heard_by(
        node: &'a Node,
        name: &'a str,
        options: Options,
        listen: impl Fn(Reply) -> Result<()> + 'a,
    ) -> Result<Self> {
        let job = node.jobs.lock().definition(name)?;
        job.check_options(&options).map_err(Error::Usage)?;
        Ok(Self { node, name, job: job.for_run_now(&options), options, listen: Box::new(listen) })
    }

    /// Does not wait for a target that is unreachable or silent.
    pub(crate) fn appraise(&self) -> Result<()> {
        for to in self.job.to.iter() {
            match (self.node.harbour.transport.course(&to.node), self.job.flow()) {
                (Course::OneWay, Some(_)) => {
                    self.say(Reply::Warning(format!("{to} was not asked what it needs: the path there is one-way")))?
                }
                // Files need nothing of their target that is worth the wait for a folder.
                (Course::OneWay | Course::Delayed, None) => {}
                (course, _) => self.say(self.appraise_at(to, course)?)?,
            }
        }
        Ok(())
    }

    fn appraise_at(&self, to: &Target, course: Course) -> Result<Reply> {
        let began = Instant::now();
        let give_up = |obstacle: Option<String>| {
            let is_late = course == Course::Delayed && began.elapsed() > FOLDER_PATIENCE;
            let obstacle = obstacle.or_else(|| is_late.then(|| "no answer has come through the folder yet".into()));
            obstacle.map_or_else(|| self.wait(None), |it| Err(Error::Failed(it)))
        };
        let (mut conversation, mut verdict) = (Conversation::open(&self.node.harbour, self.name, &self.job, to)?, None);
        let flow = self.job.flow();
        let mut ask = |question| {
            let response = conversation.exchange(question, &give_up).map_err(as_pipeline_error)?;
            verdict = match &response {
                Response::Refused(refusal) => {
                    is_definite(refusal.reason).then(|| Reply::Barred { to: to.clone(), cause: refusal.to_string() })
                }
                Response::Answered(_) if flow.is_some() => None,
                // Whatever it makes of the question, it has let this node in.
                Response::Answered(_) | Response::NotADatabase => Some(Reply::Admitted(to.clone())),
            };
            response.into_content(to).map_err(as_pipeline_error)
        };
        let reply = match flow {
            Some(flow) => flow.appraise(&mut ask).map(|outlook| Reply::Outlook { to: to.clone(), outlook }),
            None => ask(Vec::new()).map(|_| Reply::Admitted(to.clone())),
        };
        let unasked = |error| Reply::Warning(format!("{to} was not asked what it needs: {error}"));
        Ok(reply.unwrap_or_else(|error| verdict.unwrap_or_else(|| unasked(error))))
    }

    pub(crate) fn verify(&self, repair: bool) -> Result<()> {
        let is_match = self.verify_all(repair)?.iter().all(|result| result.is_match);
        if !is_match && self.job.sharing.is_some() {
            return Err(Error::Failed(format!(
                "the two sides differ; `ferry run {} --reload` copies afresh",
                self.name
            )));
        }
        self.say(Reply::Verified { is_match })
    }

    /// The monitor is told how things stand in the end, whoever asked, and even if the repair fails.
    pub(crate) fn verify_all(&self, repair: bool) -> Result<Vec<Verification>> {
        let mut results = Vec::new();
        let outcome = self.compare_and_repair(repair, &mut results);
        Oversight::tell(self.node, &results);
        outcome.map(|()| results)
    }

    fn compare_and_repair(&self, repair: bool, results: &mut Vec<Verification>) -> Result<()> {
        let flow = self.flow()?;
        self.job.check_verify().map_err(Error::Usage)?;
        if repair && self.job.sharing.is_some() {
            let remedy = format!("`ferry run {} --reload` copies the tables afresh", self.name);
            return Err(Error::Usage(format!("a cluster's job cannot be repaired; {remedy}")));
        }
        if repair {
            Repair::new(flow.clone(), Vec::new()).map_err(|error| Error::Usage(format!("cannot repair: {error}")))?;
        }
        let open = |to| Conversation::open(&self.node.harbour, self.name, &self.job, to);
        let mut conversations = self.job.to.iter().map(open).collect::<Result<Vec<_>>>()?;
        let comparisons = self.compare(&mut conversations, results)?;
        if repair && !comparisons.iter().all(Comparison::is_match) {
            let repair = Arc::new(Repair::new(flow.clone(), comparisons)?);
            let view = self.node.jobs.lock().repair(self.name, repair)?;
            self.say(Reply::Repaired(self.finish(&view)?.read))?;
            self.compare(&mut conversations, results)?;
        }
        Ok(())
    }

    fn compare(
        &self,
        conversations: &mut [Conversation<'_>],
        results: &mut Vec<Verification>,
    ) -> Result<Vec<Comparison>> {
        let scratch = self.node.harbour.folder.scratch()?;
        let mut comparisons = Vec::new();
        for (to, conversation) in self.job.to.iter().zip(conversations) {
            let wait = |obstacle| self.wait(obstacle);
            let mut ask = |question| conversation.ask(question, &wait);
            let comparison = if self.job.is_continuous() {
                self.flow()?.compare_live(scratch.path(), &mut ask, &|| self.catch_up().map_err(as_pipeline_error))?
            } else {
                self.catch_up()?;
                self.flow()?.compare(scratch.path(), &mut ask)?
            };
            let result = verification(self.name, to, comparison.verdicts());
            results.retain(|earlier| earlier.to != result.to);
            results.push(result);
            self.say(Reply::Compared { to: to.clone(), tables: comparison.verdicts().collect() })?;
            comparisons.push(comparison);
        }
        Ok(comparisons)
    }

    /// Lets what is on its way arrive first. A run that is stuck or paused does not stop the comparison.
    fn catch_up(&self) -> Result<()> {
        if self.node.jobs.lock().hold_on(self.name).is_some() {
            return Ok(());
        }
        let mut runs = self.node.jobs.lock().runs(self.name);
        if self.job.is_continuous() && runs.iter().all(|run| run.borrow().refusal.is_none()) {
            runs.extend(self.node.jobs.lock().catch_up(self.name, self.options.clone())?);
        }
        runs.iter().try_for_each(|run| self.follow(run).map(drop))
    }

    fn finish(&self, view: &watch::Receiver<Run>) -> Result<Run> {
        let run = self.follow(view)?;
        match run.refusal.clone().or(run.error.clone()) {
            None if run.state == State::Applied => Ok(run),
            cause => Err(Error::Failed(format!(
                "the repair {}",
                cause.map_or("was cancelled".into(), |it| format!("failed: {it}"))
            ))),
        }
    }

    fn follow(&self, view: &watch::Receiver<Run>) -> Result<Run> {
        loop {
            let run = view.borrow().clone();
            if run.state.is_over() || run.refusal.is_some() {
                return Ok(run);
            }
            self.wait(self.node.obstacle(&run))?;
            std::thread::sleep(GLANCE);
        }
    }

    fn flow(&self) -> Result<&Flow> {
        let remedy = "`ferry history` has the hash of each file, as checked on arrival";
        self.job.flow().ok_or_else(|| Error::Usage(format!("job {} sends files, not rows; {remedy}", self.name)))
    }

    fn wait(&self, obstacle: Option<String>) -> Result<()> {
        self.say(Reply::Waiting(obstacle))
    }

    fn say(&self, reply: Reply) -> Result<()> {
        (self.listen)(reply)
    }
}

/// Whether a refusal lasts until somebody changes the configuration.
fn is_definite(reason: Reason) -> bool {
    matches!(reason, Reason::UNKNOWN_INBOX | Reason::NOT_ALLOWED | Reason::CIPHER)
}
