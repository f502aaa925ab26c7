//! An HTTP service that keeps account balances in a job, and loses no acknowledged deposit.
//!
//! ```sh
//! cargo run -p holdpoint --example ledger -- ledger-checkpoints 127.0.0.1:8080
//! curl -X PUT 'http://127.0.0.1:8080/accounts/ada/deposits/1?cents=300'
//! curl http://127.0.0.1:8080/accounts/ada
//! ```
//!
//! A deposit is answered once a checkpoint holds it, so `kill -9` loses none that was answered. One
//! that got no answer may or may not be held, and its client sends it again. Clients number each
//! account's deposits upwards and send them one at a time, so a repeat is known and counts once.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use holdpoint::{ChannelSender, Job, Lookup};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

/// How long a request may wait, as for checkpoints that fail, before its client is told to try again.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
struct Deposit {
    number: u64,
    cents: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct Account {
    cents: u64,
    last_deposit: u64,
}

#[derive(Clone)]
struct Ledger {
    deposits: ChannelSender<(String, Deposit)>,
    accounts: Lookup<String, Account>,
}

impl Ledger {
    async fn answer(&self, method: &Method, uri: &Uri) -> anyhow::Result<(StatusCode, String)> {
        Ok(match (method, &Vec::from_iter(uri.path().split('/'))[1..]) {
            (&Method::GET, ["accounts", name]) => match self.accounts.get(*name).await? {
                Some(account) => (StatusCode::OK, serde_json::to_string(&account)?),
                None => (StatusCode::NOT_FOUND, "no such account".to_owned()),
            },
            (&Method::PUT, ["accounts", name, "deposits", number]) => {
                let cents = uri.query().and_then(|it| it.strip_prefix("cents=")?.parse().ok());
                let (Ok(number @ 1..), Some(cents)) = (number.parse(), cents) else {
                    let form = "a deposit has a number above 0, and ?cents=AMOUNT";
                    return Ok((StatusCode::BAD_REQUEST, form.to_owned()));
                };
                let deposit = ((*name).to_owned(), Deposit { number, cents });
                let receipt = self.deposits.send(deposit).await?;
                (StatusCode::OK, format!("{{\"checkpoint\":{}}}", receipt.await?))
            }
            _ => (StatusCode::NOT_FOUND, "no such resource".to_owned()),
        })
    }

    async fn respond<B>(self, request: Request<B>) -> Result<Response<String>, Infallible> {
        let (request, _) = request.into_parts();
        let answer = tokio::time::timeout(PATIENCE, self.answer(&request.method, &request.uri));
        let (status, text) = match answer.await.map_err(anyhow::Error::from).and_then(|it| it) {
            Ok(answer) => answer,
            Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}; try again")),
        };
        let mut response = Response::new(text + "\n");
        *response.status_mut() = status;
        Ok(response)
    }

    async fn serve(self, listener: TcpListener) {
        loop {
            let Ok((connection, _)) = listener.accept().await else {
                // The process may have too many files open just now.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let ledger = self.clone();
            let service = service_fn(move |request| ledger.clone().respond(request));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(connection), service));
        }
    }
}

pub(crate) async fn run(checkpoints: &Path, address: &str) -> anyhow::Result<()> {
    // Every deposit asks for its checkpoint, so an idle service need take none.
    let job = Job::builder("ledger").checkpoints(checkpoints).manual_checkpoints().build()?;
    job.handle().stop_on_signals()?;
    let (deposits, source) = job.channel(10_000);
    let ledger = Ledger { deposits, accounts: job.handle().lookup("accounts") };

    let listener = TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    tokio::spawn(ledger.serve(listener));

    let running = job.run_async(move |flow| {
        let deposits = flow.source("deposits", source.clone()).keyed();
        deposits
            .process("accounts", |deposit: Deposit, account: &mut Account, out| {
                if deposit.number > account.last_deposit {
                    account.cents = account.cents.saturating_add(deposit.cents.into());
                    account.last_deposit = deposit.number;
                    out.emit((out.key().clone(), account.cents));
                }
            })
            // A sink here would publish each new balance exactly once.
            .for_each(drop);
    });
    println!("{:?}", running.await?.ending);
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [checkpoints, address] = &arguments[..] else {
        anyhow::bail!("usage: ledger CHECKPOINTS HOST:PORT");
    };
    tokio::runtime::Runtime::new()?.block_on(run(checkpoints.as_ref(), address))
}
