//! The keys of jobs and inboxes for files as they are.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::remote::{RemoteInbox, RemoteSource};
use super::{AfterSend, Existing, InboxConfig, Selection, SourceConfig};
use crate::connect::{FileFeed, Flaw, Gait, Inbox, List, Need, Origin, Parsed, Profile, Settings, Shared, Span};
use crate::remote::{self, Folder};
use crate::{Finding, Share, Sink, Source, Writer};

pub(crate) const SETTLE: Duration = Duration::from_secs(2);

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SourceKeys {
    path: PathBuf,
    include: List<String>,
    settle: Option<Parsed<Span>>,
    after_send: AfterSend,
    /// Never set. It is here to be suggested for a misspelling.
    #[serde(rename = "format")]
    _format: Option<IgnoredAny>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct InboxKeys {
    path: PathBuf,
    existing: Existing,
    #[serde(rename = "format")]
    _format: Option<IgnoredAny>,
}

/// Refuses a name that no inbox would take.
pub fn check_name(name: &str) -> crate::Result<()> {
    super::name::Name::new(name.to_owned()).map(drop)
}

impl SourceKeys {
    pub(crate) fn local(self, keys: &Settings<'_>) -> Result<Origin, Flaw> {
        let path = keys.place(&self.path)?;
        Ok(Origin::Files(Shared::files(self.config(path)?)))
    }

    pub(crate) fn remote(self, folder: Folder) -> Result<Origin, Flaw> {
        let need = remote::need(&self.path, self.after_send);
        Ok(Origin::Files(Shared::files(RemoteSource { folder, need, config: self.config(PathBuf::new())? })))
    }

    fn config(self, path: PathBuf) -> crate::Result<SourceConfig> {
        let config = SourceConfig {
            selection: Selection::Below(path),
            include: self.include.0,
            settle: self.settle.map_or(SETTLE, |settle| settle.0.0),
            after_send: self.after_send,
            small_batches: None,
            share: Share::WHOLE,
        };
        config.validate().map(|()| config)
    }
}

impl InboxKeys {
    pub(crate) fn local(self, keys: &Settings<'_>) -> Result<Shared<dyn Inbox>, Flaw> {
        Ok(Shared::inbox(InboxConfig { path: keys.place(&self.path)?, existing: self.existing }))
    }

    pub(crate) fn remote(self, folder: Folder) -> Shared<dyn Inbox> {
        Shared::inbox(RemoteInbox { folder, existing: self.existing })
    }
}

impl FileFeed for SourceConfig {
    fn profile(&self) -> Profile {
        let (gait, path) = match &self.selection {
            Selection::Below(path) => (Gait::Resumable, Some(path.clone())),
            Selection::Paths(_) => (Gait::Whole, None),
        };
        Profile { kind: "files", gait, path, ..Profile::default() }
    }

    fn needs(&self) -> Vec<Need> {
        self.selection.paths().iter().map(|path| Need::of_path(path, self.after_send)).collect()
    }

    fn check(&self) -> Vec<Finding> {
        self.check()
    }

    fn open(&self, state: &Path, small_batches: Option<u64>, share: Share) -> crate::Result<Box<dyn Source>> {
        Self { small_batches, share, ..self.clone() }.open(&state.join("files.db"))
    }
}

impl Inbox for InboxConfig {
    fn kind(&self) -> &'static str {
        "files"
    }

    fn state_name(&self) -> String {
        "inboxes.db".into()
    }

    fn check(&self) -> Vec<Finding> {
        self.check()
    }

    fn open(&self, state: &Path, writer: &Writer) -> crate::Result<Box<dyn Sink>> {
        self.open(state, writer)
    }
}
