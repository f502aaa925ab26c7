//! The commands that look at checkpoints, in a folder and on S3.

mod control;
mod damage;
mod editing;
mod mending;
mod reading;
mod running;
mod terminal;

use std::process::{Command, Stdio};
use std::sync::Arc;

use futures::executor::block_on;
use holdpoint::storage::{S3Storage, Storage};
use serde_json::Value;
use xtask_services::{S3, unique_name};

use crate::scene::{Ended, PROGRAM, Running, Scene};

/// A scene, and a place for checkpoints and savepoints. In arguments, `@` stands for that place.
struct Site {
    scene: Scene,
    root: String,
    variables: Vec<(&'static str, String)>,
    storage: Arc<dyn Storage>,
}

impl Site {
    fn in_folder(scene: Scene) -> Self {
        let storage = holdpoint::storage::open(scene.path("kept").to_str().unwrap()).unwrap();
        Self { scene, root: "kept".to_owned(), variables: Vec::new(), storage }
    }

    fn on_s3(scene: Scene) -> Self {
        let s3 = S3::shared().unwrap();
        let root = format!("s3://{}/{}", s3.bucket, unique_name("tools"));
        let storage = Arc::new(S3Storage::with_variables(&root, s3.aws_variables()).unwrap());
        Self { scene, root, variables: s3.aws_variables().into(), storage }
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(arguments.split_whitespace().map(|word| word.replace('@', &self.root)));
        command.envs(self.variables.clone()).current_dir(self.scene.path(""));
        command
    }

    fn start(&self, arguments: &str) -> Running {
        self.scene.start_as(self.command(arguments), "")
    }

    /// How it ended, and its standard output.
    fn run(&self, arguments: &str) -> (Ended, String) {
        let output = self.command(arguments).stdin(Stdio::null()).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (Ended { code: output.status.code(), said: text(output.stderr) }, text(output.stdout))
    }

    #[track_caller]
    fn print(&self, arguments: &str) -> String {
        let (ended, printed) = self.run(arguments);
        assert_eq!(ended.code, Some(0), "{arguments}: {printed}{}", ended.said);
        printed
    }

    #[track_caller]
    fn json_lines(&self, arguments: &str) -> Vec<Value> {
        self.print(arguments).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.print(&format!("{arguments} --json"))).unwrap()
    }

    fn paths(&self, folder: &str) -> Vec<String> {
        let files = block_on(self.storage.list(folder)).unwrap();
        files.iter().map(|file| file.path().to_owned()).collect()
    }

    /// Doing it again mends the file.
    fn flip_a_byte(&self, path: &str) {
        let mut bytes = block_on(self.storage.get(path)).unwrap().to_vec();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        block_on(self.storage.put(path, bytes.into())).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        for path in self.paths(from) {
            let bytes = block_on(self.storage.get(&path)).unwrap();
            block_on(self.storage.put(&path.replacen(from, to, 1), bytes)).unwrap();
            block_on(self.storage.delete(&[path])).remove(0).unwrap();
        }
    }
}
