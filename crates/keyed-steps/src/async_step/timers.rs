use std::collections::BTreeSet;

use holdpoint_core::Timestamp;
use holdpoint_keyed_state::{Key, KeyedState, StateError, TimeDomain};

use super::task::Hashed;

/// The most timers that fire side by side.
const WAVE: usize = 1024;

/// The earliest due timer of each of some keys.
///
/// They stay set: a timer's task takes it out once it holds the key, so a record that runs first
/// can still cancel it. A key's next timer waits for a later wave, since this one may set an earlier.
pub(super) fn next_wave<K: Key>(
    state: &mut KeyedState<K>,
    domain: TimeDomain,
    up_to: Timestamp,
) -> Result<Vec<(Hashed<K>, Timestamp)>, StateError> {
    let (mut popped, mut hashes) = (Vec::new(), BTreeSet::new());
    // Timers that are passed over cost time too, so they are kept in proportion.
    while hashes.len() < WAVE
        && popped.len() <= 4 * hashes.len()
        && let Some(timer) = state.pop_timer(domain, up_to)?
    {
        popped.push((hashes.insert(timer.hash), timer));
    }
    let mut wave = Vec::with_capacity(hashes.len());
    for (is_first_of_key, timer) in popped {
        state.set_timer(domain, timer.hash, &timer.key, timer.at)?;
        if is_first_of_key {
            wave.push((Hashed { hash: timer.hash, key: timer.key }, timer.at));
        }
    }
    Ok(wave)
}
