//! Checksums stop accidents. Here they are made right again, so the decoders themselves are tried.

use std::collections::BTreeMap;

use ciborium::{Value as Cbor, cbor};
use futures::executor::block_on;
use holdpoint_codec::{Encoder, Shapes, tag};
use holdpoint_core::{FileHandle, Section, StatePart};
use holdpoint_keyed_state::{
    KeyedState, ListState, MapState, TimeDomain, Value, ValueState, encode, key_hash,
};
use holdpoint_storage::{BlockEncoder, Format};
use serde::{Deserialize, Serialize};

use crate::damage::{read_all, section};
use crate::rig::{Rig, empty, finish, set, values};

/// No input here has a right to more memory than this.
const MOST_BYTES: u64 = 8 << 20;

type Name = (u8, String);

#[derive(Serialize, Deserialize)]
enum Note {
    Text { text: String, weight: Option<f32> },
}

fn declare() -> (KeyedState<Name>, ValueState<Note>, ListState<i64>, MapState<u8, bool>) {
    let mut state = empty();
    let (note, list) = (state.declare_value("note").unwrap(), state.declare_list("list").unwrap());
    let map = state.declare_map("map").unwrap();
    (state, note, list, map)
}

#[derive(Clone, Serialize, Deserialize)]
struct Index {
    states: Vec<String>,
    blocks: Vec<(usize, u64, u64, u64, u64, u32)>,
}

fn to_cbor(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).unwrap();
    bytes
}

fn keys() -> impl Iterator<Item = Name> {
    (0..3).map(|number| (number, "key".to_owned()))
}

fn note() -> Note {
    Note::Text { text: "again ".repeat(20), weight: Some(0.5) }
}

/// Says why a restore and a tool each refuse a checkpoint, if they do.
fn refusals(rig: &Rig, part: &StatePart) -> [Option<String>; 2] {
    let mut errors = [None, None];
    let used = allocation_counter::measure(|| {
        let (mut state, _, list, _) = declare();
        let restored = block_on(state.restore(&rig.storage, [part]));
        if restored.is_ok() {
            // This merges what was restored.
            keys().for_each(|key| _ = list.push(&mut state, key_hash(&key), &key, 0));
            while let Ok(Some(_)) = state.pop_timer(TimeDomain::Event, Default::default()) {}
            let upload = rig.begin(&mut state);
            let _ = finish(&mut state, upload);
        }
        let results = [restored, read_all(rig, part)];
        errors = results.map(|result| result.err().map(|error| error.to_string()));
    });
    assert!(used.bytes_max < MOST_BYTES, "{} bytes were allocated", used.bytes_max);
    errors
}

/// A checkpoint of version 1, in one file with every kind of state and of record, taken apart.
#[derive(Clone)]
struct Forgery {
    part: StatePart,
    payloads: Vec<Vec<u8>>,
    index: Index,
}

fn payload(method: u8, dictionary: &[u8], records_bytes: usize, body: &[u8]) -> Vec<u8> {
    let lengths = [dictionary.len(), records_bytes].map(|length| (length as u32).to_le_bytes());
    [&[method], lengths.as_flattened(), dictionary, body].concat()
}

impl Forgery {
    fn new() -> Self {
        let kinds =
            [("note", "value"), ("list", "list"), ("map", "map"), ("event-timers", "timers")];
        let (mut payloads, mut blocks) = (Vec::new(), Vec::new());
        for (sequence, state) in
            [1, 2].into_iter().flat_map(|sequence| (0..4).map(move |state| (sequence, state)))
        {
            let (mut records, mut shapes) = (Vec::new(), Shapes::default());
            let out = &mut Encoder::new(&mut records, &mut shapes);
            for key in keys() {
                out.put(&key).unwrap();
                (sequence == 2 && state > 0).then(|| out.tag(tag::PATCH));
                match state {
                    0 => out.put(&note()),
                    1 => out.put(&Vec::from_iter(-20..0)),
                    2 => out
                        .put(&BTreeMap::from_iter((0..20_u8).map(|item| (item * sequence, true)))),
                    _ => out.put(&BTreeMap::from([(sequence, ())])),
                }
                .unwrap();
            }
            let (dictionary, packs) = (shapes.dictionary().encoded(), state == 0);
            let body = if packs { lz4_flex::block::compress(&records) } else { records.clone() };
            payloads.push(payload(packs.into(), dictionary, records.len(), &body));
            blocks.push((state, sequence.into(), 0, 1 << 32, 0, 0));
        }
        let states = kinds.map(|(name, kind)| {
            cbor!({"name" => name, "kind" => kind, "version" => 1, "keys" => 3, "live_bytes" => 9, "debt" => 0.0, "floors" => [[0, 1]]}).unwrap()
        });
        let (span, files) = (holdpoint_codec::Span::ALL, [(0, 0, 1_u64 << 32)]);
        let section = cbor!({"version" => 1, "span" => span, "sequence" => 2, "states" => states, "files" => files});
        let mut part = StatePart::new("totals", 0);
        part.sections.insert("keyed".to_owned(), Section::Inline(to_cbor(&section.unwrap())));
        Self {
            part,
            payloads,
            index: Index { states: kinds.map(|kind| kind.0.to_owned()).into(), blocks },
        }
    }

    /// Replaces the last block of the state `list`.
    fn block(mut self, method: u8, dictionary: &[u8], records_bytes: usize, body: &[u8]) -> Self {
        let is_list = |block: &(usize, _, _, _, _, _)| self.index.states[block.0] == "list";
        let at = self.index.blocks.iter().rposition(is_list).unwrap();
        self.payloads[at] = payload(method, dictionary, records_bytes, body);
        self
    }

    fn plain(self, dictionary: &[u8], records: &[u8]) -> Self {
        self.block(0, dictionary, records.len(), records)
    }

    fn field(mut self, name: &str, change: impl FnOnce(&mut Vec<Cbor>)) -> Self {
        let bytes = section(&mut self.part);
        let mut fields: Vec<_> =
            ciborium::from_reader::<Cbor, _>(&bytes[..]).unwrap().into_map().unwrap();
        let field = fields.iter_mut().find(|(key, _)| key.as_text() == Some(name)).unwrap();
        change(field.1.as_array_mut().unwrap());
        *bytes = to_cbor(&Cbor::Map(fields));
        self
    }

    /// Stores it, and says why a restore and a tool each refuse it, if they do.
    fn open(mut self, change_index: impl FnOnce(&mut Vec<u8>)) -> [Option<String>; 2] {
        let (rig, mut encoder) = (Rig::new(), BlockEncoder::new(Format::new(*b"KEYS", 1)));
        for (payload, row) in self.payloads.iter().zip(&mut self.index.blocks) {
            let place = encoder.push(payload);
            (row.4, row.5) = (place.offset(), place.payload_bytes());
        }
        let mut index = to_cbor(&self.index);
        change_index(&mut index);
        encoder.push(&index);
        let bytes = encoder.finish();
        self.part.shared = vec![FileHandle::new("forged", bytes.len() as u64)];
        block_on(rig.storage.put("forged", bytes)).unwrap();
        refusals(&rig, &self.part)
    }

    #[track_caller]
    fn assert_refused(self, cause: &str) {
        for error in self.open(|_| {}) {
            assert!(error.as_ref().is_some_and(|error| error.contains(cause)), "{error:?}");
        }
    }
}

/// Flips, overwrites, cuts or lengthens `bytes`, favouring the tags that announce a size.
fn mangle(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let at = random.usize(..bytes.len());
    let end = bytes.len().min(at + random.usize(1..9));
    let byte = [random.u8(..), 0xFF, 0x1B, 0x87, 0x9B, 0][random.usize(..6)];
    match random.u8(..5) {
        0 => bytes[at] ^= 1 << random.u8(..8),
        1 => bytes[at..end].fill(byte),
        2 => bytes.truncate(at),
        3 => drop(bytes.splice(at..at, vec![byte; random.usize(1..2000)])),
        _ => drop(bytes.splice(at..end, [byte, 255, 255, 255, 127, 0, 0, 0, 0])),
    }
}

#[test]
fn mangled_bytes_of_version_1_never_cause_a_panic_or_a_huge_allocation() {
    let (whole, mut random, mut refused) = (Forgery::new(), fastrand::Rng::with_seed(4), 0);
    assert_eq!(whole.clone().open(|_| {}), [None, None]);
    for _ in 0..1500 {
        let (mut forgery, target) = (whole.clone(), random.u8(..5));
        let at = random.usize(..forgery.payloads.len());
        let payload = &mut forgery.payloads[at];
        match target {
            0 => mangle(section(&mut forgery.part), &mut random),
            1 => mangle(payload, &mut random),
            2 => {}
            // The records themselves, under a head that fits them.
            _ => {
                let length =
                    |at: usize| u32::from_le_bytes(payload[at..at + 4].try_into().unwrap());
                let (start, records_bytes) = (9 + length(1) as usize, length(5) as usize);
                let mut records = payload.split_off(start);
                if std::mem::take(&mut payload[0]) == 1 {
                    records = lz4_flex::block::decompress(&records, records_bytes).unwrap();
                }
                mangle(&mut records, &mut random);
                payload[5..9].copy_from_slice(&(records.len() as u32).to_le_bytes());
                payload.extend(records);
            }
        }
        let change_index = |index: &mut _| _ = (target == 2).then(|| mangle(index, &mut random));
        refused += usize::from(forgery.open(change_index)[0].is_some());
    }
    assert!(refused > 1000, "only {refused} were refused");
}

#[test]
fn mangled_bytes_of_version_2_never_cause_a_panic_or_a_huge_allocation() {
    let (rig, (mut state, notes, list, map)) = (Rig::new(), declare());
    for key in keys() {
        let hash = key_hash(&key);
        notes.set(&mut state, hash, &key, note()).unwrap();
        state.set_timer(TimeDomain::Event, hash, &key, Default::default()).unwrap();
        for item in 0..70 {
            list.push(&mut state, hash, &key, -i64::from(item)).unwrap();
            map.insert(&mut state, hash, &key, item, true).unwrap();
        }
    }
    let whole = rig.checkpoint(&mut state);
    let [file] = &whole.shared[..] else { panic!("{whole:?}") };
    let stored = block_on(rig.storage.get(file.path())).unwrap();
    let (mut rest, mut payloads) = (&stored[16..stored.len() - 16], Vec::new());
    while let Some((length, after)) = rest.split_first_chunk() {
        let (payload, after) = after.split_at(u32::from_le_bytes(*length) as usize);
        payloads.push(payload.to_vec());
        rest = &after[4..];
    }
    assert_eq!(refusals(&rig, &whole), [None, None]);

    let (mut random, mut refused) = (fastrand::Rng::with_seed(5), 0);
    for _ in 0..2000 {
        let (mut part, mut encoder) = (whole.clone(), BlockEncoder::new(Format::new(*b"KEYS", 2)));
        let target = random.usize(..payloads.len() + 5);
        for (index, mut payload) in payloads.iter().cloned().enumerate() {
            // Blocks keep their places, or no reader would get as far as the mangled one.
            let length = payload.len();
            (index == target).then(|| mangle(&mut payload, &mut random));
            payload.resize(length, 0);
            encoder.push(&payload);
        }
        (target >= payloads.len()).then(|| mangle(section(&mut part), &mut random));
        block_on(rig.storage.put(file.path(), encoder.finish())).unwrap();
        refused += usize::from(refusals(&rig, &part)[0].is_some());
    }
    assert!(refused > 800, "only {refused} were refused");
}

#[test]
fn a_block_that_would_grow_too_much_is_not_decompressed() {
    let zeros = vec![0; 16 << 20];
    let bomb = lz4_flex::block::compress(&zeros);
    Forgery::new().block(1, &[], zeros.len(), &bomb).assert_refused("its size is impossible");
    Forgery::new().block(1, &[], u32::MAX as usize, &[0]).assert_refused("its size is impossible");
}

#[test]
fn a_value_that_would_shrink_too_much_is_still_saved() {
    let (rig, (mut state, all)) = (Rig::new(), values("all"));
    set(&mut state, all, 1_u8, "a".repeat(5 << 20));
    let (mut state, all) = rig.restore::<u8, String>(&rig.checkpoint(&mut state), "all").unwrap();
    assert_eq!(all.get(&mut state, key_hash(&1), &1).unwrap().unwrap().len(), 5 << 20);
}

#[test]
fn huge_counts_and_endless_nesting_are_refused() {
    let huge = [0x87, 255, 255, 255, 255, 255, 255, 255, 127];
    Forgery::new().plain(&huge, &[0]).assert_refused("ends too early");
    Forgery::new().plain(&[], &[&[0x9A][..], &huge].concat()).assert_refused("ends too early");
    for opening in [0x98, 0x9B, 0x9C] {
        Forgery::new().plain(&[], &[opening; 100_000]).assert_refused("nests more than 256 deep");
    }
    let mut nested = Forgery::new();
    *section(&mut nested.part) = [&b"\xA1\x61x"[..], &[0x81; 100_000]].concat();
    nested.assert_refused("is damaged");
}

#[test]
fn a_count_of_keys_that_no_file_could_hold_reserves_nothing() {
    let boast = |states: &mut Vec<Cbor>| {
        let fields = states.iter_mut().flat_map(|state| state.as_map_mut().unwrap());
        let sizes =
            fields.filter(|(name, _)| matches!(name.as_text(), Some("keys" | "live_bytes")));
        sizes.for_each(|(_, size)| *size = u64::MAX.into());
    };
    assert_eq!(Forgery::new().field("states", boast).open(|_| {}), [None, None]);
}

#[test]
fn a_file_or_a_state_that_comes_twice_assert_refused() {
    for field in ["files", "states"] {
        let repeat = |items: &mut Vec<Cbor>| items.push(items[0].clone());
        Forgery::new().field(field, repeat).assert_refused("its section is impossible");
    }
}

#[test]
fn a_name_is_too_long_to_write_exactly_when_it_is_too_long_to_read() {
    struct Named(&'static str, bool);
    impl Serialize for Named {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            use serde::ser::SerializeStruct;
            if self.1 {
                return serializer.serialize_unit_variant("Named", 0, self.0);
            }
            let mut fields = serializer.serialize_struct("Named", 1)?;
            fields.serialize_field(self.0, &()).and_then(|()| fields.end())
        }
    }
    let name: &str = "n".repeat(256).leak();
    for is_variant in [false, true] {
        let mut bytes = Vec::new();
        assert!(encode(&Named(name, is_variant), &mut bytes).is_err());
        encode(&Named(&name[1..], is_variant), &mut bytes).unwrap();
        Value::decode(&bytes).unwrap();
    }
    let dictionary = [&[1, 0x99, 0x81, 0, 1], name.as_bytes()].concat();
    Forgery::new().plain(&dictionary, &[0]).assert_refused("more than 255 bytes");
}
