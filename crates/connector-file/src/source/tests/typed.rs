use holdpoint_runtime::{Either, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::*;
use crate::{BadRow, Decimal, TimeFormat};

#[derive(Debug, PartialEq, Deserialize)]
enum Size {
    Small,
    Large,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Order {
    order_id: String,
    count: u8,
    price: Option<f64>,
    paid: bool,
    size: Size,
    #[serde(default)]
    exact: Decimal,
}

fn all<T>(source: FileSource<T>) -> Result<Vec<T>, InputError> {
    Reader::open(source, &[])?.rest()
}

#[test]
fn both_formats_fill_a_struct() {
    let order = |id: &str, count, price, paid, size| Order {
        order_id: id.to_owned(),
        count,
        price,
        paid,
        size,
        exact: Decimal::default(),
    };
    let expected = [
        order("007", 2, Some(1234.5), true, Size::Small),
        order("NA", 3, None, false, Size::Large),
    ];
    let folder = Folder::new();
    let csv = "Orders\nOrder ID;Note;COUNT;price;paid;size\n\
               007;x;2;1.234,5;TRUE;Small\nNA;y;3,0;NA;no;Large\n";
    assert_eq!(all(FileSource::<Order>::csv(folder.write("a", csv))).unwrap(), expected);
    let json = r#"{"order_id":"007","count":2,"price":1234.5,"paid":true,"size":"Small"}

        {"order_id":"NA","count":3,"paid":false,"size":"Large"}"#;
    assert_eq!(all(FileSource::<Order>::json_lines(folder.write("b", json))).unwrap(), expected);
}

#[test]
fn a_tuple_takes_columns_by_place() {
    let folder = Folder::new();
    let source = FileSource::<(String, Decimal)>::csv(folder.write("in", "Title\nx,y\na,0.1\n"));
    assert_eq!(all(source).unwrap(), [("a".to_owned(), "0.1".parse().unwrap())]);
}

#[test]
fn a_value_of_the_wrong_type_names_its_line_and_field() {
    let folder = Folder::new();
    let csv = folder.write("a", "order_id,count,paid,size\n1,300,yes,Small\n");
    let error = all(FileSource::<Order>::csv(csv)).unwrap_err();
    assert_says(error, "line 2, field \"count\": \"300\" is not a whole number that fits u8");
    let error =
        all(FileSource::<Order>::json_lines(folder.write("b", "\n{\"count\":1}"))).unwrap_err();
    assert_says(error, "line 2: missing field `order_id`");
}

#[test]
fn a_decimal_is_read_with_the_decimal_mark_of_its_file() {
    let folder = Folder::new();
    let path = folder.write("in", "k;v\na;1.234\nb;0,5\nc;NA\n");
    let rows = all(FileSource::<(String, Option<Decimal>)>::csv(path)).unwrap();
    let sum: Decimal = rows.into_iter().filter_map(|(_, value)| value).sum();
    assert_eq!(sum.to_string(), "1234.5");
}

#[test]
fn a_timestamp_takes_a_written_time_or_milliseconds() {
    let folder = Folder::new();
    let read = |rows: &str, format| {
        let source = FileSource::csv(folder.write("in", format!("from,to\n{rows}")));
        let rows: Vec<(Timestamp, Option<Timestamp>)> =
            all(source.options(ReadOptions::default().time_format(format)))?;
        let millis = rows.into_iter().flat_map(|(from, to)| [Some(from), to]).flatten();
        Ok::<_, InputError>(Vec::from_iter(millis.map(Timestamp::as_millis)))
    };
    let rows = "1970-01-01T01:00:01.5+01:00,13/01/1970\n2000,NA\n\" -7 \",20240201\n";
    assert_eq!(
        read(rows, TimeFormat::Auto).unwrap(),
        [1500, 12 * 86_400_000, 2000, -7, 20_240_201]
    );
    assert_eq!(read("2,3.5\n", TimeFormat::Seconds).unwrap(), [2000, 3500]);
    assert_eq!(read("01/02/1970,5\n", TimeFormat::MonthFirst).unwrap(), [86_400_000, 5]);
    assert_says(read("01/02/1970,\n", TimeFormat::Auto).unwrap_err(), "line 2, field \"from\"");

    let count = FileSource::<(i64, i64)>::csv(folder.write("in", "a,b\n1,1970-01-01\n"));
    assert_says(all(count).unwrap_err(), "is not a number");
}

#[test]
fn a_wrapper_with_room_for_bad_rows_does_not_reject_the_good_ones() {
    #[derive(Debug, Deserialize)]
    struct Count {
        row_count: u8,
    }
    #[derive(Debug, Deserialize)]
    enum Line {
        Bad(BadRow),
        Good(Count),
    }
    fn check<T: DeserializeOwned + 'static>(wrap: fn(BadRow) -> T, good: fn(T) -> Option<Count>) {
        let folder = Folder::new();
        let json = "{\"row_count\":1}\n{\"row_count\":2} x\n{\"row_count\":3}\n";
        for source in [
            FileSource::csv(folder.write("a", "Row Count\n1\nx\n3\n")),
            FileSource::json_lines(folder.write("b", json)),
        ] {
            let records = all(source.on_bad_row(wrap)).unwrap().into_iter();
            let counts: Vec<_> = records.map(|it| Some(good(it)?.row_count)).collect();
            assert_eq!(counts, [Some(1), None, Some(3)]);
        }
    }
    check(Err, Result::ok);
    check(|bad| Err(bad.to_string()), Result::ok);
    check(|_| None, |count| count);
    check(Either::Right, |it| if let Either::Left(count) = it { Some(count) } else { None });
    check(Either::Left, |it| if let Either::Right(count) = it { Some(count) } else { None });
    check(Line::Bad, |line| match line {
        Line::Good(count) => Some(count),
        Line::Bad(bad) => {
            assert!(bad.line().is_some());
            None
        }
    });
}

#[test]
fn lines_that_name_their_variant_are_read_as_serde_has_them() {
    let folder = Folder::new();
    let path = folder.write("in", "{\"Ok\":1}\n{ \"Err\":\"no\"}\n2\n");
    let source = || FileSource::<Result<u8, String>>::json_lines(&path);
    assert_says(all(source()).unwrap_err(), "line 3");
    let records = all(source().on_bad_row(|bad| Err(bad.to_string()))).unwrap();
    assert_eq!(records, [Ok(1), Err("no".to_owned()), Ok(2)]);
}
