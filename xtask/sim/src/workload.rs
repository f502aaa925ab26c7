//! The job's input, and what a run without faults makes of it, worked out with a plain map.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::dice::Dice;

/// Above the size below which keyed state folds a file into the next, so that chains form.
const BALLAST_BYTES: usize = 70_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) index: usize,
    pub(crate) key: u32,
    /// Zero forgets the key.
    pub(crate) amount: u64,
    pub(crate) ballast: Option<Arc<str>>,
}

/// All that is kept for one key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Account {
    pub(crate) sum: u64,
    pub(crate) amounts: Vec<u64>,
    pub(crate) ballast: Option<Arc<str>>,
}

pub(crate) fn update_line(record: &Record, sum: u64, amounts: usize) -> String {
    format!("record {} key {} sum {sum} of {amounts}", record.index, record.key)
}

pub(crate) fn final_line(key: u32, sum: u64, amounts: &[u64]) -> String {
    format!("final key {key} sum {sum} of {amounts:?}")
}

/// How far a checkpoint has come.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reach {
    /// The number of records, for each partition.
    pub(crate) read: Vec<usize>,
    pub(crate) has_finished: bool,
}

/// What a line of output comes of.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cause {
    Record { partition: usize, offset: usize },
    Finish,
}

impl Reach {
    pub(crate) fn includes(&self, cause: Cause) -> bool {
        match cause {
            Cause::Record { partition, offset } => self.read.get(partition) > Some(&offset),
            Cause::Finish => self.has_finished,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Workload {
    /// Each key is in one partition, so no order among them changes a line.
    pub(crate) partitions: Vec<Vec<Record>>,
    /// Every right line.
    pub(crate) lines: BTreeMap<String, Cause>,
}

impl Workload {
    pub(crate) fn new(dice: &Dice, scale: u64) -> Self {
        let (keys, ballasted) = (dice.number(1..=12), dice.chance(1.0 / 40.0));
        let record = |index| Record {
            index,
            key: dice.number(..keys) as u32,
            amount: dice.number(..8),
            ballast: (ballasted && dice.chance(0.08)).then(|| {
                let mut noise = fastrand::Rng::with_seed(dice.number(..));
                (0..BALLAST_BYTES).map(|_| noise.alphanumeric()).collect::<String>().into()
            }),
        };
        let length = if dice.chance(0.02) { 0 } else { dice.number(6..=24 * scale) as usize };
        let mut partitions = vec![Vec::new(); dice.number(1..=3) as usize];
        let (mut accounts, mut lines) = (BTreeMap::new(), BTreeMap::new());
        for record in (0..length).map(record) {
            let Account { sum, amounts, .. } = apply(&mut accounts, &record);
            let partition = record.key as usize % partitions.len();
            let cause = Cause::Record { partition, offset: partitions[partition].len() };
            lines.insert(update_line(&record, sum, amounts.len()), cause);
            partitions[partition].push(record);
        }
        for (key, account) in &accounts {
            lines.insert(final_line(*key, account.sum, &account.amounts), Cause::Finish);
        }
        Self { partitions, lines }
    }

    /// The state after the records within `reach`.
    pub(crate) fn accounts(&self, reach: &Reach) -> BTreeMap<u32, Account> {
        let mut accounts = BTreeMap::new();
        for (records, read) in self.partitions.iter().zip(&reach.read) {
            records[..*read].iter().for_each(|record| drop(apply(&mut accounts, record)));
        }
        accounts
    }
}

fn apply(accounts: &mut BTreeMap<u32, Account>, record: &Record) -> Account {
    if record.amount == 0 {
        accounts.remove(&record.key);
        return Account::default();
    }
    let account = accounts.entry(record.key).or_default();
    account.sum += record.amount;
    account.amounts.push(record.amount);
    account.ballast = record.ballast.clone().or(account.ballast.take());
    account.clone()
}
