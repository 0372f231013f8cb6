//! Jobs and inboxes for files as they are, on a server.

use std::path::Path;

use super::config::{AfterSend, Existing, SourceConfig};
use super::sink::FileSink;
use super::source::FileSource;
use crate::connect::{FileFeed, Gait, Inbox, Need, Profile};
use crate::remote::Folder;
use crate::{Finding, Result, Share, Sink, Source, Writer};

#[derive(Debug, PartialEq)]
pub(super) struct RemoteSource {
    pub folder: Folder,
    pub need: Need,
    /// Its own selection is not used.
    pub config: SourceConfig,
}

#[derive(Debug, PartialEq)]
pub(super) struct RemoteInbox {
    pub folder: Folder,
    pub existing: Existing,
}

impl FileFeed for RemoteSource {
    fn profile(&self) -> Profile {
        Profile { kind: "files", gait: Gait::Resumable, identity: self.folder.place(), ..Profile::default() }
    }

    fn needs(&self) -> Vec<Need> {
        vec![self.need.clone()]
    }

    fn check(&self) -> Vec<Finding> {
        vec![self.folder.check_source(self.config.after_send == AfterSend::Delete)]
    }

    fn open(&self, state: &Path, small_batches: Option<u64>, share: Share) -> Result<Box<dyn Source>> {
        let config = SourceConfig { small_batches, share, ..self.config.clone() };
        Ok(Box::new(FileSource::open_remote(&self.folder, None, &config, &state.join("files.db"))?))
    }
}

impl Inbox for RemoteInbox {
    fn kind(&self) -> &'static str {
        "files"
    }

    fn state_name(&self) -> String {
        "remote-files".into()
    }

    fn check(&self) -> Vec<Finding> {
        vec![self.folder.check_inbox(self.existing == Existing::Replace)]
    }

    fn open(&self, state: &Path, writer: &Writer) -> Result<Box<dyn Sink>> {
        Ok(Box::new(FileSink::open_remote(&self.folder, self.existing, state, writer)?))
    }
}
