//! Sheets with one JSON object on each line. Values keep their JSON types.

use super::text::{Line, Lines};
use super::{Fields, column_name, unknown_column};
use anyhow::{Result, bail};
use serde_json::{Map, Value};
use std::collections::BTreeSet;
use std::path::Path;

pub fn open(
    path: &Path,
    wanted: &[String],
) -> Result<impl Iterator<Item = Result<Fields>> + use<>> {
    check_columns(path, wanted)?;
    objects(path)
}

/// A row may leave a column out, so this reads on until each has appeared.
fn check_columns(path: &Path, wanted: &[String]) -> Result<()> {
    let (mut objects, mut seen) = (objects(path)?, BTreeSet::new());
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

fn objects(path: &Path) -> Result<impl Iterator<Item = Result<Fields>> + use<>> {
    Ok(Lines::open(path)?.filter_map(|line| line.and_then(parse).transpose()))
}

fn parse((line, text): Line) -> Result<Option<Fields>> {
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
    let written: Map<String, Value> = match serde_json::from_str(&text) {
        Ok(written) => written,
        Err(error) => {
            let cause = error.to_string().replace(" at line 1 column ", " at byte ");
            bail!("line {line} is not valid JSON ({cause}); {FIX}");
        }
    };
    let mut fields = Map::with_capacity(written.len());
    for (name, value) in written {
        if fields.insert(column_name(&name), value).is_some() {
            bail!("line {line}: two columns are called `{}`; rename one", column_name(&name));
        }
    }
    Ok(Some((line, fields)))
}
