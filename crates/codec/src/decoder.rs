use std::sync::Arc;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Unexpected, Visitor};

use crate::error::{CodecError, MAX_DEPTH};
use crate::scalar::Input;
use crate::shapes::Dictionary;
use crate::tag;

type Read<T> = Result<T, CodecError>;

/// A whole scalar, or the start of a value that has parts.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Token<'a> {
    Unsigned(u64),
    Negative(i64),
    U128(u128),
    I128(i128),
    F32(f32),
    F64(f64),
    Bool(bool),
    Unit,
    None,
    Some,
    Text(&'a str),
    Bytes(&'a [u8]),
    Sequence,
    Map,
    Struct(&'a [Arc<str>]),
    UnitVariant(&'a Arc<str>),
    Variant(&'a Arc<str>),
}

/// Reads values from bytes that may be damaged or hostile.
#[derive(Debug)]
pub struct Decoder<'a> {
    /// What is left.
    pub input: Input<'a>,
    /// The names in it.
    pub dictionary: &'a Dictionary,
    depth: u32,
    /// For each value that the type had no place for, how many bytes were left at its start.
    pub(crate) skipped: Vec<usize>,
    /// Whether serde took a value into a buffer of its own, as it does for flattened, internally
    /// tagged and untagged types. What the type then skips does not show here.
    pub(crate) has_buffered: bool,
}

impl<'a> Decoder<'a> {
    /// Reads `bytes`, which were written with `dictionary`.
    #[inline]
    pub fn new(bytes: &'a [u8], dictionary: &'a Dictionary) -> Self {
        Self { input: Input(bytes), dictionary, depth: 0, skipped: Vec::new(), has_buffered: false }
    }

    /// Reads the next value.
    #[inline]
    pub fn take<T: DeserializeOwned>(&mut self) -> Read<T> {
        T::deserialize(self)
    }

    #[inline]
    pub(crate) fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        if self.depth >= MAX_DEPTH {
            return Err(CodecError::too_deep());
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    /// Reads items up to the end mark.
    pub fn until_end<T>(&mut self, mut read: impl FnMut(&mut Self) -> Read<T>) -> Read<Vec<T>> {
        let mut items = Vec::new();
        while !self.input.eat(tag::END) {
            items.push(read(self)?);
        }
        Ok(items)
    }

    pub(crate) fn token(&mut self) -> Read<Token<'a>> {
        let before = self.input;
        let [first] = self.input.array()?;
        Ok(match first {
            ..=tag::SMALL_MAX => Token::Unsigned(first.into()),
            tag::UNSIGNED..tag::NEGATIVE => {
                Token::Unsigned(self.input.magnitude(first - tag::UNSIGNED + 1)?)
            }
            tag::NEGATIVE..tag::U128 => {
                let complement = self.input.magnitude(first - tag::NEGATIVE + 1)?;
                Token::Negative(!i64::try_from(complement).map_err(CodecError::new)?)
            }
            tag::U128 => Token::U128(u128::from_le_bytes(self.input.array()?)),
            tag::I128 => Token::I128(i128::from_le_bytes(self.input.array()?)),
            tag::F32 => Token::F32(f32::from_le_bytes(self.input.array()?)),
            tag::F64 => Token::F64(f64::from_le_bytes(self.input.array()?)),
            tag::FALSE | tag::TRUE => Token::Bool(first == tag::TRUE),
            tag::UNIT => Token::Unit,
            tag::NONE => Token::None,
            tag::SOME => Token::Some,
            tag::TEXT | tag::SHORT_TEXT..tag::SHORT_STRUCT => {
                self.input = before;
                Token::Text(self.input.text()?)
            }
            tag::BYTES => {
                let length = self.input.unsigned()?;
                Token::Bytes(self.input.bytes(length)?)
            }
            tag::SEQUENCE => Token::Sequence,
            tag::MAP => Token::Map,
            tag::STRUCT => Token::Struct(self.dictionary.shape(self.input.unsigned()?)?),
            tag::SHORT_STRUCT.. => {
                Token::Struct(self.dictionary.shape((first - tag::SHORT_STRUCT).into())?)
            }
            tag::UNIT_VARIANT => Token::UnitVariant(self.variant_name()?),
            tag::VARIANT => Token::Variant(self.variant_name()?),
            _ => return Err(CodecError::new(format_args!("byte {first:#04x} starts no value"))),
        })
    }

    fn variant_name(&mut self) -> Read<&'a Arc<str>> {
        match self.dictionary.shape(self.input.unsigned()?)? {
            [name] => Ok(name),
            _ => Err(CodecError::new("a variant must have one name")),
        }
    }

    fn visit_next<V: Visitor<'a>>(&mut self, visitor: V) -> Read<V::Value> {
        let token = self.token()?;
        self.visit(token, visitor)
    }

    fn visit<V: Visitor<'a>>(&mut self, token: Token<'a>, visitor: V) -> Read<V::Value> {
        match token {
            Token::Unsigned(value) => visitor.visit_u64(value),
            Token::Negative(value) => visitor.visit_i64(value),
            Token::U128(value) => visitor.visit_u128(value),
            Token::I128(value) => visitor.visit_i128(value),
            Token::F32(value) => visitor.visit_f32(value),
            Token::F64(value) => visitor.visit_f64(value),
            Token::Bool(value) => visitor.visit_bool(value),
            Token::Unit => visitor.visit_unit(),
            Token::None => visitor.visit_none(),
            Token::Some => self.nested(|decoder| visitor.visit_some(decoder)),
            Token::Text(text) => visitor.visit_borrowed_str(text),
            Token::UnitVariant(name) => visitor.visit_borrowed_str(name),
            Token::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Token::Sequence => self.items(|items| visitor.visit_seq(items)),
            Token::Map => self.items(|items| visitor.visit_map(items)),
            Token::Struct(names) => self.fields(names, visitor),
            Token::Variant(name) if self.input.0.first() == Some(&tag::ABSENT) => {
                Err(CodecError::new("only a struct's field can be left out").in_field(name))
            }
            // Untagged and flattened types buffer a variant as a map of one entry.
            Token::Variant(name) => self.fields(std::slice::from_ref(name), visitor),
        }
    }

    #[inline]
    fn items<T>(&mut self, visit: impl FnOnce(&mut Items<'_, 'a>) -> Read<T>) -> Read<T> {
        let mut items = Items { decoder: self, ended: false };
        let value = visit(&mut items)?;
        if items.at_end() { Ok(value) } else { Err(CodecError::new("there are too many items")) }
    }

    #[inline]
    fn fields<V: Visitor<'a>>(&mut self, names: &[Arc<str>], visitor: V) -> Read<V::Value> {
        let mut fields = Fields { decoder: self, names: names.iter(), current: "" };
        let value = visitor.visit_map(&mut fields)?;
        match fields.next_name() {
            None => Ok(value),
            Some(name) => Err(CodecError::new("the type does not read it").in_field(name)),
        }
    }
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Read<V::Value> {
            if self.input.next_is_unsigned() {
                visitor.visit_u64(self.input.unsigned()?)
            } else {
                self.visit_next(visitor)
            }
        }
    )*};
}

macro_rules! as_written {
    ($($method:ident($($argument:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'a>>(self, $(_: $argument,)* visitor: V) -> Read<V::Value> {
            self.visit_next(visitor)
        }
    )*};
}

impl<'a> de::Deserializer<'a> for &mut Decoder<'a> {
    type Error = CodecError;

    integers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);
    integers!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128);
    as_written! {
        deserialize_bool() deserialize_char() deserialize_str() deserialize_string()
        deserialize_bytes() deserialize_byte_buf() deserialize_option() deserialize_unit()
        deserialize_unit_struct(&str) deserialize_seq() deserialize_tuple(usize)
        deserialize_tuple_struct(&str, usize) deserialize_map()
    }

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Read<V::Value> {
        let token = self.token()?;
        self.has_buffered |= matches!(
            token,
            Token::Some | Token::Sequence | Token::Map | Token::Struct(_) | Token::Variant(_)
        );
        self.visit(token, visitor)
    }

    // A struct's names are in the dictionary, so a name here is the key of a map. That is how a
    // struct with a flattened field is written.
    fn deserialize_identifier<V: Visitor<'a>>(self, visitor: V) -> Read<V::Value> {
        self.has_buffered = true;
        self.visit_next(visitor)
    }

    // Serde's floats would take any number and round it in silence.
    fn deserialize_f32<V: Visitor<'a>>(self, visitor: V) -> Read<V::Value> {
        match self.token()? {
            Token::F32(value) => visitor.visit_f32(value),
            _ => Err(de::Error::invalid_type(Unexpected::Other("another type"), &visitor)),
        }
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Read<V::Value> {
        match self.token()? {
            Token::F32(value) => visitor.visit_f64(value.into()),
            Token::F64(value) => visitor.visit_f64(value),
            _ => Err(de::Error::invalid_type(Unexpected::Other("another type"), &visitor)),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Read<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_struct<V>(self, _: &str, _: &[&str], visitor: V) -> Read<V::Value>
    where
        V: Visitor<'a>,
    {
        match self.input.0 {
            [first @ tag::SHORT_STRUCT..=u8::MAX, rest @ ..] => {
                self.input.0 = rest;
                self.fields(self.dictionary.shape((first - tag::SHORT_STRUCT).into())?, visitor)
            }
            _ => self.visit_next(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Read<V::Value> {
        match self.token()? {
            Token::UnitVariant(name) => visitor.visit_enum(StrDeserializer::new(name)),
            Token::Variant(name) => visitor.visit_enum(Variant { decoder: self, name }),
            other => self.visit(other, visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Read<V::Value> {
        let (earlier, start) = (self.skipped.len(), self.input.0.len());
        let value = self.visit_next(visitor);
        self.skipped.truncate(earlier);
        self.skipped.push(start);
        value
    }
}

struct Items<'d, 'a> {
    decoder: &'d mut Decoder<'a>,
    ended: bool,
}

impl Items<'_, '_> {
    #[inline]
    fn at_end(&mut self) -> bool {
        self.ended = self.ended || self.decoder.input.eat(tag::END);
        self.ended
    }
}

impl<'a> de::SeqAccess<'a> for Items<'_, 'a> {
    type Error = CodecError;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        if self.at_end() {
            return Ok(None);
        }
        self.decoder.nested(|decoder| seed.deserialize(decoder)).map(Some)
    }
}

impl<'a> de::MapAccess<'a> for Items<'_, 'a> {
    type Error = CodecError;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Read<S::Value> {
        self.decoder.nested(|decoder| seed.deserialize(decoder))
    }
}

struct Fields<'d, 'n, 'a> {
    decoder: &'d mut Decoder<'a>,
    names: std::slice::Iter<'n, Arc<str>>,
    current: &'n str,
}

impl<'n> Fields<'_, 'n, '_> {
    #[inline]
    fn next_name(&mut self) -> Option<&'n str> {
        self.current = self.names.find(|_| !self.decoder.input.eat(tag::ABSENT))?;
        Some(self.current)
    }
}

impl<'a> de::MapAccess<'a> for Fields<'_, '_, 'a> {
    type Error = CodecError;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        self.next_name().map(|name| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Read<S::Value> {
        let value = self.decoder.nested(|decoder| seed.deserialize(decoder));
        value.map_err(|error| error.in_field(self.current))
    }
}

struct Variant<'d, 'a> {
    decoder: &'d mut Decoder<'a>,
    name: &'a str,
}

impl<'a> Variant<'_, 'a> {
    fn content<T>(self, read: impl FnOnce(&mut Decoder<'a>) -> Read<T>) -> Read<T> {
        self.decoder.nested(read).map_err(|error| error.in_field(self.name))
    }
}

impl<'a> de::EnumAccess<'a> for Variant<'_, 'a> {
    type Error = CodecError;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'a>>(self, seed: S) -> Read<(S::Value, Self)> {
        Ok((seed.deserialize(StrDeserializer::<CodecError>::new(self.name))?, self))
    }
}

impl<'a> de::VariantAccess<'a> for Variant<'_, 'a> {
    type Error = CodecError;

    fn unit_variant(self) -> Read<()> {
        self.content(Decoder::take)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'a>>(self, seed: S) -> Read<S::Value> {
        self.content(|decoder| seed.deserialize(decoder))
    }

    fn tuple_variant<V: Visitor<'a>>(self, _: usize, visitor: V) -> Read<V::Value> {
        self.content(|decoder| decoder.visit_next(visitor))
    }

    fn struct_variant<V: Visitor<'a>>(self, _: &[&str], visitor: V) -> Read<V::Value> {
        self.tuple_variant(0, visitor)
    }
}
