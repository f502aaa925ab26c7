//! The worker's half: which files are open, their newest rows, and when they roll.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use holdpoint_core::{CheckpointId, Timestamp};
use holdpoint_storage::{Bytes, Storage, StorageError, check_path};

use crate::saved::{Backlog, Compression, Content, File, Part, Roll};
use crate::segment;
use crate::staging::{ROWS, Staging};

/// With this many bytes of rows, a segment is staged before its checkpoint.
const SEGMENT_BYTES: usize = 16 << 20;
/// With this many files, the worker asks for a checkpoint and rolls them all.
const MAX_FILES: usize = 100_000;

/// When files roll. By default, at each checkpoint.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// At this many staged bytes.
    pub size_bytes: u64,
    /// At this long after their first checkpoint.
    pub age: Duration,
    /// Whether partitions get success markers.
    pub marks_success: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self { size_bytes: u64::MAX, age: Duration::ZERO, marks_success: false }
    }
}

/// Takes one worker's rows.
#[derive(Debug)]
pub struct Stager {
    staging: Staging,
    policy: Policy,
    /// Its files are in `files`.
    backlog: Backlog,
    /// By number, each with the rows that are in no segment yet.
    files: BTreeMap<u64, (File, Vec<u8>)>,
    /// The number of each partition's file that takes more rows.
    open: HashMap<String, u64>,
    next_number: u64,
    /// How many files this run has named.
    named: u64,
    held_bytes: usize,
    /// The files of earlier runs that roll at the first checkpoint.
    adopted: Vec<Part>,
    watermark: Timestamp,
    /// The watermark of the last roll.
    told: Option<Timestamp>,
    sealed: Sealed,
}

impl Stager {
    pub(crate) fn new(
        staging: Staging,
        policy: Policy,
        mut backlog: Backlog,
        adopted: Vec<Part>,
    ) -> Self {
        let files: BTreeMap<_, _> =
            take(&mut backlog.files).into_iter().map(|it| (it.number, (it, Vec::new()))).collect();
        Self {
            open: files.iter().map(|(number, (file, _))| (file.folder.clone(), *number)).collect(),
            next_number: files.keys().last().map_or(0, |last| last + 1),
            sealed: Sealed { segments: Vec::new(), roll: roll(&backlog, None, Vec::new()) },
            staging,
            policy,
            backlog,
            files,
            named: 0,
            held_bytes: 0,
            adopted,
            watermark: Timestamp::MIN,
            told: None,
        }
    }

    /// Adds a `row` to the partition `folder`, which is empty or ends in a slash, and which gets a
    /// success marker at the watermark `complete_at`. It waits while too many rows are on their way.
    ///
    /// # Errors
    /// The folder's name cannot be used, or storage fails.
    pub fn write(
        &mut self,
        folder: &str,
        complete_at: Option<Timestamp>,
        row: &[u8],
    ) -> Result<(), StorageError> {
        if row.is_empty() {
            return Ok(());
        }
        let number = match self.open.get(folder) {
            Some(number) => *number,
            None => self.open_file(folder, complete_at)?,
        };
        let (file, rows) = self.files.get_mut(&number).expect("an open file has not rolled");
        rows.extend_from_slice(row);
        file.staged_bytes += row.len() as u64;
        if file.staged_bytes >= self.policy.size_bytes {
            self.open.remove(folder);
        }
        self.held_bytes += row.len();
        if self.held_bytes >= SEGMENT_BYTES {
            take(&mut self.sealed.segments).iter_mut().try_for_each(Segment::finish)?;
            self.cut_segment();
            self.sealed.segments.iter_mut().for_each(Segment::start);
        }
        Ok(())
    }

    fn open_file(
        &mut self,
        folder: &str,
        complete_at: Option<Timestamp>,
    ) -> Result<u64, StorageError> {
        let Backlog { seat, layout, .. } = &self.backlog;
        let packed = match (&layout.content, layout.compression) {
            (Content::Bytes { .. }, Some(Compression::Gzip)) => ".gz",
            (Content::Bytes { .. }, Some(Compression::Zstd)) => ".zst",
            _ => "",
        };
        self.named += 1;
        let (prefix, extension, epoch, serial) =
            (&layout.prefix, &layout.extension, seat.epoch.get(), self.named);
        let file = File {
            folder: folder.to_owned(),
            name: format!(
                "{prefix}-{}-{epoch:06}-{:03}-{serial:09}.{extension}{packed}",
                seat.history, seat.worker
            ),
            number: self.next_number,
            first_segment: self.backlog.next_segment(),
            staged_bytes: 0,
            opened: None,
            complete_at,
        };
        check_path(&file.path())?;
        self.open.insert(folder.to_owned(), file.number);
        self.files.insert(file.number, (file, Vec::new()));
        self.next_number += 1;
        Ok(self.next_number - 1)
    }

    fn cut_segment(&mut self) {
        if take(&mut self.held_bytes) == 0 {
            return;
        }
        let with_rows = self.files.iter_mut().filter(|(_, (_, rows))| !rows.is_empty());
        let pieces: Vec<_> = with_rows.map(|(number, (_, rows))| (*number, take(rows))).collect();
        let (seat, serial) = (self.backlog.seat, self.backlog.next_segment());
        match self.backlog.segments.last_mut() {
            Some((epoch, serials)) if *epoch == seat.epoch => serials.end += 1,
            _ => self.backlog.segments.push((seat.epoch, serial..serial + 1)),
        }
        self.sealed.segments.push(Segment {
            storage: Arc::clone(&self.staging.place.storage),
            path: self.staging.path(ROWS, seat.epoch, seat.worker, serial),
            bytes: segment::encode(&pieces),
            sending: None,
        });
    }

    /// No more rows are expected for partitions that are complete at `watermark`.
    pub fn advance(&mut self, watermark: Timestamp) {
        self.watermark = self.watermark.max(watermark);
    }

    /// Whether it needs a checkpoint.
    pub fn is_full(&self) -> bool {
        self.files.len() >= MAX_FILES
    }

    /// Decides which files roll with the checkpoint `id`, and gives those that stay open.
    pub fn snapshot(
        &mut self,
        id: CheckpointId,
        now: Timestamp,
        rolls_all: bool,
    ) -> Option<Backlog> {
        self.cut_segment();
        self.backlog.checkpoint = id;
        let rolls_all = rolls_all || self.is_full();
        let (mut rolled, mut kept) = (Vec::new(), Vec::new());
        self.files.retain(|number, (file, _)| {
            let is_open = self.open.get(&file.folder) == Some(number);
            // A clock that was set back must not keep a file open for longer.
            let opened = *file.opened.insert(file.opened.map_or(now, |opened| opened.min(now)));
            let is_complete = file.complete_at.is_some_and(|time| time <= self.watermark);
            let stays =
                is_open && !rolls_all && !is_complete && now.since(opened) < self.policy.age;
            if is_open && !stays {
                self.open.remove(&file.folder);
            }
            if stays { &mut kept } else { &mut rolled }.push(file.clone());
            stays
        });

        let mut parts = take(&mut self.adopted);
        if !rolled.is_empty() {
            let next = self.backlog.next_segment();
            let keep_from = kept.first().map_or(next, |oldest| oldest.first_segment);
            parts.push(Part {
                backlog: Backlog { files: rolled, ..self.backlog.clone() },
                keep_from,
            });
            // The last range stays even if it is empty, since it tells the next serial number.
            self.backlog.segments.retain_mut(|(_, serials)| {
                serials.start = serials.start.max(keep_from);
                !serials.is_empty() || serials.end == next
            });
        }
        let watermark = self.policy.marks_success.then_some(self.watermark);
        let is_news =
            std::mem::replace(&mut self.told, watermark) != watermark || !parts.is_empty();
        self.sealed.roll = roll(&self.backlog, watermark.filter(|_| is_news), parts);
        (!kept.is_empty()).then(|| Backlog { files: kept, ..self.backlog.clone() })
    }

    /// What the last [`snapshot`](Self::snapshot) left to stage and to publish.
    pub fn seal(&mut self) -> Option<Sealed> {
        let nothing = Sealed { segments: Vec::new(), roll: roll(&self.backlog, None, Vec::new()) };
        let sealed = std::mem::replace(&mut self.sealed, nothing);
        (!sealed.segments.is_empty() || !sealed.roll.is_empty()).then_some(sealed)
    }
}

fn roll(backlog: &Backlog, watermark: Option<Timestamp>, parts: Vec<Part>) -> Roll {
    let Backlog { location, seat, checkpoint, .. } = backlog;
    Roll { location: location.clone(), seat: *seat, checkpoint: *checkpoint, watermark, parts }
}

/// One worker's share of a checkpoint, not yet durable.
#[derive(Debug)]
pub struct Sealed {
    segments: Vec<Segment>,
    roll: Roll,
}

impl Sealed {
    /// Makes its segments durable, and gives what to publish.
    ///
    /// # Errors
    /// Storage fails. It can be tried again.
    pub fn prepare(&mut self) -> Result<Roll, StorageError> {
        while let Some(segment) = self.segments.last_mut() {
            segment.finish()?;
            self.segments.pop();
        }
        Ok(self.roll.clone())
    }
}

#[derive(Debug)]
struct Segment {
    storage: Arc<dyn Storage>,
    path: String,
    bytes: Bytes,
    sending: Option<JoinHandle<Result<(), StorageError>>>,
}

impl Segment {
    fn put(&self) -> impl FnOnce() -> Result<(), StorageError> + use<> {
        let (storage, path, bytes) =
            (Arc::clone(&self.storage), self.path.clone(), self.bytes.clone());
        move || pollster::block_on(storage.put(&path, bytes))
    }

    /// Without a thread, `finish` does it all.
    fn start(&mut self) {
        self.sending =
            thread::Builder::new().name("holdpoint-stage".to_owned()).spawn(self.put()).ok();
    }

    fn finish(&mut self) -> Result<(), StorageError> {
        match self.sending.take().map(JoinHandle::join) {
            Some(Ok(sent)) => sent,
            _ => self.put()(),
        }
    }
}
