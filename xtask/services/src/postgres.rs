use std::fs::{self, Permissions};
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::install::run;
use crate::{Server, unique_name, variable};

const PROGRAMS: &str = "HOLDPOINT_TEST_POSTGRES_PROGRAMS";
const URL: &str = "HOLDPOINT_TEST_POSTGRES";
const ROOT_CERTIFICATE: &str = "HOLDPOINT_TEST_POSTGRES_CA";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

/// A database on a test server, reached as its superuser.
#[derive(Clone, Debug)]
pub struct PostgresDatabase {
    /// As `psql` takes it.
    pub url: String,
}

impl PostgresDatabase {
    /// A password that guards nothing but test data.
    pub const PASSWORD: &str = "holdpoint-secret";

    /// A new, empty database on the server that all tests share.
    ///
    /// # Errors
    /// Outside `cargo xtask services`.
    pub fn shared() -> io::Result<Self> {
        let (first, name) = (Self { url: variable(URL)? }, unique_name("test"));
        first.sql(&format!("CREATE DATABASE \"{name}\""))?;
        let server = first.url.trim_end_matches(|letter| letter != '/');
        Ok(Self { url: format!("{server}{name}") })
    }

    /// The file of the certificate that signed the shared server's.
    ///
    /// # Errors
    /// Outside `cargo xtask services`.
    pub fn root_certificate() -> io::Result<String> {
        variable(ROOT_CERTIFICATE)
    }

    /// `HOST:PORT`.
    pub fn address(&self) -> &str {
        self.url.split(['@', '/']).nth(3).unwrap_or_default()
    }

    /// `psql`, ready to take its commands.
    ///
    /// # Errors
    /// Outside `cargo xtask services`.
    pub fn psql(&self) -> io::Result<Command> {
        let mut psql = Command::new(program("psql")?);
        psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", &self.url]);
        psql.envs([("PGTZ", "UTC"), ("PGCLIENTENCODING", "UTF8")]);
        Ok(psql)
    }

    /// Runs statements in `psql`, and returns a line for each row, with `|` between its values.
    ///
    /// # Errors
    /// If one fails.
    pub fn sql(&self, statements: &str) -> io::Result<String> {
        let output = self.psql()?.args(["--command", statements]).output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).into_owned()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
    }
}

/// A PostgreSQL server that offers TLS and asks for a password.
#[derive(Debug)]
pub struct Postgres(Server);

impl Postgres {
    /// Starts a server for one test, which may crash or pause it.
    ///
    /// # Errors
    /// Outside `cargo xtask services`, or if the server does not start.
    pub fn start() -> io::Result<Self> {
        let describe = |address: SocketAddr, data: &Path| {
            let folder = data.parent().ok_or(io::ErrorKind::NotFound)?;
            let is_root = fs::metadata(folder)?.uid() == 0;
            let command = |program: PathBuf| {
                let mut command = Command::new(program);
                if is_root {
                    command.uid(NOBODY).gid(NOBODY);
                }
                command.current_dir(folder);
                command
            };
            if is_root {
                [folder, data].into_iter().try_for_each(|it| chown(it, Some(NOBODY), None))?;
            }
            fs::write(folder.join("password"), PostgresDatabase::PASSWORD)?;
            let options = "--no-sync --no-locale -E UTF8 -U holdpoint -A scram-sha-256 \
                           --pwfile password data";
            run(command(program("initdb")?).args(options.split(' ')))?;
            for certificate in [
                "-subj /CN=root -keyout ca.key -out ca.crt",
                "-subj /CN=server -keyout data/server.key -out data/server.crt -CA ca.crt \
                 -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
            ] {
                let new = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(' ');
                run(command("openssl".into()).args(new).args(certificate.split(' ')))?;
            }
            fs::set_permissions(data.join("server.key"), Permissions::from_mode(0o600))?;
            let mut server = command(program("postgres")?);
            server.args(["-D", "data", "-l", "-h", "127.0.0.1", "-k", ""]);
            server.args(["-p", &address.port().to_string()]);
            Ok(server)
        };
        let is_ready = |address: SocketAddr| {
            let ask = |program| {
                let port = address.port().to_string();
                Command::new(program).args(["-q", "-h", "127.0.0.1", "-p", &port]).status()
            };
            program("pg_isready").and_then(ask).is_ok_and(|status| status.success())
        };
        Server::start("postgres", describe, is_ready).map(Self)
    }

    /// Its first database.
    pub fn database(&self) -> PostgresDatabase {
        let (password, address) = (PostgresDatabase::PASSWORD, self.0.address());
        PostgresDatabase { url: format!("postgres://holdpoint:{password}@{address}/postgres") }
    }

    /// Kills all its processes without warning.
    ///
    /// # Errors
    /// If it is stopped already.
    pub fn crash(&mut self) -> io::Result<()> {
        self.0.kill_with_children()
    }

    /// Starts it again after a crash, and waits until it has recovered.
    ///
    /// # Errors
    /// If it does not start.
    pub fn restart(&mut self) -> io::Result<()> {
        self.0.restart()
    }

    /// The variables that make this the shared server of a child process's tests.
    pub fn test_variables(&self) -> [(&'static str, String); 2] {
        let root = self.0.data().with_file_name("ca.crt");
        [(URL, self.database().url), (ROOT_CERTIFICATE, root.display().to_string())]
    }
}

impl Drop for Postgres {
    /// A kill would leave its shared memory behind.
    fn drop(&mut self) {
        let _ = self.0.end_with("QUIT");
    }
}

/// From the folder that `HOLDPOINT_TEST_POSTGRES_PROGRAMS` names, or else from Debian's package.
fn program(name: &str) -> io::Result<PathBuf> {
    let folder = variable(PROGRAMS).map(PathBuf::from).or_else(|missing| {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let folders = versions.map(|version| version.path().join("bin"));
        folders.filter(|folder| folder.join("initdb").exists()).max().ok_or(missing)
    })?;
    Ok(folder.join(name))
}
