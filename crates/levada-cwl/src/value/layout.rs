//! Giving the files of a value their places in a folder of results.

use super::object::{self, LISTING, SECONDARY};
use super::{Files, entries_at};
use crate::process::Listing;
use anyhow::Result;
use levada_model::Content;
use serde_json::Value;
use std::collections::{BTreeMap, HashMap, HashSet};

/// Each file or directory, by its relative path.
pub type Layout = BTreeMap<String, Content>;

/// Puts each file at the top under its own name, with its secondary files. Where another has that
/// name, or `is_reserved` says so, they go to a folder `2`, `3` and so on. Objects get their
/// relative `path`, and directories their listing.
pub fn lay_out(
    value: &mut Value,
    files: &mut Files,
    is_reserved: &dyn Fn(&str, &Content) -> bool,
) -> Result<Layout> {
    let (mut layout, mut folders) = (Layout::new(), HashSet::new());
    // Thousands of files may share a name, so the search goes on where it last ended.
    let mut last_folder: HashMap<String, usize> = HashMap::new();
    object::each_outermost(value, &mut |object| {
        let group = with_secondary(object, files)?;
        let last = last_folder.entry(object::basename(object).into()).or_insert(1);
        let is_free = |number: &usize| {
            let prefix = prefix(*number);
            let fits = |(name, content): &(String, Content)| {
                let path = format!("{prefix}{name}");
                let is_same = |it: &Content| it.digest == content.digest;
                layout.get(&path).is_none_or(is_same)
                    && !folders.contains(&path)
                    && !is_reserved(&path, content)
            };
            !layout.contains_key(prefix.trim_end_matches('/')) && group.iter().all(fits)
        };
        let number = std::iter::once(1).chain(*last..).find(is_free).unwrap_or_default();
        *last = number.max(*last);
        folders.extend((number > 1).then(|| number.to_string()));
        let prefix = prefix(number);
        layout.extend(group.into_iter().map(|(name, it)| (format!("{prefix}{name}"), it)));
        set_paths(object, &prefix, files)
    })?;
    Ok(layout)
}

pub fn as_tree(layout: &Layout) -> Content {
    Content::tree(layout.iter().flat_map(|(path, content)| entries_at(path, content)).collect())
}

fn prefix(number: usize) -> String {
    if number == 1 { String::new() } else { format!("{number}/") }
}

fn with_secondary(object: &Value, files: &Files) -> Result<Vec<(String, Content)>> {
    let mut group = vec![(object::basename(object).to_owned(), files.content_of(object)?)];
    for secondary in object::members(object, SECONDARY) {
        group.extend(with_secondary(secondary, files)?);
    }
    Ok(group)
}

fn set_paths(object: &mut Value, prefix: &str, files: &mut Files) -> Result<()> {
    let path = format!("{prefix}{}", object::basename(object));
    files.load_listing(object, Listing::Shallow)?;
    for (field, prefix) in [(LISTING, &*format!("{path}/")), (SECONDARY, prefix)] {
        let mut members = object::members_mut(object, field).iter_mut();
        members.try_for_each(|member| set_paths(member, prefix, files))?;
    }
    object["path"] = path.into();
    Ok(())
}
