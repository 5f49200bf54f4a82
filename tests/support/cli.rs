//! Runs the real binary in a directory of its own.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use logbale_task_io::SavedSettings;
use serde_json::Value;
use tempfile::TempDir;

use super::database::new_database;
use super::s3_server::Endpoint;
use super::{Backdoor, Tree, read_tree, write_file};

pub const BINARY: &str = env!("CARGO_BIN_EXE_logbale");

pub struct Cli {
    _scratch: TempDir,
    root: PathBuf,
    pub endpoint: Endpoint,
    /// The URL of its catalog, unless that is SQLite.
    pub database: Option<String>,
    /// Further variables for each command.
    pub env: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A process that is killed, if need be, when this is dropped.
pub struct Running(Option<Child>);

impl Cli {
    /// Its S3 endpoint is a loopback port on which nothing listens.
    pub fn new() -> Self {
        Self::with_endpoint(Endpoint::dummy("http://127.0.0.1:1".to_owned()))
    }

    pub fn with_endpoint(endpoint: Endpoint) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        Self {
            root: scratch.path().canonicalize().unwrap(),
            _scratch: scratch,
            endpoint,
            env: Vec::new(),
            database: new_database(),
        }
    }

    /// Another home, with a catalog of its own, in the same directory.
    pub fn in_home(&self, home: &str) -> Self {
        let env = vec![("LOGBALE_HOME", self.path(home).display().to_string())];
        Self { root: self.root.clone(), env, ..Self::with_endpoint(self.endpoint.clone()) }
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    pub fn write(&self, relative: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        write_file(&self.path(relative), bytes);
    }

    /// Writes a file that was last modified a year ago.
    pub fn write_old(&self, relative: &str, bytes: impl AsRef<[u8]>) {
        self.write(relative, bytes);
        let long_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(365 * 86_400);
        std::fs::File::open(self.path(relative)).unwrap().set_modified(long_ago).unwrap();
    }

    /// The paths of the files under a directory.
    pub fn names(&self, relative: &str) -> Vec<String> {
        self.tree(relative).into_keys().map(|path| path.display().to_string()).collect()
    }

    pub fn tree(&self, relative: &str) -> Tree {
        read_tree(&self.path(relative))
    }

    pub async fn backdoor(&self) -> Backdoor {
        Backdoor::open(self.database.as_deref(), &self.path("home/catalog.db")).await
    }

    /// `line` is the arguments, with a space between each two.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(line.split(' '));
        command
    }

    /// Runs a shell script, in which `logbale` is the binary. `wrapper` goes before the shell, as in `unshare -m`.
    pub fn script(&self, wrapper: &str, script: &str) -> Ran {
        let mut words = wrapper.split_whitespace().chain(["sh", "-ec", script]);
        let path = format!("{}:/usr/bin:/bin", Path::new(BINARY).parent().unwrap().display());
        Running::of(self.program(words.next().unwrap()).args(words).env("PATH", path)).wait()
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env_clear().stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env("HOME", self.path("user")).env("LOGBALE_HOME", self.path("home"));
        command.envs([
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ENDPOINT_URL", &self.endpoint.url),
            ("AWS_ACCESS_KEY_ID", &self.endpoint.access_key),
            ("AWS_SECRET_ACCESS_KEY", &self.endpoint.secret_key),
        ]);
        command.envs(self.database.iter().map(|url| ("LOGBALE_DATABASE_URL", url))).envs(self.env.clone());
        command
    }

    pub fn start(&self, line: &str) -> Running {
        Running::of(&mut self.command(line))
    }

    pub fn run(&self, line: &str) -> Ran {
        self.start(line).wait()
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Ran {
        self.run(line).exited(0)
    }

    /// Everything under `prefix`, extracted to a new directory.
    #[track_caller]
    pub fn extracted(&self, prefix: &str) -> Tree {
        let target = format!("out-{}", fastrand::u64(..));
        self.ok(&format!("extract {prefix} --to {target}"));
        self.tree(&target)
    }

    /// The names of the files in the default dataset's directory in the home, but for its settings.
    pub fn archive_files(&self) -> Vec<String> {
        self.names("home/archives/default")
            .into_iter()
            .filter(|name| !SavedSettings::is_file_name(name.as_bytes()))
            .collect()
    }
}

impl Running {
    pub fn of(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
    }

    pub fn wait(mut self) -> Ran {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Sends SIGKILL, and checks that this is what ended the process.
    #[track_caller]
    pub fn kill(self) {
        self.signal(rustix::process::Signal::KILL);
        let ran = self.wait();
        assert_eq!(ran.code, None, "{ran:?}");
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn said(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn printed(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in {self:#?}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The objects archived, skipped and failed, from `--json`.
    pub fn counts(&self) -> [u64; 3] {
        ["objects_archived", "objects_skipped", "objects_failed"].map(|name| self.json()[name].as_u64().unwrap())
    }
}
