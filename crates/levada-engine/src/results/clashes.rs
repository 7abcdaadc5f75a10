//! Two results cannot share a path, nor can one lie inside another that is a file.

use super::Wanted;
use super::holdings::folders_above;
use anyhow::{Result, bail};
use levada_model::Plan;
use rustc_hash::FxHashMap;

pub fn refuse(wanted: &[Wanted], plan: &Plan) -> Result<()> {
    let Some((file, other)) = find(wanted) else { return Ok(()) };
    let describe = |Wanted { output, key, .. }: &Wanted| {
        let what = match key {
            None => "the table".into(),
            Some(key) if key.is_empty() => "the document".into(),
            Some(key) => format!("the key `{key}`"),
        };
        format!("{what} of `{}` (output `{}`)", plan[output.stream].name, output.name)
    };
    let is_file = other.path == file.path && other.content.is_some();
    bail!(
        "two results need the path results/{}: {}, and {}{}\n\
         give one another name under `outputs:`, which runs nothing again, or another key or `ext:`",
        file.path,
        describe(file),
        if is_file { "" } else { "as a folder " },
        describe(other),
    )
}

/// A file, and another result that needs its path.
fn find<'w, 'a>(wanted: &'w [Wanted<'a>]) -> Option<(&'w Wanted<'a>, &'w Wanted<'a>)> {
    let mut files = FxHashMap::default();
    for file in wanted.iter().filter(|it| it.content.is_some()) {
        if let Some(first) = files.insert(file.path.as_str(), file) {
            return Some((first, file));
        }
    }
    wanted.iter().find_map(|inner| {
        let own = inner.content.is_none().then_some(inner.path.as_str());
        let file = folders_above(&inner.path).chain(own).find_map(|folder| files.get(folder))?;
        Some((*file, inner))
    })
}
