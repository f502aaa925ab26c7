use super::*;
use crate::DecimalMark;

#[test]
fn ordinary_files_read_like_a_clean_one() {
    for text in [
        "k,v\na,1\nb,2.5\n",
        "k;v\na;1\nb;2,5\n",
        "k\tv\na\t1\nb\t2.5\n",
        "k|v\na|1\nb|2.5\n",
        "k,v\r\na,1\r\nb,2.5\r\n",
        "k,v\ra,1\rb,2.5\r",
        "k,v\r\na,1\nb,2.5",
        "\u{feff}k,v\na,1\nb,2.5\n",
        "\u{feff}\"k\",\"v\"\n\"a\",\"1\"\n\"b\", \"2.5\" \n",
        "\n\nk,v\n\na,1\n  \n,\nb,2.5\n,\n\n",
        "Sales report,\n,\nk,v\na,1\nb,2.5\n",
        "Sales, costs, and more\nk,v\na,1\nb,2.5\n",
        "# Exported: today\n# By: us, them\nk,v\na,1\nb,2.5\n",
        "sep=;\nk;v\na;1\nb;2.5\n",
        " K , V \n a , 1 \nb, 2.5\n",
        "v,x,k\n1,5\" pipe,a\n2.5,\"x,\n\"\"y\",b\n",
        "k,v,\na,1,\nb,2.5\n",
        "k,v\na,1,,\nb,2.5,\n",
        "k,v\na,1\n\u{feff}k,v\nb,2.5\n",
        ",k,v\n0,a,1\n1,b,2.5\n",
        "k;v;note, or, remark\na;1;x, y, z\nb;2.5;\n",
    ] {
        assert_eq!(read("in.csv", text), "a=1 b=2.5", "{text:?}");
        assert_eq!(read("no-extension", text), "a=1 b=2.5", "{text:?}");
    }
}

#[test]
fn encodings_and_compression_are_undone() {
    let (text, expected) = ("k,v\nZoë €,1\n", "Zoë €=1");
    let marked = format!("\u{feff}{text}");
    for bytes in [
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(text, u16::to_le_bytes),
        b"k,v\nZo\xEB \x80,1\n".to_vec(),
        "k,v\nZoe\u{308} €,1\n".into(),
        gzip(text),
        [gzip("k,v\nZo"), gzip("ë €,1")].concat(),
        gzip(utf16(&marked, u16::to_le_bytes)),
        zstd::encode_all(text.as_bytes(), 1).unwrap(),
    ] {
        assert_eq!(read("in.csv", &bytes), expected, "{bytes:?}");
    }
}

#[test]
fn another_code_page_needs_its_name() {
    let bytes = b"k,v\n\xCC\xEE\xF1\xEA\xE2\xE0,1\n";
    assert_says(read("in.csv", bytes), "neither UTF-8 nor");
    let options = ReadOptions::new().encoding("windows-1251".parse().unwrap());
    assert_eq!(read_with("in.csv", bytes, options), "Москва=1");
}

#[test]
fn values_keep_their_text() {
    let text = "k,v\nNA,NA\n007,\n\" a \",null\n\"x\"\"y\",+1e2\n,3\n\"1\r\n2\",4\n";
    assert_eq!(read("in.csv", text), "NA=- 007=-  a =- x\"y=100 =3 1\r\n2=4");
}

#[test]
fn a_value_that_equals_the_name_of_its_field_is_data() {
    for (text, expected) in [
        ("word\nword\nother\n\"\"\n", &["word", "other", ""][..]),
        (",word\n0,word\n1,other\n", &["word", "other"]),
        ("Word,,\nid,word,n\n1,a,2\n", &["a"]),
        ("Word\nid;word\n1;a\n", &["a"]),
    ] {
        let folder = Folder::new();
        let source = FileSource::rows(folder.write("in.csv", text), ["word"], |row| {
            Ok(row.text(0)?.unwrap().into_owned())
        });
        assert_eq!(Reader::open(source, &[]).unwrap().rest().unwrap(), expected, "{text:?}");
    }
}

#[test]
fn files_without_rows_give_none() {
    for bytes in [&b""[..], b"\n\n", b"\xEF\xBB\xBF", b"k,v", b"k,v\n", b",,\n", &gzip("")] {
        assert_eq!(read("in.csv", bytes), "", "{bytes:?}");
    }
}

#[test]
fn the_first_values_settle_the_decimal_mark() {
    assert_eq!(read("in.csv", "k;v\na;1.234\nb;1.234,5\n"), "a=1234 b=1234.5");
    assert_eq!(read("in.csv", "k;v\na;1.234\nb;0.5\n"), "a=1.234 b=0.5");
    assert_eq!(read("in.csv", "k,v\na,\"1,234\"\nb,0.5\n"), "a=1234 b=0.5");
    assert_eq!(read("in.csv", "k,v\na,1.234\n"), "a=1.234");
    for text in ["k;v\na;1.234\n", "k,v\na,\"1,234\"\n", "k\tv\tw\na\t1.234\t0,5\n"] {
        assert_says(read("in.csv", text), "is ambiguous");
    }
    let options = ReadOptions::new().decimal_mark(DecimalMark::Comma);
    assert_eq!(read_with("in.csv", "k;v\na;1.234\n", options), "a=1234");
}

#[test]
fn errors_name_the_place_and_the_cause() {
    for (text, message) in [
        ("k,v\r\n\"a\r\nb\",1\r\nc,x\r\n", ", line 4, field \"v\": \"x\" is not a number"),
        ("k,v\ra,1\rb\r", ", line 3: the row has 1 field, and the header has 2"),
        ("k,v\na,1,5\n", ", line 2: the row has 3 fields, and the header has 2"),
        ("k,v\n\"a\"b,1\n", ", line 2: a field goes on after its closing quote"),
        ("k,v\na,1\n\"b,2\nc,3\n", ", line 3: a quote opens in this row and is never closed"),
        ("x,k,v\n1,a,1\nTotal,,1\n\n", ", line 3: the last row holds the totals of the others"),
        ("key;v\na;1\n", ": there is no field \"k\"; the fields are: key, v"),
        ("a,b\nk,v\n1,2\n", ": there is no field \"k\"; the fields are: a, b"),
        ("Title\na;b\n1;2\n", ": there is no field \"k\"; the fields are: a, b"),
        ("k,v,v\na,1,2\n", ": columns 2 and 3 are both called \"v\""),
        ("{\"k\":1,\"v\":2}\n", ": it is read as CSV, but holds JSON"),
    ] {
        assert_eq!(read("in.csv", text), message, "{text:?}");
    }
    assert_eq!(read("in.csv", "x,k,v\nTotal,,1\n2,a,1\n"), "=1 a=1");
}

#[test]
fn damaged_and_foreign_files_are_refused() {
    let whole = gzip("k,v\na,1\n");
    assert_says(read("in.gz", &whole[..whole.len() - 3]), "cut short");
    let mut flipped = whole.clone();
    flipped[21] ^= 1;
    assert_says(read("in.gz", flipped), "damaged");
    assert_says(read("in.csv", b"PK\x03\x04...."), "spreadsheet");
    assert_says(read("in.csv", b"\xFF\xFEk\0,\0v\0\n\0a"), "not valid UTF-16LE");
}

#[test]
fn a_row_past_the_limit_is_refused() {
    let options = || ReadOptions::new().max_row_bytes(1000);
    for length in [2000, 300_000] {
        let text = format!("k,v\na,1\n{},2\n", "b".repeat(length));
        assert_says(read_with("in.csv", &text, options()), "line 3: the row is longer");
        assert_eq!(read("in.csv", &text).len(), length + 6);
    }
    assert_says(read_with("in.csv", "x".repeat(300_000), options()), "line 1: the row is longer");
}

#[test]
fn folders_and_globs_give_each_file_once() {
    let folder = Folder::new();
    folder.write("a.csv", "k,v\na,1\n");
    folder.write("deep/b.CSV", "v;k\n2;b\n");
    folder.write("c.jsonl.gz", gzip("{\"k\":\"c\",\"v\":3}"));
    for passed_over in [".hidden.csv", "_SUCCESS", "d.csv.tmp", "out/part.jsonl"] {
        folder.write(passed_over, "junk");
    }
    let all = |source| Reader::open(source, &[]).and_then(|mut reader| reader.rest());
    let source = pairs(folder.root()).and(folder.path("a.csv")).except(folder.path("out"));
    assert_eq!(all(source).unwrap(), ["a=1", "c=3", "b=2"]);
    assert_eq!(all(pairs(folder.path("*.csv"))).unwrap(), ["a=1"]);
    assert_says(all(pairs(folder.path("*.tsv"))).unwrap_err(), "no file matches");
    let only_output = pairs(folder.path("out/*.jsonl")).except(folder.path("out"));
    assert_says(all(only_output).unwrap_err(), "such as the output");
    assert_says(all(pairs(folder.path("gone.csv"))).unwrap_err(), "gone.csv");
    assert_says(all(pairs("-")).unwrap_err(), "standard input cannot be replayed");
}
