//! Kafka's own admin client, producer and consumer, in a JVM that takes commands: `kafka/Client.java`.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::sync::{Mutex, OnceLock};

use super::brokers::Kafka;
use super::java::KafkaJars;

/// Where one partition is kept.
#[derive(Clone, Copy, Debug)]
pub struct Replicas {
    /// The id of the node that leads it, if one does.
    pub leader: Option<usize>,
    /// How many replicas it has.
    pub all: usize,
    /// How many of them are in sync.
    pub in_sync: usize,
}

/// Kafka's Java clients for one cluster.
///
/// Each method fails with the client's exception, or if the JVM has gone.
#[derive(Debug)]
pub struct KafkaClient {
    jvm: Child,
    pipes: Mutex<(ChildStdin, BufReader<ChildStdout>)>,
}

#[allow(clippy::missing_errors_doc, reason = "the type says it once for all methods")]
impl KafkaClient {
    /// Starts clients for the cluster with these bootstrap servers.
    pub fn start(jars: &KafkaJars, servers: &str) -> io::Result<Self> {
        let mut java = jars.java("Client", "off");
        let mut jvm = java.arg(servers).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let pipes = jvm.stdin.take().zip(jvm.stdout.take().map(BufReader::new));
        Ok(Self { jvm, pipes: Mutex::new(pipes.expect("both are piped")) })
    }

    /// The clients for the broker that all tests share. They end with this process.
    ///
    /// # Panics
    /// Outside `cargo xtask services`.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<KafkaClient> = OnceLock::new();
        let start = || Self::start(&KafkaJars::installed()?, &Kafka::shared()?);
        SHARED.get_or_init(|| start().unwrap_or_else(|error| panic!("{error}")))
    }

    /// Makes a topic with a replica on every broker. Each setting is `KEY=VALUE`.
    pub fn create_topic(&self, name: &str, partitions: usize, settings: &[&str]) -> io::Result<()> {
        self.ask(&[&["create", name, &partitions.to_string()], settings].concat()).map(drop)
    }

    /// Changes some of a topic's settings.
    pub fn set(&self, topic: &str, settings: &[&str]) -> io::Result<()> {
        self.ask(&[&["set", topic], settings].concat()).map(drop)
    }

    /// The replicas of each partition of a topic.
    pub fn replicas(&self, topic: &str) -> io::Result<Vec<Replicas>> {
        let parse = |line: &String| {
            let mut numbers = line.split('\t').map(|number| number.parse().ok());
            let mut next = || numbers.next().flatten();
            Replicas { leader: next(), all: next().unwrap_or(0), in_sync: next().unwrap_or(0) }
        };
        Ok(self.ask(&["partitions", topic])?.iter().map(parse).collect())
    }

    /// The sum of the offsets at which a topic's partitions end for a reader of committed records.
    pub fn committed_end(&self, topic: &str) -> io::Result<u64> {
        self.ask(&["end", topic])?.concat().parse().map_err(io::Error::other)
    }

    /// The states, such as `Ongoing`, of the transactional ids that hold `part` and that the cluster
    /// has not forgotten.
    pub fn transactions(&self, part: &str) -> io::Result<Vec<String>> {
        self.ask(&["transactions", part])
    }

    /// The node that coordinates a transactional id.
    pub fn coordinator(&self, transactional_id: &str) -> io::Result<usize> {
        self.ask(&["coordinator", transactional_id])?.concat().parse().map_err(io::Error::other)
    }

    /// Makes a user who logs in by SCRAM-SHA-512. Each permission is like `READ TOPIC orders` or
    /// `WRITE TRANSACTIONAL_ID holdpoint-*`.
    pub fn add_user(&self, name: &str, password: &str, permissions: &[&str]) -> io::Result<()> {
        self.ask(&["user", name, password])?;
        self.ask(&[&["allow", name], permissions].concat()).map(drop)
    }

    /// Sends the `KEY<tab>VALUE` lines of a file in a transaction, which stays open until
    /// [`commit`](Self::commit).
    pub fn stage(&self, topic: &str, lines: &Path) -> io::Result<()> {
        self.ask(&["stage", topic, &lines.display().to_string()]).map(drop)
    }

    /// Shows what was staged.
    pub fn commit(&self) -> io::Result<()> {
        self.ask(&["commit", "staged"]).map(drop)
    }

    /// Hands `each` the key and the value of every committed record, as lines of text. It waits for
    /// transactions that are open.
    pub fn read(&self, topic: &str, mut each: impl FnMut(&str, &str)) -> io::Result<()> {
        self.converse(&["read", topic], |line| {
            let (key, value) = line.split_once('\t').unwrap_or(("", line));
            each(key, value);
        })
    }

    fn ask(&self, words: &[&str]) -> io::Result<Vec<String>> {
        let mut lines = Vec::new();
        self.converse(words, |line| lines.push(line.to_owned()))?;
        Ok(lines)
    }

    fn converse(&self, words: &[&str], mut each: impl FnMut(&str)) -> io::Result<()> {
        let mut pipes = self.pipes.lock().map_err(|_| io::Error::other("a reader panicked"))?;
        let (commands, answers) = &mut *pipes;
        writeln!(commands, "{}", words.join("\t"))?;
        for line in answers.lines() {
            match line?.as_str() {
                "ok" => return Ok(()),
                line if line.starts_with('=') => each(&line[1..]),
                line => return Err(io::Error::other(format!("{} {line}", words[0]))),
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

impl Drop for KafkaClient {
    fn drop(&mut self) {
        let _ = self.jvm.kill();
        let _ = self.jvm.wait();
    }
}
