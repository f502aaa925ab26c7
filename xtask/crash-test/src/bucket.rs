use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, process};

use anyhow::{Context, Result};

/// The bucket of the MinIO that `cargo xtask services exec` has started.
#[derive(Debug)]
pub(crate) struct Bucket {
    name: String,
    endpoint: String,
    access_key: String,
    secret_key: String,
}

impl Bucket {
    pub(crate) fn shared() -> Result<Self> {
        let variable = |name| {
            env::var(format!("HOLDPOINT_TEST_S3_{name}"))
                .context("--s3 needs MinIO; run this under `cargo xtask services exec`")
        };
        Ok(Self {
            name: variable("BUCKET")?,
            endpoint: variable("ENDPOINT")?,
            access_key: variable("ACCESS_KEY")?,
            secret_key: variable("SECRET_KEY")?,
        })
    }

    pub(crate) fn new_location(&self) -> String {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let serial = NEXT.fetch_add(1, Ordering::Relaxed);
        format!("s3://{}/crash-{}-{serial}", self.name, process::id())
    }

    /// The variables that point a process at this server and at no other address.
    pub(crate) fn aws_variables(&self) -> [(&str, &str); 5] {
        [
            ("AWS_ENDPOINT_URL", &self.endpoint),
            ("AWS_ACCESS_KEY_ID", &self.access_key),
            ("AWS_SECRET_ACCESS_KEY", &self.secret_key),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ALLOW_HTTP", "true"),
        ]
    }
}
