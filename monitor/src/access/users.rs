//! Logins.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row};
use serde::Serialize;
use utoipa::ToSchema;

use super::audit::Deed;
use super::{Access, Actor, Password, Role, Secret, Via, check_name};
use crate::database::{milliseconds, now, time};
use crate::{Error, Result};

const MOST_USERS: u32 = 1000;
const CODE_LIFETIME: Duration = Duration::from_hours(1);
const SELECT: &str = "SELECT name, role, password IS NOT NULL, created, last_login FROM users";

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct User {
    pub name: String,
    pub role: Role,
    /// One who has none logs in with links.
    pub has_password: bool,
    pub(crate) created: Timestamp,
    pub last_login: Option<Timestamp>,
}

impl User {
    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        let (created, last_login) = (time(row.get(3)?), row.get::<_, Option<i64>>(4)?.map(time));
        Ok(Self { name: row.get(0)?, role: row.get(1)?, has_password: row.get(2)?, created, last_login })
    }
}

impl Access {
    pub fn users(&self) -> Result<Vec<User>> {
        self.database.read_blocking(|reader| {
            let mut select = reader.prepare_cached(&format!("{SELECT} ORDER BY name"))?;
            Ok(select.query_map([], User::read)?.collect::<rusqlite::Result<_>>()?)
        })
    }

    pub fn user(&self, name: &str) -> Result<User> {
        self.database.read_blocking(|reader| existing(reader, name))
    }

    /// Finds early what [`add_user`](Self::add_user) would say about the name.
    pub fn check_new_user(&self, name: &str) -> Result<()> {
        self.database.read_blocking(|reader| check_new(reader, name))
    }

    pub fn add_user(&self, actor: &Actor, name: &str, role: Role, password: &Password) -> Result<User> {
        self.database.write_blocking(|writer| {
            add(writer, actor, name, role, Some(password))?;
            existing(writer, name)
        })
    }

    /// A new password ends the user's sessions and links.
    pub fn change_user(
        &self,
        actor: &Actor,
        name: &str,
        role: Option<Role>,
        password: Option<&Password>,
    ) -> Result<User> {
        self.database.write_blocking(|writer| {
            let user = existing(writer, name)?;
            role.map_or(Ok(()), |role| set_role(writer, actor, &user, role))?;
            password.map_or(Ok(()), |password| set_password(writer, actor, name, password, None))?;
            existing(writer, name)
        })
    }

    pub fn remove_user(&self, actor: &Actor, name: &str) -> Result<()> {
        self.database.write_blocking(|writer| {
            existing(writer, name)?;
            refuse_self(actor, name)?;
            writer.execute("DELETE FROM users WHERE name = ?", [name])?;
            Deed::done("remove_user", name).log(writer, actor).map(drop)
        })
    }

    /// A code that logs in once, within an hour. With a role, the user is added or changed to have it.
    pub fn create_code(&self, actor: &Actor, name: &str, role: Option<Role>) -> Result<String> {
        let (secret, code) = Secret::generate("")?;
        self.database.write_blocking(|writer| {
            match (find(writer, name)?, role) {
                (Some(user), Some(role)) => set_role(writer, actor, &user, role)?,
                (Some(_), None) => {}
                (None, Some(role)) => add(writer, actor, name, role, None)?,
                (None, None) => {
                    return Err(Error::not_found(no_user(name), "check the name, or give a role to add it"));
                }
            }
            let expires = now() + milliseconds(CODE_LIFETIME);
            writer.execute("INSERT INTO codes VALUES (?, ?, ?)", (secret.hash(), name, expires))?;
            Deed::done("create_link", name).log(writer, actor)?;
            Ok(code)
        })
    }
}

fn find(reader: &Connection, name: &str) -> Result<Option<User>> {
    Ok(reader.prepare_cached(&format!("{SELECT} WHERE name = ?"))?.query_one([name], User::read).optional()?)
}

fn existing(reader: &Connection, name: &str) -> Result<User> {
    find(reader, name)?.ok_or_else(|| Error::not_found(no_user(name), "`ferry user list` shows them all"))
}

fn no_user(name: &str) -> String {
    format!("there is no user {name:?}")
}

fn check_new(reader: &Connection, name: &str) -> Result<()> {
    check_name("a user", name)?;
    if find(reader, name)?.is_some() {
        return Err(Error::conflict(format!("there is a user {name} already"), "choose another name"));
    }
    if reader.query_one("SELECT count(*) FROM users", [], |row| row.get::<_, u32>(0))? >= MOST_USERS {
        return Err(Error::conflict(format!("there are {MOST_USERS} users already"), "remove one first"));
    }
    Ok(())
}

fn add(writer: &Connection, actor: &Actor, name: &str, role: Role, password: Option<&Password>) -> Result<()> {
    check_new(writer, name)?;
    writer.execute("INSERT INTO users VALUES (?, ?, ?, ?, NULL)", (name, role, password.map(|it| &it.0), now()))?;
    Deed::done("add_user", name).with(role.name()).log(writer, actor).map(drop)
}

fn set_role(writer: &Connection, actor: &Actor, user: &User, role: Role) -> Result<()> {
    if role != user.role {
        refuse_self(actor, &user.name)?;
        writer.execute("UPDATE users SET role = ? WHERE name = ?", (role, &user.name))?;
        Deed::done("set_role", &user.name).with(role.name()).log(writer, actor)?;
    }
    Ok(())
}

/// Ends every session but the one to `spare`.
pub(super) fn set_password(
    writer: &Connection,
    actor: &Actor,
    name: &str,
    password: &Password,
    spare: Option<Secret>,
) -> Result<()> {
    writer.execute("UPDATE users SET password = ? WHERE name = ?", (&password.0, name))?;
    writer
        .execute("DELETE FROM sessions WHERE user = ? AND hash IS NOT ?", (name, spare.as_ref().map(Secret::hash)))?;
    writer.execute("UPDATE sessions SET by_link = false WHERE user = ?", [name])?;
    writer.execute("DELETE FROM codes WHERE user = ?", [name])?;
    Deed::done("set_password", name).log(writer, actor).map(drop)
}

/// So that the page always has an admin left.
fn refuse_self(actor: &Actor, name: &str) -> Result<()> {
    if actor.via == Via::Login && actor.name == name {
        return Err(Error::conflict("you cannot remove or demote yourself", "ask another admin to do it"));
    }
    Ok(())
}
