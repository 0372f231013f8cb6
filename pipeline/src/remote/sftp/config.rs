//! An SFTP server's URL, its host key, and logging in to it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use russh::client::{self, Handle, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::known_hosts::known_host_keys_path;
use russh::keys::{self, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};

use super::Sftp;
use super::wire::{Wire, wait};
use crate::blocking::Driver;
use crate::files::OrCannot;
use crate::remote::address::{Address, Secret, Url, invalid};
use crate::remote::session::{CONNECT_PATIENCE, Fault, Outcome};
use crate::{ErrorKind, Result};

/// Of a keyboard-interactive login.
const MAX_CHALLENGES: usize = 3;

#[derive(Debug, Clone, PartialEq)]
pub(in crate::remote) struct Config {
    pub address: Address,
    pub user: String,
    password: Option<Secret>,
    key: Option<PathBuf>,
    passphrase: Option<Secret>,
    /// Fingerprints, as `ssh-keygen -l` prints them.
    host_keys: Vec<String>,
    known_hosts: Option<PathBuf>,
    deletes_first: bool,
}

/// Lets the login go on only with a server that shows one of these keys.
struct Doorman {
    fingerprints: Vec<String>,
}

impl Config {
    pub(in crate::remote) fn parse(url: &mut Url<'_>, base: &Path) -> Result<Self> {
        let config = Self {
            address: url.address(22)?,
            user: url.user.take().unwrap_or_default(),
            password: url.password.take(),
            key: url.take("key")?.map(|file| base.join(file)),
            passphrase: url.take("passphrase")?.map(Secret),
            host_keys: url.take_all("host_key")?,
            known_hosts: url.take("known_hosts")?.map(|file| base.join(file)),
            deletes_first: url.choose("replace", "rename", "delete-first")?,
        };
        if config.user.is_empty() || (config.password.is_none() && config.key.is_none()) {
            return Err(invalid(
                "the URL has no login",
                "write sftp://USER:PASSWORD@HOST, or sftp://USER@HOST?key=FILE",
            ));
        }
        if !config.host_keys.iter().all(|key| key.strip_prefix("SHA256:").is_some_and(|digest| digest.len() == 43)) {
            let remedy = "write it as `ssh-keygen -l` does, from SHA256: on; without it, `ferry check` shows the key";
            return Err(invalid("the URL's host_key is not a fingerprint", remedy));
        }
        Ok(config)
    }

    pub(in crate::remote) fn connect(&self) -> Outcome<Sftp> {
        let (known, key) = (self.known_keys().map_err(Fault::Local)?, self.private_key().map_err(Fault::Local)?);
        let driver = Driver::new().map_err(Fault::Local)?;
        let (ssh, channel) = wait(&driver, async {
            let mut ssh = self.dial(&known).await?;
            if !self.log_in(&mut ssh, key).await? {
                let remedy = "check the URL's user, and its password or key";
                return Err(Fault::refused(ErrorKind::NotAllowed, "it refuses the login", remedy));
            }
            let channel = ssh.channel_open_session().await?;
            channel.request_subsystem(true, "sftp").await?;
            Ok((ssh, channel.into_stream()))
        })?;
        Ok(Sftp {
            wire: Wire::start(driver, channel, Box::new(ssh))?,
            download: None,
            deletes_first: self.deletes_first,
        })
    }

    fn known_keys(&self) -> Result<Vec<PublicKey>> {
        let Some(file) = &self.known_hosts else { return Ok(Vec::new()) };
        std::fs::File::open(file).or_cannot("read", file.display())?;
        let found = known_host_keys_path(&self.address.host, self.address.port, file).map_err(|error| {
            invalid(format!("cannot use {}: {error}", file.display()), "write it as `ssh-keyscan` does")
        })?;
        Ok(found.into_iter().map(|(_, key)| key).collect())
    }

    fn private_key(&self) -> Result<Option<PrivateKey>> {
        let Some(file) = &self.key else { return Ok(None) };
        let key = keys::load_secret_key(file, self.passphrase.as_ref().map(|secret| secret.0.as_str()));
        key.map(Some).map_err(|error| {
            let remedy = "name a private key that the node may read, and add passphrase=… if it has one";
            invalid(format!("cannot use {} as an SSH key: {error}", file.display()), remedy)
        })
    }

    async fn dial(&self, known: &[PublicKey]) -> Outcome<Handle<Doorman>> {
        let mut config = client::Config::default();
        // A server has keys of several kinds, and shows the first that is asked for.
        let is_known = |kind: &keys::Algorithm| {
            known.iter().any(|key| key.algorithm() == *kind || (key.algorithm().is_rsa() && kind.clone().is_rsa()))
        };
        config.preferred.key.to_mut().sort_by_key(|kind| !is_known(kind));
        let socket = tokio::net::TcpStream::connect((self.address.host.as_str(), self.address.port));
        let socket = tokio::time::timeout(CONNECT_PATIENCE, socket).await.map_err(std::io::Error::from)??;
        socket.set_nodelay(true)?;
        let fingerprints = self.host_keys.iter().cloned().chain(known.iter().map(fingerprint)).collect();
        client::connect_stream(Arc::new(config), socket, Doorman { fingerprints }).await
    }

    /// A server may want both the key and the password.
    async fn log_in(&self, ssh: &mut Handle<Doorman>, key: Option<PrivateKey>) -> Outcome<bool> {
        if let Some(key) = key {
            let hash = if key.algorithm().is_rsa() { ssh.best_supported_rsa_hash().await?.flatten() } else { None };
            if ssh.authenticate_publickey(&self.user, PrivateKeyWithHashAlg::new(Arc::new(key), hash)).await?.success()
            {
                return Ok(true);
            }
        }
        let Some(Secret(password)) = &self.password else { return Ok(false) };
        match ssh.authenticate_password(&self.user, password).await? {
            client::AuthResult::Success => return Ok(true),
            // Where it has refused the password itself, a second try would only bring a lock-out nearer.
            client::AuthResult::Failure { remaining_methods: left, .. }
                if left.contains(&russh::MethodKind::Password)
                    || !left.contains(&russh::MethodKind::KeyboardInteractive) =>
            {
                return Ok(false);
            }
            client::AuthResult::Failure { .. } => {}
        }
        let mut challenge = ssh.authenticate_keyboard_interactive_start(&self.user, None).await?;
        for _ in 0..MAX_CHALLENGES {
            let Challenge::InfoRequest { prompts, .. } = &challenge else { break };
            let answers = prompts.iter().map(|it| if it.echo { String::new() } else { password.clone() }).collect();
            challenge = ssh.authenticate_keyboard_interactive_respond(answers).await?;
        }
        Ok(matches!(challenge, Challenge::Success))
    }
}

fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

impl client::Handler for Doorman {
    type Error = Fault;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Outcome<bool> {
        let key = shown.public_key();
        let (kind, shown) = (key.algorithm(), fingerprint(&key));
        if self.fingerprints.contains(&shown) {
            return Ok(true);
        }
        let state = if self.fingerprints.is_empty() { "is not known yet" } else { "is not the one that the URL names" };
        let remedy = format!(
            "ask the server's owner, or run `ssh-keygen -lf` on its /etc/ssh/ssh_host_*_key.pub, and only if that shows \
             the same, add host_key={shown} to the URL"
        );
        Err(Fault::refused(ErrorKind::NotAllowed, format!("its {kind} host key {state}"), &remedy))
    }
}

impl From<russh::Error> for Fault {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::IO(error) => error.into(),
            russh::Error::NoCommonAlgo { .. } => {
                Self::refused(ErrorKind::Config, error.to_string(), "turn on current algorithms on the server")
            }
            error => Self::Broken(error.to_string()),
        }
    }
}
