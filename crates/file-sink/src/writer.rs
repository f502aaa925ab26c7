use std::io::Write;

use holdpoint_storage::WritableFile;

use crate::folder::{Names, OutputError, OutputFolder, staged};

/// Writes one worker's output into a hidden file. It never waits for the disk to sync.
///
/// After an error, drop it: the output since the last seal is incomplete.
#[derive(Debug)]
pub(crate) struct StagingWriter {
    folder: OutputFolder,
    names: Names,
    serial: u64,
    open: Option<SealedFile>,
}

/// The output between two barriers, whole but not yet durable.
#[derive(Debug)]
pub(crate) struct SealedFile {
    pub(crate) name: String,
    pub(crate) size_bytes: u64,
    pub(crate) crc32: crc32fast::Hasher,
    /// `None` once a sync has failed, after which the bytes cannot be trusted.
    pub(crate) file: Option<Box<dyn WritableFile>>,
}

impl StagingWriter {
    pub(crate) fn new(folder: OutputFolder, names: Names) -> Self {
        Self { folder, names, serial: 0, open: None }
    }

    /// Appends `bytes`, without buffering.
    ///
    /// # Errors
    /// The disk is full or fails.
    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<(), OutputError> {
        if bytes.is_empty() {
            return Ok(());
        }
        let open = match &mut self.open {
            Some(open) => open,
            None => {
                self.serial += 1;
                let name = self.names.name(self.serial);
                let path = staged(&self.folder.path, &name);
                let file = self.folder.file_system.create(&path);
                let file = Some(file.map_err(OutputError::io("create", &path))?);
                self.open.insert(SealedFile {
                    name,
                    size_bytes: 0,
                    crc32: Default::default(),
                    file,
                })
            }
        };
        // Counted first, so that a file with a failed write can never pass for whole.
        open.size_bytes += bytes.len() as u64;
        open.crc32.update(bytes);
        let file = open.file.as_mut().expect("only a sealed file is synced");
        let failed =
            |error| OutputError::io("write", &staged(&self.folder.path, &open.name))(error);
        file.write_all(bytes).map_err(failed)
    }

    /// Gives up what was written since the last call, or `None` if nothing was.
    pub(crate) fn seal(&mut self) -> Option<SealedFile> {
        self.open.take()
    }
}

impl Drop for StagingWriter {
    /// What was never sealed is in no checkpoint, and on a full disk its room is needed.
    fn drop(&mut self) {
        if let Some(open) = self.open.take() {
            drop(open.file);
            // Recovery removes it if this fails.
            let _ = self.folder.file_system.remove_file(&staged(&self.folder.path, &open.name));
        }
    }
}
