//! Amazon S3, and stores that speak its protocol.

mod variables;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use holdpoint_core::FileHandle;
use object_store::CredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use variables::Settings;

use super::bucket::{Bucket, Service};
use super::client::{Clients, PATIENCE, patient};
use super::transport::Connector;
use crate::{Created, Storage, StorageError, Upload};

const SERVICE: Service = Service {
    scheme: "s3",
    form: "an S3 location is s3://BUCKET/PREFIX; the endpoint and the keys go in the AWS_* variables",
    delete_limit: 1000,
    needs_probe: false,
};

/// Storage under a prefix of an S3 bucket. The server must honour `If-None-Match`.
///
/// Requests run on two threads that all such storages share. All but [`create`](Storage::create)
/// are repeated for 30 seconds before they fail. An answer that brings less than 256 KiB in 25
/// seconds, and does not end, is given up. A file has at most 78 GiB.
///
/// A process that dies during a large upload leaves its parts behind, where no listing shows them.
/// Give the bucket a lifecycle rule that aborts incomplete multipart uploads.
///
/// Unless the program has installed a default `rustls` provider, opening one installs `ring`.
#[derive(Clone)]
pub struct S3Storage {
    bucket: Bucket,
}

impl S3Storage {
    /// Opens `s3://BUCKET/PREFIX` with the process's `AWS_*` variables. It sends nothing yet.
    ///
    /// Without keys, credentials come from web identity, the container or the instance, in
    /// that order. Files in `~/.aws` are not read. A usual variable that has no effect gets a warning.
    ///
    /// # Errors
    /// [`StorageError::Refused`] if the location or a variable is malformed, or if the variables ask
    /// for an identity that cannot be had, as `AWS_PROFILE` without keys does.
    pub fn from_env(location: &str) -> Result<Self, StorageError> {
        open(location, None).map(|bucket| Self { bucket })
    }

    /// Like [`from_env`](Self::from_env), with these variables in place of the process's.
    ///
    /// # Errors
    /// As for `from_env`, and for a name that is not known.
    pub fn with_variables(
        location: &str,
        variables: impl IntoIterator<Item = (impl AsRef<str>, impl Into<String>)>,
    ) -> Result<Self, StorageError> {
        let variables =
            variables.into_iter().map(|(name, it)| (name.as_ref().to_owned(), it.into()));
        open(location, Some(variables.collect())).map(|bucket| Self { bucket })
    }
}

/// Without `variables`, those of the process are used.
pub(crate) fn open(
    location: &str,
    variables: Option<Vec<(String, String)>>,
) -> Result<Bucket, StorageError> {
    let variables = variables.unwrap_or_else(|| {
        let variables = super::client::variables("AWS_", variables::is_known);
        variables::warn_of_default_profile(&variables);
        variables
    });
    Bucket::open(&SERVICE, location, |bucket| {
        let Settings { builder, read_timeout } = variables::settings(variables)?;
        let builder =
            builder.with_bucket_name(bucket).with_http_connector(Connector { read_timeout });
        let source =
            builder.clone().with_retry(patient()).build().map_err(|error| error.to_string())?;
        let limit = PATIENCE.saturating_add(read_timeout.saturating_mul(2));
        let credentials = Credentials { source: source.credentials().clone(), limit };
        let builder = builder.with_credentials(Arc::new(credentials));
        Clients::connect(|retry| builder.clone().with_retry(retry).build())
    })
}

impl fmt::Debug for S3Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("S3Storage").field(&self.location()).finish()
    }
}

#[async_trait]
impl Storage for S3Storage {
    fn location(&self) -> String {
        self.bucket.location()
    }

    async fn put(&self, path: &str, bytes: Bytes) -> Result<(), StorageError> {
        self.bucket.put(path, bytes).await
    }

    async fn create(&self, path: &str, bytes: Bytes) -> Result<Created, StorageError> {
        self.bucket.create(path, bytes).await
    }

    async fn upload(&self, path: &str) -> Result<Box<dyn Upload>, StorageError> {
        self.bucket.upload(path).await
    }

    async fn get(&self, path: &str) -> Result<Bytes, StorageError> {
        self.bucket.get(path).await
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Bytes, StorageError> {
        self.bucket.get_range(path, range).await
    }

    async fn size(&self, path: &str) -> Result<u64, StorageError> {
        self.bucket.size(path).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<FileHandle>, StorageError> {
        self.bucket.list(folder).await
    }

    async fn delete(&self, paths: &[String]) -> Vec<Result<(), StorageError>> {
        self.bucket.delete(paths).await
    }

    fn delete_batch_size(&self) -> usize {
        self.bucket.delete_batch_size()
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
