//! Carries out a commit's intent: the renames, and the record that they are done.

use ferry_platform::below::type_of;

use super::inbox::Inbox;
use super::journal::{Intent, Journal};
use super::local::Touched;
use super::staging::{Arrival, Staging};
use crate::files::disk::{OrCannot, Unsynced, if_present};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Attempt {
    /// Straight after the intent was recorded.
    First,
    /// After a crash or a failure. Some files may be in place already.
    Repeated,
    /// As `Repeated`, for a stream that is being closed. What cannot be placed must not hold up its successor.
    Last,
}

/// If this fails, the intent stands and a later attempt goes on from the same file. It is withdrawn, and the stream
/// left at the commit before, only where no attempt could finish it or nothing of it has shown.
pub(super) fn publish(
    stream: &str,
    intent: &Intent,
    attempt: Attempt,
    inbox: &mut dyn Inbox,
    staging: &Staging,
    journal: &Journal,
) -> Result<()> {
    // An earlier attempt's renames may not have been synced, and we no longer know their folders.
    let mut touched =
        Touched::new(if attempt == Attempt::First { Unsynced::default() } else { Unsynced::everything() });
    let (mut done, mut lost) = (0, false);
    inbox.refresh();
    let outcome = staging.arrivals(intent.arrivals).try_for_each(|arrival| {
        let arrival = arrival?;
        if attempt == Attempt::First || is_waiting(&arrival, staging)? {
            let placed = staging.folder().or_cannot("publish", &arrival.name);
            if let Err(error) = placed.and_then(|folder| inbox.place(stream, &arrival, folder, &mut touched)) {
                lost = !is_waiting(&arrival, staging)?;
                return Err(if lost { taken_too_early(&arrival) } else { error });
            }
        }
        done += 1;
        Ok(())
    });

    if !lost && outcome.as_ref().is_err_and(|error| inbox.is_in_doubt(error)) {
        return outcome;
    }
    let withdraw = lost || attempt == Attempt::Last || (attempt == Attempt::First && done == 0);
    if outcome.is_ok() || withdraw {
        touched.unsynced.sync(inbox.root()).or_cannot("sync the inbox", inbox.path().display())?;
        journal.conclude(stream, outcome.is_ok().then_some(&intent.state), staging.arrivals(done))?;
    }
    if attempt == Attempt::Last { Ok(()) } else { outcome }
}

fn is_waiting(arrival: &Arrival, staging: &Staging) -> Result<bool> {
    let Some(file) = &arrival.file else { return Ok(true) };
    let found = if_present(staging.folder().and_then(|folder| type_of(folder, file.slot.leaf().as_bytes())));
    Ok(found.or_cannot("publish", &arrival.name)?.flatten().is_some())
}

fn taken_too_early(arrival: &Arrival) -> Error {
    let name = &arrival.name;
    Error::new(
        ErrorKind::Other,
        format!("\"{name}\" was taken from the inbox's hidden folder, so the files just before it may arrive twice"),
        "make whatever empties the inbox leave `.ferry-*` alone",
    )
}
