use std::num::NonZeroUsize;

use holdpoint_coordinator::{Command, Report};
use holdpoint_driver::{Ending, Input};
use holdpoint_storage::StorageError;
use holdpoint_storage::testing::{Fault, Gate, Operation};

use crate::rig::{Job, World, id, on_demand, peek};

fn disk_full() -> Fault {
    Fault::FailWith(StorageError::unavailable("a file", "disk full"))
}

/// Where the disk is full: at the trigger, the upload, the description or the manifest.
const PLACES: [Option<(Operation, &str)>; 4] = [
    None,
    Some((Operation::Put, "state")),
    Some((Operation::Put, "metadata")),
    Some((Operation::Create, "manifests")),
];

fn fail_one(world: &World, job: &Job, place: Option<(Operation, &str)>) {
    assert_eq!(job.result(), None);
    world.pass(1);
    let answer = job.ask(Input::Checkpoint);
    if let Some((operation, prefix)) = place {
        world.places.at("/job").inject_once(operation, prefix, disk_full());
        job.take_checkpoint();
    } else {
        let (id, step, cause) = (job.barrier().id, "totals".into(), "disk full".into());
        job.report(Report::Declined { id, worker: 0, step, cause, parts: vec![] });
    }
    assert!(peek(&answer).unwrap().unwrap_err().to_string().contains("disk full"));
}

#[test]
fn f20_a_full_disk_counts_wherever_it_strikes() {
    for first in 0..PLACES.len() {
        let world = World::default();
        let job = world.start(world.options().policy(on_demand().tolerated_failures(2)));
        let mut places = PLACES.into_iter().cycle().skip(first);
        places.by_ref().take(2).for_each(|place| fail_one(&world, &job, place));
        world.pass(1);
        job.checkpoint();
        places.take(3).for_each(|place| fail_one(&world, &job, place));

        let error = job.error();
        assert!(error.is_retriable() && error.to_string().contains("3 in a row"), "{error}");
        assert!(error.to_string().contains("disk full"), "{error}");
        assert_eq!(world.places.files("/job").len(), 4, "a marker, a manifest and one checkpoint");
        assert_eq!(world.start(world.options()).restored(), "3");
    }
}

#[test]
fn a_commit_outlasts_ten_seconds_without_storage_and_input_is_handled_meanwhile() {
    let world = World::default();
    let two = NonZeroUsize::new(2).unwrap();
    let job = world.start(world.options().policy(on_demand().max_concurrent(two)));
    let first = job.ask(Input::Checkpoint);
    let mut away = false;
    world.places.at("/job").inject(move |operation, _| match operation {
        _ if away => Fault::Fail,
        Operation::Create => {
            away = true;
            Fault::LoseReply
        }
        _ => Fault::None,
    });
    job.take_checkpoint();
    world.pass(10);
    job.ask(Input::Checkpoint);
    assert_eq!((peek(&first), job.barrier().id), (None, id(2)));

    world.places.at("/job").heal();
    world.pass(2);
    job.take_checkpoint();
    assert_eq!((peek(&first), world.places.retained("/job")), (Some(Ok(id(1))), vec![1, 2]));
}

#[test]
fn f1_a_commit_that_stays_unknown_ends_the_run_and_the_next_finds_it() {
    let world = World::default();
    let job = world.start(world.options());
    job.ask(Input::Checkpoint);
    let lose = |operation, _: &str| match operation {
        Operation::Create => Fault::LoseReply,
        _ => Fault::None,
    };
    world.places.at("/job").inject(lose);
    job.take_checkpoint();
    world.pass(62);
    assert!(job.error().is_retriable());
    assert_eq!(job.commands().len(), 1, "workers heard only the trigger");

    world.places.at("/job").heal();
    let next = world.start(world.options());
    assert_eq!((next.restored(), next.plan.published), ("1".into(), false));
}

#[test]
fn f5_a_replaced_run_says_so_whatever_fails_first() {
    let ways: [fn(&World, &Job); 3] = [
        |_, job| job.take_checkpoint(),
        |_, job| job.report(Report::Failed { worker: 0, cause: "my file is gone".into() }),
        |world, job| {
            world.places.at("/job").inject_once(Operation::Put, "state", Fault::Fail);
            job.take_checkpoint();
        },
    ];
    for way in ways {
        let world = World::default();
        let old = world.start(world.options().policy(on_demand().tolerated_failures(u32::MAX)));
        old.ask(Input::Checkpoint);
        let new = world.start(world.options());
        way(&world, &old);
        let error = old.error();
        assert!(
            error.is_replaced() && !error.is_retriable() && error.to_string().contains("replaced")
        );
        assert!(!old.commands().contains(&Command::Committed(id(1))));
        new.checkpoint();
    }
}

#[test]
fn f10_triggers_wait_while_deletes_are_blocked() {
    let world = World::default();
    let limit = NonZeroUsize::new(5).unwrap();
    let job =
        world.start(world.options().max_retained(NonZeroUsize::MIN).max_cleaner_backlog(limit));
    let gate = Gate::default();
    let held = gate.clone();
    let hold = move |operation, _: &str| match operation {
        Operation::Delete => held.hold(),
        _ => Fault::None,
    };
    world.places.at("/job").inject(hold);
    (0..3).for_each(|_| job.checkpoint());
    job.ask(Input::Checkpoint);
    assert_eq!(job.barrier().id, id(3));
    gate.open();
    world.settle();
    assert_eq!(job.barrier().id, id(4));
}

#[test]
fn f12_an_upload_that_nobody_reported_is_swept_while_the_job_runs() {
    let world = World::default();
    let job = world.start(world.options());
    job.ask(Input::Checkpoint);
    world.places.at("/job").inject_once(Operation::Put, "state", Fault::LoseReply);
    job.take_checkpoint();
    let is_there = || world.places.files("/job").contains(&"state/1-1-0-0".to_owned());
    assert!(is_there());
    world.pass(1);
    (0..4).for_each(|_| job.checkpoint());
    assert!(!is_there());
}

#[test]
fn the_end_of_input_cancels_and_answers_what_is_open() {
    let world = World::default();
    let job = world.start(world.options());
    let (first, second) = (job.ask(Input::Checkpoint), job.ask(|reply| Input::Stop(None, reply)));
    job.hang_up();
    assert_eq!(job.result(), Some(Ok(Ending::Canceled)));
    assert!(peek(&first).unwrap().is_err() && peek(&second).unwrap().is_err());
}
