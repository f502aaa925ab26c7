//! Cut, flipped and oversized input. `HOLDPOINT_TEST_DAMAGES` says how many of each kind are tried on each fixture.

use std::sync::Arc;

use holdpoint_flink::{Entry, Error, Operator, Savepoint};
use holdpoint_storage::{MemoryStorage, Storage};

use crate::{Files, files, position, read_all};

const FIXTURES: [&str; 6] = [
    "flights-2.3/savepoint",
    "heap-1.20/savepoint",
    "rocksdb-1.20/savepoint",
    "rocksdb-2.3/savepoint",
    "refused-2.3/savepoint",
    "refused-2.3/heap",
];

type Outcome = Result<Vec<Entry>, String>;

fn rounds() -> u64 {
    std::env::var("HOLDPOINT_TEST_DAMAGES").map_or(40, |rounds| rounds.parse().unwrap())
}

/// Reads everything, and checks the memory that this takes and that an error says where it is.
/// `refusals` is set by the first call, to how many the whole fixture has.
fn read(files: &Files, what: &str, refusals: &mut Option<usize>) -> Outcome {
    let storage = Arc::new(MemoryStorage::default());
    for (name, bytes) in files {
        pollster::block_on(storage.put(name, bytes.clone().into())).unwrap();
    }
    let mut outcome = Ok(Vec::new());
    let mut refused = 0;
    let used = allocation_counter::measure(|| {
        outcome = Savepoint::in_storage(storage).and_then(|savepoint| {
            let of =
                |it: &Operator| it.states.iter().filter(|state| state.refusal.is_some()).count();
            refused = savepoint.operators().iter().map(of).sum();
            read_all(&savepoint)
        });
    });
    assert!(used.bytes_max < 4 << 20, "{what} took {} bytes", used.bytes_max);
    match &outcome {
        Ok(_) => {}
        Err(Error::Damaged { file, place, .. }) => {
            assert!(
                files.keys().any(|name| file.ends_with(name)) && place.starts_with("byte "),
                "{what}: {outcome:?}"
            );
        }
        // The damage was to a file's name.
        Err(Error::Storage(error)) if error.is_not_found() => {}
        Err(error) => panic!("{what}: {error}"),
    }
    // Damage to a serializer's name makes it a custom one.
    if outcome.is_ok() && refused > *refusals.get_or_insert(refused) {
        return Err("a state is refused".into());
    }
    outcome.map_err(|error| error.to_string())
}

/// Damages one file of each fixture in each round. `check` gets that file's name and the outcome.
fn damage(
    fixtures: &[&str],
    spoil: impl Fn(&mut Vec<u8>, &mut fastrand::Rng),
    check: impl Fn(&str, &[Entry], Outcome) -> bool,
) {
    for fixture in fixtures {
        let (whole, mut refusals) = (files(fixture), None);
        let expected = read(&whole, fixture, &mut refusals).unwrap();
        for seed in 0..rounds() {
            let (mut files, mut dice) = (whole.clone(), fastrand::Rng::with_seed(seed));
            let name = dice.choice(whole.keys()).unwrap();
            spoil(files.get_mut(name).unwrap(), &mut dice);
            let what = format!("{fixture}/{name} with seed {seed}");
            assert!(check(name, &expected, read(&files, &what, &mut refusals)), "{what}");
        }
    }
}

#[test]
fn a_file_that_is_cut_or_goes_on_is_named() {
    let names_it = |name: &str, _: &[Entry], outcome: Outcome| {
        outcome.is_err_and(|error| error.contains(name))
    };
    damage(&FIXTURES, |bytes, dice| bytes.truncate(dice.usize(..bytes.len())), names_it);
    damage(&FIXTURES[..3], |bytes, dice| bytes.truncate(bytes.len() - dice.usize(1..40)), names_it);
    damage(&FIXTURES[..3], |bytes, dice| bytes.extend(vec![0; dice.usize(1..100_000)]), names_it);
}

/// Flink's files have no checksums, so a flip inside a number or a text cannot be seen.
#[test]
fn a_flipped_bit_or_a_huge_length_is_an_error_or_loses_no_record() {
    let flip = |bytes: &mut Vec<u8>, dice: &mut fastrand::Rng| {
        let at = dice.usize(..bytes.len());
        bytes[at] ^= 1 << dice.u8(..8);
    };
    // Most lengths begin with two zeros.
    let inflate = |bytes: &mut Vec<u8>, dice: &mut fastrand::Rng| {
        let from = dice.usize(..bytes.len());
        let at = position(&bytes[from..], &[0, 0]).map_or(0, |at| from + at);
        bytes[at..at + 2].copy_from_slice(&[dice.choice([0x03, 0x7f]).unwrap(), 0xff]);
    };
    // A text that grows can swallow the next items of its list, so a key's list counts once.
    let is_record = |it: &&Entry| it.is_first || it.map_key.is_some() || it.key.is_none();
    let records = |entries: &[Entry]| entries.iter().filter(is_record).count();
    let errors = std::cell::Cell::new(0);
    let check = |_: &str, expected: &[Entry], outcome: Outcome| {
        errors.set(errors.get() + u64::from(outcome.is_err()));
        outcome.map_or(true, |found| records(&found) == records(expected))
    };
    damage(&FIXTURES, flip, check);
    damage(&FIXTURES, inflate, check);
    assert!(errors.get() > 3 * rounds(), "only {} were noticed", errors.get());
}

#[test]
fn no_flip_in_compressed_state_is_misread() {
    let flip = |bytes: &mut Vec<u8>, dice: &mut fastrand::Rng| {
        if let Some(start) = position(bytes, b"sNaPpY") {
            let at = dice.usize(start..bytes.len());
            bytes[at] ^= 1 << dice.u8(..8);
        }
    };
    // As text, since one value is NaN.
    damage(&["rocksdb-1.20/savepoint"], flip, |_, expected, outcome| {
        outcome.map_or(true, |found| format!("{found:?}") == format!("{expected:?}"))
    });
}
