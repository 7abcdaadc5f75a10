//! What `rows:` says of a table's columns, in an input and in `out:`.

use crate::diagnostics::{Diagnostics, Result};
use crate::errors;
use crate::node::{Node, Word};
use levada_model::plan::{ColumnType, Sheet};
use std::collections::HashSet;

pub const TYPES: [(&str, ColumnType); 4] = [
    ("text", ColumnType::Text),
    ("int", ColumnType::Int),
    ("float", ColumnType::Float),
    ("boolean", ColumnType::Boolean),
];

pub fn read(node: &Node, report: &mut Diagnostics) -> Sheet {
    let entries = node.section("types", "columns with their types, like `{depth: int}`", report);
    let names = report.ok(column_names(entries.iter().map(|entry| &entry.key)));
    let types = names.into_iter().flatten().zip(entries);
    let types = types
        .filter_map(|(name, entry)| Some((name, report.ok(column_type(&entry.value))?)))
        .collect();
    let worksheet = node.read("sheet", report, |node| node.word("a worksheet's name"));
    Sheet {
        key: node.read("key", report, columns).unwrap_or_default(),
        types,
        worksheet: worksheet.map(|word| word.text),
    }
}

pub fn columns(node: &Node) -> Result<Vec<String>> {
    column_names(&node.words("a column's name")?)
}

fn column_names<'a>(words: impl IntoIterator<Item = &'a Word>) -> Result<Vec<String>> {
    let mut seen = HashSet::new();
    let name = |word: &Word| {
        let name = levada_inputs::column_name(&word.text);
        if seen.insert(name.clone()) { Ok(name) } else { Err(errors::listed_twice(word)) }
    };
    words.into_iter().map(name).collect()
}

fn column_type(node: &Node) -> Result<ColumnType> {
    let word = node.word("a column's type")?;
    let known = TYPES.into_iter().find(|(name, _)| *name == word.text).map(|(_, known)| known);
    known.ok_or_else(|| errors::unknown_choice(&word, "column type", &TYPES.map(|(name, _)| name)))
}
