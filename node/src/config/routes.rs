//! `routes.toml`: the same on every node, with nothing secret in it.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::time::Duration;

use ferry_protocol::crypto::{Cipher, Passphrase, PublicKey, SecretKey};
use ferry_protocol::folder::Shape;
use ferry_protocol::monitor::Direction;
use ferry_protocol::switch::Topology;
use ferry_protocol::wire::PacketSize;
use ferry_protocol::{NodeId, monitor};
use ferry_transport::{Link, LinkFolder, Member, Network, Window, spell_hash};
use serde::Deserialize;
use toml::Spanned;

use super::document::{ConfigError, Document, suggest, variable};
use super::folders::Folders;
use super::node::NodeFile;
use super::oversight::{Way, share_of_way};
use super::values::{Endpoint, Parsed, Rate, Size, check_name, short_hash};

/// Routine reports to the monitor take at most one part in this many of a link's `rate`.
const REPORTS_SHARE: u64 = 20;
/// How many files of each batch a one-way folder may lose, unless its link says otherwise.
const REPAIR: u8 = 4;

type Name = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RoutesFile {
    packet_size: Option<Spanned<Parsed<Size>>>,
    monitor: Option<Name>,
    nodes: BTreeMap<Name, NodeEntry>,
    #[serde(default)]
    links: Vec<LinkEntry>,
    #[serde(default)]
    routes: Vec<RouteEntry>,
    #[serde(default)]
    ciphers: Vec<CipherEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NodeEntry {
    key: Spanned<Parsed<PublicKey>>,
    #[serde(default)]
    old_keys: Vec<Spanned<Parsed<PublicKey>>>,
    address: Option<Parsed<Endpoint>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LinkEntry {
    from: Name,
    to: Name,
    address: Option<Parsed<Endpoint>>,
    cost: Option<NonZeroU32>,
    rate: Option<Parsed<Rate>>,
    window: Option<Parsed<Window>>,
    folder: Option<Name>,
    #[serde(default)]
    one_way: bool,
    repair: Option<Spanned<u64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RouteEntry {
    at: Name,
    to: Name,
    via: Vec<Name>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CipherEntry {
    between: Spanned<Vec<Name>>,
    cipher: Spanned<CipherName>,
    passphrase_env: Option<Name>,
}

#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "kebab-case")]
enum CipherName {
    #[serde(rename = "aes-256-gcm")]
    Aes256Gcm,
    Sm4Gcm,
    DesCbc,
}

/// The file and what it says, for one node to work out its own view of.
pub(super) struct Routes<'a> {
    document: &'a Document,
    file: RoutesFile,
}

/// Reads a draft from the monitor as every node would. It may use only the variables that the file `in_force` does.
pub(crate) fn check_draft(toml: &str, in_force: &str) -> Result<monitor::Routes, ConfigError> {
    let lines = in_force.lines().filter(|line| !line.trim_start().starts_with('#'));
    let variables =
        lines.flat_map(|line| line.split("${").skip(1)).filter_map(|rest| Some(rest.split_once('}')?.0.into()));
    let document = Document::new("routes.toml".into(), toml.to_owned()).with_variables(variables);
    let routes = Routes::parse(&document)?;
    // No node has this name, so only what is wrong for all of them shows.
    routes.members("").and(routes.links("", &Folders::new())).and(routes.packet_size())?;
    routes.summary()
}

impl<'a> Routes<'a> {
    pub(super) fn parse(document: &'a Document) -> Result<Self, ConfigError> {
        Ok(Self { document, file: document.parse()? })
    }

    pub(super) fn network(
        &self,
        node: &NodeFile,
        folders: &Folders,
        newest: SecretKey,
        older: Vec<SecretKey>,
    ) -> Result<Network, ConfigError> {
        let me = node.name.get_ref();
        let absent = || self.document.error(format!("there is no [nodes.{me}]; add it, with the key from `ferry key`"));
        let own = self.file.nodes.get(me.as_str()).ok_or_else(absent)?;
        let (key, other_keys) = self.own_keys(me, own, newest, older)?;
        let (nodes, (topology, links)) = (self.members(me)?, self.links(me, folders)?);

        let address = node.listen.as_ref().or(own.address.as_ref()).map(|Parsed(Endpoint(address))| address.clone());
        let caller = links.iter().find(|(_, link)| link.is_dialled_in());
        if let (Some((caller, _)), None) = (caller, &address) {
            let message = format!(
                "{caller} dials {me}, which listens nowhere; give it an `address`, or set `listen` in node.toml"
            );
            return Err(self.document.error(message));
        }
        Ok(Network {
            me: me.clone(),
            key,
            other_keys,
            nodes,
            topology,
            listen: address.filter(|_| caller.is_some()),
            links,
            packet_size: self.packet_size()?,
            spool_limit: node.spool_limit(),
            retention: node.retention(),
            time_zone: node.time_zone(),
            routes_hash: self.hash(),
        })
    }

    pub(super) fn summary(&self) -> Result<monitor::Routes, ConfigError> {
        let (file, text) = (&self.file, |name: &Name| name.get_ref().clone());
        file.monitor.as_ref().map(|monitor| self.id(monitor)).transpose()?;
        Ok(monitor::Routes {
            toml: self.document.text().to_owned(),
            hash: spell_hash(self.hash()),
            monitor: file.monitor.as_ref().map(text),
            nodes: file.nodes.keys().map(text).collect(),
            links: file.links.iter().map(|link| (text(&link.from), text(&link.to))).collect(),
        })
    }

    /// How often the node may send the monitor a packet.
    pub(super) fn packet_gap(&self, network: &Network) -> Duration {
        let ways = self.file.links.iter().map(|LinkEntry { from, to, cost, rate, .. }| Way {
            ends: [from.get_ref(), to.get_ref()],
            cost: cost.map_or(1, NonZeroU32::get).into(),
            rate: rate.map(|rate| rate.0.0.get()),
        });
        let ways: Vec<_> = ways.collect();
        let share = self.file.monitor.as_ref().and_then(|monitor| share_of_way(&ways, &network.me, monitor.get_ref()));
        let cost = network.packet_size.bytes() as u64 * REPORTS_SHARE;
        share.map_or(Duration::ZERO, |share| Duration::from_millis(cost * 1000 / share.max(1)))
    }

    /// The key that the routes name, and the others that may have packets on their way here.
    fn own_keys(
        &self,
        me: &str,
        entry: &NodeEntry,
        newest: SecretKey,
        older: Vec<SecretKey>,
    ) -> Result<(SecretKey, Vec<SecretKey>), ConfigError> {
        let named = |key: &SecretKey| entry.keys().position(|named| named.get_ref().0 == key.public());
        let mut keys: Vec<_> = older.into_iter().filter(|key| named(key).is_some()).chain([newest]).collect();
        let best = keys.iter().enumerate().filter_map(|(at, key)| Some((named(key)?, at))).min();
        let message = format!("this is not the key that {me} holds; replace it with the line that `ferry key` prints");
        let (_, at) = best.ok_or_else(|| self.document.error_at(&entry.key, message))?;
        Ok((keys.remove(at), keys))
    }

    fn members(&self, me: &str) -> Result<BTreeMap<String, Member>, ConfigError> {
        let (mut members, mut owners) = (BTreeMap::new(), BTreeMap::new());
        for (name, entry) in &self.file.nodes {
            check_name("a node", name.get_ref()).map_err(|message| self.document.error_at(name, message))?;
            for key in entry.keys() {
                if let Some(other) = owners.insert(key.get_ref().0, name).filter(|other| *other != name) {
                    let message = format!("{other} has this key too; give each node its own, from `ferry init`");
                    return Err(self.document.error_at(key, message));
                }
            }
            let keys = entry.keys().map(|key| key.get_ref().0).collect();
            members.insert(name.get_ref().clone(), Member { keys, cipher: Cipher::default() });
        }

        let mut pairs = BTreeSet::new();
        for entry in &self.file.ciphers {
            let [a, b] = &entry.between.get_ref()[..] else {
                return Err(self.document.error_at(&entry.between, "`between` must name exactly two nodes"));
            };
            self.claim_pair(&mut pairs, a, b, "a cipher")?;
            let other = [(a, b), (b, a)].into_iter().find(|(one, _)| one.get_ref() == me).map(|(_, other)| other);
            let cipher = self.cipher(entry, [self.id(a)?, self.id(b)?], other.is_some())?;
            other
                .and_then(|other| members.get_mut(other.get_ref()))
                .into_iter()
                .for_each(|it| it.cipher = cipher.clone());
        }
        Ok(members)
    }

    /// Only the two ends need the passphrase.
    fn cipher(&self, entry: &CipherEntry, ends: [NodeId; 2], is_an_end: bool) -> Result<Cipher, ConfigError> {
        match (*entry.cipher.get_ref(), &entry.passphrase_env) {
            (CipherName::DesCbc, Some(name)) if is_an_end => match variable(name.get_ref()) {
                Ok(text) if !text.is_empty() => Ok(Cipher::DesCbc(Passphrase::new(&text, ends))),
                Ok(_) => Err(self.document.error_at(name, format!("the passphrase in {name} is empty; set one"))),
                Err(message) => Err(self.document.error_at(name, format!("no passphrase: {message}"))),
            },
            (CipherName::DesCbc, None) => {
                Err(self.document.error_at(&entry.cipher, "des-cbc needs `passphrase_env`; add it"))
            }
            (CipherName::DesCbc, Some(_)) | (CipherName::Aes256Gcm, None) => Ok(Cipher::Aes256Gcm),
            (CipherName::Sm4Gcm, None) => Ok(Cipher::Sm4Gcm),
            (_, Some(name)) => Err(self.document.error_at(name, "only des-cbc takes a passphrase; remove this line")),
        }
    }

    fn links(&self, me: &str, folders: &Folders) -> Result<(Topology, BTreeMap<String, Link>), ConfigError> {
        let (mut topology, mut links, mut pairs) = (Topology::default(), BTreeMap::new(), BTreeSet::new());
        for entry @ LinkEntry { from, to, .. } in &self.file.links {
            self.claim_pair(&mut pairs, from, to, "a link, and it carries data both ways unless it is `one_way`")?;
            let (a, b, cost) = (self.id(from)?, self.id(to)?, entry.cost.map_or(1, NonZeroU32::get));
            if entry.one_way {
                topology.link_one_way(a, b, cost)
            } else {
                topology.link(a, b, cost)
            }
            if entry.folder.is_some() {
                topology.mark_folder(a, b);
            }
            let neighbour = if from.get_ref() == me { to } else { from };
            links.extend(self.link(entry, me, folders)?.map(|link| (neighbour.get_ref().clone(), link)));
        }

        let mut pinned = BTreeSet::new();
        for RouteEntry { at, to, via } in &self.file.routes {
            let hops = via.iter().map(|hop| self.id(hop)).collect::<Result<_, _>>()?;
            topology.pin(self.id(at)?, self.id(to)?, hops);
            let is_next = |hop: &Name| topology.has_link(NodeId::of(at.get_ref()), NodeId::of(hop.get_ref()));
            if let Some(hop) = via.iter().find(|hop| !is_next(hop)) {
                return Err(self
                    .document
                    .error_at(hop, format!("{at} has no link to {hop}; `via` lists next hops only")));
            }
            if !pinned.insert((at, to)) {
                return Err(self.document.error_at(at, format!("{at} already has a route to {to}; join the two")));
            }
        }
        Ok((topology, links))
    }

    /// The link as node `me` has it, if that is one of its ends.
    fn link(&self, entry: &LinkEntry, me: &str, folders: &Folders) -> Result<Option<Link>, ConfigError> {
        let LinkEntry { from, to, address, rate, window, .. } = entry;
        let (is_from, is_an_end) = (from.get_ref() == me, from.get_ref() == me || to.get_ref() == me);
        let link = Link {
            rate: rate.map(|rate| rate.0.0),
            window: window.map(|window| window.0),
            direction: entry.one_way.then_some(if is_from { Direction::Out } else { Direction::In }),
            ..Link::default()
        };
        let repair = self.repair(entry)?;
        let Some(name) = &entry.folder else {
            let address = address.as_ref().or_else(|| self.file.nodes.get(to)?.address.as_ref());
            let undialable =
                || self.document.error_at(to, format!("{from} dials {to}, which has no `address`; add one"));
            let Parsed(Endpoint(address)) = address.ok_or_else(undialable)?;
            return Ok(is_an_end.then(|| Link { dial: is_from.then(|| address.clone()), ..link }));
        };

        check_name("a folder", name.get_ref()).map_err(|message| self.document.error_at(name, message))?;
        if address.is_some() {
            return Err(self.document.error_at(name, "nobody dials a folder link; remove `address` or `folder`"));
        }
        match folders.get(name.get_ref()) {
            _ if !is_an_end => Ok(None),
            Some(folder) => Ok(Some(Link { folder: Some(LinkFolder { repair, ..folder.clone() }), ..link })),
            None => {
                let remedy = format!("add its path under [folders] there, like {name} = \"/mnt/{name}\"");
                Err(self.document.error_at(name, format!("node.toml on {me} has no folder \"{name}\"; {remedy}")))
            }
        }
    }

    fn repair(&self, entry: &LinkEntry) -> Result<u8, ConfigError> {
        let Some(repair) = &entry.repair else { return Ok(if entry.one_way { REPAIR } else { 0 }) };
        if entry.folder.is_none() {
            return Err(self.document.error_at(repair, "only a folder link has repair files; remove this line"));
        }
        let files = u8::try_from(*repair.get_ref()).ok().filter(|&files| files <= Shape::MAX_REPAIRS);
        files.ok_or_else(|| self.document.error_at(repair, format!("`repair` must be at most {}", Shape::MAX_REPAIRS)))
    }

    fn claim_pair<'n>(
        &self,
        pairs: &mut BTreeSet<BTreeSet<&'n Name>>,
        a: &'n Name,
        b: &'n Name,
        what: &str,
    ) -> Result<(), ConfigError> {
        if a == b {
            return Err(self.document.error_at(b, format!("both ends are {a}; name two different nodes")));
        }
        let is_first = pairs.insert(BTreeSet::from([a, b]));
        if is_first {
            Ok(())
        } else {
            Err(self.document.error_at(a, format!("{a} and {b} already have {what}; remove one")))
        }
    }

    fn id(&self, name: &Name) -> Result<NodeId, ConfigError> {
        if self.file.nodes.contains_key(name) {
            return Ok(NodeId::of(name.get_ref()));
        }
        let advice = suggest(name.get_ref(), self.file.nodes.keys().map(|name| name.get_ref().as_str()));
        Err(self.document.error_at(name, format!("there is no [nodes.{name}]; {advice}")))
    }

    fn packet_size(&self) -> Result<PacketSize, ConfigError> {
        let Some(size) = &self.file.packet_size else { return Ok(PacketSize::default()) };
        let range =
            format!("packet_size must lie between {}KiB and {}KiB", PacketSize::MIN >> 10, PacketSize::MAX >> 10);
        usize::try_from(size.get_ref().0.0)
            .ok()
            .and_then(PacketSize::new)
            .ok_or_else(|| self.document.error_at(size, range))
    }

    /// Of what the file says, so that comments, layout and line endings make no difference. `docs/protocol.md` defines it.
    fn hash(&self) -> u64 {
        let mut content = self.document.parse::<serde_json::Value>().unwrap_or_default();
        content.sort_all_objects();
        short_hash(content.to_string().as_bytes())
    }
}

impl NodeEntry {
    fn keys(&self) -> impl Iterator<Item = &Spanned<Parsed<PublicKey>>> {
        [&self.key].into_iter().chain(&self.old_keys)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_of_sorted_json() {
        let toml = "nodes = {}\n# a note\n[[links]]\nto = 'b'\nfrom = '港'\none_way = true\ncost = 0x10\n";
        let document = Document::new("routes.toml".into(), toml.to_owned());
        let json = r#"{"links":[{"cost":16,"from":"港","one_way":true,"to":"b"}],"nodes":{}}"#;
        assert_eq!(Routes::parse(&document).unwrap().hash(), short_hash(json.as_bytes()));
    }
}
