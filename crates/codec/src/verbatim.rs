//! Passes over encoded values and copies them, without knowing their types.

use std::sync::Arc;

use crate::decoder::{Decoder, Token};
use crate::encoder::put_struct_head;
use crate::error::CodecError;
use crate::hash::saved_key_identity;
use crate::scalar::{Input, put_unsigned};
use crate::shapes::Dictionary;
use crate::tag;
use crate::value::Value;

type Read<T> = Result<T, CodecError>;

impl<'a> Decoder<'a> {
    /// Passes over the next value, and returns its bytes.
    #[inline]
    pub fn skip(&mut self) -> Read<&'a [u8]> {
        let start = self.input.0;
        if self.input.next_is_unsigned() {
            self.input.unsigned()?;
        } else {
            self.skip_parts()?;
        }
        Ok(&start[..start.len() - self.input.0.len()])
    }

    fn skip_parts(&mut self) -> Read<()> {
        let inner = |decoder: &mut Self| decoder.nested(Self::skip).map(drop);
        match self.token()? {
            Token::Some | Token::Variant(_) => inner(self)?,
            Token::Sequence | Token::Map => drop(self.until_end(inner)?),
            Token::Struct(names) => {
                for _ in names {
                    if !self.input.eat(tag::ABSENT) {
                        inner(self)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// One encoded key, with the dictionary that it was written with.
#[derive(Clone, Copy, Debug)]
pub struct EncodedKey<'a>(pub &'a [u8], pub &'a Dictionary);

impl EncodedKey<'_> {
    /// Whether no other bytes stand for an equal key, with any dictionary. Shapes have other numbers
    /// in other dictionaries, and floats have two zeros.
    #[inline]
    pub fn is_canonical(self) -> bool {
        let mut decoder = Decoder::new(self.0, self.1);
        while let Some(&first) = decoder.input.0.first() {
            let varies = matches!(
                first,
                tag::F32 | tag::F64 | tag::STRUCT..=tag::VARIANT | tag::SHORT_STRUCT..
            );
            if varies || !decoder.input.eat(tag::END) && decoder.token().is_err() {
                return false;
            }
        }
        true
    }

    /// Bytes that are equal when the keys are. They are no encoding of the key.
    pub fn identity(self) -> Read<Vec<u8>> {
        Ok(saved_key_identity(&Value::read(&mut Decoder::new(self.0, self.1))?))
    }

    /// Whether both stand for the same key.
    #[inline]
    pub fn equals(self, other: EncodedKey<'_>) -> Read<bool> {
        if self.0 == other.0 && self.1.agrees_with(other.1) {
            return Ok(true);
        }
        if self.is_canonical() {
            return Ok(self.0 == other.0);
        }
        Ok(self.identity()? == other.identity()?)
    }
}

/// The numbers that one dictionary's shapes have in another.
#[derive(Debug)]
pub struct Renumbering(Vec<usize>);

impl Renumbering {
    /// Grows `to` until it has all the shapes of `from`. It gives `None` if bytes that were written
    /// with `from` can then be read as they are.
    pub fn between(from: &Arc<Dictionary>, to: &mut Arc<Dictionary>) -> Option<Self> {
        if !from.agrees_with(to) {
            return Some(Self(Arc::make_mut(to).add_all(from)));
        }
        if from.encoded().len() > to.encoded().len() {
            to.clone_from(from);
        }
        None
    }

    /// Appends values, and any marks of records between them, as the other dictionary has them.
    pub fn copy(&self, bytes: &[u8], out: &mut Vec<u8>) -> Read<()> {
        let no_shapes = Dictionary::default();
        let mut decoder = Decoder::new(bytes, &no_shapes);
        let number = |shape: u64| {
            let known = usize::try_from(shape).ok().and_then(|shape| self.0.get(shape));
            known.copied().ok_or_else(|| CodecError::unknown_shape(shape))
        };
        while let [first, rest @ ..] = decoder.input.0 {
            let before = std::mem::replace(&mut decoder.input, Input::new(rest));
            match *first {
                tag::STRUCT => put_struct_head(out, number(decoder.input.unsigned()?)?),
                tag::SHORT_STRUCT.. => {
                    put_struct_head(out, number((first - tag::SHORT_STRUCT).into())?);
                }
                tag::UNIT_VARIANT | tag::VARIANT => {
                    out.push(*first);
                    put_unsigned(out, number(decoder.input.unsigned()?)? as u64);
                }
                tag::END | tag::ABSENT | tag::REMOVED..=tag::LENGTH => out.push(*first),
                _ => {
                    decoder.input = before;
                    decoder.token()?;
                    out.extend_from_slice(&before.0[..before.0.len() - decoder.input.0.len()]);
                }
            }
        }
        Ok(())
    }
}
