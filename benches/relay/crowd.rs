//! A real monitor, fed in this process by made-up nodes: hq, a dmz, and plants that all dial it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use ferry_monitor::testing::{address_of, listening_on};
use ferry_monitor::{Access, Actor, Config, Monitor, Role};
use ferry_protocol::StreamId;
use ferry_protocol::monitor::{
    Command, Event, Flaw, Heartbeat, Job, Level, Link, LogLine, Problem, Recorder, Routes, Run, State, Switchboard,
    Tally,
};
use jiff::Timestamp;
use tokio::runtime::Runtime;

const JOBS: u64 = 5;
const LINES_PER_RUN: u64 = 10;
/// How many lines a node reports at once.
const BATCH: u64 = 100;
const BEAT: Duration = Duration::from_secs(10);
const HISTORY: Duration = Duration::from_hours(24);

pub(crate) struct Crowd {
    pub(crate) url: String,
    pub(crate) token: String,
    pub(crate) login: String,
}

struct Network(Routes);

impl Crowd {
    /// The nodes go on beating until the process ends.
    pub(crate) fn gather(runtime: &Runtime, folder: &Path, nodes: usize, lines: u64) -> Result<Self> {
        let config = listening_on(([127, 0, 0, 1], crate::free_port()?).into(), Config::default());
        let (monitor, network) = (Monitor::open(folder, config.clone())?, Arc::new(Network::of(nodes)));
        runtime.spawn(Arc::clone(&monitor).serve(network.clone(), std::future::pending()));
        runtime.block_on(address_of(&monitor));

        let names = &network.0.nodes;
        let began = Timestamp::now() - HISTORY;
        for (first, node) in (0..lines).step_by(BATCH as usize).zip(names.iter().cycle()) {
            let events =
                (first..first + BATCH).flat_map(|n| events(n, began + HISTORY.mul_f64(n as f64 / lines as f64)));
            tell(&monitor, node, events.collect())?;
        }
        names.iter().try_for_each(|node| tell(&monitor, node, vec![network.heartbeat(node)]))?;
        std::thread::spawn(move || {
            network.0.nodes.iter().cycle().try_for_each(|node| {
                std::thread::sleep(BEAT / nodes as u32);
                tell(&monitor, node, vec![network.heartbeat(node)])
            })
        });

        let (access, shell) = (Access::open(folder)?, Actor::shell());
        Ok(Self {
            url: config.url().trim_end_matches('/').to_owned(),
            token: access.create_token(&shell, "bench", Role::Viewer, None)?,
            login: config.login_url(&access.create_code(&shell, "bench", Some(Role::Admin))?),
        })
    }
}

fn tell(monitor: &Monitor, node: &str, events: Vec<Event>) -> Result<()> {
    monitor.record(node, StreamId(1), events, b"bookmark").map_err(|error| anyhow!(error))
}

/// The `n`th line, and every so often the run that it ends. Only the very first says "deadlock".
fn events(n: u64, time: Timestamp) -> impl Iterator<Item = Event> {
    let (id, job) = (n / LINES_PER_RUN, format!("job-{}", n / LINES_PER_RUN % JOBS));
    let (level, text) = match n {
        0 => (Level::Error, "deadlock detected in table 库存; run the job again".to_owned()),
        _ if n % 7 == 3 => (Level::Warn, format!("hq:warehouse refused it: table orders_{}; grant INSERT", n % 97)),
        _ if n % 3 == 1 => (Level::Info, format!("sent 订单/{}/报表-{n}.xlsx, {} KiB", n % 365, n % 9973)),
        _ => (Level::Info, format!("run {id} applied at hq:warehouse: 3 tables, {} rows", n * 7919 % 100_000)),
    };
    let line = LogLine { time, level, job: Some(job.clone()), text: format!("job {job}: {text}") };
    let run = n.is_multiple_of(LINES_PER_RUN).then(|| {
        let tally = Tally { files: 0, tables: 3, rows: n % 5000, bytes: n % 5000 * 120 };
        let error = (id % 53 == 20).then(|| Problem { cause: "erp is down".into(), remedy: "start it".into() });
        Run {
            state: if error.is_some() { State::Failed } else { State::Applied },
            to: vec!["hq:warehouse".into()],
            trigger: "schedule".into(),
            accepted: time,
            began: Some(time),
            ended: Some(time),
            read: tally,
            staged: tally,
            id,
            job,
            error,
            ..Run::default()
        }
    });
    [Event::Log(line)].into_iter().chain(run.map(|run| Event::Run(run.into())))
}

impl Network {
    fn of(count: usize) -> Self {
        let plants = (2..count).map(|number| format!("plant-{number}"));
        let nodes: Vec<_> = ["dmz", "hq"].map(String::from).into_iter().chain(plants).collect();
        let links = nodes[1..].iter().map(|node| (node.clone(), "dmz".to_owned())).collect();
        Self(Routes { monitor: Some("hq".into()), nodes, links, ..Routes::default() })
    }

    fn heartbeat(&self, node: &str) -> Event {
        let time = Timestamp::now();
        let ends = self.0.links.iter().flat_map(|(from, to)| [(from, to), (to, from)]);
        let link = |(_, neighbour): (_, &String)| {
            let bytes = time.as_millisecond() as u64 % (1 << 40);
            Link { neighbour: neighbour.clone(), up: true, sent: bytes, received: bytes, ..Link::default() }
        };
        let job = |number| Job {
            name: format!("job-{number}"),
            mode: "incremental".into(),
            source: "erp".into(),
            to: vec!["hq:warehouse".into()],
            schedule: Some("every 1m".into()),
            problem: (number == 0).then(|| Problem { cause: "erp is down".into(), remedy: "start it".into() }),
            ..Job::default()
        };
        Event::Heartbeat(Box::new(Heartbeat {
            time,
            spool_capacity: 20 << 30,
            links: ends.filter(|(end, _)| *end == node).map(link).collect(),
            jobs: (0..JOBS).map(job).collect(),
            ..Heartbeat::default()
        }))
    }
}

impl Switchboard for Network {
    fn send(&self, _: &str, _: &Command) -> Result<(), String> {
        Err("these nodes take no commands".into())
    }

    fn routes(&self) -> Routes {
        self.0.clone()
    }

    fn check_routes(&self, _: &str) -> Result<Routes, Flaw> {
        Ok(self.routes())
    }
}
