//! The job's steps, from the source to the sinks.

use std::rc::Rc;

use holdpoint::file::Row;
use holdpoint::{
    Either, EventTime, Flow, KeyedStream, Late, SourceOptions, Stream, Timestamp, Windowed,
};

use super::input::{self, Aside, Read};
use super::line::Lines;
use super::max_ahead::MaxAhead;
use super::measures::Measures;
use super::options::Emit;
use super::query::Query;
use super::totals::{OneSum, Totals};
use super::{Options, output};

const TOTALS: &str = "totals";

/// A row's time, and what it adds.
type Timed<S> = (Timestamp, <S as Totals>::Input);

pub(super) fn build(flow: &Flow, options: &Options) {
    let query = &Rc::new(options.query.query(options.windows.time.as_deref()));
    match (query.time, query.is_one_sum()) {
        (None, true) => by_key::<OneSum>(flow, options, query),
        (None, false) => by_key::<Measures>(flow, options, query),
        (Some(time), true) => by_key_and_window::<OneSum>(flow, options, query, time),
        (Some(time), false) => by_key_and_window::<Measures>(flow, options, query, time),
    }
}

fn by_key<S: Totals>(flow: &Flow, options: &Options, query: &Rc<Query>) {
    let asked = Rc::clone(query);
    let convert = move |row: &Row<'_>| match asked.takes(row)? {
        true => S::read(&asked, row).map(Ok),
        false => Ok(Err(Aside::Unwanted(None))),
    };
    let rows = input::read(flow, options, query.fields.clone(), convert, SourceOptions::new());
    let rows = wanted(rows, options);
    let totals = match options.emit() {
        Emit::Final => rows.fold_merging(TOTALS, |totals: &mut S, it| totals.add(&it), S::merge),
        Emit::Updates => rows.keyed().process(TOTALS, |input, totals: &mut S, out| {
            totals.add(&input);
            out.emit((out.key().clone(), totals.clone()));
        }),
    };
    output::results(totals, options, query);
}

fn by_key_and_window<S: Totals>(flow: &Flow, options: &Options, query: &Rc<Query>, field: usize) {
    let max_ahead = options.windows.max_ahead.map(MaxAhead::new);
    let time_in = move |row: &Row<'_>| {
        let time = row.time(field)?;
        let refusal = max_ahead.as_ref().and_then(|bound| bound.refusal(time));
        refusal.map_or(Ok(time), |cause| Err(row.reject(field, cause)))
    };
    let asked = Rc::clone(query);
    let convert = move |row: &Row<'_>| {
        if !asked.takes(row)? {
            return Ok(Err(Aside::Unwanted(time_in(row).ok())));
        }
        let (key, input) = S::read(&asked, row)?;
        Ok(Ok((key, (time_in(row)?, input))))
    };
    let time_of = |row: &Read<(S::Key, Timed<S>)>| match row {
        Ok((_, (time, _))) | Err(Aside::Unwanted(Some(time))) => Some(*time),
        Err(_) => None,
    };
    let mut time = EventTime::optional(time_of).idle_after(options.windows.idle_after);
    if let Some(lateness) = options.windows.lateness {
        time = time.lateness(lateness);
    }
    let rows = input::read(flow, options, query.fields.clone(), convert, time.into());
    let (totals, late) = fold_windows::<S>(wanted(rows, options).keyed(), options);
    output::results(totals, options, query);
    let lines = Lines::new(query, false);
    output::write(
        late,
        output::LATE,
        options,
        |(key, _)| key.as_ref(),
        move |(key, row), out| lines.late::<S>(out, key.as_ref(), row),
    );
}

#[expect(clippy::type_complexity, reason = "it is what the library's folds return")]
fn fold_windows<S: Totals>(
    rows: KeyedStream<S::Key, Timed<S>>,
    options: &Options,
) -> (Stream<Windowed<S::Key, S>>, Late<S::Key, Timed<S>>) {
    let asked = &options.windows;
    let add = |totals: &mut S, (_, input): &Timed<S>| totals.add(input);
    let allowed_lateness = asked.allowed_lateness.unwrap_or_default();
    if let Some(gap) = asked.session {
        let sessions = rows.sessions(gap).allowed_lateness(allowed_lateness);
        return sessions.fold(TOTALS, add, |totals, later| totals.merge(&later));
    }
    let size = asked.window.expect("--time requires --window or --session");
    let mut windows = rows.sliding(size, asked.slide.unwrap_or(size));
    if let Some(zone) = &asked.time_zone {
        windows = windows.time_zone(&zone.to_string());
    }
    if options.emit() == Emit::Updates {
        windows = windows.emit_updates();
    }
    windows.allowed_lateness(allowed_lateness).fold_merging(TOTALS, add, S::merge)
}

/// The sink is there even if no row is ever skipped, so that `--on-bad-row` may change between runs.
fn wanted<T: 'static>(rows: Stream<Read<T>>, options: &Options) -> Stream<T> {
    let (wanted, aside) = rows.split(|row| row.map_or_else(Either::Right, Either::Left));
    let bad = aside.filter_map(|row| if let Aside::Bad(bad) = row { Some(bad) } else { None });
    output::write(
        bad,
        output::REJECTED,
        options,
        |_| &[],
        |bad, out| Ok(serde_json::to_writer(out, bad)?),
    );
    wanted
}
