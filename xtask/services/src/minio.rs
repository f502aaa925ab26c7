use std::fs;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::{Server, variable};

const PROGRAM: &str = "HOLDPOINT_TEST_MINIO_PROGRAM";
const ENDPOINT: &str = "HOLDPOINT_TEST_S3_ENDPOINT";
const BUCKET: &str = "HOLDPOINT_TEST_S3_BUCKET";
const ACCESS_KEY: &str = "HOLDPOINT_TEST_S3_ACCESS_KEY";
const SECRET_KEY: &str = "HOLDPOINT_TEST_S3_SECRET_KEY";

/// How to reach a bucket that exists on a test server.
#[derive(Clone, Debug)]
pub struct S3 {
    /// `http://127.0.0.1:PORT`.
    pub endpoint: String,
    /// The bucket's name.
    pub bucket: String,
    /// The access key's id.
    pub access_key: String,
    /// The secret key, which guards nothing but test data.
    pub secret_key: String,
}

impl S3 {
    /// The bucket that all tests share. Keep to a prefix from [`unique_name`](crate::unique_name).
    ///
    /// # Errors
    /// Outside `cargo xtask services`.
    pub fn shared() -> io::Result<Self> {
        Ok(Self {
            endpoint: variable(ENDPOINT)?,
            bucket: variable(BUCKET)?,
            access_key: variable(ACCESS_KEY)?,
            secret_key: variable(SECRET_KEY)?,
        })
    }

    /// The variables that point a process at this server and at no other address.
    pub fn aws_variables(&self) -> [(&'static str, String); 5] {
        [
            ("AWS_ENDPOINT_URL", self.endpoint.clone()),
            ("AWS_ACCESS_KEY_ID", self.access_key.clone()),
            ("AWS_SECRET_ACCESS_KEY", self.secret_key.clone()),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_ALLOW_HTTP", "true".into()),
        ]
    }
}

/// A MinIO server with one empty bucket.
#[derive(Debug)]
pub struct Minio {
    server: Server,
    s3: S3,
    program: String,
}

impl Minio {
    /// Starts a server for one test, which may stop or pause it.
    ///
    /// # Errors
    /// Outside `cargo xtask services`, or if the server does not start.
    pub fn start() -> io::Result<Self> {
        let program = variable(PROGRAM)?;
        let program = Path::new(&program);
        let (bucket, access_key, secret_key) = ("holdpoint", "holdpoint-test", "holdpoint-secret");
        let describe = |address: SocketAddr, data: &Path| {
            // MinIO takes each folder at the top of its drive for a bucket.
            fs::create_dir(data.join(bucket))?;
            let mut command = Command::new(program);
            command.args(["server", "--quiet", "--address", &address.to_string()]);
            command.arg("--certs-dir").arg(data.with_file_name("certs")).arg(data);
            command.envs([
                ("MINIO_ROOT_USER", access_key),
                ("MINIO_ROOT_PASSWORD", secret_key),
                ("MINIO_UPDATE", "off"),
                ("MINIO_CALLHOME_ENABLE", "off"),
                ("MINIO_BROWSER", "off"),
                // Lets the data lie on the root disk.
                ("MINIO_CI_CD", "on"),
            ]);
            Ok(command)
        };
        let server = Server::start("minio", describe, |address| {
            health(address).is_ok_and(|status_line| status_line.ends_with(b" 200"))
        })?;
        let s3 = S3 {
            endpoint: format!("http://{}", server.address()),
            bucket: bucket.into(),
            access_key: access_key.into(),
            secret_key: secret_key.into(),
        };
        Ok(Self { server, s3, program: program.display().to_string() })
    }

    /// How to reach its bucket.
    pub fn s3(&self) -> &S3 {
        &self.s3
    }

    /// The process, to stop or pause.
    pub fn server(&mut self) -> &mut Server {
        &mut self.server
    }

    /// The variables that make this the shared server of a child process's tests.
    pub fn test_variables(&self) -> [(&'static str, String); 5] {
        [
            (PROGRAM, self.program.clone()),
            (ENDPOINT, self.s3.endpoint.clone()),
            (BUCKET, self.s3.bucket.clone()),
            (ACCESS_KEY, self.s3.access_key.clone()),
            (SECRET_KEY, self.s3.secret_key.clone()),
        ]
    }
}

/// The start of the answer to MinIO's "can you take writes?", as in `HTTP/1.0 200`.
fn health(address: SocketAddr) -> io::Result<[u8; 12]> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(5)))?;
    write!(stream, "GET /minio/health/cluster HTTP/1.0\r\nHost: {address}\r\n\r\n")?;
    let mut status_line = [0; 12];
    stream.read_exact(&mut status_line)?;
    Ok(status_line)
}
