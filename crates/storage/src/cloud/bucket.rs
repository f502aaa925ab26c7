use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use holdpoint_core::FileHandle;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

use super::client::{Client, Clients};
use super::failure;
use super::upload::{PART_BYTES, PartsUpload};
use crate::objects::{Object, Objects};
use crate::path::{UNFINISHED, check_folder};
use crate::{Created, Storage, StorageError, Upload, check_path};

/// How one service differs from the others.
pub(super) struct Service {
    pub(super) scheme: &'static str,
    /// What to say of a malformed location.
    pub(super) form: &'static str,
    /// The most keys in one request to delete.
    pub(super) delete_limit: usize,
    /// Whether to try a conditional write before relying on one.
    pub(super) needs_probe: bool,
}

/// Storage under a prefix of a bucket.
#[derive(Clone)]
pub(crate) struct Bucket {
    service: &'static Service,
    clients: Clients,
    bucket: String,
    /// Empty, or ending in a slash.
    prefix: String,
    needs_probe: Arc<AtomicBool>,
}

impl Bucket {
    /// `connect` gets the bucket's name.
    pub(super) fn open(
        service: &'static Service,
        location: &str,
        connect: impl FnOnce(&str) -> Result<Clients, String>,
    ) -> Result<Self, StorageError> {
        let parsed = location
            .split_once("://")
            .filter(|(name, _)| name.eq_ignore_ascii_case(service.scheme));
        let rest = parsed.map_or("", |(_, rest)| rest.trim_end_matches('/'));
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        if bucket.is_empty() || !bucket.bytes().all(in_name) || check_folder(prefix).is_err() {
            // What stands before an `@` or after a `?` may be a secret.
            let shown = location.rsplit_once('@').map_or(location, |(_, after)| after);
            return Err(StorageError::refused(
                shown.split('?').next().unwrap_or(shown),
                service.form,
            ));
        }
        let clients = connect(bucket).map_err(|cause| StorageError::refused(location, cause))?;
        let prefix = if prefix.is_empty() { String::new() } else { format!("{prefix}/") };
        let needs_probe = Arc::new(AtomicBool::new(service.needs_probe));
        Ok(Self { service, clients, bucket: bucket.to_owned(), prefix, needs_probe })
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

    async fn ask<T, F>(
        &self,
        path: &str,
        key: Path,
        request: impl FnOnce(Client, Path) -> F,
    ) -> Result<T, StorageError>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let reply = self.clients.start(request(self.clients.patient.clone(), key)).await;
        reply.map_err(|error| failure::of_read(self.describe(path), &error))
    }

    async fn create_once(&self, path: &str, bytes: Bytes) -> Result<Created, StorageError> {
        let (client, key) = (self.clients.once.clone(), self.key(path)?);
        let request =
            async move { client.put_opts(&key, bytes.into(), PutMode::Create.into()).await };
        match self.clients.start(request).await {
            Ok(_) => Ok(Created::New),
            Err(error) if failure::proves_existence(&error) => Ok(Created::AlreadyThere),
            Err(error) => Err(failure::of_write(self.describe(path), &error)),
        }
    }

    /// On a server that ignores the condition, two runs of a job would both lead.
    async fn probe(&self, beside: &str) -> Result<(), StorageError> {
        // Named like an unfinished write, so that a sweep takes it if this process dies here.
        let probe = format!("{beside}{UNFINISHED}{:016x}", fastrand::u64(..));
        let tried = async {
            self.put(&probe, Bytes::new()).await?;
            self.create_once(&probe, Bytes::new()).await
        }
        .await;
        self.delete(&[probe]).await;
        match tried {
            Ok(Created::AlreadyThere) => Ok(()),
            Ok(Created::New) => {
                let cause =
                    "the server ignores conditional writes, without which checkpoints are not safe";
                Err(StorageError::refused(self.location(), cause))
            }
            // The write that was asked for has not begun.
            Err(StorageError::OutcomeUnknown { file, cause }) => {
                Err(StorageError::unavailable(file, cause))
            }
            Err(error) => Err(error),
        }
    }

    async fn head(&self, path: &str, key: Path) -> Result<ObjectMeta, StorageError> {
        let request = |client: Client, key| async move {
            match client.head(&key).await {
                // The answer to a HEAD has no body, so it does not say what is missing.
                Err(object_store::Error::NotFound { .. }) => Ok(client.get(&key).await?.meta),
                found => found,
            }
        };
        self.ask(path, key, request).await
    }

    async fn range(
        &self,
        (path, key): (&str, Path),
        range: Range<u64>,
        if_match: Option<String>,
    ) -> Result<Bytes, StorageError> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let wanted_bytes = range.end - range.start;
        let options = GetOptions::new().with_range(Some(range)).with_if_match(if_match);
        let request = |client: Client, key| async move {
            client.get_opts(&key, options).await?.bytes().await
        };
        let bytes = self.ask(path, key, request).await?;
        // A range is cut to the object's size without a word.
        if bytes.len() as u64 != wanted_bytes {
            return Err(StorageError::too_short(self.describe(path)));
        }
        Ok(bytes)
    }

    async fn below(&self, folder: &str) -> Result<Vec<Object>, StorageError> {
        let request = |client: Client, key| client.list(Some(&key)).try_collect::<Vec<_>>();
        let listed = self.ask(folder, self.any_key(folder)?, request).await?;
        let objects = listed.into_iter().filter_map(|meta| self.object(meta));
        // Consoles make an empty object for each folder, which comes back under the folder's name.
        let mut objects: Vec<_> = objects.filter(|object| object.path != folder).collect();
        // Directory buckets do not list in order.
        objects.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(objects)
    }

    fn object(&self, meta: ObjectMeta) -> Option<Object> {
        let path = meta.location.as_ref().strip_prefix(&self.prefix)?.to_owned();
        // Azure quotes a tag in one answer and not in another.
        let version = meta.e_tag.map(|tag| tag.trim_matches('"').to_owned());
        Some(Object { path, size_bytes: meta.size, version })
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

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The client's own form would show its settings.
        f.debug_tuple("Bucket").field(&self.location()).finish()
    }
}

#[async_trait]
impl Storage for Bucket {
    fn location(&self) -> String {
        format!("{}://{}/{}", self.service.scheme, self.bucket, self.prefix)
            .trim_end_matches('/')
            .to_owned()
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
        check_path(path)?;
        if self.needs_probe.load(Ordering::Relaxed) {
            self.probe(path).await?;
            self.needs_probe.store(false, Ordering::Relaxed);
        }
        self.create_once(path, bytes).await
    }

    async fn upload(&self, path: &str) -> Result<Box<dyn Upload>, StorageError> {
        let (client, key) = (self.clients.patient.clone(), self.key(path)?);
        let started = self.clients.start(async move { client.put_multipart(&key).await }).await;
        let parts = started.map_err(|error| failure::of_write(self.describe(path), &error))?;
        Ok(Box::new(PartsUpload::new(self.clients.clone(), self.describe(path), parts)))
    }

    async fn get(&self, path: &str) -> Result<Bytes, StorageError> {
        let request = |client: Client, key| async move { client.get(&key).await?.bytes().await };
        self.ask(path, self.key(path)?, request).await
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Bytes, StorageError> {
        self.range((path, self.key(path)?), range, None).await
    }

    async fn size(&self, path: &str) -> Result<u64, StorageError> {
        Ok(self.head(path, self.key(path)?).await?.size)
    }

    async fn list(&self, folder: &str) -> Result<Vec<FileHandle>, StorageError> {
        check_folder(folder)?;
        let objects = self.below(folder).await?.into_iter();
        Ok(objects.map(|object| FileHandle::new(object.path, object.size_bytes)).collect())
    }

    async fn delete(&self, paths: &[String]) -> Vec<Result<(), StorageError>> {
        let mut results = Vec::with_capacity(paths.len());
        for batch in paths.chunks(self.service.delete_limit) {
            results.extend(self.delete_batch(batch).await);
        }
        results
    }

    fn delete_batch_size(&self) -> usize {
        self.service.delete_limit
    }
}

#[async_trait]
impl Objects for Bucket {
    async fn find(&self, path: &str) -> Result<Vec<Object>, StorageError> {
        let below = self.below(path).await?;
        if !below.is_empty() || path.is_empty() {
            return Ok(below);
        }
        match self.head(path, self.any_key(path)?).await {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            found => Ok(Vec::from_iter(self.object(found?))),
        }
    }

    async fn read(&self, object: &Object, range: Range<u64>) -> Result<Bytes, StorageError> {
        let if_match = object.version.as_ref().map(|tag| format!("\"{tag}\""));
        self.range((&object.path, self.any_key(&object.path)?), range, if_match).await
    }
}
