//! The job that wrote `tests/version-1`. Its names and types are in those files, and cannot change.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::path::Path;
use std::time::Duration;

use holdpoint::file::{FileSink, FileSource};
use holdpoint::{
    BoxError, EventTime, Flow, Hook, KeyScope, KeyedOperator, ListState, MapState, Operator,
    Output, StateSpec, StepContext, StepSnapshot, Stream, Timer, Timestamp, ValueState,
};
use serde::{Deserialize, Serialize};

const SECOND: Duration = Duration::from_secs(1);
/// Times on the clock are far off, so that results do not depend on the day of the test.
const MILLENNIUM: Duration = Duration::from_secs(1000 * 365 * 86_400);

#[derive(Clone, Serialize, Deserialize)]
struct Event {
    n: u32,
    who: u8,
    at: i64,
}

/// With `is_bulky`, state is large enough for a chain of files, and for a section in a file.
pub(super) fn steps(flow: &Flow, folder: &Path, follow: bool, is_bulky: bool) {
    let time =
        EventTime::new(|event: &Event| Timestamp::from_millis(event.at)).lateness(5 * SECOND);
    let source = FileSource::<Event>::csv(folder.join("events.csv")).follow(follow);
    let mut events = Some(flow.source_with("events", source, time));
    let mut events = || {
        let (kept, given) = events.take().unwrap().tee();
        events = Some(kept);
        given
    };
    let (group, add) =
        (|event: &Event| event.who % 3, |sum: &mut u32, event: &Event| *sum += event.n);

    let (windows, late) = events().key_by(group).tumbling(100 * SECOND).fold("tumbling", add);
    write(windows, folder, "tumbling");
    write(late, folder, "late");
    write(
        events().key_by(group).sliding(200 * SECOND, 100 * SECOND).fold("sliding", add).0,
        folder,
        "sliding",
    );
    let sessions = events().key_by(group).sessions(30 * SECOND);
    write(sessions.fold("sessions", add, |sum, other| *sum += other).0, folder, "sessions");
    let sums = events().key_by(group).fold("fold", |sum: &mut u32, event| *sum += event.n);
    write(sums, folder, "fold");
    let counts = events().key_by(group).process("process", |event, count: &mut u32, out| {
        *count += 1;
        if event.n.is_multiple_of(50) {
            out.emit((event.n, *count));
        }
    });
    write(counts, folder, "process");
    let accounts = events().key_by(name).operator("accounts", move |state| {
        Ok(Accounts {
            profile: state.value(StateSpec::new("profile").version(3))?,
            history: state.list("history")?,
            slots: state.map("slots")?,
            recent: state.value(StateSpec::new("recent").time_to_live(MILLENNIUM))?,
            ballast: state.value("ballast")?,
            is_bulky,
        })
    });
    write(accounts, folder, "accounts");
    let sampled = events().filter(|event| event.n.is_multiple_of(41));
    write(
        sampled.operator("audit", move |context| Audit::open(context, is_bulky)),
        folder,
        "audit",
    );
}

fn write<T: Serialize + 'static>(records: Stream<T>, folder: &Path, name: &str) {
    records.sink(&format!("{name}-out"), FileSink::json_lines(folder.join("out")).prefix(name));
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
enum Tier {
    Free,
    Paid(u8),
    Pair(i8, bool),
    Named { name: String },
}

/// A key with a part for most rules of the hash.
type Name = (String, Tier, Option<i64>, u128);

fn name(&Event { who, .. }: &Event) -> Name {
    let tier = match who % 4 {
        0 => Tier::Free,
        1 => Tier::Paid(who),
        2 => Tier::Pair(-1, true),
        _ => Tier::Named { name: "é".to_owned() },
    };
    (format!("user {who}"), tier, (who > 2).then_some(-i64::from(who)), 1 << (10 * who))
}

/// A value with every sort of tag.
#[derive(Clone, Serialize, Deserialize)]
struct Profile {
    numbers: (u64, i64, u128, i128, f32, f64),
    marks: (bool, (), char),
    text: String,
    bytes: CString,
    by_size: BTreeMap<u16, bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    left_out: Option<u8>,
}

impl Profile {
    fn new(n: u32) -> Self {
        Self {
            numbers: (u64::MAX - u64::from(n), i64::MIN, u128::MAX, i128::MIN, 0.5, -1.25),
            marks: (true, (), 'ß'),
            text: "longer than a short text can be; ".repeat(2),
            bytes: c"ab".to_owned(),
            by_size: [(300, false)].into(),
            left_out: None,
        }
    }
}

/// Numbers that do not compress.
fn ballast() -> Vec<u64> {
    (1..7500_u64).map(|number| number.wrapping_mul(0x9E37_79B9_7F4A_7C15)).collect()
}

struct Accounts {
    profile: ValueState<Profile>,
    history: ListState<u32>,
    slots: MapState<u32, i64>,
    recent: ValueState<u32>,
    ballast: ValueState<Vec<u64>>,
    is_bulky: bool,
}

#[derive(Serialize)]
enum Report {
    Timer(String, Timestamp),
    Account(Name, Option<Box<Profile>>, Vec<u32>, BTreeMap<u32, i64>, Option<u32>),
}

impl KeyedOperator<Name, Event> for Accounts {
    type Output = Report;

    fn process(
        &mut self,
        Event { n, at, .. }: Event,
        scope: &mut KeyScope<'_, Name>,
        _: &mut Output<Report>,
    ) -> Result<(), BoxError> {
        self.history.push(scope, n)?;
        self.slots.insert(scope, n, -at)?;
        if n >= 400 {
            self.slots.remove(scope, &(n - 240))?;
        }
        match n {
            0 if self.is_bulky => self.ballast.set(scope, ballast())?,
            1..=12 => {
                self.profile.set(scope, Profile::new(n))?;
                self.recent.set(scope, n)?;
                scope.set_timer(Timer::ProcessingTime(Timestamp::default() + MILLENNIUM))?;
            }
            410 => drop(self.profile.remove(scope)?),
            _ => {}
        }
        if n.is_multiple_of(37) {
            scope.set_timer(Timer::EventTime(Timestamp::from_millis(at) + 150 * SECOND))?;
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        scope: &mut KeyScope<'_, Name>,
        out: &mut Output<Report>,
    ) -> Result<(), BoxError> {
        out.emit(Report::Timer(scope.key().0.clone(), timer.time()));
        Ok(())
    }

    fn finish(
        &mut self,
        scope: &mut KeyScope<'_, Name>,
        out: &mut Output<Report>,
    ) -> Result<(), BoxError> {
        let expected = (self.is_bulky && scope.key().0 == "user 0").then(ballast);
        assert!(self.ballast.get(scope)? == expected.as_ref(), "the ballast has changed");
        let slots = self.slots.iter(scope)?.map(|(slot, at)| (*slot, *at)).collect();
        out.emit(Report::Account(
            scope.key().clone(),
            self.profile.get(scope)?.cloned().map(Box::new),
            self.history.get(scope)?.to_vec(),
            slots,
            self.recent.get(scope)?.copied(),
        ));
        Ok(())
    }
}

/// Remembers each event twice: in a list of its own, and in the bytes that its hook attaches.
struct Audit {
    seen: Vec<(u32, Option<Option<u8>>)>,
    attached: Vec<u8>,
    padding: Vec<String>,
    hook: Hook<Vec<u8>>,
}

impl Audit {
    fn open(context: &mut StepContext, is_bulky: bool) -> Result<Self, BoxError> {
        let padding = Vec::from_iter(is_bulky.then(|| "-".repeat(66_000)));
        if context.is_restored() {
            assert!(context.restored_all::<String>("padding")? == padding);
        }
        Ok(Self {
            seen: context.restored("seen")?,
            attached: context.attachments()?.concat(),
            padding: if context.owns(0) { padding } else { Vec::new() },
            hook: context.hook(async |work: &mut Vec<Vec<u8>>, context| {
                work.drain(..).for_each(|bytes| context.attach(bytes));
                Ok(())
            }),
        })
    }
}

impl Operator<Event> for Audit {
    type Output = (&'static str, u32);

    fn process(&mut self, event: Event, _: &mut Output<Self::Output>) -> Result<(), BoxError> {
        self.seen.push((event.n, Some(None)));
        self.attached.push((event.n / 41) as u8);
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        snapshot.save("seen", &self.seen)?;
        snapshot.save("padding", &self.padding)?;
        self.hook.hand_over(self.attached.clone())
    }

    fn finish(&mut self, out: &mut Output<Self::Output>) -> Result<(), BoxError> {
        let seen = self.seen.iter().filter(|(_, nested)| *nested == Some(None));
        seen.for_each(|(n, _)| out.emit(("seen", *n)));
        self.attached.iter().for_each(|byte| out.emit(("attached", u32::from(*byte))));
        Ok(())
    }
}
