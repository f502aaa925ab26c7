//! What a round must publish, worked out in one pass.

use std::collections::BTreeMap;
use std::fmt::Debug;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use crate::flights::Flights;
use crate::round::Round;

/// A key, and the start of a window if there are windows.
pub(crate) type Group = (String, Option<Timestamp>);
/// A count and a sum.
pub(crate) type Totals = (u64, Option<i64>);

/// The rows that enter no total.
#[derive(Debug, Default)]
pub(crate) struct SetAside {
    /// Key, time and value.
    pub(crate) late: Vec<(String, Timestamp, Option<i64>)>,
    /// File, line and text.
    pub(crate) rejected: Vec<(String, u64, String)>,
}

#[derive(Debug, Default)]
pub(crate) struct Model {
    values: BTreeMap<Group, Vec<Option<i64>>>,
    set_aside: SetAside,
}

impl Model {
    pub(crate) fn add(&mut self, round: &Round, file: &Flights) -> Result<()> {
        const HOUR: i64 = 3600;
        let [key, sum, time] = [round.key, round.sum, "time_hour"].map(|name| file.column(name));
        let (key, sum, time, mut highest) = (key?, sum?, time?, 0);
        for (line, row) in (2..).zip(&file.rows) {
            let cells: Vec<&str> = row.split(',').collect();
            let (key, value) = (cells[key].to_owned(), cells[sum].parse().ok());
            if value.is_none() && cells[sum] != "NA" {
                self.set_aside.rejected.push((file.path.display().to_string(), line, row.clone()));
                continue;
            }
            let mut window = None;
            if let Some(size) = round.window_hours.map(|hours| hours * HOUR) {
                let time: Timestamp = cells[time].parse()?;
                let start = time.as_second() / size * size;
                highest = highest.max(time.as_second());
                if round.lateness_hours.is_some_and(|hours| start + size <= highest - hours * HOUR)
                {
                    self.set_aside.late.push((key, time, value));
                    continue;
                }
                window = Some(Timestamp::from_second(start)?);
            }
            self.values.entry((key, window)).or_default().push(value);
        }
        Ok(())
    }

    pub(crate) fn check(
        mut self,
        round: &Round,
        mut results: BTreeMap<Group, Vec<Totals>>,
        mut set_aside: SetAside,
    ) -> Result<()> {
        let is_mixed = !self.set_aside.late.is_empty() && !self.set_aside.rejected.is_empty();
        ensure!(is_mixed || round.lateness_hours.is_none(), "this input has no late rows to test");
        for (group, mut values) in self.values {
            let mut found = results.remove(&group).unwrap_or_default();
            found.sort_unstable();
            let sum = values.iter().flatten().copied().reduce(|sum, value| sum + value);
            let totals = (values.len() as u64, sum);
            ensure!(
                found.last() == Some(&totals),
                "{group:?} has {:?}, not {totals:?}",
                found.last()
            );
            let first = if round.updates { 1 } else { totals.0 };
            let mut counts: Vec<u64> = found.iter().map(|(count, _)| *count).collect();
            same(
                &format!("counts of {group:?}"),
                &mut counts,
                &mut Vec::from_iter(first..=totals.0),
            )?;
            if round.updates {
                // Rows may come in any order, but each update must have added one of them.
                let sums = || found.iter().map(|(_, sum)| sum.unwrap_or(0));
                let steps =
                    sums().zip([0].into_iter().chain(sums())).map(|(now, before)| now - before);
                let mut values: Vec<_> = values.drain(..).map(|value| value.unwrap_or(0)).collect();
                same(&format!("steps of {group:?}"), &mut Vec::from_iter(steps), &mut values)?;
            }
        }
        ensure!(results.is_empty(), "{:?} is in no input row", results.keys().next());
        same("late rows", &mut set_aside.late, &mut self.set_aside.late)?;
        same("rejected rows", &mut set_aside.rejected, &mut self.set_aside.rejected)
    }
}

fn same<T: Ord + Debug>(what: &str, found: &mut [T], expected: &mut [T]) -> Result<()> {
    found.sort_unstable();
    expected.sort_unstable();
    let places = 0..found.len().max(expected.len());
    if let Some(at) = places.into_iter().find(|&at| found.get(at) != expected.get(at)) {
        bail!("the {what} have {:?} where {:?} belongs", found.get(at), expected.get(at));
    }
    Ok(())
}
