//! Each target reads bytes as the product does. Any error is a right answer; a panic is not, and
//! neither is a result that differs from that of another way to read the same bytes.

mod checkpoints;
mod codec;
mod csv;
mod edits;
mod flink;
mod flink_values;
mod framing;
mod json;
mod rows;
mod state;
mod values;

use std::fmt::{Debug, Display};

/// Gives `Some` if the input was read to its end.
pub(crate) type Run = fn(&[u8]) -> Option<()>;

pub(crate) struct Target {
    pub(crate) name: &'static str,
    pub(crate) run: Run,
    pub(crate) seeds: fn() -> Vec<Vec<u8>>,
}

pub(crate) const ALL: &[Target] = &[
    Target { name: "codec", run: codec::run, seeds: codec::seeds },
    Target { name: "framing", run: framing::run, seeds: framing::seeds },
    Target { name: "state-v1", run: state::version_1, seeds: state::seeds_of_version_1 },
    Target { name: "state-v2", run: state::version_2, seeds: state::seeds_of_version_2 },
    Target { name: "checkpoints", run: checkpoints::run, seeds: checkpoints::seeds },
    Target { name: "csv", run: csv::run, seeds: csv::seeds },
    Target { name: "json", run: json::run, seeds: json::seeds },
    Target { name: "values", run: values::run, seeds: values::seeds },
    Target { name: "edits", run: edits::run, seeds: edits::seeds },
    Target { name: "flink", run: flink::run, seeds: flink::seeds },
    Target { name: "flink-values", run: flink_values::run, seeds: flink_values::seeds },
];

/// Puts an error into words before dropping it, since that can panic too.
fn ok<T>(result: Result<T, impl Display>) -> Option<T> {
    result.map_err(|error| assert!(!error.to_string().is_empty())).ok()
}

/// As `assert_eq!`, but NaN equals itself.
#[track_caller]
fn assert_same<T: Debug + PartialEq>(one: &T, other: &T, what: &str) {
    if one != other {
        assert_eq!(format!("{one:?}"), format!("{other:?}"), "{what}");
    }
}
