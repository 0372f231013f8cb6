//! The monitor over real HTTP and TLS on loopback, with a stand-in for the node beside it.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod access;
mod cluster;
mod commands;
mod document;
mod harness;
mod history;
mod lookups;
mod network;
mod serving;
