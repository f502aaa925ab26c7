use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential, AwsCredentialProvider};
use object_store::{BackoffConfig, CredentialProvider, RetryConfig};
use tokio::runtime::{Builder, Runtime};

use super::transport::Connector;
use super::variables::Settings;

/// The client needs tokio. A runtime of its own lets callers use any executor, and outlives them.
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(2).thread_name("holdpoint-s3").enable_all().build()
});

/// For how long a request is repeated.
const PATIENCE: Duration = Duration::from_secs(30);

/// Two clients of one bucket, which share their credentials.
#[derive(Clone)]
pub(super) struct Clients {
    /// Repeats a request for half a minute, which rides out the restart of a server.
    pub(super) patient: AmazonS3,
    /// Sends once, so that a refusal proves that nothing was written.
    pub(super) once: AmazonS3,
    runtime: &'static Runtime,
}

impl Clients {
    pub(super) fn connect(Settings { builder, read_timeout }: Settings) -> Result<Self, String> {
        let runtime = RUNTIME.as_ref().map_err(|error| format!("cannot start threads: {error}"))?;
        // This fails if the program has chosen a provider, which then serves us too.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is quick to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = builder.with_http_connector(Connector { read_timeout });
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..Default::default() };
        let retry = RetryConfig { backoff, max_retries: 1000, retry_timeout: PATIENCE };
        let build = |builder: AmazonS3Builder| builder.build().map_err(|error| error.to_string());
        let source = build(builder.clone().with_retry(retry.clone()))?.credentials().clone();
        let limit = PATIENCE.saturating_add(read_timeout.saturating_mul(2));
        let builder = builder.with_credentials(Arc::new(Credentials { source, limit }));
        let patient = build(builder.clone().with_retry(retry.clone()))?;
        let once = build(builder.with_retry(RetryConfig { max_retries: 0, ..retry }))?;
        Ok(Self { patient, once, runtime })
    }

    /// Starts a request. Dropping the returned future cancels it.
    pub(super) fn start<T, F>(&self, request: F) -> impl Future<Output = F::Output> + use<T, F>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        // The client panics on some settings that it cannot put into a request.
        let guarded = std::panic::AssertUnwindSafe(request).catch_unwind().map(|outcome| {
            let source = "the client rejects the endpoint, region or credentials".into();
            outcome.unwrap_or(Err(object_store::Error::NotSupported { source }))
        });
        let (request, reply) = guarded.remote_handle();
        self.runtime.spawn(request);
        reply
    }

    /// Starts a request that nobody waits for.
    pub(super) fn detach(&self, request: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(request);
    }
}

/// Requests queue for credentials, and each that finds none fetches them in its turn. Without a
/// limit on that wait, the last of many would wait for all the others' failures.
#[derive(Debug)]
struct Credentials {
    source: AwsCredentialProvider,
    limit: Duration,
}

#[async_trait]
impl CredentialProvider for Credentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        tokio::time::timeout(self.limit, self.source.get_credential()).await.unwrap_or_else(|_| {
            let source = format!("no credentials came in {:?}", self.limit).into();
            Err(object_store::Error::Generic { store: "S3", source })
        })
    }
}
