//! Logins, TLS, who may write in a cluster's name, and the settings that are refused.

use ferry_test_servers::{Certificates, Nats};

use super::{Crew, nats};
use crate::harness::{assert_says, skip, wait_for};

#[test]
fn workers_log_in_over_tls_and_a_wrong_password_is_named_without_being_shown() {
    let certificates = Certificates::issue();
    let Some(nats) = Nats::start_guarded(&certificates, "ferry", "s3cr@t") else {
        return skip("nats-server is not installed");
    };
    let [ca, certificate, key] = ["ca.pem", "client.pem", "client.key"].map(|file| certificates.path(file));
    let url = format!("tls://ferry:s3cr%40t@{}", nats.addresses()[0]);
    let settings = format!("[cluster]\nurl = {url:?}\nca = {ca:?}\ncertificate = {certificate:?}\nkey = {key:?}");
    let Some(crew) = Crew::new(&settings) else { return };
    let [one, two, three] = &crew.workers;
    crew.fill(10);
    crew.job("cluster = true\nshards = 2", "tables = [\"item\"]", "");
    crew.start_only(&[one]);
    assert_says(&one.ok("check"), &["with JetStream", "(NATS)"]);
    one.ok("run sync");
    crew.assert_same("item");

    two.edit("node.toml", "s3cr%40t", "wr0ng");
    let said = two.fails(1, "check");
    assert!(said.contains("authorization") && !said.contains("wr0ng"), "{said}");
    three.edit("node.toml", &format!("ca = {ca:?}"), "");
    assert_says(&three.fails(1, "check"), &["certificate"]);
}

#[test]
fn a_cluster_takes_over_a_nodes_tables_only_if_the_inbox_says_so() {
    let Some(nats) = nats(Nats::start) else { return };
    let Some(crew) = Crew::new(&format!("[cluster]\nurl = \"{}\"\nname = \"one\"", nats.url())) else { return };
    let [one, two, _] = &crew.workers;
    crew.fill(10);
    crew.job("", "tables = [\"item\"]", "");
    crew.start_only(&[one, two]);
    one.ok("run sync");
    one.stop();

    crew.add(11, 20);
    crew.job("cluster = true\nshards = 2", "tables = [\"item\"]", "");
    assert_says(&two.fails(1, "run sync"), &["two is not allowed to write to \"rows\" as one", "clusters ="]);
    crew.hq.configure("clusters = { one = [\"one\", \"two\"] }");
    crew.wait_until_same("item");

    one.edit("jobs/sync.toml", "[\"item\"]", "[\"item\"]\ncolumns = [\"id\"]");
    one.start();
    wait_for("the other file to show", || two.ok("status").contains("has another file for job sync"));
}

#[test]
fn what_a_cluster_cannot_do_is_refused_with_a_remedy() {
    let node = crate::harness::trio().into_iter().next().unwrap();
    let tables = "[source]\nconnection = \"db\"\ntables = [\"t\"]";
    node.configure("[connections.db]\nurl = \"postgres://localhost/db\"");
    let refusal = |job: &str| {
        node.write("jobs/j.toml", format!("cluster = true\n{job}\n[target]\nto = \"hq:files\""));
        node.fails(2, "check --offline")
    };
    assert_says(&refusal(tables), &["j.toml:1", "no [cluster]"]);
    node.configure("[cluster]\nurl = \"nats://localhost\"");
    assert_says(&refusal(&format!("shards = 5000\n{tables}")), &["j.toml:2", "1 to 4096"]);
    assert_says(&refusal(&format!("shards = 2\n{tables}\nmode = \"log\"")), &["stay in their order"]);
    assert_says(&refusal("[source]\npath = \"out\""), &["all workers share"]);
    assert_says(&refusal("watch = true\n[source]\npath = \"/srv/out\""), &["use `every`"]);
    node.edit("node.toml", "nats://localhost", "http://u:pa55@localhost");
    let said = refusal(tables);
    assert!(said.contains("write nats://") && !said.contains("pa55"), "{said}");
}
