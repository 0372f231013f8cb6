//! A running monitor, the stand-in for its node, and a client.

use std::fs;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ferry_monitor::testing::address_of;
use ferry_monitor::{Access, Actor, Config, Monitor, Password, Role};
use ferry_protocol::StreamId;
use ferry_protocol::monitor::{
    Answer, Command, Event, Flaw, Heartbeat, Job, Permission, Recorder, Routes, Run, State, Switchboard, Tally,
};
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::Method;
use reqwest::blocking::{Client, ClientBuilder, RequestBuilder};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub(crate) const PASSWORD: &str = "correct horse";
pub(crate) const STREAM: StreamId = StreamId(7);
const PATIENCE: Duration = Duration::from_secs(60);

type Responder = Box<dyn Fn(&Command) -> Result<Option<Answer>, String> + Send + Sync>;

/// Plant and hq, which both dial the dmz.
pub(crate) struct Network {
    pub(crate) routes: Mutex<Routes>,
    pub(crate) sent: Mutex<Vec<(String, Command)>>,
    responder: Mutex<Arc<Responder>>,
    monitor: Weak<Monitor>,
}

impl Switchboard for Network {
    fn send(&self, node: &str, command: &Command) -> Result<(), String> {
        let responder = Arc::clone(&self.responder.lock());
        let answer = responder(command)?;
        self.sent.lock().push((node.to_owned(), command.clone()));
        let answers = answer.map(|answer| Event::Answer { command: command.id, answer });
        self.monitor.upgrade().unwrap().record(node, StreamId(0), answers.into_iter().collect(), b"")
    }

    fn routes(&self) -> Routes {
        self.routes.lock().clone()
    }

    fn check_routes(&self, toml: &str) -> Result<Routes, Flaw> {
        let flaw = |error: toml::de::Error| Flaw { line: Some(1), message: error.message().into() };
        toml.parse::<toml::Table>().map(|_| Routes { toml: toml.into(), ..self.routes() }).map_err(flaw)
    }
}

pub(crate) struct Site {
    // First, so that the server stops before its folder goes.
    runtime: Runtime,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) network: Arc<Network>,
    pub(crate) access: Access,
    pub(crate) url: String,
    pub(crate) client: Client,
    pub(crate) folder: TempDir,
    tokens: [String; 3],
}

pub(crate) fn config(settings: &str) -> Config {
    toml::from_str(&format!("listen = '127.0.0.1:0'\n{settings}")).unwrap()
}

pub(crate) fn client() -> ClientBuilder {
    Client::builder().no_proxy().timeout(PATIENCE).tls_certs_only([])
}

impl Site {
    pub(crate) fn start(settings: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let access = Access::open(folder.path()).unwrap();
        let token = |role: Role| access.create_token(&Actor::shell(), &role.to_string(), role, None).unwrap();
        Self::serve(folder, settings, [Role::Viewer, Role::Operator, Role::Admin].map(token))
    }

    pub(crate) fn restart(self, settings: &str) -> Self {
        drop((self.runtime, self.monitor, self.access));
        Self::serve(self.folder, settings, self.tokens)
    }

    fn serve(folder: TempDir, settings: &str, tokens: [String; 3]) -> Self {
        let monitor = Monitor::open(folder.path(), config(settings)).unwrap();
        let routes = Routes {
            hash: "current".into(),
            monitor: Some("hq".into()),
            nodes: ["plant", "dmz", "hq"].map(String::from).into(),
            links: vec![("plant".into(), "dmz".into()), ("hq".into(), "dmz".into())],
            ..Routes::default()
        };
        let network = Arc::new(Network {
            routes: Mutex::new(routes),
            sent: Mutex::default(),
            responder: Mutex::new(Arc::new(Box::new(|_| Ok(None)))),
            monitor: Arc::downgrade(&monitor),
        });
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(Arc::clone(&monitor).serve(Arc::clone(&network) as _, std::future::pending()));
        let address = runtime.block_on(async { tokio::time::timeout(PATIENCE, address_of(&monitor)).await }).unwrap();
        let url = format!("{}://{address}", if settings.contains("certificate") { "https" } else { "http" });
        let access = Access::open(folder.path()).unwrap();
        Self { runtime, monitor, network, access, url, client: client().build().unwrap(), folder, tokens }
    }

    /// From now on, each command is answered, left pending (`None`) or not even spooled (an error).
    pub(crate) fn respond(&self, with: impl Fn(&Command) -> Result<Option<Answer>, String> + Send + Sync + 'static) {
        *self.network.responder.lock() = Arc::new(Box::new(with));
    }

    pub(crate) fn record(&self, node: &str, events: impl IntoIterator<Item = Event>) {
        self.monitor.record(node, STREAM, events.into_iter().collect(), b"mark").unwrap();
    }

    pub(crate) fn beat(&self, node: &str, heartbeat: Heartbeat) {
        self.record(node, [Event::Heartbeat(Box::new(heartbeat))]);
    }

    /// With no credentials. A path without a first slash is below `/api/v1/`.
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let base = if path.starts_with('/') { "" } else { "/api/v1/" };
        self.client.request(method, format!("{}{base}{path}", self.url))
    }

    pub(crate) fn token(&self, role: Role) -> &str {
        &self.tokens[role as usize]
    }

    pub(crate) fn request_as(&self, role: Role, method: Method, path: &str) -> RequestBuilder {
        self.request(method, path).bearer_auth(self.token(role))
    }

    /// As an admin, who must be answered with 200.
    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        self.request_as(Role::Admin, Method::GET, path).reply().expect(200)
    }

    /// The value at `pointer` in each item of a list, through all of its pages.
    #[track_caller]
    pub(crate) fn column(&self, path: &str, pointer: &str) -> Vec<Value> {
        let cursor = if path.starts_with("jobs") || path.starts_with("nodes") { "after" } else { "before" };
        let (mut column, mut next) = (Vec::new(), None::<String>);
        loop {
            let request = self.request_as(Role::Admin, Method::GET, path).query(&[(cursor, &next)]);
            let page = request.reply().expect(200);
            column.extend(page["items"].as_array().unwrap().iter().map(|item| item.pointer(pointer).unwrap().clone()));
            next = page["next"].as_str().map(str::to_owned);
            if next.is_none() {
                return column;
            }
        }
    }

    /// Fetches `path` until the reply is as wanted, and returns it.
    #[track_caller]
    pub(crate) fn wait_for(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let reply = self.get(path);
            if holds(&reply) {
                return reply;
            }
            assert!(Instant::now() < deadline, "{path} is still {reply}");
            std::thread::sleep(Duration::from_millis(30));
        }
    }

    pub(crate) fn add_user(&self, name: &str, role: Role) {
        self.access.add_user(&Actor::shell(), name, role, &Password::new(PASSWORD).unwrap()).unwrap();
    }

    pub(crate) fn try_login(&self, name: &str, password: &str) -> RequestBuilder {
        self.request(Method::POST, "session").json(&json!({ "name": name, "password": password }))
    }

    #[track_caller]
    pub(crate) fn log_in(&self, name: &str) -> Browser<'_> {
        self.browser(self.try_login(name, PASSWORD).reply())
    }

    #[track_caller]
    pub(crate) fn browser(&self, login: Reply) -> Browser<'_> {
        let csrf = login.expect(200)["csrf"].as_str().unwrap().to_owned();
        Browser { site: self, cookie: login.header("set-cookie").split(';').next().unwrap().to_owned(), csrf }
    }

    /// The audit log, newest first, as "who action subject outcome".
    pub(crate) fn audit(&self) -> Vec<String> {
        let line = |it: Value| ["who", "action", "subject", "outcome"].map(|key| it[key].as_str().unwrap()).join(" ");
        self.column("audit", "").into_iter().map(line).collect()
    }

    /// Whether any of the monitor's files holds `text`.
    pub(crate) fn has_on_disk(&self, text: &str) -> bool {
        let files = fs::read_dir(self.folder.path().join("data/monitor")).unwrap().map(|file| file.unwrap().path());
        // Closing one of SQLite's files would drop this process's locks on it, so another process reads them.
        let mut grep = std::process::Command::new("grep");
        grep.args(["-qaF", "-e", text]).args(files).status().unwrap().success()
    }
}

pub(crate) struct Browser<'a> {
    site: &'a Site,
    pub(crate) cookie: String,
    pub(crate) csrf: String,
}

impl Browser<'_> {
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.site.request(method, path).header("cookie", &self.cookie).header("x-csrf-token", &self.csrf)
    }

    pub(crate) fn is_logged_in(&self) -> bool {
        self.request(Method::GET, "session").reply().status == 200
    }
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

pub(crate) trait Ask {
    fn reply(self) -> Reply;
}

impl Ask for RequestBuilder {
    fn reply(self) -> Reply {
        let response = self.send().unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Reply { status, headers, text: String::from_utf8_lossy(&response.bytes().unwrap()).into_owned() }
    }
}

impl Reply {
    /// The body, or null if it is not JSON.
    #[track_caller]
    pub(crate) fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn refuses(&self, status: u16, phrase: &str) {
        let problem = self.expect(status);
        let said = format!("{}; {}", problem["cause"].as_str().unwrap(), problem["remedy"].as_str().unwrap());
        assert!(said.contains(phrase), "expected {phrase:?} in: {said}");
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

/// Of a node that allows everything.
pub(crate) fn heartbeat(jobs: impl IntoIterator<Item = Job>) -> Heartbeat {
    Heartbeat {
        time: Timestamp::now(),
        monitor_may: Permission::Edit,
        routes_hash: "current".into(),
        spool_capacity: 1000,
        jobs: jobs.into_iter().collect(),
        ..Heartbeat::default()
    }
}

pub(crate) fn job(name: &str) -> Job {
    Job { name: name.into(), ..Job::default() }
}

pub(crate) fn run(job: &str, id: u64, state: State, rows: u64) -> Run {
    let (now, staged) = (Timestamp::now(), Tally { rows, ..Tally::default() });
    Run { id, job: job.into(), state, accepted: now, ended: Some(now), staged, ..Run::default() }
}

pub(crate) fn ended(run: Run) -> Event {
    Event::Run(Box::new(run))
}
