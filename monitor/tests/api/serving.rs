//! TLS, the page, headers, limits, metrics and the stream of changes.

use std::io::{BufRead, BufReader, Read};
use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_monitor::testing::listening_on;
use ferry_monitor::{Config, Monitor, Role};
use ferry_protocol::monitor::{Event, Heartbeat, Job, Link, LogLine, State};
use ferry_test_servers::Certificates;
use reqwest::blocking::Client;
use reqwest::{Certificate, Method};

use crate::harness::{Ask, PASSWORD, Site, client, config, ended, heartbeat, job, run};

fn tls(certificates: &Certificates, key: &str) -> String {
    format!("certificate = {:?}\nkey = {:?}", certificates.path("server.pem"), certificates.path(key))
}

fn trusting(certificates: &Certificates) -> Client {
    let authority = Certificate::from_pem(&std::fs::read(certificates.path("ca.pem")).unwrap()).unwrap();
    client().tls_certs_only([authority]).build().unwrap()
}

#[track_caller]
fn wait_until_healthy(client: &Client, url: &str) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while client.get(format!("{url}/healthz")).send().is_err() {
        assert!(Instant::now() < deadline, "{url} does not answer");
        std::thread::sleep(Duration::from_millis(30));
    }
}

#[test]
fn over_tls_the_cookie_is_secure_and_a_renewed_certificate_is_taken_up() {
    let (certificates, renewed) = (Certificates::issue(), Certificates::issue());
    let mut site = Site::start(&tls(&certificates, "server.key"));
    site.client = trusting(&certificates);
    site.add_user("ann", Role::Viewer);
    let login = site.try_login("ann", PASSWORD).header("origin", &site.url).reply();
    let cookie = login.header("set-cookie");
    assert!(cookie.starts_with("__Host-") && cookie.contains("; Secure"), "{cookie}");
    assert_eq!(login.header("strict-transport-security"), "", "it would bind the host's other ports too");
    assert!(site.browser(login).is_logged_in());
    assert!(site.client.get(site.url.replace("https", "http")).send().is_err());

    site.monitor.reconfigure(config(&format!("url = 'https://ferry.example.com'\n{}", tls(&renewed, "server.key"))));
    site.client = trusting(&renewed);
    wait_until_healthy(&site.client, &site.url);
    assert!(site.request(Method::GET, "/").reply().header("strict-transport-security").starts_with("max-age="));
}

#[test]
fn a_monitor_that_cannot_serve_safely_says_why() {
    let (site, certificates) = (Site::start(""), Certificates::issue());
    let fault = |key| config(&tls(&certificates, key)).check(site.folder.path()).unwrap_err().to_string();
    assert!(fault("absent.key").contains("absent.key") && fault("client.key").contains("server.pem"));

    let folder = tempfile::tempdir().unwrap();
    let open = |listen| Monitor::open(folder.path(), listening_on(listen, Config::default()));
    assert!(open(([0, 0, 0, 0], 0).into()).err().unwrap().to_string().contains("needs TLS"));
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let serving =
        open(taken.local_addr().unwrap()).unwrap().serve(Arc::clone(&site.network) as _, std::future::pending());
    let error = tokio::runtime::Runtime::new().unwrap().block_on(serving).unwrap_err();
    assert!(error.to_string().contains("change `listen`"), "{error}");
}

#[test]
fn turning_tls_on_closes_the_plain_port() {
    let (site, certificates) = (Site::start(""), Certificates::issue());
    let listen = site.url.trim_start_matches("http://").parse().unwrap();
    site.get("overview");
    site.monitor.reconfigure(listening_on(listen, config(&tls(&certificates, "server.key"))));
    wait_until_healthy(&trusting(&certificates), &format!("https://{listen}"));
    assert!(site.request(Method::GET, "/healthz").send().is_err());
}

#[test]
fn the_page_is_cached_by_its_tag_and_every_reply_has_strict_headers() {
    let site = Site::start("");
    let page = site.request(Method::GET, "/").reply();
    assert_eq!((page.status, page.header("content-type")), (200, "text/html; charset=utf-8"));
    site.request(Method::GET, "/").header("if-none-match", page.header("etag")).reply().expect(304);
    let missing = site.request(Method::GET, "/..%2f..%2fCargo.toml").reply();
    missing.refuses(404, "nothing at this address");
    let wrong_method = site.request(Method::PUT, "nodes").reply();
    wrong_method.refuses(405, "does not take PUT");
    for reply in [&page, &missing, &wrong_method, &site.request(Method::GET, "nodes").reply()] {
        let policy = reply.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
        assert_eq!(reply.header("x-content-type-options"), "nosniff");
        assert_eq!(reply.header("cache-control"), if reply.status == 200 { "no-cache" } else { "no-store" });
    }
}

#[test]
fn gzip_is_for_those_who_ask_for_it() {
    let site = Site::start("");
    let fetch = |offer| site.request(Method::GET, "openapi.json").header("accept-encoding", offer).send().unwrap();
    let mut unpacked = String::new();
    flate2::read::GzDecoder::new(fetch("br, gzip;q=0.5")).read_to_string(&mut unpacked).unwrap();
    assert_eq!(unpacked, fetch("gzip;q=0").text().unwrap());
}

#[test]
fn large_deep_and_malformed_bodies_are_refused() {
    let site = Site::start("");
    let post = |path, body: String| {
        site.request_as(Role::Admin, Method::POST, path).header("content-type", "application/json").body(body).reply()
    };
    post("session", " ".repeat((16 << 10) + 1)).refuses(413, "too large");
    post("routes/check", " ".repeat((2 << 20) + 1)).refuses(413, "too large");
    post("nodes/plant/commands", "[".repeat(10_000)).refuses(400, "recursion limit");
    post("nodes/plant/commands", String::new()).refuses(400, "needs a body");
    post("session", "{}".into()).refuses(400, "send `name` and `password`");
}

#[test]
fn one_address_cannot_take_all_the_connections() {
    let site = Site::start("");
    let crowder = client().local_address(IpAddr::from([127, 0, 0, 2])).build().unwrap();
    let follow = || crowder.get(format!("{}/api/v1/changes", site.url)).bearer_auth(site.token(Role::Viewer)).send();
    let held: Vec<_> = (0..100).map(|_| follow().unwrap()).collect();
    assert!(follow().is_err());
    site.get("overview");
    drop(held);
    wait_until_healthy(&crowder, &site.url);
}

#[test]
fn metrics_describe_nodes_links_and_jobs() {
    let site = Site::start("");
    let links = vec![Link { neighbour: "dmz".into(), up: true, sent: 77, ..Link::default() }];
    site.beat("plant", Heartbeat { links, ..heartbeat([Job { lag: 42, ..job("docs") }]) });
    site.record("plant", [ended(run("docs", 1, State::Failed, 5))]);
    site.wait_for("overview", |overview| overview["jobs"]["troubled"] == 1);
    let metrics = site.request_as(Role::Viewer, Method::GET, "/metrics").reply().text;
    for line in [
        "# TYPE ferry_node_up gauge",
        r#"ferry_node_up{node="plant"} 1.0"#,
        r#"ferry_node_up{node="dmz"} 0.0"#,
        r#"ferry_link_sent_bytes_total{node="plant",neighbour="dmz"} 77"#,
        r#"ferry_job_lag_seconds{node="plant",job_name="docs"} 42.0"#,
        r#"ferry_job_last_run_applied{node="plant",job_name="docs"} 0.0"#,
        r#"ferry_runs_failed_total{node="plant"} 1"#,
        "# EOF",
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line} is not in:\n{metrics}");
    }
}

#[test]
fn changes_are_told_once_they_can_be_fetched_and_end_with_the_session() {
    let site = Site::start("");
    site.add_user("ann", Role::Viewer);
    let browser = site.log_in("ann");
    let lines = BufReader::new(browser.request(Method::GET, "changes").send().unwrap()).lines();
    let mut events = lines.filter_map(|line| line.unwrap().strip_prefix("data: ").map(str::to_owned));
    assert_eq!(events.next().unwrap(), r#"["nodes","jobs","runs","logs","alerts","commands","audit","routes"]"#);

    site.record("plant", [Event::Log(LogLine::default())]);
    assert!(!events.find(|event| event.contains("logs")).unwrap().contains("runs"));
    site.beat("plant", heartbeat([job("docs")]));
    assert!(events.by_ref().take(5).any(|event| event.contains("jobs") && !site.column("jobs", "/job").is_empty()));

    browser.request(Method::DELETE, "session").reply().expect(204);
    assert!(events.take(20).count() < 20);
}
