//! Fetches Kafka's jars with Maven, and runs classes from them.

use std::process::Command;
use std::{fs, io};

use crate::install::{cached, run};

const CLASSPATH: &str = "HOLDPOINT_TEST_KAFKA_CLASSPATH";
const POM: &str = include_str!("../../kafka/pom.xml");
const SOURCES: [(&str, &str); 2] = [
    ("Client.java", include_str!("../../kafka/Client.java")),
    ("HostedPolicy.java", include_str!("../../kafka/HostedPolicy.java")),
];

/// Apache Kafka's jars, and the classes that tests add to them.
#[derive(Clone, Debug)]
pub struct KafkaJars {
    classpath: String,
}

impl KafkaJars {
    /// Those that `cargo xtask services` installed.
    ///
    /// # Errors
    /// Outside `cargo xtask services`.
    pub fn installed() -> io::Result<Self> {
        Ok(Self { classpath: crate::variable(CLASSPATH)? })
    }

    /// Installs them in the user's cache folder, unless they are there.
    ///
    /// # Errors
    /// Without Maven and a JDK of version 17 or later.
    pub fn install() -> io::Result<Self> {
        let jars = cached("kafka-jars", POM, |folder| {
            fs::write(folder.join("pom.xml"), POM)?;
            let goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies";
            let mut maven = Command::new("mvn");
            run(maven
                .args(["--batch-mode", "--quiet", goal, "-DoutputDirectory=."])
                .current_dir(folder))
        })?;
        let jars = format!("{}/*", jars.display());
        let classes = cached("kafka-classes", (POM, SOURCES), |folder| {
            SOURCES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
            let mut javac = Command::new("javac");
            javac.args(["-proc:none", "-cp", &jars]).args(SOURCES.map(|(name, _)| name));
            run(javac.current_dir(folder))
        })?;
        Ok(Self { classpath: format!("{jars}:{}", classes.display()) })
    }

    /// The variable by which a child process finds them.
    pub fn test_variable(&self) -> (&'static str, String) {
        (CLASSPATH, self.classpath.clone())
    }

    /// A small JVM that starts quickly.
    pub(super) fn java(&self, class: &str, log_level: &str) -> Command {
        let mut java = Command::new("java");
        java.args(["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]);
        java.arg(format!("-Dorg.slf4j.simpleLogger.defaultLogLevel={log_level}"));
        java.args(["-Djava.net.preferIPv4Stack=true", "-cp", &self.classpath, class]);
        java
    }
}
