use holdpoint_flink_values::Value;

/// One item of state: a value, an item of a list or a map, or a timer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry {
    /// Its state's place in [`Operator::states`](crate::Operator::states).
    pub state: usize,
    /// The subtask that held it.
    pub subtask: u32,
    /// The key, if the state is keyed.
    pub key: Option<Value>,
    /// The window that it belongs to.
    pub namespace: Namespace,
    /// Its key within a map or within broadcast state.
    pub map_key: Option<Value>,
    /// The value or the item. For a timer, its time in milliseconds.
    pub value: Value,
    /// With a time to live, when that last began, in milliseconds. The item may have expired since.
    pub last_access: Option<i64>,
    /// False if it goes on with the list or the map of the entry before it.
    pub is_first: bool,
}

/// The window that an [`Entry`] belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Namespace {
    /// None.
    None,
    /// A window of time.
    Window {
        /// Its first millisecond.
        start: i64,
        /// The first millisecond after it.
        end: i64,
    },
    /// The window that spans all time, as count windows use it.
    GlobalWindow,
}
