use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::FutureExt;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use tokio::runtime::{Builder, Runtime};

/// The client needs tokio. A runtime of its own lets callers use any executor, and outlives them.
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(2).thread_name("holdpoint-s3").enable_all().build()
});

/// For how long a request is repeated.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn patient() -> RetryConfig {
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..Default::default() };
    RetryConfig { backoff, max_retries: 1000, retry_timeout: PATIENCE }
}

/// The process's variables that start with `prefix` and mean something.
pub(super) fn variables(prefix: &str, is_known: fn(&str) -> bool) -> Vec<(String, String)> {
    let all = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    all.filter(|(name, _)| name.starts_with(prefix) && is_known(name)).collect()
}

pub(super) type Client = Arc<dyn ObjectStore>;

/// Two clients of one bucket.
#[derive(Clone)]
pub(super) struct Clients {
    /// Repeats a request for half a minute, which rides out the restart of a server.
    pub(super) patient: Client,
    /// Sends once, so that a refusal proves that nothing was written.
    pub(super) once: Client,
    runtime: &'static Runtime,
}

impl Clients {
    pub(super) fn connect<S: ObjectStore>(
        build: impl Fn(RetryConfig) -> object_store::Result<S>,
    ) -> Result<Self, String> {
        let runtime = RUNTIME.as_ref().map_err(|error| format!("cannot start threads: {error}"))?;
        let build = |retry| build(retry).map(Arc::new).map_err(|error| error.to_string());
        let once = build(RetryConfig { max_retries: 0, ..patient() })?;
        Ok(Self { patient: build(patient())?, once, runtime })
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
