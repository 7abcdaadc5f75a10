//! Finding the secondary files that a parameter asks for.

use crate::expression::{Context, is_expression};
use crate::process::Secondary;
use crate::value::object::{self, SECONDARY};
use crate::value::{Files, location};
use anyhow::{Result, bail, ensure};
use levada_model::paths;
use serde_json::Value;

/// They are looked for among those that the file has, and then beside it.
pub fn attach(
    file: &mut Value,
    wanted: &[Secondary],
    required_by_default: bool,
    context: &Context,
    files: &Files,
) -> Result<()> {
    if !object::is_file(file) {
        return Ok(());
    }
    for Secondary { pattern, required } in wanted {
        let is_required = match context.resolve(required, file)? {
            Value::Null => required.is_null() && required_by_default,
            Value::Bool(flag) => flag,
            other => bail!("`required` must be true or false, but is {other}"),
        };
        let (given, written) = match is_expression(pattern) {
            true => (context.evaluate(pattern, file)?, None),
            false => {
                let on_disk = object::location(file).map(location::last_part);
                (
                    apply(pattern, object::basename(file)).into(),
                    on_disk.map(|it| apply(pattern, &it)),
                )
            }
        };
        for one in given.as_array().map_or(std::slice::from_ref(&given), Vec::as_slice) {
            let (name, is_found) = match one {
                Value::Null => continue,
                Value::String(name) if name.is_empty() => continue,
                Value::String(name) => (name.clone(), by_name(file, name, &written, files)?),
                _ if object::is_object(one) => by_object(file, one.clone(), files)?,
                other => bail!("a secondary file cannot be {}", object::sketch(other)),
            };
            let primary = object::basename(file);
            ensure!(is_found || !is_required, "{primary} lacks its secondary file {name}");
        }
    }
    Ok(())
}

/// Each `^` takes off one extension.
fn apply(pattern: &str, mut name: &str) -> String {
    let suffix = pattern.trim_start_matches('^');
    for _ in suffix.len()..pattern.len() {
        name = name.rsplit_once('.').map_or(name, |(root, _)| root);
    }
    format!("{name}{suffix}")
}

fn has(file: &Value, name: &str) -> bool {
    object::members(file, SECONDARY).iter().any(|it| object::basename(it) == name)
}

fn beside(file: &Value, name: &str) -> Option<String> {
    Some(location::of_path(&paths::plain(&object::local_path(file)?.parent()?.join(name))))
}

/// `written` is what it is called on the disk, if the primary file was given another `basename`.
fn by_name(file: &mut Value, name: &str, written: &Option<String>, files: &Files) -> Result<bool> {
    let basename = name.trim_end_matches('/').rsplit('/').next().unwrap_or(name);
    if has(file, basename) {
        return Ok(true);
    }
    let mut places = written.as_deref().into_iter().chain([name]).filter_map(|it| beside(file, it));
    let Some(mut found) = places.find_map(|it| Some(object::new(files.probe(&it)?, it))) else {
        return Ok(false);
    };
    found["basename"] = basename.into();
    add(file, found, files).map(|()| true)
}

fn by_object(file: &mut Value, mut given: Value, files: &Files) -> Result<(String, bool)> {
    let base = object::local_path(file).and_then(|path| Some(path.parent()?.to_owned()));
    object::anchor(&mut given, &base.unwrap_or_default())?;
    let name = object::location(&given).map(location::last_part).unwrap_or_default();
    if object::location(&given).is_some_and(|it| files.probe(it).is_none()) {
        let is_found = has(file, &name) || has(file, object::basename(&given));
        return Ok((name, is_found));
    }
    add(file, given, files).map(|()| (name, true))
}

/// It takes the place of one with the same location or name.
fn add(file: &mut Value, mut new: Value, files: &Files) -> Result<()> {
    files.describe(&mut new)?;
    let mut all = object::members(file, SECONDARY).to_vec();
    let same = |old: &Value, field| !new[field].is_null() && old[field] == new[field];
    match all.iter().position(|old| same(old, "location") || same(old, "basename")) {
        Some(at) => all[at] = new,
        None => all.push(new),
    }
    file[SECONDARY] = all.into();
    Ok(())
}
