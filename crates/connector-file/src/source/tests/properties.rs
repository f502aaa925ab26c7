use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;

pub(super) fn config(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    Config { cases, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() }
}

/// A run: how many workers there are, and how many rows each reads before all crash.
type Run = (usize, Vec<usize>);

fn runs() -> impl Strategy<Value = Vec<Run>> {
    vec((1..6_usize, vec(0..6_usize, 5)), 0..4)
}

/// Reads `path` in blocks of `block_bytes` through `runs` and then to its end, in any order.
fn read_through(
    path: &Path,
    block_bytes: u64,
    runs: &[Run],
    last: usize,
) -> Result<Vec<String>, InputError> {
    let (mut found, mut saved) = (Vec::new(), Vec::new());
    for (workers, rows) in runs.iter().cloned().chain([(last, vec![usize::MAX; last])]) {
        let mut next = Vec::new();
        for (worker, rows) in rows.into_iter().enumerate().take(workers) {
            let options = ReadOptions::new().allow_unseen_fields(true);
            let mut source = pairs(path).options(options).on_bad_row(|bad| bad.to_string());
            source.plan.block_bytes = block_bytes;
            let seat = Seat { worker, workers, in_order: false };
            let mut reader = Reader::seated(source, seat, &saved)?;
            found.extend(reader.take(rows)?);
            next.extend(reader.0.positions());
        }
        saved = next;
    }
    found.sort();
    Ok(found)
}

/// A file, and the pairs that it holds.
fn table() -> impl Strategy<Value = (Vec<u8>, Vec<String>)> {
    let row = ("[ab,;\"\r\n é]{0,6}", select(&["\n", "\r\n", "\r", "\n\n"][..]), any::<bool>());
    let form = (select(&[",", ";", "\t", "|", "json"][..]), 0..6, any::<bool>());
    (vec(row, 0..30), form).prop_map(|(rows, (separator, packing, ends_bare))| {
        let mut text = if separator == "json" { String::new() } else { format!("k{separator}v\n") };
        for (value, (key, end, quote)) in rows.iter().enumerate() {
            text += &match separator {
                "json" => format!("{}{end}", serde_json::json!({"k": key, "v": value})),
                _ if *quote
                    || key.contains([',', ';', '\r', '\n', ' '])
                    || key.starts_with('"') =>
                {
                    format!("\"{}\"{separator}{value}{end}", key.replace('"', "\"\""))
                }
                _ => format!("{key}{separator}{value}{end}"),
            };
        }
        let text = if ends_bare { text.trim_end() } else { &text };
        let bytes = match packing {
            0 => gzip(text),
            1 => utf16(&format!("\u{feff}{text}"), u16::to_le_bytes),
            2 => format!("\u{feff}{text}").into(),
            _ => text.into(),
        };
        let mut pairs: Vec<_> =
            rows.iter().enumerate().map(|(value, row)| format!("{}={value}", row.0)).collect();
        pairs.sort();
        (bytes, pairs)
    })
}

fn pieces(alphabet: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    vec(select(alphabet), 0..most).prop_map(|pieces| pieces.concat())
}

const CSV_PIECES: &[&str] =
    &["a", "1", ",", ",", "\"", "\"\"", "\n", "\n", "\r", " ", "k,v", "Total"];

proptest! {
    #![proptest_config(config(128))]

    #[test]
    fn any_split_and_any_resume_give_the_rows_that_were_written(
        (bytes, expected) in table(), block in 1..40_u64, runs in runs(), last in 1..6_usize,
    ) {
        let folder = Folder::new();
        let found = read_through(&folder.write("in", bytes), block, &runs, last).unwrap();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn malformed_csv_reads_the_same_however_it_is_split(
        body in pieces(CSV_PIECES, 60), block in 1..20_u64, runs in runs(), last in 1..6_usize,
    ) {
        let folder = Folder::new();
        let path = folder.write("in.csv", format!("k,v\n{body}"));
        let [whole, split] = [read_through(&path, 1 << 20, &[], 1), read_through(&path, block, &runs, last)]
            .map(|found| found.map_err(|error| error.to_string()));
        prop_assert_eq!(split, whole);
    }

    #[test]
    fn no_bytes_make_a_reader_panic(
        (mut bytes, _) in table(), flips in vec(any::<(usize, u8)>(), 1..4), cut in any::<usize>(),
        tail in vec(any::<u8>(), 0..20),
    ) {
        bytes.truncate(cut % (2 * bytes.len() + 1));
        bytes.extend(tail);
        for (at, byte) in flips {
            let at = at % (bytes.len() + 1);
            bytes.get_mut(at).into_iter().for_each(|old| *old = byte);
        }
        let folder = Folder::new();
        if let Err(error) = read_through(&folder.write("damaged", bytes), 7, &[], 2) {
            assert_says(error, "damaged");
        }
    }
}
