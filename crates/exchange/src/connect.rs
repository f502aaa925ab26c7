//! Makes the endpoints of one process's workers, for one run.

use std::any::Any;
use std::io;

use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{Allocator, Hooks};

use crate::endpoint::Endpoint;
use crate::wire::Wire;

/// Makes a worker's endpoint on that worker's own thread.
pub struct Connector(Box<dyn FnOnce() -> Allocator + Send>);

impl Connector {
    /// Waits until all the process's workers have called this.
    pub fn connect(self) -> Endpoint {
        Endpoint::new((self.0)())
    }
}

/// The threads that reach other processes. Dropping it waits for them, so drop the endpoints and
/// close the wires first.
#[derive(Default)]
pub struct Network {
    _threads: Option<Box<dyn Any>>,
}

/// A connector for each of the `workers` of `process`. `wires` lead to all other processes, in order.
///
/// # Errors
/// If the network threads cannot be started.
pub fn connect(
    workers: usize,
    process: usize,
    wires: Vec<Wire>,
) -> io::Result<(Vec<Connector>, Network)> {
    let hooks = Hooks::default();
    let local = ProcessBuilder::new_typed_vector(workers, hooks.refill.clone(), None);
    if wires.is_empty() {
        let connector = |it: ProcessBuilder| Connector(Box::new(|| Allocator::Process(it.build())));
        return Ok((local.into_iter().map(connector).collect(), Network::default()));
    }
    let mut wires: Vec<_> = wires.into_iter().map(Some).collect();
    wires.insert(process, None);
    let (builders, threads) =
        initialize_networking_from_sockets(local, wires, process, workers, hooks)?;
    let connectors =
        builders.into_iter().map(|tcp| Connector(Box::new(|| Allocator::Tcp(tcp.build()))));
    Ok((connectors.collect(), Network { _threads: Some(Box::new(threads)) }))
}

/// The endpoints of `workers` connected workers, all for the calling thread, which can then decide
/// the order of their every step. Nothing wakes it, so it must step them without waiting.
#[cfg(any(test, feature = "testing"))]
pub fn connect_on_this_thread(workers: usize) -> Vec<Endpoint> {
    struct Unused(Allocator);

    // The safe way is a thread for each worker, handed the turn at each step. A hand-over and its
    // return take 16 µs, so the thousands of steps of a simulated seed would take several times the
    // 8 ms that the whole seed takes now.
    // SAFETY: an allocator within one process is not `Send` only for its `Rc` of events. Until a
    // channel is opened on it, it holds the only reference, which therefore moves with it.
    #[allow(unsafe_code, reason = "see above")]
    unsafe impl Send for Unused {}

    // timely has each builder wait for all the others.
    let (mut connectors, _) = connect(workers, 0, Vec::new()).expect("there is no network");
    let last = connectors.pop();
    std::thread::scope(|scope| {
        let build = |connector: Connector| scope.spawn(move || Unused((connector.0)()));
        let others: Vec<_> = connectors.into_iter().map(build).collect();
        let last = last.map(Connector::connect);
        let others = others.into_iter().map(|thread| thread.join().expect("building cannot fail"));
        others.map(|Unused(allocator)| Endpoint::new(allocator)).chain(last).collect()
    })
}
