//! Fetches the state of coming records into the processor's cache, so that their misses overlap.

use holdpoint_keyed_state::KeyedState;

use crate::exchange::Keyed;
use crate::{Data, Key, ValueState};

/// How many records ahead state is fetched.
const DISTANCE: usize = 16;
/// A state of unknown type costs a dynamic call, which this many records share.
const GROUP: usize = 8;

/// The states that a step is expected to use for each record.
pub(super) trait Lookahead: Copy + 'static {
    /// Called before each record, with those that follow it.
    fn prefetch<K: Key, T>(self, state: &KeyedState<K>, rest: &[Keyed<K, T>]);
}

#[derive(Clone, Copy)]
pub(super) struct AllStates;

impl Lookahead for AllStates {
    #[inline(always)]
    fn prefetch<K: Key, T>(self, state: &KeyedState<K>, rest: &[Keyed<K, T>]) {
        if rest.len().is_multiple_of(GROUP)
            && let Some(ahead) = rest.get(DISTANCE - GROUP..DISTANCE)
        {
            state.prefetch(&std::array::from_fn::<_, GROUP, _>(|index| ahead[index].hash));
        }
    }
}

impl<V: Data> Lookahead for ValueState<V> {
    #[inline(always)]
    fn prefetch<K: Key, T>(self, state: &KeyedState<K>, rest: &[Keyed<K, T>]) {
        if let Some(ahead) = rest.get(DISTANCE) {
            self.0.prefetch(state, ahead.hash);
        }
    }
}
