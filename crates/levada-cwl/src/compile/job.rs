//! The input object, from a job file and from flags.

use crate::admission::explain;
use crate::document::{Node, short_name};
use crate::mistake::{Mistake, Result, suggestion};
use crate::process::{Interface, Listing, Literal, Parameter};
use crate::reading::Scope;
use crate::types::Type;
use crate::value::{Files, InMemory, location, object};
use anyhow::{Context, bail};
use levada_model::paths;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

#[derive(Clone, Default)]
pub struct Job {
    pub file: Option<PathBuf>,
    /// Words such as `--reads a.fq --verbose`. They come before the file's values.
    pub flags: Vec<String>,
}

/// With absolute locations. `held` has the defaults that hold files.
pub fn read(
    file: Option<&Node>,
    flags: &[String],
    interface: &Interface,
    held: &Value,
    scope: &Scope,
) -> Result<Value> {
    let mut given = json!({});
    if let Some(file) = file.filter(|file| !file.is_null() && !file.is_map()) {
        return Err(file.mistake("a job file maps the names of inputs to their values"));
    }
    let scope = file.map_or_else(|| Ok(scope.clone()), |file| scope.with_document(file))?;
    for input in &interface.inputs {
        let Some(node) = file.and_then(|file| file.get(&input.name)) else { continue };
        let mut value = node.to_value();
        let anchored =
            object::anchor(&mut value, node.dir()).and_then(|()| scope.expand_formats(&mut value));
        anchored.map_err(|why| node.mistake(why))?;
        given[&input.name] = value;
    }
    let flagged = from_flags(flags, interface).map_err(Mistake::new)?;
    for (name, value) in &flagged {
        given[name] = value.clone();
    }
    // Listings that a requirement asks for are made by each step, from its documents.
    let interface = Interface { listing: Listing::None, ..interface.clone() };
    let shelf = &mut InMemory;
    let mut files = Files::new(shelf);
    files.sees_disk = true;
    interface.admit(given, held, &mut files).map_err(|refusal| {
        let written = file
            .and_then(|file| file.get(&refusal.0))
            .filter(|_| !flagged.contains_key(&refusal.0));
        let is_absent = written.is_none() && !flagged.contains_key(&refusal.0);
        match file.filter(|_| is_absent).and_then(|file| misspelling(file, &refusal.0, &interface))
        {
            Some((key, hint)) => key.mistake(format!(
                "{:#}, and there is no input `{}`{hint}",
                explain(refusal),
                key.key()
            )),
            None => Mistake {
                position: written.map(|node| node.at.clone()),
                ..Mistake::new(explain(refusal))
            },
        }
    })
}

/// A field of the job that is no input but is spelt like the `missing` one, with the hint for it.
fn misspelling<'n>(
    job: &'n Node,
    missing: &str,
    interface: &Interface,
) -> Option<(&'n Node, String)> {
    let keys = job.entries().iter().map(|(key, _)| key);
    let unknown = keys.filter(|key| interface.inputs.iter().all(|input| input.name != key.key()));
    unknown.map(|key| (key, suggestion(key.key(), [missing]))).find(|(_, hint)| !hint.is_empty())
}

/// Each input's name, and in words its type, its default and its `doc` or `label`.
pub fn describe(process: &Node, interface: &Interface) -> Vec<(String, String)> {
    let nodes = process.records("inputs", "id", "type").unwrap_or_default();
    let describe = |input: &Parameter| {
        let is_own = |it: &&Node| it.get("id").is_some_and(|id| short_name(id.key()) == input.name);
        let node = nodes.iter().find(is_own);
        let mut text = input.kind.to_string();
        match &input.default {
            Some(Literal::Plain(value)) => text += &format!(" [default: {value}]"),
            Some(_) => text += " [has a default]",
            None => {}
        }
        let doc = node.and_then(|it| it.get("doc").or_else(|| it.get("label")));
        let lines = doc.into_iter().flat_map(Node::items).filter_map(Node::as_str);
        let words = Vec::from_iter(lines.flat_map(str::split_whitespace));
        (input.name.clone(), format!("{text}  {}", words.join(" ")).trim_end().to_owned())
    };
    interface.inputs.iter().map(describe).collect()
}

fn from_flags(
    flags: &[String],
    interface: &Interface,
) -> anyhow::Result<serde_json::Map<String, Value>> {
    let (mut given, mut words) = (serde_json::Map::new(), flags.iter());
    while let Some(word) = words.next() {
        let flag = word.strip_prefix("--").or_else(|| word.strip_prefix('-'));
        let flag =
            flag.with_context(|| format!("expected a flag such as --NAME, but got `{word}`"))?;
        let (flag, attached) = flag.split_once('=').map_or((flag, None), |(a, b)| (a, Some(b)));
        let find = |name| interface.inputs.iter().find(|input| input.name == name);
        let field = || {
            let (record, field) = flag.split_once('.')?;
            let record = find(record)?;
            Some((record, record.kind.fields().into_iter().find(|it| it.name == field)))
        };
        let Some((input, field)) =
            find(flag).map(|it| (it, None)).or_else(|| field().filter(|it| it.1.is_some()))
        else {
            let hint = suggestion(flag, interface.inputs.iter().map(|input| &*input.name));
            bail!("the process has no input `{flag}`{hint}");
        };
        let kind = &field.unwrap_or(input).kind;
        let is_switch =
            kind.alternatives().iter().all(|it| matches!(it, Type::Boolean | Type::Null));
        let text = attached
            .or_else(|| if is_switch { Some("true") } else { words.next().map(|it| &**it) });
        let text = text.with_context(|| format!("--{flag} needs a value"))?;
        let value = parse(kind.item().unwrap_or(kind), text)?;
        let mut slot = given.entry(&input.name).or_insert(Value::Null);
        if let Some(field) = field.filter(|_| slot.is_null() || slot.is_object()) {
            slot = &mut slot[&field.name];
        }
        match (kind.item(), slot) {
            (Some(_), Value::Array(items)) => items.push(value),
            (Some(_), slot) => *slot = json!([value]),
            (None, slot) => *slot = value,
        }
    }
    Ok(given)
}

fn parse(kind: &Type, text: &str) -> anyhow::Result<Value> {
    let here = std::env::current_dir()?;
    if kind.allows(|it| matches!(it, Type::File | Type::Directory)) {
        let path = location::to_path(text).unwrap_or_else(|| paths::plain(&here.join(text)));
        let is_directory = path.is_dir() || !kind.allows(|it| matches!(it, Type::File));
        return Ok(object::new(is_directory, location::of_path(&path)));
    }
    let parsed = serde_json::from_str(text).ok().filter(|it| kind.fits(it));
    let mut value = parsed.filter(|_| !kind.fits(&text.into())).unwrap_or_else(|| text.into());
    object::anchor(&mut value, Path::new(&here))?;
    Ok(value)
}
