//! End-to-end tests of the real binary: real processes, sockets and disks, on loopback.
//!
//! `FERRY_SEED=N` picks other moments for the kills in [`crashes`] and [`archiving`]. `FERRY_BINARY` names another
//! `ferry` to test, such as an installed one.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod alerts;
mod archiving;
mod backups;
mod cluster;
mod commands;
mod copy;
mod crashes;
mod damage;
mod data_files;
mod edits;
mod files;
mod folder_links;
mod full_disks;
mod harness;
mod hbase;
mod importing;
mod ingest;
mod kafka;
mod links;
mod lookups;
mod mistakes;
mod monitor;
mod namespaces;
mod odbc;
mod oversight;
mod refusals;
mod releases;
mod remote_files;
mod routing;
mod scheduled_budgets;
mod scheduled_limits;
mod scheduling;
mod secrecy;
mod soak;
mod streaming;
mod syncing;
mod tables;
mod verifying;
mod web_logs;
mod web_services;
mod workflows;
