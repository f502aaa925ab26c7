//! The development tasks behind `cargo xtask`.

fn main() {}
