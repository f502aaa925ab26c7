//! Turns rustdoc's JSON into lines, such that a change that breaks programs loses a line.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::names::{Names, UNNAMEABLE};
use crate::rustdoc::Library;
use crate::{Listings, exports};

/// Traits that the compiler implements, and of which nothing is promised.
const UNPROMISED: &[&str] = &["Freeze", "StructuralPartialEq", "Unpin", "UnwindSafe"];

/// Describes each item once, in the listing of its home. Its other paths get a line `pub use`.
pub(crate) fn of(libraries: &[Library], names: &Names) -> Result<Listings> {
    let mut listings = Listings::new();
    for library in libraries.iter().filter(|library| !library.is_internal) {
        let features = library.features.iter().map(|name| format!("feature {name}"));
        let listed = names.exports[&library.package].iter().filter(|export| export.is_listed);
        let paths = listed.filter_map(|export| {
            let path = &export.path;
            let is_home = names.home(&export.definition).is_some_and(|home| home.path == *path);
            let word = if export.is_module && !export.is_foreign_module { "mod" } else { "use" };
            (export.is_module || !is_home).then(|| format!("pub {word} {path}"))
        });
        listings.insert(library.package.clone(), features.chain(paths).collect());
    }
    for library in libraries {
        describe(library, names, &mut listings).with_context(|| library.package.clone())?;
    }
    for lines in listings.values_mut() {
        let mut seen = BTreeSet::new();
        lines.retain(|line| seen.insert(line.clone()));
    }
    Ok(listings)
}

fn describe(library: &Library, names: &Names, listings: &mut Listings) -> Result<()> {
    let index = &library.json["index"];
    let api = public_api::Builder::from_rustdoc_json(&library.file).omit_blanket_impls(true);
    let api = api.build()?;
    let is_module = |id: u32| index[id.to_string()]["inner"]["module"].is_object();
    let parents = api.items().filter_map(|it| Some((it.id().0, it.parent_id()?.0)));
    // A defaulted method is also listed below each impl of its trait, but it belongs to the trait.
    let is_trait = |id: u32| index[id.to_string()]["inner"]["trait"].is_object();
    let mut parents = Vec::from_iter(parents.filter(|(_, parent)| !is_module(*parent)));
    parents.sort_by_key(|(_, parent)| is_trait(*parent));
    let parents = BTreeMap::from_iter(parents);
    let is_private_impl = |line: &str| {
        let head = line.split(" where ").next().unwrap_or(line);
        head.starts_with("impl") && head.contains(UNNAMEABLE)
    };
    let lines: Vec<_> = api.items().map(|it| (it, names.of_rustdoc(&it.to_string()))).collect();
    let private = lines.iter().filter(|(_, line)| is_private_impl(line));
    let private: BTreeSet<_> = private.map(|(listed, _)| listed.id().0).collect();

    for (listed, line) in lines {
        let item = &index[listed.id().0.to_string()];
        let parent = listed.parent_id().map_or(&Value::Null, |id| &index[id.0.to_string()]);
        let implemented =
            |item: &Value| item["inner"]["impl"]["trait"]["path"].as_str().map(str::to_owned);
        let is_unpromised = |name: String| UNPROMISED.iter().any(|it| name.ends_with(it));
        let is_implied = implemented(parent).is_some() && item["inner"]["function"].is_object();
        let is_negative = item["inner"]["impl"]["is_negative"] == true;
        let lineage = || std::iter::successors(Some(listed.id().0), |id| parents.get(id).copied());
        if is_implied
            || is_negative
            || is_module(listed.id().0)
            || implemented(item).is_some_and(is_unpromised)
            || lineage().any(|id| private.contains(&id))
        {
            continue;
        }
        let owner = lineage().last().and_then(|id| exports::definition(library, &id.into()));
        if let Some(home) = owner.and_then(|owner| names.home(&owner)) {
            let line = line.replace(UNNAMEABLE, &home.package.replace('-', "_"));
            let line = line + &closed_set(item, index).unwrap_or_default();
            listings.entry(home.package.clone()).or_default().push(line);
        }
    }
    Ok(())
}

/// The members that a program may have to name in full, so that one more would break it.
fn closed_set(item: &Value, index: &Value) -> Option<String> {
    let is_open = item["attrs"].as_array()?.iter().any(|it| it == "non_exhaustive");
    let (kind, inner) = item["inner"].as_object().filter(|_| !is_open)?.iter().next()?;
    let fields = |fields: &Value| {
        let is_whole = fields["has_stripped_fields"] == false;
        fields["fields"].as_array().filter(|_| is_whole).cloned()
    };
    let ids = match kind.as_str() {
        "enum" => inner["variants"].as_array()?.clone(),
        "struct" => fields(&inner["kind"]["plain"])?,
        "variant" => fields(&inner["kind"]["struct"])?,
        "trait" => inner["items"].as_array()?.clone(),
        _ => return None,
    };
    let members = ids.iter().map(|id| &index[id.to_string()]).filter(|member| {
        let inner = &member["inner"];
        inner["function"]["has_body"] != true && inner["assoc_const"]["value"].is_null()
    });
    let names: BTreeSet<_> = members.filter_map(|member| member["name"].as_str()).collect();
    let label = if kind == "trait" { "requires" } else { "exactly" };
    Some(format!(" // {label} [{}]", Vec::from_iter(names).join(", ")))
}
