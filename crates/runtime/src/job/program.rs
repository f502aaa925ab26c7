//! Tells a restart of this very program from the start of another.

use std::fs::File;
use std::io::{self, Read};
use std::sync::OnceLock;
use std::time::UNIX_EPOCH;

use holdpoint_keyed_state::key_hash;

/// An executable starts with its layout and, from most linkers, a hash of all of it.
const HEAD_BYTES: u64 = 64 << 10;

/// Stands for the running executable, if that can be read. Reading all of it would delay every start.
///
/// A copy that loses its time of change gets another, which costs one needless check of its state.
pub(super) fn fingerprint() -> Option<u64> {
    static FINGERPRINT: OnceLock<Option<u64>> = OnceLock::new();
    *FINGERPRINT.get_or_init(|| read().ok())
}

fn read() -> io::Result<u64> {
    // On Linux this leads to the file that runs, even if a deployment has replaced it since.
    let path =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let (file, mut head) = (File::open(path)?, Vec::new());
    let about = file.metadata()?;
    file.take(HEAD_BYTES).read_to_end(&mut head)?;
    let modified = about.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    Ok(key_hash(&(about.len(), modified, serde_bytes::Bytes::new(&head))))
}
