//! Rows a second through a file source on one worker, with nothing downstream.

use std::hint::black_box;
use std::path::Path;

use criterion::{Criterion, Throughput};
use holdpoint_connector_file::FileSource;
use holdpoint_runtime::Job;
use serde::Deserialize;

const ROWS: u64 = 1_000_000;

#[derive(Deserialize)]
struct Event {
    user: String,
    amount: u64,
}

fn write(path: &Path, header: &str, row: impl Fn(u64, u64, u64) -> String) {
    let rows = (0..ROWS).map(|n| row(1_700_000_000_000 + n, n * 7919 % 100_000, n * 31 % 1000));
    std::fs::write(path, header.to_owned() + &rows.collect::<String>()).unwrap();
}

fn drain<T: 'static>(source: impl Fn() -> FileSource<T> + Sync, look: fn(T)) {
    let checkpoints = tempfile::tempdir().unwrap();
    let job = Job::builder("read").checkpoints(checkpoints.path().to_str().unwrap()).workers(1);
    let summary = job.build().unwrap().run(|flow| flow.source("in", source()).for_each(look));
    assert_eq!(summary.unwrap().records_read, ROWS);
}

fn read(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    write(&path("alike.jsonl"), "", |ts, user, amount| {
        format!("{{\"ts\":{ts},\"user\":\"u{user}\",\"amount\":{amount}}}\n")
    });
    write(&path("unalike.jsonl"), "", |ts, user, amount| {
        format!("{{\"ts{}\":{ts},\"user\":\"u{user}\",\"amount\":{amount}}}\n", ts % 97)
    });
    let header = "ts,user,amount\n";
    write(&path("bare.csv"), header, |ts, user, amount| format!("{ts},u{user},{amount}\n"));
    write(&path("quoted.csv"), header, |ts, user, amount| {
        format!("\"{ts}\",\"u{user}\",\"{amount}\"\n")
    });

    let mut group = criterion.benchmark_group("read");
    group.throughput(Throughput::Elements(ROWS)).sample_size(10);
    for name in ["alike.jsonl", "unalike.jsonl", "bare.csv", "quoted.csv"] {
        let source = || {
            FileSource::rows(path(name), ["user", "amount"], |row| {
                Ok((row.text(0)?.map(|user| user.len()), row.decimal(1)?))
            })
        };
        group.bench_function(name, |bencher| {
            bencher.iter(|| drain(source, |row| drop(black_box(row))))
        });
    }
    let look = |event: Event| drop(black_box((event.user, event.amount)));
    group.bench_function("typed.jsonl", |bencher| {
        bencher.iter(|| drain(|| FileSource::json_lines(path("alike.jsonl")), look));
    });
    group.bench_function("typed.csv", |bencher| {
        bencher.iter(|| drain(|| FileSource::csv(path("bare.csv")), look));
    });
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    read(&mut criterion);
    criterion.final_summary();
}
