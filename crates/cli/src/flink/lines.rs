//! Gathers Flink's entries, which are single items, into lines of the shape that `holdpoint state` prints.

use std::collections::BTreeMap;
use std::fmt::Write;

use holdpoint::flink::{Entry, Namespace, Operator, StateKind, Value};
use serde::Serialize;

use crate::text::json;
use crate::tools::out::Out;

/// With more than this gathered, lines are printed as they are, and go on in further lines.
const MAX_GATHERED_BYTES: usize = 64 << 20;
const OVERHEAD_BYTES: usize = 128;

pub(super) struct Lines<'a> {
    out: &'a mut Out,
    operator: &'a Operator,
    /// The state of the open lines.
    state: usize,
    /// By their key and window, as JSON. Only timers have several open, since Flink stores them by time.
    open: BTreeMap<String, Items>,
    gathered_bytes: usize,
}

#[derive(Default)]
struct Items {
    values: Vec<String>,
    map_keys: Vec<String>,
    has_other_keys_than_text: bool,
    times: Vec<i64>,
    last_access: Vec<i64>,
}

fn owner(entry: &Entry) -> anyhow::Result<String> {
    let mut owner = String::new();
    if let Some(key) = &entry.key {
        write!(owner, r#","key":{}"#, json(key)?)?;
    }
    if let Namespace::Window { start, end } = entry.namespace {
        write!(owner, r#","window":{{"start":{start},"end":{end}}}"#)?;
    }
    Ok(owner)
}

impl<'a> Lines<'a> {
    pub(super) fn new(out: &'a mut Out, operator: &'a Operator) -> Self {
        Self { out, operator, state: 0, open: BTreeMap::new(), gathered_bytes: 0 }
    }

    pub(super) fn operator_item(
        &mut self,
        state: &str,
        item: &impl Serialize,
    ) -> anyhow::Result<()> {
        self.line(state, "operator", "", &json(item)?, None)
    }

    pub(super) fn push(&mut self, entry: Entry) -> anyhow::Result<()> {
        let state = &self.operator.states[entry.state];
        let is_timer = matches!(state.kind, StateKind::EventTimers | StateKind::ProcessingTimers);
        if entry.state != self.state
            || (entry.is_first && !is_timer)
            || self.gathered_bytes > MAX_GATHERED_BYTES
        {
            self.flush()?;
            self.state = entry.state;
        }
        let owner = owner(&entry)?;
        if !is_timer
            && !matches!(state.kind, StateKind::List | StateKind::Map | StateKind::Broadcast)
        {
            let kind = if state.kind.is_keyed() { "value" } else { "operator" };
            return self.line(
                &state.name,
                kind,
                &owner,
                &json(&entry.value)?,
                entry.last_access.map(|it| it.to_string()),
            );
        }
        let items = self.open.entry(owner).or_insert_with_key(|owner| {
            self.gathered_bytes += owner.len() + OVERHEAD_BYTES;
            Items::default()
        });
        self.gathered_bytes += OVERHEAD_BYTES;
        if let (true, Value::Integer(time)) = (is_timer, &entry.value) {
            items.times.push(*time);
            return Ok(());
        }
        for (value, texts) in
            [(entry.map_key.as_ref(), &mut items.map_keys), (Some(&entry.value), &mut items.values)]
        {
            if let Some(text) = value.map(json).transpose()? {
                self.gathered_bytes += text.len();
                texts.push(text);
            }
        }
        items.has_other_keys_than_text |= !matches!(entry.map_key, Some(Value::Text(_)));
        items.last_access.extend(entry.last_access);
        Ok(())
    }

    pub(super) fn flush(&mut self) -> anyhow::Result<()> {
        self.gathered_bytes = 0;
        while let Some((owner, mut items)) = self.open.pop_first() {
            let state = &self.operator.states[self.state];
            let pairs = |pair: fn((&String, &String)) -> String| {
                Vec::from_iter(items.map_keys.iter().zip(&items.values).map(pair)).join(",")
            };
            let map = || match items.has_other_keys_than_text {
                true => format!("[{}]", pairs(|(key, value)| format!("[{key},{value}]"))),
                false => format!("{{{}}}", pairs(|(key, value)| format!("{key}:{value}"))),
            };
            items.times.sort_unstable();
            let (kind, value) = match state.kind {
                StateKind::List => ("list", format!("[{}]", items.values.join(","))),
                StateKind::Map => ("map", map()),
                StateKind::Broadcast => ("operator", map()),
                _ => ("timers", json(&items.times)?),
            };
            let last_access =
                state.has_time_to_live.then(|| json(&items.last_access)).transpose()?;
            self.line(&state.name, kind, &owner, &value, last_access)?;
        }
        Ok(())
    }

    fn line(
        &mut self,
        state: &str,
        kind: &str,
        owner: &str,
        value: &str,
        last_access: Option<String>,
    ) -> anyhow::Result<()> {
        let (step, state) = (json(&self.operator.label())?, json(&state)?);
        let last_access = last_access.map_or(String::new(), |it| format!(r#","last_access":{it}"#));
        let line = format!(
            "{{\"step\":{step},\"state\":{state},\"kind\":\"{kind}\"{owner},\"value\":{value}{last_access}}}\n"
        );
        self.out.bytes(line.as_bytes())
    }
}
