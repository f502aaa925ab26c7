//! The requests that greet the broker, and describe or change its topics.

use std::collections::btree_map::Entry;
use std::io;

use super::log::{Log, Topic};
use super::wire::{self, Reader, Writer};
use super::{HANDLERS, Shared};

const NODE: i32 = 1;

/// The one answer with compact arrays and tagged fields, since clients ask for this version first.
pub(super) fn api_versions(_: &Shared, _: &mut Reader<'_>, reply: &mut Writer) -> io::Result<()> {
    reply.i16(wire::NO_ERROR).raw(&[HANDLERS.len() as u8 + 1]);
    for &(request, version, _) in HANDLERS {
        reply.i16(request as i16).i16(version).i16(version).raw(&[0]);
    }
    reply.not_throttled().raw(&[0]);
    Ok(())
}

pub(super) fn sasl_handshake(_: &Shared, _: &mut Reader<'_>, reply: &mut Writer) -> io::Result<()> {
    reply.i16(wire::NO_ERROR).count(1).string("PLAIN");
    Ok(())
}

pub(super) fn sasl_authenticate(
    shared: &Shared,
    request: &mut Reader<'_>,
    reply: &mut Writer,
) -> io::Result<()> {
    let given = request.bytes()?.rsplit(|&byte| byte == 0).next().unwrap_or_default();
    let given = String::from_utf8_lossy(given);
    if shared.lock().password.as_deref() == Some(&given) {
        reply.i16(wire::NO_ERROR).null_string();
    } else {
        // A careless broker, so that tests can see that clients do not pass the secret on.
        reply.i16(wire::SASL_AUTHENTICATION_FAILED).string(&format!("{given} is not the password"));
    }
    reply.bytes(&[]);
    Ok(())
}

fn this_node<'a>(shared: &Shared, reply: &'a mut Writer) -> &'a mut Writer {
    reply.i32(NODE).string(&shared.address.ip().to_string()).i32(shared.address.port().into())
}

pub(super) fn find_coordinator(
    shared: &Shared,
    _: &mut Reader<'_>,
    reply: &mut Writer,
) -> io::Result<()> {
    this_node(shared, reply.not_throttled().i16(wire::NO_ERROR).null_string());
    Ok(())
}

pub(super) fn metadata(
    shared: &Shared,
    request: &mut Reader<'_>,
    reply: &mut Writer,
) -> io::Result<()> {
    this_node(shared, reply.not_throttled().count(1)).null_string().string("stand-in").i32(NODE);
    let mut state = shared.lock();
    let names: Vec<_> =
        (0..request.count()?).map(|_| request.string()).collect::<Result<_, _>>()?;
    let may_create = request.flag()?;
    reply.count(names.len());
    for name in names {
        if may_create {
            state.topics.0.entry(name.to_owned()).or_insert_with(|| Topic::new(1));
        }
        let found = state.topics.topic(name).map(|topic| topic.partitions.len());
        let partitions = found.unwrap_or(0);
        reply.i16(wire::code(&found)).string(name).raw(&[0]).count(partitions);
        for partition in 0..partitions {
            reply.i16(wire::NO_ERROR).count(partition).i32(NODE);
            reply.count(1).i32(NODE).count(1).i32(NODE);
        }
    }
    Ok(())
}

pub(super) fn create_topics(
    shared: &Shared,
    request: &mut Reader<'_>,
    reply: &mut Writer,
) -> io::Result<()> {
    wire::each_topic(request, reply.not_throttled(), |name, request, reply| {
        let (partitions, _replicas, _no_assignments) =
            (request.count()?, request.i16()?, request.i32()?);
        let mut topic = Topic::new(partitions.max(1));
        for _ in 0..request.count()? {
            topic.settings.insert(request.string()?.to_owned(), request.string()?.to_owned());
        }
        let code = match shared.lock().topics.0.entry(name.into()) {
            Entry::Occupied(_) => wire::TOPIC_ALREADY_EXISTS,
            Entry::Vacant(place) => {
                place.insert(topic);
                wire::NO_ERROR
            }
        };
        reply.i16(code).null_string();
        Ok(())
    })
}

pub(super) fn delete_topics(
    shared: &Shared,
    request: &mut Reader<'_>,
    reply: &mut Writer,
) -> io::Result<()> {
    wire::each_topic(request, reply.not_throttled(), |name, _, reply| {
        let removed = shared.lock().topics.0.remove(name).ok_or(wire::UNKNOWN_TOPIC_OR_PARTITION);
        reply.i16(wire::code(&removed));
        Ok(())
    })
}

pub(super) fn create_partitions(
    shared: &Shared,
    request: &mut Reader<'_>,
    reply: &mut Writer,
) -> io::Result<()> {
    wire::each_topic(request, reply.not_throttled(), |name, request, reply| {
        let (count, _no_assignments) = (request.count()?, request.i32()?);
        let grown = shared.lock().topics.topic(name).map(|topic| {
            topic.partitions.resize_with(count.max(topic.partitions.len()), Log::default);
        });
        reply.i16(wire::code(&grown)).null_string();
        Ok(())
    })
}

pub(super) fn delete_records(
    shared: &Shared,
    request: &mut Reader<'_>,
    reply: &mut Writer,
) -> io::Result<()> {
    wire::each_partition(request, reply.not_throttled(), |topic, partition, request, reply| {
        let before = request.i64()?;
        let start = shared.lock().topics.log(topic, partition).map(|log| {
            let end = log.end(false);
            log.start = if before < 0 { end } else { before.clamp(log.start, end) };
            log.start
        });
        reply.i64(start.unwrap_or(-1)).i16(wire::code(&start));
        Ok(())
    })
}

pub(super) fn describe_configs(
    shared: &Shared,
    request: &mut Reader<'_>,
    reply: &mut Writer,
) -> io::Result<()> {
    let resources = request.count()?;
    reply.not_throttled().count(resources);
    for _ in 0..resources {
        let (kind, name, _all_settings) = (request.take(1)?, request.string()?, request.i32()?);
        let settings = shared.lock().topics.topic(name).map(|topic| topic.settings.clone());
        reply.i16(wire::code(&settings)).null_string().raw(kind).string(name);
        let settings = settings.unwrap_or_default();
        reply.count(settings.len());
        for (key, value) in &settings {
            reply.string(key).string(value).raw(&[0; 3]);
        }
    }
    Ok(())
}
