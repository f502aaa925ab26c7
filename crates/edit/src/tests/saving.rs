use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_checkpoint_store::Snapshot;
use holdpoint_core::{Checkpoint, CheckpointId, Section, StatePart, Timestamp};
use holdpoint_storage::testing::{Fault, FaultyStorage, Operation};
use holdpoint_storage::{MemoryStorage, Storage, StorageError};
use serde::{Deserialize, Serialize};

use super::{entries, open, saved};
use crate::{Editor, Error};

#[derive(Serialize, Deserialize)]
struct Totals {
    count: u64,
    sum: i64,
}

/// The steps `a` and `b`, each with the state `v` and the list `items`.
fn two_steps() -> Arc<dyn Storage> {
    let mut editor = Editor::new();
    for step in ["a", "b"] {
        editor.add_keyed_step(step).unwrap();
        let state = editor.add_value::<Option<u64>, Totals>(step, "v").unwrap();
        (0..200).for_each(|key| {
            state.set(&mut editor, &Some(key), &Totals { count: key, sum: -1 }).unwrap()
        });
        editor.set_items(step, "items", &["x".repeat(70_000)]).unwrap();
    }
    saved(editor)
}

fn names(storage: &Arc<dyn Storage>) -> Vec<String> {
    let mut names =
        Vec::from_iter(entries(storage).iter().map(|it| format!("{}.{}", it.step, it.state)));
    names.dedup();
    names
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, Error>, cause: &str) {
    let error = outcome.err().expect("it is refused");
    assert!(matches!(&error, Error::Refused { reason } if reason.contains(cause)), "{error}");
}

#[test]
fn steps_and_states_are_dropped_and_renamed() {
    let first = two_steps();
    let mut editor = open(&first);
    assert_refused(editor.rename_step("a", "b"), "already");
    assert_refused(editor.rename_state("a", "v", "items"), "already");
    assert_refused(editor.rename_state("a", "event-timers", "t"), "timers");
    assert_refused(editor.drop_state("a", "w"), "no state `w`");
    editor.rename_step("a", "c").unwrap();
    editor.rename_state("b", "v", "w").unwrap();
    editor.rename_state("b", "items", "things").unwrap();
    let second = saved(editor);
    assert_eq!(names(&second), ["c.items", "c.v", "b.things", "b.w"]);
    let values =
        |storage| Vec::from_iter(entries(storage).into_iter().map(|it| (it.key, it.value)));
    assert_eq!(values(&second), values(&first));

    let mut editor = open(&second);
    let state = editor.value::<Option<u64>, Totals>("b", "w").unwrap();
    state.remove(&mut editor, &Some(1)).unwrap();
    editor.drop_step("c").unwrap();
    editor.drop_state("b", "w").unwrap();
    assert_refused(state.remove(&mut editor, &None), "dropped");
    assert_refused(state.remove(&mut open(&second), &None), "another editor");
    assert_eq!(names(&saved(editor)), ["b.things"]);
}

#[test]
fn types_that_are_not_the_saved_ones_get_no_handle() {
    #[derive(Serialize, Deserialize)]
    struct Count {
        count: u64,
    }
    /// It reads the saved keys, and writes them without their option.
    #[derive(Serialize, Deserialize)]
    #[serde(from = "Option<u64>")]
    struct Bare(u64);
    impl From<Option<u64>> for Bare {
        fn from(key: Option<u64>) -> Self {
            Self(key.unwrap_or(0))
        }
    }
    let mut editor = open(&two_steps());
    assert_refused(editor.value::<u64, Totals>("a", "v"), "not of the type `u64`");
    assert_refused(editor.value::<Bare, Totals>("a", "v"), "hash them otherwise");
    assert_refused(editor.add_value::<u64, u8>("a", "new"), "not of the type `u64`");
    assert_refused(editor.event_timers::<Bare>("a"), "hash them otherwise");
    assert_refused(editor.value::<Option<u64>, String>("a", "v"), "does not fit");
    assert_refused(editor.value::<Option<u64>, Count>("a", "v"), "no place for the saved `sum`");
    assert_refused(editor.list::<Option<u64>, Totals>("a", "v"), "is value state");
    assert_refused(editor.items::<u8>("a", "items"), "`items` of step `a`");
    let lists = editor.add_value::<Option<u64>, Vec<u8>>("a", "new").unwrap();
    assert_refused(lists.push(&mut editor, &None, &1), "only be set whole");
}

#[test]
fn a_save_that_fails_at_any_write_leaves_nothing() {
    let first = two_steps();
    for allowed in 0.. {
        let to = Arc::new(FaultyStorage::new(Arc::new(MemoryStorage::default())));
        let mut writes = 0;
        to.inject(move |operation, _| {
            let is_write = matches!(operation, Operation::Put | Operation::Create);
            writes += usize::from(is_write);
            if is_write && writes > allowed {
                Fault::FailWith(StorageError::refused("it", "full"))
            } else {
                Fault::None
            }
        });
        let mut editor = open(&first);
        editor.rename_state("a", "v", "w").unwrap();
        if editor.save_to(to.clone()).is_ok() {
            assert!(allowed > 4);
            return assert_refused(open(&first).save_to(to), "not empty");
        }
        assert_eq!(block_on(to.list("")).unwrap(), []);
    }
}

#[test]
fn totals_follow_a_step_that_is_renamed() {
    let mut checkpoint = Checkpoint::new(CheckpointId::new(4), Timestamp::MIN);
    for (step, late) in [("a", 1), ("b", 2)] {
        checkpoint.parts.push(StatePart::new(step, 0));
        checkpoint.totals.entry(step.to_owned()).or_default().late = late;
    }
    let storage: Arc<dyn Storage> = Arc::new(MemoryStorage::default());
    block_on(Snapshot::write_as(storage.clone(), checkpoint, true)).unwrap();
    let mut editor = open(&storage);
    editor.drop_step("a").unwrap();
    editor.rename_step("b", "c").unwrap();
    let copy = block_on(Snapshot::read(saved(editor))).unwrap();
    let totals = copy.checkpoint().totals.iter().map(|(step, it)| (step.as_str(), it.late));
    assert_eq!(Vec::from_iter(totals), [("c", 2)]);
}

#[test]
fn output_that_may_not_be_published_stays_with_its_sink() {
    for is_published in [false, true] {
        let (mut sink, mut commits) = (StatePart::new("out", 0), Vec::new());
        holdpoint_codec::encode(&["a file"], &mut commits).unwrap();
        sink.sections.insert("commits".to_owned(), Section::Inline(commits));
        let mut checkpoint = Checkpoint::new(CheckpointId::new(4), Timestamp::MIN);
        checkpoint.parts.push(sink);
        let storage: Arc<dyn Storage> = Arc::new(MemoryStorage::default());
        block_on(Snapshot::write_as(storage.clone(), checkpoint.clone(), is_published)).unwrap();

        let copy = block_on(Snapshot::read(saved(open(&storage)))).unwrap();
        assert_eq!(
            (copy.is_published(), &copy.checkpoint().parts),
            (is_published, &checkpoint.parts)
        );
        assert_eq!(open(&storage).drop_step("out").is_ok(), is_published);
        assert_eq!(open(&storage).rename_step("out", "new").is_ok(), is_published);
    }
}

#[test]
fn repeats_are_refused_if_asked() {
    let first = two_steps();
    for (key, item, cause) in
        [(1, 2, "the key 1 is set twice"), (2, 1, "the item 1 of the key 1"), (2, 2, "")]
    {
        let mut editor = open(&first);
        editor.refuse_repeats(true);
        let values = editor.value::<Option<u64>, Totals>("a", "v").unwrap();
        let maps = editor.add_map::<Option<u64>, u8, ()>("a", "m").unwrap();
        for (key, item) in [(1, 1), (key, item)] {
            values.set(&mut editor, &Some(key), &Totals { count: 0, sum: 0 }).unwrap();
            maps.insert(&mut editor, &Some(1), &item, &()).unwrap();
        }
        match editor.save_to(Arc::new(MemoryStorage::default())) {
            Ok(saved) => assert_eq!((cause, saved.set), ("", 4)),
            refused => assert_refused(refused.inspect_err(|_| assert_ne!(cause, "")), cause),
        }
    }
}
