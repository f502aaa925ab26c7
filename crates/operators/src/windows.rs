//! Operators by window, each of which is a fold that can merge.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::rc::Rc;

use holdpoint_runtime::{Data, Either, Key, Late, Sessions, Stream, Windowed, Windows};

use crate::sealed::Folds;
use crate::top::Top;

/// A window step's results, and its late records.
type Results<K, V, T> = (Stream<Windowed<K, V>>, Late<K, T>);

/// Rankings, deduplication and distinct counts for each key and window. It is implemented for
/// [`Windows`] and [`Sessions`] alone, with all their options.
///
/// Each method returns the results and the late records, as [`Windows::fold`] does.
pub trait WindowsExt<K: Key, T: 'static>: Folds<K, T> {
    /// The records with the highest scores, highest first. For results that do not depend on the order
    /// of arrival, give no two records one score, or ask for [ties](Top::with_ties).
    #[must_use = "the records of an unused stream are thrown away"]
    fn top<S: Ord>(
        self,
        name: &str,
        top: impl Into<Top>,
        score: impl Fn(&T) -> S + 'static,
    ) -> Results<K, Vec<T>, T>
    where
        T: Data + Clone,
    {
        let top = top.into();
        let offer = Rc::new(move |best: &mut Vec<T>, record: &T| {
            if let Some(place) = top.place(best, &score, &score(record), |_| true) {
                top.insert(best, &score, place, record.clone());
            }
        });
        let add = Rc::clone(&offer);
        self.fold_and_merge(
            name,
            move |best, record| add(best, record),
            move |best, later: &Vec<T>| later.iter().for_each(|record| offer(best, record)),
        )
    }

    /// The one record that is first by `order`, such as its time.
    #[must_use = "the records of an unused stream are thrown away"]
    fn first_by<S: Ord>(self, name: &str, order: impl Fn(&T) -> S + 'static) -> Results<K, T, T>
    where
        T: Data + Clone,
    {
        self.last_by(name, move |record| Reverse(order(record)))
    }

    /// The one record that is last by `order`.
    #[must_use = "the records of an unused stream are thrown away"]
    fn last_by<S: Ord>(self, name: &str, order: impl Fn(&T) -> S + 'static) -> Results<K, T, T>
    where
        T: Data + Clone,
    {
        let (results, late) = self.top(name, 1, order);
        let only =
            |mut window: Windowed<K, Vec<T>>| window.value.pop().map(|it| window.map(|_| it));
        (results.filter_map(only), late)
    }

    /// The exact number of different values. They are all in the window's one value, so a checkpoint
    /// writes them whole if the window has had a record since the last.
    #[must_use = "the records of an unused stream are thrown away"]
    fn count_distinct<D: Key + Ord>(
        self,
        name: &str,
        value_of: impl Fn(&T) -> D + 'static,
    ) -> Results<K, u64, T> {
        let (results, late) = self.fold_and_merge(
            name,
            move |seen: &mut BTreeSet<D>, record| _ = seen.insert(value_of(record)),
            |seen, later| seen.extend(later.iter().cloned()),
        );
        (results.map(|window| window.map(|seen| seen.len() as u64)), late)
    }
}

impl<K: Key, T: 'static> WindowsExt<K, T> for Windows<K, T> {}

impl<K: Key, T: 'static> WindowsExt<K, T> for Sessions<K, T> {}

/// Joins the records of two [connected](holdpoint_runtime::KeyedStream::connect) streams that share a
/// key and a window, as in `left.connect(right).tumbling(size).inner_join(..)`.
///
/// Each method returns the results and the late records, as [`Windows::fold`] does. An early or late
/// firing emits all of a window's pairs again.
pub trait WindowJoinExt<K: Key, L: Data + Clone, R: Data + Clone>: Folds<K, Either<L, R>> {
    /// Emits what `combine` makes of each pair.
    #[must_use = "the records of an unused stream are thrown away"]
    fn inner_join<O: 'static>(
        self,
        name: &str,
        mut combine: impl FnMut(&K, &L, &R) -> O + 'static,
    ) -> Results<K, O, Either<L, R>> {
        join(self, name, move |key, left, right| Some(combine(key, left?, right?)))
    }

    /// Also emits each left record that has no partner.
    #[must_use = "the records of an unused stream are thrown away"]
    fn left_join<O: 'static>(
        self,
        name: &str,
        mut combine: impl FnMut(&K, &L, Option<&R>) -> O + 'static,
    ) -> Results<K, O, Either<L, R>> {
        join(self, name, move |key, left, right| Some(combine(key, left?, right)))
    }

    /// Also emits each record of either side that has no partner.
    #[must_use = "the records of an unused stream are thrown away"]
    fn full_join<O: 'static>(
        self,
        name: &str,
        mut combine: impl FnMut(&K, Option<&L>, Option<&R>) -> O + 'static,
    ) -> Results<K, O, Either<L, R>> {
        join(self, name, move |key, left, right| Some(combine(key, left, right)))
    }
}

impl<K: Key, L: Data + Clone, R: Data + Clone> WindowJoinExt<K, L, R> for Windows<K, Either<L, R>> {}

impl<K: Key, L: Data + Clone, R: Data + Clone> WindowJoinExt<K, L, R>
    for Sessions<K, Either<L, R>>
{
}

fn join<K: Key, L: Data + Clone, R: Data + Clone, O: 'static>(
    windows: impl Folds<K, Either<L, R>>,
    name: &str,
    mut combine: impl FnMut(&K, Option<&L>, Option<&R>) -> Option<O> + 'static,
) -> Results<K, O, Either<L, R>> {
    let (sides, late) = windows.fold_and_merge(
        name,
        |(lefts, rights): &mut (Vec<L>, Vec<R>), record| match record {
            Either::Left(left) => lefts.push(left.clone()),
            Either::Right(right) => rights.push(right.clone()),
        },
        |(lefts, rights), later| {
            lefts.extend_from_slice(&later.0);
            rights.extend_from_slice(&later.1);
        },
    );
    let pairs = sides.flat_map(move |mut window| {
        let ((lefts, rights), mut pairs) = (std::mem::take(&mut window.value), Vec::new());
        let window = window.map(drop);
        for left in or_none(&lefts) {
            let values = or_none(&rights).filter_map(|right| combine(&window.key, left, right));
            pairs.extend(values.map(|value| window.clone().map(|()| value)));
        }
        pairs
    });
    (pairs, late)
}

/// Each record, or one `None` if there are none.
fn or_none<T>(records: &[T]) -> impl Iterator<Item = Option<&T>> {
    records.iter().map(Some).chain(records.is_empty().then_some(None))
}
