//! The driver with the real store and cleaner, in virtual time, with one worker played by hand.

mod failures;
mod ledger;
mod recovery;
mod rig;
mod savepoints;
