//! The values of a CWL job as documents, with their files hashed where they lie.

use super::document;
use super::feed::Feed;
use super::listing::FileItem;
use anyhow::Result;
use levada_core::Item;
use levada_cwl::value::{Files, InMemory, entries_at, local_paths, location};
use levada_inputs::Match;
use levada_model::{Content, Key, Meta, StreamId};
use serde_json::Value;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

impl Feed {
    /// A directory that holds the home or the results, which are `ours`, is read without them.
    pub(super) fn read_cwl(
        &mut self,
        values: Vec<(Key, Value)>,
        ours: &[PathBuf],
        stream: StreamId,
    ) -> Result<()> {
        let all = values.iter().flat_map(|(_, value)| local_paths(value));
        let all = all.filter(|(path, _)| !surrounds(path, ours));
        let all = Vec::from_iter(all.map(|(path, is_directory)| item(path, is_directory, stream)));
        let (mut unhashed, mut hashed) = (&all[..], VecDeque::new());
        for (key, value) in values {
            let shelf = &mut InMemory;
            let mut files = Files::new(shelf);
            for (path, _) in local_paths(&value) {
                if surrounds(&path, ours) {
                    files.know(location::of_path(&path), self.hash_without(&path, ours, stream)?);
                    continue;
                }
                if hashed.is_empty() {
                    self.flush()?;
                    hashed.extend(self.hasher.hash_some(unhashed, &self.downloads)?);
                    unhashed = &unhashed[hashed.len()..];
                }
                hashed
                    .pop_front()
                    .into_iter()
                    .for_each(|it| files.know(location::of_path(&path), it));
            }
            let made = files.pack(value)?;
            let document = document(stream, key, Meta::default(), &made.extension, made.content);
            self.push(Item::Document(document))?;
        }
        Ok(())
    }

    fn hash_without(
        &mut self,
        folder: &Path,
        ours: &[PathBuf],
        stream: StreamId,
    ) -> Result<Content> {
        let mut entries = Vec::new();
        for entry in fs_err::read_dir(folder)? {
            let (path, name) = entry.map(|it| (it.path(), it.file_name()))?;
            let content = if ours.contains(&path) {
                continue;
            } else if surrounds(&path, ours) {
                self.hash_without(&path, ours, stream)?
            } else {
                let one = [item(path.clone(), path.is_dir(), stream)];
                self.hasher.hash_some(&one, &self.downloads)?.swap_remove(0)
            };
            entries.extend(entries_at(&name.to_string_lossy(), &content));
        }
        Ok(Content::tree(entries))
    }
}

fn surrounds(path: &Path, ours: &[PathBuf]) -> bool {
    ours.iter().any(|own| own != path && own.starts_with(path))
}

fn item(path: PathBuf, is_directory: bool, stream: StreamId) -> FileItem {
    let (key, meta, extension) = Default::default();
    FileItem { stream, found: Match { key, meta, extension, path, is_directory } }
}
