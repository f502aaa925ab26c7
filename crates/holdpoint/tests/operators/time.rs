//! Event time after a source, timers without keys, alignment, and time that follows the clock.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint::operators::*;
use holdpoint::{
    BoxError, EventTime, Flow, Harness, JobHandle, Operator, Output, ReadStatus, Source,
    SourceContext, SourceOutput, SourceReader, StepSnapshot, Stream, Timer, Timestamp,
};

use crate::rig::*;
use crate::support::{Log, Published, await_status, run_with};
use crate::windows::{Model, spans};

fn own_time() -> EventTime<i64> {
    EventTime::new(|time: &i64| at(*time)).lateness(ms(0))
}

fn counts(events: Stream<Event>) -> Stream<Row> {
    let (counts, late) =
        keyed(events).tumbling(ms(30)).fold("counts", |count: &mut i64, _| *count += 1);
    with_late(counts.map(|it| vec![it.key, it.start.as_millis(), it.value]), late)
}

fn counts_model(events: &[Event]) -> Vec<Row> {
    let model = Model::new(events, 0, spans(30, 30, 0));
    let counts = model
        .on_time
        .iter()
        .map(|((key, start, _), events)| vec![*key, *start, events.len() as i64]);
    counts.chain(model.late_rows()).collect()
}

#[test]
fn event_time_after_a_source_replaces_the_sources() {
    let later = |lateness| {
        move |left: Stream<Event>, right| {
            let time = EventTime::new(|event: &Event| at(event.time + 1000)).lateness(ms(lateness));
            counts(left.merge(right).event_time("time", time))
        }
    };
    let model = |lateness| {
        move |events: &[Event]| {
            let (mut events, mut highest) = (events.to_vec(), i64::MIN);
            for event in &mut events {
                event.time += 1000;
                highest = highest.max(event.time);
                event.watermark = highest - lateness;
            }
            counts_model(&events)
        }
    };
    Rig { harness_only: true, ..RIG }.matches(later(5), model(5));
    // In a job a worker's inputs interleave freely, so only a lateness that covers them all is exact.
    RIG.matches(later(700), model(700));
}

#[test]
fn a_worker_without_records_holds_assigned_time_back_only_until_it_is_idle() {
    let (storage, input) = (Arc::default(), Log::new(1));
    let build = |flow: &Flow| {
        let times =
            flow.source("times", input.clone()).event_time("time", own_time().idle_after(ms(5)));
        drop(times.key_by(|_| ()).tumbling(ms(10)).fold("windows", |(): &mut (), _| {}));
    };
    input.deal([70]);
    run_with(manual_job(&storage, 2), build, |job| {
        await_watermark(job, "windows", 70);
        job.cancel();
    })
    .unwrap();
}

#[test]
fn a_record_can_be_emitted_at_a_chosen_time() {
    RIG.matches(
        |left, right| {
            counts(keyed(left.merge(right)).process("delay", |event, (): &mut (), out| {
                let time = at(event.time).max(out.watermark()) + ms(45);
                out.emit_at(time, event);
            }))
        },
        |events| {
            let delayed = |it: &Event| {
                let mut event = *it;
                event.time = it.time.max(it.watermark) + 45;
                event
            };
            counts_model(&Vec::from_iter(events.iter().map(delayed)))
        },
    );
}

/// Holds each event that is on time until the watermark has passed it, by a timer or by watching.
struct Hold {
    held: BTreeMap<(i64, i64), Event>,
    by_timer: bool,
}

impl Hold {
    fn release_before(&mut self, time: Timestamp, out: &mut Output<Row>) {
        while let Some(first) = self.held.first_entry().filter(|first| at(first.key().0) < time) {
            out.emit(vec![0, first.remove().id]);
        }
    }
}

impl Operator<Event> for Hold {
    type Output = Row;

    fn process(&mut self, event: Event, out: &mut Output<Row>) -> Result<(), BoxError> {
        if at(event.time) < out.watermark() {
            out.emit(vec![NONE, event.id]);
            return Ok(());
        }
        self.held.insert((event.time, event.id), event);
        if self.by_timer {
            out.set_timer(Timer::EventTime(at(event.time + 1)));
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, out: &mut Output<Row>) -> Result<(), BoxError> {
        assert!(timer.time() <= out.watermark() && out.time() == Some(timer.time()));
        // Only those of this very time, so that a timer that is lost loses its events.
        let (due, held) = std::mem::take(&mut self.held)
            .into_iter()
            .partition(|(place, _)| at(place.0 + 1) == timer.time());
        self.held = held;
        BTreeMap::into_values(due).for_each(|event| out.emit(vec![0, event.id]));
        Ok(())
    }

    fn on_watermark(
        &mut self,
        watermark: Timestamp,
        out: &mut Output<Row>,
    ) -> Result<(), BoxError> {
        if !self.by_timer {
            self.release_before(watermark, out);
        }
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        snapshot.save("held", self.held.values())
    }
}

#[test]
fn timers_and_watermarks_reach_steps_without_keys() {
    for by_timer in [true, false] {
        RIG.matches(
            move |left, right| {
                left.merge(right).operator("hold", move |context| {
                    let held = context.restored::<Event>("held")?.into_iter();
                    Ok(Hold { held: held.map(|it| ((it.time, it.id), it)).collect(), by_timer })
                })
            },
            |events| {
                events.iter().map(|it| vec![if it.is_late() { NONE } else { 0 }, it.id]).collect()
            },
        );
    }
}

/// Emits the time of day when its records have paused for ten milliseconds.
struct Pause(Option<Timer>);

impl Operator<()> for Pause {
    type Output = i64;

    fn process(&mut self, (): (), out: &mut Output<i64>) -> Result<(), BoxError> {
        let timer = Timer::ProcessingTime(out.now() + ms(10));
        self.0.replace(timer).into_iter().for_each(|old| out.cancel_timer(old));
        out.set_timer(timer);
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, out: &mut Output<i64>) -> Result<(), BoxError> {
        out.emit(out.now().as_millis());
        Ok(())
    }
}

#[test]
fn a_step_without_keys_keeps_its_clock_timers_through_a_crash() {
    let mut test =
        Harness::new(|all: Stream<()>| all.operator("pause", |_| Ok(Pause(None)))).unwrap();
    for _ in 0..3 {
        test.push(()).unwrap();
        test.advance_clock(ms(9)).unwrap();
    }
    test.checkpoint().unwrap();
    test.crash_and_restore().unwrap();
    test.advance_clock(ms(1)).unwrap();
    assert_eq!(test.take_output(), [28]);
}

fn await_watermark(job: &JobHandle, step: &str, millis: i64) {
    await_status(job, |status| {
        status.steps.iter().any(|it| it.name == step && it.watermark >= Some(at(millis)))
    });
}

/// Gives the job many turns in which a source that is free to could read on.
fn read_after_checkpoints(job: &JobHandle, source: &str) -> u64 {
    (0..10).for_each(|_| _ = job.checkpoint().unwrap());
    job.status().steps.iter().find(|it| it.name == source).unwrap().records_out
}

#[test]
fn an_aligned_source_waits_for_the_slowest_and_the_join_is_still_whole() {
    const RECORDS: i64 = 12_000;
    let (storage, slow, output) = (Arc::default(), Log::new(1), Published::default());
    // Its one partition is the second worker's, so news must cross workers.
    let fast = Log::new(2);
    fast.append(1, 0..RECORDS);
    fast.end();
    let build = |flow: &Flow| {
        let [fast, slow] = [("fast", &fast), ("slow", &slow)].map(|(name, log)| {
            flow.source_with(name, log.clone(), own_time().align(ms(50))).key_by(|time| time % 7)
        });
        fast.interval_join(slow, ms(0), ms(0))
            .inner("join", |_, time, _| *time)
            .0
            .sink("output", output.clone());
    };
    run_with(manual_job(&storage, 2), build, |job| {
        for reached in [100, 200] {
            slow.deal([reached]);
            await_watermark(job, "fast", reached + 51);
            let read = read_after_checkpoints(job, "fast") as i64;
            // Batches start small, and grow at most fourfold after every twelve.
            assert!(
                read <= reached + 51 + 64,
                "{read} records, with the other source at {reached}"
            );
        }
        slow.deal([RECORDS - 1]);
        slow.end();
    })
    .unwrap();
    assert_eq!(output.sorted(), [100, 200, RECORDS - 1]);
}

#[test]
fn an_aligned_source_does_not_wait_for_an_idle_one() {
    let (storage, quiet) = (Arc::default(), Log::new(1));
    let build = |flow: &Flow| {
        flow.source_with("quiet", quiet.clone(), own_time().align(ms(5)).idle_after(ms(5)))
            .for_each(drop);
        flow.source_with("busy", Log::of(1, 0..1000), own_time().align(ms(5))).for_each(drop);
    };
    quiet.deal([0]);
    run_with(manual_job(&storage, 2), build, |job| {
        await_read(job, 1001);
        job.cancel();
    })
    .unwrap();
}

/// Two inputs of one reader, whose times rise by 1 and by 100 with each record.
struct TwoSpeeds([i64; 2], Vec<holdpoint::InputId>);

impl Source for TwoSpeeds {
    type Record = i64;
    type Position = ();
    type Reader = Self;

    fn open(self, _: &mut SourceContext<'_>, _: Vec<()>) -> Result<Self, BoxError> {
        Ok(self)
    }
}

impl SourceReader for TwoSpeeds {
    type Record = i64;
    type Position = ();

    fn read(&mut self, out: &mut SourceOutput<i64>) -> Result<ReadStatus, BoxError> {
        if self.1.is_empty() {
            self.1 = vec![out.add_input("slow"), out.add_input("fast")];
        }
        for ((time, input), step) in self.0.iter_mut().zip(&self.1).zip([1, 100]) {
            if !out.is_ahead(*input) {
                *time += step;
                out.select(*input);
                out.push(*time);
            }
        }
        assert!(self.0[1] <= self.0[0] + 200 + 100, "{:?}", self.0);
        if self.0[0] < 500 {
            return Ok(ReadStatus::More);
        }
        assert!(self.0[1] > self.0[0] + 100, "{:?}", self.0);
        Ok(ReadStatus::End)
    }

    fn positions(&mut self) -> Vec<()> {
        Vec::new()
    }
}

#[test]
fn a_reader_learns_which_of_its_inputs_is_ahead() {
    let job = manual_job(&Arc::default(), 1).build().unwrap();
    let summary = job.run(|flow| {
        flow.source_with("two", TwoSpeeds([0, 0], Vec::new()), own_time().align(ms(200)))
            .for_each(drop)
    });
    assert_eq!(summary.unwrap().records_read, 500 + 7);
}

#[test]
fn time_follows_the_clock_once_every_input_is_idle() {
    let (storage, quiet, live) = (Arc::default(), Log::new(2), Log::new(1));
    let output = Published::default();
    let build = |flow: &Flow| {
        let times =
            flow.source_with("quiet", quiet.clone(), own_time().idle_after(ms(5)).follow_clock());
        let counts = times
            .key_by(|_| ())
            .tumbling(ms(100))
            .fold("windows", |count: &mut u32, _| *count += 1)
            .0;
        counts.map(|it| (it.start.as_millis(), it.value)).sink("output", output.clone());
        flow.source_with("live", live.clone(), own_time().align(ms(1))).for_each(drop);
    };
    quiet.deal([1000, 1010, 1020]);
    run_with(manual_job(&storage, 3).interval(ms(10)), build, |job| {
        await_watermark(job, "windows", 1020);
        let seen = job.status().taken_at;
        let status = await_status(job, |status| status.taken_at.since(seen) > ms(300));
        assert_eq!(status.steps[1].watermark, Some(at(1020)), "one input is not idle");
        live.end();
        output.await_count(1);
        job.stop();
    })
    .unwrap();
    assert_eq!(output.sorted(), [(1000, 3)]);
}

#[test]
fn options_of_time_that_cannot_work_are_refused() {
    let cases: [(fn(&Flow), _); 5] = [
        (
            |flow| drop(flow.source_with("s", Log::of(1, [0]), own_time().follow_clock())),
            "source `s`: `follow_clock` needs",
        ),
        (
            |flow| {
                drop(flow.source_with("s", Log::of(1, [0]), EventTime::new(|_| at(0)).align(ms(1))))
            },
            "source `s`: `align` needs",
        ),
        (
            |flow| drop(flow.source("s", Log::of(1, [0])).event_time("t", own_time().align(ms(1)))),
            "step `t`: only a source",
        ),
        (
            |flow| {
                let [left, right] =
                    ["a", "b"].map(|name| flow.source(name, Log::of(1, [(0, 0)])).keyed());
                drop(left.interval_join(right, ms(0), ms(1)).inner("j", |_, _, _| ()));
            },
            "step `j` goes by event time",
        ),
        (
            |flow| {
                drop(
                    flow.source("s", Log::of(1, [(0, 0)]))
                        .keyed()
                        .tumbling_count(0)
                        .fold("c", |(): &mut (), _| {}),
                )
            },
            "step `c`: a window's size",
        ),
    ];
    for (build, expected) in cases {
        let error =
            manual_job(&Arc::default(), 1).build().unwrap().run(build).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
