//! The node's key file: one private key a line, newest last, readable by its owner alone.

use std::fs::{self, File};
use std::io::Write;

use ferry_platform::permissions;
use ferry_protocol::crypto::{PublicKey, SecretKey};

use crate::config::{self, ConfigError, Document, Snapshot};
use crate::{Error, Folder, Result};

const NODE_TOML: &str = include_str!("config/node.template.toml");

/// Sets up a node's folder. Whatever is already there stays as it is.
pub fn init(folder: &Folder, name: &str) -> Result<PublicKey> {
    config::check_name("a node", name).map_err(Error::Usage)?;
    if folder.key().exists() {
        return Err(Error::Usage(format!(
            "{} already holds a node, and its key is never overwritten; `ferry key` prints the public key",
            folder.path().display()
        )));
    }
    let written = fs::read_to_string(folder.node_toml()).ok().and_then(|text| text.parse::<toml::Table>().ok());
    if let Some(other) = written.as_ref().and_then(|file| file.get("name")?.as_str()).filter(|&other| other != name) {
        return Err(Error::Usage(format!("node.toml here names the node {other}; use that name, or another folder")));
    }
    fs::create_dir_all(folder.jobs()).map_err(Error::io(folder.path()))?;
    if !folder.node_toml().exists() {
        fs::write(folder.node_toml(), NODE_TOML.replace("{name}", name)).map_err(Error::io(&folder.node_toml()))?;
    }
    add_key(folder, Vec::new())
}

/// The public half of the newest key.
pub fn newest(folder: &Folder) -> Result<PublicKey> {
    Ok(parse(&Document::read(folder.key())?)?.0.public())
}

/// Adds a new key and keeps the others. Returns the key in force, and the new one.
pub fn rotate(folder: &Folder) -> Result<(PublicKey, PublicKey)> {
    let (newest, mut keys) = parse(&Document::read(folder.key())?)?;
    let in_force = Snapshot::take(folder).setup(folder).map_or(newest.public(), |setup| setup.network.key.public());
    keys.push(newest);
    Ok((in_force, add_key(folder, keys)?))
}

/// The newest key, and the ones before it.
pub(crate) fn parse(file: &Document) -> std::result::Result<(SecretKey, Vec<SecretKey>), ConfigError> {
    let lines = file.text().trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty());
    let keys = lines.map(str::parse).collect::<std::result::Result<Vec<SecretKey>, _>>();
    let mut keys = keys.map_err(|error| file.error(error))?;
    let newest = keys.pop().ok_or_else(|| file.error("it holds no key; restore it from a backup"))?;
    Ok((newest, keys))
}

fn add_key(folder: &Folder, mut keys: Vec<SecretKey>) -> Result<PublicKey> {
    let (path, draft) = (folder.key(), folder.key().with_extension("key.new"));
    let mut write = || {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(std::io::Error::other)?;
        let key = SecretKey::from_seed(seed);
        keys.push(key.clone());

        let mut file = permissions::create_private_file(&draft)?;
        keys.iter().try_for_each(|key| writeln!(file, "{}", *key.reveal()))?;
        // Rotating as root must not lock the node's own user out.
        if let Ok(before) = fs::metadata(&path) {
            permissions::give_to_owner_of(&before, &file)?;
        }
        file.sync_all()?;
        fs::rename(&draft, &path)?;
        File::open(folder.path())?.sync_all()?;
        Ok(key.public())
    };
    write().map_err(Error::io(&path))
}
