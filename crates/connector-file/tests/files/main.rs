//! The public API, on real files and on a disk that loses power.

mod conformance;
mod dead_letters;
