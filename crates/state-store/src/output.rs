//! Writes an upload's merges into files, and changes the base once each file is durable.
//!
//! Invariant: nothing changes until a write has succeeded, so an upload may end at any await.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_lite::future::yield_now;
use holdpoint_core::{CheckpointId, FileHandle};
use holdpoint_state_files::{
    FileWriter, Group, Piece, Rank, Ranks, Role, Scan, StateFile, Written,
};
use holdpoint_storage::{FileNames, Storage};

use crate::Result;
use crate::state::Shared;
use crate::tree::{Layers, Replaced};

/// Where the groups of a merge come from.
pub(crate) enum Groups {
    Merged(Box<Scan>),
    /// As the worker made them, and the rank at which they end.
    Held(VecDeque<Piece>, Rank),
}

impl Groups {
    async fn next(&mut self) -> Result<Option<Arc<Group>>> {
        // Merging and compressing may take seconds of a thread that other tasks share.
        yield_now().await;
        match self {
            Self::Merged(scan) => Ok(scan.next(usize::MAX).await?.map(Arc::new)),
            Self::Held(pieces, _) => {
                Ok(pieces.pop_front().and_then(|piece| piece.group().cloned()))
            }
        }
    }

    /// All records below this rank have been given.
    fn position(&self) -> Rank {
        match self {
            Self::Merged(scan) => scan.position(),
            Self::Held(pieces, end) => pieces.front().map_or(*end, |piece| piece.ranks.start),
        }
    }

    fn is_done(&self) -> bool {
        match self {
            Self::Merged(scan) => scan.is_done(),
            Self::Held(pieces, _) => pieces.is_empty(),
        }
    }
}

/// One merge, or a step of it.
pub(crate) struct Work {
    pub(crate) tree: usize,
    pub(crate) groups: Groups,
    pub(crate) replaced: Replaced,
    /// It stops once it has written this much.
    pub(crate) most_bytes: u64,
    pub(crate) is_turn: bool,
}

/// A segment, and what it is to replace.
struct Edit {
    tree: usize,
    replaced: Replaced,
    ranks: Ranks,
    is_turn: bool,
    written: Option<Written>,
}

pub(crate) struct Output<'a> {
    shared: &'a Shared,
    storage: Arc<dyn Storage>,
    names: FileNames,
    id: CheckpointId,
    /// The file that small segments share, so that a checkpoint of small state is one request.
    small: Option<(FileWriter, Vec<Edit>)>,
    /// All files so far.
    pub(crate) files: Vec<FileHandle>,
}

impl<'a> Output<'a> {
    pub(crate) fn new(
        shared: &'a Shared,
        storage: Arc<dyn Storage>,
        names: FileNames,
        id: CheckpointId,
    ) -> Self {
        Self { shared, storage, names, id, small: None, files: Vec::new() }
    }

    /// Does `work`. Its last segment may wait for [`flush`](Self::flush). The first error is from
    /// reading, and the second from writing.
    pub(crate) async fn write(&mut self, work: Work) -> Result<Result<()>> {
        let Work { tree, mut groups, replaced, mut most_bytes, is_turn } = work;
        let sizes = self.shared.settings.sizes;
        loop {
            let file_bytes =
                self.shared.state.lock().file_bytes(&self.shared.settings).min(most_bytes);
            let (start, mut first, mut bytes) = (groups.position(), Vec::new(), 0);
            while bytes < sizes.lone_segment_bytes.min(most_bytes)
                && let Some(group) = groups.next().await?
            {
                bytes += group.bytes();
                first.push(group);
            }
            // A file is kept until all of it is void, so a large segment has one to itself.
            let is_small = bytes < sizes.lone_segment_bytes;
            let room_bytes = if is_small || groups.is_done() { bytes } else { file_bytes + bytes };
            let shared_file = self.small.take_if(|_| is_small);
            let (mut writer, mut edits) =
                shared_file.unwrap_or_else(|| (FileWriter::new(room_bytes, true), Vec::new()));
            let size_before = writer.size_bytes();
            first.into_iter().for_each(|group| writer.push(&group));
            while !is_small
                && writer.size_bytes() < file_bytes
                && let Some(group) = groups.next().await?
            {
                writer.push(&group);
            }
            let (ranks, written) = (Ranks { start, end: groups.position() }, writer.end_segment());
            most_bytes = most_bytes.saturating_sub(writer.size_bytes() - size_before);
            edits.push(Edit { tree, replaced: replaced.clone(), ranks, is_turn, written });
            if is_small && writer.size_bytes() < sizes.file_bytes.0 {
                self.small = Some((writer, edits));
            } else if let Err(error) = self.store(writer, edits).await {
                return Ok(Err(error));
            }
            if is_small || most_bytes == 0 || groups.is_done() {
                return Ok(Ok(()));
            }
        }
    }

    /// Stores the small segments.
    pub(crate) async fn flush(&mut self) -> Result<()> {
        let Some((writer, edits)) = self.small.take() else { return Ok(()) };
        self.store(writer, edits).await
    }

    async fn store(&mut self, writer: FileWriter, edits: Vec<Edit>) -> Result<()> {
        let (settings, mut file) = (&self.shared.settings, None);
        if edits.iter().any(|edit| edit.written.is_some()) {
            let bytes = writer.finish();
            let handle = FileHandle::new(self.names.next(self.id), bytes.len() as u64);
            self.storage.put(handle.path(), bytes.clone()).await?;
            let saved = file.insert(StateFile::saved(self.storage.clone(), handle.clone()));
            let is_queue =
                |edit: &Edit| self.shared.state.lock().trees[edit.tree].role == Role::Queue;
            saved.keep(&settings.mirror(saved, edits.iter().any(is_queue)), &bytes)?;
            self.shared.state.lock().new_bytes += handle.size_bytes();
            self.files.push(handle);
        }
        let state = &mut *self.shared.state.lock();
        for Edit { tree, replaced, ranks, is_turn, written } in edits {
            let piece =
                written.zip(file.as_ref()).map(|(it, file)| it.into_piece(file, &settings.indexes));
            let (tree, bytes) =
                (&mut state.trees[tree], piece.as_ref().map_or(0, |piece| piece.bytes));
            if is_turn {
                tree.schedule.note_turn(ranks, bytes);
            } else if !matches!(replaced.layers, Layers::None) {
                let merged = tree.base().iter().filter(|(id, _)| replaced.runs.contains(id));
                let old_bytes: u64 =
                    merged.flat_map(|(_, run)| run.within(ranks)).map(|piece| piece.bytes).sum();
                tree.schedule.note_changes(bytes.saturating_sub(old_bytes));
            }
            tree.replace(&replaced, ranks, piece);
        }
        state.resume_worker();
        Ok(())
    }
}
