use std::hash::{Hash, Hasher};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A row's key, stored and written as text or `null`.
///
/// Most keys are short. Those are built and compared as two words, which needs no allocation, no
/// call to copy memory, and none of the stalls of reading a word that was written in pieces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Key(Form);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Form {
    Null,
    /// Up to 15 bytes, the first in the lowest place, and their number in the highest.
    Short(u64, u64),
    Long(Box<str>),
}

impl Key {
    #[inline(always)]
    pub(super) fn new(text: Option<&str>) -> Self {
        let Some(text) = text else { return Self(Form::Null) };
        let (bytes, length) = (text.as_bytes(), text.len());
        // The first and the last bytes overlap where the length is no power of two.
        let (low, high) = match length {
            16.. => return Self(Form::Long(text.into())),
            8.. => {
                let last = word::<8>(bytes, length - 8);
                (word::<8>(bytes, 0), last.unbounded_shr(128 - 8 * length as u32))
            }
            4.. => (word::<4>(bytes, 0) | word::<4>(bytes, length - 4) << (8 * (length - 4)), 0),
            _ => (bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), 0),
        };
        Self(Form::Short(low, high | (length as u64) << 56))
    }

    /// Its text. The null key has none.
    #[cfg(feature = "kafka")]
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        match &self.0 {
            Form::Null => Vec::new(),
            Form::Short(low, high) => {
                let bytes = (u128::from(*high) << 64 | u128::from(*low)).to_le_bytes();
                bytes[..usize::from(bytes[15])].to_vec()
            }
            Form::Long(text) => text.as_bytes().to_vec(),
        }
    }
}

impl AsRef<[Self]> for Key {
    fn as_ref(&self) -> &[Self] {
        std::slice::from_ref(self)
    }
}

/// A row's keys. A lone one is stored as it is, so that `holdpoint state --key` finds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Keys {
    One(Key),
    /// None, or several.
    List(Vec<Key>),
}

impl AsRef<[Key]> for Keys {
    fn as_ref(&self) -> &[Key] {
        match self {
            Self::One(key) => key.as_ref(),
            Self::List(keys) => keys,
        }
    }
}

#[inline(always)]
fn word<const BYTES: usize>(bytes: &[u8], at: usize) -> u64 {
    let mut word = [0; 8];
    word[..BYTES].copy_from_slice(&bytes[at..at + BYTES]);
    u64::from_le_bytes(word)
}

impl Hash for Key {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match &self.0 {
            Form::Null => {}
            Form::Short(low, high) => (low, high).hash(hasher),
            Form::Long(text) => text.hash(hasher),
        }
    }
}

impl Serialize for Key {
    #[inline(always)]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Form::Null => serializer.serialize_none(),
            Form::Short(low, high) => {
                let bytes = (u128::from(*high) << 64 | u128::from(*low)).to_le_bytes();
                #[allow(
                    unsafe_code,
                    reason = "each row's key is hashed, and checking takes 4% of the job"
                )]
                // SAFETY: only `new` makes a short key, from all the bytes of a `str`.
                let text = unsafe { str::from_utf8_unchecked(&bytes[..usize::from(bytes[15])]) };
                serializer.serialize_some(text)
            }
            Form::Long(text) => serializer.serialize_some(text),
        }
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::new(Option::<String>::deserialize(deserializer)?.as_deref()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_of_any_length_keeps_its_text() {
        let all = "a\0bcdefghijklémnopq";
        let texts = (0..=all.len()).filter_map(|length| all.get(..length));
        for text in texts.map(Some).chain([None]) {
            let json = serde_json::to_string(&Key::new(text)).unwrap();
            assert_eq!(json, serde_json::to_string(&text).unwrap());
            assert_eq!(serde_json::from_str::<Key>(&json).unwrap(), Key::new(text));
        }
    }
}
