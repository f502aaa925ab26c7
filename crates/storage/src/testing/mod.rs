//! Parts for tests: storage and a disk that fail on demand, and the suite for back ends.

pub mod conformance;
mod disk;
mod faulty;
mod simulated;

pub use faulty::{Fault, FaultyStorage, Gate, Operation};
pub use simulated::{Pause, SimFileSystem};
