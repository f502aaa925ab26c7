//! Answers lookups from a step's states of single values.

use std::sync::Arc;

use holdpoint_codec::{decode, encode, key_hash};
use holdpoint_keyed_state::{Data, Key, KeyedState, StateError, ValueState};
use holdpoint_lookups::{Answer, Asked, Question, Questions};

/// Encodes a key's value in one state, whose type it knows.
type Read<K> = Arc<dyn Fn(&mut KeyedState<K>, u64, &K) -> Result<Answer, StateError> + Send + Sync>;

/// The lookups that reach one step on one worker.
pub(crate) struct Lookups<K> {
    questions: Questions,
    /// By the state's name.
    values: Vec<(String, Read<K>)>,
}

/// A lookup that fits the step.
pub(crate) struct Lookup<K> {
    asked: Asked,
    read: Read<K>,
    pub(crate) key: K,
}

impl<K: Key> Lookups<K> {
    pub(super) fn new(questions: Questions) -> Self {
        Self { questions, values: Vec::new() }
    }

    pub(super) fn add<V: Data>(&mut self, name: String, value: ValueState<V>) {
        let read: Read<K> = Arc::new(move |state, hash, key| {
            let Some(value) = value.get(state, hash, key)? else { return Ok(Ok(None)) };
            let mut bytes = Vec::new();
            Ok(encode(value, &mut bytes).map(|()| Some(bytes.into())).map_err(|it| it.to_string()))
        });
        self.values.push((name, read));
    }

    /// The next that fits. Any other is told why it does not, and never fails the job.
    pub(crate) fn next(&self) -> Option<Lookup<K>> {
        loop {
            let asked = self.questions.next()?;
            match self.fit(&asked.question) {
                Ok((read, key)) => return Some(Lookup { asked, read, key }),
                Err(mistake) => asked.answer(Err(mistake)),
            }
        }
    }

    fn fit(&self, Question { state, hash, key, .. }: &Question) -> Result<(Read<K>, K), String> {
        let Some((_, read)) = self.values.iter().find(|(name, _)| name == state) else {
            let names = Vec::from_iter(self.values.iter().map(|(name, _)| name.as_str()));
            return Err(format!("it has no value named `{state}`; it has [{}]", names.join(", ")));
        };
        let misfit = || format!("its keys are of type `{}`", std::any::type_name::<K>());
        let key: K = decode(key).map_err(|cause| format!("{}: {cause}", misfit()))?;
        // Another type can decode as this one, and would be sought in the wrong place.
        if key_hash(&key) == *hash { Ok((Arc::clone(read), key)) } else { Err(misfit()) }
    }
}

impl<K> Lookup<K> {
    pub(crate) fn hash(&self) -> u64 {
        self.asked.question.hash
    }

    /// Blocks on the disk if the key is not in memory. State that cannot be read fails the job.
    pub(crate) fn answer(self, state: &mut KeyedState<K>) -> Result<(), StateError> {
        let answer = (self.read)(state, self.hash(), &self.key)?;
        self.asked.answer(answer);
        Ok(())
    }
}
