use std::cell::RefCell;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::channel::mpsc;
use futures::executor::{LocalPool, block_on};
use futures::future::RemoteHandle;
use futures::task::LocalSpawnExt;
use holdpoint_checkpoint_store::Catalog;
use holdpoint_coordinator::{Barrier, Command, Policy, Report};
use holdpoint_core::{CheckpointId, ManualClock, StatePart};
use holdpoint_driver::{
    Ending, Error, Host, Input, Options, Output, Plan, Recovery, Reply, RequestError, Task, recover,
};
use holdpoint_storage::testing::{FaultyStorage, SimFileSystem};
use holdpoint_storage::{FileNames, FileStorage, Format, Storage};

pub(crate) type Slot<T> = Arc<Mutex<Option<T>>>;
pub(crate) type Answer = Slot<Result<CheckpointId, RequestError>>;

pub(crate) fn id(number: u64) -> CheckpointId {
    CheckpointId::new(number)
}

pub(crate) fn peek<T: Clone>(slot: &Slot<T>) -> Option<T> {
    slot.lock().unwrap().clone()
}

pub(crate) fn on_demand() -> Policy {
    Policy::default().interval(None)
}

/// One disk, on which each location is a folder with its own faults.
#[derive(Clone, Default)]
pub(crate) struct Places {
    disk: SimFileSystem,
    opened: Arc<Mutex<BTreeMap<String, FaultyStorage>>>,
}

impl Places {
    pub(crate) fn at(&self, location: &str) -> FaultyStorage {
        let open = || FaultyStorage::new(Arc::new(self.plain(location)));
        self.opened.lock().unwrap().entry(location.to_owned()).or_insert_with(open).clone()
    }

    fn plain(&self, location: &str) -> FileStorage {
        FileStorage::on(Arc::new(self.disk.clone()), location)
    }

    pub(crate) fn files(&self, location: &str) -> Vec<String> {
        let files = block_on(self.plain(location).list("")).unwrap();
        files.iter().map(|file| file.path().to_owned()).collect()
    }

    pub(crate) fn catalog(&self, location: &str) -> Catalog {
        block_on(Catalog::read(Arc::new(self.plain(location)))).unwrap().unwrap()
    }

    pub(crate) fn retained(&self, location: &str) -> Vec<u64> {
        self.catalog(location).entries().iter().map(|entry| entry.id.get()).collect()
    }
}

#[derive(Default)]
pub(crate) struct World {
    pub(crate) places: Places,
    clock: ManualClock,
    pool: RefCell<LocalPool>,
    spawned: Arc<Mutex<Vec<Task>>>,
}

impl World {
    /// For the job `name` at `location`, with no steps yet.
    pub(crate) fn bare_options(&self, name: &str, location: &str) -> Options {
        let (spawned, places) = (self.spawned.clone(), self.places.clone());
        let host = Host::new(move |task| spawned.lock().unwrap().push(task))
            .clock(Arc::new(self.clock.clone()))
            .opener(move |location| Ok(Arc::new(places.at(location))));
        let storage = Arc::new(self.places.at(location));
        Options::new(name, storage, NonZeroU32::MIN, host).policy(on_demand())
    }

    pub(crate) fn options(&self) -> Options {
        self.bare_options("job", "/job").step("totals", "keyed")
    }

    /// Runs until only time or input can bring progress.
    pub(crate) fn settle(&self) {
        let mut pool = self.pool.borrow_mut();
        loop {
            pool.run_until_stalled();
            let tasks = std::mem::take(&mut *self.spawned.lock().unwrap());
            if tasks.is_empty() {
                return;
            }
            tasks.into_iter().for_each(|task| pool.spawner().spawn_local(task).unwrap());
        }
    }

    pub(crate) fn pass(&self, seconds: u64) {
        for _ in 0..seconds * 20 {
            self.clock.advance(Duration::from_millis(50));
            self.settle();
        }
    }

    pub(crate) fn recover(&self, options: Options) -> Result<Recovery, Error> {
        recover(options).now_or_never().expect("healthy storage never makes it wait")
    }

    pub(crate) fn start(&self, options: Options) -> Job<'_> {
        let Recovery::Ready(plan, driver) = self.recover(options).unwrap() else {
            panic!("the job has finished");
        };
        let (inputs, received) = mpsc::unbounded();
        let (outputs, result) = (Arc::new(Mutex::new(Vec::new())), Slot::default());
        let (log, slot, storage) = (outputs.clone(), result.clone(), driver.storage());
        let run = driver.run(received, move |output| log.lock().unwrap().push(output));
        let run = run.map(move |result| *slot.lock().unwrap() = Some(result));
        let _alive = self.pool.borrow().spawner().spawn_local_with_handle(run).unwrap();
        self.settle();
        let names = FileNames::new(plan.epoch, 0);
        Job { world: self, plan, storage, names, inputs, outputs, result, _alive }
    }
}

/// A running driver. Dropping it is a crash.
pub(crate) struct Job<'a> {
    world: &'a World,
    pub(crate) plan: Plan,
    pub(crate) storage: Arc<dyn Storage>,
    names: FileNames,
    inputs: mpsc::UnboundedSender<Input>,
    outputs: Arc<Mutex<Vec<Output>>>,
    result: Slot<Result<Ending, Error>>,
    _alive: RemoteHandle<()>,
}

impl Job<'_> {
    pub(crate) fn send(&self, input: Input) {
        self.inputs.unbounded_send(input).expect("the driver still runs");
        self.world.settle();
    }

    pub(crate) fn hang_up(&self) {
        self.inputs.close_channel();
        self.world.settle();
    }

    pub(crate) fn report(&self, report: Report) {
        self.send(Input::Report(report));
    }

    pub(crate) fn ask(&self, input: impl FnOnce(Reply) -> Input) -> Answer {
        let answer = Answer::default();
        let slot = answer.clone();
        self.send(input(Reply::new(move |result| *slot.lock().unwrap() = Some(result))));
        answer
    }

    pub(crate) fn commands(&self) -> Vec<Command> {
        let command = |output: &Output| match output {
            Output::Command(command) => Some(*command),
            _ => None,
        };
        self.outputs.lock().unwrap().iter().filter_map(command).collect()
    }

    pub(crate) fn barrier(&self) -> Barrier {
        let barrier = |command| match command {
            Command::Trigger(barrier) => Some(barrier),
            _ => None,
        };
        self.commands().into_iter().rev().find_map(barrier).expect("a checkpoint was triggered")
    }

    /// Uploads a file that holds the newest barrier's id, and acknowledges or declines.
    pub(crate) fn take_checkpoint(&self) {
        let (id, worker, step) = (self.barrier().id, 0, "totals".to_owned());
        let (path, content) = (self.names.next(id), id.to_string());
        let upload = Format::SECTION.write(&*self.storage, &path, content.as_bytes());
        self.report(match block_on(upload) {
            Ok(file) => {
                let mut part = StatePart::new(step, worker);
                (part.kind, part.private) = ("keyed".into(), vec![file]);
                Report::Acknowledged { id, worker, parts: vec![part], steps: vec![] }
            }
            Err(error) => {
                Report::Declined { id, worker, step, cause: error.to_string(), parts: vec![] }
            }
        });
    }

    pub(crate) fn publish(&self) {
        self.report(Report::Published { id: self.barrier().id, worker: 0 });
    }

    /// Asks for a checkpoint, takes it and publishes it.
    pub(crate) fn checkpoint(&self) {
        let answer = self.ask(Input::Checkpoint);
        self.take_checkpoint();
        assert_eq!(peek(&answer), Some(Ok(self.barrier().id)));
        self.publish();
    }

    /// What the restored checkpoint's file holds.
    pub(crate) fn restored(&self) -> String {
        let file = &self.plan.restored.as_ref().unwrap().parts[0].private[0];
        let decoded = block_on(Format::SECTION.read(&*self.storage, file.path())).unwrap();
        String::from_utf8(decoded.payload.to_vec()).unwrap()
    }

    pub(crate) fn result(&self) -> Option<Result<Ending, Error>> {
        peek(&self.result)
    }

    pub(crate) fn error(&self) -> Error {
        self.result().expect("the job has ended").expect_err("the job has failed")
    }
}
