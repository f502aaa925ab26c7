//! Turns a user's records into the rows of a table.
//!
//! [`columns_of`] learns the columns from the type, before there is any record. A [`Packer`] checks each
//! record against them and packs its values. [`Packed`] reads them back without the type, even in a
//! later program.

mod csv;
mod pack;
mod packed;
mod shape;

pub use csv::CsvWriter;
pub use pack::{Packer, Unfit};
pub use packed::Packed;
pub use shape::{Column, Shape, columns_of};
