//! The conformance kit passes connectors that follow the guide, and catches those that do not.

use std::collections::BTreeMap;

use holdpoint::conformance::{check_sink, check_source};
use holdpoint::{
    BoxError, CheckpointId, Epoch, HookContext, HookError, Publisher, ReadStatus, Sink, SinkWriter,
    Source, SourceContext, SourceOutput, SourceReader, StepContext,
};

use crate::support::Watched;

#[derive(Clone, Copy, Debug, PartialEq)]
enum SinkFlaw {
    DiscardsAsItOpens,
    DiscardsItsOwnEpoch,
    PublishesAgain,
    ShowsAsItPrepares,
}

type Name = (Epoch, usize, CheckpointId);

#[derive(Default)]
struct Outside {
    staged: BTreeMap<Name, Vec<u64>>,
    visible: Vec<u64>,
}

/// Stages output outside, and takes what is no longer staged for published. It is its own two halves.
#[derive(Clone)]
struct Staging {
    outside: Watched<Outside>,
    flaw: Option<SinkFlaw>,
    writer: (Epoch, usize),
}

impl Sink<u64> for Staging {
    type Writer = Self;
    type Publisher = Self;

    fn open(mut self, context: &mut StepContext) -> Result<(Self, Self), BoxError> {
        self.writer = (context.epoch(), context.worker());
        if self.flaw == Some(SinkFlaw::DiscardsAsItOpens) {
            self.discard_stale()?;
        }
        Ok((self.clone(), self))
    }
}

impl SinkWriter<u64> for Staging {
    type Sealed = Name;

    fn write(&mut self, records: Vec<u64>) -> Result<(), BoxError> {
        let open = (self.writer.0, self.writer.1, CheckpointId::new(0));
        self.outside.with(|outside| outside.staged.entry(open).or_default().extend(records));
        Ok(())
    }

    fn seal(&mut self, id: CheckpointId) -> Result<Option<Name>, BoxError> {
        let (epoch, worker) = self.writer;
        Ok(self.outside.with(|outside| {
            let records = outside.staged.remove(&(epoch, worker, CheckpointId::new(0)))?;
            outside.staged.insert((epoch, worker, id), records);
            Some((epoch, worker, id))
        }))
    }
}

impl Publisher for Staging {
    type Sealed = Name;
    type Commit = Name;

    fn prepare(&mut self, name: &mut Name, _: &HookContext) -> Result<Name, HookError> {
        if self.flaw == Some(SinkFlaw::ShowsAsItPrepares) {
            self.publish(name).map_err(HookError::fatal)?;
        }
        Ok(*name)
    }

    fn publish(&mut self, name: &Name) -> Result<(), BoxError> {
        self.outside.with(|Outside { staged, visible }| match self.flaw {
            Some(SinkFlaw::PublishesAgain) => {
                visible.extend(staged.get(name).into_iter().flatten())
            }
            _ => visible.extend(staged.remove(name).into_iter().flatten()),
        });
        Ok(())
    }

    /// The obvious code: all that lower epochs have staged goes, whichever worker wrote it.
    fn discard_stale(&mut self) -> Result<(), BoxError> {
        let keeps =
            |epoch| epoch >= self.writer.0 && self.flaw != Some(SinkFlaw::DiscardsItsOwnEpoch);
        self.outside.with(|outside| outside.staged.retain(|name, _| keeps(name.0)));
        Ok(())
    }
}

fn check_staging(flaw: Option<SinkFlaw>) -> Result<(), String> {
    let outside = Watched::<Outside>::default();
    let sink = Staging { outside: outside.clone(), flaw, writer: (Epoch::new(1), 0) };
    let visible = || Ok(outside.with(|outside| outside.visible.clone()));
    check_sink(|| sink.clone(), |number| number, visible).map_err(|error| error.to_string())
}

#[test]
fn a_sink_that_discards_all_that_lower_epochs_staged_loses_nothing() {
    check_staging(None).unwrap();
}

#[test]
fn each_flaw_of_a_sink_is_caught() {
    for (flaw, fault) in [
        (SinkFlaw::DiscardsAsItOpens, "is lost"),
        (SinkFlaw::DiscardsItsOwnEpoch, "is lost"),
        (SinkFlaw::PublishesAgain, "appears twice"),
        (SinkFlaw::ShowsAsItPrepares, "should not yet"),
    ] {
        let violation = check_staging(Some(flaw)).expect_err(fault);
        assert!(violation.contains(fault), "{flaw:?}: {violation}");
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum SourceFlaw {
    SavesTheLastRecordRead,
    SavesWhatItHasPrefetched,
    KeepsOnlyPositionsThatMoved,
}

const LANES: u64 = 6;
const NUMBERS: u64 = 600;

/// The numbers below [`NUMBERS`], in lanes. A position is a lane's next number.
struct Lanes {
    flaw: Option<SourceFlaw>,
    /// Each lane's position at the start, and now.
    next: Vec<(u64, u64)>,
}

impl Source for Lanes {
    type Record = u64;
    type Position = u64;
    type Reader = Self;

    fn open(self, context: &mut SourceContext<'_>, saved: Vec<u64>) -> Result<Self, BoxError> {
        let position = |lane| saved.iter().copied().find(|it| it % LANES == lane).unwrap_or(lane);
        let own = (0..LANES).filter(|lane| context.owns(*lane)).map(position);
        Ok(Self { next: own.map(|next| (next, next)).collect(), ..self })
    }
}

impl SourceReader for Lanes {
    type Record = u64;
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<u64>) -> Result<ReadStatus, BoxError> {
        let Some((_, next)) = self.next.iter_mut().find(|(_, next)| *next < NUMBERS) else {
            return Ok(ReadStatus::End);
        };
        while out.wanted() > 0 && *next < NUMBERS {
            out.push(*next);
            *next += LANES;
        }
        Ok(ReadStatus::More)
    }

    fn positions(&mut self) -> Vec<u64> {
        let position = |&(first, next): &(u64, u64)| match self.flaw {
            Some(SourceFlaw::SavesTheLastRecordRead) if next > first => Some(next - LANES),
            Some(SourceFlaw::SavesWhatItHasPrefetched) if next > first => Some(next + LANES),
            Some(SourceFlaw::KeepsOnlyPositionsThatMoved) if next == first => None,
            _ => Some(next),
        };
        self.next.iter().filter_map(position).collect()
    }
}

#[test]
fn a_right_source_passes_and_each_flaw_of_one_is_caught() {
    let expected: Vec<_> = (0..NUMBERS).collect();
    let check = |flaw| check_source(|| Lanes { flaw, next: Vec::new() }, &expected);
    check(None).unwrap();
    for (flaw, fault) in [
        (SourceFlaw::SavesTheLastRecordRead, "appears twice"),
        (SourceFlaw::SavesWhatItHasPrefetched, "is lost"),
        (SourceFlaw::KeepsOnlyPositionsThatMoved, "appears twice"),
    ] {
        let violation = check(Some(flaw)).expect_err(fault).to_string();
        assert!(violation.contains(fault), "{flaw:?}: {violation}");
    }
}
