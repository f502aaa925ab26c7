//! Reads a serializer's snapshot: its class, a version, and whatever that class chose to write.

use crate::allowance::MAX_DEPTH;
use crate::avro::Schema;
use crate::input::{Input, Parsed};
use crate::scalar::Scalar;
use crate::types::{Pojo, Type, simple_name};
use crate::value::Names;

/// A snapshot has no length. So behind an [`Unreadable`] one, the cursor is somewhere inside it.
pub type Snapshot = Result<Type, Unreadable>;

/// A serializer whose bytes only its own Java code can read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    /// The class that Kryo writes, or else the snapshot's class.
    pub class: String,
    /// Whether the serializer is Kryo.
    pub is_kryo: bool,
    /// The fields of POJOs that lead to it, outermost first.
    pub fields: Vec<String>,
}

/// Other packages have classes of the same names, which write something else.
const PACKAGES: [&str; 5] = [
    "org.apache.flink.api.common.",
    "org.apache.flink.api.java.",
    "org.apache.flink.formats.avro.",
    "org.apache.flink.runtime.",
    "org.apache.flink.streaming.",
];

impl Type {
    /// Reads a snapshot that stands in the header of a state file.
    pub fn read_snapshot(input: &mut Input<'_>) -> Parsed<Snapshot> {
        input.expect("the version of a serializer's description", &[2])?;
        read(input, 0)
    }
}

fn read(input: &mut Input<'_>, depth: usize) -> Parsed<Snapshot> {
    if depth > MAX_DEPTH {
        return Err(input.fault("a type is nested more than 100 deep"));
    }
    let class = input.name()?;
    let is_flinks = PACKAGES.iter().any(|package| class.starts_with(package));
    let name =
        simple_name(&class).strip_suffix("SerializerSnapshot").filter(|_| is_flinks).unwrap_or("");
    let version = |input: &mut Input<'_>, known| {
        input.expect(&format!("the version of {name}'s serializer"), known)
    };
    if let Some(simple) = simple(name) {
        if version(input, &[2, 3])? == 2 {
            input.name()?;
        }
        return Ok(Ok(simple));
    }
    match name {
        "Enum" => {
            version(input, &[3])?;
            let class = input.name()?;
            let constants = (0..input.count()?).map(|_| input.name()).collect::<Parsed<_>>()?;
            Ok(Ok(Type::Enum(class, constants)))
        }
        "Avro" => {
            version(input, &[3])?;
            let (_class, schema) = (input.string()?, input.string()?.unwrap_or_default());
            Ok(Ok(Type::Avro(Schema::parse(&schema).map_err(|cause| input.fault(cause))?)))
        }
        "Pojo" => {
            version(input, &[2])?;
            pojo(input, depth)
        }
        "TtlAware" => {
            version(input, &[1])?;
            input.boolean()?;
            read(input, depth + 1)
        }
        "Kryo" => {
            input.int()?;
            Ok(Err(Unreadable { class: input.name()?, is_kryo: true, fields: Vec::new() }))
        }
        "List" | "ArrayList" | "Set" | "Map" | "GenericArray" | "Nullable" | "Tuple" | "Row"
        | "JavaEither" | "Union" | "BufferEntry" | "Ttl" | "Timer" => {
            version(input, &[3])?;
            composite(name, input, depth)
        }
        _ => Ok(Err(Unreadable { class, is_kryo: false, fields: Vec::new() })),
    }
}

/// The types whose snapshots say nothing more.
fn simple(name: &str) -> Option<Type> {
    let list = |item| Type::List(Box::new(Type::Scalar(item)));
    match name {
        "BytePrimitiveArray" => Some(Type::Scalar(Scalar::Bytes)),
        "StringArray" => Some(list(Scalar::String)),
        "TimeWindow" => Some(Type::TimeWindow),
        "GlobalWindow" => Some(Type::GlobalWindow),
        "VoidNamespace" => Some(Type::NoNamespace),
        _ => match name.strip_suffix("PrimitiveArray") {
            Some(item) => scalar(item).map(list),
            None => scalar(name).map(Type::Scalar),
        },
    }
}

fn scalar(name: &str) -> Option<Scalar> {
    Some(match name {
        "Boolean" => Scalar::Boolean,
        "Byte" => Scalar::Byte,
        "Short" => Scalar::Short,
        "Int" => Scalar::Integer,
        "Long" => Scalar::Long,
        "Float" => Scalar::Float,
        "Double" => Scalar::Double,
        "Char" => Scalar::Character,
        "String" => Scalar::String,
        "BigInt" => Scalar::BigInteger,
        "BigDec" => Scalar::BigDecimal,
        "Date" | "SqlDate" | "SqlTime" => Scalar::Date,
        "SqlTimestamp" => Scalar::Timestamp,
        "Instant" => Scalar::Instant,
        "LocalDate" => Scalar::LocalDate,
        "LocalTime" => Scalar::LocalTime,
        "LocalDateTime" => Scalar::LocalDateTime,
        "Void" | "Tuple0" => Scalar::Void,
        _ => return None,
    })
}

/// A snapshot with a few settings of its own, and then those of its parts.
fn composite(name: &str, input: &mut Input<'_>, depth: usize) -> Parsed<Snapshot> {
    input.expect("the mark of a composite serializer", &[911_108])?;
    let known: &[i32] = if name == "Row" { &[2, 3, 4] } else { &[1, 2] };
    let version = input.expect(&format!("the version of {name}'s settings"), known)?;
    let (mut padding, mut has_kind) = (0, version == 3);
    match name {
        "Tuple" | "GenericArray" => drop(input.name()?),
        "Nullable" => padding = input.count()?,
        "Row" if version == 4 => has_kind = input.boolean()?,
        _ => {}
    }
    input.expect("the mark of nested serializers", &[1_333_245])?;
    input.expect("the version of nested serializers", &[1])?;
    let mut parts = Vec::new();
    for _ in 0..input.count()? {
        match read(input, depth + 1)? {
            Ok(part) => parts.push(part),
            unreadable => return Ok(unreadable),
        }
    }
    let nullable = |inner, null| Type::Nullable { inner: Box::new(inner), null, padding };
    let list = |item| Type::List(Box::new(item));
    let count = parts.len();
    if name == "Tuple" && count > 0 {
        return Ok(Ok(Type::Tuple(parts)));
    } else if name == "Row" {
        return Ok(Ok(Type::Row { fields: parts, has_kind }));
    }
    let mut parts = parts.into_iter();
    Ok(Ok(match (name, parts.next(), parts.next(), parts.next()) {
        ("List" | "ArrayList", Some(item), None, _) => list(item),
        ("Set", Some(item), None, _) => list(nullable(item, true)),
        ("GenericArray", Some(item), None, _) => list(nullable(item, false)),
        ("Nullable", Some(inner), None, _) => nullable(inner, true),
        // An interval join's record, behind whether it has been joined.
        ("BufferEntry", Some(record), None, _) => {
            Type::Tuple(vec![Type::Scalar(Scalar::Boolean), record])
        }
        ("Map", Some(key), Some(value), None) => {
            Type::Map(Box::new(key), Box::new(nullable(value, true)))
        }
        ("JavaEither", Some(left), Some(right), None) => {
            Type::Either { sides: Box::new([left, right]), tags: [1, 0] }
        }
        // A record of either input of a window's join.
        ("Union", Some(left), Some(right), None) => {
            Type::Either { sides: Box::new([left, right]), tags: [1, 2] }
        }
        ("Ttl", Some(Type::Scalar(Scalar::Long)), Some(value), None) => {
            Type::Expiring(Box::new(value))
        }
        ("Timer", Some(key), Some(namespace), None) => Type::Timer(Box::new([key, namespace])),
        _ => {
            return Err(
                input.fault(format_args!("{name}'s serializer cannot have these {count} parts"))
            );
        }
    }))
}

fn pojo(input: &mut Input<'_>, depth: usize) -> Parsed<Snapshot> {
    let class = input.name()?;
    let mut lists = [const { Vec::new() }; 3];
    for (at, list) in lists.iter_mut().enumerate() {
        if input.long()? != 0x4f2_c69a_3d70 {
            return Err(input.fault(format_args!("the description of {class} lacks a mark")));
        }
        for _ in 0..input.count()? {
            let name = input.name()?;
            // The class that declares the field.
            if input.boolean()? {
                input.bytes()?;
            }
            if !input.boolean()? {
                return Err(input.fault(format_args!("{name} of {class} has no serializer")));
            }
            let length = input.count()?;
            let snapshot = input.frame(length, |input| {
                let snapshot = read(input, depth + 1)?;
                Ok(snapshot.inspect_err(|_| input.skip_rest()))
            })?;
            match snapshot {
                Ok(found) => list.push((name, found)),
                Err(mut unreadable) => {
                    if at == 0 {
                        unreadable.fields.insert(0, name);
                    }
                    return Ok(Err(unreadable));
                }
            }
        }
    }
    let [fields, registered_subclasses, other_subclasses] = lists;
    let (names, fields) = fields.into_iter().unzip();
    let pojo =
        Pojo { class, names: Names::new(names), fields, registered_subclasses, other_subclasses };
    Ok(Ok(Type::Pojo(Box::new(pojo))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(class: &str, ints: &[i32]) -> Vec<u8> {
        let ints = ints.iter().flat_map(|it| it.to_be_bytes());
        (class.len() as u16).to_be_bytes().into_iter().chain(class.bytes()).chain(ints).collect()
    }

    #[test]
    fn endless_nesting_is_an_error() {
        let list = named(
            "org.apache.flink.api.common.ListSerializerSnapshot",
            &[3, 911_108, 1, 1_333_245, 1, 1],
        );
        let fault = read(&mut Input::new(&list.repeat(50_000)), 0).unwrap_err();
        assert_eq!(fault.cause, "a type is nested more than 100 deep");
    }

    #[test]
    fn a_class_is_not_flinks_just_for_its_name() {
        for class in
            ["com.example.LongSerializerSnapshot", "org.apache.flink.table.LongSerializerSnapshot"]
        {
            assert_eq!(
                read(&mut Input::new(&named(class, &[3])), 0).unwrap().unwrap_err().class,
                class
            );
        }
    }
}
