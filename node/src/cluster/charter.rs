//! The one record that is not sealed: the cluster's name, and its key, sealed to each node in `routes.toml`.
//!
//! Cursors and ledgers hold keys of rows and names of files, so NATS must not be able to read them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ferry_protocol::crypto::{Locker, PublicKey, SecretKey};
use ferry_transport::Network;
use serde::{Deserialize, Serialize};

use super::store::{Store, Streams, damaged, random};
use crate::{Error, Result};

pub(super) const KEY: &str = "charter";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Charter {
    format: u32,
    name: String,
    /// By the public key that each is for.
    invitations: BTreeMap<String, Invitation>,
}

#[derive(Serialize, Deserialize)]
struct Invitation {
    from: String,
    sealed: String,
}

impl Charter {
    fn secret(&self, own: &SecretKey) -> Option<[u8; 32]> {
        let Invitation { from, sealed } = self.invitations.get(&own.public().to_string())?;
        Locker::between(own, &from.parse().ok()?)?.open(KEY, &BASE64.decode(sealed).ok()?)?.try_into().ok()
    }

    /// Returns whether any key had no invitation.
    fn invite(&mut self, secret: &[u8; 32], network: &Network) -> Result<bool> {
        let is_new = |key: &&PublicKey| !self.invitations.contains_key(&key.to_string());
        let new: Vec<_> = network.nodes.values().filter_map(|node| node.keys.first()).filter(is_new).collect();
        for (key, locker) in new.iter().filter_map(|key| Some((key, Locker::between(&network.key, key)?))) {
            let (from, sealed) = (network.key.public().to_string(), BASE64.encode(locker.seal(KEY, random()?, secret)));
            self.invitations.insert(key.to_string(), Invitation { from, sealed });
        }
        Ok(!new.is_empty())
    }
}

/// Founds the cluster if there is none, and invites the nodes that are new.
pub(super) async fn join(streams: Streams, name: Option<&str>, network: &Network) -> Result<Store> {
    loop {
        let (revision, json) = streams.read(KEY).await?;
        let (mut charter, secret) = if json.is_empty() {
            let name = name.map_or_else(|| format!("{}-cluster", network.me), str::to_owned);
            (Charter { format: FORMAT, name, invitations: BTreeMap::new() }, random()?)
        } else {
            let charter = serde_json::from_slice(&json).ok().filter(|it: &Charter| it.format == FORMAT);
            let charter = charter.ok_or_else(|| damaged("the cluster's charter"))?;
            let secret = [&network.key].into_iter().chain(&network.other_keys).find_map(|own| charter.secret(own));
            (charter, secret.ok_or_else(|| uninvited(&network.me))?)
        };
        let has_news = charter.invite(&secret, network)?;
        let json = serde_json::to_vec(&charter).map_err(|error| Error::Failed(error.to_string()))?;
        if !has_news || streams.swap(KEY, revision, json).await?.is_some() {
            return Ok(Store { streams, name: charter.name, locker: Locker::new(secret) });
        }
    }
}

fn uninvited(me: &str) -> Error {
    Error::Failed(format!(
        "no worker has let {me} into the cluster yet; give a running worker the routes.toml that has this node's key, \
         or give another cluster on the same NATS a `name` of its own"
    ))
}
