//! Reads the header of a subtask's keyed or operator state: its states and their serializers.
//!
//! A serializer's snapshot has no length, so one that is unknown cannot be stepped over. To still
//! read the states behind it, the header is searched for the next fixed words that Flink writes.
//! The number of states is known, so a search that goes wrong is an error.

use holdpoint_flink_values::{Input, Parsed, Snapshot, Type};

use crate::entry::Namespace;
use crate::error::Error;
use crate::folder::Folder;
use crate::metadata::{Extent, KeyedPart, UnkeyedPart};
use crate::refusal::Refusal;
use crate::summary::StateKind;

const MAX_HEADER_BYTES: u64 = 8 << 20;
const ROLES: [&str; 4] =
    ["KEY_SERIALIZER", "NAMESPACE_SERIALIZER", "VALUE_SERIALIZER", "USER_KEY_SERIALIZER"];
const KEYED_OPTION: &str = "KEYED_STATE_TYPE";
const UNKEYED_OPTION: &str = "OPERATOR_STATE_DISTRIBUTION_MODE";

pub(crate) struct Header {
    pub(crate) is_compressed: bool,
    /// None for operator state, and where it cannot be read.
    pub(crate) key: Option<Type>,
    pub(crate) states: Vec<Declared>,
}

pub(crate) struct Declared {
    pub(crate) name: String,
    pub(crate) kind: StateKind,
    pub(crate) layout: Result<Layout, Refusal>,
}

/// The types of one item of a state.
#[derive(Clone)]
pub(crate) struct Layout {
    /// Only which variant it is counts.
    pub(crate) namespace: Namespace,
    pub(crate) map_key: Option<Type>,
    pub(crate) value: Type,
    pub(crate) is_expiring: bool,
}

impl Header {
    pub(crate) async fn of_keyed(folder: &Folder, part: &KeyedPart) -> Result<Self, Error> {
        Self::read(folder, &part.header, |parser| parser.keyed()).await
    }

    pub(crate) async fn of_unkeyed(folder: &Folder, part: &UnkeyedPart) -> Result<Self, Error> {
        Self::read(folder, &part.header, |parser| parser.unkeyed(part)).await
    }

    async fn read(
        folder: &Folder,
        extent: &Extent,
        parse: impl FnOnce(&mut Parser<'_>) -> Parsed<Self>,
    ) -> Result<Self, Error> {
        let bytes = folder.read(extent, MAX_HEADER_BYTES).await?;
        parse(&mut Parser { input: Input::new(&bytes), is_lost: false }).map_err(|fault| {
            let is_too_long = fault.needs_bytes.is_some() && extent.size_bytes() > MAX_HEADER_BYTES;
            let cause =
                if is_too_long { "a header is longer than 8 MiB".to_owned() } else { fault.cause };
            folder.damaged(extent, fault.at, cause)
        })
    }
}

struct Parser<'a> {
    input: Input<'a>,
    /// Whether the cursor is somewhere inside an unknown snapshot.
    is_lost: bool,
}

/// What follows `word` at the start of `bytes`, where it has its length before it.
fn after_word<'a>(bytes: &'a [u8], word: &str) -> Option<&'a [u8]> {
    bytes.strip_prefix(&[0, word.len() as u8])?.strip_prefix(word.as_bytes())
}

/// Whether `bytes` go on as they do behind a state's name: a kind, the number of options, and the first fixed word.
fn follows_name(bytes: &[u8]) -> bool {
    match bytes {
        [0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0, 1, rest @ ..] => after_word(rest, ROLES[2]).is_some(),
        [0, 0, 0, 0..=4, 0, 0, 0, 1, rest @ ..] => {
            after_word(rest, KEYED_OPTION).or(after_word(rest, UNKEYED_OPTION)).is_some()
        }
        _ => false,
    }
}

impl Parser<'_> {
    fn keyed(&mut self) -> Parsed<Header> {
        self.input.expect("the version of keyed state", &[6])?;
        let (is_compressed, key) = (self.input.boolean()?, self.snapshot()?);
        self.find_state(2)?;
        let states =
            (0..self.input.short()?).map(|_| self.state(Some(&key))).collect::<Parsed<_>>()?;
        if !self.is_lost {
            self.input.end()?;
        }
        Ok(Header { is_compressed, key: key.ok(), states })
    }

    fn unkeyed(&mut self, part: &UnkeyedPart) -> Parsed<Header> {
        let version = self.input.expect("the version of operator state", &[5, 6])?;
        let (is_compressed, mut states) = (version == 6 && self.input.boolean()?, Vec::new());
        // Lists, and then broadcast state.
        for _ in 0..2 {
            if states.len() < part.states.len() {
                self.find_state(2)?;
                for _ in 0..self.input.short()? {
                    states.push(self.state(None)?);
                }
            }
        }
        let mut here = Vec::from_iter(states.iter().map(|it| &it.name));
        let mut listed = Vec::from_iter(part.states.iter().map(|it| &it.name));
        here.sort();
        listed.sort();
        if here != listed {
            return Err(self
                .input
                .fault("the states in this header are not those that _metadata lists"));
        }
        Ok(Header { is_compressed, key: None, states })
    }

    fn snapshot(&mut self) -> Parsed<Snapshot> {
        let snapshot = Type::read_snapshot(&mut self.input)?;
        self.is_lost = snapshot.is_err();
        Ok(snapshot)
    }

    /// If the cursor is lost, moves it to `before` bytes before the next state's name.
    fn find_state(&mut self, before: usize) -> Parsed<()> {
        self.find(|rest| {
            let end = (0..rest.len()).find(|&at| follows_name(&rest[at..]))?;
            let has_length = |&at: &usize| {
                usize::from(u16::from_be_bytes([rest[at], rest[at + 1]])) == end - at - 2
            };
            (0..=end.checked_sub(2)?).rev().find(has_length)?.checked_sub(before)
        })
    }

    fn find_serializer(&mut self) -> Parsed<()> {
        let is_role = |bytes| {
            ROLES
                .iter()
                .any(|role| after_word(bytes, role).is_some_and(|it| it.starts_with(&[0, 0, 0, 2])))
        };
        let rest = self.input.rest();
        self.find(|_| (0..rest.len()).find(|&at| is_role(&rest[at..])))
    }

    fn find(&mut self, search: impl FnOnce(&[u8]) -> Option<usize>) -> Parsed<()> {
        if std::mem::take(&mut self.is_lost) {
            let at = search(self.input.rest());
            self.input.take(at.ok_or_else(|| {
                self.input.fault("the header ends inside an unknown serializer")
            })?)?;
        }
        Ok(())
    }

    fn state(&mut self, key: Option<&Snapshot>) -> Parsed<Declared> {
        self.find_state(0)?;
        let name = self.input.name()?;
        let backend_kind = self.input.expect("a kind of state", &[0, 1, 2, 3, 4])?;
        let mut option = String::new();
        for _ in 0..self.input.count()? {
            if let (KEYED_OPTION | UNKEYED_OPTION, value) =
                (&*self.input.name()?, self.input.name()?)
            {
                option = value;
            }
        }
        let kind = match (backend_kind, &*option) {
            (0 | 4, "VALUE") => StateKind::Value,
            (0 | 4, "LIST") => StateKind::List,
            (0 | 4, "MAP") => StateKind::Map,
            (0 | 4, "REDUCING") => StateKind::Reducing,
            (0 | 4, "AGGREGATING") => StateKind::Aggregating,
            (1, "SPLIT_DISTRIBUTE") => StateKind::OperatorList,
            (1, "UNION") => StateKind::OperatorUnion,
            (2, "BROADCAST") => StateKind::Broadcast,
            (3, _) if name.starts_with("_timer_state/event_") => StateKind::EventTimers,
            (3, _) if name.starts_with("_timer_state/processing_") => StateKind::ProcessingTimers,
            _ => return Err(self.input.fault(format_args!("state `{name}` is of no known kind"))),
        };
        let mut serializers = [const { None }; ROLES.len()];
        for _ in 0..self.input.count()? {
            self.find_serializer()?;
            let role = self.input.name()?;
            let at = ROLES.iter().position(|it| *it == role);
            let at = at.ok_or_else(|| {
                self.input.fault(format_args!("state `{name}` has a serializer for {role}"))
            })?;
            serializers[at] = Some(self.snapshot()?);
        }
        let parts = ["map keys", "windows", "values", "map keys"]
            .into_iter()
            .zip(serializers.iter().map(Option::as_ref));
        let unreadable = [("keys", key)]
            .into_iter()
            .chain(parts)
            .find_map(|(part, it)| Some((part, it?.as_ref().err()?)));
        let layout = match unreadable {
            Some((part, unreadable)) => Err(Refusal::of_serializer(&name, part, unreadable)),
            None => {
                let types = serializers.map(|it| it.and_then(Result::ok));
                let layout = layout(&name, kind, backend_kind == 4, types)
                    .filter(|_| kind.is_keyed() == key.is_some());
                layout.ok_or_else(|| {
                    self.input.fault(format_args!(
                        "the serializers of state `{name}` do not fit its kind"
                    ))
                })?
            }
        };
        Ok(Declared { name, kind, layout })
    }
}

/// `is_by_item` says that the serializers are those of one item, as ForSt has them, and not of a whole list or map.
fn layout(
    name: &str,
    kind: StateKind,
    is_by_item: bool,
    types: [Option<Type>; 4],
) -> Option<Result<Layout, Refusal>> {
    let [key, namespace, value, user_key] = types;
    let (namespace, map_key, value) = match (kind, value?) {
        (_, value) if is_by_item => (namespace?, user_key, value),
        (StateKind::Value | StateKind::Reducing | StateKind::Aggregating, value) => {
            (namespace?, None, value)
        }
        (StateKind::List, Type::List(item)) => (namespace?, None, *item),
        (StateKind::Map, Type::Map(key, value)) => {
            (namespace?, Some(*key), value.without_null().clone())
        }
        (StateKind::EventTimers | StateKind::ProcessingTimers, Type::Timer(parts)) => {
            (parts[1].clone(), None, Type::Timer(parts))
        }
        (StateKind::OperatorList | StateKind::OperatorUnion, item) => {
            (Type::NoNamespace, None, item)
        }
        (StateKind::Broadcast, value) => (Type::NoNamespace, Some(key?), value),
        _ => return None,
    };
    let namespace = match namespace {
        Type::NoNamespace => Namespace::None,
        Type::TimeWindow => Namespace::Window { start: 0, end: 0 },
        Type::GlobalWindow => Namespace::GlobalWindow,
        other => return Some(Err(Refusal::of_namespace(name, &other))),
    };
    Some(Ok(match value {
        Type::Expiring(value) => Layout { namespace, map_key, value: *value, is_expiring: true },
        value => Layout { namespace, map_key, value, is_expiring: false },
    }))
}
