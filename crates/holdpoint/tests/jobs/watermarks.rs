//! Watermarks that a restore, or one wrong record, could carry too far.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use holdpoint::{
    BoxError, EventTime, Flow, InputId, ReadStatus, Source, SourceContext, SourceOutput,
    SourceReader, Stream, Timestamp,
};

use crate::support::*;

const TICK: Duration = Duration::from_millis(2);

pub(crate) fn event_time() -> EventTime<i64> {
    EventTime::new(|time: &i64| Timestamp::from_millis(*time)).lateness(Duration::ZERO)
}

/// Counts times in windows of 100 ms.
#[derive(Default)]
pub(crate) struct Counts {
    /// Each window's start and count.
    pub(crate) windows: Published<(i64, u32)>,
    pub(crate) late: Published<(u8, i64)>,
}

impl Counts {
    pub(crate) fn of(&self, times: Stream<i64>) {
        let windows = times.map(|time| (0, time)).keyed().tumbling(Duration::from_millis(100));
        let (windows, late) = windows.fold("count", |count: &mut u32, _| *count += 1);
        windows.map(|it| (it.start.as_millis(), it.value)).sink("out", self.windows.clone());
        late.sink("late", self.late.clone());
    }
}

/// Two partitions, of which a reader declares each only at its first record, or never.
#[derive(Clone)]
struct Lazy {
    partitions: Watched<[Vec<i64>; 2]>,
    declares: bool,
    read: Arc<AtomicUsize>,
}

struct LazyReader {
    source: Lazy,
    /// Each of its partitions, with the offset in it.
    own: Vec<((usize, usize), Option<InputId>)>,
}

impl Source for Lazy {
    type Record = i64;
    type Position = (usize, usize);
    type Reader = LazyReader;

    fn open(
        self,
        context: &mut SourceContext<'_>,
        saved: Vec<(usize, usize)>,
    ) -> Result<LazyReader, BoxError> {
        let position = |it| saved.iter().copied().find(|saved| saved.0 == it).unwrap_or((it, 0));
        let own = (0..2).filter(|it| context.owns(*it as u64)).map(|it| (position(it), None));
        Ok(LazyReader { source: self, own: own.collect() })
    }
}

impl SourceReader for LazyReader {
    type Record = i64;
    type Position = (usize, usize);

    fn read(&mut self, out: &mut SourceOutput<i64>) -> Result<ReadStatus, BoxError> {
        for ((partition, offset), input) in &mut self.own {
            let next = self.source.partitions.with(|all| all[*partition].get(*offset).copied());
            let Some(time) = next else { continue };
            if self.source.declares {
                let input = *input.get_or_insert_with(|| out.add_input(&partition.to_string()));
                out.select(input);
            }
            out.push(time);
            *offset += 1;
            self.source.read.fetch_add(1, Ordering::SeqCst);
        }
        Ok(ReadStatus::Wait(TICK))
    }

    fn positions(&mut self) -> Vec<(usize, usize)> {
        self.own.iter().map(|(position, _)| *position).collect()
    }
}

#[test]
fn after_a_restore_time_waits_for_an_input_that_is_declared_late_or_never() {
    let shapes =
        [(true, 1, 1), (true, 2, 2), (true, 1, 3), (true, 3, 1), (false, 2, 2), (false, 2, 3)];
    for (declares, before, after) in shapes {
        let (folder, counts) = (tempfile::tempdir().unwrap(), Counts::default());
        let source = Lazy { partitions: Watched::default(), declares, read: Arc::default() };
        let build =
            |flow: &Flow| counts.of(flow.source_with("times", source.clone(), event_time()));
        // The checkpoints give a watermark the time to get through the job.
        let feed = |job: &holdpoint::JobHandle, partition: usize, time| {
            let read = source.read.load(Ordering::SeqCst);
            source.partitions.with(|all| all[partition].push(time));
            await_status(job, |_| source.read.load(Ordering::SeqCst) > read);
            (0..2).for_each(|_| _ = job.checkpoint().unwrap());
        };
        run_with(job(folder.path(), before).manual_checkpoints(), build, |job| {
            feed(job, 0, 10);
            feed(job, 1, 20);
            job.stop();
        })
        .unwrap();
        run_with(job(folder.path(), after).manual_checkpoints(), build, |job| {
            for (partition, time) in [(0, 500), (1, 30), (1, 600)] {
                feed(job, partition, time);
            }
            counts.windows.await_count(1);
            job.stop();
        })
        .unwrap();
        let results = (counts.windows.sorted(), counts.late.sorted());
        assert_eq!(results, (vec![(0, 3)], vec![]), "{declares}, from {before} to {after} workers");
    }
}

#[test]
fn a_record_beyond_max_ahead_is_kept_but_moves_no_watermark() {
    const FAR: i64 = 30_000_000_000_000;
    let (folder, counts) = (tempfile::tempdir().unwrap(), Counts::default());
    let summary = job(folder.path(), 2).build().unwrap().run(|flow| {
        let time = event_time().max_ahead(Duration::from_secs(3600));
        counts.of(flow.source_with("times", Log::of(1, [10, FAR, 20, 150, 30]), time));
    });
    assert!(summary.unwrap().notes.iter().any(|note| note.contains("ahead of the clock")));
    assert_eq!(counts.windows.sorted(), [(0, 2), (100, 1), (FAR, 1)]);
    assert_eq!(counts.late.sorted(), [(0, 30)]);
}
