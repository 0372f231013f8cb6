//! A server's process, which never outlives the test.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use tempfile::TempDir;

/// Runs its arguments until standard input closes, which happens even if the test process is killed or keeps the
/// server in a static. Then nobody else is left to remove the folder, so it goes too unless a line came first.
const UNTIL_STDIN_CLOSES: &str = r#""$@" & read -r keep; kill -"$0" $!; wait; [ "$keep" ] || rm -rf "$PWD""#;

const NOBODY: u32 = 65534;
const PATIENCE: Duration = Duration::from_secs(120);

/// How one kind of server is started and stopped.
#[derive(Debug)]
pub(crate) struct Habits {
    pub name: &'static str,
    /// The signal that is a crash, to clients and to the server's own data.
    pub crash: &'static str,
    pub port_option: &'static str,
    /// What its log says. Whatever answers on the port may be another test's server.
    pub ready: &'static str,
    pub port_taken: &'static str,
    pub refuses_root: bool,
}

#[derive(Debug)]
pub(crate) struct Process {
    habits: &'static Habits,
    folder: TempDir,
    arguments: Vec<String>,
    pub port: u16,
    child: Option<Child>,
}

impl Process {
    pub(crate) fn new(habits: &'static Habits) -> Self {
        // Not under TMPDIR, which `nobody` may be unable to reach.
        let folder = tempfile::Builder::new().prefix("ferry-server-").tempdir_in("/tmp").expect("a temporary folder");
        let process = Self { habits, folder, arguments: Vec::new(), port: 0, child: None };
        process.hand_over(process.folder());
        process
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Copies a file into the server's folder, and returns its path there.
    pub(crate) fn adopt(&self, file: &Path) -> String {
        let copy = self.folder().join(file.file_name().expect("a file's name"));
        fs::copy(file, &copy).expect("copying a file for the server");
        self.hand_over(&copy);
        copy.display().to_string()
    }

    /// Runs the program that creates the server's data.
    pub(crate) fn prepare(&self, program: &Path, arguments: &[impl AsRef<str>]) {
        let output = self.command(program).args(arguments.iter().map(AsRef::as_ref)).output().expect("a program");
        assert!(output.status.success(), "{} failed:\n{}", program.display(), String::from_utf8_lossy(&output.stderr));
    }

    pub(crate) fn start(&mut self, program: &Path, arguments: impl IntoIterator<Item = String>) {
        self.arguments = [program.display().to_string()].into_iter().chain(arguments).collect();
        // Another process may take a free port before the server binds it.
        let started = (0..5).any(|_| {
            self.port = TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr()).expect("a port").port();
            self.launch()
        });
        assert!(started, "{} did not start:\n{}", self.habits.name, self.log());
    }

    pub(crate) fn stop(&mut self) {
        if let Some(mut child) = self.child.take() {
            // Neither can fail on our own living child, and `drop` must not panic.
            let _ = child.stdin.take().map(|mut input| input.write_all(b"keep\n"));
            let _ = child.wait();
        }
    }

    pub(crate) fn restart(&mut self) {
        self.stop();
        // For a moment the port may serve as the local end of someone else's connection.
        assert!((0..100).any(|_| self.launch()), "{} did not start again:\n{}", self.habits.name, self.log());
    }

    /// Whether the server came up.
    fn launch(&mut self) -> bool {
        let Habits { name, crash, port_option, ready, port_taken, .. } = self.habits;
        let log = File::create(self.folder().join("log")).expect("creating the server's log");
        let mut command = self.command(Path::new("sh"));
        command.args(["-c", UNTIL_STDIN_CLOSES, crash]).args(&self.arguments);
        command.arg(format!("{port_option}{}", self.port)).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log);
        self.child = Some(command.spawn().expect("starting a server"));

        let deadline = Instant::now() + PATIENCE;
        loop {
            thread::sleep(Duration::from_millis(20));
            let log = self.log();
            if log.contains(ready) {
                return true;
            }
            if log.contains(port_taken) {
                self.stop();
                return false;
            }
            assert!(Instant::now() < deadline && !log.contains("Aborting"), "{name} is not ready:\n{log}");
        }
    }

    fn drops_root(&self) -> bool {
        self.habits.refuses_root && is_root()
    }

    fn hand_over(&self, path: &Path) {
        if self.drops_root() {
            std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).expect("handing a file to nobody");
        }
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(if self.drops_root() { Path::new("setpriv") } else { program });
        if self.drops_root() {
            command.args([format!("--reuid={NOBODY}"), format!("--regid={NOBODY}"), "--clear-groups".into()]);
            command.arg(program);
        }
        command.current_dir(&self.folder).env("LC_ALL", "C");
        command
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.folder().join("log")).unwrap_or_default()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The program in the first of these folders that has it. If none has, says that the test is skipped.
///
/// # Panics
/// If none has it and the environment variable `CI` is set.
pub(crate) fn find(program: &str, folders: impl IntoIterator<Item = PathBuf>, advice: &str) -> Option<PathBuf> {
    let found = folders.into_iter().map(|folder| folder.join(program)).find(|path| path.is_file());
    if found.is_none() {
        assert!(env::var_os("CI").is_none(), "{program} is not installed, and CI may not skip its tests");
        eprintln!("skipped: {program} is not installed ({advice})");
    }
    found
}

/// The folder that `variable` names, or else the one in which `.ci/run` installs `name`.
pub(crate) fn home(variable: &str, name: &str) -> Option<PathBuf> {
    let path = |variable: &str| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = || path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
    path(variable).or_else(|| Some(cache()?.join("ferry").join(name)))
}

pub(crate) fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
