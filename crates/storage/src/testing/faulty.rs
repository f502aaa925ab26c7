use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, Waker};

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, join_all, poll_fn};
use holdpoint_core::FileHandle;
use parking_lot::Mutex;

use crate::{Created, Storage, StorageError, Upload};

/// A kind of request to storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// `put`, or the finish of an upload.
    Put,
    /// `create`.
    Create,
    /// `get`, `get_range` or `size`.
    Get,
    /// `list`.
    List,
    /// `delete`, once for each path.
    Delete,
}

/// What happens to one request.
#[non_exhaustive]
pub enum Fault {
    /// It works.
    None,
    /// It has no effect, and fails with [`StorageError::Unavailable`].
    Fail,
    /// It has no effect, and fails with this error.
    FailWith(StorageError),
    /// It takes effect, but fails with [`StorageError::OutcomeUnknown`].
    LoseReply,
    /// It fails with [`StorageError::OutcomeUnknown`], and takes effect at
    /// [`FaultyStorage::land_late_requests`].
    LandLate,
    /// A `create` acts as a `put`, as on a store that ignores conditional writes.
    IgnoreCondition,
    /// It waits for the future, and then meets the fault that the future gives.
    Delay(BoxFuture<'static, Fault>),
    /// It takes effect, and its reply waits for the future.
    DelayReply(BoxFuture<'static, ()>),
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fault").field(&std::mem::discriminant(self)).finish()
    }
}

/// Holds requests back until it is opened. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<Mutex<GateState>>);

#[derive(Debug, Default)]
struct GateState {
    open: bool,
    arrivals: usize,
    waiting: Vec<Waker>,
}

impl Gate {
    /// The fault that makes a request wait here before it takes effect.
    pub fn hold(&self) -> Fault {
        let state = self.0.clone();
        state.lock().arrivals += 1;
        let opened = poll_fn(move |context| {
            let mut state = state.lock();
            if state.open {
                return Poll::Ready(Fault::None);
            }
            state.waiting.push(context.waker().clone());
            Poll::Pending
        });
        Fault::Delay(opened.boxed())
    }

    /// How many requests have come to the gate.
    pub fn arrivals(&self) -> usize {
        self.0.lock().arrivals
    }

    /// Lets the waiting requests and all later ones pass.
    pub fn open(&self) {
        self.0.lock().open = true;
        let waiting = std::mem::take(&mut self.0.lock().waiting);
        waiting.into_iter().for_each(Waker::wake);
    }
}

type Policy = Box<dyn FnMut(Operation, &str) -> Fault + Send>;

/// Storage that asks a policy what happens to each request. Clones share the policy.
#[derive(Clone)]
pub struct FaultyStorage {
    inner: Arc<dyn Storage>,
    policy: Arc<Mutex<Policy>>,
    late: Arc<Mutex<Vec<BoxFuture<'static, ()>>>>,
}

impl FaultyStorage {
    /// Wraps `inner`, with no faults yet.
    pub fn new(inner: Arc<dyn Storage>) -> Self {
        let policy: Policy = Box::new(|_, _| Fault::None);
        Self { inner, policy: Arc::new(Mutex::new(policy)), late: Arc::default() }
    }

    /// Replaces the policy. It sees every request with its path, so it can also keep a log.
    pub fn inject(&self, policy: impl FnMut(Operation, &str) -> Fault + Send + 'static) {
        *self.policy.lock() = Box::new(policy);
    }

    /// Replaces the policy: only the next `operation` on a path with this prefix meets `fault`.
    pub fn inject_once(&self, operation: Operation, prefix: &str, fault: Fault) {
        let (prefix, mut fault) = (prefix.to_owned(), Some(fault));
        self.inject(move |seen, path| {
            fault.take_if(|_| seen == operation && path.starts_with(&prefix)).unwrap_or(Fault::None)
        });
    }

    /// Lets every request work.
    pub fn heal(&self) {
        self.inject(|_, _| Fault::None);
    }

    /// Carries out the requests that met [`Fault::LandLate`], in order.
    pub async fn land_late_requests(&self) {
        let late = std::mem::take(&mut *self.late.lock());
        for request in late {
            request.await;
        }
    }

    /// `request` is given the inner storage, the path, and whether to ignore a condition.
    async fn run<T: 'static, F>(
        &self,
        operation: Operation,
        path: &str,
        request: impl FnOnce(Arc<dyn Storage>, String, bool) -> F,
    ) -> Result<T, StorageError>
    where
        F: Future<Output = Result<T, StorageError>> + Send + 'static,
    {
        let mut fault = (self.policy.lock())(operation, path);
        while let Fault::Delay(wait) = fault {
            fault = wait.await;
        }
        let ignore = matches!(fault, Fault::IgnoreCondition);
        let request = request(self.inner.clone(), path.to_owned(), ignore);
        let unknown = || StorageError::outcome_unknown(self.describe(path), "injected timeout");
        match fault {
            Fault::None | Fault::IgnoreCondition | Fault::Delay(_) => request.await,
            Fault::Fail => Err(StorageError::unavailable(self.describe(path), "injected failure")),
            Fault::FailWith(error) => Err(error),
            Fault::LoseReply => request.map(|_| Err(unknown())).await,
            Fault::LandLate => {
                self.late.lock().push(request.map(drop).boxed());
                Err(unknown())
            }
            Fault::DelayReply(wait) => request.then(|reply| wait.map(|()| reply)).await,
        }
    }
}

impl fmt::Debug for FaultyStorage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FaultyStorage").field(&self.inner).finish()
    }
}

#[async_trait]
impl Storage for FaultyStorage {
    fn location(&self) -> String {
        self.inner.location()
    }

    fn describe(&self, path: &str) -> String {
        self.inner.describe(path)
    }

    async fn put(&self, path: &str, bytes: Bytes) -> Result<(), StorageError> {
        self.run(
            Operation::Put,
            path,
            |inner, path, _| async move { inner.put(&path, bytes).await },
        )
        .await
    }

    async fn create(&self, path: &str, bytes: Bytes) -> Result<Created, StorageError> {
        self.run(Operation::Create, path, |inner, path, ignore_condition| async move {
            if ignore_condition {
                return inner.put(&path, bytes).await.map(|()| Created::New);
            }
            inner.create(&path, bytes).await
        })
        .await
    }

    async fn upload(&self, path: &str) -> Result<Box<dyn Upload>, StorageError> {
        let inner = self.inner.upload(path).await?;
        Ok(Box::new(FaultyUpload { storage: self.clone(), path: path.to_owned(), inner }))
    }

    async fn get(&self, path: &str) -> Result<Bytes, StorageError> {
        self.run(Operation::Get, path, |inner, path, _| async move { inner.get(&path).await }).await
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Bytes, StorageError> {
        self.run(Operation::Get, path, |inner, path, _| async move {
            inner.get_range(&path, range).await
        })
        .await
    }

    async fn size(&self, path: &str) -> Result<u64, StorageError> {
        self.run(Operation::Get, path, |inner, path, _| async move { inner.size(&path).await })
            .await
    }

    async fn list(&self, folder: &str) -> Result<Vec<FileHandle>, StorageError> {
        self.run(Operation::List, folder, |inner, path, _| async move { inner.list(&path).await })
            .await
    }

    async fn delete(&self, paths: &[String]) -> Vec<Result<(), StorageError>> {
        let delete = |inner: Arc<dyn Storage>, path, _| async move {
            inner.delete(&[path]).await.into_iter().collect()
        };
        join_all(paths.iter().map(|path| self.run(Operation::Delete, path, delete))).await
    }

    fn delete_batch_size(&self) -> usize {
        self.inner.delete_batch_size()
    }

    async fn remove_if_empty(&self) -> Result<(), StorageError> {
        self.inner.remove_if_empty().await
    }
}

#[derive(Debug)]
struct FaultyUpload {
    storage: FaultyStorage,
    path: String,
    inner: Box<dyn Upload>,
}

#[async_trait]
impl Upload for FaultyUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<(), StorageError> {
        self.inner.write(bytes).await
    }

    async fn finish(self: Box<Self>) -> Result<(), StorageError> {
        let Self { storage, path, inner } = *self;
        storage.run(Operation::Put, &path, |_, _, _| inner.finish()).await
    }
}
