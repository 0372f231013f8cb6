//! A monitor that is fed events by hand, and the stand-ins that it writes to.

pub(crate) mod proxy;
pub(crate) mod service;
pub(crate) mod smtp;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use ferry_monitor::testing::address_of;
use ferry_monitor::{Access, Actor, Config, Monitor, Role};
use ferry_protocol::StreamId;
use ferry_protocol::monitor::{Command, Event, Flaw, Problem, Recorder, Routes, Run, State, Switchboard};
use jiff::Timestamp;
use reqwest::Method;
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

pub(crate) use self::service::Service;

/// Far more than anything takes, so that a busy machine fails no test.
const PATIENCE: Duration = Duration::from_secs(90);
pub(crate) const REMEDY: &str = "start the database";

pub(crate) async fn wait_for<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(Instant::now() < deadline, "waited {PATIENCE:?} for {what}");
        tokio::time::sleep(Duration::from_millis(30)).await;
    }
}

#[track_caller]
pub(crate) fn assert_says(text: impl ToString, phrases: &[&str]) {
    let text = text.to_string();
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "expected {phrase:?} in:\n{text}"));
}

pub(crate) fn config(toml: &str) -> Config {
    toml::from_str(&format!("listen = '127.0.0.1:0'\nsilent_after = '1h'\n{toml}")).unwrap()
}

pub(crate) fn run(job: &str, state: State, cause: &str) -> Event {
    static ID: AtomicU64 = AtomicU64::new(1);
    let error = (state == State::Failed).then(|| Problem { cause: cause.into(), remedy: REMEDY.into() });
    let (id, now) = (ID.fetch_add(1, Ordering::Relaxed), Timestamp::now());
    Event::Run(Box::new(Run { id, job: job.into(), state, accepted: now, ended: Some(now), error, ..Run::default() }))
}

struct Network;

impl Switchboard for Network {
    fn send(&self, _: &str, _: &Command) -> Result<(), String> {
        Err("these tests have no nodes to command".into())
    }

    fn routes(&self) -> Routes {
        Routes { monitor: Some("hq".into()), nodes: vec!["hq".into(), "plant".into()], ..Routes::default() }
    }

    fn check_routes(&self, _: &str) -> Result<Routes, Flaw> {
        Ok(self.routes())
    }
}

pub(crate) struct Rig {
    pub(crate) monitor: Arc<Monitor>,
    serving: (oneshot::Sender<()>, JoinHandle<()>),
    client: reqwest::Client,
    /// An operator's, at first.
    pub(crate) token: String,
    pub(crate) folder: TempDir,
}

impl Rig {
    pub(crate) async fn start(toml: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let token = token(&folder, "li", Role::Operator);
        Self::resume((folder, token), toml).await
    }

    pub(crate) async fn stop(self) -> (TempDir, String) {
        let (stop, task) = self.serving;
        drop(stop);
        task.await.unwrap();
        (self.folder, self.token)
    }

    pub(crate) async fn resume((folder, token): (TempDir, String), toml: &str) -> Self {
        let (monitor, (stop, stopped)) = (Monitor::open(folder.path(), config(toml)).unwrap(), oneshot::channel());
        let serving = monitor.clone().serve(Arc::new(Network), async { _ = stopped.await });
        let serving = (stop, tokio::spawn(async { serving.await.unwrap() }));
        address_of(&monitor).await;
        Self { monitor, serving, client: reqwest::Client::builder().no_proxy().build().unwrap(), token, folder }
    }

    pub(crate) fn record(&self, node: &str, events: impl IntoIterator<Item = Event>) {
        self.monitor.record(node, StreamId(1), events.into_iter().collect(), b"").unwrap();
    }

    pub(crate) fn fail(&self, job: &str) {
        self.record("plant", [run(job, State::Failed, "connection refused")]);
    }

    pub(crate) fn succeed(&self, job: &str) {
        self.record("plant", [run(job, State::Applied, "")]);
    }

    pub(crate) async fn call(&self, method: Method, path: &str, body: Value) -> (u16, Value) {
        let url = format!("http://{}/api/v1/{path}", address_of(&self.monitor).await);
        let request = self.client.request(method, url).bearer_auth(&self.token);
        let reply = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        (reply.status().as_u16(), reply.json().await.unwrap_or_default())
    }

    pub(crate) async fn post(&self, path: &str) -> (u16, Value) {
        self.call(Method::POST, path, Value::Null).await
    }

    pub(crate) async fn list(&self, path: &str) -> Vec<Value> {
        let (status, list) = self.call(Method::GET, path, Value::Null).await;
        assert_eq!(status, 200, "{list}");
        list["items"].as_array().unwrap().clone()
    }

    pub(crate) async fn wait_for_alerts(&self, query: &str, count: usize) -> Vec<Value> {
        let list = async || Some(self.list(&format!("alerts?{query}")).await).filter(|list| list.len() == count);
        wait_for(&format!("{count} alerts with {query}"), list).await
    }

    pub(crate) async fn wait_for_channel(&self, index: usize, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for("the channel's status", async || Some(self.list("channels").await.remove(index)).filter(&holds)).await
    }

    /// The verdict of the test button.
    pub(crate) async fn test(&self, index: usize) -> Value {
        let (status, verdict) = self.post(&format!("channels/{index}/test")).await;
        assert_eq!(status, 200, "{verdict}");
        verdict
    }
}

pub(crate) fn token(folder: &TempDir, name: &str, role: Role) -> String {
    Access::open(folder.path()).unwrap().create_token(&Actor::shell(), name, role, None).unwrap()
}
