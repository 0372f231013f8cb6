//! NATS with JetStream: one server, or a cluster of three.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use crate::Certificates;
use crate::process::{Habits, Process, find, search_path};

static HABITS: Habits = Habits {
    name: "nats-server",
    crash: "KILL",
    port_option: "--port=",
    ready: "Server is ready",
    port_taken: "address already in use",
    refuses_root: false,
};

#[derive(Debug)]
pub struct Nats {
    servers: Vec<Process>,
}

impl Nats {
    /// `None` if NATS is not installed.
    pub fn start() -> Option<Self> {
        Some(Self { servers: vec![launch(&program()?, |_| Vec::new())] })
    }

    /// It speaks only TLS, and wants the client's certificate as well as this user and password.
    pub fn start_guarded(certificates: &Certificates, user: &str, password: &str) -> Option<Self> {
        let options = |process: &Process| {
            let files = [("tlscert", "server.pem"), ("tlskey", "server.key"), ("tlscacert", "ca.pem")];
            let files = files.map(|(option, file)| format!("--{option}={}", process.adopt(&certificates.path(file))));
            files
                .into_iter()
                .chain(["--tlsverify".into(), format!("--user={user}"), format!("--pass={password}")])
                .collect()
        };
        Some(Self { servers: vec![launch(&program()?, options)] })
    }

    /// The servers may still be choosing their leader.
    pub fn start_three() -> Option<Self> {
        let program = program()?;
        // An address of this process's own, on which no connection takes the port while its server is down.
        let [_, high, middle, low] = std::process::id().to_be_bytes();
        let sockets =
            [(); 3].map(|()| TcpListener::bind((Ipv4Addr::new(127, high + 1, middle, low), 0)).expect("a port"));
        let routes = sockets.map(|socket| format!("nats://{}", socket.local_addr().expect("a port")));
        let server = |(number, route): (usize, &String)| {
            let peers = format!("--routes={}", routes.join(","));
            launch(&program, |_| {
                vec![format!("--name=n{number}"), "--cluster_name=c".into(), format!("--cluster={route}"), peers]
            })
        };
        Some(Self { servers: routes.iter().enumerate().map(server).collect() })
    }

    /// Each is `host:port`.
    pub fn addresses(&self) -> Vec<String> {
        self.servers.iter().map(|server| format!("127.0.0.1:{}", server.port)).collect()
    }

    /// Of all its servers, as one list.
    pub fn url(&self) -> String {
        self.addresses().iter().map(|address| format!("nats://{address}")).collect::<Vec<_>>().join(",")
    }

    /// The server that was last chosen to lead `stream`.
    pub fn leader_of(&self, stream: &str) -> Option<usize> {
        let chosen = |server: &Process| {
            let (log, wanted) = (server.log(), format!("new stream leader for '$G > {stream}'"));
            // Lines start with the process's id, and then the time.
            log.lines().rfind(|line| line.contains(&wanted)).and_then(|line| Some(line.split_once(' ')?.1.to_owned()))
        };
        (0..self.servers.len()).filter_map(|at| Some((chosen(&self.servers[at])?, at))).max().map(|(_, at)| at)
    }

    /// `kill -9`.
    pub fn kill(&mut self, server: usize) {
        self.servers[server].stop();
    }

    pub fn restart(&mut self, server: usize) {
        self.servers[server].restart();
    }

    /// Every byte that its servers have on disk.
    pub fn stored(&self) -> Vec<u8> {
        let (mut folders, mut bytes): (Vec<_>, _) =
            (self.servers.iter().map(|it| it.folder().join("jetstream")).collect(), Vec::new());
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
                if path.is_dir() { folders.push(path) } else { bytes.extend(fs::read(path).unwrap_or_default()) }
            }
        }
        bytes
    }
}

fn program() -> Option<PathBuf> {
    find("nats-server", search_path().into_iter().chain(["/usr/sbin".into()]), "apt install nats-server")
}

fn launch(program: &Path, options: impl FnOnce(&Process) -> Vec<String>) -> Process {
    let mut process = Process::new(&HABITS);
    let common =
        ["--jetstream".into(), "--addr=127.0.0.1".into(), format!("--store_dir={}", process.folder().display())];
    let options = options(&process);
    process.start(program, common.into_iter().chain(options));
    process
}
