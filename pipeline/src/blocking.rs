//! Clients that block on runtimes of their own.

use std::ops::Deref;

use tokio::runtime::{Builder, Runtime};

use crate::{Error, ErrorKind, Result};

/// A connection's own runtime, which works only while a call waits. It is `None` only while it is dropped.
pub(crate) struct Driver(Option<Runtime>);

impl Driver {
    pub(crate) fn new() -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(|error| {
            let remedy = "raise this node's limit on open files";
            Error::new(ErrorKind::Unavailable, format!("cannot open a connection: {error}"), remedy)
        })?;
        Ok(Self(Some(runtime)))
    }
}

impl Deref for Driver {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        self.0.as_ref().expect("a driver has its runtime until it is dropped")
    }
}

/// A runtime's own `drop` waits for a look-up of a name that is still running, and panics inside another runtime.
impl Drop for Driver {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// Such a client panics on a thread that another runtime drives.
pub(crate) fn outside_runtime<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if tokio::runtime::Handle::try_current().is_err() {
        return work();
    }
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
