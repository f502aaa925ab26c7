use std::fs;

use holdpoint_connector_file::{FileSink, FileSource};
use holdpoint_runtime::conformance::{check_sink, check_source};

#[test]
fn the_sink_conforms() {
    let folder = tempfile::tempdir().unwrap();
    let visible = || {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(folder.path())? {
            let entry = entry?;
            if !entry.file_name().to_string_lossy().starts_with('.') {
                numbers.extend(
                    fs::read_to_string(entry.path())?.lines().map(|it| it.parse::<u64>().unwrap()),
                );
            }
        }
        Ok(numbers)
    };
    check_sink(|| FileSink::json_lines(folder.path()), |number| number, visible).unwrap();
}

#[test]
fn the_source_conforms() {
    #[derive(
        Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
    )]
    struct Row {
        number: u64,
    }

    let folder = tempfile::tempdir().unwrap();
    for file in 0..5 {
        let rows = (file * 200..(file + 1) * 200).map(|number| format!("{number}\n"));
        fs::write(
            folder.path().join(format!("{file}.csv")),
            "number\n".to_owned() + &rows.collect::<String>(),
        )
        .unwrap();
    }
    let expected: Vec<_> = (0..1000).map(|number| Row { number }).collect();
    check_source(|| FileSource::<Row>::csv(folder.path()), &expected).unwrap();
}

#[test]
fn the_sink_conforms_with_segments_and_partitions() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Row {
        number: u64,
    }

    let folder = tempfile::tempdir().unwrap();
    let visible = || {
        let mut numbers = Vec::new();
        // Each value stays one name, inside the folder.
        for name in ["kind=__HIVE_DEFAULT_PARTITION__", "kind=..%2F%C3%A9"] {
            for entry in fs::read_dir(folder.path().join(name)).into_iter().flatten() {
                let text = fs::read_to_string(entry?.path())?;
                numbers.extend(
                    text.strip_prefix("number\n")
                        .unwrap()
                        .lines()
                        .map(|it| it.parse::<u64>().unwrap()),
                );
            }
        }
        Ok(numbers)
    };
    let sink = || {
        FileSink::csv(folder.path())
            .partition_by("kind", |row: &Row| ["", "../é"][row.number as usize % 2])
    };
    check_sink(sink, |number| Row { number }, visible).unwrap();
}
