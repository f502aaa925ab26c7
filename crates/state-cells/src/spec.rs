use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use holdpoint_codec::{CodecError, Decoder};
use holdpoint_state_files::{SavedState, StateKind};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A type that can be kept in state.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be kept in state or pass a `key_by`",
    note = "derive `serde::Serialize` and `serde::Deserialize` for it; it must also be `Send` and borrow nothing"
)]
pub trait Data: Serialize + DeserializeOwned + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + 'static> Data for T {}

/// A type that can key state. Equal keys must serialize alike, in every run.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key",
    note = "a key is a serde type that is `Eq`, `Clone` and `Send`; a float is not `Eq`"
)]
pub trait Key: Data + Eq + Clone {}

#[diagnostic::do_not_recommend]
impl<T: Data + Eq + Clone> Key for T {}

pub type Migration<V> = Box<dyn Fn(&mut Decoder<'_>) -> Result<V, CodecError> + Send>;

/// Declares a state whose values, list items or map values have the type `V`.
///
/// A plain name converts into one.
///
/// ```
/// # use std::time::Duration;
/// # use holdpoint_state_cells::spec::StateSpec;
/// let cents = StateSpec::<i64>::new("balance")
///     .time_to_live(Duration::from_secs(86_400))
///     .version(2)
///     .migrate(1, |dollars: f64| (dollars * 100.0).round() as i64);
/// ```
pub struct StateSpec<V> {
    fields: SpecFields<V>,
}

/// What a [`StateSpec`] says. Users can name that type, so its fields stay out of their reach.
pub struct SpecFields<V> {
    pub name: String,
    pub time_to_live: Option<Duration>,
    pub version: u32,
    pub migrations: BTreeMap<u32, Migration<V>>,
}

impl<V> SpecFields<V> {
    pub fn of(spec: StateSpec<V>) -> Self {
        spec.fields
    }
}

impl<V> StateSpec<V> {
    /// A state at version 1 that never expires. Saved state is matched by `name`.
    pub fn new(name: impl Into<String>) -> Self {
        let (name, migrations) = (name.into(), BTreeMap::new());
        Self { fields: SpecFields { name, time_to_live: None, version: 1, migrations } }
    }

    #[doc(hidden)]
    pub fn name(&self) -> &str {
        &self.fields.name
    }

    /// Removes a key's value, list or map once it has not been written for this long, in
    /// processing time. Reading does not count.
    #[must_use]
    pub fn time_to_live(self, time_to_live: Duration) -> Self {
        Self { fields: SpecFields { time_to_live: Some(time_to_live), ..self.fields } }
    }

    /// Numbers the type. State saved at another version restores only through
    /// [`migrate`](Self::migrate).
    #[must_use]
    pub fn version(self, version: u32) -> Self {
        Self { fields: SpecFields { version, ..self.fields } }
    }

    /// Restores what was saved at `version` by reading it as `Old` and converting it.
    #[must_use]
    pub fn migrate<Old: DeserializeOwned>(
        mut self,
        version: u32,
        convert: impl Fn(Old) -> V + Send + 'static,
    ) -> Self {
        self.fields
            .migrations
            .insert(version, Box::new(move |decoder| decoder.take().map(&convert)));
        self
    }
}

impl<V> From<&str> for StateSpec<V> {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl<V> From<String> for StateSpec<V> {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

impl<V> fmt::Debug for StateSpec<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StateSpec")
            .field("name", &self.fields.name)
            .field("time_to_live", &self.fields.time_to_live)
            .field("version", &self.fields.version)
            .finish_non_exhaustive()
    }
}

/// What a declared state accepts from a checkpoint.
pub struct Declaration<V> {
    pub kind: StateKind,
    pub version: u32,
    pub migrations: BTreeMap<u32, Migration<V>>,
}

impl<V> Declaration<V> {
    /// The error says why `saved` does not fit.
    pub fn accepts(&self, saved: SavedState<'_>) -> Result<(), String> {
        let (kind, version) = (saved.kind, saved.version);
        if kind != self.kind {
            return Err(format!("it was saved as {kind} state, not as {} state", self.kind));
        }
        if version != self.version && !self.migrations.contains_key(&version) {
            return Err(format!(
                "it was saved at version {version}, and version {} has no migration from that",
                self.version
            ));
        }
        Ok(())
    }
}
