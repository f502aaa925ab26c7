//! Describes an operator from its headers, and finds what of it cannot be carried over.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use holdpoint_flink_values::Value;

use crate::entries::Entries;
use crate::entry::Namespace;
use crate::error::Error;
use crate::folder::{Folder, PARALLEL_REQUESTS};
use crate::header::{Declared, Header};
use crate::kafka::{self, KafkaOffset};
use crate::metadata::StoredOperator;
use crate::refusal::{Refusal, RefusalCause};
use crate::sinks;
use crate::summary::{Operator, State, StateKind};

/// For the names and types of a snapshot's states together.
const MAX_DESCRIPTION_BYTES: usize = 64 << 20;
const MAX_TYPE_CHARACTERS: usize = 2000;
const MAX_ENUMERATOR_BYTES: u64 = 64 << 20;

pub(crate) struct Survey<'a> {
    folder: &'a Arc<Folder>,
    description_bytes: usize,
}

/// An operator, as far as it could be read.
pub(crate) struct Surveyed {
    pub(crate) operator: Operator,
    pub(crate) kafka_offsets: Vec<KafkaOffset>,
    pub(crate) problems: Vec<Error>,
}

fn shortened(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MAX_TYPE_CHARACTERS) {
        text = format!("{} ...", &text[..end]);
    }
    text
}

fn describe(Declared { name, kind, layout }: Declared) -> State {
    let mut state = State {
        name,
        kind,
        value_type: String::new(),
        has_time_to_live: false,
        is_windowed: false,
        refusal: None,
    };
    match layout {
        Ok(layout) => {
            let map_key = layout.map_key.map_or(String::new(), |key| format!("{key} -> "));
            state.value_type = shortened(format!("{map_key}{}", layout.value));
            state.has_time_to_live = layout.is_expiring;
            state.is_windowed = matches!(layout.namespace, Namespace::Window { .. });
        }
        Err(refusal) => state.refusal = Some(refusal),
    }
    state
}

impl<'a> Survey<'a> {
    pub(crate) fn new(folder: &'a Arc<Folder>) -> Self {
        Self { folder, description_bytes: 0 }
    }

    pub(crate) fn operator(&mut self, stored: &StoredOperator) -> Result<Surveyed, Error> {
        let operator = Operator {
            id: format!("{:032x}", u128::from_be_bytes(stored.id)),
            uid: stored.uid.clone(),
            name: stored.name.clone(),
            parallelism: stored.parallelism,
            max_parallelism: stored.max_parallelism,
            size_bytes: stored
                .extents
                .iter()
                .fold(0, |sum, it| it.size_bytes().saturating_add(sum)),
            is_finished: stored.is_finished,
            is_kafka_source: false,
            key_type: None,
            states: Vec::new(),
            refusals: Vec::new(),
        };
        let mut found = Surveyed { operator, kafka_offsets: Vec::new(), problems: Vec::new() };
        self.read_headers(stored, &mut found)?;

        let is_sql =
            |state: &State| state.refusal.as_ref().is_some_and(|it| it.cause == RefusalCause::Sql);
        let mut causes = vec![
            (stored.is_native, RefusalCause::Native),
            (
                found.operator.states.iter().any(|state| state.kind.is_keyed() && is_sql(state)),
                RefusalCause::Sql,
            ),
            (stored.has_in_flight_data, RefusalCause::InFlight),
            (stored.has_raw_state, RefusalCause::RawState),
        ];
        if found.problems.is_empty()
            && stored.unkeyed.iter().all(|part| self.folder.path(&part.header).is_ok())
        {
            match self.has_pending_commits(stored, &found.operator) {
                Ok(has) => causes.push((has, RefusalCause::PendingCommits)),
                Err(error) => found.problems.push(error),
            }
            match self.kafka_offsets(stored, &found.operator) {
                Ok(Some(offsets)) => {
                    (found.operator.is_kafka_source, found.kafka_offsets) = (true, offsets)
                }
                Ok(None) => causes.push((
                    found.operator.state(kafka::SPLITS).is_some(),
                    RefusalCause::OtherSource,
                )),
                Err(error) => found.problems.push(error),
            }
        }
        found.operator.refusals =
            causes.into_iter().filter(|it| it.0).map(|it| Refusal::of(it.1)).collect();
        Ok(found)
    }

    /// A subtask declares a state when it first uses it, so every header is read.
    fn read_headers(&mut self, stored: &StoredOperator, found: &mut Surveyed) -> Result<(), Error> {
        let folder = &**self.folder;
        // A file that is not there is reported as such.
        let unkeyed =
            stream::iter(stored.unkeyed.iter().filter(|part| folder.path(&part.header).is_ok()))
                .map(|part| async move { (&part.header, Header::of_unkeyed(folder, part).await) });
        let keyed =
            stream::iter(stored.keyed.iter().filter(|part| folder.path(&part.header).is_ok()))
                .map(|part| async move { (&part.header, Header::of_keyed(folder, part).await) });
        let mut headers =
            unkeyed.buffered(PARALLEL_REQUESTS).chain(keyed.buffered(PARALLEL_REQUESTS));
        let mut states = BTreeMap::<(String, StateKind), State>::new();
        while let Some((extent, header)) = pollster::block_on(headers.next()) {
            let header = match header {
                Ok(header) => header,
                Err(error @ Error::Damaged { .. }) => {
                    found.problems.push(error);
                    break;
                }
                Err(error) => return Err(error),
            };
            if let Some(key) = header.key {
                found.operator.key_type.get_or_insert_with(|| shortened(key.to_string()));
            }
            for declared in header.states {
                let id = (declared.name.clone(), declared.kind);
                if states
                    .get(&id)
                    .is_none_or(|known| known.refusal.is_none() && declared.layout.is_err())
                {
                    let state = describe(declared);
                    let refusal =
                        state.refusal.as_ref().map_or(0, |it| it.what.len() + it.way_out.len());
                    self.description_bytes += size_of::<State>()
                        + 2 * state.name.len()
                        + state.value_type.len()
                        + refusal;
                    if self.description_bytes > MAX_DESCRIPTION_BYTES {
                        return Err(folder.damaged(
                            extent,
                            0,
                            "the states' names and types take more than 64 MiB".into(),
                        ));
                    }
                    states.insert(id, state);
                }
            }
        }
        found.operator.states = states.into_values().collect();
        Ok(())
    }

    /// The items of those of these states that are lists of bytes, as connectors' states are.
    fn items<'o>(
        &self,
        stored: &StoredOperator,
        operator: &'o Operator,
        names: &[&str],
    ) -> impl Iterator<Item = Result<(&'o str, Vec<u8>), Error>> + use<'o> {
        let is_bytes =
            |state: &State| state.kind == StateKind::OperatorList && state.value_type == "byte[]";
        let entries = Entries::new(self.folder, stored, operator, |state| {
            names.contains(&&*state.name) && is_bytes(state)
        });
        entries.map(|entry| {
            entry.map(|entry| {
                let bytes = if let Value::Bytes(bytes) = entry.value { bytes } else { Vec::new() };
                (&*operator.states[entry.state].name, bytes)
            })
        })
    }

    fn has_pending_commits(
        &self,
        stored: &StoredOperator,
        operator: &Operator,
    ) -> Result<bool, Error> {
        self.items(stored, operator, &sinks::STATES).try_fold(false, |has, item| {
            item.map(|(state, item)| has || sinks::is_pending(state, &item))
        })
    }

    /// A snapshot does not name a source's class. It is Kafka's if the enumerator's bytes have exactly that form.
    fn kafka_offsets(
        &self,
        stored: &StoredOperator,
        operator: &Operator,
    ) -> Result<Option<Vec<KafkaOffset>>, Error> {
        let (Some(extent), Some(_)) = (&stored.coordinator, operator.state(kafka::SPLITS)) else {
            return Ok(None);
        };
        let bytes = pollster::block_on(self.folder.read(extent, MAX_ENUMERATOR_BYTES))?;
        let Ok(known) = kafka::enumerator(&bytes) else { return Ok(None) };
        let mut held = Vec::new();
        for item in self.items(stored, operator, &[kafka::SPLITS]).take(known.len() + 1) {
            let Ok(split) = kafka::reader_split(&item?.1) else { return Ok(None) };
            held.push(split);
        }
        kafka::merge(known, held).map(Some).map_err(|cause| self.folder.damaged(extent, 0, cause))
    }
}
