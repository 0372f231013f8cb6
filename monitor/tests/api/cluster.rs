//! Jobs that plant and hq share, as the workers of a cluster.

use ferry_monitor::Role;
use ferry_protocol::monitor::{Cluster, ClusterJob, Event, Heartbeat, Job, Shard, State, Verification, Worker};
use jiff::Timestamp;
use reqwest::Method;
use serde_json::json;

use crate::harness::{Ask, Site, ended, heartbeat, job, run};

fn worker(problem: Option<&str>, jobs: Vec<ClusterJob>) -> Heartbeat {
    let workers = ["hq", "plant"].map(|name| Worker { name: name.into(), is_alive: true, ..Worker::default() }).into();
    let cluster = Some(Cluster { name: "works".into(), problem: problem.map(Into::into), workers, jobs });
    Heartbeat {
        cluster,
        ..heartbeat([Job { is_in_cluster: true, to: vec!["dmz:a".into()], ..job("orders") }, job("own")])
    }
}

fn led_by_hq(shard_count: u32) -> Vec<ClusterJob> {
    let shards = (1..=shard_count).map(|number| Shard { number, ..Shard::default() }).collect();
    let (name, worker) = ("orders".into(), Some("hq".into()));
    vec![ClusterJob { name, run: Some(7), worker, shard_count, shards_done: 0, shards }]
}

#[test]
fn a_run_on_another_worker_shows_while_this_one_is_in_touch() {
    let site = Site::start("");
    site.beat("plant", worker(None, led_by_hq(2)));
    let listed = site.wait_for("jobs", |jobs| jobs["items"][0]["state"] == "running")["items"][0].clone();
    assert_eq!((&listed["cluster"]["worker"], &listed["cluster"]["shards"]), (&json!("hq"), &json!([])));
    assert_eq!(site.get("nodes/plant/jobs/orders")["cluster"]["shards"][1]["number"], 2);
    assert_eq!(site.get("nodes/plant")["heartbeat"]["cluster"]["name"], "works");
    let metrics = site.request_as(Role::Viewer, Method::GET, "/metrics").reply().text;
    assert!(metrics.contains(r#"ferry_job_running{node="plant",job_name="orders"} 1"#), "{metrics}");

    site.beat("plant", worker(Some("NATS is down"), led_by_hq(2)));
    let detail = site.get("nodes/plant/jobs/orders");
    assert_eq!(json!([detail["state"], detail["cluster"], detail["node_health"]]), json!(["idle", null, "troubled"]));
}

#[test]
fn the_last_run_and_verification_are_the_clusters() {
    let site = Site::start("");
    let end = |node, state: State| {
        site.beat(node, worker(None, Vec::new()));
        let (job, to, time, is_match) = ("orders".into(), "dmz:a".into(), Timestamp::now(), state.is_success());
        let verified = Event::Verified(Verification { job, to, time, is_match, tables: Vec::new() });
        site.record(node, [ended(run("orders", 1, state, 0)), ended(run("own", 2, state, 0)), verified]);
    };
    let seen = |job: &str| {
        let it = site.get(&format!("nodes/plant/jobs/{job}"));
        json!([it["state"], it["last_run"]["state"], it["last_run_on"], it["verifications"][0]["is_match"]])
    };
    end("plant", State::Failed);
    assert_eq!(seen("orders"), json!(["troubled", "failed", null, false]));
    site.wait_for("overview", |overview| overview["alerts"]["open"] == 3);
    end("hq", State::Applied);
    assert_eq!(seen("orders"), json!(["idle", "applied", "hq", true]));
    assert_eq!(seen("own"), json!(["troubled", "failed", null, null]));
    site.wait_for("overview", |overview| overview["alerts"]["open"] == 1 && overview["jobs"]["troubled"] == 1);
}

#[test]
fn an_absurd_cluster_is_cut_to_size() {
    let site = Site::start("");
    site.beat("plant", worker(None, led_by_hq(30_000)));
    let node = site.get("nodes/plant");
    assert!(node.to_string().len() < 2 << 20);
    assert_eq!(node["heartbeat"]["cluster"]["jobs"][0]["shard_count"], 30_000);
}
