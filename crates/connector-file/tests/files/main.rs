//! The public API, on real files and on a disk that loses power.

mod alignment;
mod conformance;
mod dead_letters;
