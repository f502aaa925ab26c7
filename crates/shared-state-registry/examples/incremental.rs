//! Four incremental checkpoints, of which two are retained.

use holdpoint_shared_state_registry::{CheckpointId, FileHandle, Registry, RegistryError};

fn main() -> Result<(), RegistryError> {
    let registry = Registry::default();
    // What each checkpoint uploads, and what it takes over from the one before.
    let checkpoints: [(&str, &[&str]); 4] =
        [("base", &[]), ("delta", &["base"]), ("merged", &[]), ("delta-2", &["merged"])];
    for (number, (uploaded, reused)) in (1..).zip(checkpoints) {
        let id = CheckpointId::new(number);
        registry.register(id, [&FileHandle::new(uploaded, 4096)])?;
        registry.reuse(id, reused)?;
        let garbage = registry.release_below(CheckpointId::new(number - 1));
        let garbage: Vec<_> = garbage.iter().map(FileHandle::path).collect();
        println!("checkpoint {id}: {} files in use, delete {garbage:?}", registry.len());
    }
    if let Err(refusal) = registry.reuse(CheckpointId::new(5), ["base"]) {
        println!("checkpoint 5 is refused: {refusal}");
    }
    Ok(())
}
