use std::io;
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;

use crate::Server;
use crate::install::{cached, run};

const PACKAGES: [&str; 2] = ["azurite@3.35.0", "@azure/storage-blob@12.26.0"];
const ACCOUNT: &str = "holdpoint";
/// It guards nothing but test data.
const KEY: &str = "aG9sZHBvaW50LXNlY3JldA==";

/// Microsoft's emulator of Azure Blob Storage, with one empty container.
#[derive(Debug)]
pub struct Azurite(Server);

impl Azurite {
    /// The container's name.
    pub const CONTAINER: &str = "holdpoint";

    /// Starts a server for one test. It is installed on first use.
    ///
    /// # Errors
    /// Without Node and npm, or if the server does not start.
    pub fn start() -> io::Result<Self> {
        let installed = cached("azurite", PACKAGES, |folder| {
            let options = [
                "install",
                "--no-audit",
                "--no-fund",
                "--no-update-notifier",
                "--ignore-scripts",
                "--prefix",
            ];
            run(Command::new("npm").args(options).arg(folder).args(PACKAGES))
        })?;
        let describe = |address: SocketAddr, data: &Path| {
            let mut command = Command::new("node");
            command.arg(installed.join("node_modules/azurite/dist/src/blob/main.js"));
            command.args(["--blobHost", "127.0.0.1", "--blobPort", &address.port().to_string()]);
            command
                .args(["--disableTelemetry", "--silent", "--skipApiVersionCheck", "--location"])
                .arg(data);
            command.env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{KEY}"));
            Ok(command)
        };
        let azurite = Self(Server::start("azurite", describe, |address| {
            TcpStream::connect(address).is_ok()
        })?);
        let create = "const blob = require('@azure/storage-blob'), [url, account, key, name] = process.argv.slice(1);\
                      new blob.BlobServiceClient(url, new blob.StorageSharedKeyCredential(account, key)).createContainer(name)";
        let mut node = Command::new("node");
        node.current_dir(&installed).args([
            "-e",
            create,
            &azurite.endpoint(),
            ACCOUNT,
            KEY,
            Self::CONTAINER,
        ]);
        run(&mut node).map(|()| azurite)
    }

    fn endpoint(&self) -> String {
        format!("http://{}/{ACCOUNT}", self.0.address())
    }

    /// The variables that point a process at this server and at no other address.
    pub fn variables(&self) -> [(&'static str, String); 3] {
        [
            ("AZURE_STORAGE_ACCOUNT_NAME", ACCOUNT.to_owned()),
            ("AZURE_STORAGE_ACCOUNT_KEY", KEY.to_owned()),
            ("AZURE_STORAGE_ENDPOINT", self.endpoint()),
        ]
    }
}
