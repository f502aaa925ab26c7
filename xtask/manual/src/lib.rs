//! The manual's Rust examples, as documentation tests.
//!
//! They are here since a published package cannot reach files outside its folder.

#[cfg(doctest)]
mod pages {
    #[doc = include_str!("../../../README.md")]
    mod readme {}
    #[doc = include_str!("../../../docs/guide.md")]
    mod guide {}
    #[doc = include_str!("../../../docs/operators.md")]
    mod operators {}
    #[doc = include_str!("../../../docs/async.md")]
    mod async_work {}
    #[doc = include_str!("../../../docs/embedding.md")]
    mod embedding {}
    #[doc = include_str!("../../../docs/files.md")]
    mod files {}
    #[doc = include_str!("../../../docs/lakes.md")]
    mod lakes {}
    #[doc = include_str!("../../../docs/postgres.md")]
    mod postgres {}
    #[doc = include_str!("../../../docs/state.md")]
    mod state {}
    #[doc = include_str!("../../../docs/editing.md")]
    mod editing {}
    #[doc = include_str!("../../../docs/observing.md")]
    mod observing {}
    #[doc = include_str!("../../../docs/from-flink.md")]
    mod from_flink {}
    #[cfg(feature = "kafka")]
    #[doc = include_str!("../../../docs/kafka.md")]
    mod kafka {}
}
