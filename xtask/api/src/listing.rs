//! Turns rustdoc's JSON into lines, such that a change that breaks programs loses a line.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::Listings;
use crate::rustdoc::Library;

/// Traits that the compiler implements, and of which nothing is promised.
const UNPROMISED: &[&str] = &["Freeze", "StructuralPartialEq", "Unpin", "UnwindSafe"];

pub(crate) fn of(libraries: &[Library]) -> Result<Listings> {
    let mut listings = Listings::new();
    for library in libraries {
        let lines = lines(library).with_context(|| library.json.display().to_string())?;
        listings.insert(library.package.clone(), lines);
    }
    let modules = listings.values().flatten().filter_map(|line| line.strip_prefix("pub mod "));
    let modules = modules.map(str::to_owned).collect();
    for lines in listings.values_mut() {
        let mut seen = BTreeSet::new();
        lines.iter_mut().for_each(|line| *line = without_private_modules(line, &modules));
        lines.retain(|line| seen.insert(line.clone()));
    }
    Ok(listings)
}

fn lines(library: &Library) -> Result<Vec<String>> {
    let json: Value = serde_json::from_slice(&fs::read(&library.json)?)?;
    let index = &json["index"];
    let api = public_api::Builder::from_rustdoc_json(&library.json).omit_blanket_impls(true);
    let mut lines: Vec<_> = library.features.iter().map(|name| format!("feature {name}")).collect();
    for listed in api.build()?.items() {
        let item = &index[listed.id().0.to_string()];
        let parent = listed.parent_id().map_or(&Value::Null, |id| &index[id.0.to_string()]);
        let implemented =
            |item: &Value| item["inner"]["impl"]["trait"]["path"].as_str().map(str::to_owned);
        let is_unpromised = |name: String| UNPROMISED.iter().any(|it| name.ends_with(it));
        let is_implied = implemented(parent).is_some() && item["inner"]["function"].is_object();
        let is_negative = item["inner"]["impl"]["is_negative"] == true;
        if !(is_implied || is_negative || implemented(item).is_some_and(is_unpromised)) {
            lines.push(format!("{listed}{}", closed_set(item, index).unwrap_or_default()));
        }
    }
    Ok(lines)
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

/// Rustdoc names a type by the module that defines it, which is free to change if it is private.
fn without_private_modules(line: &str, public: &BTreeSet<String>) -> String {
    let is_in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let shorten = |word: &str| {
        let segments: Vec<_> = word.split("::").collect();
        let first_type = segments.iter().position(|it| it.starts_with(char::is_uppercase));
        let Some(at) = first_type.filter(|_| word.starts_with("holdpoint")) else {
            return word.to_owned();
        };
        let kept = (1..=at).take_while(|&end| public.contains(&segments[..end].join("::"))).count();
        [&segments[..kept], &segments[at..]].concat().join("::")
    };
    line.split_inclusive(|c| !is_in_path(c)).map(shorten).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_private_modules_leave_a_path() {
        let public = ["holdpoint_a", "holdpoint_a::testing"].map(str::to_owned).into();
        assert_eq!(
            without_private_modules(
                "fn holdpoint_a::f(&holdpoint_a::testing::disk::Disk) -> core::x::Y<holdpoint_a::b::C::D>",
                &public
            ),
            "fn holdpoint_a::f(&holdpoint_a::testing::Disk) -> core::x::Y<holdpoint_a::C::D>"
        );
    }
}
