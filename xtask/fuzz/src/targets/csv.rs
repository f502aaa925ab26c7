//! Two bytes of options, the size of the pieces in which it arrives, and a CSV file in any encoding.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use holdpoint_formats::{Decimal, Format, ReadOptions, TotalsRow, Typed, Wanted, decode};
use serde::Deserialize;

use super::ok;
use super::rows::File;
use crate::fixtures;

#[derive(Debug, PartialEq, Deserialize)]
struct Record {
    a: Option<String>,
    b: Option<Decimal>,
    #[serde(default)]
    c: Option<bool>,
}

const OPTIONS: [fn(ReadOptions) -> ReadOptions; 12] = [
    |it| it.delimiter(b' '),
    |it| it.quote(None),
    |it| it.quote(Some(b'\'')),
    |it| it.escape(b'\\'),
    |it| it.comment("#"),
    |it| it.comment("//"),
    |it| it.columns(["a", "b", "c"]),
    |it| it.skip_rows(1),
    |it| it.null("-1"),
    |it| it.totals_row(TotalsRow::Drop),
    |it| it.totals_row(TotalsRow::Keep),
    |it| it.encoding("shift_jis".parse().unwrap()),
];

/// The bit after those of the options.
const BY_NAME: u16 = 1 << OPTIONS.len();

pub(super) fn run(input: &[u8]) -> Option<()> {
    let (&[low, high, step], raw) = input.split_first_chunk()?;
    let bits = u16::from_le_bytes([low, high]);
    let chosen = OPTIONS.iter().zip(0_u8..).filter(|(_, bit)| bits >> bit & 1 == 1);
    let options = chosen.fold(ReadOptions::new().format(Format::Csv), |all, (add, _)| add(all));

    let mut text = Vec::new();
    match ok(decode(Cursor::new(raw.to_vec()), &options, false))? {
        Some(decoded) => drop(ok(decoded.text.take(8 << 10).read_to_end(&mut text))?),
        None => text.extend(raw),
    }
    if bits & BY_NAME != 0 {
        let wanted = Wanted::Fields(vec!["b".to_owned(), "a".to_owned()]);
        let rows = File { text: &text, wanted, options }.rows(step, |row| {
            let key = ok(row.text(1)).map(|text| text.map(String::from));
            (key, row.is_null(1), ok(row.decimal(0)), ok(row.time(1)))
        });
        return rows.map(drop);
    }
    let (record, map) = (Typed::<Record>::default(), Typed::<BTreeMap<String, String>>::default());
    let file = File { text: &text, wanted: Wanted::Columns(record.fields()), options };
    file.rows(step, |row| (ok(record.csv(row)), ok(map.csv(row)))).map(drop)
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let mut files = Vec::<Vec<u8>>::from(
        [
            "a,b,c\r\n\"x, \"\"y\"\"\",1.5,yes\r\n\"two\nlines\",NA,0\r\n",
            "\u{feff}Report\n\nA;B\n;[kg]\n01/02/2024;1.234,5\n13/02/2024;(7)\n",
            "# remark\na\tb\nx\\\ty\t1\n'z'\t2\na\tb\nw\t3\u{1a}",
            "a|b|\nx|1.25|\ny|2.50|\nz|3|\nw|4|\nTotal|10.75|\n",
        ]
        .map(Vec::from),
    );
    files.push("\u{feff}a,b\nü,1\n".encode_utf16().flat_map(u16::to_le_bytes).collect());
    for sample in ["cli/samples/flights.csv", "cli/tests/version-1/sales.csv"] {
        let sample = fixtures::file(sample);
        let lines = sample.split_inclusive(|byte| *byte == b'\n');
        files.push([&b"a,b,"[..], &Vec::from_iter(lines.take(4)).join(&b"1,2,"[..])].concat());
    }
    let bits = || (0..=OPTIONS.len()).map(|bit| 1_u16 << bit).chain([0]);
    let seeds = |file: &Vec<u8>| {
        Vec::from_iter(bits().map(|it| [&it.to_le_bytes()[..], &[9], file].concat()))
    };
    files.iter().flat_map(seeds).collect()
}
