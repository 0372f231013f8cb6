//! Stands in for `monitor` in a build without one, and refuses a `[monitor]` table.

use std::path::PathBuf;

use ferry_node::check::Report;
use ferry_node::{Folder, Seat};

const ABSENT: &str = "this ferry was built without the monitor; use one built with the cargo feature `monitor`";

pub(crate) fn is_usage(_: &anyhow::Error) -> bool {
    false
}

pub(crate) fn check(_: &Folder, _offline: bool, report: &mut Report) {
    report.errors.extend(report.monitor.as_ref().map(|table| table.error(ABSENT)));
}

/// Never returns.
pub(crate) async fn host(_: PathBuf, mut seat: Seat) {
    loop {
        let is_wanted = seat.table().is_some();
        seat.set_trouble(is_wanted.then(|| ABSENT.into()));
        seat.edited().await;
    }
}
