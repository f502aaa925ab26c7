use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use holdpoint_codec::Span;

use crate::disk::Disk;
use crate::error::Result;

/// Runs of records that have left their shards and wait for a snapshot's sweep, in order.
#[derive(Debug, Default)]
pub(super) struct Spool {
    runs: VecDeque<(Span, Run)>,
    /// It has no name, so it goes when it is closed.
    file: Option<(File, Arc<Disk>)>,
    pub(super) file_bytes: u64,
}

#[derive(Debug)]
enum Run {
    Held(Vec<u8>),
    Written { offset: u64, length: usize },
}

impl Spool {
    /// Takes `records` and keeps them in memory.
    pub(super) fn hold(&mut self, span: Span, records: &mut Vec<u8>) {
        if !records.is_empty() {
            self.runs.push_back((span, Run::Held(std::mem::take(records))));
        }
    }

    /// Moves `records` to the disk. After an error they are still there.
    pub(super) fn write(
        &mut self,
        disk: &Arc<Disk>,
        span: Span,
        records: &mut Vec<u8>,
    ) -> Result<()> {
        let (file, _) = match &mut self.file {
            Some(file) => file,
            none => none.insert((disk.scratch_file()?, disk.clone())),
        };
        let offset = self.file_bytes;
        let written = file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(records));
        written.map_err(|error| disk.error(error))?;
        self.file_bytes += records.len() as u64;
        self.runs.push_back((span, Run::Written { offset, length: records.len() }));
        *records = Vec::new();
        Ok(())
    }

    pub(super) fn pop(&mut self) -> Result<Option<(Span, Vec<u8>)>> {
        let Some((span, run)) = self.runs.front_mut() else { return Ok(None) };
        let records = match run {
            Run::Held(records) => std::mem::take(records),
            Run::Written { offset, length } => {
                let (file, disk) = self.file.as_mut().expect("a written run has a file");
                let mut records = vec![0; *length];
                let read =
                    file.seek(SeekFrom::Start(*offset)).and_then(|_| file.read_exact(&mut records));
                read.map_err(|error| disk.error(error))?;
                records
            }
        };
        let span = *span;
        self.runs.pop_front();
        Ok(Some((span, records)))
    }
}
