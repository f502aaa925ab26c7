//! Where tumbling and sliding windows begin and end, in any time zone, and how dates are written.
//!
//! This crate is internal to holdpoint and may change in any release.
//!
//! Invariant: it reads no clock, and knows no record and no state.
//!
//! ```
//! use std::time::Duration;
//!
//! let (size, slide) = (Duration::from_secs(2), Duration::from_secs(1));
//! let mut grid = holdpoint_calendar::Grid::new((size, slide, Duration::ZERO), None, false);
//! let windows = grid.holding(2500, 2500).unwrap();
//! assert_eq!(Vec::from_iter(grid.starts(windows)), [1000, 2000]);
//! ```

mod grid;
mod spelling;
mod zone;

pub use grid::{Grid, Run};
pub use spelling::{Spelling, WrittenClock, WrittenDate};
pub use zone::Zone;
