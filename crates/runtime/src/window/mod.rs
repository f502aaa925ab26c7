//! Windows of event time, built on keyed state and timers.

mod fixed;
mod session;
mod shape;

use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::Timestamp;
use serde::{Deserialize, Serialize};

pub use fixed::Windows;
pub use session::Sessions;

use self::shape::Shape;
use crate::flow::Stamp;
use crate::job::StepGauges;
use crate::{
    BoxError, Either, Error, ErrorKind, Key, KeyScope, KeyedContext, KeyedStream, Output,
    Permanent, StepSnapshot,
};

/// The value of one key in one window.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Windowed<K, V> {
    /// The key.
    pub key: K,
    /// The first moment in the window.
    pub start: Timestamp,
    /// The first moment after it.
    pub end: Timestamp,
    /// What its records were folded into.
    pub value: V,
}

/// The records that came too late for their windows, with their keys.
pub type Late<K, T> = crate::Stream<(K, T)>;

/// A window's result, or a late record.
type Emitted<K, V, T> = Either<Windowed<K, V>, (K, T)>;

const MILLISECOND: Duration = Duration::from_millis(1);

/// What all window operators share: the check that the windows are the saved ones, and their output.
struct Common {
    shape: Shape,
    gauges: Arc<StepGauges>,
}

impl Common {
    const SHAPE: &str = "shape";

    fn open<K: Key>(context: &mut KeyedContext<'_, K>, shape: Shape) -> Result<Self, BoxError> {
        context.finishes_keys = false;
        match context.restored_all::<Shape>(Self::SHAPE)?.into_iter().next() {
            Some(saved) if saved != shape => {
                let message = format!("it was saved with {saved}, and now has {shape}");
                Err(Error::new(ErrorKind::Incompatible, message).into())
            }
            _ => Ok(Self { shape, gauges: Arc::clone(&context.gauges) }),
        }
    }

    fn snapshot(&self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        // It is no entry of the user's, so it is not counted as one.
        let entries = snapshot.entries;
        snapshot.save(Self::SHAPE, [&self.shape]).inspect(|()| snapshot.entries = entries)
    }

    fn late<K: Key, V, T>(
        &self,
        record: T,
        scope: &KeyScope<'_, K>,
        out: &mut Output<Emitted<K, V, T>>,
    ) {
        self.gauges.late();
        out.emit(Either::Right((scope.key().clone(), record)));
    }
}

/// A closed window counts as happening in its last moment, so a later window of it includes it.
fn emit_closed<K, V, T>(window: Windowed<K, V>, out: &mut Output<Emitted<K, V, T>>) {
    out.stamp = Stamp::at(window.end - MILLISECOND);
    out.emit(Either::Left(window));
}

fn time_of<T>(out: &Output<T>) -> Result<Timestamp, BoxError> {
    out.time()
        .ok_or_else(|| Permanent::new("a record without an event time reached a window").into())
}

/// Has the job refuse a window that cannot work.
fn check<K, T>(stream: &KeyedStream<K, T>, name: &str, spans: &[Duration]) {
    let flow = &stream.0.flow;
    if !stream.0.timed {
        flow.refuse(format!("step `{name}` has windows, but its source has no event time"));
    }
    let whole = |span: &&Duration| !span.is_zero() && span.subsec_nanos().is_multiple_of(1_000_000);
    if let Some(span) = spans.iter().find(|span| !whole(span)) {
        flow.refuse(format!(
            "step `{name}`: {span:?} is not a whole number of milliseconds above 0"
        ));
    }
}
