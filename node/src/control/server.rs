//! The node's end of the control socket.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_platform::socket::{AsyncStream, Listener};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::block_in_place;

use super::{Reply, Request};
use crate::daemon::Node;
use crate::inspect::Inspection;
use crate::lookup::{Choice, Lookup};
use crate::one_way::{gaps, resend};
use crate::report::{Run, Trigger};
use crate::{Error, Result, rejects};

/// Room for every path that a command line can hold.
const MAX_REQUEST: u64 = 64 << 20;
const PROGRESS_EVERY: Duration = Duration::from_millis(100);
const ECHO_TIME: Duration = Duration::from_secs(5);

pub(crate) async fn serve(node: Arc<Node>) -> Result<()> {
    let data = node.harbour.folder.data();
    // This process holds the folder's lock, so any socket here is left over.
    let listener = Listener::bind(&data, super::SOCKET).map_err(Error::io(&data))?;
    loop {
        match listener.accept().await {
            Ok(Some(socket)) => {
                tokio::spawn(Conversation { node: Arc::clone(&node), socket: BufReader::new(socket) }.hold());
            }
            Ok(None) => tracing::warn!("refused a command from another user"),
            Err(error) => {
                tracing::warn!("cannot accept a command: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

struct Conversation {
    node: Arc<Node>,
    socket: BufReader<AsyncStream>,
}

impl Conversation {
    async fn hold(mut self) {
        if let Err(error) = self.answer().await {
            let _ = self.say(Reply::Error { is_usage: error.is_usage(), message: error.to_string() }).await;
        }
    }

    async fn answer(&mut self) -> Result<()> {
        let mut line = String::new();
        (&mut self.socket).take(MAX_REQUEST).read_line(&mut line).await.map_err(|_| Error::Interrupted)?;
        let unknown = |_| Error::Failed("the node runs another version of Ferry; restart it".into());
        let request = serde_json::from_str(&line).map_err(unknown)?;

        let node = Arc::clone(&self.node);
        if request != Request::Status {
            block_in_place(|| node.reload());
            let job = match &request {
                Request::Run { job, .. }
                | Request::Verify { job, .. }
                | Request::Lookup { choice: Choice { job, .. }, .. }
                | Request::Restore { choice: Choice { job, .. }, .. } => node.jobs.lock().errors().get(job).cloned(),
                _ => None,
            };
            for refused in node.refused_edit().into_iter().chain(job) {
                self.say(Reply::Warning(format!("an edit is not in force: {refused}"))).await?;
            }
        }
        let check_destination = |name: &str| node.setup.borrow().check_destination(name).map_err(Error::Usage);
        match request {
            Request::Status => self.say(Reply::Status(block_in_place(|| node.status())?.into())).await,
            Request::Send { paths, to, wait } => {
                check_destination(&to.node)?;
                self.follow(block_in_place(|| node.jobs.lock().send(paths, to, wait))?).await
            }
            Request::Run { job, options } => {
                self.follow(block_in_place(|| node.jobs.lock().run(&job, options, Trigger::Request))?).await
            }
            Request::Pause { job } => {
                self.say(Reply::Done(block_in_place(|| node.jobs.lock().pause(job.as_deref()))?)).await
            }
            Request::Resume { job } => {
                self.say(Reply::Done(block_in_place(|| node.jobs.lock().resume(job.as_deref()))?)).await
            }
            Request::Stop { job } => {
                let stopping = block_in_place(|| node.jobs.lock().stop(job.as_deref()))?;
                self.say(Reply::Done(block_in_place(|| stopping.wait())?)).await
            }
            Request::Retire { job } => {
                let answer = node.jobs.lock().retire(&job)?;
                self.say(Reply::Retired { removed: answer.await.unwrap_or(Err(Error::Interrupted))? }).await
            }
            Request::Appraise { job, options } => {
                self.relay(move |node, replies| Inspection::new(node, &job, options, replies)?.appraise()).await
            }
            Request::Verify { job, options, repair } => {
                self.relay(move |node, replies| Inspection::new(node, &job, options, replies)?.verify(repair)).await
            }
            Request::Lookup { choice: Choice { job, table, key, patience }, skips_live } => {
                self.reply(move |node| {
                    Lookup::for_owner(node, &job, patience)?.find(table.as_deref(), &key, skips_live).map(Reply::Units)
                })
                .await
            }
            Request::Restore { choice: Choice { job, table, key, patience }, force } => {
                self.reply(move |node| {
                    Lookup::for_owner(node, &job, patience)?.restore(table.as_deref(), &key, force).map(Reply::Done)
                })
                .await
            }
            Request::Rejects { action, choice } => {
                self.relay(move |node, replies| rejects::handle(node, action, choice, replies)).await
            }
            Request::Cancel { job } => {
                let answer = node.jobs.lock().cancel(&job)?;
                self.say(Reply::Cancelled { runs: answer.await.unwrap_or(Ok(0))? }).await
            }
            Request::CancelArriving { origin, job } => {
                self.say(Reply::Done(gaps::cancel(&node.harbour, &origin, &job)?)).await
            }
            Request::Resend(choice) => {
                self.relay(move |node, replies| {
                    resend::run(node, &choice, |reply| replies.blocking_send(reply).map_err(|_| Error::Interrupted))
                })
                .await
            }
            Request::Trace { node } => {
                check_destination(&node)?;
                self.node.setup.borrow().check_way_back(&node).map_err(Error::Usage)?;
                self.trace(&node).await
            }
        }
    }

    /// Passes on what `work` says. It has a plain thread, since database drivers bring runtimes of their own.
    async fn relay(
        &mut self,
        work: impl FnOnce(&Node, &mpsc::Sender<Reply>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (node, (replies, mut said), (outcome, ended)) =
            (Arc::clone(&self.node), mpsc::channel(16), oneshot::channel());
        crate::thread::spawn("command", move || _ = outcome.send(work(&node, &replies)))?;
        while let Some(reply) = said.recv().await {
            self.say(reply).await?;
        }
        ended.await.unwrap_or_else(|_| {
            Err(Error::Failed("the command hit a bug in Ferry; report it with the node's log".into()))
        })
    }

    /// As [`Self::relay`], for work that has one thing to say.
    async fn reply(&mut self, work: impl FnOnce(&Node) -> Result<Reply> + Send + 'static) -> Result<()> {
        self.relay(|node, replies| replies.blocking_send(work(node)?).map_err(|_| Error::Interrupted)).await
    }

    async fn follow(&mut self, mut view: watch::Receiver<Run>) -> Result<()> {
        loop {
            let mut run = view.borrow().clone();
            let state = run.state;
            if !state.is_over() {
                run.waiting = self.node.obstacle(&run);
            }
            self.say(Reply::Progress(run.into())).await?;
            if state.is_over() {
                return Ok(());
            }
            if let Ok(Err(_)) = tokio::time::timeout(PROGRESS_EVERY, view.wait_for(|run| run.state != state)).await {
                return Err(Error::Failed(
                    "the job hit a bug in Ferry; report it with the node's log, and restart the node".into(),
                ));
            }
        }
    }

    /// Times each hop of the way that a packet really takes. If there is none, shows how far packets get.
    async fn trace(&mut self, destination: &str) -> Result<()> {
        let harbour = Arc::clone(&self.node.harbour);
        let transport = &harbour.transport;
        let echo = async |node: &str| {
            let sent = Instant::now();
            transport.echo(node, ECHO_TIME).await.map(|trail| (trail, sent.elapsed()))
        };
        let answer = if transport.is_reachable(destination) { echo(destination).await } else { None };
        let hops = match &answer {
            Some((trail, _)) => trail.clone(),
            None => transport.next_hop(destination).into_iter().collect(),
        };
        for node in hops.into_iter().filter(|node| *node != harbour.me && node != destination) {
            let round_trip = echo(&node).await.map(|(_, time)| time);
            self.say(Reply::Hop { node, round_trip }).await?;
        }
        self.say(Reply::Hop { node: destination.to_owned(), round_trip: answer.as_ref().map(|&(_, time)| time) })
            .await?;
        let silent = || format!("{destination} does not answer; its log may say why it refuses this node's packets");
        answer.map(drop).ok_or_else(|| Error::Failed(transport.obstacle(destination).unwrap_or_else(silent)))
    }

    async fn say(&mut self, reply: Reply) -> Result<()> {
        let line = serde_json::to_string(&reply).map_err(|error| Error::Failed(error.to_string()))? + "\n";
        self.socket.write_all(line.as_bytes()).await.map_err(|_| Error::Interrupted)
    }
}
