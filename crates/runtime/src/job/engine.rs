//! Starts timely's side of a run.

use std::any::Any;

use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{Allocator, Hooks};

use super::Config;
use crate::Error;
use crate::cluster::EngineStream;

/// Makes a worker's channels on its own thread. It waits until all the process's workers do so.
pub(super) type Connect = Box<dyn FnOnce() -> Allocator + Send>;

/// Waits for the network threads when it is dropped.
type Network = Option<Box<dyn Any>>;

/// A way to connect each local worker, and the threads that reach the others.
pub(super) fn start(
    config: &Config,
    streams: Vec<Option<EngineStream>>,
) -> Result<(Vec<Connect>, Network), Error> {
    let hooks = Hooks::default();
    let local = ProcessBuilder::new_typed_vector(config.workers, hooks.refill.clone(), None);
    if streams.is_empty() {
        let connect =
            |local: ProcessBuilder| Box::new(|| Allocator::Process(local.build())) as Connect;
        return Ok((local.into_iter().map(connect).collect(), None));
    }
    let (builders, guard) =
        initialize_networking_from_sockets(local, streams, config.process(), config.workers, hooks)
            .map_err(|cause| Error::system("start the network threads", &cause))?;
    let connects =
        builders.into_iter().map(|tcp| Box::new(|| Allocator::Tcp(tcp.build())) as Connect);
    Ok((connects.collect(), Some(Box::new(guard))))
}
