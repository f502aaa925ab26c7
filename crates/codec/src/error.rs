use std::fmt;

/// How deep values may nest. Writing checks it too, so all that is written can be read.
pub(crate) const MAX_DEPTH: u32 = 256;

/// How long the name of a field or a variant may be. Two bytes can refer to a name, so this bounds
/// the work that they cause.
const MAX_NAME_BYTES: usize = 255;

#[inline]
pub(crate) fn check_name(name: &str) -> Result<(), CodecError> {
    if name.len() <= MAX_NAME_BYTES { Ok(()) } else { Err(CodecError::long_name()) }
}

/// A value cannot be written, or bytes cannot be read as the type that was asked for.
#[derive(Clone, Debug)]
pub struct CodecError(Box<Cause>);

#[derive(Clone, Debug)]
struct Cause {
    /// The fields that lead to the fault, innermost first.
    fields: Vec<String>,
    message: String,
}

impl CodecError {
    #[doc(hidden)]
    #[cold]
    pub fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Cause { fields: Vec::new(), message: message.to_string() }))
    }

    #[cold]
    pub(crate) fn cut() -> Self {
        Self::new("the data ends too early")
    }

    #[cold]
    pub(crate) fn too_deep() -> Self {
        Self::new(format_args!("the value nests more than {MAX_DEPTH} deep"))
    }

    #[cold]
    pub(crate) fn unknown_shape(shape: u64) -> Self {
        Self::new(format_args!("shape {shape} is not in the dictionary"))
    }

    #[cold]
    fn long_name() -> Self {
        Self::new(format_args!("a field's or variant's name has more than {MAX_NAME_BYTES} bytes"))
    }

    #[cold]
    pub(crate) fn in_field(mut self, field: &str) -> Self {
        self.0.fields.push(field.to_owned());
        self
    }
}

impl fmt::Display for CodecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.fields.is_empty() {
            let path: Vec<_> = self.0.fields.iter().rev().map(String::as_str).collect();
            write!(f, "field `{}`: ", path.join("."))?;
        }
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for CodecError {}

impl serde::ser::Error for CodecError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl serde::de::Error for CodecError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}
