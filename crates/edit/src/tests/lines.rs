use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use holdpoint_storage::Storage;
use serde::{Deserialize, Serialize};

use super::{as_lines, built, entries, open, saved};
use crate::{Editor, Error, Timestamp};

#[derive(Serialize, Deserialize)]
enum Choice {
    Plain,
    #[serde(rename = "with space")]
    Pair(u8, Option<String>),
    Named {
        at: i128,
    },
}

/// All that JSON can show without loss.
#[derive(Serialize, Deserialize)]
struct Clear {
    floats: (f32, f64),
    wide: u128,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    numbers: Vec<u8>,
    choice: Option<Choice>,
    by_text: BTreeMap<String, char>,
    by_number: BTreeMap<(i8, bool), ()>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rare: Option<u64>,
}

impl Clear {
    fn random(random: &mut Rng) -> Self {
        let choices = [
            None,
            Some(Choice::Plain),
            Some(Choice::Pair(1, random.bool().then(|| "Plain".to_owned()))),
            Some(Choice::Named { at: random.i128(..) }),
        ];
        Self {
            // Without the highest bit of its exponent, a float is finite.
            floats: (
                f32::from_bits(random.u32(..) & !(1 << 30)),
                f64::from_bits(random.u64(..) & !(1 << 62)),
            ),
            wide: random.u128(..) >> random.u32(..128),
            bytes: vec![random.u8(..); random.usize(..3)],
            numbers: vec![random.u8(..); random.usize(..3)],
            choice: choices.into_iter().nth(random.usize(..4)).flatten(),
            by_text: (0..random.u8(..3))
                .map(|_| (random.char(..).to_string(), random.char(..)))
                .collect(),
            by_number: (0..random.u8(..3)).map(|_| ((random.i8(..), random.bool()), ())).collect(),
            rare: random.bool().then(|| random.u64(..)),
        }
    }
}

/// Unlike JSON, this shows every difference.
fn spelt(storage: &Arc<dyn Storage>) -> String {
    format!("{:#?}", entries(storage))
}

fn edited(storage: &Arc<dyn Storage>, lines: &str) -> Result<Arc<dyn Storage>, Error> {
    open(storage).apply_lines(lines.as_bytes()).map(saved)
}

#[track_caller]
fn assert_refused(storage: &Arc<dyn Storage>, lines: &str, number: u64, cause: &str) {
    match edited(storage, lines) {
        Err(Error::Line { line, reason }) if line == number && reason.contains(cause) => {}
        other => panic!("{lines}\ngave {:?}, not line {number}: {cause}", other.err()),
    }
}

#[test]
fn printed_lines_give_the_same_state_again_and_from_nothing() {
    for seed in 0..4 {
        let (random, mut editor) = (&mut Rng::with_seed(seed), Editor::new());
        editor.set_setting("--key", Some("k"));
        editor.add_keyed_step("s").unwrap();
        let values = editor.add_value::<Clear, Clear>("s", "values").unwrap();
        let maps = editor.add_map::<Clear, String, Vec<u8>>("s", "maps").unwrap();
        maps.set_version(&mut editor, 3).unwrap();
        for _ in 0..1 + 12 * seed {
            let (key, expiry) = (Clear::random(random), Timestamp::from_millis(random.i64(..)));
            values.expiring_at(expiry).set(&mut editor, &key, &Clear::random(random)).unwrap();
            for _ in 0..random.u8(..30) {
                maps.insert(&mut editor, &key, &random.u8(..).to_string(), &vec![1]).unwrap();
            }
        }
        editor.set_items("s", "seen", &[Clear::random(random), Clear::random(random)]).unwrap();
        let first = saved(editor);
        let (lines, declarations) =
            (as_lines(&entries(&first)), open(&first).declarations().unwrap());

        assert_eq!(spelt(&edited(&first, &lines).unwrap()), spelt(&first), "seed {seed}");
        let anew = built(&(as_lines(&declarations) + &lines));
        let sorted = |storage| {
            std::collections::BTreeSet::from_iter(
                entries(storage).iter().map(|it| format!("{it:?}")),
            )
        };
        assert_eq!(sorted(&anew), sorted(&first), "seed {seed}");
        assert_eq!(open(&anew).setting("--key"), Some("k"));
        assert!(as_lines(&open(&anew).declarations().unwrap()).contains(r#""version":3"#));
    }
}

#[test]
fn what_json_blurs_is_taken_from_the_saved_entry_or_refused() {
    type Blurred = (u8, Option<Option<u8>>, Option<f64>);
    let mut editor = Editor::new();
    editor.add_keyed_step("s").unwrap();
    let state = editor.add_value::<Option<Option<u8>>, Blurred>("s", "v").unwrap();
    let all: [(_, Blurred); 3] = [
        (Some(None), (1, Some(None), Some(f64::NEG_INFINITY))),
        (Some(Some(1)), (1, None, None)),
        (Some(Some(2)), (1, Some(Some(1)), Some(-0.0))),
    ];
    all.iter().for_each(|(key, value)| state.set(&mut editor, key, value).unwrap());
    let first = saved(editor);
    let lines = as_lines(&entries(&first));

    assert_eq!(spelt(&edited(&first, &lines).unwrap()), spelt(&first));
    let mut editor = open(&edited(&first, &lines.replace("[1,", "[7,")).unwrap());
    let state = editor.value::<Option<Option<u8>>, Blurred>("s", "v").unwrap();
    for (key, value) in all {
        assert_eq!(state.saved(&editor, &key).unwrap(), Some((7, value.1, value.2)));
    }
    assert_refused(
        &first,
        r#"{"step":"s","state":"v","key":3,"value":[1,1,null]}"#,
        1,
        "ambiguous: at `2`",
    );
    assert_refused(
        &first,
        r#"{"step":"s","state":"v","key":2,"value":[1,null,1]}"#,
        1,
        "ambiguous: at `1`",
    );
    state.set(&mut editor, &None, &all[1].1).unwrap();
    assert_refused(
        &saved(editor),
        r#"{"step":"s","key":null,"remove":true}"#,
        1,
        "key is ambiguous",
    );
    let from_nothing = as_lines(&open(&first).declarations().unwrap()) + &lines;
    let error = Editor::new().apply_lines(from_nothing.as_bytes()).unwrap_err();
    assert!(error.to_string().contains("ambiguous"), "{error}");
}

const SHOP: &str = r#"
{"step":"s","state":"v","kind":"value","key_type":"(Option<String>, u8)","value_type":"{n: u64, at?: f64, tag: Option<String>}"}
{"step":"s","state":"v","key":["a",1],"value":{"tag":null,"n":1}}
{"step":"s","state":"short","kind":"value","value_type":"u8"}
{"step":"s","state":"short","key":["a",1],"value":1,"expires_at":5}
{"step":"s","state":"empty","kind":"list","value_type":"Vec<u8>"}
{"step":"s","state":"items","kind":"operator","value_type":"u8"}
{"step":"s","state":"items","value":1}
{"step":"s","state":"items","value":2}
"#;

#[test]
fn a_wrong_line_is_named() {
    let (shop, good) =
        (built(SHOP), r#"{"step":"s","state":"v","key":["b",2],"value":{"n":1,"tag":null}}"#);
    assert_eq!(entries(&edited(&shop, good).unwrap()).len(), 5);
    for (from, to, cause) in [
        (r#""s""#, r#""t""#, "no step `t`; there are: `s`"),
        (r#""v""#, r#""w""#, "no state `w`; it has: `event-timers`"),
        (r#""v""#, r#""v","kind":"list""#, "is value state, not list state"),
        (r#""v""#, r#""items""#, "has no keys"),
        (r#""key":["b",2],"#, "", "has keys"),
        (
            r#"["b",2]"#,
            r#"["b","2"]"#,
            r#"its key does not fit: at `1`: "2" is not of the type int"#,
        ),
        (r#"["b",2]"#, r#"["b",2,3]"#, "it has 3 items, and not 2"),
        (r#""n":1"#, r#""n":1.5"#, "at `n`: 1.5 is not of the type int"),
        (r#""n":1"#, r#""m":1"#, "no field `m`"),
        (r#""n":1,"#, "", "`n` is missing"),
        (r#""n":1"#, r#""n":1,"n":2"#, "`n` comes twice"),
        ("null", r#""x""#, "at `tag`: nothing says what type"),
        (r#""value""#, r#""valeu""#, "unknown field `valeu`"),
        ("}}", r#"},"expires_at":1}"#, "no time to live"),
        ("}}", r#"},"version":2}"#, "has no `version`"),
        ("}}", "}", "ends too early"),
        ("}}", "}}}", "trailing characters"),
        (good, "[1]", "not a JSON object"),
        (good, r#"{"step":"s","state":"short","key":["a",1],"value":2}"#, "has a time to live"),
        (good, r#"{"step":"s","state":"empty","key":["a",1],"value":[2]}"#, "nothing says"),
        (good, r#"{"step":"s","state":"event-timers","key":["a",1],"value":[1e3]}"#, "type i64"),
        (good, r#"{"step":"s","state":"v","remove":true}"#, "has keys"),
        (good, r#"{"step":"s","state":"items","value":3}"#, "has 2 items and no keys"),
        (
            good,
            r#"{"step":"s","state":"v","key_type":"(String, u8)"}"#,
            "does not admit (Option<String>, int)",
        ),
        (good, r#"{"step":"s","state":"v","value_type":"{n: Int}"}"#, "expected a type"),
        (good, r#"{"step":"s","state":"short","value_type":"u8","version":2}"#, "at version 1"),
        (
            good,
            r#"{"step":"s","state":"empty","value_type":"Vec<u8> | u8"}"#,
            "of list state is Vec<?>",
        ),
    ] {
        assert_refused(&shop, &format!("{good}\n\n{}\n{good}", good.replace(from, to)), 3, cause);
    }
    let deep = format!(r#"{{"step":"s","state":"v","value_type":"{}"}}"#, "Vec<".repeat(100_000));
    assert_refused(&shop, &deep, 1, "256 levels");
    let deep = good.replace("null", &("[".repeat(100_000) + &"]".repeat(100_000)));
    assert_refused(&shop, &deep, 1, "nothing says");
    for cut in 1..good.len() {
        assert_refused(&shop, &good[..cut], 1, "");
    }
}

#[test]
fn a_declaration_admits_more_and_lines_stand_for_a_list_s_items_in_turn() {
    let lines = r#"
{"step":"s","state":"v","value_type":"{n: u64, at?: f64, tag: Option<String>}"}
{"step":"s","state":"v","key":["a",1],"value":{"tag":"x","at":2,"n":1}}
{"step":"s","state":"items","kind":"operator","value":1,"remove":true}
{"step":"s","state":"items","kind":"operator","value":5}
{"step":"s","state":"items","kind":"operator","value":6}"#;
    let values = Vec::from_iter(
        entries(&edited(&built(SHOP), lines).unwrap()).into_iter().map(|it| it.value),
    );
    assert_eq!(as_lines(&values), "5\n6\n{\"n\":1,\"at\":2.0,\"tag\":\"x\"}\n1\n");
}

#[test]
fn a_window_that_is_set_gets_its_timer() {
    let windows = built(
        r#"{"step":"w","state":"windows","kind":"map","key_type":"u8","value_type":"Map<i64, u8>"}
{"step":"w","state":"shape","kind":"operator","value_type":"enum {fixed({size_ms: u64, slide_ms: u64})}"}
{"step":"w","state":"shape","value":{"fixed":{"size_ms":20,"slide_ms":10}}}
{"step":"w","state":"windows","key":1,"value":[[-10,1],[30,1]]}"#,
    );
    let printed = as_lines(&entries(&windows));
    assert!(
        printed.contains(r#""event-timers","kind":"timers","key":1,"value":[10,50]"#),
        "{printed}"
    );
    let line = r#"{"step":"w","state":"windows","key":2,"value":[[35,1]]}"#;
    assert_refused(&windows, line, 1, "no window of this step starts at 35");
}
