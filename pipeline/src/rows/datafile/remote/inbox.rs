//! An inbox that writes its data files in the node's data folder, and uploads them from there.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::connect::Inbox;
use crate::files::{Name, OrCannot, if_present};
use crate::remote::{Folder, Parcel, Uploads};
use crate::rows::datafile::DataInbox;
use crate::rows::datafile::sink::{DataOutlet, Names, Outbox};
use crate::rows::spooling::{SpoolingSink, sync_folder};
use crate::{Finding, Result, Sink, Writer, hash};

#[derive(Debug, PartialEq)]
pub(in crate::rows::datafile) struct RemoteInbox {
    pub folder: Folder,
    /// Its `path` is not used.
    pub config: DataInbox,
}

impl Inbox for RemoteInbox {
    fn kind(&self) -> &'static str {
        self.config.kind()
    }

    fn state_name(&self) -> String {
        "remote-data-files".into()
    }

    fn check(&self) -> Vec<Finding> {
        vec![self.folder.check_inbox(true)]
    }

    fn open(&self, state: &Path, writer: &Writer) -> Result<Box<dyn Sink>> {
        // The journal knows an inbox by a path. Nothing lies at this one.
        let path = state.join(hash::hex(self.folder.identity().as_bytes(), 32));
        let outbox =
            Uploading { waiting_room: state.to_owned(), uploads: Mutex::new(Uploads::open(&self.folder, state)?) };
        let outlet = DataOutlet::through(outbox, &DataInbox { path: path.clone(), ..self.config.clone() }, writer)?;
        Ok(Box::new(SpoolingSink::open(outlet, &path, state, writer)?))
    }
}

struct Uploading {
    /// One for all such inboxes, so that a corrected URL finds the files that wait.
    waiting_room: PathBuf,
    uploads: Mutex<Uploads>,
}

impl Outbox for Uploading {
    fn waiting_room(&self) -> &Path {
        &self.waiting_room
    }

    fn shows(&self, name: &str) -> Result<bool> {
        self.uploads.lock().target.check_file(&Name::new(name.to_owned())?)
    }

    fn publish(&self, hidden: &str, replaces: bool, names: &mut Names<'_>) -> Result<()> {
        let (mut uploads, path) = (self.uploads.lock(), self.waiting_room.join(hidden));
        if let Some(file) = if_present(File::open(&path)).or_cannot("read", path.display())? {
            // Each file is a stream to the uploads, since it is done with on its own.
            let parcel = Parcel { stream: hidden, item: "", file: &file, modified: None, replaces };
            uploads.deliver(&parcel, &mut names.map(|name| Name::new(name?)))?;
            fs::remove_file(&path).or_cannot("remove", path.display())?;
        }
        sync_folder(&self.waiting_room)?;
        uploads.sweep(hidden)
    }
}
