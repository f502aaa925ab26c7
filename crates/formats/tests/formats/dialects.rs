use holdpoint_formats::{Found, Origin, Parser, ReadOptions, TotalsRow, Wanted};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::parsing::config;

fn parser(text: &[u8], options: &ReadOptions) -> Parser {
    let origin = Origin { name: "in.csv".as_ref(), may_grow: false };
    let wanted = Wanted::Fields(vec!["k".to_owned(), "v".to_owned()]);
    Parser::for_file(text, true, origin, &wanted, options).unwrap().unwrap()
}

/// Each row from `at` on, with its offset: its values, or what is wrong with it.
fn rows(
    parser: &mut Parser,
    text: &[u8],
    mut at: usize,
) -> Vec<(usize, Result<[String; 2], String>)> {
    let mut rows = Vec::new();
    loop {
        let (rest, mut found) = (&text[at..], parser.next(&text[at..], true));
        if let Found::Last(length) = found {
            let raw = std::io::Cursor::new(text.to_vec());
            found = parser.last_row(&rest[..length], (at as u64, true), raw).unwrap();
        }
        at += match found {
            Found::Row(length) => {
                let value = |field| parser.row(rest).text(field).unwrap().unwrap().into_owned();
                rows.push((at, Ok([value(0), value(1)])));
                length
            }
            Found::Bad(length, bad) => {
                rows.push((at, Err(bad.to_string())));
                length
            }
            Found::Nothing(length) => length,
            _ => return rows,
        };
    }
}

fn all_rows(text: &[u8], options: &ReadOptions) -> Vec<Result<[String; 2], String>> {
    let mut parser = parser(text, options);
    let first_row = parser.first_row;
    rows(&mut parser, text, first_row).into_iter().map(|row| row.1).collect()
}

/// A source's buffer can end anywhere, also between `\r` and `\n`.
#[test]
fn what_follows_a_row_does_not_decide_what_it_is() {
    let options = ReadOptions::new().totals_row(TotalsRow::Keep);
    for (row, is_data) in [
        ("x,k,v", true),
        ("[m],[s],[kg]", false),
        ("\"\",\0\0x,", false),
        ("\"quoted\",torn\0\0apart,1", false),
    ] {
        for after in ["", "\r", "\r\n", "\r\n1,2,3\r\n4,5,6\r\n"] {
            let mut parser = parser(b"id,k,v\r\n[m],[s],[kg]\r\n1,2,3\r\n", &options);
            match parser.next(format!("{row}{after}").as_bytes(), true) {
                Found::Row(_) if is_data => {}
                Found::Bad(..) if !is_data => {}
                found => panic!("{row:?} before {after:?} is {found:?}"),
            }
        }
    }
}

proptest! {
    #![proptest_config(config(500))]

    #[test]
    fn what_the_csv_crate_writes_in_any_dialect_is_read_back(
        keys in vec("x[a,;: \t'\"\r\n#é]{0,12}x", 1..8),
        delimiter in select(&b",;: \t\x01"[..]), quote in select(&b"\"'"[..]), escapes: bool, has_header: bool,
    ) {
        let mut writer = csv::WriterBuilder::new();
        let mut writer = writer.delimiter(delimiter).quote(quote).double_quote(!escapes).from_writer(b"# it's \"odd\n".to_vec());
        let written = Vec::from_iter(keys.into_iter().map(|key| [key.clone(), key]));
        let header = has_header.then(|| ["k", "v"].map(str::to_owned));
        header.iter().chain(&written).for_each(|row| writer.write_record(row).unwrap());
        let mut options = ReadOptions::new().delimiter(delimiter).quote(Some(quote)).comment("#");
        options = if escapes { options.escape(b'\\') } else { options };
        options = if has_header { options } else { options.columns(["k", "v"]) };
        prop_assert_eq!(all_rows(&writer.into_inner().unwrap(), &options), Vec::from_iter(written.into_iter().map(Ok)));
    }

    /// Workers agree on where rows start only if this holds.
    #[test]
    fn skipping_to_any_offset_leaves_the_rows_that_start_after_it(
        body in vec(select(&["a", "1", ",", "\"", "\\", "#", "\n", "\n", "\r", " ", "\u{feff}", "\0"][..]), 0..60),
        quote: bool, escape: bool, comment: bool, target in 1..60_usize,
    ) {
        let mut options = ReadOptions::new().quote(quote.then_some(b'"')).totals_row(TotalsRow::Keep);
        options = if escape { options.escape(b'\\') } else { options };
        options = if comment { options.comment("#") } else { options };
        let text = format!("k,v\n{}", body.concat()).into_bytes();
        let mut parser = parser(&text, &options);
        let mut expected = rows(&mut parser, &text, 4);
        expected.retain(|row| row.0 >= 4 + target);
        let skipped = parser.skip(&text[4..], target, true);
        prop_assert_eq!(rows(&mut parser, &text, 4 + skipped), expected);
    }

    #[test]
    fn a_last_row_is_dropped_exactly_if_it_is_the_sum_of_the_others(
        values in vec(-9999..9999_i64, 2..40), error in -1..=1_i64, has_commas: bool,
    ) {
        let total = values.iter().sum::<i64>() + 5 * error;
        prop_assume!(total != 0 && !values.contains(&0));
        let row = |label: &str, tenths: i64| {
            format!("{label};{:.1}\n", tenths as f64 / 10.0).replace('.', if has_commas { "," } else { "." })
        };
        let text = format!("k;v\n{}{}", String::from_iter(values.iter().map(|it| row("x", *it))), row("y", total));
        let found = all_rows(text.as_bytes(), &ReadOptions::new().totals_row(TotalsRow::Drop));
        prop_assert_eq!(found.len(), values.len() + usize::from(error != 0));
    }
}
