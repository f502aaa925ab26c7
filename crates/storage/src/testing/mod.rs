//! Parts for tests: storage and a disk that fail on demand.

mod disk;
mod faulty;
mod simulated;

pub use faulty::{Fault, FaultyStorage, Gate, Operation};
pub use simulated::{Pause, SimFileSystem};
