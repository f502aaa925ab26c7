use std::collections::BTreeMap;
use std::pin::pin;

use futures::FutureExt;
use futures::executor::block_on;
use holdpoint_coordinator::{EndMode, Report};
use holdpoint_driver::{Ending, Input, Note, Recovery, has_finished, recover};
use holdpoint_storage::Storage;
use holdpoint_storage::testing::{Fault, Gate, Operation};

use crate::rig::{World, id, peek};

#[test]
fn f23_a_job_has_finished_only_once_its_tail_is_published() {
    let world = World::default();
    let job = world.start(world.options());
    job.report(Report::SourcesEnded { worker: 0 });
    job.take_checkpoint();
    assert_eq!((job.result(), block_on(has_finished(&world.options()))), (None, Ok(None)));
    drop(job);

    let job = world.start(world.options());
    assert_eq!((job.plan.finished, job.plan.published), (true, false));
    assert_eq!(job.barrier().ending, Some(EndMode::Finish));
    job.take_checkpoint();
    job.publish();
    assert_eq!(job.result(), Some(Ok(Ending::Finished(id(2)))));

    world.places.at("/job").inject(|operation, path| {
        assert!(matches!(operation, Operation::Get | Operation::List), "{operation:?} {path}");
        Fault::None
    });
    assert!(
        matches!(world.recover(world.options()), Ok(Recovery::AlreadyFinished(at)) if at == id(2))
    );
}

#[test]
fn a_job_that_finishes_between_the_look_and_the_claim_starts_no_workers() {
    let world = World::default();
    let old = world.start(world.options());
    old.report(Report::SourcesEnded { worker: 0 });
    old.take_checkpoint();

    let gate = Gate::default();
    world.places.at("/job").inject_once(Operation::Create, "epochs", gate.hold());
    let mut late = pin!(recover(world.options()));
    assert!(late.as_mut().now_or_never().is_none(), "it has looked, and is about to claim");
    old.publish();
    assert_eq!(old.result(), Some(Ok(Ending::Finished(id(1)))));
    gate.open();

    let recovered = late.as_mut().now_or_never().or_else(|| {
        world.settle();
        late.now_or_never()
    });
    assert!(matches!(recovered, Some(Ok(Recovery::AlreadyFinished(at))) if at == id(1)));
    let files = ["epochs/1", "epochs/2", "manifests/2-1", "metadata/1-1", "state/1-1-0-0"];
    assert_eq!(world.places.files("/job"), files);
}

#[test]
fn what_a_crash_in_the_last_cleanup_leaves_goes_at_the_next_start() {
    let world = World::default();
    let job = world.start(world.options());
    let gate = Gate::default();
    let hold = move |operation, _: &str| match operation {
        Operation::Delete => gate.hold(),
        _ => Fault::None,
    };
    world.places.at("/job").inject(hold);
    job.report(Report::SourcesEnded { worker: 0 });
    job.take_checkpoint();
    job.publish();
    assert_eq!(job.result(), None, "it waits for the cleaner");
    drop(job);

    world.places.at("/job").heal();
    assert!(matches!(world.recover(world.options()), Ok(Recovery::AlreadyFinished(_))));
    let files = ["epochs/1", "manifests/1-2", "metadata/1-1", "state/1-1-0-0"];
    assert_eq!(world.places.files("/job"), files);
}

#[test]
fn a_stop_is_answered_once_it_is_recorded_and_the_job_resumes_from_it() {
    let world = World::default();
    let job = world.start(world.options());
    let stop = job.ask(|reply| Input::Stop(None, reply));
    job.take_checkpoint();
    assert_eq!(peek(&stop), None);
    world.places.at("/job").inject_once(Operation::Create, "manifests", Fault::Fail);
    job.publish();
    assert_eq!(peek(&stop), None);
    world.pass(1);
    assert_eq!((peek(&stop), job.result()), (Some(Ok(id(1))), Some(Ok(Ending::Stopped(id(1))))));

    let next = world.start(world.options());
    assert_eq!((next.plan.history, next.plan.first), (job.plan.history, id(2)));
    assert_eq!(
        (next.plan.published, next.plan.finished, next.restored()),
        (true, false, "1".into())
    );
}

#[test]
fn a_command_that_does_not_fit_names_the_difference_and_fences_nothing() {
    let world = World::default();
    let by = |key: &str| BTreeMap::from([("key".to_owned(), key.to_owned())]);
    let job = world.start(world.options().settings(by("carrier")));
    job.checkpoint();
    let bare = |name| world.bare_options(name, "/job").settings(by("carrier"));
    for (options, difference) in [
        (world.options().settings(by("origin")), "key was `carrier` and is now `origin`"),
        (world.options(), "key was `carrier` and is now not set"),
        (bare("other").step("totals", "keyed"), "belongs to the job `job`, not to `other`"),
        (bare("job"), "the keyed step `totals`, which the job no longer has"),
        (bare("job").step("totals", "sink"), "step `totals`, which is now of kind sink"),
        (
            bare("job").step("totals", "keyed").step_back_to(id(9)),
            "9 is not retained; these are: 1",
        ),
    ] {
        let error = world.recover(options).unwrap_err();
        assert!(error.to_string().contains(difference), "{error}");
        assert!(error.is_usage() && !error.is_retriable());
    }
    job.checkpoint();
}

#[test]
fn state_that_may_be_dropped_reaches_no_step() {
    let world = World::default();
    world.start(world.options()).checkpoint();
    let options =
        world.bare_options("job", "/job").step("totals", "sink").allow_dropped_state(true);
    let plan = world.start(options).plan;
    assert_eq!(plan.notes, [Note::DroppedState("totals".into())]);
    assert_eq!(plan.restored.unwrap().parts, []);
}

#[test]
fn f2_a_damaged_checkpoint_is_passed_only_on_purpose_and_only_once() {
    for damaged in ["metadata/1-3", "manifests/1-3"] {
        let world = World::default();
        let first = world.start(world.options());
        (0..3).for_each(|_| first.checkpoint());
        block_on(world.places.at("/job").put(damaged, "junk".into())).unwrap();
        let error = world.recover(world.options()).unwrap_err();
        assert!(error.is_damaged() && !error.is_retriable() && error.to_string().contains(damaged));

        let back = world.start(world.options().step_back_to(id(2)));
        assert_eq!(
            (back.restored(), &back.plan.notes),
            ("2".into(), &vec![Note::SteppedBack(id(2))])
        );
        assert_ne!(back.plan.history, first.plan.history);
        back.checkpoint();

        let again = world.start(world.options().step_back_to(id(2)));
        assert_eq!((again.restored(), again.plan.history), ("4".into(), back.plan.history));
        assert_eq!(again.plan.notes, [Note::StepBackIgnored(id(2))]);
    }
}

#[test]
fn a_finished_job_can_step_back() {
    let world = World::default();
    let job = world.start(world.options());
    job.checkpoint();
    job.report(Report::SourcesEnded { worker: 0 });
    job.take_checkpoint();
    job.publish();
    let back = world.start(world.options().step_back_to(id(1)));
    assert_eq!(
        (back.plan.finished, back.plan.published, back.restored()),
        (false, true, "1".into())
    );
}
