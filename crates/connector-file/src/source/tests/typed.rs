use serde::Deserialize;

use super::*;
use crate::Decimal;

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
