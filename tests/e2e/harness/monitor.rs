//! The monitor's API, as a script sees it.

use std::net::SocketAddr;

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use super::{Node, PATIENCE, new_address, wait_for};

pub(crate) struct Api {
    pub(crate) url: String,
    pub(crate) token: String,
    client: Client,
}

impl Api {
    /// Makes `host` the monitor of `nodes`, which have their routes already, and gets an admin's token.
    pub(crate) fn set_up(host: &Node, nodes: &[&Node]) -> Self {
        let address = new_address();
        name_monitor(host, nodes);
        host.configure(&format!("[monitor]\nlisten = \"{address}\""));
        Self::at(address, host.spawn("token create tests --role admin").exits(0).trim().to_owned())
    }

    /// As [`set_up`](Self::set_up), for a `host` that once served at `url`.
    pub(crate) fn move_from(url: &str, host: &Node, nodes: &[&Node], token: String) -> Self {
        let address = new_address();
        name_monitor(host, nodes);
        host.edit("node.toml", url.trim_start_matches("http://"), &address.to_string());
        Self::at(address, token)
    }

    fn at(address: SocketAddr, token: String) -> Self {
        let client = Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
        Self { url: format!("http://{address}"), token, client }
    }

    /// Without a token. `path` is below `/api/v1/`.
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}/api/v1/{path}", self.url))
    }

    /// Null while the monitor is down, or if it refuses.
    pub(crate) fn get(&self, path: &str) -> Value {
        let response = self.request(Method::GET, path).bearer_auth(&self.token).send();
        response.and_then(|response| response.error_for_status()?.json()).unwrap_or_default()
    }

    /// Waits for the node's answer.
    #[track_caller]
    pub(crate) fn command(&self, method: Method, path: &str) -> Value {
        let response = self.request(method, &format!("{path}?wait=50")).bearer_auth(&self.token).send().unwrap();
        assert_eq!(response.status(), 200, "{}", response.text().unwrap());
        response.json().unwrap()
    }

    /// Fetches `path` until the reply is as wanted, and returns it.
    #[track_caller]
    pub(crate) fn wait_for(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut reply = Value::Null;
        wait_for(&format!("{path} to be as expected"), || {
            reply = self.get(path);
            holds(&reply)
        });
        reply
    }
}

fn name_monitor(host: &Node, nodes: &[&Node]) {
    for node in nodes {
        node.write("routes.toml", format!("monitor = \"{}\"\n{}", host.name, node.read("routes.toml")));
    }
}
