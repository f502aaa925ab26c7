//! `flink state`: chooses the entries to print, and says what it has to leave out.

use anyhow::bail;
use clap::Args;
use holdpoint::flink::{Entry, Operator, RefusalCause, Savepoint, State, Value};

use super::Place;
use super::lines::Lines;
use crate::failure::say;
use crate::tools::out::{Out, print};

/// The state in which a source's readers keep their positions.
const SPLITS: &str = "SourceReaderState";

#[derive(Debug, Args)]
pub(crate) struct Filter {
    /// Only the states of this name; repeatable
    #[arg(long, value_name = "NAME")]
    state: Vec<String>,

    /// Only this key's entries, given as text or as JSON
    #[arg(long, allow_negative_numbers = true)]
    key: Option<String>,
}

impl Filter {
    fn takes(&self, state: &State) -> bool {
        (self.state.is_empty() || self.state.contains(&state.name))
            && (self.key.is_none() || state.kind.is_keyed())
    }

    fn of_keys(&self) -> impl Fn(&Entry) -> bool {
        let json =
            self.key.as_ref().and_then(|key| serde_json::from_str::<serde_json::Value>(key).ok());
        move |entry| match (&self.key, &entry.key) {
            (Some(wanted), Some(Value::Text(key) | Value::Decimal(key))) => {
                wanted == key || json.as_ref().is_some_and(|json| json == key)
            }
            (Some(_), Some(key)) => {
                json.is_some() && serde_json::from_str(&key.to_string()).ok() == json
            }
            _ => true,
        }
    }
}

pub(super) fn run(place: &Place, filter: &Filter) -> anyhow::Result<()> {
    let savepoint = Savepoint::open(&place.savepoint)?;
    let operators = place.select(savepoint.summary())?;
    let is_native =
        |operator: &Operator| operator.refusals.iter().any(|it| it.cause == RefusalCause::Native);
    let is_known =
        |name: &&String| operators.iter().any(|it| it.state(name).is_some() || is_native(it));
    if let Some(name) = filter.state.iter().find(|name| !is_known(name)) {
        bail!("there is no state `{name}`; `holdpoint flink inspect` lists the states");
    }
    let mut left_out = Vec::new();
    print(|out| {
        operators.iter().try_for_each(|operator| {
            let refused = print_operator(out, &savepoint, operator, filter)?;
            left_out.extend(
                refused.into_iter().map(|it| format!("operator {}: {it}", operator.label())),
            );
            Ok(())
        })
    })?;
    let Some(last) = left_out.pop() else { return Ok(()) };
    left_out.iter().for_each(|line| say(format_args!("error: {line}")));
    bail!(last)
}

/// Gives the refusals of what it could not print.
fn print_operator(
    out: &mut Out,
    savepoint: &Savepoint,
    operator: &Operator,
    filter: &Filter,
) -> anyhow::Result<Vec<String>> {
    use RefusalCause::{InFlight, Native, RawState, Sql};
    let with = |causes: &[RefusalCause]| {
        Vec::from_iter(
            operator
                .refusals
                .iter()
                .filter(|it| causes.contains(&it.cause))
                .map(ToString::to_string),
        )
    };
    let taken = Vec::from_iter(operator.states.iter().filter(|state| filter.takes(state)));
    if taken.is_empty() && !filter.state.is_empty() {
        return Ok(with(&[Native]));
    } else if !with(&[Native, Sql]).is_empty() {
        return Ok(with(&[Native, Sql, InFlight]));
    }
    let mut refused =
        if filter.state.is_empty() { with(&[InFlight, RawState]) } else { Vec::new() };
    if taken.iter().any(|state| state.refusal.is_some()) {
        let held = operator
            .states
            .iter()
            .zip(savepoint.count(operator)?)
            .filter(|(state, count)| *count > 0 && filter.takes(state));
        refused
            .extend(held.filter_map(|(state, _)| state.refusal.as_ref()).map(ToString::to_string));
    }

    let mut names = Vec::from_iter(
        taken.iter().filter(|state| state.refusal.is_none()).map(|state| &*state.name),
    );
    let mut lines = Lines::new(out, operator);
    if operator.is_kafka_source && names.contains(&SPLITS) {
        names.retain(|name| *name != SPLITS);
        savepoint
            .kafka_offsets(operator)?
            .iter()
            .try_for_each(|offset| lines.operator_item(SPLITS, offset))?;
    }
    let has_key = filter.of_keys();
    for entry in savepoint.entries(operator, &names)? {
        let entry = entry?;
        if has_key(&entry) && filter.takes(&operator.states[entry.state]) {
            lines.push(entry)?;
        }
    }
    lines.flush()?;
    Ok(refused)
}
