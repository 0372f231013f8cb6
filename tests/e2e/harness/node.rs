//! One node: its folder, its process and its log.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ferry_node::Folder;
use ferry_node::control::{Client, Reply, Request};
use ferry_node::report::{State, Status};
use rustix::process::Signal;
use tempfile::TempDir;

use super::{Running, ferry, files_below, new_address, put, wait_for};

pub(crate) struct Node {
    pub(crate) name: &'static str,
    pub(crate) key: String,
    pub(crate) address: String,
    /// The network namespace that the node runs in.
    pub(crate) namespace: Option<String>,
    environment: RefCell<BTreeMap<String, String>>,
    process: RefCell<Option<Running>>,
    earlier_logs: RefCell<String>,
    folder: TempDir,
}

pub(crate) fn start<const N: usize>(nodes: [&Node; N]) {
    nodes.into_iter().for_each(Node::start);
}

impl Node {
    pub(crate) fn new(name: &'static str) -> Self {
        Self::init(name, TempDir::with_prefix(format!("ferry-{name}-")).unwrap())
    }

    pub(crate) fn init(name: &'static str, folder: TempDir) -> Self {
        Running::spawn(ferry().current_dir(&folder).args(["init", name])).exits(0);
        put(&folder.path().join("node.toml"), format!("name = \"{name}\"\n").as_bytes());
        Self::adopt(name, folder)
    }

    /// The node that is in `folder` already.
    pub(crate) fn adopt(name: &'static str, folder: TempDir) -> Self {
        Self {
            name,
            key: Running::spawn(ferry().current_dir(&folder).arg("key")).exits(0).trim().to_owned(),
            address: new_address().to_string(),
            namespace: None,
            environment: RefCell::default(),
            process: RefCell::default(),
            earlier_logs: RefCell::default(),
            folder,
        }
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        put(&self.path(name), content.as_ref())
    }

    #[track_caller]
    pub(crate) fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{name} lacks {old:?}");
        self.write(name, text.replacen(old, new, 1));
    }

    /// Takes `node.toml` and the jobs from a folder below `examples/`.
    pub(crate) fn adopt_example(&self, name: &str) {
        let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name);
        for file in files_below(&example) {
            self.write(file.strip_prefix(&example).unwrap(), fs::read(&file).unwrap());
        }
    }

    /// Adds tables to `node.toml`.
    pub(crate) fn configure(&self, toml: &str) {
        self.write("node.toml", format!("{}\n{toml}\n", self.read("node.toml")));
    }

    pub(crate) fn limit_spool(&self, size: &str) {
        self.edit("node.toml", "name =", &format!("spool_limit = \"{size}\"\nname ="));
    }

    /// An inbox that plant may write to, in a folder of the same name.
    pub(crate) fn file_inbox(&self, name: &str, settings: &str) -> PathBuf {
        fs::create_dir_all(self.path(name)).unwrap();
        self.configure(&format!("[inboxes.{name}]\npath = \"{name}\"\nallow = [\"plant\"]\n{settings}"));
        self.path(name)
    }

    /// The job `docs`, from the folder `out` to `hq:files`.
    pub(crate) fn file_job(&self, top: &str, source: &str) {
        fs::create_dir_all(self.path("out")).unwrap();
        let source = format!("path = \"out\"\nsettle = \"0s\"\n{source}");
        self.write("jobs/docs.toml", format!("{top}\n[source]\n{source}\n[target]\nto = \"hq:files\"\n"));
    }

    pub(crate) fn set_variable(&self, name: &str, value: &str) {
        self.environment.borrow_mut().insert(name.to_owned(), value.to_owned());
    }

    /// Starts `ferry` in the node's folder. `line` is split at spaces.
    pub(crate) fn spawn(&self, line: &str) -> Running {
        let mut command = self.namespace.as_ref().map_or_else(ferry, |namespace| {
            let mut command = Command::new("ip");
            command.args(["netns", "exec", namespace]).arg(ferry().get_program());
            command
        });
        command.current_dir(&self.folder).envs(&*self.environment.borrow());
        Running::spawn(command.args(line.split(' ')))
    }

    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        self.spawn(line).exits(0)
    }

    #[track_caller]
    pub(crate) fn fails(&self, code: i32, line: &str) -> String {
        self.spawn(line).exits(code)
    }

    pub(crate) fn start(&self) {
        assert!(self.try_start(), "{} did not start", self.name);
    }

    pub(crate) fn try_start(&self) -> bool {
        let mut process = self.spawn("node");
        wait_for(&format!("{} to start", self.name), || process.has_exited() || self.try_status().is_some());
        if process.has_exited() {
            self.keep_log(&process.said());
            return false;
        }
        assert!(self.process.replace(Some(process)).is_none(), "{} was running already", self.name);
        true
    }

    pub(crate) fn process_id(&self) -> u32 {
        self.process.borrow().as_ref().unwrap().id()
    }

    /// `kill -9`.
    pub(crate) fn kill(&self) {
        let mut process = self.process.take().unwrap();
        assert!(!process.has_exited(), "{} had died by itself", self.name);
        process.kill();
        self.keep_log(&process.said());
    }

    /// SIGTERM, which must end the node with status 0.
    pub(crate) fn stop(&self) {
        let mut process = self.process.take().unwrap();
        process.terminate();
        self.keep_log(&process.exits(0));
    }

    /// As a machine that is suspended: its connections stay open, and nothing answers.
    pub(crate) fn freeze(&self) {
        self.process.borrow().as_ref().unwrap().signal(Signal::STOP);
    }

    pub(crate) fn thaw(&self) {
        self.process.borrow().as_ref().unwrap().signal(Signal::CONT);
    }

    pub(crate) fn crash(&self) {
        self.kill();
        self.start();
    }

    pub(crate) fn log(&self) -> String {
        self.earlier_logs.borrow().clone() + &self.process.borrow().as_ref().map(Running::said).unwrap_or_default()
    }

    pub(crate) fn status(&self) -> Status {
        self.try_status().unwrap_or_else(|| panic!("{} does not answer", self.name))
    }

    #[track_caller]
    pub(crate) fn wait_for_log(&self, phrase: &str) {
        wait_for(&format!("{} to log {phrase:?}", self.name), || self.log().contains(phrase));
    }

    #[track_caller]
    pub(crate) fn wait_for_link(&self, neighbour: &Node, up: bool) {
        wait_for(&format!("{}'s link to {} to have up = {up}", self.name, neighbour.name), || {
            self.status().transport.links.iter().any(|link| link.neighbour == neighbour.name && link.up == up)
        });
    }

    /// Until every run has ended, one way or another.
    #[track_caller]
    pub(crate) fn wait_until_idle(&self) {
        wait_for(&format!("{}'s runs to end", self.name), || self.status().jobs.iter().all(|job| job.runs.is_empty()));
    }

    /// Until the runs are all spooled and `relay` itself says that it holds them: what has left may not have arrived.
    #[track_caller]
    pub(crate) fn wait_until_held_by(&self, relay: &Node) {
        wait_for(&format!("{}'s runs to be spooled", self.name), || {
            self.status().jobs.iter().flat_map(|job| &job.runs).all(|run| run.state == State::Spooled)
        });
        let spooled = self.status().transport.spool_used;
        wait_for(&format!("{} to hold it all", relay.name), || relay.status().transport.spool_used >= spooled);
    }

    #[track_caller]
    pub(crate) fn wait_for_empty_spool(&self) {
        wait_for(&format!("{}'s spool to empty", self.name), || self.status().transport.spool_used == 0);
    }

    /// The names of the deliveries on record, oldest first.
    pub(crate) fn delivered(&self) -> Vec<String> {
        let history: Vec<ferry_node::history::Delivery> = serde_json::from_str(&self.ok("history --json")).unwrap();
        history.into_iter().map(|delivery| delivery.name).collect()
    }

    fn try_status(&self) -> Option<Status> {
        match Client::ask(&Folder::new(self.folder.path()).unwrap(), &Request::Status).ok()?.next()?.ok()? {
            Reply::Status(status) => Some(*status),
            _ => None,
        }
    }

    fn keep_log(&self, log: &str) {
        *self.earlier_logs.borrow_mut() += log;
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("=== {}, earlier lives\n{}", self.name, self.earlier_logs.borrow());
        } else {
            assert!(!self.log().contains("panicked"), "{} panicked:\n{}", self.name, self.log());
        }
    }
}
