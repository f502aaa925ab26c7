//! The hook and its lane, driven step by step on one thread unless a test needs it to block.

mod aborts;
mod errors;
mod joining;
mod model;
mod rig;
