//! Stopping, crashing, rescaling and resuming.

use std::time::Duration;

use holdpoint::{BoxError, Ending, ErrorKind, Flow, Operator, Output, StepSnapshot};

use crate::support::*;

#[test]
fn output_is_exact_through_random_cancels_stops_and_rescales() {
    const RECORDS: u64 = 12_000;
    let mut random = fastrand::Rng::with_seed(7);
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(4), Published::default());
    let build = |flow: &Flow| running_counts(flow, &input, 500, &output);
    for round in 0..12 {
        input.deal(round * 1000..(round + 1) * 1000);
        let job = job(folder.path(), random.usize(1..6)).interval(Duration::from_millis(1));
        let (read, stop) = (random.u64(1..1000), random.u8(..3) == 0);
        run_with(job.concurrent_checkpoints(random.usize(1..4)), build, |job| {
            await_status(job, |status| {
                status.records_read() >= read && status.checkpoints.triggered > 1
            });
            if stop { job.stop() } else { job.cancel() }
        })
        .unwrap();
    }
    input.end();
    let summary = job(folder.path(), 3).build().unwrap().run(build).unwrap();
    assert!(summary.resumed_from.is_some() && summary.records_read < RECORDS, "{summary:?}");
    assert_eq!(output.sorted(), expected_counts(RECORDS, 500));

    let again = job(folder.path(), 2).build().unwrap().run(build).unwrap();
    assert_eq!((again.ending, again.records_read), (Ending::AlreadyFinished, 0));
}

#[test]
fn f24_output_of_a_committed_checkpoint_is_published_by_the_next_start() {
    let (folder, input, output) =
        (tempfile::tempdir().unwrap(), Log::of(2, 0..20_000), Published::default());
    let build = |flow: &Flow| {
        let keyed = flow.source("numbers", input.clone()).key_by(|number: &u64| *number);
        keyed.fold("count", |count: &mut u64, _| *count += 1).sink("counts", output.clone());
    };
    output.failures.with(|failures| *failures = usize::MAX);
    let error = job(folder.path(), 3).manual_checkpoints().build().unwrap().run(build).unwrap_err();
    assert_eq!(error.to_string(), "step `counts` failed: the outside store is away");
    assert_eq!(output.sorted(), []);

    output.failures.with(|failures| *failures = 0);
    let summary = job(folder.path(), 2).build().unwrap().run(build).unwrap();
    assert_eq!((summary.ending, summary.records_read), (Ending::Finished, 0));
    assert_eq!(output.sorted(), (0..20_000).map(|key| (key, 1)).collect::<Vec<_>>());
}

struct Hoard(Vec<u64>);

impl Operator<u64> for Hoard {
    type Output = u64;

    fn process(&mut self, number: u64, _: &mut Output<u64>) -> Result<(), BoxError> {
        self.0.push(number);
        Ok(())
    }

    fn finish(&mut self, out: &mut Output<u64>) -> Result<(), BoxError> {
        self.0.drain(..).for_each(|number| out.emit(number));
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        snapshot.save("numbers", &self.0)
    }
}

#[test]
fn operator_state_is_shared_out_on_a_rescale_and_never_dropped_by_accident() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(3), Published::default());
    let build = |restore: bool| {
        let (input, output) = (&input, &output);
        move |flow: &Flow| {
            let numbers = flow.source("numbers", input.clone());
            let hoard = numbers.operator("hoard", move |context| {
                Ok(Hoard(if restore { context.restored("numbers")? } else { Vec::new() }))
            });
            hoard.sink("out", output.clone());
        }
    };
    // Enough that a worker's section needs a file of its own.
    for (round, workers) in [(0, 1), (1, 4), (2, 4), (3, 2)] {
        input.deal(round * 30_000..(round + 1) * 30_000);
        run_with(job(folder.path(), workers), build(true), |job| {
            await_status(job, |status| status.records_read() == 30_000);
            job.stop();
        })
        .unwrap();
    }
    input.end();
    let error = job(folder.path(), 3).build().unwrap().run(build(false)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Incompatible);
    assert!(
        error.to_string().contains("step `hoard`: it does not restore its saved `numbers`"),
        "{error}"
    );

    job(folder.path(), 3).build().unwrap().run(build(true)).unwrap();
    assert_eq!(output.sorted(), (0..120_000).collect::<Vec<_>>());
}

#[test]
fn other_settings_are_refused_by_name() {
    let (folder, input, output) =
        (tempfile::tempdir().unwrap(), Log::of(1, 0..10), Published::default());
    let run = |key| {
        let job = job(folder.path(), 1).setting("key", key).build().unwrap();
        job.run(|flow| running_counts(flow, &input, 2, &output))
    };
    run("carrier").unwrap();
    let error = run("origin").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Incompatible);
    assert!(
        ["key", "carrier", "origin"].iter().all(|word| error.to_string().contains(word)),
        "{error}"
    );
}
