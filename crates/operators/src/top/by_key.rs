use holdpoint_runtime::{BoxError, Data, Key, KeyScope, KeyedOperator, Output, ValueState};
use serde::{Deserialize, Serialize};

use super::Top;

/// The record that now holds one of a key's ranks: see [`top`](crate::KeyedStreamExt::top).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ranked<K, T> {
    /// The key.
    pub key: K,
    /// 1 for the highest score.
    pub rank: usize,
    /// The record.
    pub record: T,
}

pub(crate) struct TopByKey<T, F, G> {
    /// Highest first.
    pub(crate) best: ValueState<Vec<T>>,
    pub(crate) top: Top,
    pub(crate) score: F,
    pub(crate) result: G,
}

impl<K: Key, T: Data, S: Ord, O: 'static, F, G> KeyedOperator<K, T> for TopByKey<T, F, G>
where
    F: Fn(&T) -> S + 'static,
    G: FnMut(&K, usize, &T) -> O + 'static,
{
    type Output = O;

    #[inline]
    fn process(
        &mut self,
        record: T,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        // Most records do not rank, and those must not count as a change of the state.
        let (key, best) = (scope.key(), self.best.get(scope)?.map_or(&[][..], Vec::as_slice));
        let Some(place) = self.top.place(best, &self.score, &(self.score)(&record), |_| true)
        else {
            return Ok(());
        };
        let best = self.best.get_or_default(scope)?;
        self.top.insert(best, &self.score, place, record);
        for (rank, record) in (place + 1..).zip(&best[place..]) {
            out.emit((self.result)(key, rank, record));
        }
        Ok(())
    }
}
