//! Reads a value of a known type.

use crate::allowance::Allowance;
use crate::input::{Input, Parsed};
use crate::scalar::Scalar;
use crate::types::{Pojo, Type};
use crate::value::Value;

const ROW_KINDS: [&str; 4] = ["INSERT", "UPDATE_AFTER", "UPDATE_BEFORE", "DELETE"];

impl Type {
    /// Reads one value.
    #[inline]
    pub fn read(&self, input: &mut Input<'_>) -> Parsed<Value> {
        self.read_part(&mut Allowance::new(), input)
    }

    fn read_part(&self, allowance: &mut Allowance, input: &mut Input<'_>) -> Parsed<Value> {
        allowance.part(input, |allowance, input| match self {
            Self::Scalar(scalar) => scalar.read(input),
            Self::Pojo(pojo) => read_pojo(pojo, allowance, input),
            _ => self.read_composite(allowance, input),
        })
    }

    fn read_composite(&self, allowance: &mut Allowance, input: &mut Input<'_>) -> Parsed<Value> {
        let mut part = |of: &Self, input: &mut Input<'_>| of.read_part(allowance, input);
        // A count is never trusted with memory: collections grow as their items are read.
        Ok(match self {
            Self::Scalar(_) | Self::Pojo(_) => part(self, input)?,
            Self::Enum(class, constants) => {
                let ordinal = input.count()?;
                let unknown = || input.fault(format_args!("{class} has no constant {ordinal}"));
                Value::Text(constants.get(ordinal).ok_or_else(unknown)?.clone())
            }
            Self::List(item) => {
                Value::List((0..input.count()?).map(|_| part(item, input)).collect::<Parsed<_>>()?)
            }
            Self::Map(key, value) => {
                let pairs =
                    (0..input.count()?).map(|_| Ok((part(key, input)?, part(value, input)?)));
                Value::Map(pairs.collect::<Parsed<_>>()?)
            }
            Self::Nullable { inner, null, padding } => {
                if input.boolean()? == *null {
                    input.take(*padding)?;
                    Value::Null
                } else {
                    part(inner, input)?
                }
            }
            Self::Tuple(fields) => {
                Value::List(fields.iter().map(|it| part(it, input)).collect::<Parsed<_>>()?)
            }
            Self::Row { fields, has_kind } => {
                let first = if *has_kind { 2 } else { 0 };
                let mask = input.take((first + fields.len()).div_ceil(8))?;
                let mut values = Vec::new();
                for (bit, field) in (first..).zip(fields) {
                    let is_null = mask[bit / 8] & (0x80 >> (bit % 8)) != 0;
                    values.push(if is_null {
                        null(allowance, input)?
                    } else {
                        field.read_part(allowance, input)?
                    });
                }
                match if *has_kind { usize::from(mask[0] >> 6) } else { 0 } {
                    0 => Value::List(values),
                    kind => wrapped(
                        allowance,
                        input,
                        [
                            ("row_kind", Value::Text(ROW_KINDS[kind].into())),
                            ("row", Value::List(values)),
                        ],
                    )?,
                }
            }
            Self::Either { sides, tags } => {
                let tag = input.byte()?;
                let side = tags.iter().position(|&it| it == tag);
                let side = side
                    .ok_or_else(|| input.fault(format_args!("{tag} is neither left nor right")))?;
                let value = part(&sides[side], input)?;
                wrapped(allowance, input, [(["Left", "Right"][side], value)])?
            }
            Self::Avro(schema) => schema.read(allowance, input)?,
            Self::TimeWindow => {
                let fields = [
                    ("start", Value::Integer(input.long()?)),
                    ("end", Value::Integer(input.long()?)),
                ];
                wrapped(allowance, input, fields)?
            }
            Self::GlobalWindow | Self::NoNamespace => Scalar::Void.read(input)?,
            Self::Expiring(_) | Self::Timer(_) => {
                return Err(input.fault("a timer or a time to live lies inside a value"));
            }
        })
    }
}

fn null(allowance: &mut Allowance, input: &Input<'_>) -> Parsed<Value> {
    allowance.spend(input, size_of::<Value>()).map(|()| Value::Null)
}

/// A record that shares its names with no other, and so pays for them.
fn wrapped<const N: usize>(
    allowance: &mut Allowance,
    input: &Input<'_>,
    fields: [(&str, Value); N],
) -> Parsed<Value> {
    allowance.spend(input, 128 * N).map(|()| Value::record(fields))
}

fn read_pojo(pojo: &Pojo, allowance: &mut Allowance, input: &mut Input<'_>) -> Parsed<Value> {
    const NULL: u8 = 1;
    const OWN_CLASS: u8 = 2;
    const NAMED_SUBCLASS: u8 = 4;
    const REGISTERED_SUBCLASS: u8 = 8;
    let class = &pojo.class;
    let (_, subclass) = match input.byte()? {
        NULL => return Ok(Value::Null),
        OWN_CLASS => {
            let mut values = vec![Value::Null; pojo.fields.len()];
            for (field, value) in pojo.fields.iter().zip(&mut values) {
                // The commonest fields are filled in place, since moving a value costs more than reading it.
                match (input.boolean()?, field) {
                    (true, _) => {}
                    (false, Type::Scalar(Scalar::Long)) => *value = Value::Integer(input.long()?),
                    (false, Type::Scalar(Scalar::Integer)) => {
                        *value = Value::Integer(input.int()?.into())
                    }
                    (false, Type::Scalar(scalar)) => *value = scalar.read(input)?,
                    (false, _) => {
                        *value = field.read_part(allowance, input)?;
                        continue;
                    }
                }
                allowance.pay_for(input, value)?;
            }
            return Ok(pojo.names.record(values));
        }
        NAMED_SUBCLASS => {
            let name = input.name()?;
            pojo.other_subclasses.iter().find(|it| it.0 == name).ok_or_else(|| {
                input.fault(format_args!(
                    "the savepoint does not describe {name}, a subclass of {class}; \
                     register it as a POJO type in the Flink job, and take a new savepoint"
                ))
            })?
        }
        REGISTERED_SUBCLASS => {
            let tag = input.byte()?;
            let unknown = || input.fault(format_args!("{class} has no subclass {tag}"));
            pojo.registered_subclasses.get(usize::from(tag)).ok_or_else(unknown)?
        }
        flags => return Err(input.fault(format_args!("no {class} begins with the byte {flags}"))),
    };
    subclass.read_part(allowance, input)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_bytes_cannot_become_a_huge_value() {
        let constants = Type::Enum("Wordy".into(), vec!["x".repeat(60_000)]);
        let bytes = [&i32::MAX.to_be_bytes()[..], &[0; 40_000]].concat();
        let fault = Type::List(Box::new(constants)).read(&mut Input::new(&bytes)).unwrap_err();
        assert_eq!(fault.cause, "one value needs more than 128 MiB of memory");
    }
}
