//! The id at the start of each message, and the schemas that ids stand for.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;

use holdpoint_runtime::BoxError;
use parking_lot::Mutex;

use super::registry::{Registered, Registry};
use crate::cluster::Cluster;
use crate::error::KafkaError;
use crate::received::{Interruption, Received};

/// Damaged messages can name any id, so the cache starts anew at this size.
const MOST_SCHEMAS: usize = 10_000;

/// A schema that is ready for use, or why messages with its id are bad.
pub(super) type Usable<S> = Result<S, String>;
type Prepare<S> = Arc<dyn Fn(&Registry, Registered) -> Result<Usable<S>, KafkaError> + Send + Sync>;
type Answer<S> = Arc<Mutex<Option<Result<Usable<S>, KafkaError>>>>;

/// The schemas that messages were written with. Each is fetched once, off the worker.
pub(super) struct WriterSchemas<S> {
    cluster: Cluster,
    kind: &'static str,
    prepare: Prepare<S>,
    known: HashMap<u32, Usable<S>>,
    asked: Option<(u32, Answer<S>)>,
}

impl<S: Send + 'static> WriterSchemas<S> {
    pub(super) fn new(
        cluster: &Cluster,
        kind: &'static str,
        prepare: impl Fn(&Registry, Registered) -> Result<Usable<S>, KafkaError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            cluster: cluster.clone(),
            kind,
            prepare: Arc::new(prepare),
            known: HashMap::new(),
            asked: None,
        }
    }

    /// The schema and the data of `bytes`, which are a part of `message`. Until the registry has
    /// answered, it fails and has the source offer the message again.
    pub(super) fn open<'a>(
        &mut self,
        message: &Received<'_>,
        bytes: &'a [u8],
    ) -> Result<(&S, &'a [u8]), BoxError> {
        let Some(([0, id @ ..], data)) = bytes.split_first_chunk::<5>() else {
            return Err("it does not start with a zero byte and a schema's id, as the registry's format does".into());
        };
        let id = u32::from_be_bytes(*id);
        if !self.known.contains_key(&id)
            && let Err(interruption) = self.fetch(id)
        {
            let _ = message.0.interruption.set(interruption);
            return Err(format!("schema {id} is not at hand yet").into());
        }
        match &self.known[&id] {
            Ok(schema) => Ok((schema, data)),
            Err(cause) => Err(format!("its schema {id} {cause}").into()),
        }
    }

    fn fetch(&mut self, id: u32) -> Result<(), Interruption> {
        let failed = |error| Interruption::Failed(Box::new(error));
        if self.asked.as_ref().is_none_or(|(asked, _)| *asked != id) {
            self.asked = Some((id, self.ask(id).map_err(failed)?));
        }
        let answer = self.asked.as_ref().and_then(|(_, answer)| answer.lock().take());
        let schema = answer.ok_or(Interruption::Waiting)?;
        self.asked = None;
        if self.known.len() == MOST_SCHEMAS {
            self.known.clear();
        }
        self.known.insert(id, schema.map_err(failed)?);
        Ok(())
    }

    fn ask(&self, id: u32) -> Result<Answer<S>, KafkaError> {
        let (registry, answer) = (Registry::new(&self.cluster)?, Answer::default());
        let (cluster, kind, prepare) = (self.cluster.clone(), self.kind, Arc::clone(&self.prepare));
        let wanted = Arc::downgrade(&answer);
        let fetch = move || {
            let outcome = cluster.persist(|| {
                match wanted.upgrade().map(|_| registry.schema(id)).transpose()?.flatten() {
                    None => Ok(Err("is not in the registry".into())),
                    Some(found) if found.kind() != kind => {
                        Ok(Err(format!("is {}, not {kind}", found.kind())))
                    }
                    Some(found) => prepare(&registry, found),
                }
            });
            if let Some(answer) = wanted.upgrade() {
                *answer.lock() = Some(outcome);
            }
        };
        let started = thread::Builder::new().name("holdpoint-kafka-schema".into()).spawn(fetch);
        started.map_err(|error| {
            let (url, doing) = (
                self.cluster.get("schema.registry.url").unwrap_or_default().into(),
                "start a thread to look".into(),
            );
            KafkaError::Registry { url, doing, cause: error.to_string(), is_outage: true }
        })?;
        Ok(answer)
    }
}

/// The schema that a sink writes with.
pub(super) struct OwnSchema {
    pub(super) cluster: Cluster,
    pub(super) subject: String,
    pub(super) kind: &'static str,
    pub(super) text: String,
    pub(super) id: Option<u32>,
}

impl OwnSchema {
    /// The first five bytes of a message. The first call waits for the registry.
    pub(super) fn prefix(&mut self) -> Result<Vec<u8>, KafkaError> {
        let id = match self.id {
            Some(id) => id,
            None => {
                let registry = Registry::new(&self.cluster)?;
                *self.id.insert(
                    self.cluster
                        .persist(|| registry.register(&self.subject, self.kind, &self.text))?,
                )
            }
        };
        let mut prefix = Vec::with_capacity(128);
        prefix.push(0);
        prefix.extend(id.to_be_bytes());
        Ok(prefix)
    }
}
