//! The job's steps, from the source to the sinks.

use std::time::Duration;

use holdpoint::file::{BadRow, Row};
use holdpoint::{Either, EventTime, Flow, SourceOptions, Stream, Timestamp};

use super::input::{self, Read};
use super::key::Key;
use super::max_ahead::MaxAhead;
use super::options::Emit;
use super::totals::{Amount, Totals};
use super::{Options, line, output};

const TOTALS: &str = "totals";

/// A row's time, and what it adds to the sum.
type Timed = (Timestamp, Option<Amount>);

pub(super) fn build(flow: &Flow, options: &Options) {
    let fields = [Some(&options.key), options.sum.as_ref(), options.windows.time.as_ref()];
    let fields = fields.into_iter().flatten().cloned().collect();
    match options.windows.window {
        None => by_key(flow, options, fields),
        Some(size) => by_key_and_window(flow, options, fields, size),
    }
}

fn by_key(flow: &Flow, options: &Options, fields: Vec<String>) {
    let has_sum = options.sum.is_some();
    let convert = move |row: &Row<'_>| key_and_amount(row, has_sum);
    let rows = input::read(flow, options, fields, convert, SourceOptions::new());
    let rows = without_rejected(rows, options);
    let add = |totals: &mut Totals, amount: Option<Amount>| totals.add(amount.as_ref());
    let totals = match options.emit() {
        Emit::Final => rows.fold_merging(TOTALS, add, Totals::merge),
        Emit::Updates => rows.keyed().process(TOTALS, |amount, totals: &mut Totals, out| {
            totals.add(amount.as_ref());
            out.emit((out.key().clone(), totals.clone()));
        }),
    };
    output::results(totals, options, |(key, totals)| (key, None, totals));
}

fn by_key_and_window(flow: &Flow, options: &Options, fields: Vec<String>, size: Duration) {
    let (has_sum, time_field) = (options.sum.is_some(), fields.len() - 1);
    let max_ahead = options.windows.max_ahead.map(MaxAhead::new);
    let convert = move |row: &Row<'_>| {
        let (key, amount) = key_and_amount(row, has_sum)?;
        let time = row.time(time_field)?;
        if let Some(cause) = max_ahead.as_ref().and_then(|bound| bound.refusal(time)) {
            return Err(row.reject(time_field, cause));
        }
        Ok((key, (time, amount)))
    };
    let time_of = |row: &Read<(Key, Timed)>| row.as_ref().ok().map(|(_, (time, _))| *time);
    let mut time = EventTime::optional(time_of).idle_after(options.windows.idle_after);
    if let Some(lateness) = options.windows.lateness {
        time = time.lateness(lateness);
    }
    let rows = input::read(flow, options, fields, convert, time.into());
    let mut windows = without_rejected(rows, options).keyed().tumbling(size);
    if options.emit() == Emit::Updates {
        windows = windows.emit_updates();
    }
    let (totals, late) = windows
        .fold(TOTALS, |totals: &mut Totals, (_, amount): &Timed| totals.add(amount.as_ref()));
    output::results(totals, options, |it| (&it.key, Some(it.start), &it.value));
    output::write(
        late,
        output::LATE,
        options,
        |(key, _)| Some(key),
        move |(key, (time, amount)), out| line::late(out, key, *time, amount.as_ref(), has_sum),
    );
}

#[inline(always)]
fn key_and_amount(row: &Row<'_>, has_sum: bool) -> Result<(Key, Option<Amount>), BadRow> {
    let key = Key::new(row.text(0)?.as_deref());
    Ok((key, if has_sum { row.decimal(1)?.map(Amount) } else { None }))
}

/// The sink is there even if no row is ever skipped, so that `--on-bad-row` may change between runs.
fn without_rejected<T: 'static>(rows: Stream<Read<T>>, options: &Options) -> Stream<T> {
    let (good, bad) = rows.split(|row| row.map_or_else(Either::Right, Either::Left));
    output::write(
        bad,
        output::REJECTED,
        options,
        |_| None,
        |bad, out| Ok(serde_json::to_writer(out, bad)?),
    );
    good
}
