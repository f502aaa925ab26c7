//! Framing and checking a megabyte.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use holdpoint_storage::Format;

fn framing(criterion: &mut Criterion) {
    let payload = vec![7; 1 << 20];
    let file = Format::SECTION.encode(&payload);
    let mut group = criterion.benchmark_group("framing");
    group.throughput(Throughput::Bytes(payload.len() as u64));
    group.bench_function("encode", |b| b.iter(|| Format::SECTION.encode(black_box(&payload))));
    group.bench_function("decode", |b| b.iter(|| Format::SECTION.decode("file", black_box(&file))));
}

fn main() {
    framing(&mut Criterion::default().configure_from_args());
}
