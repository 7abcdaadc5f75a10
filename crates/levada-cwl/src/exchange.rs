//! Between CWL's values and the ordinary documents of a `levada.yaml`.

use crate::expression::Context;
use crate::process::{Interface, Parameter};
use crate::secondary;
use crate::types::Type;
use crate::value::object::{self, SECONDARY};
use crate::value::{Files, children, layout};
use anyhow::{Context as _, Result};
use levada_model::record::Output;
use levada_model::{Activation, Arg, Document, Key, split_extension};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::HashSet;

/// One for each binding of the `cwl:` step.
#[derive(Clone, Serialize, Deserialize)]
pub struct Import {
    pub input: String,
    /// The name of each file, in which `{key}` and `{ext}` are replaced.
    pub basename: String,
}

pub fn import(
    imports: &[Import],
    interface: &Interface,
    activation: &Activation,
    given: &mut Value,
    files: &mut Files,
) -> Result<()> {
    let context =
        Context { dialect: &interface.dialect, inputs: &Value::Null, runtime: &Value::Null };
    for (import, arg) in imports.iter().zip(&activation.args) {
        let Some(input) = interface.inputs.iter().find(|it| it.name == import.input) else {
            continue;
        };
        let mut convert = |kind, document: &Document| {
            let key = document.key.to_path(&input.name, "").replace('/', "_");
            let name = import.basename.replace("{key}", &key).replace("{ext}", &document.extension);
            let name = name.rsplit('/').next().unwrap_or_default();
            let value = as_value(input, kind, name, document, &context, files);
            value.with_context(|| format!("input `{}`", input.name))
        };
        given[&input.name] = match arg {
            Arg::Missing => continue,
            Arg::Document(document) => convert(&input.kind, document)?,
            Arg::Collection(all) => {
                let kind = input.kind.item().unwrap_or(&Type::Any);
                all.members.iter().map(|it| convert(kind, &it)).collect::<Result<_>>()?
            }
        };
    }
    Ok(())
}

fn as_value(
    input: &Parameter,
    kind: &Type,
    name: &str,
    document: &Document,
    context: &Context,
    files: &mut Files,
) -> Result<Value> {
    let content = &document.content;
    let takes_file = kind.allows(|it| matches!(it, Type::File));
    let is_json = document.is_value || document.extension == ".json";
    if content.is_directory() && takes_file && !input.secondary.is_empty() {
        let members = children(content).into_iter().map(|(name, it)| files.adopt(&name, it));
        let members = members.collect::<Result<Vec<_>>>()?;
        let as_primary = |at: usize| {
            let mut others = members.clone();
            let mut file = others.remove(at);
            file[SECONDARY] = others.into();
            let is_whole = secondary::attach(&mut file, &input.secondary, true, context, files);
            (is_whole.is_ok() && object::is_file(&file)).then_some(file)
        };
        let primary = (0..members.len()).find_map(as_primary);
        return primary.context("no file of the directory has the secondary files that it needs");
    }
    if content.is_directory() || takes_file || (matches!(kind, Type::Any) && !is_json) {
        return files.adopt(name, content.clone());
    }
    let text = String::from_utf8(files.shelf.read(content)?).context("it is not text")?;
    let is_text = kind.allows(|it| matches!(it, Type::String));
    let parsed = serde_json::from_str(&text).ok().filter(|it| kind.fits(it));
    let parsed = parsed.filter(|_| document.extension == ".json" || !is_text);
    Ok(parsed.unwrap_or_else(|| text.trim_end_matches('\n').into()))
}

/// Null gives no document, and an array of files one for each, keyed by its name or position.
pub fn export(value: Value, kind: &Type, files: &mut Files) -> Result<Vec<Output>> {
    let items = match value {
        Value::Null => return Ok(Vec::new()),
        Value::Array(items) if items.iter().all(object::is_object) && !kind.is_plain_array() => {
            items
        }
        value => return Ok(vec![as_document(value, files)?]),
    };
    let stem = |item| Key::new(split_extension(object::basename(item)).0);
    let mut keys = Vec::from_iter(items.iter().map(stem));
    if HashSet::<_>::from_iter(&keys).len() < keys.len() {
        keys = (0..keys.len() as u64).map(Key::number).collect();
    }
    let keyed = |(item, own_key)| Ok(Output { own_key, ..as_document(item, files)? });
    items.into_iter().zip(keys).map(keyed).collect()
}

fn as_document(mut value: Value, files: &mut Files) -> Result<Output> {
    if object::is_object(&value) && object::members(&value, SECONDARY).is_empty() {
        let extension = split_extension(object::basename(&value)).1;
        let extension = if object::is_file(&value) { extension } else { "" };
        return Ok(Output::new(extension, files.content_of(&value)?));
    }
    match layout::lay_out(&mut value, files, &|_, _| false)? {
        layout if layout.is_empty() => files.pack(value),
        layout => Ok(Output::new("", layout::as_tree(&layout))),
    }
}
