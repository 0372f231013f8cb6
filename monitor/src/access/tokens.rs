//! Bearer tokens, for scripts and Prometheus.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row};
use serde::Serialize;
use utoipa::ToSchema;

use super::audit::Deed;
use super::{Access, Actor, Role, Secret, check_name};
use crate::database::{milliseconds, now, time};
use crate::{Error, Result};

const MOST_TOKENS: u32 = 1000;
const SELECT: &str = "SELECT name, role, created, creator, expires, last_used FROM tokens";

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Token {
    pub name: String,
    pub role: Role,
    pub(crate) created: Timestamp,
    pub(crate) creator: String,
    pub expires: Option<Timestamp>,
    /// To within a few minutes.
    pub last_used: Option<Timestamp>,
}

impl Token {
    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        let (expires, last_used) = (row.get::<_, Option<i64>>(4)?.map(time), row.get::<_, Option<i64>>(5)?.map(time));
        let (name, role, created, creator) = (row.get(0)?, row.get(1)?, time(row.get(2)?), row.get(3)?);
        Ok(Self { name, role, created, creator, expires, last_used })
    }
}

impl Access {
    pub fn tokens(&self) -> Result<Vec<Token>> {
        self.database.read_blocking(|reader| {
            let mut select = reader.prepare_cached(&format!("{SELECT} ORDER BY name"))?;
            Ok(select.query_map([], Token::read)?.collect::<rusqlite::Result<_>>()?)
        })
    }

    /// Returns the token, which cannot be read again. Without a lifetime it works until it is revoked.
    pub fn create_token(&self, actor: &Actor, name: &str, role: Role, lifetime: Option<Duration>) -> Result<String> {
        check_name("a token", name)?;
        let (secret, token) = Secret::generate("ferry_")?;
        let expires = lifetime.map(|lifetime| now().saturating_add(milliseconds(lifetime)));
        self.database.write_blocking(|writer| {
            if writer.query_one("SELECT count(*) FROM tokens", [], |row| row.get::<_, u32>(0))? >= MOST_TOKENS {
                return Err(Error::conflict(format!("there are {MOST_TOKENS} tokens already"), "revoke one first"));
            }
            let insert = "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, NULL) ON CONFLICT(name) DO NOTHING";
            if writer.execute(insert, (name, secret.hash(), role, now(), &actor.name, expires))? == 0 {
                let cause = format!("there is a token {name} already");
                return Err(Error::conflict(cause, "choose another name, or revoke that one"));
            }
            Deed::done("create_token", name).with(role.name()).log(writer, actor)?;
            Ok(token)
        })
    }

    pub fn revoke_token(&self, actor: &Actor, name: &str) -> Result<()> {
        self.database.write_blocking(|writer| {
            if writer.execute("DELETE FROM tokens WHERE name = ?", [name])? == 0 {
                return Err(Error::not_found(
                    format!("there is no token {name:?}"),
                    "`ferry token list` shows them all",
                ));
            }
            Deed::done("revoke_token", name).log(writer, actor).map(drop)
        })
    }
}

/// Unless it has expired.
pub(crate) fn find(reader: &Connection, secret: Secret) -> Result<Option<Token>> {
    let mut select = reader.prepare_cached(&format!("{SELECT} WHERE hash = ? AND (expires IS NULL OR expires > ?)"))?;
    Ok(select.query_one((secret.hash(), now()), Token::read).optional()?)
}

pub(crate) fn touch(writer: &Connection, secret: Secret) -> Result<()> {
    writer.prepare_cached("UPDATE tokens SET last_used = ? WHERE hash = ?")?.execute((now(), secret.hash()))?;
    Ok(())
}
