//! Results as rows with columns. Each set of columns is a type, from which a sink learns them.

use holdpoint::file::Decimal;
use holdpoint::{Stream, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Options;
use super::key::Key;
use super::totals::Totals;

/// A key, any window's start, and totals.
pub(super) type Totalled = (Key, Option<Timestamp>, Totals);

/// Where such rows go.
pub(super) trait Table {
    /// `start_of` is there if the rows have windows.
    fn write<T: Serialize + DeserializeOwned + 'static>(
        self,
        rows: Stream<T>,
        start_of: Option<fn(&T) -> Timestamp>,
    );
}

pub(super) fn write(results: Stream<Totalled>, options: &Options, table: impl Table) {
    macro_rules! write_as {
        ($start_of:expr, $($column:ident: $type:ty),+) => {{
            #[derive(Serialize, Deserialize)]
            struct Row { $($column: $type),+ }
            let row = |all| {
                let All { $($column),+, .. } = All::from(all);
                Row { $($column),+ }
            };
            table.write::<Row>(results.map(row), $start_of)
        }};
    }
    match (options.windows.window.is_some(), options.sum.is_some()) {
        (false, false) => write_as!(None, key: Key, count: i64),
        (false, true) => write_as!(None, key: Key, count: i64, sum: Option<Decimal>),
        (true, false) => {
            write_as!(Some(|row| row.window_start), key: Key, window_start: Timestamp, count: i64)
        }
        (true, true) => write_as!(
            Some(|row| row.window_start),
            key: Key, window_start: Timestamp, count: i64, sum: Option<Decimal>
        ),
    }
}

struct All {
    key: Key,
    window_start: Timestamp,
    /// Signed, since many readers have no other integers.
    count: i64,
    sum: Option<Decimal>,
}

impl From<Totalled> for All {
    fn from((key, start, Totals { count, sum }): Totalled) -> Self {
        Self {
            key,
            window_start: start.unwrap_or_default(),
            count: count as i64,
            sum: sum.map(|sum| sum.0),
        }
    }
}
