//! The two ways to hold one key's open windows.
//!
//! A *pane* is the value of the records that fall into exactly the same windows. A record changes one
//! pane, and a window is merged from its panes when it closes.
//!
//! ```text
//! panes     | a | b | c | d |
//! windows   [ a + b + c )
//!               [ b + c + d )
//! ```
//!
//! A record that is late for its first windows is in fewer of them, and so in a pane of its own.

use holdpoint_calendar::{Grid, Run};
use holdpoint_keyed_state::{Data, Key, StateError};

use super::closing;
use crate::keyed::{KeyScope, MapState};

pub(super) type Merge<V> = Box<dyn FnMut(&mut V, &V)>;

pub(super) enum Open<V> {
    /// By their start. Each has a timer at its end.
    Windows(MapState<i64, V>),
    /// By the windows that they are in. The first of those that is open has a timer at its end.
    Panes(MapState<Run, V>, Merge<V>),
}

impl<V: Data + Default + Clone> Open<V> {
    /// Has `fold` add a record to the windows in `run`. It is told the start of each window, unless
    /// there are panes.
    #[inline]
    pub(super) fn add<K: Key>(
        &mut self,
        run: Run,
        grid: &Grid,
        scope: &mut KeyScope<'_, K>,
        mut fold: impl FnMut(i64, &mut V),
    ) -> Result<(), StateError> {
        let make = |is_new: &mut bool| {
            *is_new = true;
            V::default()
        };
        match self {
            Self::Windows(windows) => grid.starts(run).rev().try_for_each(|start| {
                let mut is_new = false;
                fold(start, windows.get_or_insert_with(scope, start, || make(&mut is_new))?);
                if is_new { scope.set_timer(closing(grid, start)) } else { Ok(()) }
            }),
            Self::Panes(panes, _) => {
                let mut is_new = false;
                fold(run.0, panes.get_or_insert_with(scope, run, || make(&mut is_new))?);
                if is_new { scope.set_timer(closing(grid, run.1)) } else { Ok(()) }
            }
        }
    }

    /// The value of a window that has not closed, if it has records.
    pub(super) fn value<K: Key>(
        &mut self,
        start: i64,
        grid: &Grid,
        scope: &mut KeyScope<'_, K>,
    ) -> Result<Option<V>, StateError> {
        match self {
            Self::Windows(windows) => Ok(windows.get(scope, &start)?.cloned()),
            Self::Panes(panes, merge) => {
                Ok(merged(*panes, merge, start, grid, scope)?.map(|it| it.0))
            }
        }
    }

    /// Closes a window, once, and returns its value if it has records.
    pub(super) fn close<K: Key>(
        &mut self,
        start: i64,
        grid: &Grid,
        scope: &mut KeyScope<'_, K>,
    ) -> Result<Option<V>, StateError> {
        let (panes, merge) = match self {
            Self::Windows(windows) => return windows.remove(scope, &start),
            Self::Panes(panes, merge) => (*panes, merge),
        };
        let Some((value, [oldest, newest])) = merged(panes, merge, start, grid, scope)? else {
            return Ok(None);
        };
        if newest > start {
            scope.set_timer(closing(grid, start + grid.slide))?;
        }
        while oldest <= start && panes.first(scope)?.is_some_and(|(run, _)| run.0 <= start) {
            panes.pop_first(scope)?;
        }
        Ok(Some(value))
    }

    /// The windows of the value that is needed for the shortest time.
    pub(super) fn oldest<K: Key>(
        &self,
        scope: &mut KeyScope<'_, K>,
    ) -> Result<Option<Run>, StateError> {
        Ok(match self {
            Self::Windows(windows) => windows.first(scope)?.map(|(start, _)| (*start, *start)),
            Self::Panes(panes, _) => panes.first(scope)?.map(|(run, _)| *run),
        })
    }
}

/// A window's value, with the last windows of its oldest and of its newest pane.
fn merged<K: Key, V: Data + Clone>(
    panes: MapState<Run, V>,
    merge: &mut Merge<V>,
    start: i64,
    grid: &Grid,
    scope: &mut KeyScope<'_, K>,
) -> Result<Option<(V, [i64; 2])>, StateError> {
    let near = panes.range(scope, (start, i64::MIN)..=(grid.end(start), i64::MAX))?;
    let mut within = near.filter(|((_, first), _)| *first <= start);
    let Some((&(oldest, _), value)) = within.next() else { return Ok(None) };
    let (mut value, mut newest) = (value.clone(), oldest);
    for (&(last, _), pane) in within {
        merge(&mut value, pane);
        newest = last;
    }
    Ok(Some((value, [oldest, newest])))
}
