//! `holdpoint edit`, and the types that it knows of the job `aggregate`.

use std::io::{IsTerminal, stdin};

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use holdpoint::edit::Editor;

use super::out::{print, size};
use crate::failure::Usage;

/// Write a new savepoint with the changes that standard input has as JSON lines
#[derive(Debug, Args)]
#[command(
    override_usage = "\
holdpoint edit [OPTIONS] <SOURCE> <DESTINATION>
       holdpoint edit [OPTIONS] --new <DESTINATION>",
    after_help = r#"A line is an entry as `holdpoint state` prints it, or one with "remove":true.
Drops come first, then the renames of steps and of states, and then the lines.

Examples:
  holdpoint state monday --key UA | sed 's/"count":[0-9]*/"count":0/' | holdpoint edit monday mended
  echo '{"step":"totals","key":"UA","remove":true}' | holdpoint edit monday without-ua
  holdpoint edit monday renamed --rename-step totals sums < /dev/null
  (holdpoint state monday --schema; cat entries.jsonl) | holdpoint edit --new first"#
)]
pub(crate) struct Edit {
    /// A savepoint or a job's checkpoint location, which is only read
    #[arg(value_parser = NonEmptyStringValueParser::new(), required_unless_present = "new")]
    source: Option<String>,

    /// A new or empty folder, or an s3:// URL
    #[arg(value_parser = NonEmptyStringValueParser::new(), required_unless_present = "new")]
    destination: Option<String>,

    /// Build a savepoint here from the lines alone
    #[arg(long, value_name = "DESTINATION", conflicts_with = "source")]
    new: Option<String>,

    /// Leave this step out
    #[arg(long, value_name = "STEP")]
    drop_step: Vec<String>,

    /// Leave this state out
    #[arg(long, num_args = 2, value_names = ["STEP", "STATE"])]
    drop_state: Vec<String>,

    /// Give a step another name
    #[arg(long, num_args = 2, value_names = ["STEP", "TO"])]
    rename_step: Vec<String>,

    /// Give a state another name
    #[arg(long, num_args = 3, value_names = ["STEP", "STATE", "TO"])]
    rename_state: Vec<String>,

    /// Fail if two lines set the same key; otherwise the later counts
    #[arg(long)]
    refuse_repeats: bool,

    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

impl Edit {
    pub(super) fn run(&self) -> anyhow::Result<()> {
        let destination = self.new.as_ref().or(self.destination.as_ref()).expect("one is required");
        for location in self.source.iter().chain([destination]) {
            holdpoint::storage::open(location).map_err(|error| Usage(error.to_string()))?;
        }
        let options = [&self.drop_step, &self.drop_state, &self.rename_step, &self.rename_state];
        if stdin().is_terminal() && options.iter().all(|given| given.is_empty()) {
            let advice = "there is nothing to change; pass the lines on standard input, as in < changes.jsonl";
            return Err(Usage(advice.to_owned()).into());
        }
        let mut editor = self.source.as_deref().map_or_else(|| Ok(Editor::new()), open)?;
        editor.refuse_repeats(self.refuse_repeats);
        self.drop_step.iter().try_for_each(|step| editor.drop_step(step))?;
        self.drop_state.chunks(2).try_for_each(|it| editor.drop_state(&it[0], &it[1]))?;
        self.rename_step.chunks(2).try_for_each(|it| editor.rename_step(&it[0], &it[1]))?;
        self.rename_state
            .chunks(3)
            .try_for_each(|it| editor.rename_state(&it[0], &it[1], &it[2]))?;
        if !stdin().is_terminal() {
            editor = editor.apply_lines(stdin().lock())?;
        }
        let saved = editor.save(destination)?;
        print(|out| match self.json {
            true => out.json(&saved),
            false => out.line(format_args!(
                "saved checkpoint {} ({}) to {destination}, with {} set and {} removed",
                saved.id,
                size(saved.total_bytes),
                saved.set,
                saved.removed,
            )),
        })
    }
}

pub(super) fn open(location: &str) -> anyhow::Result<Editor> {
    let mut editor = Editor::open(location)?;
    if editor.job() == "aggregate" {
        let (key, totals) = aggregate_types(&editor);
        editor.default_types("totals", "value", &key, &totals)?;
        editor.default_types("totals", "windows", &key, &format!("Map<i64, {totals}>"))?;
        editor.default_types("totals", "panes", &key, &format!("Map<(i64, i64), {totals}>"))?;
    }
    Ok(editor)
}

/// The types of its keys and totals, which its saved entries may show only in part: no sum may have
/// had a fraction yet, or there may be no entry at all.
fn aggregate_types(editor: &Editor) -> (String, String) {
    const KEY: &str = "Option<String>";
    const AMOUNT: &str = "Option<i64 | Decimal>";
    let count = |option: &str| {
        let several = |text| serde_json::from_str::<Vec<String>>(text).map_or(1, |all| all.len());
        editor.setting(option).map_or(0, several)
    };
    let tuple = |items: Vec<String>| match items.is_empty() {
        true => "[]".to_owned(),
        false => format!("({},)", items.join(", ")),
    };
    let functions = [
        ("sum", AMOUNT),
        ("min", AMOUNT),
        ("max", AMOUNT),
        ("mean", "i64 | Decimal, u64"),
        ("distinct", "Vec<String>"),
    ];
    let measures = Vec::from_iter(functions.into_iter().flat_map(|(name, holds)| {
        vec![format!("enum {{{name}({holds})}}"); count(&format!("--{name}"))]
    }));
    match count("--key") {
        1 if measures.len() == count("--sum").min(1) => {
            (KEY.to_owned(), format!("{{count: u64, sum: {AMOUNT}}}"))
        }
        keys => (
            if keys == 1 { KEY.to_owned() } else { tuple(vec![KEY.to_owned(); keys]) },
            format!("{{count: u64, values: {}}}", tuple(measures)),
        ),
    }
}
