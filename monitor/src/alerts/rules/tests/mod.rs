//! The rules on a network of hq, dmz and plant in a line, with time as a number.

mod conditions;
mod life;
mod properties;
mod workers;

use ferry_protocol::monitor::{Job, Problem, Run, State};

use super::*;
use crate::alerts::{Alert, Kind};

struct World {
    now: Timestamp,
    rules: Rules,
    settings: Settings,
    routes: Routes,
    nodes: BTreeMap<String, Sighting>,
    /// What each running node says in its heartbeats.
    running: BTreeMap<String, Heartbeat>,
    /// As the database would hold them.
    stored: BTreeMap<u64, Case>,
    /// Such as "+1" when alert 1 is announced, and "-1" when it ends.
    told: Vec<String>,
}

fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

fn problem(cause: &str) -> Option<Problem> {
    Some(Problem { cause: cause.into(), remedy: "mend it".into() })
}

impl World {
    fn new(settings: &str) -> Self {
        let (now, settings) =
            (Timestamp::from_second(1_800_000_000).unwrap(), toml::from_str::<Settings>(settings).unwrap());
        let names = ["hq", "dmz", "plant"].map(String::from);
        let links = vec![("plant".into(), "dmz".into()), ("hq".into(), "dmz".into())];
        let mut world = Self {
            now,
            rules: Rules::new(Book::new(Vec::new(), 0, Vec::new(), settings.flap_window), now),
            settings,
            routes: Routes { monitor: Some("hq".into()), links, ..Routes::default() },
            nodes: names.iter().map(|name| (name.clone(), Sighting { heartbeat: None, heard: None })).collect(),
            running: names.iter().map(|name| (name.clone(), Heartbeat::default())).collect(),
            stored: BTreeMap::new(),
            told: Vec::new(),
        };
        world.plant().jobs.push(Job { name: "orders".into(), ..Job::default() });
        world.pass(1);
        world
    }

    fn plant(&mut self) -> &mut Heartbeat {
        self.running.get_mut("plant").unwrap()
    }

    fn job(&mut self) -> &mut Job {
        &mut self.plant().jobs[0]
    }

    /// In steps of ten seconds at most, with a heartbeat from each running node in each.
    fn pass(&mut self, mut left: i64) {
        while left > 0 {
            self.now += seconds(left.min(10));
            left -= 10;
            for (name, heartbeat) in &self.running {
                let heartbeat = Some(Arc::new(Heartbeat { time: self.now, ..heartbeat.clone() }));
                self.nodes.insert(name.clone(), Sighting { heartbeat, heard: Some(self.now) });
            }
            self.look();
        }
    }

    fn look(&mut self) {
        let network = Network { nodes: &self.nodes, routes: &self.routes, silent_after: seconds(60) };
        self.rules.handle_network(self.now, &network, &self.settings);
        let Changes { cases, announced, .. } = self.rules.book.take_changes();
        assert!(announced.iter().all(|id| cases.contains_key(id)));
        for (id, case) in cases {
            self.told.extend(announced.contains(&id).then(|| format!("+{id}")));
            self.told.extend(case.alert.resolved.map(|_| format!("-{id}")));
            let before = self.stored.insert(id, case);
            assert!(before.is_none_or(|case| case.alert.resolved.is_none()), "alert {id} changed after its end");
        }
    }

    fn restart(&mut self) {
        let (book, cases) = (&self.rules.book, self.stored.values().cloned().collect());
        let book = Book::new(cases, book.last_id(), book.silences.clone(), self.settings.flap_window);
        self.rules = Rules::new(book, self.now);
    }

    fn run(&self, state: State) -> Run {
        let error = problem("no route to the database").filter(|_| state == State::Failed);
        Run { job: "orders".into(), state, accepted: self.now, ended: Some(self.now), error, ..Run::default() }
    }

    fn report(&mut self, outcome: Outcome) {
        self.report_from("plant", outcome);
    }

    fn report_from(&mut self, node: &str, outcome: Outcome) {
        let network = Network { nodes: &self.nodes, routes: &self.routes, silent_after: seconds(60) };
        self.rules.handle_outcome(self.now, &network, node, &outcome);
    }

    fn end_run(&mut self, state: State) {
        self.report(Outcome::Run(Box::new(self.run(state))));
        self.pass(1);
    }

    /// Since the last call.
    fn told(&mut self) -> String {
        std::mem::take(&mut self.told).join(" ")
    }

    fn alert(&self, id: u64) -> &Alert {
        &self.stored[&id].alert
    }

    fn open(&self) -> Vec<(&str, Kind)> {
        self.rules.book.open().map(|case| (&*case.alert.node, case.alert.kind)).collect()
    }
}
