//! A tiny engine whose operator flushes rows to a store that is down at the second checkpoint and
//! rejects the rows of the fourth.

use futures::executor::block_on;
use holdpoint_operator_async_snapshot::{
    Barrier, CheckpointId, HookError, SnapshotError, Timestamp, hook,
};

fn main() -> anyhow::Result<()> {
    let mut stored = 0;
    let (mut handle, lane) = hook(async move |rows: &mut Vec<u64>, context| {
        match context.checkpoint().get() {
            2 => return Err(HookError::retriable("the store is down")),
            4 => return Err(HookError::fatal("the table was dropped")),
            _ => stored += rows.len(),
        }
        context.attach(format!("flushed {rows:?}, {stored} rows in all"));
        Ok(())
    });
    std::thread::spawn(|| block_on(lane.run()));

    for checkpoint in 1.. {
        handle.hand_over(checkpoint * 10)?;
        let outcome =
            handle.begin(Barrier::new(CheckpointId::new(checkpoint), Timestamp::default()));
        // An engine awaits this away from its task thread, which goes on with the records.
        match block_on(outcome.join(async { Ok(format!("state-{checkpoint}")) })) {
            Ok((report, file)) => {
                let note = String::from_utf8(report.attachment.unwrap_or_default())?;
                println!("acknowledge {checkpoint} with {file}: {note}");
            }
            Err(declined) if matches!(declined.error, SnapshotError::Fatal { .. }) => {
                println!("fail the task: {declined}");
                break;
            }
            Err(declined) => println!("decline: {declined}"),
        }
    }
    Ok(())
}
