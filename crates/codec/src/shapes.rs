use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::{CodecError, check_name};
use crate::scalar::{Input, put_text, put_unsigned};

/// Numbered lists of names: the fields of a struct, or the one name of a variant.
#[derive(Clone, Debug, Default)]
pub struct Dictionary {
    names: Vec<Arc<str>>,
    /// For each shape, where its names start and end.
    spans: Vec<(usize, usize)>,
    encoded: Vec<u8>,
}

impl Dictionary {
    /// Reads what [`encoded`](Self::encoded) gave.
    pub fn decode(bytes: &[u8]) -> Result<Self, CodecError> {
        let (mut input, mut dictionary) = (Input::new(bytes), Self::default());
        while !input.is_empty() {
            let start = dictionary.names.len();
            for _ in 0..input.unsigned()? {
                let name = input.text()?;
                check_name(name)?;
                dictionary.names.push(name.into());
            }
            dictionary.spans.push((start, dictionary.names.len()));
        }
        dictionary.encoded = bytes.to_vec();
        Ok(dictionary)
    }

    /// Its stored form.
    pub fn encoded(&self) -> &[u8] {
        &self.encoded
    }

    /// Whether the shapes that both have bear the same numbers in both.
    #[inline]
    pub fn agrees_with(&self, other: &Self) -> bool {
        let common = self.encoded.len().min(other.encoded.len());
        std::ptr::eq(self, other) || self.encoded[..common] == other.encoded[..common]
    }

    /// Adds the shapes of `other` that it lacks, and returns the numbers that they all have here.
    pub(crate) fn add_all(&mut self, other: &Self) -> Vec<usize> {
        let shapes = |it: &Self| -> Vec<Vec<Arc<str>>> {
            it.spans.iter().map(|&(start, end)| it.names[start..end].to_vec()).collect()
        };
        let mut numbers: BTreeMap<_, _> = shapes(self).into_iter().zip(0..).collect();
        let number = |names| *numbers.entry(names).or_insert_with_key(|names| self.push(names));
        shapes(other).into_iter().map(number).collect()
    }

    /// The number of the shape with these names, which is added if it is new.
    pub(crate) fn number_of<'a>(
        this: &mut Arc<Self>,
        names: impl Iterator<Item = &'a Arc<str>> + Clone,
    ) -> Result<usize, CodecError> {
        let is_it =
            |&(start, end): &(usize, usize)| this.names[start..end].iter().eq(names.clone());
        if let Some(shape) = this.spans.iter().position(is_it) {
            return Ok(shape);
        }
        names.clone().try_for_each(|name| check_name(name))?;
        Ok(Arc::make_mut(this).push(&Vec::from_iter(names.cloned())))
    }

    fn push(&mut self, names: &[Arc<str>]) -> usize {
        self.spans.push((self.names.len(), self.names.len() + names.len()));
        put_unsigned(&mut self.encoded, names.len() as u64);
        names.iter().for_each(|name| put_text(&mut self.encoded, name));
        self.names.extend_from_slice(names);
        self.spans.len() - 1
    }

    #[inline]
    pub(crate) fn shape(&self, shape: u64) -> Result<&[Arc<str>], CodecError> {
        match usize::try_from(shape).ok().and_then(|shape| self.spans.get(shape)) {
            Some(&(start, end)) => Ok(&self.names[start..end]),
            None => Err(CodecError::unknown_shape(shape)),
        }
    }
}

const GUESSES: usize = 64;

/// The writer's side of a [`Dictionary`]. It only grows, so a later one reads all earlier bytes.
#[derive(Debug)]
pub struct Shapes {
    dictionary: Arc<Dictionary>,
    /// The dictionary's names, as the addresses that serde passes.
    names: Vec<&'static str>,
    numbers: BTreeMap<Vec<&'static str>, usize>,
    /// The shape last seen under a type's name, and the span of its names. A wrong guess costs time
    /// and changes no byte.
    guesses: [Option<[u32; 3]>; GUESSES],
}

impl Default for Shapes {
    fn default() -> Self {
        Self {
            dictionary: Arc::default(),
            names: Vec::new(),
            numbers: BTreeMap::new(),
            guesses: [None; GUESSES],
        }
    }
}

#[inline]
fn guess_index(name: &'static str) -> usize {
    ((name.as_ptr() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as usize % GUESSES
}

impl Shapes {
    /// What a reader needs for all that was written so far.
    pub fn dictionary(&self) -> &Arc<Dictionary> {
        &self.dictionary
    }

    /// The likely shape of the type `name`, and the span of its names.
    #[inline]
    pub(crate) fn guess(&self, name: &'static str) -> Option<(usize, (usize, usize))> {
        let [shape, start, end] = self.guesses[guess_index(name)]?.map(|it| it as usize);
        Some((shape, (start, end)))
    }

    /// Whether it is the very same string, as it nearly always is when the text is equal.
    #[inline]
    pub(crate) fn is_same_name(&self, index: usize, name: &'static str) -> bool {
        self.names.get(index).is_some_and(|&known| std::ptr::eq(known, name))
    }

    #[inline]
    pub(crate) fn is_name(&self, index: usize, name: &'static str) -> bool {
        self.names.get(index).is_some_and(|&known| std::ptr::eq(known, name) || known == name)
    }

    pub(crate) fn names(&self, start: usize, end: usize) -> &[&'static str] {
        &self.names[start..end]
    }

    #[inline]
    pub(crate) fn variant(&mut self, name: &'static str) -> usize {
        match self.guess(name) {
            Some((shape, (start, end))) if end == start + 1 && self.is_name(start, name) => shape,
            _ => self.number(name, &[name]),
        }
    }

    /// The number of the shape with these `fields`, which becomes the guess for `name`.
    #[cold]
    pub(crate) fn number(&mut self, name: &'static str, fields: &[&'static str]) -> usize {
        let shape = self.numbers.get(fields).copied().unwrap_or_else(|| self.add(fields));
        let (start, end) = self.dictionary.spans[shape];
        self.guesses[guess_index(name)] = Some([shape, start, end].map(|it| it as u32));
        shape
    }

    fn add(&mut self, fields: &[&'static str]) -> usize {
        let names: Vec<_> = fields.iter().map(|&field| field.into()).collect();
        let shape = Arc::make_mut(&mut self.dictionary).push(&names);
        self.names.extend_from_slice(fields);
        self.numbers.insert(fields.to_vec(), shape);
        shape
    }
}
