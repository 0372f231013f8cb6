//! Plain threads, for work that blocks. Database drivers bring runtimes of their own, so tokio's will not do.

use std::thread::{Builder, JoinHandle};

use crate::{Error, Result};

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    Builder::new().name(name.into()).spawn(work).map_err(Error::no_thread)
}
