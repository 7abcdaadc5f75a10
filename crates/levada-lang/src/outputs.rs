//! `outputs:`, which names the results of a workflow, or the streams of the step that calls it.

use crate::diagnostics::{Diagnostics, Result};
use crate::errors;
use crate::node::{Entry, Kind, Node, Word};
use levada_model::plan::TableFormat;
use std::collections::BTreeSet;

pub struct OutputDraft {
    /// A path within `results/`.
    pub name: Word,
    pub stream: Word,
    pub table: Option<TableFormat>,
}

impl OutputDraft {
    /// The name without a table's extension, or for a path with `{key}` that of the stream.
    pub fn port(&self) -> String {
        match self.name.text.rsplit_once('.') {
            _ if self.name.text.contains("{key}") => self.stream.text.replace('.', "_"),
            Some((stem, _)) if self.table.is_some() => stem.into(),
            _ => self.name.text.clone(),
        }
    }
}

pub fn read_all(root: &Node, report: &mut Diagnostics) -> Vec<OutputDraft> {
    if let Some(Node { kind: Kind::List(_), span, .. }) = root.get("outputs") {
        report.add(errors::outputs_are_list(span));
        return Vec::new();
    }
    let entries = root.section("outputs", "names with their streams", report);
    let outputs: Vec<_> = entries.iter().filter_map(|entry| report.ok(read(entry))).collect();
    let mut names = BTreeSet::new();
    for OutputDraft { name, .. } in &outputs {
        if !names.insert(name.text.as_str()) {
            report.add(errors::listed_twice(name));
        }
    }
    for OutputDraft { name, .. } in &outputs {
        let mut folders = name.text.match_indices('/').map(|(slash, _)| &name.text[..slash]);
        if let Some(folder) = folders.find(|folder| names.contains(folder)) {
            report.add(errors::output_within_output(name, folder));
        }
    }
    outputs
}

/// Whether a part of a path is still a name for a document that has no extension.
fn outlasts_extension(part: &str) -> bool {
    !part.replace("{ext}", "").trim_matches('.').is_empty()
}

fn read(Entry { key, value }: &Entry) -> Result<OutputDraft> {
    let text = key.template_inside("`results/`")?.trim_end_matches('/').to_owned();
    let is_template = text.contains("{key}");
    if text.contains("{ext}") && !(is_template && text.split('/').all(outlasts_extension)) {
        return Err(errors::extension_without_name(&key.span));
    }
    let table = match levada_model::split_extension(&text).1.to_ascii_lowercase().as_str() {
        _ if is_template => None,
        ".csv" => Some(TableFormat::Csv),
        ".tsv" => Some(TableFormat::Tsv),
        ".jsonl" => Some(TableFormat::JsonLines),
        _ => None,
    };
    let name = Word { text, span: key.span.clone() };
    Ok(OutputDraft { name, stream: value.word("a stream's name")?, table })
}
