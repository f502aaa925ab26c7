use holdpoint_runtime::{Data, Key, KeyScope, KeyedContext, MapState, StateError, Timestamp};

/// A record's time, and its number among those of that time.
pub(super) type Place = (Timestamp, u64);

/// One key's records in the order of time, and those of one time in the order of arrival.
pub(super) struct Queue<T>(pub(super) MapState<Place, T>);

impl<T: Data> Queue<T> {
    pub(super) fn declare<K: Key>(
        context: &mut KeyedContext<'_, K>,
        name: &str,
    ) -> Result<Self, StateError> {
        context.map(name).map(Self)
    }

    /// Adds a record, and returns whether it is now the first.
    #[inline]
    pub(super) fn push<K: Key>(
        &self,
        scope: &mut KeyScope<'_, K>,
        time: Timestamp,
        record: T,
    ) -> Result<bool, StateError> {
        let mut before = self.0.last(scope)?.map(|(place, _)| *place);
        if before.is_some_and(|(last, _)| last > time) {
            before = self.0.last_in(scope, ..=(time, u64::MAX))?.map(|(place, _)| *place);
        }
        let number = before.filter(|before| before.0 == time).map_or(0, |(_, number)| number + 1);
        self.0.insert(scope, (time, number), record)?;
        Ok(before.is_none())
    }

    pub(super) fn first_time<K: Key>(
        &self,
        scope: &mut KeyScope<'_, K>,
    ) -> Result<Option<Timestamp>, StateError> {
        Ok(self.0.first(scope)?.map(|((time, _), _)| *time))
    }

    /// Takes the first record out, if its time `is_due`.
    #[inline]
    pub(super) fn pop_if<K: Key>(
        &self,
        scope: &mut KeyScope<'_, K>,
        is_due: impl FnOnce(Timestamp) -> bool,
    ) -> Result<Option<(Timestamp, T)>, StateError> {
        match self.0.first(scope)?.map(|(place, _)| *place) {
            Some(place) if is_due(place.0) => {
                Ok(self.0.remove(scope, &place)?.map(|it| (place.0, it)))
            }
            _ => Ok(None),
        }
    }
}
