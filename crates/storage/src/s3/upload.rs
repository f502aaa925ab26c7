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
pub(super) struct S3Upload {
    clients: Clients,
    file: String,
    /// Gone once it is being completed; until then, dropping this aborts it.
    multipart: Option<Box<dyn MultipartUpload>>,
    filling: PutPayloadMut,
    sending: FuturesUnordered<BoxFuture<'static, object_store::Result<()>>>,
    parts: usize,
    /// Set during a write: if that fails or is dropped, the file has a gap.
    has_gap: bool,
}

impl S3Upload {
    pub(super) fn new(clients: Clients, file: String, multipart: Box<dyn MultipartUpload>) -> Self {
        let (multipart, filling, sending) =
            (Some(multipart), Default::default(), Default::default());
        Self { clients, file, multipart, filling, sending, parts: 0, has_gap: false }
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
            return Err(StorageError::refused(&self.file, "a file on S3 has at most 78 GiB"));
        }
        self.wait_until_sending(PARTS_IN_FLIGHT - 1).await?;
        let multipart = self.multipart.as_mut().expect("it is taken only by finish and drop");
        let part = multipart.put_part(std::mem::take(&mut self.filling).freeze());
        self.sending.push(self.clients.start(part).boxed());
        self.parts += 1;
        Ok(())
    }
}

#[async_trait]
impl Upload for S3Upload {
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
        if !self.filling.is_empty() || self.parts == 0 {
            self.send_part().await?;
        }
        self.wait_until_sending(0).await?;
        let mut multipart = self.multipart.take().expect("it is taken only here and by drop");
        let completed = self.clients.start(async move {
            let completed = multipart.complete().await;
            if completed.is_err() {
                // If this fails too, the bucket's lifecycle rule removes the parts.
                let _ = multipart.abort().await;
            }
            completed
        });
        completed.await.map(drop).map_err(|error| failure::of_write(self.file.clone(), &error))
    }
}

impl Drop for S3Upload {
    fn drop(&mut self) {
        self.sending.clear();
        if let Some(mut multipart) = self.multipart.take() {
            self.clients.detach(async move { drop(multipart.abort().await) });
        }
    }
}

impl fmt::Debug for S3Upload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("S3Upload").field("file", &self.file).field("parts", &self.parts).finish()
    }
}
