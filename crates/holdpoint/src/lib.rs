//! Stream processing with keyed state that survives any crash, output that appears exactly once,
//! and checkpoints that run while records keep flowing.
//!
//! This crate is the assembled product, and has no logic of its own. Start with [`Job`].
//!
//! ```
//! use holdpoint::{Harness, Stream};
//!
//! fn running_totals(orders: Stream<(String, u64)>) -> Stream<(String, u64)> {
//!     orders.keyed().process("totals", |cents, total: &mut u64, out| {
//!         *total += cents;
//!         out.emit((out.key().clone(), *total));
//!     })
//! }
//!
//! // A job puts these steps between a source and a sink. A harness runs them in a test.
//! let mut test = Harness::new(running_totals)?;
//! test.push(("Ada".to_owned(), 300))?;
//! test.checkpoint()?;
//! test.crash_and_restore()?;
//! test.push(("Ada".to_owned(), 50))?;
//! assert_eq!(test.take_output().pop(), Some(("Ada".to_owned(), 350)));
//! # Ok::<(), holdpoint::Error>(())
//! ```
//!
//! The modules [`checkpoint_store`], [`cleaner`], [`mailbox_batching`], [`operator_async_snapshot`]
//! and [`shared_state_registry`] are parts of the engine that also work without it.
//!
//! | Feature | Adds |
//! |---|---|
//! | `file` (default) | the module `file`: a source for CSV and JSON Lines, and a sink |
//! | `parquet` | Parquet in that module |
//! | `s3`, `azure`, `gcs` | checkpoints and files at `s3://`, `az://` and `gs://` locations |
//! | `postgres` | the module `postgres`: an exactly-once sink |
//! | `disk` | keyed state on local disk |
//! | `kafka` | the module `kafka`: a source and an exactly-once sink |
//! | `kafka-avro`, `kafka-protobuf` | those formats in the module `kafka`, with a schema registry |
//! | `flink` | the module `flink`: reads and imports Apache Flink's savepoints |
//! | `status` | the module `status`: a status page with `/metrics` |

// By name, so that nothing that the runtime may offer its connectors becomes a promise here.
#[cfg(feature = "disk")]
#[doc(inline)]
pub use holdpoint_runtime::DiskOptions;
#[doc(inline)]
pub use holdpoint_runtime::{
    AbortCause, AsyncKeyedOperator, AsyncOptions, AsyncValue, Backend, BoxError, BroadcastOperator,
    Cancellation, ChannelError, ChannelSender, ChannelSource, CheckpointId, CheckpointKind,
    CheckpointStats, CheckpointStatus, CountWindows, Counted, Data, DeadLetterSource, Either,
    Ending, Epoch, Error, ErrorKind, EventTime, Firing, Flow, Harness, HistoryId, Hook,
    HookContext, HookError, Incident, InputId, InputState, InputStatus, Interruption, Job,
    JobBuilder, JobHandle, Key, KeyScope, KeyTask, KeyedContext, KeyedOperator, KeyedOutput,
    KeyedStream, Late, ListState, Lookup, MapState, Operator, Output, Permanent, Phase,
    ProcessStatus, Processes, Publisher, ReadStatus, Receipt, RemoteError, RemoteJob,
    RestartPolicy, Sessions, Sink, SinkWriter, Source, SourceContext, SourceOptions, SourceOutput,
    SourceReader, StartMode, StateError, StateSpec, Statistics, Status, StepContext, StepKind,
    StepSnapshot, StepStats, StepStatus, StopOptions, Stopped, Straggler, Stream, Summary, Timer,
    Timestamp, Totals, ValueState, WatermarkStatus, Windowed, Windows, WithBroadcast, conformance,
};

/// Files as a job's input and output.
#[cfg(feature = "file")]
pub use holdpoint_connector_file as file;
/// Kafka topics as a job's input and output.
#[cfg(feature = "kafka")]
pub use holdpoint_connector_kafka as kafka;
/// An exactly-once sink for PostgreSQL.
#[cfg(feature = "postgres")]
pub use holdpoint_connector_postgres as postgres;
/// Makes a savepoint from another, or from data.
pub use holdpoint_edit as edit;
/// What checkpoints hold, without the job's code.
pub use holdpoint_inspect as inspect;
/// Joins, top-N, deduplication and distinct counts: `use holdpoint::operators::*`.
pub use holdpoint_operators as operators;
/// A page that shows what a job is doing, with `/metrics` and `/healthz`.
#[cfg(feature = "status")]
pub use holdpoint_status as status;

// The parts that can also be used alone, each as a crate of its own.
/// The bounded list of completed checkpoints, with commit, fencing and recovery.
pub use holdpoint_checkpoint_store as checkpoint_store;
/// Deletes files in the background.
pub use holdpoint_cleaner as cleaner;
/// A task's mailbox, and the runner that puts many callbacks in one mail.
pub use holdpoint_mailbox_batching as mailbox_batching;
/// The two phases of a snapshot, and the hook that runs in the second.
pub use holdpoint_operator_async_snapshot as operator_async_snapshot;
/// Tracks which checkpoints still need each shared state file.
pub use holdpoint_shared_state_registry as shared_state_registry;

/// The checkpoints and savepoints of Apache Flink 1.18 to 2.3, read and imported with no JVM.
#[cfg(feature = "flink")]
pub mod flink {
    #[doc(inline)]
    pub use holdpoint_flink::{
        Entries, Entry, Error, FileStatus, KafkaOffset, KafkaStart, Namespace, Operator, Record,
        Refusal, RefusalCause, Savepoint, SnapshotKind, State, StateFile, StateKind, Summary,
        Value, ValueError, inspect,
    };
    #[doc(inline)]
    pub use holdpoint_flink_import::{
        Feed, FixedWindows, Import, ImportError, Imported, StepImport,
    };
}

/// Where checkpoints are kept, for [`JobBuilder::checkpoint_storage`].
pub mod storage {
    #[cfg(feature = "s3")]
    #[doc(inline)]
    pub use holdpoint_storage::S3Storage;
    #[doc(inline)]
    pub use holdpoint_storage::{
        Bytes, Created, FileHandle, FileStorage, MemoryStorage, Storage, StorageError, Upload,
        async_trait, open, open_with,
    };
}
