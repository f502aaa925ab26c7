//! One connection, made again whenever it is lost.

use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{Client, IsolationLevel, Transaction};

use crate::database::Database;
use crate::error::{PostgresError, Reaction, describe, reaction};

pub(crate) type Sql<T> = Result<T, tokio_postgres::Error>;

const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Session {
    pub(crate) database: Database,
    client: Option<Client>,
    /// It has a thread of its own, so that calls can block on any other. `None` once dropped.
    runtime: Option<Runtime>,
}

impl Session {
    pub(crate) fn new(database: Database) -> std::io::Result<Self> {
        let mut runtime = Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).thread_name("postgres").enable_all().build()?;
        Ok(Self { database, client: None, runtime: Some(runtime) })
    }

    /// Repeats `attempt` on a new connection for as long as its error may pass and patience lasts.
    /// An attempt that failed may still have committed.
    pub(crate) fn persist<T>(
        &mut self,
        mut attempt: impl AsyncFnMut(&mut Client) -> Sql<T>,
    ) -> Result<T, PostgresError> {
        let Self { database, client, runtime } = self;
        let _inside = runtime.as_ref().map(Runtime::enter);
        let (began, mut pause) = (Instant::now(), Duration::from_millis(20));
        loop {
            let limit = database.patience.max(Duration::from_secs(1));
            let outcome = pollster::block_on(tokio::time::timeout(limit, async {
                let mut connected = match client.take().filter(|client| !client.is_closed()) {
                    Some(client) => client,
                    None => connect(database).await?,
                };
                let outcome = attempt(&mut connected).await?;
                *client = Some(connected);
                Ok(outcome)
            }));
            let server = || database.server();
            let cause = match outcome {
                Ok(Ok(outcome)) => return Ok(outcome),
                Ok(Err(error)) if reaction(&error) == Reaction::Retry => describe(&error),
                Ok(Err(error)) => {
                    return Err(PostgresError::Refused {
                        server: server(),
                        cause: describe(&error),
                    });
                }
                Err(_) => format!("no answer within {limit:?}"),
            };
            if began.elapsed() + pause >= database.patience {
                return Err(PostgresError::Unavailable { server: server(), cause });
            }
            tracing::warn!(server = server(), cause, "trying PostgreSQL again");
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

async fn connect(database: &Database) -> Sql<Client> {
    let (client, connection) = database.config.connect(database.tls.clone()).await?;
    // Its error reaches the client as a closed connection.
    tokio::spawn(connection);
    Ok(client)
}

/// A transaction in which a lock, once taken, shows the latest row, and whose commit is on disk.
pub(crate) async fn begin(client: &mut Client) -> Sql<Transaction<'_>> {
    let level = IsolationLevel::ReadCommitted;
    let transaction = client.build_transaction().isolation_level(level).start().await?;
    let durable = "SELECT set_config('synchronous_commit', 'on', true) \
                   WHERE current_setting('synchronous_commit') = 'off'";
    transaction.batch_execute(durable).await.map(|()| transaction)
}
