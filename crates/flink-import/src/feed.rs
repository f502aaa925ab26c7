use std::fmt;
use std::time::Duration;

use holdpoint_flink::Value;
use serde::de::DeserializeOwned;

use crate::error::BoxError;

/// Makes one of our values from one of Flink's.
pub(crate) type Read<T> = Box<dyn Fn(&Value) -> Result<T, BoxError>>;

pub(crate) fn read_as<Old: DeserializeOwned, T>(
    convert: impl Fn(Old) -> Result<T, BoxError> + 'static,
) -> Read<T> {
    Box::new(move |value| convert(value.to()?))
}

/// Says how one of Flink's states becomes one of ours. `T` is the type of a value, of a list's item, or
/// of a map's key and value as a pair.
///
/// A plain name converts into one.
///
/// ```
/// # use std::time::Duration;
/// # use holdpoint_flink_import::Feed;
/// let cents = Feed::converted("balance", |dollars: f64| (dollars * 100.0).round() as i64)
///     .named("value")
///     .time_to_live(Duration::from_secs(86_400));
/// ```
pub struct Feed<T> {
    pub(crate) from: String,
    pub(crate) to: String,
    pub(crate) read: Read<T>,
    pub(crate) time_to_live: Option<Duration>,
    pub(crate) version: u32,
}

impl<T: 'static> Feed<T> {
    /// Reads Flink's state of this name as `T`, into a state of the same name.
    pub fn new(state: &str) -> Self
    where
        T: DeserializeOwned,
    {
        Self::try_converted(state, Ok)
    }

    /// Reads it as `Old`, and converts that.
    pub fn converted<Old: DeserializeOwned>(
        state: &str,
        convert: impl Fn(Old) -> T + 'static,
    ) -> Self {
        Self::try_converted(state, move |old| Ok(convert(old)))
    }

    /// Like [`converted`](Self::converted). An error fails the import, which names the key.
    pub fn try_converted<Old: DeserializeOwned>(
        state: &str,
        convert: impl Fn(Old) -> Result<T, Box<dyn std::error::Error + Send + Sync>> + 'static,
    ) -> Self {
        let (from, to) = (state.to_owned(), state.to_owned());
        Self { from, to, read: read_as(convert), time_to_live: None, version: 1 }
    }

    /// Gives our state another name. That of `process` and `fold` is `value`, and the table of
    /// `with_broadcast` is `table`.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { to: name.to_owned(), ..self }
    }

    /// The time to live that the state has in the Flink job. A savepoint does not hold it, so a state
    /// that has one is refused without this. What has expired is left out.
    #[must_use]
    pub fn time_to_live(self, time_to_live: Duration) -> Self {
        Self { time_to_live: Some(time_to_live), ..self }
    }

    /// The version of our state's `StateSpec`. It is 1 otherwise.
    #[must_use]
    pub fn version(self, version: u32) -> Self {
        Self { version, ..self }
    }
}

impl<T: DeserializeOwned + 'static> From<&str> for Feed<T> {
    fn from(state: &str) -> Self {
        Self::new(state)
    }
}

impl<T> fmt::Debug for Feed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed")
            .field("from", &self.from)
            .field("to", &self.to)
            .finish_non_exhaustive()
    }
}
