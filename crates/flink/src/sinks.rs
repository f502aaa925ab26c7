//! Tells from a sink's state whether it holds output that is not yet published.

use holdpoint_flink_values::{Input, Parsed};

const COMMITTER: &str = "streaming_committer_raw_states";
const WRITER: &str = "writer_raw_states";
/// That of the older `StreamingFileSink`.
const BUCKETS: &str = "bucket-states";
pub(crate) const STATES: [&str; 3] = [COMMITTER, WRITER, BUCKETS];

/// Whether this item of one of [`STATES`] stands for such output. If in doubt, it does.
pub(crate) fn is_pending(state: &str, item: &[u8]) -> bool {
    /// Behind a version and a length, `FileSink` starts a bucket that has an open file with this.
    const OPEN_FILE: [u8; 4] = [0x1e, 0x76, 0x4b, 0x79];
    match state {
        COMMITTER => commits(&mut Input::new(item)) != Ok(0),
        WRITER => item.get(8..12) == Some(&OPEN_FILE),
        _ => true,
    }
}

/// A committer lists checkpoints, each of those lists subtasks, and each of those lists commits.
fn commits(input: &mut Input<'_>) -> Parsed<usize> {
    input.expect("a committer's version", &[2])?;
    input.int()?;
    input.expect("a committer's mark", &[0xb91f_252c_u32.cast_signed()])?;
    sum_over(input, |checkpoint, version| {
        checkpoint.take(if version == 0 { 8 } else { 12 })?;
        sum_over(checkpoint, |subtask, version| {
            subtask.take(if version == 0 { 4 } else { 8 })?;
            subtask.count()
        })
    })
}

fn sum_over(
    input: &mut Input<'_>,
    count: impl Fn(&mut Input<'_>, i32) -> Parsed<usize>,
) -> Parsed<usize> {
    let version = input.expect("a list's version", &[0, 1, 2])?;
    (0..input.count()?).try_fold(0_usize, |sum, _| {
        Ok(sum.saturating_add(count(&mut Input::new(input.bytes()?), version)?))
    })
}
