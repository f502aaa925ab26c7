//! `--metrics on`: what it costs a job to be watched in every way at once.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use holdpoint::JobHandle;
use holdpoint::status::StatusPage;
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::run::Run;

/// As often as an open page asks, and fifteen times as often as Prometheus usually does.
const EVERY: Duration = Duration::from_secs(1);

const SERIES: &str = "holdpoint_step_records_in_total{";

/// A recorder, the status page, and a thread that reads both.
pub(crate) struct Watch {
    stop: Sender<()>,
    reader: JoinHandle<Result<()>>,
}

impl Watch {
    /// It is `None` unless the run has `--metrics on`.
    pub(crate) fn start(run: &mut Run, job: JobHandle) -> Result<Option<Self>> {
        if run.choice("metrics", &["off", "on"])? == "off" {
            return Ok(None);
        }
        let recorder = PrometheusBuilder::new().install_recorder()?;
        let server = StatusPage::at("0").serve(job)?;
        let (stop, stopped) = mpsc::channel();
        let reader = thread::spawn(move || {
            let mut last = Default::default();
            while stopped.recv_timeout(EVERY) == Err(RecvTimeoutError::Timeout) {
                get(server.address(), "/status.json")?;
                last = [get(server.address(), "/metrics")?, recorder.render()];
            }
            ensure!(last.iter().all(|text: &String| text.contains(SERIES)), "no metrics came");
            Ok(())
        });
        Ok(Some(Self { stop, reader }))
    }

    /// Fails unless the metrics really came, by both ways.
    pub(crate) fn finish(self) -> Result<()> {
        drop(self.stop);
        self.reader.join().map_err(|_| anyhow!("the reader of metrics panicked"))?
    }
}

fn get(address: SocketAddr, path: &str) -> Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect(address)?, String::new());
    stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes())?;
    stream.read_to_string(&mut reply)?;
    ensure!(reply.starts_with("HTTP/1.1 200"), "{path} gave {reply}");
    Ok(reply)
}
