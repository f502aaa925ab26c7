//! The keys that one table lacks for a batch of records, and what the store has for them.

use std::ops::Range;
use std::sync::Arc;

use holdpoint_codec::{Dictionary, EncodedKey, Span};
use holdpoint_slots::Log;
use holdpoint_state_files::{Found, Probe};
use holdpoint_state_store::Store;

use crate::error::{Result, from_files};
use crate::records::Order;

#[derive(Debug)]
pub struct Wanted {
    pub tree: usize,
    /// How many there are, with repeats.
    pub keys: usize,
    /// Records without bodies.
    pub log: Log,
    pub dictionary: Arc<Dictionary>,
    pub span: Span,
    pub order: Order,
    pub is_shallow: bool,
    /// How often the table had evicted.
    pub evictions: u64,
}

#[derive(Debug)]
pub struct Answers {
    pub wanted: Wanted,
    bodies: Vec<u8>,
    dictionaries: Vec<Arc<Dictionary>>,
    answers: Vec<Answer>,
}

/// Where a key is, and where its body and the dictionary for that are if it has state.
type Answer = (Range<usize>, Option<(Range<usize>, usize)>);

impl Wanted {
    /// Looks the keys up in the order of their ranks, until it has `most_bytes`.
    pub async fn read(self, store: &Store, most_bytes: usize) -> Result<Answers> {
        let (mut order, mut probes, mut keys) = (Vec::new(), Vec::<Probe<'_>>::new(), Vec::new());
        for (record, key) in self.log.sorted(self.span, &mut order) {
            if probes.last().is_none_or(|last| last.key.0 != key) {
                let (rank, key) = (self.order.rank(record), EncodedKey(key, &self.dictionary));
                probes.push(Probe { rank, key, is_shallow: self.is_shallow });
                keys.push(record.start..record.start + key.0.len());
            }
        }
        let (mut bodies, mut dictionaries, mut answers) =
            (Vec::new(), Vec::<Arc<Dictionary>>::new(), Vec::new());
        let take = |found: Option<Found>| {
            // A body is copied, or it would keep its whole page in memory.
            let body = found.map(|Found { body, dictionary, .. }| {
                if dictionaries.last().is_none_or(|last| last.encoded() != dictionary.encoded()) {
                    dictionaries.push(dictionary);
                }
                bodies.extend_from_slice(&body);
                (bodies.len() - body.len()..bodies.len(), dictionaries.len() - 1)
            });
            answers.push((keys[answers.len()].clone(), body));
            bodies.len() < most_bytes
        };
        store.find_all(self.tree, &probes, take).await.map_err(from_files)?;
        Ok(Answers { wanted: self, bodies, dictionaries, answers })
    }
}

impl Answers {
    /// Each key, with its body if it has state.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Option<(&[u8], &Dictionary)>)> {
        self.answers.iter().map(|(key, body)| {
            let body = body
                .clone()
                .map(|(body, dictionary)| (&self.bodies[body], &*self.dictionaries[dictionary]));
            (&self.wanted.log.bytes[key.clone()], body)
        })
    }
}
