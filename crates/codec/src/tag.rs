//! The first byte of each encoded item.

#![allow(missing_docs, reason = "most are named after the type that they start")]

/// Tags up to this one are the integer itself.
pub const SMALL_MAX: u8 = 0x7F;
/// `UNSIGNED + n - 1`, then `n` bytes, for `n` in 1 to 8.
pub const UNSIGNED: u8 = 0x80;
/// As `UNSIGNED`, holding the bitwise complement.
pub const NEGATIVE: u8 = 0x88;
pub const U128: u8 = 0x90;
pub const I128: u8 = 0x91;
pub const F32: u8 = 0x92;
pub const F64: u8 = 0x93;
pub const FALSE: u8 = 0x94;
pub const TRUE: u8 = 0x95;
pub const UNIT: u8 = 0x96;
pub const NONE: u8 = 0x97;
pub const SOME: u8 = 0x98;
pub const TEXT: u8 = 0x99;
pub const BYTES: u8 = 0x9A;
pub const SEQUENCE: u8 = 0x9B;
pub const MAP: u8 = 0x9C;
pub const END: u8 = 0x9D;
pub const STRUCT: u8 = 0x9E;
/// Stands for a struct field that was skipped.
pub const ABSENT: u8 = 0x9F;
pub const UNIT_VARIANT: u8 = 0xA0;
pub const VARIANT: u8 = 0xA1;

// These mark the parts of a record, and never occur inside a value.
pub const REMOVED: u8 = 0xA8;
pub const EXPIRES: u8 = 0xA9;
pub const PATCH: u8 = 0xAA;
pub const LENGTH: u8 = 0xAB;

/// `SHORT_TEXT + n`, then `n` bytes, for `n` below `SHORT_TEXTS`.
pub const SHORT_TEXT: u8 = 0xB0;
pub const SHORT_TEXTS: usize = 48;
/// `SHORT_STRUCT + shape`, for shapes below `SHORT_STRUCTS`.
pub const SHORT_STRUCT: u8 = 0xE0;
pub const SHORT_STRUCTS: usize = 32;
