use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use holdpoint_coordinator::Report;
use holdpoint_driver::{Ending, Input, Note, Recovery, StartMode};
use holdpoint_storage::testing::{Fault, Gate, Operation};

use crate::rig::{Job, World, id, on_demand, peek};

fn save(job: &Job, location: &str) {
    let answer = job.ask(|reply| Input::Savepoint(location.into(), reply));
    job.take_checkpoint();
    assert_eq!(peek(&answer), None, "it waits for its output to be published");
    job.publish();
    assert_eq!(peek(&answer), Some(Ok(job.barrier().id)));
}

fn start_from<'a>(world: &'a World, location: &str, claim: StartMode) -> Job<'a> {
    let options = world.bare_options("heir", "/heir").step("totals", "keyed");
    world.start(options.max_retained(NonZeroUsize::MIN).start_from(location, claim))
}

#[test]
fn f21_a_start_from_a_savepoint_begins_a_history_once() {
    for claim in [StartMode::Copy, StartMode::Claim] {
        let world = World::default();
        let job = world.start(world.options());
        save(&job, "/saved");
        job.checkpoint();
        let before = world.places.files("/saved");

        let heir = start_from(&world, "/saved", claim);
        assert_ne!(heir.plan.history, job.plan.history);
        assert_eq!((heir.restored(), heir.plan.published), ("1".into(), true));
        assert_eq!(heir.plan.notes, [Note::StartedFrom("/saved".into())]);
        assert_eq!(heir.plan.claimed.is_some(), claim == StartMode::Claim);

        let again = start_from(&world, "/saved", claim);
        assert_eq!((again.restored(), again.plan.history), ("1".into(), heir.plan.history));
        assert_eq!(again.plan.notes, [Note::SnapshotIgnored("/saved".into())]);
        again.checkpoint();
        assert_eq!(start_from(&world, "/saved", claim).restored(), "2");
        let left = if claim == StartMode::Copy { before } else { vec![] };
        assert_eq!(world.places.files("/saved"), left);
    }
}

#[test]
fn a_finished_job_s_checkpoint_starts_a_job_that_is_not_finished() {
    for claim in [StartMode::Copy, StartMode::Claim] {
        let world = World::default();
        let job = world.start(world.options());
        job.report(Report::SourcesEnded { worker: 0 });
        job.take_checkpoint();
        job.publish();
        for _ in 0..2 {
            assert!(!start_from(&world, "/job", claim).plan.finished);
        }
    }
}

#[test]
fn a_snapshot_that_is_missing_or_does_not_fit_is_refused_before_anything_is_written() {
    let world = World::default();
    save(&world.start(world.options()), "/saved");
    let before = world.places.files("/saved");
    let heir = || world.bare_options("heir", "/heir").step("totals", "keyed");
    let settings = BTreeMap::from([("key".to_owned(), "origin".to_owned())]);
    for (options, cause) in [
        (heir().start_from("/nothing", StartMode::Copy), "/nothing: it holds no savepoint"),
        (heir().settings(settings).start_from("/saved", StartMode::Claim), "key was not set"),
        (world.bare_options("job", "/saved"), "it is a savepoint"),
    ] {
        let refused: Result<Recovery, _> = world.recover(options);
        let error = refused.unwrap_err();
        assert!(error.is_usage() && error.to_string().contains(cause), "{error}");
    }
    assert_eq!((world.places.files("/heir"), world.places.files("/saved")), (vec![], before));
}

#[test]
fn checkpoints_go_on_during_a_slow_copy_and_do_not_take_its_files() {
    let world = World::default();
    let job = world.start(world.options().max_retained(NonZeroUsize::MIN));
    let gate = Gate::default();
    world.places.at("/job").inject_once(Operation::Get, "state", gate.hold());
    let answer = job.ask(|reply| Input::Savepoint("/saved".into(), reply));
    job.take_checkpoint();
    job.publish();
    (0..3).for_each(|_| job.checkpoint());
    job.send(Input::Cancel);
    assert_eq!((peek(&answer), job.result()), (None, None));

    gate.open();
    world.settle();
    assert_eq!((peek(&answer), job.result()), (Some(Ok(id(1))), Some(Ok(Ending::Canceled))));
    assert_eq!(world.places.files("/job").len(), 4, "a marker, a manifest and one checkpoint");
    assert_eq!(start_from(&world, "/saved", StartMode::Copy).restored(), "1");
}

#[test]
fn a_savepoint_that_cannot_be_written_does_not_end_the_job() {
    let world = World::default();
    let job = world.start(world.options());
    save(&job, "/taken");
    let stop = job.ask(|reply| Input::Stop(Some("/taken".into()), reply));
    assert!(peek(&stop).unwrap().unwrap_err().to_string().contains("not empty"));

    world.places.at("/full").inject_once(Operation::Put, "", Fault::Fail);
    let answer = job.ask(|reply| Input::Savepoint("/full".into(), reply));
    job.take_checkpoint();
    job.publish();
    assert!(peek(&answer).unwrap().unwrap_err().to_string().contains("savepoint /full"));
    job.checkpoint();
}

#[test]
fn f22_a_stop_whose_publishing_fails_names_the_savepoint_that_will_publish() {
    let world = World::default();
    let job = world.start(world.options());
    job.checkpoint();
    let stop = job.ask(|reply| Input::Stop(Some("/saved".into()), reply));
    job.take_checkpoint();
    job.report(Report::Failed { worker: 0, cause: "the sink is down".into() });

    let error = job.error();
    assert_eq!(error.savepoint(), Some("/saved"));
    assert!(!error.is_retriable());
    let message = peek(&stop).unwrap().unwrap_err().to_string();
    for words in ["/saved", "the sink is down", "is complete"] {
        assert!(message.contains(words), "{message}");
    }
    for next in [start_from(&world, "/saved", StartMode::Copy), world.start(world.options())] {
        assert_eq!((next.restored(), next.plan.published), ("2".into(), false));
    }
}

#[test]
fn f22_a_stop_without_its_savepoint_says_so() {
    for (place, prefix) in [("/job", "metadata"), ("/saved", "data")] {
        let world = World::default();
        let job = world.start(world.options().policy(on_demand().tolerated_failures(0)));
        job.ask(|reply| Input::Stop(Some("/saved".into()), reply));
        world.places.at(place).inject_once(Operation::Put, prefix, Fault::Fail);
        job.take_checkpoint();
        if job.result().is_none() {
            job.publish();
        }
        let error = job.error();
        assert!(error.to_string().contains("was not written") && !error.is_retriable(), "{error}");
        assert_eq!((error.savepoint(), world.places.files("/saved")), (Some("/saved"), vec![]));
    }
}

#[test]
fn a_successors_sweep_is_not_taken_for_damage_when_a_stop_is_canceled() {
    for can_read_fence in [true, false] {
        let world = World::default();
        let old = world.start(world.options());
        old.ask(|reply| Input::Stop(Some("/saved".into()), reply));
        old.take_checkpoint();
        let new = world.start(world.options().max_retained(NonZeroUsize::MIN));
        (0..2).for_each(|_| new.checkpoint());
        if !can_read_fence {
            world.places.at("/job").inject_once(Operation::Get, "epochs", Fault::Fail);
        }
        old.send(Input::Cancel);
        world.pass(60);
        let error = old.error();
        assert!(!error.is_damaged(), "{error}");
        assert_eq!(error.is_replaced(), can_read_fence, "{error}");
    }
}
