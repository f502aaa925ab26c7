//! The example of an HTTP service, as a real process under `kill -9`.

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/ledger.rs"]
mod ledger;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{PATIENCE, Watched};

/// Set for the copy of the test that is the service.
const FOLDER: &str = "HOLDPOINT_TEST_LEDGER";
const ACCOUNTS: usize = 6;

/// Dropping it sends SIGKILL.
struct Service {
    process: Child,
    said: BufReader<ChildStdout>,
    address: String,
}

impl Service {
    fn start(folder: &Path) -> Self {
        let test = "service::no_acknowledged_deposit_is_lost_to_kill_9";
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([test, "--exact", "--nocapture"]).env(FOLDER, folder).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut said = BufReader::new(process.stdout.take().unwrap());
        let mut lines = said.by_ref().lines().map(Result::unwrap);
        let address = lines.find_map(|line| Some(line.split_once("http://")?.1.to_owned()));
        Self { process, said, address: address.expect("it listens") }
    }

    /// The cents and the last deposit's number.
    fn account(&self, account: usize) -> (u64, u64) {
        let answer = call(&self.address, &format!("GET /accounts/{account}"));
        let Some(json) = answer.filter(|(status, _)| *status == 200) else { return (0, 0) };
        let json: serde_json::Value = serde_json::from_str(&json.1).unwrap();
        (json["cents"].as_u64().unwrap(), json["last_deposit"].as_u64().unwrap())
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn call(address: &str, request: &str) -> Option<(u16, String)> {
    let (mut stream, mut answer) = (TcpStream::connect(address).ok()?, String::new());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let request = format!("{request} HTTP/1.1\r\nHost: ledger\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).ok()?;
    stream.read_to_string(&mut answer).ok()?;
    Some((answer.get(9..12)?.parse().ok()?, answer.split_once("\r\n\r\n")?.1.to_owned()))
}

/// Deposit `n` is of `n` cents, so a balance shows any that is missing or counted twice.
fn deposit_until_refused(address: &str, account: usize, acknowledged: &Watched<[u64; ACCOUNTS]>) {
    loop {
        let next = acknowledged.with(|all| all[account]) + 1;
        match call(address, &format!("PUT /accounts/{account}/deposits/{next}?cents={next}")) {
            Some((200, _)) => acknowledged.with(|all| all[account] = next),
            _ => return,
        }
    }
}

#[test]
fn no_acknowledged_deposit_is_lost_to_kill_9() {
    if let Some(folder) = std::env::var_os(FOLDER).map(PathBuf::from) {
        let tokio = tokio::runtime::Runtime::new().unwrap();
        return tokio.block_on(ledger::run(&folder, "127.0.0.1:0")).unwrap();
    }
    let (folder, acknowledged) =
        (tempfile::tempdir().unwrap(), Watched::<[u64; ACCOUNTS]>::default());
    let kills = std::env::var("HOLDPOINT_TEST_KILLS").map_or(10, |kills| kills.parse().unwrap());
    let mut service = Service::start(folder.path());
    for round in 0..=kills {
        let (address, before) = (service.address.clone(), acknowledged.with(|all| *all));
        std::thread::scope(|scope| {
            let (address, acknowledged, mut service) = (&address, &acknowledged, service);
            for account in 0..ACCOUNTS {
                scope.spawn(move || deposit_until_refused(address, account, acknowledged));
            }
            // So the kill comes just as a deposit is answered.
            let watched = round % ACCOUNTS;
            acknowledged.wait(|all| all[watched] > before[watched] + 2);
            if round == kills {
                kill(Pid::from_raw(service.process.id() as i32), Signal::SIGTERM).unwrap();
                let mut said = String::new();
                service.said.read_to_string(&mut said).unwrap();
                assert!(service.process.wait().unwrap().success() && said.contains("Stopped"));
            }
        });
        service = Service::start(folder.path());
        for (account, answered) in acknowledged.with(|all| *all).into_iter().enumerate() {
            let (cents, last) = service.account(account);
            assert!((answered..=answered + 1).contains(&last), "{answered} answered, {last} held");
            assert_eq!(cents, last * (last + 1) / 2);
        }
    }
    let status = |request| call(&service.address, request).unwrap().0;
    assert_eq!(status("GET /accounts/nobody"), 404);
    assert_eq!(status("PUT /accounts/0/deposits/1?cents=-1"), 400);
}
