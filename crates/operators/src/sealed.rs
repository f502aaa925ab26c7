//! Keeps others from implementing our traits, which can then gain methods.

use holdpoint_runtime::{Data, Key, KeyedStream, Late, Sessions, Stream, Windowed, Windows};

pub trait Sealed {}

impl<K, T> Sealed for KeyedStream<K, T> {}

impl<T> Sealed for Stream<T> {}

/// Any kind of window in time.
pub trait Folds<K, T>: Sized {
    #[doc(hidden)]
    fn fold_and_merge<V: Data + Default + Clone>(
        self,
        name: &str,
        function: impl FnMut(&mut V, &T) + 'static,
        merge: impl FnMut(&mut V, &V) + 'static,
    ) -> (Stream<Windowed<K, V>>, Late<K, T>);
}

impl<K: Key, T: 'static> Folds<K, T> for Windows<K, T> {
    fn fold_and_merge<V: Data + Default + Clone>(
        self,
        name: &str,
        function: impl FnMut(&mut V, &T) + 'static,
        merge: impl FnMut(&mut V, &V) + 'static,
    ) -> (Stream<Windowed<K, V>>, Late<K, T>) {
        self.fold_merging(name, function, merge)
    }
}

impl<K: Key, T: 'static> Folds<K, T> for Sessions<K, T> {
    fn fold_and_merge<V: Data + Default + Clone>(
        self,
        name: &str,
        function: impl FnMut(&mut V, &T) + 'static,
        mut merge: impl FnMut(&mut V, &V) + 'static,
    ) -> (Stream<Windowed<K, V>>, Late<K, T>) {
        self.fold(name, function, move |value, later| merge(value, &later))
    }
}
