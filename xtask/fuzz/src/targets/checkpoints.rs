//! A whole checkpoint location: for each file its path, a line end, and the file unsealed.
//!
//! The tools read it, a job answers its requests, and a store recovers from it and goes on.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::FutureExt;
use futures::executor::block_on;
use holdpoint_checkpoint_store::{Catalog, CheckpointStore, DurableStore, StoreOptions};
use holdpoint_control::{Done, Request, Served, serve};
use holdpoint_core::{Checkpoint, CheckpointId, Epoch, ManualClock};
use holdpoint_inspect::{Checkpoints, StateQuery};
use holdpoint_storage::{Format, Storage};

use super::{edits, ok};
use crate::fixtures::{self, LOCATIONS};
use crate::memory::Memory;
use crate::unsealed::{FILE, seal, split, unseal};

const REQUEST: &str = "requests/1-0000000000000001-0000000000000002.request";
const ANSWER: &str = "requests/1-0000000000000001-0000000000000002.answer";

pub(super) fn run(input: &[u8]) -> Option<()> {
    let files = split(input, FILE).filter_map(|file| {
        let (path, rest) = file.split_at(memchr::memchr(b'\n', file)?);
        Some((str::from_utf8(path).ok()?.to_owned(), seal(&rest[1..])))
    });
    let storage = Memory::with(files.collect());
    answer(&*storage);

    // A manifest can name a snapshot anywhere on this machine. The tools would go there.
    let names_a_snapshot = Arc::new(AtomicBool::new(false));
    let seen = names_a_snapshot.clone();
    let options = StoreOptions::default().nonce(1).clock(Arc::new(ManualClock::default()));
    let options = options.opener(move |_| {
        seen.store(true, Relaxed);
        Ok(Memory::empty())
    });
    let catalog = ok(block_on(Catalog::read_with(storage.clone(), &options))).flatten();
    let is_read = !names_a_snapshot.load(Relaxed) && use_tools(&storage).is_some();
    let Some(catalog) = catalog else {
        // A step back makes do without the manifest.
        return recover(storage, options.step_back_to(CheckpointId::new(2))).and(None);
    };
    if catalog.progress().is_none() && is_read {
        return edits::rewrite(storage);
    }
    ok(block_on(ok(catalog.snapshot())?.export(&*Memory::empty())));
    recover(storage, options).filter(|()| is_read)
}

/// Deleting the orphans spoils no checkpoint.
fn use_tools(storage: &Arc<dyn Storage>) -> Option<()> {
    let tools = Checkpoints::in_storage(storage.clone());
    let before = ok(tools.verify());
    let results = [
        ok(tools.list()).map(|list| drop(serde_json::to_vec(&list).unwrap())),
        ok(tools.inspect(None)).map(|detail| drop(serde_json::to_vec(&detail).unwrap())),
        ok(tools.state(&StateQuery::new()).and_then(|mut all| all.try_for_each(|it| it.map(drop)))),
        ok(tools.state(&StateQuery::new().key("7"))).map(drop),
        ok(tools.delete_orphans()).map(drop),
    ];
    if before?.problems.is_empty() {
        let problems = tools.verify().expect("it was verified before").problems;
        assert!(problems.is_empty(), "after deleting the orphans: {problems:?}");
    }
    results.into_iter().collect()
}

/// The clock stands still and the cleaner does not run, so a call that waits is given up.
fn recover(storage: Arc<dyn Storage>, options: StoreOptions) -> Option<()> {
    let options = options.max_retained(std::num::NonZeroUsize::MIN);
    let store = ok(DurableStore::open(storage.clone(), options.clone()).now_or_never()?)?;
    let (cleaner, _task) = store.cleaner().build();
    ok(store.sweep(&cleaner).now_or_never()?)?;
    let mut next = Checkpoint::clone(&*store.latest()?);
    next.id = store.progress().next_id;
    next.parts.iter_mut().for_each(|part| (part.private, part.sections) = Default::default());
    let id = next.id;
    ok(store.add(next, &cleaner).now_or_never()?)?;
    let catalog = block_on(Catalog::read_with(storage, &options)).expect("a commit can be read");
    assert_eq!(catalog?.latest().unwrap().map(|latest| latest.id), Some(id));
    Some(())
}

struct Job;

impl Served for Job {
    fn epoch(&self) -> Epoch {
        Epoch::new(1)
    }

    fn has_claimed(&self, nonce: u64) -> bool {
        nonce == 1
    }

    async fn carry_out(&self, _: Request) -> Result<Done, String> {
        Ok(Done { checkpoint: None, finished: false })
    }
}

/// A request gets an answer, whatever it holds.
fn answer(storage: &dyn Storage) {
    let has = |path| block_on(storage.size(path)).is_ok();
    let is_asked = has(REQUEST) && has("requests/bell");
    serve(storage, &ManualClock::default(), &Job, pending::<()>()).now_or_never();
    assert!(!is_asked || has(ANSWER), "a request has no answer");
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let named = |path: &str, file: &[u8]| [path.as_bytes(), b"\n", file].concat();
    let locations = LOCATIONS.map(|location| {
        let files = fixtures::files(location).into_iter().map(|(path, file)| {
            let mut file = unseal(&file);
            // Only the start of a large section is kept, so that the input is quick to read.
            file.truncate(if file.starts_with(b"SECT") { 1 << 10 } else { 16 << 10 });
            named(&path, &file)
        });
        Vec::from_iter(files).join(FILE)
    });
    let requests: [&[u8]; 2] =
        [b"\x6Acheckpoint", b"\xA1\x64stop\xA2\x69savepoint\x62/a\x6Dclose_windows\xF5"];
    let requests = requests.map(|request| {
        let request = named(REQUEST, &unseal(&Format::new(*b"RQST", 1).encode(request)));
        [request, named("requests/bell", b"")].join(FILE)
    });
    locations.into_iter().chain(requests).collect()
}
