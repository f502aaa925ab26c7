//! A byte of options, a format of times, and values: one on each line. Numbers agree with bigdecimal,
//! and times with jiff, wherever both read them.

use bigdecimal::BigDecimal;
use holdpoint_formats::{
    Decimal, DecimalMark, Found, Origin, Parser, ReadOptions, TimeFormat, Wanted, units_of,
};

use super::ok;

const OPTIONS: [fn(ReadOptions) -> ReadOptions; 3] = [
    |it| it.decimal_mark(DecimalMark::Point),
    |it| it.decimal_mark(DecimalMark::Comma),
    // A machine without the zones' database has none.
    |it| "America/New_York".parse().into_iter().fold(it, ReadOptions::time_zone),
];

pub(super) fn run(input: &[u8]) -> Option<()> {
    let (bits, text) = input.split_first()?;
    let (format, values) = str::from_utf8(text).ok()?.split_once('\n')?;
    let format: TimeFormat = ok(format.parse())?;
    let chosen = OPTIONS.iter().zip(0_u8..).filter(|(_, bit)| bits >> bit & 1 == 1);
    let options = chosen.fold(ReadOptions::new().time_format(format.clone()), |all, it| it.0(all));

    // In a file, the first values decide how the others are read.
    let row = |value| format!("{}\n", serde_json::json!({ "v": value }));
    let rows = Vec::from_iter(values.lines().map(row));
    let origin = Origin { name: "values.jsonl".as_ref(), may_grow: false };
    let (file, wanted) = (rows.concat(), Wanted::Fields(vec!["v".to_owned()]));
    let mut parser = Parser::for_file(file.as_bytes(), true, origin, &wanted, &options).ok()??;

    let (mut sum, mut expected_sum, mut is_read) =
        (Decimal::default(), BigDecimal::default(), true);
    for (value, row) in values.lines().zip(&rows) {
        assert_eq!(parser.next(row.as_bytes(), true), Found::Row(row.len()));
        let row = parser.row(row.as_bytes());
        let (number, time) = (ok(row.decimal(0)).flatten(), ok(row.time(0)));
        is_read &= number.is_some() || time.is_some();
        if let (Some(time), Ok(expected), TimeFormat::Auto) =
            (time, value.parse::<jiff::Timestamp>(), &format)
        {
            let expected = expected.as_nanosecond().div_euclid(1_000_000);
            assert_eq!(i128::from(time.as_millis()), expected, "{value}");
        }
        if let Ok(plain) = value.parse::<Decimal>() {
            assert_eq!(big(&plain), value.parse::<BigDecimal>().unwrap_or(big(&plain)), "{value}");
            assert_eq!(plain.to_f64(), value.parse::<f64>().unwrap(), "{value}");
            assert!(
                value.contains('.') || number.as_ref().is_none_or(|it| *it == plain),
                "{value}"
            );
        }
        let Some(number) = number else { continue };
        let (text, expected) = (number.to_string(), big(&number));
        assert_eq!(text.parse(), Ok(number.clone()));
        assert_eq!(number.to_i64(), text.parse().ok(), "{value}");
        let cents = (&expected * BigDecimal::from(100)).normalized().to_plain_string();
        let cents = cents.parse().ok().filter(|it: &i128| it.unsigned_abs() < 10_u128.pow(38));
        assert_eq!(units_of(&number, 2), cents, "{value}");
        assert_eq!(sum.cmp(&number), expected_sum.cmp(&expected), "{sum} against {value}");
        (sum, expected_sum) = (sum + number, expected_sum + expected);
        assert_eq!(big(&sum), expected_sum);
    }
    is_read.then_some(())
}

fn big(number: &Decimal) -> BigDecimal {
    number.to_string().parse().expect("a decimal is displayed as a number")
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let seeds = [
        "auto\n9223372036854775807\n-0.000000000000000001\n+1.5e30\n.5",
        "auto\n1.234,5\n(1 000)\n\u{2212}1'000,25\n7-",
        "auto\n1,23,456.75\n1E-400",
        "auto\n2024-02-29T23:59:60.123456+05:30[Asia/Kolkata]\n20240201T103000Z",
        "auto\nThu, 1st February 2024 at 10:30 pm GMT+1\nFeb  1 15:04:05 2024",
        "auto\n13/02/2024 02:30\n01.02.2024",
        "auto\n1706783400\n1706783400123.5\n2024020110",
        "auto\n20240201\n202402011030",
        "dmy\n10-03-2024 2:30",
        "mdy\n11/03/2024 1:30 AM",
        "s\n-1.0005",
        "ms\n253402300799999",
        "us\n1e15",
        "ns\n1706783400123456789",
        "excel\n45323.4375",
        "%d/%m/%y %H:%M:%S%.f %z\n01/02/24 10:30:00.5 +0100",
        "%G-W%V\n2024-W05",
        "%Y %U %Q\n2024 05 UTC",
        "%s\n1706783400",
    ];
    seeds.iter().flat_map(|seed| [0, 5].map(|bits| [&[bits], seed.as_bytes()].concat())).collect()
}
