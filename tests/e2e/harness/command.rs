//! Running one command, with a deadline.

use std::fs;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::wait_for;

pub(crate) fn ferry() -> Command {
    Command::new(std::env::var_os("FERRY_BINARY").unwrap_or(env!("CARGO_BIN_EXE_ferry").into()))
}

/// Runs a system tool, which must succeed. No argument may hold a space.
#[track_caller]
pub(crate) fn tool(line: &str) {
    let mut words = line.split(' ');
    Running::spawn(Command::new(words.next().unwrap()).args(words)).exits(0);
}

/// A process that is killed when this is dropped.
pub(crate) struct Running {
    line: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { line: format!("{command:?}"), child: command.spawn().unwrap(), stdout, stderr }
    }

    /// Standard output so far, then standard error.
    pub(crate) fn said(&self) -> String {
        self.stdout() + &String::from_utf8_lossy(&fs::read(&self.stderr).unwrap())
    }

    pub(crate) fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub(crate) fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Waits for the end, insists on the exit status, and returns all that was said.
    #[track_caller]
    pub(crate) fn exits(&mut self, code: i32) -> String {
        wait_for(&format!("{} to exit", self.line), || self.has_exited());
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}", self.line);
        self.said()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.line, self.said());
        }
    }
}
