use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::PostgresError;
use crate::tls::{self, Trust};

/// How soon a network that has gone silent counts as cut, unless the address says otherwise.
const SILENCE: Duration = Duration::from_secs(20);

/// How to reach a database.
#[derive(Clone)]
pub struct Database {
    pub(crate) config: Config,
    pub(crate) tls: MakeRustlsConnect,
    pub(crate) patience: Duration,
}

impl Database {
    /// From an address as `psql` takes it: `postgres://USER:PASSWORD@HOST:PORT/NAME?OPTIONS`.
    ///
    /// As in `psql`, the server's certificate is checked only with `sslmode=verify-full` or
    /// `verify-ca`, or with `sslrootcert=FILE`. Here the host's name is then always checked too.
    ///
    /// # Errors
    /// If the address or its certificates cannot be read. Nothing is connected yet.
    pub fn new(url: &str) -> Result<Self, PostgresError> {
        // No message quotes the address, since a mistyped password could be any part of it.
        let wrong = |cause: &str| PostgresError::Setting(format!("the database's address {cause}"));
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(wrong("must start with postgres://"));
        }
        if url.matches('@').count() > 1 {
            return Err(wrong("has more than one @; write the others as %40"));
        }
        let (login, rest) = url.split_at(url.find('@').unwrap_or(0));
        // The client takes all before any @ for the login, and so the rest of an option for the host.
        if login.split_once('?').is_some_and(|(_, options)| options.contains('=')) {
            return Err(wrong(
                "has an @ in an option, or ? and = in its login; percent-encode them",
            ));
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let before_options = format!("{login}{place}").parse::<Config>();
        let names_a_host = before_options.is_ok_and(|it| !it.get_hosts().is_empty());
        let (mut verifies, mut roots, mut options) = (false, None, Vec::new());
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("sslmode", "verify-full" | "verify-ca"))
                | Some(("sslrootcert", "system")) => {
                    verifies = true;
                }
                Some(("sslrootcert", path)) => {
                    let path = percent_encoding::percent_decode_str(path).decode_utf8();
                    let path = path.map_err(|_| wrong("has an sslrootcert that is not UTF-8"))?;
                    roots = Some(PathBuf::from(&*path));
                }
                Some(("sslcert" | "sslkey", _)) => {
                    return Err(wrong("names a client certificate, which is not supported"));
                }
                // `psql` would go to the option's server, and the client to the other one first.
                Some(("host" | "port", _)) if names_a_host => {
                    return Err(wrong(
                        "has both a host and the option host or port; write HOST:PORT/NAME",
                    ));
                }
                _ => options.push(option),
            }
        }
        let parsed = format!("{login}{place}?{}", options.join("&")).parse::<Config>();
        let mut config = parsed.map_err(|_| wrong("has a wrong port, or an unknown option"))?;
        // The client starts TLS only if there is a host's name, for which an address will do.
        if config.get_hosts().is_empty() {
            let addresses = config.get_hostaddrs().to_vec();
            addresses.iter().for_each(|address| _ = config.host(address.to_string()));
        }
        if config.get_hosts().is_empty() {
            return Err(wrong("names no host"));
        }
        let trust = match roots {
            Some(file) => Trust::File(file),
            None if verifies => Trust::System,
            None => Trust::Anyone,
        };
        if verifies {
            config.ssl_mode(SslMode::Require);
        }
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(SILENCE));
        config.tcp_user_timeout(config.get_tcp_user_timeout().copied().unwrap_or(SILENCE));
        config.keepalives_idle(config.get_keepalives_idle().min(SILENCE));
        config.keepalives_interval(config.get_keepalives_interval().unwrap_or(SILENCE / 4));
        Ok(Self { config, tls: tls::connector(&trust)?, patience: Duration::from_secs(300) })
    }

    /// The password, unless the address has one.
    #[must_use]
    pub fn password(mut self, password: impl AsRef<[u8]>) -> Self {
        if self.config.get_password().is_none() {
            self.config.password(password);
        }
        self
    }

    /// How long an outage is waited out before it fails the job, and how long one transaction may
    /// take. The default is five minutes. A job's first start waits ten seconds at most.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Its hosts, ports and name.
    pub(crate) fn server(&self) -> String {
        let ports = self.config.get_ports();
        let hosts = self.config.get_hosts().iter().enumerate().map(|(index, host)| {
            let port = ports.get(index).or(ports.first()).unwrap_or(&5432);
            match host {
                Host::Tcp(name) => format!("{name}:{port}"),
                #[cfg(unix)]
                Host::Unix(folder) => format!("{}:{port}", folder.display()),
            }
        });
        format!("{}/{}", Vec::from_iter(hosts).join(","), self.config.get_dbname().unwrap_or(""))
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").field("server", &self.server()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_error_or_debug_text_shows_a_password() {
        for url in [
            "postgres://ada:hunter2@db:5433/shop",
            "postgres://ada:x?hunter2/y@db:5433/shop?sslmode=require",
            "postgresql://db:5433/shop?user=ada&password=hunter2",
            "postgresql://ada:hunter2@/shop?host=db&port=5433",
        ] {
            let shown = format!("{:?}", Database::new(url).unwrap());
            assert_eq!(shown, r#"Database { server: "db:5433/shop", .. }"#);
        }
        for (url, cause) in [
            ("postgres://ada:x@hunter2@db/shop", "%40"),
            ("postgres://db/shop?password=x@hunter2", "@ in an option"),
            ("postgres://ada:hunter2/shop", "wrong port"),
            ("postgres://db/shop?password=x&hunter2=1", "unknown option"),
            ("postgres://ada:hunter2@db/shop?port=5433", "write HOST:PORT"),
            ("postgres://ada:hunter2@db/shop?host=other", "write HOST:PORT"),
            ("mysql://ada:hunter2@db/shop", "must start with"),
            ("postgres://ada:hunter2@/shop", "names no host"),
            ("postgres://ada:hunter2@db/shop?sslrootcert=/none", "/none"),
        ] {
            let said = Database::new(url).unwrap_err().to_string();
            assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
        }
    }
}
