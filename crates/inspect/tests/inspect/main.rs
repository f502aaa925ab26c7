//! The tools, against checkpoints that a real store and real keyed state have written.

mod damage;
mod forged;
mod job;
mod reading;
mod running;
