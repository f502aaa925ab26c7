use std::fmt;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use holdpoint_core::FileHandle;
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use super::client::Clients;
use super::upload::{PART_BYTES, S3Upload};
use super::variables::Settings;
use super::{failure, variables};
use crate::path::check_folder;
use crate::{Created, Storage, StorageError, Upload, check_path};

/// The most keys that S3 takes in one request to delete.
const DELETE_LIMIT: usize = 1000;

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
    clients: Clients,
    bucket: String,
    /// Empty, or ending in a slash.
    prefix: String,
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
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let is_setting = |name: &str| name.starts_with("AWS_") && variables::is_known(name);
        let variables: Vec<_> = variables.filter(|(name, _)| is_setting(name)).collect();
        variables::warn_of_default_profile(&variables);
        Self::with_variables(location, variables)
    }

    /// Like [`from_env`](Self::from_env), with these variables in place of the process's.
    ///
    /// # Errors
    /// As for `from_env`, and for a name that is not known.
    pub fn with_variables(
        location: &str,
        variables: impl IntoIterator<Item = (impl AsRef<str>, impl Into<String>)>,
    ) -> Result<Self, StorageError> {
        let parsed = location.split_once("://").filter(|(name, _)| name.eq_ignore_ascii_case("s3"));
        let rest = parsed.map_or("", |(_, rest)| rest.trim_end_matches('/'));
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        if bucket.is_empty() || !bucket.bytes().all(in_name) || check_folder(prefix).is_err() {
            // What stands before an `@` may be a secret.
            let shown = location.rsplit_once('@').map_or(location, |(_, after)| after);
            let cause = "an S3 location is s3://BUCKET/PREFIX; the endpoint and the keys go in \
                         the AWS_* variables";
            return Err(StorageError::refused(shown, cause));
        }
        let variables =
            variables.into_iter().map(|(name, it)| (name.as_ref().to_owned(), it.into()));
        let in_bucket =
            |it: Settings| Settings { builder: it.builder.with_bucket_name(bucket), ..it };
        let clients =
            (variables::settings(variables.collect()).map(in_bucket).and_then(Clients::connect))
                .map_err(|cause| StorageError::refused(location, cause))?;
        let prefix = if prefix.is_empty() { String::new() } else { format!("{prefix}/") };
        Ok(Self { clients, bucket: bucket.to_owned(), prefix })
    }

    fn key(&self, path: &str) -> Result<Path, StorageError> {
        check_path(path)?;
        self.any_key(path)
    }

    /// `parse` keeps the text as it is, where `from` would escape it.
    fn any_key(&self, path: &str) -> Result<Path, StorageError> {
        Path::parse(format!("{}{path}", self.prefix))
            .map_err(|error| StorageError::refused(self.describe(path), error))
    }

    async fn read<T, F>(
        &self,
        path: &str,
        key: Path,
        request: impl FnOnce(AmazonS3, Path) -> F,
    ) -> Result<T, StorageError>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let reply = self.clients.start(request(self.clients.patient.clone(), key)).await;
        reply.map_err(|error| failure::of_read(self.describe(path), &error))
    }

    async fn delete_batch(&self, paths: &[String]) -> Vec<Result<(), StorageError>> {
        let keys: Vec<_> = paths.iter().map(|path| self.key(path)).collect();
        let valid: Vec<_> = keys.iter().flatten().cloned().map(Ok).collect();
        let (count, client) = (valid.len(), self.clients.patient.clone());
        let request = async move {
            Ok(client.delete_stream(stream::iter(valid).boxed()).collect::<Vec<_>>().await)
        };
        let replies = self.clients.start(request).await.unwrap_or_else(|error| vec![Err(error)]);
        // There is one reply for each key, or one error for the whole request.
        let mut next = (0..count).map(|index| replies.get(index).or(replies.last()));
        let result = |(path, key): (&String, Result<Path, _>)| {
            key?;
            match next.next().flatten() {
                Some(Ok(_)) => Ok(()),
                Some(Err(error)) => failure::of_delete(self.describe(path), error),
                None => Err(StorageError::unavailable(self.describe(path), "there was no reply")),
            }
        };
        paths.iter().zip(keys).map(result).collect()
    }
}

impl fmt::Debug for S3Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The client's own form would show its settings.
        f.debug_tuple("S3Storage").field(&self.location()).finish()
    }
}

#[async_trait]
impl Storage for S3Storage {
    fn location(&self) -> String {
        format!("s3://{}/{}", self.bucket, self.prefix).trim_end_matches('/').to_owned()
    }

    async fn put(&self, path: &str, bytes: Bytes) -> Result<(), StorageError> {
        // One request for all of it could outlast the client's timeout.
        if bytes.len() > 2 * PART_BYTES {
            let mut upload = self.upload(path).await?;
            upload.write(bytes).await?;
            return upload.finish().await;
        }
        let (client, key) = (self.clients.patient.clone(), self.key(path)?);
        let reply = self.clients.start(async move { client.put(&key, bytes.into()).await }).await;
        reply.map(drop).map_err(|error| failure::of_write(self.describe(path), &error))
    }

    async fn create(&self, path: &str, bytes: Bytes) -> Result<Created, StorageError> {
        let (client, key) = (self.clients.once.clone(), self.key(path)?);
        let request =
            async move { client.put_opts(&key, bytes.into(), PutMode::Create.into()).await };
        match self.clients.start(request).await {
            Ok(_) => Ok(Created::New),
            Err(error) if failure::proves_existence(&error) => Ok(Created::AlreadyThere),
            Err(error) => Err(failure::of_write(self.describe(path), &error)),
        }
    }

    async fn upload(&self, path: &str) -> Result<Box<dyn Upload>, StorageError> {
        let (client, key) = (self.clients.patient.clone(), self.key(path)?);
        let started = self.clients.start(async move { client.put_multipart(&key).await }).await;
        let parts = started.map_err(|error| failure::of_write(self.describe(path), &error))?;
        Ok(Box::new(S3Upload::new(self.clients.clone(), self.describe(path), parts)))
    }

    async fn get(&self, path: &str) -> Result<Bytes, StorageError> {
        let request = |client: AmazonS3, key| async move { client.get(&key).await?.bytes().await };
        self.read(path, self.key(path)?, request).await
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Bytes, StorageError> {
        let key = self.key(path)?;
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let wanted_bytes = range.end - range.start;
        let request = |client: AmazonS3, key| async move { client.get_range(&key, range).await };
        let bytes = self.read(path, key, request).await?;
        // S3 cuts a range to the object's size without saying so.
        if bytes.len() as u64 != wanted_bytes {
            return Err(StorageError::too_short(self.describe(path)));
        }
        Ok(bytes)
    }

    async fn size(&self, path: &str) -> Result<u64, StorageError> {
        let request = |client: AmazonS3, key| async move {
            match client.head(&key).await {
                // The answer to a HEAD has no body, so it does not say what is missing.
                Err(object_store::Error::NotFound { .. }) => Ok(client.get(&key).await?.meta.size),
                found => Ok(found?.size),
            }
        };
        self.read(path, self.key(path)?, request).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<FileHandle>, StorageError> {
        check_folder(folder)?;
        let request = |client: AmazonS3, key| client.list(Some(&key)).try_collect::<Vec<_>>();
        let objects = self.read(folder, self.any_key(folder)?, request).await?;
        // Consoles make an empty object for each folder, which comes back under the folder's name.
        let mut files: Vec<_> = (objects.iter())
            .filter_map(|object| {
                Some((object.location.as_ref().strip_prefix(&self.prefix)?, object))
            })
            .filter(|(path, _)| *path != folder)
            .map(|(path, object)| FileHandle::new(path, object.size))
            .collect();
        // Directory buckets do not list in order.
        files.sort_unstable();
        Ok(files)
    }

    async fn delete(&self, paths: &[String]) -> Vec<Result<(), StorageError>> {
        let mut results = Vec::with_capacity(paths.len());
        for batch in paths.chunks(DELETE_LIMIT) {
            results.extend(self.delete_batch(batch).await);
        }
        results
    }

    fn delete_batch_size(&self) -> usize {
        DELETE_LIMIT
    }
}
