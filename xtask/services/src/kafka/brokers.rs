//! A KRaft cluster on loopback, in which each node is a broker and a controller.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::java::KafkaJars;
use crate::install::run;
use crate::server::free_address;
use crate::{Server, variable};

const SERVERS: &str = "HOLDPOINT_TEST_KAFKA";
const SASL_SERVERS: &str = "HOLDPOINT_TEST_KAFKA_SASL";
const TLS_SERVERS: &str = "HOLDPOINT_TEST_KAFKA_TLS";
const CERTIFICATE: &str = "HOLDPOINT_TEST_KAFKA_CERTIFICATE";

/// Small internal topics, and timers short enough that a test can wait for the broker's own work.
const SETTINGS: &str = "\
process.roles=broker,controller
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
inter.broker.listener.name=PLAINTEXT
broker.heartbeat.interval.ms=500
group.initial.rebalance.delay.ms=0
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=4000000
log.index.size.max.bytes=1000000
log.initial.task.delay.ms=0
offsets.topic.num.partitions=3
transaction.state.log.num.partitions=3
transaction.abort.timed.out.transaction.cleanup.interval.ms=500
create.topic.policy.class.name=HostedPolicy
";

/// Clients without a login may do anything; users may do what they are allowed.
const SECURITY: &str = "\
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
ssl.keystore.type=PEM
";

/// The listeners of a broker that ask for a login, by SCRAM-SHA-512.
#[derive(Clone, Debug)]
pub struct SecureKafka {
    /// The `HOST:PORT` for `sasl_plaintext`.
    pub sasl: String,
    /// The `HOST:PORT` for `sasl_ssl`.
    pub tls: String,
    /// The file of the broker's self-signed certificate.
    pub certificate: String,
}

impl SecureKafka {
    /// Those of the broker that all tests share.
    ///
    /// # Errors
    /// Outside `cargo xtask services`.
    pub fn shared() -> io::Result<Self> {
        let (sasl, tls) = (variable(SASL_SERVERS)?, variable(TLS_SERVERS)?);
        Ok(Self { sasl, tls, certificate: variable(CERTIFICATE)? })
    }
}

/// An Apache Kafka cluster. Its internal topics have a replica on every node.
#[derive(Debug)]
pub struct Kafka {
    nodes: Vec<Server>,
    secure: Option<SecureKafka>,
}

impl Kafka {
    /// The `HOST:PORT` of the broker that all tests share.
    ///
    /// # Errors
    /// Outside `cargo xtask services`.
    pub fn shared() -> io::Result<String> {
        variable(SERVERS)
    }

    /// Starts a cluster for one test, which may stop or pause its nodes. `settings` are further
    /// lines of each broker's `server.properties`.
    ///
    /// # Errors
    /// If a node does not start.
    pub fn start(jars: &KafkaJars, nodes: usize, settings: &str) -> io::Result<Self> {
        Self::start_with(jars, nodes, settings, false)
    }

    /// Starts one broker that also has [secure listeners](SecureKafka).
    ///
    /// # Errors
    /// If it does not start.
    pub fn start_secure(jars: &KafkaJars) -> io::Result<Self> {
        Self::start_with(jars, 1, "", true)
    }

    fn start_with(
        jars: &KafkaJars,
        count: usize,
        extra: &str,
        is_secure: bool,
    ) -> io::Result<Self> {
        let ports = (0..count + 2).map(|_| free_address()).collect::<io::Result<Vec<_>>>()?;
        let (controllers, sasl, tls) = (&ports[..count], ports[count], ports[count + 1]);
        let voters: Vec<_> = (0..).zip(controllers).map(|(id, at)| format!("{id}@{at}")).collect();

        let mut cluster = Self { nodes: Vec::new(), secure: None };
        for (id, controller) in controllers.iter().enumerate() {
            let describe = |address: SocketAddr, data: &Path| {
                let mut listeners = format!("PLAINTEXT://{address},CONTROLLER://{controller}");
                let mut settings = format!(
                    "{SETTINGS}node.id={id}\nlog.dirs={}\ncontroller.quorum.voters={}\n\
                     offsets.topic.replication.factor={count}\n\
                     transaction.state.log.replication.factor={count}\n\
                     transaction.state.log.min.isr={majority}\nmin.insync.replicas={majority}\n",
                    data.display(),
                    voters.join(","),
                    majority = count / 2 + 1,
                );
                if is_secure {
                    let (keys, certificate) = make_certificate(data)?;
                    listeners += &format!(",SASL_PLAINTEXT://{sasl},SASL_SSL://{tls}");
                    settings += &format!("{SECURITY}ssl.keystore.location={keys}\n");
                    let (sasl, tls) = (sasl.to_string(), tls.to_string());
                    cluster.secure = Some(SecureKafka { sasl, tls, certificate });
                }
                let file = data.with_file_name("server.properties");
                fs::write(&file, format!("{settings}listeners={listeners}\n{extra}\n"))?;
                let mut format = jars.java("kafka.tools.StorageTool", "warn");
                format.args(["format", "--cluster-id", "aG9sZHBvaW50LXRlc3RzLg", "--config"]);
                run(format.arg(&file))?;
                let mut broker = jars.java("kafka.Kafka", "warn");
                broker.arg(file);
                Ok(broker)
            };
            let node = Server::prepare("kafka", describe, |address| answers(address).is_ok())?;
            cluster.nodes.push(node);
        }
        // No node is ready before most of them run.
        cluster.nodes.iter_mut().try_for_each(Server::launch)?;
        cluster.nodes.iter_mut().try_for_each(Server::wait_until_ready)?;
        Ok(cluster)
    }

    /// The `HOST:PORT` of each broker, separated by commas.
    pub fn servers(&self) -> String {
        self.nodes.iter().map(|node| node.address().to_string()).collect::<Vec<_>>().join(",")
    }

    /// The process of the node with this id, which counts from 0.
    pub fn node(&mut self, id: usize) -> &mut Server {
        &mut self.nodes[id]
    }

    /// The variables that make this the shared broker of a child process's tests.
    pub fn test_variables(&self) -> Vec<(&'static str, String)> {
        let secure = self.secure.clone().into_iter().flat_map(|secure| {
            [
                (SASL_SERVERS, secure.sasl),
                (TLS_SERVERS, secure.tls),
                (CERTIFICATE, secure.certificate),
            ]
        });
        secure.chain([(SERVERS, self.servers())]).collect()
    }
}

/// Gives the file with the key and the certificate, and the file with the certificate alone.
fn make_certificate(data: &Path) -> io::Result<(String, String)> {
    let [keys, certificate] = ["keys.pem", "certificate.pem"].map(|name| data.with_file_name(name));
    let mut openssl = Command::new("openssl");
    openssl.args(["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]);
    openssl.args(["-addext", "subjectAltName=IP:127.0.0.1", "-keyout"]).arg(&keys);
    run(openssl.arg("-out").arg(&certificate))?;
    fs::write(&keys, [fs::read(&keys)?, fs::read(&certificate)?].concat())?;
    Ok((keys.display().to_string(), certificate.display().to_string()))
}

/// A broker answers its first request only when it has joined the cluster.
fn answers(address: SocketAddr) -> io::Result<()> {
    const API_VERSIONS: [u8; 14] = [0, 0, 0, 10, 0, 18, 0, 0, 0, 0, 0, 1, 0, 0];
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(5)))?;
    stream.write_all(&API_VERSIONS)?;
    stream.read_exact(&mut [0; 8])
}
