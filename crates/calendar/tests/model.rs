//! Compares the windows of a time with a search through all that there are.

use std::time::Duration;

use holdpoint_calendar::Grid;
use proptest::prelude::*;

#[test]
fn a_time_is_in_the_windows_that_hold_it_and_have_not_ended() {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    let config = ProptestConfig { rng_seed, failure_persistence: None, ..Default::default() };
    let times = proptest::collection::vec((-60..60_i64, 0..20_i64), 1..10);
    proptest!(config, |(size in 1..20_i64, slide in 1..20_i64, offset in 0..40_i64, times in times)| {
        let [size_ms, slide_ms, offset_ms] = [size, slide, offset].map(|it| Duration::from_millis(it as u64));
        let mut grid = Grid::new((size_ms, slide_ms, offset_ms), None, false);
        for (time, lag) in times {
            let all = (-200..200).map(|index| offset + index * slide);
            let expected = all.filter(|start| *start <= time && time + lag < start + size);
            let found = grid.holding(time, time + lag).into_iter().flat_map(|run| grid.starts(run));
            prop_assert!(found.eq(expected));
        }
    });
}
