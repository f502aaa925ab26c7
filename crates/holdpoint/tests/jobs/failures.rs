//! Errors and panics in users' code, and restart policies.

use std::sync::Arc;
use std::time::Duration;

use holdpoint::storage::FileStorage;
use holdpoint::{BoxError, Ending, ErrorKind, Flow, JobBuilder, Permanent, Phase, RestartPolicy};
use holdpoint_storage::testing::{Fault, FaultyStorage, Gate, Operation};

use crate::support::*;

const OFTEN: Duration = Duration::from_millis(2);

/// [`running_counts`] over 20,000 numbers, with `check` in front of it.
fn checked(
    flow: &Flow,
    output: &Published<(u64, u64)>,
    check: impl FnMut(u64) -> Result<u64, BoxError> + 'static,
) {
    let numbers = flow.source("numbers", Log::of(2, 0..20_000)).try_map(check);
    let counts = numbers.key_by(|number| number % 9).process("count", |_, count: &mut u64, out| {
        *count += 1;
        out.emit((*out.key(), *count));
    });
    counts.sink("counts", output.clone());
}

#[test]
fn a_panic_on_one_worker_fails_the_job_with_its_message_and_loses_nothing() {
    let (folder, output) = (tempfile::tempdir().unwrap(), Published::default());
    let run = |poison: u64| {
        job(folder.path(), 4).interval(OFTEN).build().unwrap().run(|flow| {
            checked(
                flow,
                &output,
                move |n| if n == poison { panic!("cannot take {n}") } else { Ok(n) },
            );
        })
    };
    let error = run(15_000).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Step);
    assert_eq!(error.to_string(), "step `try_map` panicked: cannot take 15000");
    run(u64::MAX).unwrap();
    assert_eq!(output.sorted(), expected_counts(20_000, 9));
}

#[test]
fn a_job_restarts_by_itself_as_often_as_its_policy_allows() {
    for (failures, attempts) in [(3, 3), (3, 2)] {
        let (folder, output) = (tempfile::tempdir().unwrap(), Published::default());
        let left = Watched::<u32>::default();
        left.with(|left| *left = failures);
        let policy = RestartPolicy::exponential_backoff(OFTEN, 2 * OFTEN, attempts);
        let job = job(folder.path(), 2).interval(OFTEN).restart(policy).build().unwrap();
        let handle = job.handle();
        let result = job.run(|flow| {
            let left = left.clone();
            checked(flow, &output, move |n| {
                let fails = n == 12_345
                    && left.with(|left| std::mem::replace(left, left.saturating_sub(1)) > 0);
                if fails { Err("the service is away".into()) } else { Ok(n) }
            });
        });
        assert_eq!(handle.status().restarts, u64::from(attempts));
        if attempts == failures {
            assert_eq!(result.unwrap().ending, Ending::Finished);
            assert_eq!(output.sorted(), expected_counts(20_000, 9));
        } else {
            assert!(result.unwrap_err().to_string().ends_with("the service is away"));
            assert_eq!(handle.status().phase, Phase::Failed);
        }
    }
}

#[test]
fn a_permanent_error_is_not_retried_and_keeps_its_type() {
    let (folder, output) = (tempfile::tempdir().unwrap(), Published::default());
    let job = job(folder.path(), 2).restart(RestartPolicy::fixed_delay(OFTEN, 5)).build().unwrap();
    let handle = job.handle();
    let bad = |_| Err(Permanent::new("x".parse::<u8>().unwrap_err()).into());
    let error = job.run(|flow| checked(flow, &output, bad)).unwrap_err();
    assert!(error.is_permanent() && error.step_error().unwrap().is::<std::num::ParseIntError>());
    assert_eq!(handle.status().restarts, 0);
    assert_eq!(handle.checkpoint().unwrap_err().kind(), ErrorKind::NotRunning);
}

#[test]
fn a_replaced_job_does_not_restart_and_the_output_is_exact() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(2), Published::default());
    let build = |flow: &Flow| running_counts(flow, &input, 9, &output);
    let builder =
        || job(folder.path(), 2).interval(OFTEN).restart(RestartPolicy::fixed_delay(OFTEN, 5));
    let first = run_with(builder(), build, |first| {
        input.deal(0..1000);
        output.await_count(1000);
        let second = run_with(builder(), build, |_| {
            await_status(first, |status| status.phase == Phase::Failed);
            input.deal(1000..2000);
            input.end();
        });
        assert_eq!(second.unwrap().restarts, 0);
    });
    assert_eq!(first.unwrap_err().kind(), ErrorKind::Replaced);
    assert_eq!(output.sorted(), expected_counts(2000, 9));
}

#[test]
fn a_job_that_is_replaced_while_it_waits_to_restart_does_not_take_over_again() {
    replace_during_restart(1);
}

#[test]
fn a_restart_that_could_not_claim_an_epoch_does_not_take_a_newer_runs_for_its_own() {
    replace_during_restart(2);
}

/// Starts a second run while the first is held at its restart number `held`. The restarts before
/// that one fail to claim an epoch.
fn replace_during_restart(held: u64) {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(2), Published::default());
    let build = |flow: &Flow| running_counts(flow, &input, 9, &output);
    let builder = || job(folder.path(), 2).interval(OFTEN);
    let storage = FaultyStorage::new(Arc::new(FileStorage::new(folder.path()).unwrap()));
    let restarting = builder().restart(RestartPolicy::fixed_delay(OFTEN, 5));
    let first =
        run_with(restarting.checkpoint_storage(Arc::new(storage.clone())), build, |first| {
            await_status(first, |status| status.phase == Phase::Running);
            let (delay, watched) = (Gate::default(), first.clone());
            let gate = delay.clone();
            storage.inject(move |operation, path| match watched.status().phase {
                Phase::Starting if watched.status().restarts >= held => gate.hold(),
                _ if operation == Operation::Create && path.starts_with("epochs") => Fault::Fail,
                _ => Fault::None,
            });
            output.failures.with(|failures| *failures = 1);
            input.deal(0..1000);
            await_status(first, |_| delay.arrivals() > 0);

            let second = run_with(builder(), build, |_| {
                output.await_count(1000);
                delay.open();
                let after = await_status(first, |status| status.phase != Phase::Starting);
                assert_eq!(after.phase, Phase::Failed);
                input.deal(1000..2000);
                input.end();
            });
            assert_eq!(second.unwrap().ending, Ending::Finished);
        });
    assert_eq!(first.unwrap_err().kind(), ErrorKind::Replaced);
    assert_eq!(output.sorted(), expected_counts(2000, 9));
}

#[cfg(feature = "disk")]
#[test]
fn a_state_disk_that_fails_is_named_and_the_last_checkpoint_restores() {
    use holdpoint::{Backend, DiskOptions};

    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(2), Published::default());
    let build = |flow: &Flow| running_counts(flow, &input, 3000, &output);
    let on_disk = |disk: &std::path::Path| {
        let options = DiskOptions::new(disk).cache_bytes(16 << 10);
        job(folder.path(), 2).interval(OFTEN).state(Backend::Disk(options))
    };
    let (disk, no_folder) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    input.deal(0..3000);
    run_with(on_disk(disk.path()), build, |job| {
        output.await_count(3000);
        job.cancel();
    })
    .unwrap();

    input.deal(3000..4000);
    input.end();
    let error = on_disk(no_folder.path()).build().unwrap().run(build).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::System);
    assert!(error.to_string().contains(no_folder.path().to_str().unwrap()), "{error}");
    assert_eq!(on_disk(disk.path()).build().unwrap().run(build).unwrap().records_read, 1000);
    assert_eq!(output.sorted(), expected_counts(4000, 3000));
}

#[test]
fn a_job_that_never_commits_uses_up_its_restarts_however_long_it_runs() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(2), Published::default());
    let storage = FaultyStorage::new(Arc::new(FileStorage::new(folder.path()).unwrap()));
    storage
        .inject(|operation, _| if operation == Operation::Put { Fault::Fail } else { Fault::None });
    let policy = RestartPolicy::fixed_delay(Duration::ZERO, 2).reset_after(Duration::ZERO);
    let job = job(folder.path(), 1).interval(OFTEN).tolerated_failures(0).restart(policy);
    let build = |flow: &Flow| running_counts(flow, &input, 9, &output);
    let ended = run_with(job.checkpoint_storage(Arc::new(storage)), build, |job| {
        let last = await_status(job, |status| status.restarts > 2 || status.phase == Phase::Failed);
        assert_eq!(last.restarts, 2);
    });
    assert!(ended.is_err());
}

#[test]
fn dropping_a_sink_says_that_its_unpublished_output_goes_too() {
    let (folder, output) = (tempfile::tempdir().unwrap(), Published::default());
    let input = Log::of(1, 0..10_u64);
    let run = |job: JobBuilder, sink| {
        let build = |flow: &Flow| flow.source("in", input.clone()).sink(sink, output.clone());
        job.build().unwrap().run(build)
    };
    output.failures.with(|failures| *failures = 1);
    run(job(folder.path(), 1), "old").unwrap_err();

    let refusal = run(job(folder.path(), 1), "new").unwrap_err().to_string();
    assert!(refusal.contains("stop the old job cleanly"), "{refusal}");
    let notes = run(job(folder.path(), 1).allow_dropped_state(true), "new").unwrap().notes;
    assert_eq!(notes, ["dropped the sink `old`, and any output that it had yet to publish"]);
}
