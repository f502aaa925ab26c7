use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use object_store::{MultipartUpload, PutPayloadMut};

use super::client::Clients;
use super::failure;
use crate::{StorageError, Upload};

/// Above S3's least part size of 5 MiB. All parts but the last are equal, as some stores demand.
pub(super) const PART_BYTES: usize = 8 << 20;
const PART_LIMIT: usize = 10_000;
const PARTS_IN_FLIGHT: usize = 2;

/// A multipart upload. It holds the parts in flight and the one being filled, and no more.
pub(super) struct PartsUpload {
    file: String,
    filling: PutPayloadMut,
    /// Before `multipart`, so that a drop cancels the parts first and aborts then.
    sending: FuturesUnordered<BoxFuture<'static, object_store::Result<()>>>,
    multipart: Multipart,
    parts: usize,
    /// Set during a write: if that fails or is dropped, the file has a gap.
    has_gap: bool,
}

/// The upload on the server. Dropping it aborts that, unless it has been completed.
struct Multipart {
    clients: Clients,
    open: Option<Box<dyn MultipartUpload>>,
}

impl Multipart {
    fn open(&mut self) -> &mut dyn MultipartUpload {
        self.open.as_deref_mut().expect("only completing and dropping close it")
    }

    async fn complete(mut self) -> object_store::Result<()> {
        self.open().complete().await?;
        self.open = None;
        Ok(())
    }
}

impl Drop for Multipart {
    fn drop(&mut self) {
        if let Some(mut open) = self.open.take() {
            // If this fails, the bucket's lifecycle rule removes the parts.
            self.clients.detach(async move { drop(open.abort().await) });
        }
    }
}

impl PartsUpload {
    pub(super) fn new(clients: Clients, file: String, multipart: Box<dyn MultipartUpload>) -> Self {
        let multipart = Multipart { clients, open: Some(multipart) };
        let (filling, sending) = Default::default();
        Self { file, multipart, filling, sending, parts: 0, has_gap: false }
    }

    fn begin(&mut self) -> Result<(), StorageError> {
        if std::mem::replace(&mut self.has_gap, true) {
            return Err(StorageError::unavailable(&self.file, "an earlier write failed"));
        }
        Ok(())
    }

    async fn wait_until_sending(&mut self, at_most: usize) -> Result<(), StorageError> {
        while self.sending.len() > at_most {
            if let Some(Err(error)) = self.sending.next().await {
                return Err(failure::of_write(self.file.clone(), &error));
            }
        }
        Ok(())
    }

    async fn send_part(&mut self) -> Result<(), StorageError> {
        if self.parts == PART_LIMIT {
            return Err(StorageError::refused(&self.file, "a file in a bucket has at most 78 GiB"));
        }
        self.wait_until_sending(PARTS_IN_FLIGHT - 1).await?;
        let part = self.multipart.open().put_part(std::mem::take(&mut self.filling).freeze());
        self.sending.push(self.multipart.clients.start(part).boxed());
        self.parts += 1;
        Ok(())
    }
}

#[async_trait]
impl Upload for PartsUpload {
    async fn write(&mut self, mut bytes: Bytes) -> Result<(), StorageError> {
        self.begin()?;
        while !bytes.is_empty() {
            let room = PART_BYTES - self.filling.content_length();
            self.filling.push(bytes.split_to(room.min(bytes.len())));
            if self.filling.content_length() == PART_BYTES {
                self.send_part().await?;
            }
        }
        self.has_gap = false;
        Ok(())
    }

    async fn finish(mut self: Box<Self>) -> Result<(), StorageError> {
        self.begin()?;
        // Azure refuses an empty part, and the client knows how each service ends without any.
        if !self.filling.is_empty() {
            self.send_part().await?;
        }
        self.wait_until_sending(0).await?;
        let Self { file, multipart, .. } = *self;
        let completed = multipart.clients.clone().start(multipart.complete());
        completed.await.map_err(|error| failure::of_write(file, &error))
    }
}

impl fmt::Debug for PartsUpload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PartsUpload").field("file", &self.file).field("parts", &self.parts).finish()
    }
}
