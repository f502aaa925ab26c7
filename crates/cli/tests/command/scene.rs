//! A scratch folder, and `holdpoint` run inside it.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_holdpoint");
pub(crate) const FLIGHTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/flights.csv");

/// With the variables of every command that it starts.
pub(crate) struct Scene(tempfile::TempDir, Vec<(&'static str, String)>);

impl Scene {
    pub(crate) fn new() -> Self {
        Self::with_variables([])
    }

    pub(crate) fn with_variables(
        variables: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Self {
        Self(tempfile::tempdir().unwrap(), Vec::from_iter(variables))
    }

    /// A scene whose `in.csv` has `rows` rows of the key `k`, one of seven, and the value `v`, 1.
    pub(crate) fn with_rows(count: usize) -> Self {
        let scene = Self::new();
        scene.write("in.csv", format!("k,v\n{}", rows(count)));
        scene
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn append(&self, name: &str, text: &str) {
        let mut file = fs::File::options().append(true).open(self.path(name)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    /// Starts `command` in this folder, with the words of `arguments` added.
    pub(crate) fn start_as(&self, mut command: Command, arguments: &str) -> Running {
        command
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .envs(self.1.iter().cloned());
        let said = tempfile::NamedTempFile::new().unwrap();
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(said.reopen().unwrap());
        Running(Some(command.spawn().unwrap()), said)
    }

    /// Permissions do not stop root, so root runs a copy that anyone can reach, as nobody.
    pub(crate) fn start_unprivileged(&self, arguments: &str) -> Running {
        if fs::metadata(self.0.path()).unwrap().uid() != 0 {
            return self.start(arguments);
        }
        fs::set_permissions(self.0.path(), fs::Permissions::from_mode(0o777)).unwrap();
        let copy = self.path("holdpoint");
        // Not `fs::copy`: another test's child could inherit the open file, and keep it from running.
        assert!(
            copy.exists() || Command::new("cp").arg(PROGRAM).arg(&copy).status().unwrap().success()
        );
        let mut command = Command::new(copy);
        command.uid(65534).gid(65534);
        self.start_as(command, arguments)
    }

    pub(crate) fn start(&self, arguments: &str) -> Running {
        self.start_as(Command::new(PROGRAM), arguments)
    }

    pub(crate) fn run(&self, arguments: &str) -> Ended {
        self.start(arguments).wait()
    }

    /// The sorted lines of the files in `out` whose names start with `prefix`.
    pub(crate) fn lines(&self, prefix: &str) -> Vec<String> {
        self.lines_in("out", prefix)
    }

    pub(crate) fn lines_in(&self, folder: &str, prefix: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for entry in self.path(folder).read_dir().into_iter().flatten().map(Result::unwrap) {
            if entry.file_name().to_str().unwrap().starts_with(prefix) {
                lines.extend(fs::read_to_string(entry.path()).unwrap().lines().map(str::to_owned));
            }
        }
        lines.sort();
        lines
    }

    pub(crate) fn wait_for_lines(&self, prefix: &str, count: usize) {
        wait_until(|| self.lines(prefix).len() >= count);
    }

    /// Every file in or below `folder`, with its bytes.
    pub(crate) fn files(&self, folder: impl AsRef<Path>) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = BTreeMap::new();
        for path in self.path(folder).read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                files.extend(self.files(path));
            } else {
                files.insert(path.clone(), fs::read(path).unwrap());
            }
        }
        files
    }
}

/// The sorted lines that `--sum v --emit updates` gives for [`Scene::with_rows`].
pub(crate) fn updates(rows: usize) -> Vec<String> {
    let line = |row| format!(r#"{{"key":"{}","count":{1},"sum":{1}}}"#, row % 7, row / 7 + 1);
    let mut lines: Vec<_> = (0..rows).map(line).collect();
    lines.sort();
    lines
}

/// The rows of [`Scene::with_rows`]. After a multiple of seven, they carry on where those ended.
pub(crate) fn rows(count: usize) -> String {
    (0..count).map(|row| format!("{},1\n", row % 7)).collect()
}

#[track_caller]
pub(crate) fn wait_until(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Dropping it sends SIGKILL.
pub(crate) struct Running(Option<Child>, tempfile::NamedTempFile);

impl Running {
    pub(crate) fn id(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    pub(crate) fn said(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.1.path()).unwrap()).into_owned()
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.0.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub(crate) fn wait_to_say(&mut self, part: &str) {
        wait_until(|| {
            let has_ended = self.has_ended();
            let said = self.said();
            assert!(!has_ended || said.contains(part), "{said:?} does not say {part:?}");
            said.contains(part)
        });
    }

    pub(crate) fn signal(self, signal: Signal) -> Self {
        kill(Pid::from_raw(self.id() as i32), signal).unwrap();
        self
    }

    #[track_caller]
    pub(crate) fn wait(mut self) -> Ended {
        wait_until(|| self.has_ended());
        let Output { status, stdout, .. } = self.0.take().unwrap().wait_with_output().unwrap();
        assert_eq!(String::from_utf8_lossy(&stdout), "", "all it says goes to standard error");
        Ended { code: status.code(), said: self.said() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

#[derive(Debug)]
#[must_use]
pub(crate) struct Ended {
    pub(crate) code: Option<i32>,
    pub(crate) said: String,
}

impl Ended {
    #[track_caller]
    pub(crate) fn assert(&self, code: i32, parts: &[&str]) {
        assert_eq!(self.code, Some(code), "{}", self.said);
        assert!(!self.said.contains("panicked"), "{}", self.said);
        for part in parts {
            assert!(self.said.contains(part), "{:?} does not say {part:?}", self.said);
        }
    }

    #[track_caller]
    pub(crate) fn assert_done(&self) {
        self.assert(0, &[]);
    }
}
