//! Hashes of how a flow makes its rows, by which a cursor shows that the job was edited.

use super::step::Action;
use super::{Flow, Input};
use crate::rows::Mode;
use crate::rows::terms::Write;
use crate::{Pass, Remark, hash};

/// Tells the user of a job that follows changes that new steps do not reach the rows already sent.
pub(super) struct Reminder {
    pub steps: [u8; 16],
    /// To be said with the next batch, whose cursor forgets the old steps.
    pub owed: Option<Remark>,
    has_spoken: bool,
}

impl Reminder {
    pub(super) fn new(flow: &Flow) -> Self {
        Self { steps: of_steps(flow), owed: None, has_spoken: false }
    }

    /// A pass with no rows leaves the cursor as it is, so of many such passes only the first speaks.
    pub(super) fn begin(&mut self, flow: &Flow, before: Option<[u8; 16]>, pass: Pass) -> Option<Remark> {
        self.owed = None;
        let Input::Tables(tables) = &flow.input else { return None };
        let reloads_all = pass == Pass::Reload && tables.reload_only.is_empty();
        let replaces_all = tables.mode.follows_changes() && flow.write() == Write::Merge && reloads_all;
        if tables.mode == Mode::Full || replaces_all || before.is_none_or(|before| before == self.steps) {
            return None;
        }
        let remedy = match flow.write() {
            Write::Append => "",
            _ if flow.is_archive() => "",
            Write::Merge | Write::Replace => "; `ferry verify JOB --repair` brings them into line",
        };
        self.owed =
            Some(Remark::Note(format!("the steps have changed, and rows already sent keep their old form{remedy}")));
        if std::mem::replace(&mut self.has_spoken, true) { None } else { self.owed.take() }
    }
}

/// Of the steps, their parameters and the target.
pub(super) fn of_unit(flow: &Flow) -> [u8; 16] {
    let binds = flow.steps.iter().any(|step| matches!(step.action, Action::Filter(_) | Action::Derive(_)));
    hash::of_settings(&(of_steps(flow), &flow.target, binds.then_some(&flow.surroundings.params)))
}

/// With the masks' keys, which a step does not serialize.
fn of_steps(flow: &Flow) -> [u8; 16] {
    let keys = flow.steps.iter().filter_map(|step| match &step.action {
        Action::Mask(mask) => Some(&mask.key.0),
        _ => None,
    });
    hash::of_settings(&(&flow.steps, keys.collect::<Vec<_>>()))
}
