//! A link's stream of bytes on loopback, beside a bare TCP connection.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::task::Waker;
use std::thread;

use criterion::{Criterion, Throughput};
use holdpoint_mesh::{Mesh, Settings};

const ROUND_BYTES: usize = 16 << 20;

fn round(write_bytes: usize, mut send: impl FnMut(&[u8]), arrived: &mpsc::Receiver<Vec<u8>>) {
    let (bytes, mut missing) = (vec![7; write_bytes], ROUND_BYTES);
    for _ in 0..ROUND_BYTES / write_bytes {
        send(&bytes);
        missing -= arrived.try_iter().map(|bytes| bytes.len()).sum::<usize>();
    }
    while missing > 0 {
        missing -= arrived.recv().unwrap().len();
    }
}

fn transfer(criterion: &mut Criterion) {
    let free = || TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = [free(), free()].map(|held| held.local_addr().unwrap().to_string());
    let mut links = [1, 0]
        .map(|index| {
            let settings = Settings::new(hosts.to_vec(), index);
            let mesh = Mesh::open(settings, [].into(), Waker::noop().clone()).unwrap();
            mesh.dial(&[0]);
            mesh
        })
        .each_ref()
        .map(|mesh| std::iter::repeat_with(|| mesh.take_link().unwrap()).flatten().next().unwrap());
    let [(sender, _), (_, decrypted)] = links.each_mut().map(|link| link.data_ends().unwrap());

    let listener = free();
    let mut bare = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    bare.set_nodelay(true).unwrap();
    let (mut accepted, (arrive, plain)) = (listener.accept().unwrap().0, mpsc::channel());
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(read @ 1..) = accepted.read(&mut buffer) {
            let _ = arrive.send(buffer[..read].to_vec());
        }
    });

    let mut group = criterion.benchmark_group("transfer");
    group.throughput(Throughput::Bytes(ROUND_BYTES as u64)).sample_size(20);
    for size in [4 << 10, 256 << 10] {
        group.bench_function(format!("link, writes of {size} bytes"), |bencher| {
            bencher.iter(|| round(size, |bytes| sender.send(bytes), &decrypted));
        });
        group.bench_function(format!("bare TCP, writes of {size} bytes"), |bencher| {
            bencher.iter(|| round(size, |bytes| bare.write_all(bytes).unwrap(), &plain));
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    transfer(&mut criterion);
    criterion.final_summary();
}
