//! `[[monitor.alerts]]` and `[monitor.alerting]`.

mod channel;
mod settings;
mod values;

use std::path::Path;

pub(crate) use channel::Channel;
pub(super) use channel::{Keys, Tls, required};
pub(crate) use settings::Settings;
pub(super) use settings::{Limit, Pulse};
pub(super) use values::{Address, Secret};

use super::channels::check_ca;
use crate::{Config, Error};

const MAX_CHANNELS: usize = 100;

/// What each table cannot check by itself.
pub(crate) fn validate(channels: &[Channel], settings: &Settings) -> Result<(), String> {
    if channels.len() > MAX_CHANNELS {
        return Err(format!("there are over {MAX_CHANNELS} [[monitor.alerts]]; keep fewer"));
    }
    for (at, channel) in channels.iter().enumerate() {
        if let Some(first) = channels[..at].iter().position(|earlier| earlier.id() == channel.id()) {
            let (first, second) = (first + 1, at + 1);
            return Err(format!(
                "[[monitor.alerts]] number {first} and {second} cannot be told apart; give each a `name` of its own"
            ));
        }
    }
    settings.validate()
}

/// Tries the files that the tables name. It sends nothing.
pub(crate) fn check(config: &Config, node_folder: &Path) -> crate::Result<()> {
    let files = config.alerts.iter().map(|it| &it.keys.ca).chain(config.alerting.heartbeat.iter().map(|it| &it.ca));
    let outcome = files.flatten().try_for_each(|ca| check_ca(&node_folder.join(ca)));
    outcome.map_err(|problem| Error::invalid(problem.cause, problem.remedy))
}
