//! The keys that belong above a file's first table. TOML gives one that is written at the end to the last table.

use std::path::Path;

use ferry_pipeline::connect::keys_of;

use super::job_file::JobFile;
use super::node::NodeFile;
use super::routes::RoutesFile;

/// Better words than `message`, if that refuses a `key` which the top of `file` would take.
pub(super) fn advise(file: &Path, key: &str, message: &str) -> Option<String> {
    let keys = match file.file_name()?.to_str()? {
        _ if file.parent().is_some_and(|folder| folder.ends_with("jobs")) => keys_of::<JobFile>(),
        "node.toml" => keys_of::<NodeFile>(),
        "routes.toml" => keys_of::<RoutesFile>(),
        _ => return None,
    };
    let is_unknown = message.starts_with("unknown key") || message.ends_with(&format!("has no `{key}`; remove it"));
    (is_unknown && keys.contains(&key)).then(|| {
        format!("unknown key `{key}` in this table; it belongs at the top of the file, above the first [table]")
    })
}
