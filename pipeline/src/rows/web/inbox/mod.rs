//! An inbox that sends rows to a service, at least once.
//!
//! - A unit is spooled, so nothing of one that is cancelled, or that has a row which no request could hold, is sent.
//! - When it ends, the `composer` makes requests of its `row`s, and the `outlet` sends them one by one. Only then may
//!   a commit move the position past it.
//! - A request's idempotency key comes from its stream, its place in that and its content, so a repeat has the same.
//!   Hence the `outlet` tells its node of a unit that has begun, which no other stream may then replace.

mod composer;
mod config;
mod outlet;
mod row;

pub(super) use config::WebInbox;
