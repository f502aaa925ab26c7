//! Whole jobs against a real PostgreSQL, read back with `psql`.

mod access;
mod checks;
mod commits;
mod proxy;
mod rig;
mod writing;
