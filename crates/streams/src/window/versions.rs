//! Migrations of the value that a window folds into.
//!
//! They are given before the fold, and so before that value's type is known. It is checked then.

use std::any::{Any, type_name};
use std::sync::Arc;

use holdpoint_keyed_state::StateSpec;
use serde::de::DeserializeOwned;

use super::session_fold::Session;
use crate::keyed::KeyedStream;

/// The version of the value, and the ways to it from older ones.
#[derive(Debug)]
pub(super) struct Versions {
    pub(super) current: u32,
    /// Each a [`Migration`], with the name of the type that it gives.
    migrations: Vec<(Box<dyn Any>, &'static str)>,
}

type AddTo<V> = Box<dyn Fn(StateSpec<V>) -> StateSpec<V>>;

/// One conversion, for each form in which a value is saved.
struct Migration<V> {
    bare: AddTo<V>,
    in_session: AddTo<Session<V>>,
}

impl Versions {
    pub(super) fn new() -> Self {
        Self { current: 1, migrations: Vec::new() }
    }

    pub(super) fn add<Old: DeserializeOwned, V: 'static>(
        &mut self,
        version: u32,
        convert: impl Fn(Old) -> V + Send + Sync + 'static,
    ) {
        let convert = Arc::new(convert);
        let copy = Arc::clone(&convert);
        let migration = Migration::<V> {
            bare: Box::new(move |spec| {
                let convert = Arc::clone(&copy);
                spec.migrate(version, move |old| convert(old))
            }),
            in_session: Box::new(move |spec| {
                let convert = Arc::clone(&convert);
                spec.migrate(version, move |Session { end, value, unsent }| Session {
                    end,
                    value: convert(value),
                    unsent,
                })
            }),
        };
        self.migrations.push((Box::new(migration), type_name::<V>()));
    }

    /// Has the job refuse a migration that does not give a `V`.
    pub(super) fn check<K, T, V: 'static>(&self, stream: &KeyedStream<K, T>, name: &str) {
        if let Some((_, given)) = self.migrations.iter().find(|it| !it.0.is::<Migration<V>>()) {
            let wanted = type_name::<V>();
            stream.refuse(format!(
                "step `{name}` folds into `{wanted}`, but a migration gives `{given}`"
            ));
        }
    }

    fn each<V: 'static>(&self) -> impl Iterator<Item = &Migration<V>> {
        self.migrations.iter().filter_map(|(migration, _)| migration.downcast_ref())
    }

    pub(super) fn spec<V: 'static>(&self, state: &str) -> StateSpec<V> {
        self.each().fold(StateSpec::new(state).version(self.current), |spec, it| (it.bare)(spec))
    }

    pub(super) fn session_spec<V: 'static>(&self, state: &str) -> StateSpec<Session<V>> {
        let spec = StateSpec::new(state).version(self.current);
        self.each().fold(spec, |spec, it| (it.in_session)(spec))
    }
}

/// The methods of a builder that has `versions`.
macro_rules! version_methods {
    () => {
        /// Numbers the type that records are folded into, which is at version 1 by default. Windows
        /// that were saved at another version restore only through [`migrate`](Self::migrate).
        pub fn version(mut self, version: u32) -> Self {
            self.versions.current = version;
            self
        }

        /// Restores windows that were saved at `version` by reading their values as `Old` and
        /// converting them. The job refuses to start unless `V` is what the step folds into.
        pub fn migrate<Old: serde::de::DeserializeOwned, V: 'static>(
            mut self,
            version: u32,
            convert: impl Fn(Old) -> V + Send + Sync + 'static,
        ) -> Self {
            self.versions.add(version, convert);
            self
        }
    };
}
pub(super) use version_methods;
