use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

const START_LIMIT: Duration = Duration::from_secs(120);

/// A loopback address that no other server of this process gets.
///
/// Its port is below those that the system hands out, since any connection or proxy could take one of
/// those while the server is starting or stopped.
pub(crate) fn free_address() -> io::Result<SocketAddr> {
    const FIRST: u32 = 20_000;
    const COUNT: u32 = 12_000;
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let bind_next = |_| {
        // Processes that run together mostly have close ids, and so start far apart.
        let number = process::id() % COUNT * 101 + TRIED.fetch_add(1, Ordering::Relaxed);
        TcpListener::bind((Ipv4Addr::LOCALHOST, (FIRST + number % COUNT) as u16)).ok()
    };
    (0..COUNT).find_map(bind_next).ok_or(io::ErrorKind::AddrInUse)?.local_addr()
}

/// A server process that keeps its address and its data across restarts.
#[derive(Debug)]
pub struct Server {
    command: Command,
    address: SocketAddr,
    folder: PathBuf,
    is_ready: fn(SocketAddr) -> bool,
    child: Option<Child>,
}

impl Server {
    /// Starts the command that `describe` makes from a free address and an empty data folder.
    pub(crate) fn start(
        name: &str,
        describe: impl FnOnce(SocketAddr, &Path) -> io::Result<Command>,
        is_ready: fn(SocketAddr) -> bool,
    ) -> io::Result<Self> {
        let mut server = Self::prepare(name, describe, is_ready)?;
        server.restart()?;
        Ok(server)
    }

    /// Like [`start`](Self::start), but leaves the server stopped.
    pub(crate) fn prepare(
        name: &str,
        describe: impl FnOnce(SocketAddr, &Path) -> io::Result<Command>,
        is_ready: fn(SocketAddr) -> bool,
    ) -> io::Result<Self> {
        let folder = env::temp_dir().join(crate::unique_name(&format!("holdpoint-{name}")));
        let data = folder.join("data");
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&data)?;
        let address = free_address()?;
        let command = describe(address, &data)?;
        Ok(Self { command, address, folder, is_ready, child: None })
    }

    /// The folder that holds the server's data.
    pub fn data(&self) -> PathBuf {
        self.folder.join("data")
    }

    /// Where the server listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Kills the server without warning, if it runs. Connections are refused from then on.
    ///
    /// # Errors
    /// If the process cannot be killed.
    pub fn stop(&mut self) -> io::Result<()> {
        if let Some(mut child) = self.child.take() {
            child.kill()?;
            child.wait()?;
        }
        Ok(())
    }

    /// Stops the server if it runs, starts it on the same address and data, and waits for it.
    ///
    /// # Errors
    /// If it ends or is not ready in two minutes. The error holds its log.
    pub fn restart(&mut self) -> io::Result<()> {
        self.launch()?;
        self.wait_until_ready()
    }

    pub(crate) fn launch(&mut self) -> io::Result<()> {
        self.stop()?;
        let log = File::create(self.folder.join("log"))?;
        self.command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        self.child = Some(self.command.spawn()?);
        Ok(())
    }

    pub(crate) fn wait_until_ready(&mut self) -> io::Result<()> {
        let child = self.child.as_mut().ok_or_else(|| io::Error::other("the server is stopped"))?;
        let started = Instant::now();
        while !(self.is_ready)(self.address) {
            if child.try_wait()?.is_some() || started.elapsed() > START_LIMIT {
                let program = self.command.get_program().display();
                let log = fs::read_to_string(self.folder.join("log"))?;
                return Err(io::Error::other(format!("{program} did not start:\n{log}")));
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Freezes the server: connections stay open and nothing answers.
    ///
    /// # Errors
    /// If the server is stopped.
    pub fn pause(&self) -> io::Result<()> {
        self.signal("STOP")
    }

    /// Lets a paused server carry on.
    ///
    /// # Errors
    /// If the server is stopped.
    pub fn resume(&self) -> io::Result<()> {
        self.signal("CONT")
    }

    /// Sends a signal that ends the server, and waits for that.
    pub(crate) fn end_with(&mut self, signal: &str) -> io::Result<()> {
        self.signal(signal)?;
        self.child.take().map_or(Ok(()), |mut child| child.wait().map(drop))
    }

    /// Like [`stop`](Self::stop), for a server whose children do its work.
    pub(crate) fn kill_with_children(&mut self) -> io::Result<()> {
        // Paused, it starts no more children and reaps none, so their ids stay theirs.
        self.pause()?;
        let id = self.id()?.to_string();
        // It fails if there are none.
        Command::new("pkill").args(["-KILL", "--parent", &id]).status()?;
        self.stop()
    }

    fn id(&self) -> io::Result<u32> {
        self.child.as_ref().map(Child::id).ok_or_else(|| io::Error::other("the server is stopped"))
    }

    fn signal(&self, name: &str) -> io::Result<()> {
        // The shell's own `kill` is there even where the program of that name is not installed.
        let script = format!("kill -s {name} {}", self.id()?);
        if Command::new("sh").args(["-c", &script]).status()?.success() {
            Ok(())
        } else {
            Err(io::Error::other(format!("`{script}` failed")))
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.stop();
        let _ = fs::remove_dir_all(&self.folder);
    }
}
