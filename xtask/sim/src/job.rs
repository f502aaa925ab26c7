//! The job that runs: a partitioned source, a keyed step with an async hook, and the file sink.

use std::sync::Arc;
use std::time::Duration;

use holdpoint_connector_file::FileSink;
use holdpoint_core::Clock;
use holdpoint_operator_async_snapshot::{HookContext, HookError};
use holdpoint_streams::{Flow, KeyScope, KeyedContext, KeyedOperator, ListState, ValueState};
use holdpoint_worker::api::{
    BoxError, Output, ReadStatus, Source, SourceContext, SourceOutput, SourceReader,
};

use crate::machine::Machine;
use crate::workload::{Record, final_line, update_line};
use crate::world::{Hazard, OUTPUT};

pub(crate) const SOURCE: &str = "input";
pub(crate) const ACCOUNTS: &str = "accounts";
pub(crate) const SINK: &str = "output";

/// More than a checkpoint's description holds, so that it becomes a private file.
const ATTACHMENT_BYTES: usize = 66_000;

/// A partition, and how many of its records have been read.
pub(crate) type Position = (usize, usize);

pub(crate) fn steps(flow: &Flow, machine: &Machine) {
    let sink = FileSink::new(OUTPUT, "txt", |line: &String, bytes| {
        bytes.extend(line.bytes().chain(*b"\n"));
        Ok(())
    });
    let own = machine.clone();
    flow.source(SOURCE, Partitions(machine.clone()))
        .key_by(|record| record.key)
        .operator(ACCOUNTS, move |context| Accounts::open(context, own))
        .sink(SINK, sink.file_system(Arc::new(machine.clone())));
}

struct Partitions(Machine);

impl Source for Partitions {
    type Record = Record;
    type Position = Position;
    type Reader = Reader;

    fn open(
        self,
        context: &mut SourceContext<'_>,
        saved: Vec<Position>,
    ) -> Result<Reader, BoxError> {
        let all = 0..self.0.world.workload.partitions.len();
        let resumed = |own| saved.iter().copied().find(|(it, _)| *it == own).unwrap_or((own, 0));
        let positions = all.filter(|it| context.owns(*it as u64)).map(resumed).collect();
        Ok(Reader { machine: self.0, positions, due: Duration::ZERO })
    }
}

struct Reader {
    machine: Machine,
    positions: Vec<Position>,
    due: Duration,
}

impl SourceReader for Reader {
    type Record = Record;
    type Position = Position;

    fn read(&mut self, out: &mut SourceOutput<Record>) -> Result<ReadStatus, BoxError> {
        let world = &self.machine.world;
        // With new output, the wrong folder would be the right one from then on.
        if self.machine.launch.is_unmounted {
            return Ok(ReadStatus::Wait(Duration::from_secs(1)));
        }
        let (now, partitions) = (world.clock.elapsed(), &world.workload.partitions);
        let mut open: Vec<_> =
            self.positions.iter_mut().filter(|(it, read)| *read < partitions[*it].len()).collect();
        if open.is_empty() {
            return Ok(ReadStatus::End);
        }
        if self.due <= now {
            let picked = world.dice.number(..open.len() as u64) as usize;
            let (partition, read) = open.swap_remove(picked);
            out.push(partitions[*partition][*read].clone());
            *read += 1;
            self.due = now + world.dice.millis(..if world.dice.chance(0.4) { 2 } else { 50 });
        }
        Ok(ReadStatus::Wait(self.due - now))
    }

    fn positions(&mut self) -> Vec<Position> {
        self.positions.clone()
    }
}

struct Accounts {
    sum: ValueState<u64>,
    amounts: ListState<u64>,
    ballast: ValueState<Arc<str>>,
}

impl Accounts {
    fn open(context: &mut KeyedContext<'_, u32>, machine: Machine) -> Result<Self, BoxError> {
        context.attachments()?;
        let world = machine.world;
        context.hook(async move |_: &mut Vec<()>, context: &HookContext| {
            world.pause().await;
            if world.strikes(Hazard::HookError) {
                world.count("hook errors");
                return Err(HookError::retriable("the hook fails"));
            }
            if world.dice.chance(0.03) {
                context.attach(vec![0; ATTACHMENT_BYTES]);
            }
            Ok(())
        });
        let (sum, amounts) = (context.value("sum")?, context.list("amounts")?);
        Ok(Self { sum, amounts, ballast: context.value("ballast")? })
    }
}

impl KeyedOperator<u32, Record> for Accounts {
    type Output = String;

    fn process(
        &mut self,
        record: Record,
        scope: &mut KeyScope<'_, u32>,
        out: &mut Output<String>,
    ) -> Result<(), BoxError> {
        if record.amount == 0 {
            self.sum.remove(scope)?;
            self.amounts.clear(scope)?;
            self.ballast.remove(scope)?;
            out.emit(update_line(&record, 0, 0));
            return Ok(());
        }
        if let Some(ballast) = &record.ballast {
            self.ballast.set(scope, ballast.clone())?;
        }
        self.amounts.push(scope, record.amount)?;
        let amounts = self.amounts.get(scope)?.len();
        let sum = self.sum.get_or_default(scope)?;
        *sum += record.amount;
        out.emit(update_line(&record, *sum, amounts));
        Ok(())
    }

    fn finish(
        &mut self,
        scope: &mut KeyScope<'_, u32>,
        out: &mut Output<String>,
    ) -> Result<(), BoxError> {
        let (key, sum) = (*scope.key(), self.sum.get(scope)?.copied().unwrap_or_default());
        out.emit(final_line(key, sum, self.amounts.get(scope)?));
        Ok(())
    }
}
