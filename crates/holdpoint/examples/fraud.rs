//! Finds cards that are tried with a tiny payment and then used for a large one within a minute.
//!
//!     cargo run -p holdpoint --example fraud
//!     cargo test -p holdpoint --example fraud
//!
//! An event-time timer forgets the tiny payment, and a time to live forgets a card's alerts. The
//! tests at the end run the same steps in a `Harness`.

use std::fs;
use std::time::Duration;

use holdpoint::file::{FileSink, FileSource};
use holdpoint::{
    BoxError, EventTime, Job, KeyScope, KeyedOperator, Output, StateSpec, Stream, Timer, Timestamp,
    ValueState,
};
use serde::{Deserialize, Serialize};

const TINY_CENTS: u64 = 100;
const LARGE_CENTS: u64 = 50_000;
const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Serialize, Deserialize)]
struct Payment {
    card: u32,
    cents: u64,
    time: Timestamp,
}

#[derive(Debug, PartialEq, Serialize)]
struct Alert {
    card: u32,
    /// How many alerts the card has had with less than a day between them.
    streak: u32,
}

struct Detector {
    /// Until when a large payment is suspect.
    suspect_until: ValueState<Timestamp>,
    streak: ValueState<u32>,
}

impl KeyedOperator<u32, Payment> for Detector {
    type Output = Alert;

    fn process(
        &mut self,
        payment: Payment,
        scope: &mut KeyScope<'_, u32>,
        out: &mut Output<Alert>,
    ) -> Result<(), BoxError> {
        if let Some(until) = self.suspect_until.remove(scope)? {
            scope.cancel_timer(Timer::EventTime(until))?;
            // Records run ahead of the watermark, so the timer may be overdue.
            if payment.cents >= LARGE_CENTS && payment.time < until {
                let streak = self.streak.get_or_default(scope)?;
                *streak += 1;
                out.emit(Alert { card: payment.card, streak: *streak });
            }
        }
        if payment.cents <= TINY_CENTS {
            let until = payment.time + MINUTE;
            self.suspect_until.set(scope, until)?;
            scope.set_timer(Timer::EventTime(until))?;
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        scope: &mut KeyScope<'_, u32>,
        _: &mut Output<Alert>,
    ) -> Result<(), BoxError> {
        self.suspect_until.remove(scope)?;
        Ok(())
    }
}

fn alerts(payments: Stream<Payment>) -> Stream<Alert> {
    payments.key_by(|payment| payment.card).operator("detector", |context| {
        Ok(Detector {
            suspect_until: context.value("suspect until")?,
            streak: context.value(StateSpec::new("streak").time_to_live(DAY))?,
        })
    })
}

fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let (input, output) = (folder.path().join("payments.csv"), folder.path().join("alerts"));
    fs::write(&input, "card,cents,time\n1,50,0\n2,99,1000\n1,80000,30000\n2,80000,90000\n")?;

    Job::builder("fraud").checkpoints(folder.path().join("checkpoints")).build()?.run(|flow| {
        let time = EventTime::new(|payment: &Payment| payment.time).lateness(MINUTE);
        let payments = flow.source_with("payments", FileSource::csv(&input), time);
        alerts(payments).sink("alerts", FileSink::json_lines(&output));
    })?;

    for part in fs::read_dir(&output)? {
        print!("{}", fs::read_to_string(part?.path())?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use holdpoint::{Error, Harness};

    use super::*;

    fn pay(test: &mut Harness<Payment, Alert>, cents: u64, seconds: i64) -> Result<(), Error> {
        let time = Timestamp::from_millis(seconds * 1000);
        test.push_at(time, Payment { card: 1, cents, time })
    }

    #[test]
    fn a_crash_between_the_two_payments_hides_nothing() -> Result<(), Error> {
        let mut test = Harness::new(alerts)?;
        pay(&mut test, TINY_CENTS, 0)?;
        test.checkpoint()?;
        test.crash_and_restore()?;
        pay(&mut test, LARGE_CENTS, 59)?;
        assert_eq!(test.take_output(), [Alert { card: 1, streak: 1 }]);
        Ok(())
    }

    #[test]
    fn a_tiny_payment_is_forgotten_once_the_watermark_is_a_minute_on() -> Result<(), Error> {
        let mut test = Harness::new(alerts)?;
        pay(&mut test, TINY_CENTS, 0)?;
        test.advance_watermark(Timestamp::from_millis(60_000))?;
        pay(&mut test, LARGE_CENTS, 59)?;
        assert_eq!(test.take_output(), []);
        Ok(())
    }

    #[test]
    fn a_streak_ends_after_a_quiet_day() -> Result<(), Error> {
        let mut test = Harness::new(alerts)?;
        for (second, quiet) in [(0, MINUTE), (1, MINUTE), (2, DAY + MINUTE)] {
            test.advance_clock(quiet)?;
            pay(&mut test, TINY_CENTS, second)?;
            pay(&mut test, LARGE_CENTS, second)?;
        }
        assert_eq!(test.take_output(), [1, 2, 1].map(|streak| Alert { card: 1, streak }));
        Ok(())
    }
}
