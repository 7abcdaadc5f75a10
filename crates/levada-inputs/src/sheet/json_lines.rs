//! Sheets with one JSON object on each line. Values keep their JSON types.

use super::text::{Line, Lines};
use super::{Fields, column_name, unknown_column};
use crate::json::{exact_json, fields_of};
use anyhow::{Result, bail, ensure};
use levada_model::value_text;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use std::collections::BTreeSet;
use std::path::Path;

pub fn open(
    path: &Path,
    wanted: &[String],
    keys: &[String],
) -> Result<impl Iterator<Item = Result<Fields>> + use<>> {
    check_columns(path, wanted)?;
    objects(path, keys.into())
}

/// A row may leave a column out, so this reads on until each has appeared.
fn check_columns(path: &Path, wanted: &[String]) -> Result<()> {
    let (mut objects, mut seen) = (objects(path, Vec::new())?, BTreeSet::new());
    while let Some(missing) = wanted.iter().find(|name| !seen.contains(*name)) {
        match objects.next().transpose()? {
            Some((_, fields)) => seen.extend(fields.into_iter().map(|(name, _)| name)),
            None if seen.is_empty() => break,
            None => {
                return Err(unknown_column(missing, &Vec::from_iter(seen.iter().map(|s| &**s))));
            }
        }
    }
    Ok(())
}

fn objects(path: &Path, keys: Vec<String>) -> Result<impl Iterator<Item = Result<Fields>> + use<>> {
    Ok(Lines::open(path)?
        .filter_map(move |line| line.and_then(|line| parse(line, &keys)).transpose()))
}

/// A number becomes text where it would lose digits of an identifier.
fn read_fields(text: &str, keys: &[String]) -> serde_json::Result<Vec<(String, Value)>> {
    let field = |(name, written): (String, &RawValue)| {
        let (name, written) = (column_name(&name), written.get());
        let value: Value = exact_json(written.as_bytes())?;
        let is_changed = value.is_f64()
            && (keys.contains(&name) || !written.contains(['.', 'e', 'E']))
            && value_text(&value) != written;
        Ok((name, if is_changed { written.into() } else { value }))
    };
    fields_of(text)?.into_iter().map(field).collect()
}

fn parse((line, text): Line, keys: &[String]) -> Result<Option<Fields>> {
    let start = text.trim_start();
    if start.is_empty() || start.starts_with('#') || start.starts_with("//") {
        return Ok(None);
    }
    const FIX: &str =
        "JSON Lines has one whole `{...}` on each line, and nothing around or between";
    if !start.starts_with('{') {
        let what = if start.starts_with('[') { "starts a JSON array" } else { "is no JSON object" };
        bail!("line {line} {what}; {FIX}");
    }
    let written = match read_fields(&text, keys) {
        Ok(written) => written,
        Err(error) => {
            let cause = error.to_string().replace(" at line 1 column ", " at byte ");
            bail!("line {line} is not valid JSON ({cause}); {FIX}");
        }
    };
    let mut fields = Map::with_capacity(written.len());
    for (name, value) in written {
        ensure!(
            !fields.contains_key(&name),
            "line {line}: two columns are called `{name}`; rename one"
        );
        fields.insert(name, value);
    }
    Ok(Some((line, fields)))
}
