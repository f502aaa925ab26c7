//! The job's input, and what a run without faults makes of it, worked out with a plain map.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::dice::Dice;

/// Above the size below which keyed state folds a file into the next, so that chains form.
const BALLAST_BYTES: usize = 70_000;

#[derive(Clone, Debug)]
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

pub(crate) fn final_line(key: u32, account: &Account) -> String {
    format!("final key {key} sum {} of {:?}", account.sum, account.amounts)
}

/// How far a checkpoint reaches: its number of records, plus one once the final lines are out.
pub(crate) type Reach = usize;

#[derive(Debug)]
pub(crate) struct Workload {
    pub(crate) records: Vec<Record>,
    /// Each right line, with the least reach that includes it.
    pub(crate) lines: BTreeMap<String, Reach>,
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
        let records: Vec<_> = (0..length).map(record).collect();
        let (mut accounts, mut lines) = (BTreeMap::new(), BTreeMap::new());
        for record in &records {
            let Account { sum, amounts, .. } = apply(&mut accounts, record);
            lines.insert(update_line(record, sum, amounts.len()), record.index + 1);
        }
        for (key, account) in &accounts {
            lines.insert(final_line(*key, account), records.len() + 1);
        }
        Self { records, lines }
    }

    /// The state after the first `position` records.
    pub(crate) fn accounts(&self, position: usize) -> BTreeMap<u32, Account> {
        let mut accounts = BTreeMap::new();
        self.records[..position].iter().for_each(|record| drop(apply(&mut accounts, record)));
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
