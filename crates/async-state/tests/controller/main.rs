//! The controller, against back ends whose trips the tests end by hand or from another thread.

mod batching;
mod failures;
mod model;
mod ordering;
mod store;
