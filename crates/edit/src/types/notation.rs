//! Types as people write them, which is much as in Rust. `docs/editing.md` lists the forms.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use super::{Field, Form, INTEGERS, Type};

const MAX_DEPTH: usize = 256;

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn name(name: &str) -> String {
    match !name.is_empty() && name.chars().all(is_in_word) {
        true => name.to_owned(),
        false => serde_json::Value::from(name).to_string(),
    }
}

fn joined(items: impl IntoIterator<Item = impl ToString>, between: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(between)
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (variants, others): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|form| matches!(form, Form::Variant(..)));
        let variants =
            (!variants.is_empty()).then(|| format!("enum {{{}}}", joined(variants, ", ")));
        match joined(others.into_iter().map(Form::to_string).chain(variants), " | ") {
            nothing if nothing.is_empty() => f.write_str("?"),
            forms => f.write_str(&forms),
        }
    }
}

impl Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = |it: &Field| {
            format!("{}{}: {}", name(&it.name), if it.may_be_absent { "?" } else { "" }, it.holds)
        };
        match self {
            Self::Unit => f.write_str("()"),
            Self::Bool => f.write_str("bool"),
            Self::Integer(name, ..) => f.write_str(name),
            Self::F32 => f.write_str("f32"),
            Self::F64 => f.write_str("f64"),
            Self::NotFinite => f.write_str("NaN"),
            Self::Text => f.write_str("String"),
            Self::Decimal => f.write_str("Decimal"),
            Self::Bytes => f.write_str("Bytes"),
            Self::Option(holds) => write!(f, "Option<{holds}>"),
            Self::Tuple(types) => match &types[..] {
                [] => f.write_str("[]"),
                [only] => write!(f, "({only},)"),
                _ => write!(f, "({})", joined(types, ", ")),
            },
            Self::List(holds) => write!(f, "Vec<{holds}>"),
            Self::Map(keys, values) => write!(f, "Map<{keys}, {values}>"),
            Self::Struct(fields) => write!(f, "{{{}}}", joined(fields.iter().map(field), ", ")),
            Self::Variant(variant, None) => f.write_str(&name(variant)),
            Self::Variant(variant, Some(holds)) => write!(f, "{}({holds})", name(variant)),
        }
    }
}

impl FromStr for Type {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parser = Parser { rest: text, depth: 0 };
        let parsed = parser.alternatives().and_then(|all| match parser.rest.trim().is_empty() {
            true => Ok(all),
            false => Err("the end".to_owned()),
        });
        parsed.map_err(|expected| match parser.rest.trim() {
            "" => format!("expected {expected} at its end"),
            rest => format!("expected {expected} at `{rest:.30}`"),
        })
    }
}

/// Its errors say what was expected.
struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, sign: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, sign: char) -> Result<(), String> {
        if self.eat(sign) { Ok(()) } else { Err(format!("`{sign}`")) }
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let word;
        (word, self.rest) = rest.split_at(rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()));
        word
    }

    fn name(&mut self) -> Result<Arc<str>, String> {
        if let word @ [_, ..] = self.word().as_bytes() {
            return Ok(String::from_utf8_lossy(word).into());
        }
        let mut texts = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let name = texts.next().and_then(Result::ok).ok_or("a name")?;
        self.rest = &self.rest[texts.byte_offset()..];
        Ok(name.into())
    }

    /// Reads items up to `end`, and returns whether a comma followed the last.
    fn items(
        &mut self,
        end: char,
        item: &mut dyn FnMut(&mut Self) -> Result<(), String>,
    ) -> Result<bool, String> {
        while !self.eat(end) {
            item(self)?;
            if !self.eat(',') {
                return self.expect(end).map(|()| false);
            }
        }
        Ok(true)
    }

    fn alternatives(&mut self) -> Result<Type, String> {
        if self.depth > MAX_DEPTH {
            return Err(format!("no more than {MAX_DEPTH} levels"));
        }
        self.depth += 1;
        let mut all = self.one()?;
        while self.eat('|') {
            all.0.append(&mut self.one()?.0);
        }
        self.depth -= 1;
        Ok(all)
    }

    /// What follows an opening parenthesis.
    fn tuple(&mut self) -> Result<Type, String> {
        let mut types = Vec::new();
        let has_comma = self.items(')', &mut |it| it.alternatives().map(|one| types.push(one)))?;
        Ok(match types.len() {
            0 => Type::of(Form::Unit),
            1 if !has_comma => types.remove(0),
            _ => Type::of(Form::Tuple(types)),
        })
    }

    fn argument(&mut self, before: char, after: Option<char>) -> Result<Type, String> {
        let holds = self.expect(before).and_then(|()| self.alternatives())?;
        after.map_or(Ok(()), |after| self.expect(after)).map(|()| holds)
    }

    fn fields(&mut self) -> Result<Form, String> {
        let mut fields = Vec::<Field>::new();
        self.items('}', &mut |it| {
            let (name, may_be_absent) = (it.name()?, it.eat('?'));
            if fields.iter().any(|field| field.name == name) {
                return Err(format!("no second field `{name}`"));
            }
            it.argument(':', None).map(|holds| fields.push(Field { name, holds, may_be_absent }))
        })?;
        Ok(Form::Struct(fields))
    }

    fn variants(&mut self) -> Result<Type, String> {
        let mut variants = Vec::new();
        self.expect('{')?;
        self.items('}', &mut |it| {
            let (name, holds) = (it.name()?, it.eat('(').then(|| it.tuple()));
            holds.transpose().map(|holds| variants.push(Form::Variant(name, holds)))
        })?;
        Ok(Type(variants))
    }

    fn one(&mut self) -> Result<Type, String> {
        let before = self.rest;
        Ok(Type::of(match self.word() {
            "" if self.eat('?') => return Ok(Type::default()),
            "" if self.eat('(') => return self.tuple(),
            "" if self.eat('[') => self.expect(']').map(|()| Form::Tuple(Vec::new()))?,
            "" if self.eat('{') => self.fields()?,
            "enum" => return self.variants(),
            "bool" => Form::Bool,
            "f32" => Form::F32,
            "f64" => Form::F64,
            "NaN" => Form::NotFinite,
            "String" => Form::Text,
            "Decimal" => Form::Decimal,
            "Bytes" => Form::Bytes,
            "Option" => Form::Option(self.argument('<', Some('>'))?),
            "Vec" => Form::List(self.argument('<', Some('>'))?),
            "Map" => Form::Map(self.argument('<', None)?, self.argument(',', Some('>'))?),
            word => match INTEGERS.iter().find(|it| it.0 == word) {
                Some(integer) => Form::Integer(integer.0, 0, 0),
                None => {
                    self.rest = before;
                    return Err("a type, such as u64, String, Option<…> or {name: …}".to_owned());
                }
            },
        }))
    }
}
