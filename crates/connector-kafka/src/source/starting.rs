//! Where each of a worker's partitions is read from when a run starts.

use std::collections::{BTreeMap, BTreeSet};

use super::options::{Options, Start};
use super::position::{Gap, Position};
use super::survey::{Survey, Surveyor};
use crate::error::KafkaError;

/// The positions that one worker starts from, given those that all workers saved.
pub(super) fn positions(
    surveyor: &mut Surveyor,
    options: &Options,
    saved: &[Position],
) -> Result<Vec<Position>, KafkaError> {
    let survey = surveyor.survey()?;
    let saved_topics: BTreeSet<&str> = saved.iter().map(|position| &*position.topic).collect();
    check_topics(surveyor, options, &survey, saved, &saved_topics)?;

    // The ends were asked for first, so a record that arrived since then is not passed over.
    let own: Vec<_> = survey.ranges.iter().map(|range| (&*range.topic, range.partition)).collect();
    let by_time = match options.start {
        Start::Time(time) if saved.is_empty() => {
            surveyor.lookup.offsets_at(&own, time.as_millis())?
        }
        _ => vec![None; own.len()],
    };
    let known: BTreeMap<_, _> =
        saved.iter().map(|one| ((&*one.topic, one.partition), one)).collect();
    let end_is_fixed = options.until_end && saved.iter().any(|position| position.end.is_some());
    let mut positions = Vec::new();
    for (range, by_time) in survey.ranges.iter().zip(by_time) {
        let known = known.get(&(&*range.topic, range.partition)).copied();
        let was_added = !options.are_patterns && !saved_topics.contains(&*range.topic);
        let mut position = Position::of_new_partition(range);
        match (known, &options.start) {
            (Some(known), _) => position = known.clone(),
            (None, Start::Latest | Start::Time(_)) if saved.is_empty() => {
                position.offset = by_time.unwrap_or(range.end);
            }
            (None, _) if saved.is_empty() || was_added => position.offset = range.first,
            (None, _) if end_is_fixed => continue,
            (None, _) => {}
        }
        position.end = options.until_end.then(|| position.end.unwrap_or(range.end));
        // A first start has no gap, though an offset found by time may lie past the surveyed end.
        let is_done = options.until_end && known.is_some_and(Position::has_ended);
        match position.gap(range, None).filter(|_| !saved.is_empty() && !is_done) {
            // The broker will say where the log was cut, which may be well before its end.
            Some(Gap::CutAt(_)) if position.leader_epoch.is_some() => {}
            Some(gap) => position.cross(gap, range, options.skip_gaps)?,
            None => {}
        }
        position.topic_id = position.topic_id.or_else(|| range.topic_id.clone());
        positions.push(position);
    }
    Ok(positions)
}

fn check_topics(
    surveyor: &Surveyor,
    options: &Options,
    survey: &Survey,
    saved: &[Position],
    saved_topics: &BTreeSet<&str>,
) -> Result<(), KafkaError> {
    let (listener, topics) = (surveyor.lookup.listener(), options.topics.join("`, `"));
    let refuse = |cause| Err(listener.refused(&format!("resume topic `{topics}`"), cause).into());
    let (kept, dropped): (Vec<&str>, Vec<&str>) =
        saved_topics.iter().partition(|topic| surveyor.subscription.includes(topic));
    if let ([], [other, ..]) = (&*kept, &*dropped) {
        return refuse(format!(
            "the saved offsets are of topic `{other}`; to read another, give the source another name"
        ));
    }
    if survey.topics.is_empty() && saved.is_empty() {
        return Err(listener
            .unavailable(&format!("find topics like `{topics}`"), "none matches")
            .into());
    }
    for topic in dropped {
        tracing::warn!(topic, "forgetting the offsets of a topic that the source no longer reads");
    }
    for Position { topic, partition, .. } in saved.iter().filter(|one| kept.contains(&&*one.topic))
    {
        if survey.topic(topic).is_none_or(|found| *partition >= found.partitions) {
            let cause =
                format!("partition {partition} is gone, so `{topic}` was deleted or made again");
            if !options.skip_gaps {
                return refuse(cause + "; choose to skip gaps to go on without it");
            }
            tracing::warn!("{cause}");
        }
    }
    Ok(())
}
