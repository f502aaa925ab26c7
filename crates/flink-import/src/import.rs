use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use holdpoint_core::{Clock, SystemClock, Timestamp};
use holdpoint_edit::{Editor, Saved};
use holdpoint_flink::Savepoint;
use holdpoint_storage::Storage;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{ImportError, Result};
use crate::feed::{Read, read_as};
use crate::kafka::{Position, SPLITS};
use crate::plan::{Counts, Fate, Plan};
use crate::step::{StepImport, Target};
use crate::takers::Keys;

/// Makes a holdpoint savepoint from a canonical savepoint of Flink's.
///
/// Name each operator that has state by its uid, or by the 32 digits of its id, and say which step it
/// feeds or that it stays behind. Then [`save`](Self::save).
pub struct Import {
    savepoint: Savepoint,
    editor: Editor,
    /// In the order of the savepoint's operators.
    plans: Vec<Plan>,
    offsets: BTreeMap<(String, i32), i64>,
    now: Timestamp,
}

/// What an [`Import`] has saved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// How many values, items of lists and maps, and timers were carried over.
    pub items: u64,
    /// How many were left out because their time to live was over.
    pub expired: u64,
    /// The size of the new savepoint.
    pub total_bytes: u64,
}

impl fmt::Debug for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Import").field("now", &self.now).finish_non_exhaustive()
    }
}

#[allow(clippy::missing_errors_doc, reason = "they refuse a name that is unknown or taken")]
impl Import {
    /// Takes the savepoint's folder or its `_metadata`, as a path or a URL. It is only ever read.
    ///
    /// # Errors
    /// As for [`Savepoint::open`].
    pub fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        Ok(Self::new(Savepoint::open(location)?))
    }

    /// Takes a savepoint that is open.
    pub fn new(savepoint: Savepoint) -> Self {
        let mut editor = Editor::beside(savepoint.storage().clone());
        editor.refuse_repeats(true);
        let plans = savepoint.operators().iter().map(Plan::new).collect();
        Self { savepoint, editor, plans, offsets: BTreeMap::new(), now: SystemClock.now() }
    }

    /// Has an operator feed a keyed step, whose keys are Flink's, read as `K`.
    pub fn keyed<K>(&mut self, uid: &str, step: &str) -> Result<StepImport<'_, K>>
    where
        K: Serialize + DeserializeOwned + 'static,
    {
        self.step(uid, step, Editor::add_keyed_step, read_as(Ok))
    }

    /// Like [`keyed`](Self::keyed). It reads each key as `Old`, and converts that. Saving fails if two
    /// keys of one state become one.
    pub fn rekeyed<Old: DeserializeOwned, K>(
        &mut self,
        uid: &str,
        step: &str,
        convert: impl Fn(Old) -> K + 'static,
    ) -> Result<StepImport<'_, K>>
    where
        K: Serialize + DeserializeOwned + 'static,
    {
        self.step(uid, step, Editor::add_keyed_step, read_as(move |old| Ok(convert(old))))
    }

    /// Has an operator feed a step that is an `Operator`, and so has no keys.
    pub fn operator(&mut self, uid: &str, step: &str) -> Result<StepImport<'_, ()>> {
        self.step(uid, step, Editor::add_operator_step, read_as(Ok))
    }

    /// Has our Kafka source `step` go on where Flink's `KafkaSource` stopped.
    ///
    /// It is refused if the savepoint has no offset for a partition, unless Flink was to read that from
    /// its start or it has been [given one](Self::start_partition_at).
    pub fn kafka_source(&mut self, uid: &str, step: &str) -> Result<()> {
        let index = self.plan(uid)?;
        let plan = &mut self.plans[index];
        let offsets = self.savepoint.kafka_offsets(&plan.operator)?.into_iter();
        let positions: Result<Vec<_>, _> =
            offsets.map(|it| Position::new(it, &self.offsets)).collect();
        let positions = positions.map_err(|reason| plan.refused(reason))?;
        self.editor.add_source_step(step)?;
        self.editor.set_positions(step, &positions)?;
        plan.find(SPLITS).into_iter().for_each(|splits| plan.fates[splits] = Fate::Offsets);
        plan.has_source = true;
        Ok(())
    }

    /// Chooses the next offset of a partition that Flink knew, for the sources that are named after this.
    pub fn start_partition_at(&mut self, topic: &str, partition: i32, offset: u64) {
        self.offsets.insert((topic.to_owned(), partition), offset.try_into().unwrap_or(i64::MAX));
    }

    /// Leaves one state of an operator behind.
    pub fn leave(&mut self, uid: &str, state: &str) -> Result<()> {
        let index = self.plan(uid)?;
        let plan = &mut self.plans[index];
        plan.find(state).map(|state| plan.fates[state] = Fate::Left)
    }

    /// Leaves all of an operator behind that feeds nothing, including what cannot be carried over.
    pub fn leave_rest(&mut self, uid: &str) -> Result<()> {
        self.plan(uid).map(|index| self.plans[index].leaves_rest = true)
    }

    /// Records one of the new job's settings. A job refuses a savepoint whose settings are not its own.
    pub fn set_setting(&mut self, name: &str, value: &str) {
        self.editor.set_setting(name, Some(value));
    }

    /// The time at which it is judged what has expired. It is the clock's otherwise.
    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    /// Reads Flink's state, and writes the new savepoint to `destination`, a new or empty folder or a URL.
    /// It sorts in temporary files, so memory does not grow with keyed state.
    ///
    /// # Errors
    /// [`ImportError::LeftBehind`] lists all state that was neither imported nor left behind, and
    /// [`ImportError::Unfit`] names the first entry that does not fit. Nothing is written after any error.
    pub fn save(self, destination: impl AsRef<OsStr>) -> Result<Imported> {
        self.save_with(Box::new(|editor| editor.save(destination.as_ref())))
    }

    /// Like [`save`](Self::save), with storage of your own.
    pub fn save_to(self, storage: Arc<dyn Storage>) -> Result<Imported> {
        self.save_with(Box::new(|editor| editor.save_to(storage)))
    }
}

type Save<'a> = Box<dyn FnOnce(Editor) -> Result<Saved, holdpoint_edit::Error> + 'a>;

impl Import {
    fn plan(&mut self, uid: &str) -> Result<usize> {
        let id = &self.savepoint.operator(uid)?.id;
        let index = self.plans.iter().position(|plan| plan.operator.id == *id);
        let index = index.expect("each operator has a plan");
        self.plans[index].label = uid.to_owned();
        Ok(index)
    }

    /// Several operators may feed one step.
    fn step<K>(
        &mut self,
        uid: &str,
        step: &str,
        add: fn(&mut Editor, &str) -> Result<(), holdpoint_edit::Error>,
        keys: Read<K>,
    ) -> Result<StepImport<'_, K>> {
        let index = self.plan(uid)?;
        let plan = &mut self.plans[index];
        // It reads nothing yet, and says why if nothing can be read.
        self.savepoint.entries(&plan.operator, &[])?;
        if !self.editor.has_step(step) {
            add(&mut self.editor, step)?;
        }
        let target = Target { plan, editor: &mut self.editor, step: step.to_owned() };
        Ok(StepImport { target, keys: Keys(Rc::new(keys)) })
    }

    fn left_behind(&self, is_thorough: bool) -> Result<Vec<String>> {
        let each = self.plans.iter().map(|plan| plan.left_behind(&self.savepoint, is_thorough));
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }

    fn save_with(mut self, save: Save<'_>) -> Result<Imported> {
        let (mut is_whole, mut counts) = (self.left_behind(false)?.is_empty(), Counts::default());
        for plan in &mut self.plans {
            is_whole =
                is_whole && plan.run(&self.savepoint, &mut self.editor, self.now, &mut counts)?;
        }
        if !is_whole {
            return Err(ImportError::LeftBehind { parts: self.left_behind(true)? });
        }
        let Counts { items, expired } = counts;
        Ok(Imported { items, expired, total_bytes: save(self.editor)?.total_bytes })
    }
}
