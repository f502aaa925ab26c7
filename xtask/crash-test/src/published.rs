//! All that has ever been visible in an output folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::model::{Group, SetAside, Totals};

/// The names in `folder`, which may not exist yet.
pub(crate) fn names(folder: &Path) -> BTreeSet<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

pub(crate) fn visible_names(folder: &Path) -> BTreeSet<String> {
    names(folder).into_iter().filter(|name| !name.starts_with('.')).collect()
}

#[derive(Debug)]
pub(crate) struct Published {
    pub(crate) folder: PathBuf,
    files: BTreeMap<String, String>,
    pub(crate) lines: u64,
}

impl Published {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, files: BTreeMap::new(), lines: 0 }
    }

    /// Checks that every file seen so far is unchanged, and that the new ones are complete.
    pub(crate) fn look(&mut self) -> Result<()> {
        for name in visible_names(&self.folder)
            .into_iter()
            .chain(self.files.keys().cloned())
            .collect::<BTreeSet<_>>()
        {
            let text = fs::read_to_string(self.folder.join(&name));
            let text = text.with_context(|| format!("{name} was visible and cannot be read"))?;
            match self.files.get(&name) {
                Some(before) => ensure!(*before == text, "{name} changed after it was visible"),
                None => {
                    ensure!(text.ends_with('\n'), "{name} is empty or ends in half a line");
                    self.lines += text.lines().count() as u64;
                    self.files.insert(name, text);
                }
            }
        }
        Ok(())
    }

    pub(crate) fn all_lines(&self) -> impl Iterator<Item = &str> {
        self.files.values().flat_map(|text| text.lines())
    }

    pub(crate) fn rows(&self) -> Result<(BTreeMap<Group, Vec<Totals>>, SetAside)> {
        let (mut results, mut set_aside) = (BTreeMap::<_, Vec<_>>::new(), SetAside::default());
        for (name, line) in
            self.files.iter().flat_map(|(name, text)| text.lines().map(move |it| (name, it)))
        {
            let row: Value =
                serde_json::from_str(line).with_context(|| format!("{name}: {line}"))?;
            let lacks = |field: &str| format!("{name}: no {field} in {line}");
            let text = |field| row[field].as_str().map(str::to_owned).with_context(|| lacks(field));
            let number = |field| row[field].as_u64().with_context(|| lacks(field));
            match name.split_once('-') {
                Some(("part", _)) => {
                    let window = row["window_start"].as_str().map(str::parse).transpose()?;
                    let totals = (number("count")?, row["sum"].as_i64());
                    results.entry((text("key")?, window)).or_default().push(totals);
                }
                Some(("late", _)) => {
                    set_aside.late.push((
                        text("key")?,
                        text("time")?.parse()?,
                        row["value"].as_i64(),
                    ));
                }
                Some(("rejected", _)) => {
                    set_aside.rejected.push((text("file")?, number("line")?, text("row")?));
                }
                _ => bail!("{name} is no output file"),
            }
        }
        Ok((results, set_aside))
    }
}
