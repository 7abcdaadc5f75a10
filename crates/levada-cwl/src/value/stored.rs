//! The user's own files within the documents of a past run.

use super::{Files, Shelf, object};
use anyhow::Result;
use levada_model::Content;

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
