//! Who may use the monitor, and what they did, in `access.db`.
//!
//! Nothing here is cached, so what `ferry user` and `ferry token` change from another process holds at once. Each change
//! is written to the audit log in the transaction that makes it.

pub(crate) mod audit;
mod gate;
mod password;
mod secret;
pub(crate) mod sessions;
mod throttle;
pub(crate) mod tokens;
mod users;

use std::fmt::{self, Display};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use ferry_platform::permissions;
use ferry_protocol::monitor::Permission;
use rusqlite::ToSql;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use self::gate::Gate;
pub use self::password::Password;
pub(crate) use self::secret::Secret;
pub use self::tokens::Token;
pub use self::users::User;
use crate::database::Database;
use crate::{Error, Result};

const LONGEST_NAME: usize = 64;

/// Users and tokens. Calls block, and work whether or not the node runs.
#[derive(Clone)]
pub struct Access {
    pub(crate) database: Database,
}

impl Access {
    pub fn open(node_folder: &Path) -> Result<Self> {
        let data = data_folder(node_folder);
        permissions::create_private_folder(&data).map_err(Error::io(&data))?;
        Ok(Self { database: Database::open(&data.join("access.db"), &[include_str!("schema.sql")])? })
    }
}

pub(crate) fn data_folder(node_folder: &Path) -> PathBuf {
    node_folder.join("data").join("monitor")
}

/// Each may do all that those before it may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Viewer,
    Operator,
    Admin,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Operator => "operator",
            Self::Admin => "admin",
        }
    }
}

impl From<Permission> for Role {
    fn from(needed: Permission) -> Self {
        match needed {
            Permission::View => Self::Viewer,
            Permission::Control => Self::Operator,
            Permission::Edit => Self::Admin,
        }
    }
}

impl Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Role {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let role = [Self::Viewer, Self::Operator, Self::Admin].into_iter().find(|role| role.name() == text);
        role.ok_or_else(|| Error::invalid(format!("{text:?} is not a role"), "choose viewer, operator or admin"))
    }
}

impl ToSql for Role {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        self.name().to_sql(place)
    }
}

impl FromSql for Role {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map_err(FromSqlError::other)
    }
}

/// Whom the audit log names.
#[derive(Debug, Clone)]
pub struct Actor {
    pub(crate) name: String,
    pub(crate) via: Via,
    pub(crate) address: Option<IpAddr>,
}

impl Actor {
    /// Whoever runs this process on the monitor's machine.
    pub fn shell() -> Self {
        let name = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|variable| std::env::var(variable).ok());
        Self { name: name.unwrap_or_else(|| "shell".into()), via: Via::Shell, address: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Via {
    Login,
    Token,
    Shell,
}

fn check_name(of: &str, name: &str) -> Result<()> {
    let is_plain = name.chars().all(|it| it.is_alphanumeric() || "-_.@".contains(it));
    if is_plain && name.len() <= LONGEST_NAME && name.starts_with(char::is_alphanumeric) {
        return Ok(());
    }
    let remedy = format!("use letters, digits, `-`, `_`, `.` and `@`, in at most {LONGEST_NAME} bytes");
    Err(Error::invalid(format!("{:?} cannot name {of}", format!("{name:.80}")), remedy))
}
