//! `[cluster]` in `node.toml`, and what `cluster = true` asks of a job.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use ferry_pipeline::Share;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::document::{ConfigError, Document};
use super::job::{Job, Origin};
use super::values::{List, Parsed, Span, check_name, short_hash};
use crate::Folder;
use crate::folder::resolve;

const SLOTS: u32 = 2;
const MAX_SLOTS: u32 = 64;
const SHARDS: u32 = 8;
const LEASE: Duration = Duration::from_secs(10);
const LEASES: std::ops::RangeInclusive<Duration> = Duration::from_secs(2)..=Duration::from_mins(10);
const NATS_PORT: u16 = 4222;
const RECIPE: [&str; 5] = ["source", "steps", "target", "params", "on_error"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ClusterEntry {
    url: Option<Spanned<List<String>>>,
    name: Option<Spanned<String>>,
    slots: Option<Spanned<u32>>,
    lease: Option<Spanned<Parsed<Span>>>,
    replicas: Option<Spanned<usize>>,
    credentials: Option<PathBuf>,
    ca: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Cluster {
    pub(crate) name: Option<String>,
    /// `None` if an outside scheduler shares out the work.
    pub(crate) nats: Option<Nats>,
    /// How many shards this node works on at once.
    pub(crate) slots: u32,
    /// A worker that is silent for this long is given up.
    pub(crate) lease: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Nats {
    /// Each is `host:port`.
    pub(crate) servers: Vec<String>,
    pub(crate) needs_tls: bool,
    pub(crate) login: Option<Login>,
    pub(crate) ca: Option<PathBuf>,
    /// This node's certificate and its key.
    pub(crate) identity: Option<(PathBuf, PathBuf)>,
    /// `None` is three on a cluster of servers, and otherwise one.
    pub(crate) replicas: Option<usize>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Login {
    Password(String, String),
    Token(String),
    /// A `.creds` file.
    File(PathBuf),
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Login")
    }
}

/// How a job with `cluster = true` is shared.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Sharing {
    pub(crate) shards: u32,
    /// The workers share out its runs themselves, through NATS.
    pub(crate) is_led: bool,
}

impl Cluster {
    pub(super) fn parse(
        entry: &Spanned<ClusterEntry>,
        document: &Document,
        folder: &Folder,
    ) -> Result<Self, ConfigError> {
        let ClusterEntry { url, name, slots, lease, .. } = entry.get_ref();
        if url.is_none() && name.is_none() {
            return Err(document.error_at(entry, "[cluster] needs the `url` of NATS, or for `--shard` alone a `name`"));
        }
        if let Some(name) = name {
            check_name("a cluster", name.get_ref()).map_err(|message| document.error_at(name, message))?;
        }
        if let Some(slots) = slots.as_ref().filter(|slots| !(1..=MAX_SLOTS).contains(slots.get_ref())) {
            return Err(document.error_at(slots, format!("`slots` is out of range; choose 1 to {MAX_SLOTS}")));
        }
        if let Some(lease) = lease.as_ref().filter(|lease| !LEASES.contains(&lease.get_ref().0.0)) {
            return Err(document.error_at(lease, "`lease` is out of range; choose 2s to 10m"));
        }
        Ok(Self {
            name: name.clone().map(Spanned::into_inner),
            nats: url.as_ref().map(|url| Nats::parse(entry, url, document, folder)).transpose()?,
            slots: slots.as_ref().map_or(SLOTS, |slots| *slots.get_ref()),
            lease: lease.as_ref().map_or(LEASE, |lease| lease.get_ref().0.0),
        })
    }
}

impl Nats {
    fn parse(
        entry: &Spanned<ClusterEntry>,
        urls: &Spanned<List<String>>,
        document: &Document,
        folder: &Folder,
    ) -> Result<Self, ConfigError> {
        let ClusterEntry { replicas, credentials, ca, certificate, key, .. } = entry.get_ref();
        let place = |path: &Option<PathBuf>| path.as_ref().map(|path| folder.path().join(path));
        if certificate.is_some() != key.is_some() {
            return Err(document.error_at(entry, "`certificate` and `key` go together; give both or neither"));
        }
        if let Some(replicas) = replicas.as_ref().filter(|replicas| !(1..=5).contains(replicas.get_ref())) {
            return Err(document.error_at(replicas, "`replicas` is out of range; choose 1 to 5"));
        }
        let mut nats = Self {
            servers: Vec::new(),
            needs_tls: ca.is_some() || certificate.is_some(),
            login: place(credentials).map(Login::File),
            ca: place(ca),
            identity: place(certificate).zip(place(key)),
            replicas: replicas.clone().map(Spanned::into_inner),
        };
        // NATS's own tools take a list with commas.
        let mut each = urls.get_ref().0.iter().flat_map(|list| list.split(','));
        each.try_for_each(|url| nats.add(url.trim())).map_err(|message| document.error_at(urls, message))?;
        if nats.servers.is_empty() { Err(document.error_at(urls, "`url` names no server; add one")) } else { Ok(nats) }
    }

    /// Its errors do not repeat the URL, which may hold a password.
    fn add(&mut self, url: &str) -> Result<(), &'static str> {
        const FORM: &str = "this is no URL of a NATS server; write nats://host:4222, or tls://host:4222 for TLS";
        let url = Url::parse(url).ok().filter(|url| ["nats", "tls"].contains(&url.scheme())).ok_or(FORM)?;
        let is_bare = url.path().len() <= 1 && url.query().is_none() && url.fragment().is_none();
        let host = url.host_str().filter(|_| is_bare).ok_or(FORM)?;
        self.servers.push(format!("{host}:{}", url.port().unwrap_or(NATS_PORT)));
        self.needs_tls |= url.scheme() == "tls";

        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = match (url.username(), url.password()) {
            ("", None) => return Ok(()),
            (token, None) => Login::Token(decode(token)),
            (user, Some(password)) => Login::Password(decode(user), decode(password)),
        };
        if *self.login.get_or_insert_with(|| login.clone()) == login {
            return Ok(());
        }
        Err("there are two different logins, and all servers of a cluster take the same; keep one")
    }
}

impl Sharing {
    pub(super) fn parse(
        job: &Job,
        shards: Option<u32>,
        cluster: Option<&Cluster>,
        document: &Document,
        folder: &Folder,
    ) -> Result<Self, ConfigError> {
        let refuse = |key: &str, message: &str| document.error_at_key(&[key.to_owned()], message);
        let cluster = cluster.ok_or_else(|| refuse("cluster", "node.toml has no [cluster]; add it, or remove this"))?;
        let is_private = |path: PathBuf| resolve(&path).starts_with(resolve(folder.path()));
        let flaw = match &job.source {
            Origin::Nothing => Some("the job only runs actions, which cannot be shared; remove this"),
            _ if job.posts.is_some() => Some("what is posted lies on one node alone; remove this"),
            _ if job.watch => {
                Some("a worker cannot see another machine's writes as they happen; use `every`, not `watch`")
            }
            _ if job.profile().path.is_some_and(is_private) => {
                Some("the job's `path` lies in this node's own folder; name one that all workers share")
            }
            Origin::Rows(flow) if flow.target.origin_column.is_some() && cluster.name.is_none() => {
                Some("`origin_column` is filled with the cluster's name; give [cluster] a `name`")
            }
            _ if cluster.nats.is_none() && job.is_continuous() => {
                Some("a job that follows changes needs a lease; give [cluster] the `url` of NATS")
            }
            _ if cluster.nats.is_none() && job.appends_what_is_new() => Some(
                "each node would append all the rows anew; give [cluster] the `url` of NATS, which keeps the cursor",
            ),
            _ => None,
        };
        flaw.map_or(Ok(()), |flaw| Err(refuse("cluster", flaw)))?;
        let shards = match (shards, job.why_unsplittable()) {
            (Some(2..), Some(why)) => {
                return Err(refuse("shards", &format!("{why}, so one worker does it all; remove this")));
            }
            (Some(shards), _) if Share::new(0, shards).is_none() => {
                return Err(refuse("shards", &format!("`shards` is out of range; choose 1 to {}", Share::MAX_COUNT)));
            }
            (_, Some(_)) => 1,
            (shards, None) => shards.unwrap_or(SHARDS),
        };
        Ok(Self { shards, is_led: cluster.nats.is_some() })
    }
}

/// A hash of all in a job's file that decides which rows arrive and where, whatever the order of its keys.
pub(super) fn recipe(document: &Document) -> Result<u64, ConfigError> {
    let recipe: toml::Table = document.parse_keys(|key| RECIPE.contains(&key))?;
    let mut json = serde_json::to_value(recipe).unwrap_or_default();
    json.sort_all_objects();
    Ok(short_hash(json.to_string().as_bytes()))
}
