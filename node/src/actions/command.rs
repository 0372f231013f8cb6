//! Running a local program, and ending it with all that it has started.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use ferry_platform::permissions::{self, Access};
use ferry_platform::process::Group;

use super::{LOOK_EVERY, Scene};
use crate::Folder;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);

/// `output` is the file called `name`.
pub(super) fn run(
    program: &str,
    arguments: &[String],
    scene: &Scene,
    output: &File,
    name: &Path,
    must_end: &dyn Fn() -> bool,
) -> Result<(), String> {
    let status = start(program, arguments, scene, output).and_then(|group| await_end(group, must_end));
    match status.map_err(|error| format!("cannot run the command: {error}; see what `ferry check` says"))? {
        status if status.success() => Ok(()),
        status => Err(format!("the command ended with {status}; what it printed is in {}", name.display())),
    }
}

pub(super) fn exists(program: &str, folder: &Folder) -> bool {
    let (program, search) = (locate(program, folder), std::env::var_os("PATH").unwrap_or_default());
    let mut places = std::env::split_paths(&search).map(|folder| folder.join(&program));
    places.any(|path| path.is_file() && permissions::check(&path, Access::EXEC_OK).is_ok())
}

/// A name with a slash starts at the node's folder. A bare one is left for the `PATH`.
fn locate(program: &str, folder: &Folder) -> PathBuf {
    if program.contains('/') { folder.path().join(program) } else { program.into() }
}

fn start(program: &str, arguments: &[String], scene: &Scene, output: &File) -> io::Result<Group> {
    output.set_len(0)?;
    let mut command = Command::new(locate(program, &scene.folder));
    command
        .args(arguments)
        .current_dir(scene.folder.path())
        .envs(scene.values.iter().map(|(name, value)| (format!("FERRY_{}", name.to_uppercase()), value)))
        .stdin(scene.input.as_ref().map(File::open).transpose()?.map_or_else(Stdio::null, Stdio::from))
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?);
    Group::spawn(&mut command)
}

fn await_end(mut group: Group, must_end: &dyn Fn() -> bool) -> io::Result<ExitStatus> {
    let mut asked_to_end = None;
    loop {
        if let Some(status) = group.try_wait()? {
            if asked_to_end.is_none() {
                return Ok(status);
            }
            // Its children may be deafer than it was.
            group.kill();
            return Err(io::ErrorKind::Interrupted.into());
        }
        match asked_to_end {
            None if must_end() => {
                asked_to_end = Some(Instant::now());
                group.ask_to_end();
            }
            Some(asked) if asked.elapsed() >= GRACE => group.kill(),
            _ => {}
        }
        std::thread::sleep(LOOK_EVERY);
    }
}
