use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use futures::FutureExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{BackoffConfig, ClientConfigKey, ClientOptions, RetryConfig};
use tokio::runtime::{Builder, Runtime};

/// The client needs tokio. A runtime of its own lets callers use any executor, and outlives them.
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(2).thread_name("holdpoint-s3").enable_all().build()
});

/// For how long a request is repeated.
const PATIENCE: Duration = Duration::from_secs(30);
/// For how long a request may go without an answer, or without the next bytes of one.
const SILENCE: Duration = Duration::from_secs(25);
const _: () = assert!(SILENCE.as_secs() < PATIENCE.as_secs(), "a request that hangs is sent again");

/// The settings before any variable. The client's own limit is on a whole request, which a large
/// file on a slow link would never meet.
pub(super) fn defaults() -> AmazonS3Builder {
    let options = ClientOptions::new().with_timeout_disabled().with_read_timeout(SILENCE);
    AmazonS3Builder::new().with_client_options(options)
}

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
    pub(super) fn connect(mut builder: AmazonS3Builder) -> Result<Self, String> {
        let runtime = RUNTIME.as_ref().map_err(|error| format!("cannot start threads: {error}"))?;
        // This fails if the program has chosen a provider, which then serves us too.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is quick to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let setting = |key| builder.get_config_value(&key);
        let endpoint = setting(Key::S3Endpoint).or_else(|| setting(Key::Endpoint));
        let has_keys = setting(Key::AccessKeyId).is_some();
        match endpoint {
            Some(endpoint) if endpoint.starts_with("http://") => {
                builder = builder.with_allow_http(true);
                // With no token service to call either, a system without certificates will do.
                let key = Key::Client(ClientConfigKey::NoSystemCertificates);
                builder = builder.with_config(key, has_keys.to_string());
            }
            Some(endpoint) if !endpoint.starts_with("https://") => {
                return Err("AWS_ENDPOINT_URL must start with http:// or https://".to_owned());
            }
            _ => {}
        }
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..Default::default() };
        let retry = RetryConfig { backoff, max_retries: 1000, retry_timeout: PATIENCE };
        let build = |builder: AmazonS3Builder| builder.build().map_err(|error| error.to_string());
        let patient = build(builder.clone().with_retry(retry.clone()))?;
        let builder = builder.with_credentials(patient.credentials().clone());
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
