//! Keyed state through its public API, at its real sizes of shards, blocks and files.

mod costs;
mod damage;
#[cfg(feature = "disk")]
mod disk;
mod entries;
mod evolution;
mod expiry;
mod forged;
mod misuse;
mod releases;
mod rig;
mod unread;
mod uploads;
