//! The user's own files within the documents of a past run.

use super::{Files, Shelf, VALUE_FILE, object};
use crate::Operation;
use anyhow::Result;
use levada_model::plan::{Action, Source};
use levada_model::{Content, Place, Plan, StreamId};
use std::collections::HashSet;

/// Those whose documents are CWL values.
pub fn streams(plan: &Plan) -> Result<HashSet<StreamId>> {
    let inputs = plan.inputs.iter().filter(|input| matches!(input.source, Source::Cwl(_)));
    let mut streams = HashSet::from_iter(inputs.map(|input| input.stream));
    for step in &plan.steps {
        if let Action::Cwl { operation, .. } = &step.action
            && Operation::parse(operation)?.gives_values()
        {
            streams.extend(step.streams.iter().copied());
        }
    }
    Ok(streams)
}

/// Of a value's files, or of its JSON if it has none.
pub fn size(document: &Content) -> u64 {
    let Place::Tree(entries) = &document.place else { return document.size };
    let files = entries.iter().filter(|entry| entry.path != VALUE_FILE);
    files.flat_map(|entry| &entry.file).map(|file| file.size).sum()
}

/// Reads with a function, and keeps new bytes within their documents.
pub struct ReadOnly<F>(pub F);

impl<F: FnMut(&Content) -> Result<Vec<u8>>> Shelf for ReadOnly<F> {
    fn read(&mut self, content: &Content) -> Result<Vec<u8>> {
        (self.0)(content)
    }

    fn put(&mut self, bytes: Vec<u8>) -> Result<Content> {
        Ok(Content::inline(&bytes))
    }
}

impl Files<'_> {
    /// The bytes of a value that is one File.
    pub fn only_file(&mut self, document: &Content) -> Result<Option<Content>> {
        let value = self.unpack(document)?;
        object::is_file(&value).then(|| self.content_of(&value)).transpose()
    }

    /// A value's files under their own names, unless it has more to it than files.
    pub fn only_files(&mut self, document: &Content) -> Result<Option<Content>> {
        let value = self.unpack(document)?;
        let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let is_files = !items.is_empty() && items.iter().all(object::is_object);
        is_files.then(|| Ok(self.as_result(value)?.content)).transpose()
    }
}
