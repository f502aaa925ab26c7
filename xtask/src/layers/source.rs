//! Reads a crate's source, without its tests: how long it is, and what each top-level module uses.
//!
//! This works on tokens, not on a syntax tree, so that it also sees inside macro calls.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

#[derive(Default)]
pub(super) struct Source {
    pub(super) lines: usize,
    /// For each top-level module, the names that it takes from the root, and where it first does.
    uses: BTreeMap<String, BTreeMap<String, String>>,
    /// The module from which the root imports each name.
    origins: BTreeMap<String, String>,
}

/// Where some tokens stand.
struct Place<'a> {
    file: &'a Path,
    /// Where the files of child modules are.
    folder: PathBuf,
    modules: Vec<String>,
}

impl Place<'_> {
    fn child<'a>(&self, name: &str, file: &'a Path) -> Place<'a> {
        let modules = self.modules.iter().cloned().chain([name.to_owned()]).collect();
        Place { file, folder: self.folder.join(name), modules }
    }
}

impl Source {
    pub(super) fn read(root: &Path) -> Result<Self> {
        let folder = root.parent().context("a crate's root is in no folder")?.to_owned();
        let mut source = Self::default();
        source.file(&Place { file: root, folder, modules: Vec::new() })?;
        Ok(source)
    }

    /// For each top-level module, the others that it uses, directly or through the root's imports.
    pub(super) fn imports(&self) -> BTreeMap<&str, BTreeMap<&str, &str>> {
        let mut imports = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (module, names) in &self.uses {
            for (name, place) in names {
                let used = self.origins.get(name).filter(|_| !self.uses.contains_key(name));
                let used = used.unwrap_or(name);
                if used != module && self.uses.contains_key(used) {
                    imports.entry(&**module).or_default().entry(&**used).or_insert(&**place);
                }
            }
        }
        imports
    }

    fn file(&mut self, place: &Place<'_>) -> Result<()> {
        let name = place.file.display();
        let text = fs::read_to_string(place.file).with_context(|| format!("cannot read {name}"))?;
        self.lines += text.lines().count();
        self.tokens(text.parse().map_err(|error| anyhow!("{name}: {error}"))?, place)
    }

    fn tokens(&mut self, tokens: TokenStream, place: &Place<'_>) -> Result<()> {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut rest = &tokens[..];
        while let [first, after @ ..] = rest {
            rest = match (word(first).as_str(), after) {
                ("#", [TokenTree::Group(attribute), item @ ..]) if is_for_tests(attribute) => {
                    let (item, after) = item.split_at(item_length(item));
                    let last = item.last().unwrap_or(first).span().end().line;
                    self.lines -= last + 1 - first.span().start().line;
                    after
                }
                ("mod", [TokenTree::Ident(name), body, after @ ..]) => {
                    self.module(&name.to_string(), body, place)?;
                    after
                }
                ("use", _) if place.modules.is_empty() => {
                    let (tree, after) = after.split_at(item_length(after));
                    self.import(tree);
                    after
                }
                ("crate" | "super", _) => self.path(rest, place),
                _ => {
                    if let TokenTree::Group(group) = first {
                        self.tokens(group.stream(), place)?;
                    }
                    after
                }
            };
        }
        Ok(())
    }

    fn module(&mut self, name: &str, body: &TokenTree, parent: &Place<'_>) -> Result<()> {
        if parent.modules.is_empty() {
            self.uses.entry(name.to_owned()).or_default();
        }
        if let TokenTree::Group(body) = body {
            return self.tokens(body.stream(), &parent.child(name, parent.file));
        }
        let flat = parent.folder.join(format!("{name}.rs"));
        let file = if flat.exists() { flat } else { parent.folder.join(name).join("mod.rs") };
        self.file(&parent.child(name, &file))
    }

    /// Notes where the names of one `use` at the root come from.
    fn import(&mut self, tree: &[TokenTree]) {
        let mut words = Vec::new();
        flatten(tree.iter().cloned(), &mut words);
        let is_name = |word: &&String| !["", ":", "crate", "self"].contains(&word.as_str());
        let Some(module) = words.iter().find(is_name) else { return };
        for pair in words.windows(2).filter(|pair| [",", ";", ""].contains(&pair[1].as_str())) {
            self.origins.insert(pair[0].clone(), module.clone());
        }
    }

    /// Notes a path that starts with `crate` or `super` if it reaches the root. Returns what follows.
    fn path<'a>(&mut self, tokens: &'a [TokenTree], place: &Place<'_>) -> &'a [TokenTree] {
        let (mut depth, mut rest) = (place.modules.len(), tokens);
        while let [step, colon, _, after @ ..] = rest
            && word(colon) == ":"
        {
            match word(step).as_str() {
                "crate" => depth = 0,
                "super" => depth = depth.saturating_sub(1),
                _ => break,
            }
            rest = after;
        }
        let names: BTreeSet<_> = match rest.first().filter(|_| depth == 0) {
            Some(TokenTree::Group(group)) => {
                let list: Vec<_> = group.stream().into_iter().map(|token| word(&token)).collect();
                list.split(|word| word == ",").filter_map(|path| path.first().cloned()).collect()
            }
            other => other.map(word).into_iter().collect(),
        };
        if let Some(uses) = place.modules.first().and_then(|module| self.uses.get_mut(module)) {
            let file = place.file.to_string_lossy();
            let file = file.rsplit_once("/src/").map_or(&*file, |(_, inside)| inside);
            for name in names {
                let line = tokens[0].span().start().line;
                uses.entry(name.clone()).or_insert_with(|| format!("{name} at {file}:{line}"));
            }
        }
        rest.get(1..).unwrap_or_default()
    }
}

/// The text of a name or a sign. A group has none.
fn word(token: &TokenTree) -> String {
    if matches!(token, TokenTree::Group(_)) { String::new() } else { token.to_string() }
}

/// The words of `tokens`, with an empty one where each group ends.
fn flatten(tokens: impl IntoIterator<Item = TokenTree>, words: &mut Vec<String>) {
    for token in tokens {
        if let TokenTree::Group(group) = &token {
            flatten(group.stream(), words);
        }
        words.push(word(&token));
    }
}

fn is_for_tests(attribute: &proc_macro2::Group) -> bool {
    let text = attribute.stream().to_string().replace(' ', "");
    text == "cfg(test)" || text.starts_with("cfg(all(test,")
}

/// An item ends with a semicolon, or with braces that no semicolon follows.
fn item_length(tokens: &[TokenTree]) -> usize {
    let is_semicolon = |at: usize| tokens.get(at).is_some_and(|token| word(token) == ";");
    let is_braces = |at: usize| matches!(&tokens[at], TokenTree::Group(it) if it.delimiter() == Delimiter::Brace);
    let end =
        (0..tokens.len()).find(|&at| is_semicolon(at) || is_braces(at) && !is_semicolon(at + 1));
    end.map_or(tokens.len(), |end| end + 1)
}
