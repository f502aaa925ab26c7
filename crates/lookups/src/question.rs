use holdpoint_codec::{encode, key_hash};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

const MAX_KEY_BYTES: usize = 1 << 20;

/// Asks for the value that one key has in one state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    /// The step's name.
    pub step: String,
    /// The state's name.
    pub state: String,
    /// The key's stable hash.
    pub hash: u64,
    /// The key, encoded.
    pub key: ByteBuf,
}

/// The encoded value if the key has one, or what is wrong with the question.
pub type Answer = Result<Option<ByteBuf>, String>;

impl Question {
    /// Encodes and hashes `key`.
    ///
    /// # Errors
    /// If the key cannot be serialized, or takes more than 1 MiB.
    pub fn new(step: &str, state: &str, key: &(impl Serialize + ?Sized)) -> Result<Self, String> {
        let mut bytes = Vec::new();
        encode(key, &mut bytes).map_err(|cause| format!("the key cannot be encoded: {cause}"))?;
        if bytes.len() > MAX_KEY_BYTES {
            return Err("the key takes more than 1 MiB".to_owned());
        }
        Ok(Self { step: step.into(), state: state.into(), hash: key_hash(key), key: bytes.into() })
    }
}
