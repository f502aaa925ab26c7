//! Bounds what one value may grow to, since a few bytes can describe a great many parts.

use crate::input::{Input, Parsed};
use crate::value::Value;

const MAX_BYTES: usize = 128 << 20;
/// For values, and for the descriptions of their types.
pub(crate) const MAX_DEPTH: usize = 100;

/// What is left of the memory and the nesting that one value may have.
pub(crate) struct Allowance {
    bytes: usize,
    depth: usize,
}

impl Allowance {
    pub(crate) fn new() -> Self {
        Self { bytes: MAX_BYTES, depth: MAX_DEPTH }
    }

    #[inline]
    pub(crate) fn spend(&mut self, input: &Input<'_>, bytes: usize) -> Parsed<()> {
        let left = self.bytes.checked_sub(bytes);
        self.bytes =
            left.ok_or_else(|| input.fault("one value needs more than 128 MiB of memory"))?;
        Ok(())
    }

    /// Reads one part of the value.
    #[inline]
    pub(crate) fn part<'a>(
        &mut self,
        input: &mut Input<'a>,
        read: impl FnOnce(&mut Self, &mut Input<'a>) -> Parsed<Value>,
    ) -> Parsed<Value> {
        let left = self.depth.checked_sub(1);
        self.depth = left.ok_or_else(|| input.fault("a value is nested more than 100 deep"))?;
        let value = read(self, input)?;
        self.depth += 1;
        self.pay_for(input, &value)?;
        Ok(value)
    }

    /// Spends what `value` takes besides its parts.
    #[inline]
    pub(crate) fn pay_for(&mut self, input: &Input<'_>, value: &Value) -> Parsed<()> {
        let owned = match value {
            Value::Text(text) | Value::Decimal(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::Record(record) => record.weight(),
            _ => 0,
        };
        self.spend(input, size_of::<Value>() + owned)
    }
}
