//! When jobs run. `docs/scheduling.md` is the manual.
//!
//! Nothing here reads a clock or a disk: the time goes in, and decisions come out. [`crate::jobs`] acts on them.

mod agenda;
mod cron;
mod fields;
mod rate;
#[cfg(test)]
mod tests;
mod timing;

pub(crate) use agenda::{Agenda, LATE, Miss, Moment, Standing, Why};
pub(crate) use cron::Cron;
pub(crate) use rate::{Limit, Meter, Rates};
pub(crate) use timing::{Rule, Timing};
