//! File and Directory objects within JSON values.

use super::location;
use anyhow::{Result, bail, ensure};
use levada_model::paths;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub const SECONDARY: &str = "secondaryFiles";
pub const LISTING: &str = "listing";

type Visit<'v> = dyn FnMut(&mut Value) -> Result<()> + 'v;

pub fn is_file(value: &Value) -> bool {
    value["class"] == "File"
}

pub fn is_directory(value: &Value) -> bool {
    value["class"] == "Directory"
}

pub fn is_object(value: &Value) -> bool {
    is_file(value) || is_directory(value)
}

pub fn new(is_directory: bool, location: String) -> Value {
    json!({"class": if is_directory { "Directory" } else { "File" }, "location": location})
}

pub fn basename(object: &Value) -> &str {
    object["basename"].as_str().unwrap_or_default()
}

/// A literal has none.
pub fn location(object: &Value) -> Option<&str> {
    object["location"].as_str().filter(|location| !location.starts_with("_:"))
}

pub fn local_path(object: &Value) -> Option<PathBuf> {
    location::to_path(location(object)?)
}

pub fn members<'v>(object: &'v Value, field: &str) -> &'v [Value] {
    object[field].as_array().map_or(&[], Vec::as_slice)
}

pub fn members_mut<'v>(object: &'v mut Value, field: &str) -> &'v mut [Value] {
    object.get_mut(field).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

pub fn remove(object: &mut Value, field: &str) -> Option<Value> {
    object.as_object_mut()?.shift_remove(field)
}

/// Sets `basename` and what follows from it.
pub fn rename(object: &mut Value, name: &str) -> Result<()> {
    let is_name = !matches!(name, "" | "." | "..") && !name.contains(['/', '\0']);
    ensure!(is_name, "`{name}` cannot be the name of a file");
    object["basename"] = name.into();
    if is_file(object) {
        let dots = name.len() - name.trim_start_matches('.').len();
        let (root, extension) =
            name.split_at(name.rfind('.').filter(|&dot| dot >= dots).unwrap_or(name.len()));
        (object["nameroot"], object["nameext"]) = (root.into(), extension.into());
    }
    Ok(())
}

pub fn set_path(object: &mut Value, path: &Path) {
    object["location"] = location::of_path(path).into();
    object["path"] = path.to_string_lossy().into();
    if is_file(object) {
        object["dirname"] = path.parent().unwrap_or(path).to_string_lossy().into();
    }
}

/// Visits those that are not within another.
pub fn each_outermost(value: &mut Value, visit: &mut Visit) -> Result<()> {
    match value {
        _ if is_object(value) => visit(value),
        Value::Array(items) => items.iter_mut().try_for_each(|it| each_outermost(it, visit)),
        Value::Object(fields) => fields.values_mut().try_for_each(|it| each_outermost(it, visit)),
        _ => Ok(()),
    }
}

/// Visits all, each after its listing and its secondary files.
pub fn each(value: &mut Value, visit: &mut Visit) -> Result<()> {
    each_outermost(value, &mut |object| {
        for field in [LISTING, SECONDARY] {
            for member in members_mut(object, field) {
                ensure!(is_object(member), "`{field}` holds {}, not a file", sketch(member));
                each(member, visit)?;
            }
        }
        visit(object)
    })
}

pub fn all(value: &Value) -> Vec<&Value> {
    let (mut found, mut waiting) = (Vec::new(), vec![value]);
    while let Some(value) = waiting.pop() {
        found.extend(is_object(value).then_some(value));
        waiting.extend(value.as_array().into_iter().flatten().rev());
        waiting.extend(value.as_object().into_iter().flat_map(|fields| fields.values().rev()));
    }
    found
}

/// Gives each object an absolute `location` in place of a relative one or a `path`.
pub fn anchor(value: &mut Value, base: &Path) -> Result<()> {
    each(value, &mut |object| {
        let path = match (remove(object, "path"), location(object)) {
            (_, Some(held)) if held.starts_with(location::HELD) => return Ok(()),
            (_, Some(written)) => match location::resolve(written, base) {
                Some(path) => path,
                None => bail!("{written} is not a local file; download it first"),
            },
            (Some(Value::String(path)), None) => {
                location::to_path(&path).unwrap_or_else(|| paths::plain(&base.join(path)))
            }
            _ => return Ok(()),
        };
        object["location"] = location::of_path(&path).into();
        Ok(())
    })
}

/// A few words for a message.
pub fn sketch(value: &Value) -> String {
    match value {
        _ if is_file(value) => format!("the File {}", basename(value)),
        _ if is_directory(value) => format!("the Directory {}", basename(value)),
        Value::Array(items) => format!("an array of {}", items.len()),
        Value::Object(fields) => {
            let names = Vec::from_iter(fields.keys().take(12).map(String::as_str));
            format!("{{{}}}", names.join(", "))
        }
        other => format!("{:.60}", other.to_string()),
    }
}
