//! The OpenAPI document is current, and every route guards itself as the document says.

use std::collections::BTreeSet;

use ferry_monitor::Role;
use reqwest::Method;

use crate::harness::{Ask, Site};

/// Each operation's method, path, and least role, unless it is open.
fn operations() -> Vec<(Method, String, Option<Role>)> {
    let (document, mut operations) = (ferry_monitor::testing::openapi(), Vec::new());
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let role = operation["security"][0]["token"][0].as_str().map(|role| role.parse().unwrap());
            operations.push((method.to_uppercase().parse().unwrap(), path.clone(), role));
        }
    }
    operations
}

#[test]
fn the_committed_document_is_current() {
    let (path, document) = (concat!(env!("CARGO_MANIFEST_DIR"), "/openapi.json"), ferry_monitor::testing::openapi());
    let text = format!("{document:#}\n");
    if std::env::var_os("FERRY_BLESS").is_some() {
        std::fs::write(path, &text).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == text, "openapi.json is stale; run this with FERRY_BLESS=1");
    for name in text.split("\"#/components/schemas/").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(document["components"]["schemas"][name].is_object(), "the schema {name} is missing");
    }
    let ids: BTreeSet<_> = text.lines().filter(|line| line.contains("\"operationId\"")).collect();
    assert_eq!(ids.len(), operations().len(), "two handlers have one name");
    assert_eq!(Site::start("").request(Method::GET, "openapi.json").reply().expect(200), document);
}

#[test]
fn only_three_routes_are_open() {
    let open = operations().into_iter().filter(|(.., role)| role.is_none());
    let open: Vec<_> = open.map(|(method, path, _)| format!("{method} {path}")).collect();
    assert_eq!(open, ["GET /api/v1/openapi.json", "POST /api/v1/session", "GET /healthz"]);
}

#[test]
fn every_other_route_refuses_strangers_lower_roles_and_forged_requests() {
    let site = Site::start("");
    site.add_user("ann", Role::Admin);
    let browser = site.log_in("ann");
    for (method, path, least) in operations() {
        let Some(least) = least else { continue };
        let path: Vec<_> = path.split('/').map(|part| if part.starts_with('{') { "1" } else { part }).collect();
        let path = path.join("/") + "?wait=0";
        let request = || site.request(method.clone(), &path);
        let status = |request: reqwest::blocking::RequestBuilder| request.send().unwrap().status().as_u16();

        assert_eq!(status(request()), 401, "{method} {path}");
        assert_eq!(status(request().bearer_auth("ferry_wrong")), 401, "{method} {path}");
        assert_eq!(status(request().header("cookie", "ferry_session=wrong")), 401, "{method} {path}");
        if method != Method::GET {
            assert_eq!(status(request().header("cookie", &browser.cookie)), 403, "{method} {path}");
        }
        for role in [Role::Viewer, Role::Operator, Role::Admin] {
            let status = status(request().bearer_auth(site.token(role)));
            assert_eq!(status == 403, role < least, "{role} got {status} for {method} {path}");
            assert!(status != 401 && status < 500, "{role} got {status} for {method} {path}");
        }
    }
}
