//! Here plant and hq are the workers of a cluster, and share the job.

use ferry_protocol::monitor::{Cluster, ClusterJob, Missed, Shard, ShardState, Verification, Worker};

use super::*;
use crate::alerts::Ending;

const WORKERS: [&str; 2] = ["hq", "plant"];

impl World {
    fn with_cluster() -> Self {
        let mut world = Self::new("flap_window = 'off'");
        let worker = |name: &str| Worker { name: name.into(), is_alive: true, slots: 2, ..Worker::default() };
        let cluster = Cluster { name: "works".into(), workers: WORKERS.map(worker).into(), ..Cluster::default() };
        let job = Job { name: "orders".into(), to: vec!["dmz:rows".into()], is_in_cluster: true, ..Job::default() };
        world.on_workers(|it| (it.cluster, it.jobs) = (Some(cluster.clone()), vec![job.clone()]));
        world.pass(1);
        world
    }

    fn on_workers(&mut self, change: impl Fn(&mut Heartbeat)) {
        self.running.iter_mut().filter(|(name, _)| WORKERS.contains(&name.as_str())).for_each(|(_, it)| change(it));
    }

    fn hq(&mut self) -> &mut Heartbeat {
        self.running.get_mut("hq").unwrap()
    }

    fn end_run_on(&mut self, node: &str, state: State) {
        self.report_from(node, Outcome::Run(Box::new(self.run(state))));
        self.pass(1);
    }

    fn lead(&mut self, leader: &str, shard: ShardState) {
        let (worker, shards) = (Some(leader.into()), vec![Shard { state: shard, ..Shard::default() }]);
        let work = ClusterJob { name: "orders".into(), run: Some(1), worker, shards, ..ClusterJob::default() };
        self.on_workers(|it| cluster(it).jobs = vec![work.clone()]);
    }
}

fn cluster(heartbeat: &mut Heartbeat) -> &mut Cluster {
    heartbeat.cluster.as_mut().unwrap()
}

#[test]
fn a_later_success_on_any_worker_ends_a_failure() {
    let mut world = World::with_cluster();
    world.end_run_on("hq", State::Applied);
    world.end_run_on("plant", State::Failed);
    assert_eq!(world.told(), "+1");
    world.end_run_on("hq", State::Applied);
    assert_eq!(world.told(), "-1");

    let delayed = world.run(State::Failed);
    world.pass(5);
    world.end_run_on("hq", State::Applied);
    world.report(Outcome::Run(Box::new(delayed)));
    world.pass(1);
    assert_eq!(world.told(), "+2 -2");
}

#[test]
fn a_namesake_of_the_job_or_of_the_cluster_ends_nothing() {
    let estrangements: [fn(&mut World); 4] = [
        |world| world.job().is_in_cluster = false,
        |world| world.hq().jobs[0].is_in_cluster = false,
        |world| cluster(world.hq()).name = "other".into(),
        |world| cluster(world.plant()).workers.retain(|worker| worker.name != "hq"),
    ];
    for estrange in estrangements {
        let mut world = World::with_cluster();
        estrange(&mut world);
        world.end_run_on("plant", State::Failed);
        world.end_run_on("hq", State::Applied);
        assert_eq!(world.open(), [("plant", Kind::RunFailed)]);
    }
}

#[test]
fn a_match_on_any_worker_ends_a_mismatch() {
    let mut world = World::with_cluster();
    for (node, is_match, told) in [("plant", false, "+1"), ("hq", true, "-1")] {
        let (job, to, time) = ("orders".into(), "dmz:rows".into(), world.now);
        world.report_from(node, Outcome::Verified(Verification { job, to, time, is_match, tables: Vec::new() }));
        world.pass(1);
        assert_eq!(world.told(), told);
    }
}

#[test]
fn what_every_worker_sees_raises_one_alert() {
    let mut world = World::with_cluster();
    for node in WORKERS {
        let missed = Missed { job: "orders".into(), due: world.now, problem: Problem::default() };
        world.report_from(node, Outcome::Missed(missed));
    }
    world.on_workers(|it| it.jobs[0].retained_log = Some(2 << 30));
    world.pass(30);
    assert_eq!(world.open(), [("hq", Kind::RunMissed), ("hq", Kind::LogRetained)]);
    world.on_workers(|it| it.jobs[0].retained_log = Some(0));
    world.end_run_on("plant", State::Applied);
    assert_eq!(world.open(), []);
}

#[test]
fn a_run_may_wait_for_another_workers_run_or_for_a_slot() {
    let mut world = World::with_cluster();
    (world.job().runs, world.job().lag) = (vec![world.run(State::Queued)], 7200);
    world.lead("hq", ShardState::Running);
    world.pass(1000);
    world.lead("plant", ShardState::Queued);
    world.on_workers(|it| cluster(it).workers.iter_mut().for_each(|worker| worker.busy = 2));
    world.pass(1000);
    assert_eq!(world.told(), "");
    world.lead("plant", ShardState::Running);
    world.pass(1000);
    assert_eq!(world.open(), [("plant", Kind::NoProgress), ("plant", Kind::Lag)]);
}

#[test]
fn a_silent_workers_troubles_close_once_the_cluster_has_lost_it_too() {
    let mut world = World::with_cluster();
    world.job().lag = 7200;
    world.on_workers(|it| it.jobs[0].retained_log = Some(0));
    world.job().retained_log = Some(2 << 30);
    world.pass(1);
    world.hq().jobs[0].retained_log = Some(2 << 30);
    world.running.remove("plant");
    world.pass(90);
    assert!(world.open().contains(&("plant", Kind::Lag)), "it may only be cut off from the monitor");
    cluster(world.hq()).workers[1].is_alive = false;
    world.pass(1);
    assert_eq!(world.open(), [("hq", Kind::LogRetained), ("plant", Kind::NodeSilent)]);
    assert_eq!(world.alert(1).resolved.unwrap().how, Ending::Removed);
}

#[test]
fn a_worker_that_stays_out_of_touch_is_blocked() {
    let mut world = World::with_cluster();
    let lost = Some("NATS refuses the login".to_owned());
    for (problem, lasting, told) in [(&lost, 50, ""), (&None, 10, ""), (&lost, 50, ""), (&lost, 30, "+1")] {
        cluster(world.plant()).problem = problem.clone();
        world.pass(lasting);
        assert_eq!(world.told(), told);
    }
    let alert = world.alert(1);
    assert!(alert.kind == Kind::JobBlocked && alert.job.is_none() && alert.cause.ends_with("refuses the login"));
    world.restart();
    world.pass(10);
    assert_eq!(world.told(), "");
    cluster(world.plant()).problem = None;
    world.pass(1);
    assert_eq!(world.told(), "-1");
}
