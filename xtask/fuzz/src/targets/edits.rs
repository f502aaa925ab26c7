//! Lines of `holdpoint edit`. The first lot makes a savepoint from nothing, and each later one edits
//! it. A saved edit can be read, and printing and applying its entries changes nothing.

use std::sync::Arc;

use holdpoint_edit::{Declaration, Editor};
use holdpoint_inspect::{Checkpoints, StateEntry, StateQuery};
use holdpoint_storage::Storage;
use serde::Serialize;

use super::{assert_same, ok};
use crate::fixtures::{self, LOCATIONS};
use crate::memory::Memory;
use crate::unsealed::split;

const SAVE: &[u8] = b"\nsave\n";

pub(super) fn run(input: &[u8]) -> Option<()> {
    let mut lots = split(input, SAVE).take(3);
    let first = apply(Editor::new(), lots.next()?)?;
    let storage = lots.try_fold(first, |storage, lines| apply(open(&storage), lines))?;

    let saved = entries(&storage).expect("a saved edit can be read");
    let declarations = open(&storage).declarations().expect("a saved edit has types");
    // JSON can be ambiguous, and setting a window also sets its timer.
    let again = apply(open(&storage), &[as_lines(&declarations), as_lines(&saved)].concat())?;
    if saved.iter().all(|entry| entry.state != "windows") {
        assert_same(&entries(&again).as_ref(), &Some(&saved), "entries that are applied again");
    }
    Some(())
}

/// Has an editor read a savepoint that may be damaged, and write all its keyed state anew.
pub(super) fn rewrite(storage: Arc<dyn Storage>) -> Option<()> {
    let mut editor = ok(Editor::in_storage(storage))?;
    for declaration in ok(editor.declarations())? {
        if let Declaration::State { step, state, .. } = declaration {
            ok(editor.rename_state(&step, &state, &format!("{state}-2")));
        }
    }
    entries(&apply(editor, b"")?).map(drop)
}

fn open(storage: &Arc<dyn Storage>) -> Editor {
    Editor::in_storage(storage.clone()).expect("a saved edit can be opened")
}

fn apply(editor: Editor, lines: &[u8]) -> Option<Arc<dyn Storage>> {
    let storage = Memory::empty();
    ok(ok(editor.apply_lines(lines))?.save_to(storage.clone())).map(|_| storage)
}

fn entries(storage: &Arc<dyn Storage>) -> Option<Vec<StateEntry>> {
    ok(Checkpoints::in_storage(storage.clone())
        .state(&StateQuery::new())
        .and_then(Iterator::collect))
}

fn as_lines(items: impl IntoIterator<Item: Serialize>) -> Vec<u8> {
    let line = |item| serde_json::to_string(&item).unwrap() + "\n";
    items.into_iter().map(line).collect::<String>().into()
}

/// The forms of types and lines that no fixture has.
const OTHERS: [&str; 5] = [
    r#"{"step":"s","state":"m","kind":"map","key_type":"u8","value_type":"Map<(bool, f32, String, Bytes, Option<u8>, {a: enum {X, Y(u8)}}, Map<u8, ()>), u8>"}
{"step":"s","state":"m","key":1,"value":[[[true,-1.5,"a",[0],null,{"a":"X"},[]],1],[[true,0,"\u0000",[],2,{"a":{"Y":1}},[[1,null]]],2]]}"#,
    r#"{"step":"w","state":"windows","kind":"map","key_type":"u8","value_type":"Map<i64, u8>"}
{"step":"w","state":"shape","kind":"operator","value_type":"enum {fixed({size_ms: u64, slide_ms: u64, offset_ms?: u64, zone?: Option<String>})}"}
{"step":"w","state":"shape","value":{"fixed":{"size_ms":7200000,"slide_ms":3600000,"offset_ms":5,"zone":"Europe/Berlin"}}}
{"step":"w","state":"windows","key":1,"value":[[3600005,1],[-3599995,1]]}"#,
    r#"{"step":"s","state":"v","kind":"value","key_type":"(Option<String>, u8) | f64","value_type":"{a?: f32 | NaN, \"b c\": enum {X, Y(i128, Bytes), Z({d: Decimal})}}","version":2}
{"step":"s","state":"v","key":[null,1],"value":{"a":1.5,"b c":{"Y":[-1,[0,255]]}},"expires_at":5}
{"step":"s","state":"v","key":0.25,"value":{"b c":{"Z":{"d":"1.50"}}},"expires_at":6}
save
{"step":"s","key":[null,1],"remove":true}
{"setting":"--key","value":"k"}"#,
    r#"{"step":"s","state":"m","kind":"map","key_type":"Option<Option<bool>>","value_type":"Map<(i8,), Vec<()> | []>"}
{"step":"s","state":"m","key":true,"value":[[[1],[null]],[[-1],[]]]}
{"step":"s","state":"event-timers","key":false,"value":[1,2]}
save
{"step":"s","state":"m","key":true,"value":[[[2],[null,null]]]}"#,
    r#"{"step":"o","state":"l","kind":"operator","step_kind":"source","value_type":"Map<String, u64> | ?"}
{"step":"o","state":"l","value":{"a":1}}
save
{"step":"o","state":"l","remove":true}
{"step":"o","state":"l","value":{"b":2}}"#,
];

/// For each step of a savepoint: its types, and a few entries of each state.
pub(super) fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::from_iter(OTHERS.map(Vec::from));
    // So many timers of one key are kept in chunks.
    let times = Vec::from_iter(0..300);
    let timers = format!(r#"{{"step":"s","state":"event-timers","key":1,"value":{times:?}}}"#);
    seeds.push([OTHERS[0], &timers].join("\n").into());
    for location in LOCATIONS.into_iter().filter(|it| it.ends_with("savepoint")) {
        let storage = Memory::with(fixtures::files(location));
        let (types, all) = (open(&storage).declarations().unwrap(), entries(&storage).unwrap());
        for of_step in all.chunk_by(|a, b| a.step == b.step) {
            let is_of_step = |it: &&Declaration| matches!(it, Declaration::State { step, .. } if *step == of_step[0].step);
            let states = of_step.chunk_by(|a, b| a.state == b.state);
            let lines = Vec::from_iter(states.map(|entries| as_lines(&entries[..1])));
            let lines = Vec::from_iter(lines.into_iter().filter(|line| line.len() < 500));
            let types = as_lines(types.iter().filter(is_of_step));
            seeds.push(
                [types, lines.concat(), SAVE.into(), lines[..lines.len() / 2].concat()].concat(),
            );
        }
    }
    seeds
}
