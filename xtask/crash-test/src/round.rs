use std::collections::BTreeMap;
use std::fmt;

/// One job, and the way in which it is disturbed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Round {
    pub(crate) name: &'static str,
    pub(crate) key: &'static str,
    pub(crate) sum: &'static str,
    pub(crate) window_hours: Option<i64>,
    /// With it, the input is three files that have some bad rows.
    pub(crate) lateness_hours: Option<i64>,
    pub(crate) updates: bool,
    pub(crate) disk: bool,
    /// Whether the keys are so long that state is restored on demand, and outgrows a small cache.
    pub(crate) long_keys: bool,
    /// Whether each start has another number of workers than the last.
    pub(crate) rescale: bool,
    pub(crate) processes: usize,
}

const CARRIER: Round = Round {
    name: "carrier",
    key: "carrier",
    sum: "dep_delay",
    window_hours: None,
    lateness_hours: None,
    updates: false,
    disk: false,
    long_keys: false,
    rescale: false,
    processes: 1,
};
const TAILNUM: Round = Round { name: "tailnum", key: "tailnum", sum: "arr_delay", ..CARRIER };
const DAILY: Round =
    Round { name: "daily", key: "origin", sum: "distance", window_hours: Some(24), ..CARRIER };
pub(crate) const UPDATES: Round = Round { name: "updates", updates: true, ..TAILNUM };

pub(crate) const ROUNDS: &[Round] = &[
    CARRIER,
    TAILNUM,
    DAILY,
    UPDATES,
    Round { name: "disk", disk: true, ..UPDATES },
    Round { name: "rescale", rescale: true, ..UPDATES },
    Round { name: "large", long_keys: true, rescale: true, ..UPDATES },
    Round { name: "evict", long_keys: true, rescale: true, disk: true, ..UPDATES },
    Round { name: "late", window_hours: Some(1), lateness_hours: Some(3), rescale: true, ..DAILY },
    Round { name: "cluster", processes: 3, ..UPDATES },
];

/// What a round has done so far.
#[derive(Debug)]
pub(crate) struct Tally {
    faults_left: u32,
    events: BTreeMap<&'static str, u32>,
    pub(crate) jobs: u32,
}

impl Tally {
    pub(crate) fn new(faults: u32) -> Self {
        Self { faults_left: faults, events: BTreeMap::new(), jobs: 0 }
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.faults_left == 0
    }

    pub(crate) fn fault(&mut self, what: &'static str) {
        self.faults_left -= 1;
        self.note(what);
    }

    pub(crate) fn note(&mut self, what: &'static str) {
        *self.events.entry(what).or_default() += 1;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} jobs", self.jobs)?;
        self.events.iter().try_for_each(|(what, count)| write!(f, ", {count} {what}"))
    }
}
