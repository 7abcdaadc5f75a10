//! A step's `out:` and `ext:`.

use crate::diagnostics::{Diagnostics, Result};
use crate::node::{Entry, Kind, Node, Word};
use crate::{errors, keys, sheet};
use levada_model::plan::{Collect, Collected};
use std::collections::HashSet;

pub fn of_command(node: Option<&Node>, report: &mut Diagnostics) -> Option<Vec<Collect>> {
    let Some(node) = node else {
        return Some(vec![Collect {
            port: String::new(),
            what: Collected::Stdout,
            optional: false,
        }]);
    };
    let is_long_form = node.get("file").or(node.get("rows")).is_some();
    let named = node.fields();
    if is_long_form || named.is_empty() || errors::looks_like_capture(node) {
        return Some(vec![collect("", node, report)?]);
    }
    let collect_named = |Entry { key, value }: &Entry| {
        report.ok(key.check_name());
        collect(&key.text, value, report)
    };
    // Collected in two passes, so that every mistake is reported.
    named.iter().map(collect_named).collect::<Vec<_>>().into_iter().collect()
}

fn collect(port: &str, node: &Node, report: &mut Diagnostics) -> Option<Collect> {
    let what = if let Some(rows) = node.get("rows") {
        node.check_keys("`out` with `rows`", keys::OUT_ROWS, report);
        let sheet = sheet::read(node, report);
        path(rows).map(|(_, path)| Collected::Rows { path, sheet })
    } else if let Some(file) = node.get("file") {
        node.check_keys("`out` with `file`", keys::OUT_FILE, report);
        files(file)
    } else if node.is_null() {
        Ok(Collected::Stdout)
    } else if matches!(node.kind, Kind::List(_)) {
        Err(errors::out_is_list(&node.span))
    } else {
        files(node)
    };
    let optional = node.read("optional", report, Node::boolean).unwrap_or(false);
    Some(Collect { port: port.into(), what: report.ok(what)?, optional })
}

fn path(node: &Node) -> Result<(Word, String)> {
    let word = node.word("a path, a pattern, `{file: …}` or `{rows: …}`")?;
    let starts_variable = |rest: &str| rest.starts_with(|c: char| c.is_alphabetic() || c == '{');
    if word.text.split('$').skip(1).any(starts_variable) || word.text.contains("{key}") {
        return Err(errors::variable_in_out(&word.span));
    }
    let path = word.path_inside("the command's directory")?;
    Ok((word, path))
}

fn files(node: &Node) -> Result<Collected> {
    let (word, path) = path(node)?;
    if !levada_inputs::has_wildcards(&path) {
        return Ok(Collected::Path(path));
    }
    word.check_pattern(&path)?;
    Ok(Collected::Matches(path))
}

/// The named streams that a filter declares.
pub fn of_filter(node: &Node) -> Result<Vec<String>> {
    let names = match &node.kind {
        Kind::Mapping(entries) => entries.iter().map(|entry| entry.key.clone()).collect(),
        Kind::List(_) => node.words("a stream's name")?,
        Kind::Scalar { .. } => return Err(errors::filter_out_is_path(&node.span)),
    };
    let mut seen = HashSet::new();
    for name in &names {
        name.check_name()?;
        if node.is_mapping() && matches!(name.text.as_str(), "file" | "rows") {
            return Err(errors::filter_out_is_path(&node.span));
        } else if !seen.insert(&name.text) {
            return Err(errors::listed_twice(name));
        }
    }
    Ok(names.into_iter().map(|name| name.text).collect())
}

/// With its dot, or empty.
pub fn extension(node: &Node) -> Result<String> {
    const MAX_BYTES: usize = 30;
    let is_allowed = |c: char| c.is_alphanumeric() || "._-+".contains(c);
    let text =
        node.written().filter(|text| text.len() <= MAX_BYTES && text.chars().all(is_allowed));
    let text = text.ok_or_else(|| errors::expected(node, "an extension, like `.png`"))?;
    Ok(match text.trim_start_matches('.') {
        "" => String::new(),
        bare => format!(".{bare}"),
    })
}
