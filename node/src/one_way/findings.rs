//! What `ferry check` says of folder links and one-way paths.

use ferry_pipeline::Finding;
use ferry_platform::permissions::{self, Access};
use ferry_protocol::monitor::Direction;
use ferry_transport::LinkFolder;

use crate::config::Setup;

/// Each with what it is about. With `offline`, no folder is looked at.
pub(crate) fn of(setup: &Setup, offline: bool) -> Vec<(String, Finding)> {
    let (network, mut findings) = (&setup.network, Vec::new());
    for (neighbour, link) in &network.links {
        let Some(folder) = &link.folder else { continue };
        let (out, back) = (folder.tray(&network.me, neighbour), folder.tray(neighbour, &network.me));
        let ways = [
            (Direction::In, format!("files for {neighbour} go into {}", out.display())),
            (Direction::Out, format!("files from {neighbour} are taken from {}", back.display())),
        ];
        let ways = ways.into_iter().filter(|(unless, _)| link.direction != Some(*unless));
        let all = ways.map(|(_, way)| Finding::Fine(way)).chain((!offline).then(|| trouble(folder)).flatten());
        findings.extend(all.map(|finding| (format!("link to {neighbour}"), finding)));
    }
    let beyond: Vec<_> = network.nodes.keys().filter(|node| setup.is_one_way(node)).map(String::as_str).collect();
    if !beyond.is_empty() {
        let (age, bytes) =
            (humantime::format_duration(network.retention.age), bytesize::ByteSize(network.retention.bytes));
        let text = format!(
            "nothing comes back from {}; what is sent there is kept for {age}, up to {bytes}",
            beyond.join(", ")
        );
        findings.push(("one-way paths".to_owned(), Finding::Fine(text)));
    }
    findings
}

/// Only a warning, as for a neighbour that is down: a disk may be on its way.
fn trouble(folder: &LinkFolder) -> Option<Finding> {
    let path = folder.path.display();
    if !folder.path.is_dir() {
        return Some(Finding::Warning(format!("the folder {path} is not there; mount its disk, or create it")));
    }
    let denied = permissions::check(&folder.path, Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK).err()?;
    Some(Finding::Warning(format!("cannot write in {path}: {denied}; check its disk and its permissions")))
}
