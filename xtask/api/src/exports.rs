//! Finds every path by which a program can name an item, following re-exports from crate to crate.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::rustdoc::Library;

/// The path at which an item is defined, private modules included. It is the item's identity.
pub(crate) type Definition = String;

/// One name of one item.
pub(crate) struct Export {
    pub(crate) path: String,
    pub(crate) definition: Definition,
    pub(crate) is_module: bool,
    /// Whether it is a module of another public crate.
    pub(crate) is_foreign_module: bool,
    /// False inside such a module, since that crate's own listing covers it.
    pub(crate) is_listed: bool,
}

/// All that `library` exports, itself first.
pub(crate) fn of(library: &Library, all: &[Library]) -> Vec<Export> {
    let mut walk = Walk { from: library, all, within: Vec::new(), found: Vec::new() };
    walk.export(library, &library.json["root"], library.name.clone(), true);
    walk.found
}

pub(crate) fn definition(library: &Library, id: &Value) -> Option<Definition> {
    let segments = library.json["paths"][id.to_string()]["path"].as_array()?;
    Some(segments.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("::"))
}

/// The items that a library defines, by definition and kind. A function may have a module's path.
pub(crate) fn definitions(json: &Value) -> BTreeMap<String, Value> {
    let paths = json["paths"].as_object().into_iter().flatten();
    let own = paths.filter(|(_, summary)| summary["crate_id"] == 0);
    own.filter_map(|(id, summary)| Some((key(summary), id.parse().ok()?))).collect()
}

fn key(summary: &Value) -> String {
    format!("{} {}", summary["kind"], summary["path"])
}

struct Walk<'a> {
    from: &'a Library,
    all: &'a [Library],
    /// The modules that are being walked, since a module may re-export one that holds it.
    within: Vec<&'a Value>,
    found: Vec<Export>,
}

impl<'a> Walk<'a> {
    /// The item that `library` knows as `id`, in the library that defines it, if that is ours.
    fn locate(&self, library: &'a Library, id: &Value) -> Option<(&'a Library, &'a Value)> {
        if let Some(item) = library.json["index"].get(id.to_string()) {
            return Some((library, item));
        }
        let summary = &library.json["paths"][id.to_string()];
        let owner = self.all.iter().find(|owner| summary["path"][0] == *owner.name)?;
        let id = owner.definitions.get(&key(summary))?;
        Some((owner, owner.json["index"].get(id.to_string())?))
    }

    fn export(&mut self, library: &'a Library, id: &Value, path: String, is_listed: bool) {
        let module = self.locate(library, id).filter(|(_, it)| it["inner"]["module"].is_object());
        let definition = definition(library, id).unwrap_or_else(|| path.clone());
        let is_module = module.is_some();
        let is_foreign_module =
            module.is_some_and(|(owner, _)| !owner.is_internal && owner.name != self.from.name);
        self.found.push(Export {
            path: path.clone(),
            definition,
            is_module,
            is_foreign_module,
            is_listed,
        });
        if let Some((owner, module)) = module {
            self.members(owner, module, &path, is_listed && !is_foreign_module);
        }
    }

    fn members(&mut self, library: &'a Library, parent: &'a Value, path: &str, is_listed: bool) {
        if self.within.iter().any(|outer| std::ptr::eq(*outer, parent)) {
            return;
        }
        self.within.push(parent);
        for id in parent["inner"]["module"]["items"].as_array().into_iter().flatten() {
            let item = &library.json["index"][id.to_string()];
            let import = &item["inner"]["use"];
            if import["is_glob"] == true {
                if let Some((owner, module)) = self.locate(library, &import["id"]) {
                    self.members(owner, module, path, is_listed);
                }
            } else if let Some(name) = import["name"].as_str() {
                self.export(library, &import["id"], format!("{path}::{name}"), is_listed);
            } else if let Some(name) = item["name"].as_str() {
                self.export(library, id, format!("{path}::{name}"), is_listed);
            }
        }
        self.within.pop();
    }
}
