//! The public API, on real files and on a disk that loses power.

mod dead_letters;
mod sink;
