//! Runs one Nexmark query. Its rows go into a count and a checksum, which must equal Flink's.

use anyhow::Result;

use crate::run::Run;

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let (query, events) = (run.number("query", 3)?, run.number("events", 20_000_000)?);
    let workers = run.number("workers", 2)? as usize;
    let answer = xtask_nexmark::answer(query, events, workers, run.scratch())?;
    run.put("events_per_s", events as f64 / answer.elapsed.as_secs_f64());
    run.put_exact("rows", answer.rows);
    run.put_exact("checksum", answer.checksum);
    Ok(())
}
