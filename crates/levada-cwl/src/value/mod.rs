//! CWL values as documents.
//!
//! A value without files is a JSON document. Any other is a directory that has the JSON as
//! `value.json`, and each file or folder at `<digest>/<basename>`, which is also its location.
//! So a value says nothing of where its files once lay, and passing it on copies none of them.

mod files;
pub mod layout;
pub mod location;
pub mod object;
mod stored;

pub use files::Files;
pub use stored::{ReadOnly, size, streams};

use anyhow::{Context, Result, bail};
use levada_model::record::Output;
use levada_model::{Content, Place, TreeEntry};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const VALUE_FILE: &str = "value.json";

/// Where bytes are kept.
pub trait Shelf {
    fn read(&mut self, content: &Content) -> Result<Vec<u8>>;
    fn put(&mut self, bytes: Vec<u8>) -> Result<Content>;

    fn read_start(&mut self, content: &Content, length: usize) -> Result<Vec<u8>> {
        Ok(self.read(content)?.into_iter().take(length).collect())
    }
}

/// Keeps bytes within their documents, for use before there is a store.
pub struct InMemory;

impl Shelf for InMemory {
    fn read(&mut self, content: &Content) -> Result<Vec<u8>> {
        let Place::Inline(bytes) = &content.place else { bail!("the file is not in memory") };
        Ok(bytes.to_vec())
    }

    fn put(&mut self, bytes: Vec<u8>) -> Result<Content> {
        Ok(Content::inline(&bytes))
    }
}

/// The paths on this machine that a value names, each with whether it is a directory.
pub fn local_paths(value: &Value) -> Vec<(PathBuf, bool)> {
    let local = |it| Some((object::local_path(it)?, object::is_directory(it)));
    object::all(value).into_iter().filter_map(local).collect()
}

/// Gives each file and directory on this machine another path.
pub fn move_paths(value: &mut Value, moved: impl Fn(&Path) -> PathBuf) -> Result<()> {
    object::each(value, &mut |it| {
        if let Some(path) = object::local_path(it) {
            object::set_path(it, &moved(&path));
        }
        Ok(())
    })
}

/// The entries that put a file or directory at `path` within another directory.
pub fn entries_at(path: &str, content: &Content) -> Vec<TreeEntry> {
    let inner = |it: &TreeEntry| TreeEntry { path: format!("{path}/{}", it.path), ..it.clone() };
    match &content.place {
        Place::Tree(entries) if entries.is_empty() => {
            vec![TreeEntry { path: path.into(), file: None }]
        }
        Place::Tree(entries) => entries.iter().map(inner).collect(),
        _ => vec![TreeEntry { path: path.into(), file: Some(content.clone()) }],
    }
}

/// What lies directly within a directory, by name.
pub fn children(directory: &Content) -> BTreeMap<String, Content> {
    let Place::Tree(entries) = &directory.place else { return BTreeMap::new() };
    let (mut files, mut folders) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for TreeEntry { path, file } in entries.iter() {
        match (path.split_once('/'), file) {
            (Some((folder, rest)), _) => {
                let entry = TreeEntry { path: rest.into(), file: file.clone() };
                folders.entry(folder).or_default().push(entry);
            }
            (None, Some(file)) => _ = files.insert(path.clone(), file.clone()),
            (None, None) => _ = folders.entry(path).or_default(),
        }
    }
    files.extend(folders.into_iter().map(|(name, within)| (name.into(), Content::tree(within))));
    files
}

impl Files<'_> {
    pub fn pack(&mut self, mut value: Value) -> Result<Output> {
        self.seal(&mut value)?;
        let mut held = BTreeMap::new();
        for object in object::all(&value) {
            let path = object::location(object).and_then(|it| it.strip_prefix(location::HELD));
            held.insert(location::decode(path.unwrap_or_default()), self.content_of(object)?);
        }
        let json = self.shelf.put(serde_json::to_vec(&value)?)?;
        if held.is_empty() {
            return Ok(Output::new(".json", json));
        }
        let entries = held.iter().flat_map(|(path, content)| entries_at(path, content));
        Ok(Output::new("", Content::tree(entries.chain(entries_at(VALUE_FILE, &json)).collect())))
    }

    /// A folder of the value's files, or its JSON if it has none.
    pub fn as_result(&mut self, mut value: Value) -> Result<Output> {
        if object::all(&value).is_empty() {
            return self.pack(value);
        }
        let layout = layout::lay_out(&mut value, self, &|_, _| false)?;
        Ok(Output::new("", layout::as_tree(&layout)))
    }

    pub fn unpack(&mut self, document: &Content) -> Result<Value> {
        let mut parts = children(document);
        let json = parts.remove(VALUE_FILE);
        for (digest, folder) in &parts {
            for (name, content) in children(folder) {
                self.know(
                    format!("{}{digest}/{}", location::HELD, location::encode(&name)),
                    content,
                );
            }
        }
        let bytes = self.shelf.read(json.as_ref().unwrap_or(document))?;
        serde_json::from_slice(&bytes).context("a document does not hold a CWL value")
    }
}
